"""The pool: a program's own zero-shot traces, from which selectors pick. It stores no labels."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import dspy

from cotkit.data import Task
from cotkit.errors import InputError
from cotkit.execution.parallel import DEFAULT_CONCURRENCY
from cotkit.execution.phases import phase
from cotkit.execution.rows import Attempt, StopAtOutage, cause_of, run_rows
from cotkit.files import check_format, read_json, write_json
from cotkit.models import Cost
from cotkit.programs import outputs_in
from cotkit.selectors.traces import Reasoner, Trace, reasoners_of
from cotkit.selectors.trainset import Item, fields_of, items_of, questions_for

_FORMAT = 1

Metric = Callable[[dspy.Example, dspy.Prediction], Any]


@dataclass(frozen=True)
class PoolRow:
    """What one question of a pool gave: traces by the name of their predictor, or an error."""

    traces: dict[str, list[Trace]]
    error: str | None = None
    outage: bool = False  # The error may pass, so the question is to be asked again.
    cost: Cost = field(default_factory=Cost)  # Its seconds run from the end of the one before.


class PoolStore(Protocol):
    """A place to keep a pool's rows, by their position in the trainset, so that a draw can carry on."""

    def kept(self) -> Mapping[int, PoolRow]:
        """Return the rows so far. Only those that met an outage are asked again."""

    def keep(self, position: int, row: PoolRow, /) -> None:
        """Take a row as it finishes, in the thread that called `Pool.draw`."""


@dataclass
class Pool:
    """Traces by the name of their predictor. Draw it once, and give it to each selector as its trainset.

    pool = cotkit.Pool.draw(program, questions)
    cotkit.PACoT().compile(program, trainset=pool)
    """

    traces: dict[str, list[Trace]]
    errors: list[str] = field(default_factory=list)  # One for each question that failed for good.

    @classmethod
    def draw(
        cls,
        program: dspy.Module,
        trainset: Task | Iterable[Item],
        *,
        metric: Metric | None = None,
        reasoning: str | None = None,
        concurrency: int = DEFAULT_CONCURRENCY,
        store: PoolStore | None = None,
        reasoners: Mapping[str, Reasoner] | None = None,
    ) -> "Pool":
        """Run `program` on the inputs of each item, and keep the calls of its `reasoners`: by default, all.

        With a `metric`, the items that have a label are checked, and no selector takes a wrong trace.
        At an outage, no further question is asked, and `OutageError` is raised.
        """
        items = items_of(trainset)
        questions = questions_for(program, items)
        reasoners = reasoners or reasoners_of(program, reasoning)
        if dspy.settings.lm is None and not all(predictor.lm for predictor in program.predictors()):
            raise InputError("No model is set to answer the pool. Call dspy.configure(lm=cotkit.connect()).")

        def traces_at(position: int) -> dict[str, list[Trace]]:
            calls: list[Any] = []
            with dspy.context(trace=calls):
                prediction = program(**questions[position])
            wrong = _is_wrong(items[position], prediction, metric)
            return {
                name: [
                    replace(Trace.of_call(called, reasoner.reasoning, inputs, outputs), wrong=wrong)
                    for called, inputs, outputs in calls
                    if called is reasoner.predictor
                ]
                for name, reasoner in reasoners.items()
            }

        kept = {at: row for at, row in (store.kept() if store else {}).items() if not row.outage}

        def keep(attempt: Attempt[dict[str, list[Trace]]]) -> None:
            cause = cause_of(attempt.error) if attempt.error else None
            kept[attempt.position] = row = PoolRow(attempt.outcome or {}, cause, attempt.outage, attempt.cost)
            if store:
                store.keep(attempt.position, row)

        run_rows(
            traces_at,
            [position for position in range(len(items)) if position not in kept],
            keep,
            concurrency=concurrency,
            # Whoever holds a store knows how often a question has failed before, and shows the progress.
            policy=StopAtOutage(program, gives_up=not store),
            progress=None if store else phase("answering the pool", len(items)),
        )
        rows = [kept[position] for position in range(len(items))]
        traces = {name: [trace for row in rows for trace in row.traces.get(name, ())] for name in reasoners}
        return cls(traces, [row.error for row in rows if row.error])

    @classmethod
    def ready(
        cls,
        program: dspy.Module,
        trainset: Task | Iterable[Item],
        *,
        metric: Metric | None = None,
        reasoning: str | None = None,
    ) -> "Pool":
        """Return the pool of items that already have a `rationale`. No model is asked."""
        items = items_of(trainset)
        types = next(iter(reasoners_of(program, reasoning).values())).types
        traces = []
        for item, inputs in zip(items, questions_for(program, items), strict=True):
            trace = Trace.written(inputs, fields_of(item), types)
            wrong = metric and _is_wrong(item, dspy.Prediction(**trace.outputs), metric)
            traces.append(replace(trace, wrong=True) if wrong else trace)
        return cls({"self": traces})

    def borrowed(self) -> "Pool":
        """Return this pool, marked as the work of another model than the student's.

        `PACoTPlus` then asks the student for its own zero-shot answers, and `ClassifyPlus` keeps the labels.
        """
        traces = {name: [replace(each, borrowed=True) for each in own] for name, own in self.traces.items()}
        return Pool(traces, self.errors)

    def traces_for(self, name: str) -> list[Trace]:
        """Return a predictor's traces. A pool from a program of one step serves whatever step asks."""
        if name not in self.traces and len(self.traces) == 1:
            return next(iter(self.traces.values()))
        return self.traces.get(name, [])

    def losses(self, name: str) -> str:
        """Say why some questions gave this predictor no usable trace; empty if all gave one."""
        faults = Counter(trace.fault for trace in self.traces_for(name) if trace.fault)
        causes = [f"{count} {fault}" for fault, count in faults.most_common()]
        if self.errors:
            causes.append(f"{len(self.errors)} failed, the first with {self.errors[0].splitlines()[0][:200]}")
        return ", ".join(causes)

    def save(self, path: str | os.PathLike[str]) -> None:
        traces = {name: [trace.dump() for trace in own] for name, own in self.traces.items()}
        write_json(Path(path), {"format": _FORMAT, "traces": traces, "errors": self.errors})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Pool":
        stored = read_json(Path(path), "a saved pool")
        check_format(stored.get("format"), _FORMAT, f"The pool {path}")
        try:
            traces = {name: [Trace(**each) for each in saved] for name, saved in stored["traces"].items()}
            return cls(traces, stored["errors"])
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(f"The pool {path} is damaged ({error!r}). Draw and save it again.") from error


def _is_wrong(item: Item, prediction: dspy.Prediction, metric: Metric | None) -> bool:
    if metric is None:
        return False
    fields = fields_of(item)
    labelled = outputs_in(fields, outputs_in(prediction).types).read.keys() - {"rationale"}
    return bool(labelled) and not metric(dspy.Example(fields), prediction)
