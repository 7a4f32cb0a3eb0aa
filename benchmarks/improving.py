"""Measure what 100 marks teach a run of label-sets, beside SetFit and beside the same marks as demos.

    python benchmarks/improving.py
    pip install --no-deps --target PEERS setfit==1.2.0 accelerate evaluate
    PYTHONPATH=PEERS python benchmarks/improving.py setfit demos

The start is classify-cascade. The user's table is 3,000 development rows (274 for emotion), of which the
model has answered 240, as in a run with a budget. Golds stand in for marks: 60 are drawn from those 240, and
40 are then chosen from the whole table. The improved program answers the rows of label-sets, none of which
is in the table. The peers get the marks of the first seed. Repeat the command to carry on after a stop.
"""

import csv
import random
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import dspy
import numpy as np

import cotkit
from cotkit.errors import Error
from cotkit.execution.parallel import parallel_map
from cotkit.experiments.sampling import pool_examples
from cotkit.experiments.spec import read_spec
from cotkit.experiments.vectors import stored_vectors
from cotkit.files import digest, read_json, write_json
from cotkit.metrics.stats import Estimate, bootstrap
from cotkit.programs.cascade import Blend, Cascade, row_text
from cotkit.programs.label_sets import label_vectors
from cotkit.records import RUNS, RunFolder
from cotkit.report import Result, display
from cotkit.selectors.stacking import Stacker, rows_to_mark

SPEC = read_spec("label-sets")
TABLE_ROWS, ANSWERED_ROWS = 3000, 240
DRAWN, CHOSEN = 60, 40
SEEDS = range(5)

Columns = dict[str, np.ndarray]  # For each way of answering, the share of seeds in which each row is right.


class Asked(NamedTuple):
    rows: list[dspy.Example]
    texts: list[str]
    vectors: np.ndarray
    said: list[dspy.Prediction]


class Trial:
    """One task: its start, the user's table, and the rows to score."""

    def __init__(self, name: str, options: Namespace) -> None:
        self.name, self.options, self.out = name, options, options.out / "improving"
        self.task = cotkit.load_task(name, data_dir=options.data_dir)
        self.start = self._run("start", "classify-cascade")
        self.folder = RunFolder.open(self.out / f"{name}-start")
        self.cascade = cotkit.load(self.folder.program(self.start.cell))
        self.scored = [self.task.examples[at] for at in sorted(self.start.grades)]
        # The pool comes first in this order, and is left out, as the demos are from it.
        pool = cotkit.ClassifyPlus.pool_size(self.task.signature)
        every = range(len(self.task.examples))
        self.table = pool_examples(self.task, every, pool + TABLE_ROWS, 0, top_up=False)[pool:]

    def improved(self) -> Columns:
        scored, answered = self._asked(self.scored), self._asked(self.table[:ANSWERED_ROWS])
        start, before = self.cascade.blend, self._right(self.cascade.blend, answered)
        golds = np.array([start.probe.labels.index(row.answer) for row in self.table])

        def grades(seed: int, marked: list[int]) -> np.ndarray:
            stacked, checks = self._stacker.fit(self._marks(marked)), _drawn(seed)
            after = stacked.probabilities.argmax(axis=1) == golds
            if after[checks].sum() < before[checks].sum():  # `improve` then keeps the earlier answers.
                print(f"{self.name}, seed {seed}: the round of {len(marked)} marks is not adopted.")
                return _grades(self.start)
            return self._right(
                replace(stacked.blend, ask_below=start.ask_below, sampled=start.sampled), scored
            )

        return {
            f"{DRAWN} marks": np.mean([grades(seed, _drawn(seed)) for seed in SEEDS], axis=0),
            f"{DRAWN + CHOSEN} marks": np.mean([grades(seed, self.marked(seed)) for seed in SEEDS], axis=0),
        }

    def setfit(self) -> Columns:
        from setfit_answers import answers

        marks = {self.table[at].text: self.table[at].answer for at in self.marked(0)}
        memory = self.out / f"{self.name}-setfit-{digest(list(marks.items()))[:8]}.json"
        if not memory.exists():
            texts = [row.text for row in self.scored]
            write_json(memory, dict(zip(texts, answers(self.cascade.embedder, marks, texts), strict=True)))
        labels = read_json(memory, "SetFit's answers")
        return {"SetFit": np.array([labels[row.text] == row.answer for row in self.scored])}

    def demos(self) -> Columns:
        path = self.out / f"{self.name}-marks.csv"
        with path.open("w", newline="", encoding="utf-8") as file:
            rows = [(self.table[at].text, self.table[at].answer) for at in self.marked(0)]
            csv.writer(file).writerows([("text", "answer"), *rows])
        return {"--demos": _grades(self._run("demos", {"name": "classify", "demos": path.resolve()}))}

    def marked(self, seed: int) -> list[int]:
        marks = self._marks(_drawn(seed))
        return [*marks, *rows_to_mark(self._stacker, self._stacker.fit(marks), marks, CHOSEN)]

    @cached_property
    def _stacker(self) -> Stacker:
        probe, labels = self.cascade.blend.probe, self.cascade.program.label_set({})
        answers = [self.cascade.chances_in(said) for said in self._said(self.table[:ANSWERED_ROWS])]
        return Stacker(
            probe.labels,
            *self._embedded(self.table),
            label_vectors(labels.entries, probe.embedder),
            answers + [None] * (len(self.table) - len(answers)),
            embedder=probe.embedder,
            start=self.cascade.blend,
        )

    def _marks(self, rows: list[int]) -> dict[int, list[str]]:
        return {at: [self.table[at].answer] for at in rows}

    def _embedded(self, rows: list[dspy.Example]) -> tuple[list[str], np.ndarray]:
        texts = [row_text(dict(row.inputs())) for row in rows]
        return texts, stored_vectors(self.folder, texts, self.cascade.embedder)

    def _said(self, rows: list[dspy.Example]) -> list[dspy.Prediction]:
        return parallel_map(lambda row: self.cascade.program(**row.inputs()), rows)

    def _asked(self, rows: list[dspy.Example]) -> Asked:
        return Asked(rows, *self._embedded(rows), self._said(rows))

    def _right(self, blend: Blend, asked: Asked) -> np.ndarray:
        """Do as a call of the cascade does, but with each row embedded and asked about once for all seeds."""
        cascade, all_logits = (
            Cascade(self.cascade.program, blend),
            blend.probe.logits(asked.texts, asked.vectors),
        )
        predictions = [
            cascade.with_model(said, logits)
            if blend.asks(text, logits)
            else cascade.without_asking(text, logits)
            for text, logits, said in zip(asked.texts, all_logits, asked.said, strict=True)
        ]
        return np.array(
            [ours.answer == row.answer for ours, row in zip(predictions, asked.rows, strict=True)]
        )

    def _run(self, part: str, method: str | dict[str, object]) -> Result:
        out = self.out / f"{self.name}-{part}"
        spec = SPEC.overridden(tasks=[self.name], methods=[method], out=out, data_dir=self.options.data_dir)
        [result] = cotkit.run(spec)
        if result.failed:
            sys.exit(f"{result.failed} rows failed in {out}. Repeat the command to ask them again.")
        return result


def table(tasks: dict[str, Columns], ours: str) -> Iterator[list[str]]:
    """Yield each task's accuracies and our gain over each. Intervals resample the rows, not the seeds."""
    names = list(next(iter(tasks.values())))
    rivals = [name for name in names if not name.endswith("marks")]
    every = {name: np.concatenate([columns[name] for columns in tasks.values()]) for name in names}
    header = ["Task", "n", *names, *(f"Gain over {name}" for name in rivals)]
    yield header
    yield ["---"] * len(header)
    for task, columns in (tasks | {"all": every}).items():
        yield [
            task,
            str(len(columns[ours])),
            *(display.accuracy(_mean(columns[name])) for name in names),
            *(display.gain(_mean(columns[ours] - columns[name])) for name in rivals),
        ]


def _drawn(seed: int) -> list[int]:
    return random.Random(seed).sample(range(ANSWERED_ROWS), DRAWN)


def _grades(result: Result) -> np.ndarray:
    return np.array([grade.right for _, grade in sorted(result.grades.items())])


def _mean(values: np.ndarray) -> Estimate:
    return bootstrap(lambda each: each.mean(axis=-1), values.astype(float))[0]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("peers", nargs="*", help="any of: setfit, demos")
    parser.add_argument("--tasks", nargs="+", default=[task.name for task in SPEC.tasks])
    parser.add_argument("--out", type=Path, default=RUNS, help="where the run folders lie")
    parser.add_argument("--data-dir", type=Path)
    options = parser.parse_args()
    if unknown := set(options.peers) - {"setfit", "demos"}:
        parser.error(f"{unknown.pop()} is no peer. Choose from: setfit, demos.")

    dspy.configure(lm=cotkit.connect())
    tasks: dict[str, Columns] = {}
    for name in options.tasks:
        trial = Trial(name, options)
        tasks[name] = {"the start": _grades(trial.start)}
        for peer in options.peers:
            tasks[name] |= getattr(trial, peer)()
        tasks[name] |= trial.improved()
    print(*(f"| {' | '.join(row)} |" for row in table(tasks, f"{DRAWN + CHOSEN} marks")), sep="\n")


if __name__ == "__main__":
    try:
        main()
    except Error as error:
        sys.exit(str(error))
