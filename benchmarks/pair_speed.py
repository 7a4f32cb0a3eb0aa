"""Time the scorers of pairs, each beside its peer, on STS-B dev.

    python benchmarks/pair_speed.py embedding --data-dir DATA/benchmarks
    python benchmarks/pair_speed.py sts-plus --data-dir DATA/benchmarks

`cotkit run --method embedding` gets 5,000 pairs, against a script that gives their texts to one `encode`.
`sts-plus` gets 100, against `cot-sts-fused` on the default model.
"""

import csv
import json
import random
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import COTKIT, measured, spread

import cotkit
from cotkit.execution.parallel import parallel_map
from cotkit.models import DEFAULT_EMBEDDER, embedder_identity
from cotkit.models.encoders import TextPair

ROUNDS = 3
ONE_ENCODE = f"""
import csv, time
from sentence_transformers import SentenceTransformer
texts = [text for row in list(csv.reader(open("pairs.csv", encoding="utf-8")))[1:] for text in row]
model = SentenceTransformer("{DEFAULT_EMBEDDER}")
started = time.monotonic()
model.encode(texts)
print(time.monotonic() - started)
"""


def time_embedding(pairs: list[TextPair]) -> None:
    embedder_identity(DEFAULT_EMBEDDER)  # This fetches it, as the commands run with no network.
    # The number keeps the texts apart, since cotkit would embed a repeated one only once.
    rows = [(f"{a} {n}", f"{n} {b}") for n, (a, b) in enumerate(random.Random(0).choices(pairs, k=5000))]
    scoring, whole = [], []
    for _ in range(ROUNDS):
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            with (folder / "pairs.csv").open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([("sentence1", "sentence2"), *rows])
            ours = measured([*COTKIT, "run", "pairs.csv", "--method", "embedding", "--json"], folder)
            theirs = measured([sys.executable, "-c", ONE_ENCODE], folder)
        scoring.append(json.loads(ours.output)[0]["seconds"] / float(theirs.output))
        whole.append(ours.seconds / theirs.seconds)
        print(f"{ours.seconds:.1f} s against {theirs.seconds:.1f} s", flush=True)
    print(f"Scoring and storing the rows: {spread(scoring, '.2f')} times the encode")
    print(f"The whole command, with its report and a new MLflow store: {spread(whole, '.2f')} times")


def time_sts_plus(pairs: list[TextPair]) -> None:
    first, *timed = random.Random(0).sample(pairs, 101)

    def rate(score: Callable[[list[TextPair]], object]) -> float:
        score([first])  # Loading is not timed.
        started = time.monotonic()
        score(timed)
        return len(timed) / (time.monotonic() - started)

    fused = cotkit.FusedSTS()
    fused.set_lm(cotkit.connect(cache=False))
    ours = rate(cotkit.STSPlus().scores)
    theirs = rate(lambda rows: parallel_map(lambda pair: fused(sentence1=pair[0], sentence2=pair[1]), rows))
    print(f"sts-plus: {ours:.1f} pairs a second; cot-sts-fused: {theirs:.2f}; {ours / theirs:.1f} times")


if __name__ == "__main__":
    scorers = {"embedding": time_embedding, "sts-plus": time_sts_plus}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("scorer", choices=scorers)
    parser.add_argument("--data-dir", type=Path)
    options = parser.parse_args()
    examples = cotkit.load_task("stsb", split="dev", data_dir=options.data_dir).examples
    scorers[options.scorer]([(each.sentence1, each.sentence2) for each in examples])
