"""Fit and score sts-plus and SimilarityMetric.

    python benchmarks/meaning.py fit DATA           the constants of sts_plus.py, from development pairs
    python benchmarks/meaning.py develop DATA       the metric on the even half of NQ301, and the contrasts
    python benchmarks/meaning.py score DATA [SET ...]      the test sets

DATA holds `benchmarks/` with stsb, biosses and sick, and `tasks/` with mrpc and nq301, as their authors
publish them. The cross-encoders' outputs are kept in --keep, so a stopped command carries on.
The contrasts and the short pairs beside this file are model-written and model-labelled.
"""

import csv
import json
import random
import re
import shelve
import string
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from unittest.mock import patch

import dspy
import numpy as np
from sklearn.metrics import roc_auc_score

import cotkit
from cotkit.metrics import Estimate, accuracy_difference, correlation, wilson
from cotkit.metrics.grading import SimilarityMetric
from cotkit.metrics.stats import roc_auc
from cotkit.models import encoders
from cotkit.programs import EmbeddingSTS, sts_plus
from cotkit.programs.sts_plus import STSPlus

Scored = list[tuple[str, str, float]]
Judged = list[tuple[dspy.Example, str, bool]]

CONTRASTS = Path(__file__).with_name("meaning-contrasts.jsonl")
SHORT_PAIRS = Path(__file__).with_name("meaning-pairs.jsonl")
TEST_SETS = ("biosses", "nq301", "stsb", "sick", "mrpc")
BATCH = 128
NEAR_ENOUGH = 0.003  # Well within the noise of these samples.


def rated(data: Path, name: str, split: str = "test") -> Scored:
    task = cotkit.load_task(name, split=split, data_dir=data / "benchmarks")
    return [(each.sentence1, each.sentence2, each.score) for each in task.examples]


def mrpc(data: Path, split: str) -> Scored:
    lines = (data / f"tasks/mrpc/msr-para-{split}.tsv").read_text("utf-8-sig").splitlines()
    return [(row[3], row[4], float(row[0])) for row in (line.split("\t") for line in lines[1:])]


def nq301(data: Path, parity: int) -> Judged:
    folder = data / "tasks/nq301"
    outputs = (folder / "model_outputs/NQ301_text-davinci-003_zeroshot.jsonl").read_text().splitlines()
    golds = {row["question"]: row["answer"] for row in map(json.loads, outputs)}
    with (folder / "NQ301_human.tsv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if int(row["id"]) % 2 == parity]
    return [
        (
            dspy.Example(question=row["Question"], answer=golds[row["Question"]]),
            row["Model answer"],
            row["Acceptable?"] == "Yes",
        )
        for row in rows
    ]


def contrasts() -> Judged:
    return [
        (dspy.Example(question=row["question"], answer=row["gold"]), answer, verdict == "right")
        for row in map(json.loads, CONTRASTS.read_text().splitlines())
        for verdict in ("right", "wrong")
        for answer in row[verdict]
    ]


def seeded(rows: Scored, count: int) -> Scored:
    return random.Random(0).sample(rows, count)


def kept(store: shelve.Shelf) -> Callable:
    """Return a stand-in for the cross-encoders' one door, which asks only for what `store` lacks."""
    ask = encoders._logits

    def logits(pairs: Sequence[tuple[str, str]], name: str) -> np.ndarray:
        keys = {pair: json.dumps([name, *pair]) for pair in pairs}
        lacking = sorted((pair for pair in keys if keys[pair] not in store), key=lambda pair: len(keys[pair]))
        for start in range(0, len(lacking), BATCH):
            batch = lacking[start : start + BATCH]
            store.update(zip(map(keys.get, batch), ask(batch, name).tolist(), strict=True))
        return np.array([store[keys[pair]] for pair in pairs]) if pairs else ask(pairs, name)

    return logits


def shown(estimate: Estimate, n: int) -> str:
    return f"{estimate.value:.3f} [{estimate.low:.3f}, {estimate.high:.3f}], n = {n}"


def agreement(title: str, rows: Judged, passes: Callable[[dspy.Example, str], bool]) -> list[bool]:
    agrees = [passes(example, answer) == right for example, answer, right in rows]
    print(f"{title}: agreement {shown(wilson(sum(agrees), len(rows)), len(rows))}", flush=True)
    return agrees


def metric_passes(example: dspy.Example, answer: str) -> bool:
    return SimilarityMetric()(example, dspy.Prediction(answer=answer), trace=[])


def contains_gold(example: dspy.Example, answer: str) -> bool:
    def normal(text: str) -> str:  # As SQuAD's scorer has it.
        text = text.lower().translate(str.maketrans("", "", string.punctuation))
        return " ".join(re.sub(r"\b(?:a|an|the)\b", " ", text).split())

    return any(normal(gold) in normal(answer) for gold in example.answer)


def score_nq301(title: str, rows: Judged) -> None:
    ours = agreement(f"{title}, SimilarityMetric", rows, metric_passes)
    plain = agreement(f"{title}, contains the gold", rows, contains_gold)
    print(f"{title}, the difference: {shown(accuracy_difference(ours, plain), len(rows))}", flush=True)


def fit(data: Path) -> None:
    short = [tuple(json.loads(line).values()) for line in SHORT_PAIRS.read_text().splitlines()]
    sets = {
        "short": short,
        "STS-B": seeded(rated(data, "stsb", "dev"), 400),
        "MRPC": seeded(mrpc(data, "val"), 200),
    }
    golds = {name: np.array([row[2] for row in rows], dtype=float) for name, rows in sets.items()}
    tables = {
        name: np.array(
            [[each[key] for key in sts_plus.WEIGHTS] for each in STSPlus().signals(row[:2] for row in rows)]
        )
        for name, rows in sets.items()
    }

    def merit(weights: Sequence[float]) -> float:
        r = np.corrcoef(tables["STS-B"] @ weights, golds["STS-B"])[0, 1]
        return (r + roc_auc_score(golds["MRPC"], tables["MRPC"] @ weights)) / 2

    grid = [(a / 20, (20 - a - b) / 20, b / 20) for a, b in product(range(21), repeat=2) if a + b <= 20]
    best = max(map(merit, grid))
    # STS-B flatters a cross-encoder that was trained on it, so a near tie goes to the embedder.
    near = [weights for weights in grid if merit(weights) >= best - NEAR_ENOUGH]
    weights = max(near, key=lambda weights: (weights[0], merit(weights)))
    scores = {name: table @ weights for name, table in tables.items()}
    same = golds | {"STS-B": golds["STS-B"] >= 4}  # Its annotators' "mostly equivalent".

    def passing(name: str, threshold: float) -> list[float]:
        return [np.mean(scores[name][same[name] == label] >= threshold) for label in (True, False)]

    def best_threshold(name: str) -> float:
        # Most pairs that `match` is offered differ, so a false match costs double.
        return max(
            np.arange(sts_plus.SAME_SUBJECT, 4, 0.05), key=lambda each: np.dot(passing(name, each), [1, -2])
        )

    # Most of them are short, too.
    threshold = round(np.average(list(map(best_threshold, sets)), weights=[2, 1, 1]), 1)
    print(f"WEIGHTS = {dict(zip(sts_plus.WEIGHTS, weights, strict=True))}\nSAME_MEANING = {threshold}")
    for name in sets:
        print(
            "{}: it passes {:.0%} of the same, and {:.0%} of the rest".format(name, *passing(name, threshold))
        )
    print("STS-B dev, r:", shown(correlation(scores["STS-B"].tolist(), golds["STS-B"].tolist()), 400))
    print(
        "MRPC val, area:",
        shown(roc_auc(scores["MRPC"].tolist(), (golds["MRPC"] > 0).tolist()), 200),
        flush=True,
    )


def develop(data: Path) -> None:
    rows = contrasts()
    for (example, answer, _), agrees in zip(rows, agreement("Contrasts", rows, metric_passes), strict=True):
        if not agrees:
            print(f"  missed: {example.answer!r} against {answer!r}")
    score_nq301("NQ301, even half", nq301(data, 0))


def score(data: Path, name: str) -> None:
    if name == "nq301":
        score_nq301("NQ301, odd half", nq301(data, 1))
        return
    rows = mrpc(data, "test") if name == "mrpc" else rated(data, name)
    rows = seeded(rows, 1000) if name == "sick" else rows
    golds = [row[2] for row in rows]
    for scorer in (STSPlus(), EmbeddingSTS()):
        scores = scorer.scores(row[:2] for row in rows)
        figure = roc_auc(scores, list(map(bool, golds))) if name == "mrpc" else correlation(scores, golds)
        print(f"{name}, {type(scorer).__name__}: {shown(figure, len(rows))}", flush=True)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["fit", "develop", "score"])
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", default=TEST_SETS)
    parser.add_argument("--keep", default="meaning-outputs")
    given = parser.parse_args()
    with shelve.open(given.keep) as store, patch.object(encoders, "_logits", kept(store)):
        if given.command == "score":
            for name in given.sets:
                score(given.data, name)
        else:
            {"fit": fit, "develop": develop}[given.command](given.data)


if __name__ == "__main__":
    main()
