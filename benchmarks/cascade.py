"""Measure classify-cascade: beside classify-plus and two simpler peers, on a budget, and on a large file.

    python benchmarks/cascade.py sets skewed budget    # the default model; repeat it to carry on
    python benchmarks/cascade.py stand-in scale        # no model

The peers are the cosine to each label's name, and distillation: a logistic regression on the embeddings
that learns from the answers of classify-plus to four fifths of the rows, for each fifth in turn.
"""

import json
import math
import random
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import dspy
import numpy as np
from dspy.lm15 import Message, Request, Response, TokenLogprob, TopLogprob, Usage
from harness import CLASSIFY, COTKIT, measured, server
from label_peers import SKEWED_TASKS, skew
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict

import cotkit
from cotkit.data import Task
from cotkit.experiments.spec import read_spec
from cotkit.metrics import accuracy_difference, wilson
from cotkit.metrics.stats import roc_auc
from cotkit.models import DEFAULT_EMBEDDER, embed
from cotkit.programs.label_sets import label_vectors
from cotkit.records import RUNS, RunFolder
from cotkit.report import display

METHODS = ["classify-plus", "classify-cascade"]
BUDGET = 400
STAND_IN_ROWS, STAND_IN_RIGHT, STAND_IN_SURE = 1000, 0.97, 0.99
Table = Iterator[Sequence[str]]


def sets(options: Namespace) -> Table:
    return _compared([_task(each.name, options) for each in read_spec("label-sets").tasks], "sets", options)


def skewed(options: Namespace) -> Table:
    rows = read_spec("label-sets").limit
    return _compared([skew(_task(name, options), rows) for name in SKEWED_TASKS], "skewed", options)


def budget(options: Namespace) -> Table:
    yield "Task", "n", "Cascade", "By the model", "Area under the ROC curve", "Cosine", "Distillation"
    for name in ("banking77", "ag_news"):
        task, out = _task(name, options), options.out / f"cascade-budget-{name}"
        [rows] = _rows(cotkit.Spec(tasks=[{"name": task}], methods=METHODS[1:], budget=BUDGET, out=out))
        vectors = embed([row["inputs"]["text"] for row in rows])
        asked = [at for at, row in enumerate(rows) if "source" not in row]
        said = [
            max(own := rows[at].get("model_probabilities", rows[at]["probabilities"]), key=own.get)
            for at in asked
        ]
        copied = _student().fit(vectors[asked], said).predict(vectors)
        peers = (_accuracy(_right(answers, rows)) for answers in (_nearest(task, vectors), copied))
        yield name, f"{len(rows):,}", _accuracy(_grades(rows)), str(len(asked)), _area(rows), *peers


def stand_in(options: Namespace) -> Table:
    """Put a model in that is 97% right, and as sure of a wrong answer as of a right one."""
    yield "Task", "n", "The stand-in", "Cascade", "Difference", "By the model"
    even = [_task(name, options) for name in ("ag_news", "emotion")]
    for task in (*even, skew(even[0], STAND_IN_ROWS)):
        examples, rng, labels = task.examples[:STAND_IN_ROWS], random.Random(0), _labels(task)
        said = {
            each.text: each.answer
            if rng.random() < STAND_IN_RIGHT
            else rng.choice([label for label in labels if label != each.answer])
            for each in examples
        }
        with dspy.context(lm=dspy.LM("stand-in", engine=StandIn(said, labels), cache=False)):
            student = cotkit.Classify(task.signature)
            cascade = cotkit.ClassifyCascade().compile(student, trainset=replace(task, examples=examples))
            predictions = [cascade(text=each.text) for each in examples]
        ours = [own.answer == each.answer for own, each in zip(predictions, examples, strict=True)]
        theirs = [said[each.text] == each.answer for each in examples]
        gain, asked = (
            accuracy_difference(ours, theirs),
            np.mean([each.source == "model" for each in predictions]),
        )
        yield (
            task.name,
            f"{len(ours):,}",
            _accuracy(theirs),
            _accuracy(ours),
            display.gain(gain),
            f"{asked:.0%}",
        )


def scale(options: Namespace) -> Table:
    """The server does no work, so the model's 400 rows add nothing to what the embedding alone is allowed."""
    yield "Rows", "CPU seconds", "The embedding alone", "Ratio", "Peak memory"
    texts, rng = (
        [each.text for each in _task("banking77", options).train if len(each.text) < 60],
        random.Random(0),
    )
    alone = (
        "import json, sentence_transformers as st\n"
        "texts = [json.loads(line)['text'] for line in open('rows.jsonl')]\n"
        f"st.SentenceTransformer({DEFAULT_EMBEDDER!r}).encode(texts)"
    )
    for rows in (options.rows // 10, options.rows):
        with TemporaryDirectory() as name, server() as url:
            lines = (json.dumps({"text": f"{rng.choice(texts)} #{row}"}) for row in range(rows))
            (Path(name) / "rows.jsonl").write_text("\n".join(lines))
            command = [*COTKIT, "run", "rows.jsonl", *CLASSIFY[2:], "--url", url, "--budget", str(BUDGET)]
            command += ["--method", METHODS[1]]
            ours, bare = (measured(each, Path(name)) for each in (command, [sys.executable, "-c", alone]))
        seconds = [f"{each.cpu_seconds:.0f}" for each in (ours, bare)]
        yield (
            f"{rows:,}",
            *seconds,
            f"{ours.cpu_seconds / bare.cpu_seconds:.2f}",
            f"{ours.peak_bytes / 1e9:.1f} GB",
        )


class StandIn:
    """An engine that gives each text a set label. The labels must start differently."""

    def __init__(self, said: dict[str, str], labels: list[str]) -> None:
        self.said, self.labels = {text.strip(): label for text, label in said.items()}, labels

    def complete(self, request: Request) -> Response:
        row = [message.text for message in request.messages if message.role == "user"][-1]
        label = self.said[row.removeprefix("Text: ").removesuffix("\nLabel:").strip()]
        other = (1 - STAND_IN_SURE) / (len(self.labels) - 1)
        top = tuple(
            TopLogprob(each, math.log(STAND_IN_SURE if each == label else other)) for each in self.labels
        )
        return Response(
            id=None,
            model=request.model,
            message=Message.assistant(label),
            finish_reason="stop",
            usage=Usage(input_tokens=1, output_tokens=1),
            logprobs=(TokenLogprob(label, math.log(STAND_IN_SURE), top=top),),
        )


def _compared(tasks: list[Task], name: str, options: Namespace) -> Table:
    yield (
        "Task",
        "n",
        "Cascade",
        "classify-plus",
        "Difference",
        "By the model",
        "Area under the ROC curve",
        "Cosine",
        "Distillation",
    )
    spec = read_spec("label-sets").overridden(
        tasks=[{"name": task} for task in tasks], methods=METHODS, out=options.out / f"cascade-{name}"
    )
    cells, lines = _rows(spec), {}
    for task, plus, ours in zip(tasks, cells[::2], cells[1::2], strict=True):
        vectors = embed([row["inputs"]["text"] for row in ours])
        folds = KFold(5, shuffle=True, random_state=0)
        copied = cross_val_predict(_student(), vectors, [row["answer"] for row in plus], cv=folds)
        lines[task.name] = [ours, plus, _right(_nearest(task, vectors), ours), _right(copied, ours)]
    lines["all"] = [[each for own in column for each in own] for column in zip(*lines.values(), strict=True)]
    for title, (ours, plus, *peers) in lines.items():
        gain = display.gain(accuracy_difference(_grades(ours), _grades(plus)))
        asked = f"{np.mean(['source' not in row for row in ours]):.0%}"
        scores = _accuracy(_grades(ours)), _accuracy(_grades(plus))
        yield title, f"{len(ours):,}", *scores, gain, asked, _area(ours), *map(_accuracy, peers)


def _rows(spec: cotkit.Spec) -> list[list[dict]]:
    results = cotkit.run(spec)
    if failed := sum(result.failed for result in results):
        sys.exit(f"{failed} rows failed in {results.folder}. Repeat the command to ask them again.")
    return [list(RunFolder.open(results.folder).rows(result.cell)) for result in results]


def _student() -> LogisticRegression:
    return LogisticRegression(C=10, max_iter=1000)  # Unit vectors need a light penalty.


def _nearest(task: Task, vectors: np.ndarray) -> list[str]:
    labels = _labels(task)
    return [labels[at] for at in (vectors @ label_vectors(labels, DEFAULT_EMBEDDER).T).argmax(axis=1)]


def _labels(task: Task) -> list[str]:
    return list(task.outputs["answer"].values)


def _task(name: str, options: Namespace) -> Task:
    return cotkit.load_task(name, data_dir=options.data_dir)


def _grades(rows: list[dict]) -> list[bool]:
    return [row["correct"] for row in rows]


def _right(answers: Sequence[str], rows: list[dict]) -> list[bool]:
    return [answer == row["gold"] for answer, row in zip(answers, rows, strict=True)]


def _accuracy(right: Sequence[bool]) -> str:
    return display.accuracy(wilson(sum(right), len(right)))


def _area(rows: list[dict]) -> str:
    return display.decimal(roc_auc([row["confidence"] for row in rows], _grades(rows)))


PARTS = {"sets": sets, "skewed": skewed, "budget": budget, "stand-in": stand_in, "scale": scale}

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--rows", type=int, default=100_000, help="of the large file")
    parser.add_argument("--out", type=Path, default=RUNS, help="where the run folders lie")
    parser.add_argument("--data-dir", type=Path)
    options = parser.parse_args()
    for part in options.parts:
        header, *lines = PARTS[part](options)
        for line in (header, ["---"] * len(header), *lines):
            print(f"| {' | '.join(line)} |", flush=True)
