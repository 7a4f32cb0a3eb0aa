"""The pool: a program's own zero-shot traces, from which selectors pick. It stores no labels."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import dspy

from cotkit.answers import Kind
from cotkit.data import Task
from cotkit.errors import InputError, ModelError
from cotkit.files import check_format, read_json, write_json
from cotkit.programs.parallel import DEFAULT_CONCURRENCY, in_order
from cotkit.selectors.traces import Trace, reasoning_field
from cotkit.selectors.trainset import Item, inputs_of, items_of, parameters_of

FORMAT = 1

Metric = Callable[[dspy.Example, dspy.Prediction], Any]


@dataclass
class Pool:
    """Traces by the name of their predictor. Draw it once, and give it to each selector as its trainset.

    pool = cotkit.Pool.draw(program, questions)
    cotkit.PACoT().compile(program, trainset=pool)
    """

    traces: dict[str, list[Trace]]
    errors: list[str] = field(default_factory=list)  # One for each question on which the program failed.

    @classmethod
    def draw(
        cls,
        program: dspy.Module,
        trainset: Task | Iterable[Item],
        *,
        metric: Metric | None = None,
        reasoning: str | None = None,
        concurrency: int = DEFAULT_CONCURRENCY,
    ) -> "Pool":
        """Run `program` on the inputs of each item, and keep the calls of its predictors that reason.

        With a `metric`, the items that have a label are checked, and no selector takes a wrong trace.
        """
        parameters = parameters_of(program)
        questions = [(item, inputs_of(item, parameters)) for item in items_of(trainset)]
        reasoners = {
            id(predictor): (name, field)
            for name, predictor in program.named_predictors()
            if (field := reasoning_field(predictor, reasoning))
        }
        if dspy.settings.lm is None and not all(predictor.lm for predictor in program.predictors()):
            raise InputError("No model is set to answer the pool. Call dspy.configure(lm=cotkit.connect()).")

        def calls_on(question: tuple[Item, dict[str, Any]]) -> tuple[list[Any], bool] | Exception:
            item, inputs = question
            calls: list[Any] = []
            try:
                with dspy.context(trace=calls):
                    prediction = program(**inputs)
                return calls, _is_wrong(item, prediction, metric)
            except (InputError, ModelError):
                raise
            except Exception as error:  # A user's program can fail in any way, on one question alone.
                return error

        pool = cls({name: [] for name, _ in reasoners.values()})
        for outcome in in_order(calls_on, questions, concurrency):
            if isinstance(outcome, Exception):
                pool.errors.append(f"{type(outcome).__name__}: {outcome}")
                continue
            calls, wrong = outcome
            for predictor, inputs, prediction in calls:
                if id(predictor) in reasoners:
                    name, reasons_in = reasoners[id(predictor)]
                    trace = Trace.of_call(predictor, reasons_in, inputs, prediction)
                    pool.traces[name].append(replace(trace, wrong=wrong))
        return pool

    @classmethod
    def of_rationales(
        cls,
        items: Iterable[Any],
        parameters: dict[str, bool],
        kind: Kind | None,
        metric: Metric | None = None,
    ) -> "Pool":
        """Return the pool of items that already have a `rationale`. No model is asked."""
        traces = []
        for item in items:
            rationale = str(item.get("rationale") or "")
            trace = Trace.of_rationale(inputs_of(item, parameters), rationale, kind, item.get("answer"))
            wrong = metric and _is_wrong(item, dspy.Prediction(**trace.outputs), metric)
            traces.append(replace(trace, wrong=True) if wrong else trace)
        return cls({"self": traces})

    def borrowed(self) -> "Pool":
        """Return this pool, marked as the work of another model than the student's."""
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
        write_json(Path(path), {"format": FORMAT, **asdict(self)})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Pool":
        stored = read_json(Path(path), "a saved pool")
        check_format(stored.get("format"), FORMAT, f"The pool {path}")
        try:
            traces = {name: [Trace(**each) for each in saved] for name, saved in stored["traces"].items()}
            return cls(traces, stored["errors"])
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(f"The pool {path} is damaged ({error!r}). Draw and save it again.") from error


def _is_wrong(item: Item, prediction: dspy.Prediction, metric: Metric | None) -> bool:
    if metric is None or isinstance(item, str):
        return False
    labelled = any(item.get(name) is not None for name in prediction.keys())  # noqa: SIM118  (not a dict)
    return labelled and not metric(dspy.Example(**dict(item.items())), prediction)
