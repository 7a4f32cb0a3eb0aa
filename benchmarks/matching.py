"""Time the candidates of `cotkit match` against SemHash with the same embedder, and measure their recall.

pip install --target PEER semhash
python benchmarks/matching.py --semhash PEER [--data-dir DIR] [--texts 100000]
python benchmarks/matching.py --search-only     # the search's memory, on random vectors

The texts are the distinct sentences of the built-in tasks. Among them are those pairs of STS-B dev that
people scored 4 of 5 or more, which a search should propose. Each side runs in a process of its own.
"""

import argparse
import json
import random
import re
import resource
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import measured

CANDIDATES = 5
CHECKED_ROWS = 1000
DIMENSIONS = 384
Pairs = list[tuple[int, int]]


def gather(count: int, data_dir: Path | None) -> tuple[list[str], Pairs]:
    """Return the texts, shuffled, and the positions of the paraphrases."""
    from cotkit.data import TASKS, load_task

    development = load_task("stsb", split="dev", data_dir=data_dir).examples
    alike = [(row.sentence1, row.sentence2) for row in development if row.score >= 4]
    alike = [pair for pair in alike if pair[0] != pair[1]][: count // 4]
    tasks = (load_task(name, data_dir=data_dir) for name in TASKS)
    cells = (cell for task in tasks for row in task.examples + task.train for cell in row.inputs().values())
    parts = (part for cell in cells if isinstance(cell, str) for part in re.split(r"(?<=[.?!])\s+|\n", cell))
    others = sorted({part for part in parts if len(part.split()) > 3})
    random.Random(0).shuffle(others)
    texts = list(dict.fromkeys([*(text for pair in alike for text in pair), *others]))[:count]
    if len(texts) < count:
        raise SystemExit(f"The tasks have only {len(texts):,} distinct sentences.")
    random.Random(0).shuffle(texts)
    positions = {text: at for at, text in enumerate(texts)}
    return texts, [(positions[first], positions[second]) for first, second in alike]


def run_cotkit(texts: list[str], embedder: str) -> dict:
    from cotkit.matching import Matcher
    from cotkit.models import embed
    from cotkit.programs.sts_plus import STSPlus

    embed(["warm"], embedder)
    started = time.monotonic()
    # At a threshold of 0 no candidate is dropped for its cosine.
    matcher = Matcher(dict(enumerate(texts)), threshold=0, candidates=CANDIDATES, scorer=STSPlus(embedder))
    pairs = matcher.proposed
    return {"seconds": time.monotonic() - started, "pairs": pairs}


def run_semhash(texts: list[str], embedder: str) -> dict:
    from semhash import SemHash
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(embedder)
    model.encode(["warm"])
    started = time.monotonic()
    built = SemHash.from_records(texts, model=model)
    indexed = time.monotonic()
    found = built.index.query_top_k(built.index.vectors, CANDIDATES, vectors_are_in_index=True)
    searched = time.monotonic()
    built.self_deduplicate()
    np.save("vectors.npy", built.index.vectors)
    return {
        "seconds": searched - started,
        "deduplicating": indexed - started + time.monotonic() - searched,
        "pairs": [(row, int(other)) for row, (others, _) in enumerate(found) for other in others],
    }


def true_neighbours(vectors: np.ndarray) -> Pairs:
    """Return the nearest text to each of the first rows, by sums that neither side made."""
    exact = vectors.astype(np.float64)
    exact /= np.linalg.norm(exact, axis=1, keepdims=True)
    cosines = exact[:CHECKED_ROWS] @ exact.T
    np.fill_diagonal(cosines, -np.inf)
    return list(enumerate(cosines.argmax(axis=1).tolist()))


def recall(wanted: Pairs, proposed: Pairs) -> str:
    from cotkit.metrics.stats import wilson

    found = set(map(frozenset, proposed))
    share = wilson(sum(frozenset(pair) in found for pair in wanted), len(wanted))
    return f"{share.value:.1%} ({share.low:.1%} to {share.high:.1%}, n = {len(wanted):,})"


def compare(options: argparse.Namespace) -> None:
    from cotkit.models import DEFAULT_EMBEDDER, embedder_identity

    texts, paraphrases = gather(options.texts, options.data_dir)
    embedder = options.embedder or DEFAULT_EMBEDDER
    embedder_identity(embedder)  # This fetches it, as the sides run with no network.
    command = [sys.executable, str(Path(__file__).resolve()), "--embedder", embedder]
    command += ["--semhash", str(options.semhash.resolve()), "--side"]
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "texts.json").write_text(json.dumps(texts))
        # The peer goes first, so that a broken install shows at once.
        done = {side: measured([*command, side], folder) for side in ("SemHash", "cotkit")}
        neighbours = true_neighbours(np.load(folder / "vectors.npy"))

    results = {side: json.loads(each.output) for side, each in done.items()}
    print(f"{CANDIDATES} candidates for each of {len(texts):,} texts, with {embedder}")
    for side, result in results.items():
        print(f"{side}: {result['seconds']:.1f} s, {done[side].peak_bytes / 1e9:.2f} GB")
        print(f"  recall of the nearest text: {recall(neighbours, result['pairs'])}")
        print(f"  recall of paraphrases: {recall(paraphrases, result['pairs'])}")
    theirs, ours = results.values()
    print(f"cotkit takes {ours['seconds'] / theirs['seconds']:.2f} times SemHash's time for the candidates,")
    print(f"and {ours['seconds'] / theirs['deduplicating']:.2f} times its time to index and deduplicate.")


def search_only(count: int) -> None:
    from cotkit.matching import WorkCache
    from cotkit.matching.candidates import nearest

    vectors = np.random.default_rng(0).standard_normal((count, DIMENSIONS), dtype=np.float32)
    started = time.monotonic()
    nearest(vectors, vectors, CANDIDATES + 1, WorkCache())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"{count:,} vectors: {time.monotonic() - started:.1f} s, {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--semhash", type=Path, help="the folder that SemHash is installed in")
    what.add_argument("--search-only", action="store_true")
    parser.add_argument("--data-dir", type=Path, help="the tasks' files, in place of a download")
    parser.add_argument("--texts", type=int, default=100_000)
    parser.add_argument("--embedder")
    parser.add_argument("--side", choices=["cotkit", "SemHash"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        sys.path.append(str(options.semhash))  # Last, so that both sides run on the same NumPy and torch.
        run = run_cotkit if options.side == "cotkit" else run_semhash
        print(json.dumps(run(json.loads(Path("texts.json").read_text()), options.embedder)))
    elif options.search_only:
        search_only(options.texts)
    else:
        compare(options)
