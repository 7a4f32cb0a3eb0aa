"""The teleprompter behind every selector: it gets a pool, and gives each predictor its own demos."""

import logging
from collections.abc import Iterable
from typing import Any, ClassVar

import dspy
from dspy.teleprompt import Teleprompter

from cotkit.data import Task
from cotkit.errors import InputError
from cotkit.programs.parallel import DEFAULT_CONCURRENCY
from cotkit.selectors.pool import Pool
from cotkit.selectors.recipes import candidates
from cotkit.selectors.selection import REASON, Selection
from cotkit.selectors.traces import Trace, question_key, reasoning_field
from cotkit.selectors.trainset import Item, items_of, parameters_of

DEFAULT_K = 8

logger = logging.getLogger(__name__)


class Selector(Teleprompter):
    """A teleprompter that needs no labels and no metric. A subclass says which traces to take.

    Args:
        k: the number of demos for each predictor.
        seed: the same pool and seed give the same demos, in whatever order the pool comes.
        reasoning: the output field that holds the reasoning, if its name or type does not tell.
        concurrency: how many questions of the pool are asked at once.
    """

    NEEDS_K_TRACES: ClassVar[bool] = True

    def __init__(
        self,
        k: int = DEFAULT_K,
        *,
        seed: int = 0,
        reasoning: str | None = None,
        concurrency: int = DEFAULT_CONCURRENCY,
    ) -> None:
        if not isinstance(k, int) or k < 1:
            raise InputError(f"k is {k!r}. Ask for 1 demo or more.")
        self.k = k
        self.seed = seed
        self.reasoning = reasoning
        self.concurrency = concurrency

    def compile(
        self,
        student: dspy.Module,
        *,
        trainset: Pool | Task | Iterable[Item],
        teacher: dspy.Module | dspy.BaseLM | None = None,
        valset: Any = None,
    ) -> dspy.Module:
        """Return a copy of `student` with demos; `cotkit.explain` says why each was chosen.

        Args:
            trainset: examples, dicts or strings, of which only the inputs are used, or a `Pool`.
                Items that have a `rationale` are a ready pool, and no model is asked.
            teacher: a stronger model or program to write the pool.
            valset: ignored, as there are no labels to validate with.
        """
        compiled = student.deepcopy()
        reasoners = self._reasoners(compiled)
        pool = trainset if isinstance(trainset, Pool) else self._pool(student, items_of(trainset), teacher)
        if len(pool.traces) == 1 < len(reasoners) and not pool.traces.keys() & reasoners.keys():
            raise InputError(
                f"The pool is from one predictor, and the program has {list(reasoners)}. Draw its own."
            )
        compiled.selections = {}
        for name, (predictor, reasoning) in reasoners.items():
            selection = self.select(self._candidates(pool, name, student), predictor)
            predictor.demos = [
                choice.trace.as_demo(predictor, reasoning).copy(**{REASON: choice.reason})
                for choice in selection.choices
            ]
            compiled.selections[name] = self._reviewed(selection, predictor, pool.traces_for(name))
        return compiled

    def select(self, traces: list[Trace], predictor: dspy.Predict) -> Selection:
        """Choose among usable traces, in seeded order. With `NEEDS_K_TRACES` they hold `k` questions."""
        raise NotImplementedError

    def shell(self, student: dspy.Module) -> dspy.Module:
        """Return the program into which the saved result of compiling `student` loads."""
        return student

    def _reviewed(self, selection: Selection, predictor: dspy.Predict, pool: list[Trace]) -> Selection:
        """Have the last word on a predictor that now has its demos."""
        return selection

    def _reasoners(self, program: dspy.Module) -> dict[str, tuple[dspy.Predict, str]]:
        fields = {
            name: (each, reasoning_field(each, self.reasoning)) for name, each in program.named_predictors()
        }
        reasoners = {name: (each, field) for name, (each, field) in fields.items() if field}
        others = ", ".join(_titled(name, program) for name in fields if name not in reasoners)
        remedy = "Use dspy.ChainOfThought or cotkit.CoT, or name the output with reasoning=."
        if not reasoners:
            raise InputError(
                f"No reasoning field to pick demos by in {others or 'a program of no predictors'}. {remedy}"
            )
        if others:
            logger.warning("No demos for %s: no reasoning field. %s", others, remedy)
        return reasoners

    def _pool(
        self, student: dspy.Module, items: list[Item], teacher: dspy.Module | dspy.BaseLM | None
    ) -> Pool:
        if teacher is None and any(not isinstance(item, str) and "rationale" in item for item in items):
            records = ({"question": item} if isinstance(item, str) else item for item in items)
            kind = getattr(student.predictors()[0], "kind", None)
            return Pool.of_rationales(records, parameters_of(student), kind)
        if len(items) < self.k and len(student.predictors()) == 1:
            raise InputError(
                f"Cannot pick {self.k} demos for {_titled(student.named_predictors()[0][0], student)} from "
                f"{len(items)} questions. Give more questions, or lower k."
            )
        writer = teacher
        if not isinstance(writer, dspy.Module):
            writer = student.deepcopy()
            for predictor in writer.predictors():
                predictor.lm = teacher or predictor.lm
                if reasoning_field(predictor, self.reasoning):
                    predictor.demos = []
        pool = Pool.draw(writer, items, reasoning=self.reasoning, concurrency=self.concurrency)
        return pool if teacher is None else pool.borrowed()

    def _candidates(self, pool: Pool, name: str, program: dspy.Module) -> list[Trace]:
        traces = pool.traces_for(name)
        usable = candidates(traces, self.seed)
        questions = len({question_key(trace.question) for trace in usable})
        losses = pool.losses(name)
        if questions < self.k and self.NEEDS_K_TRACES:
            repeats = f"{len(usable) - questions} repeated" if len(usable) > questions else ""
            causes = ", ".join(filter(None, [losses, repeats])) or "it was called too seldom"
            remedy = "Raise max_tokens" if "cut off" in losses else "Give more questions"
            raise InputError(
                f"Cannot pick {self.k} demos for {_titled(name, program)}: only {questions} of "
                f"{len(traces) + len(pool.errors)} traces are usable ({causes}). "
                + (
                    f"{remedy}, or lower k to {questions}."
                    if questions
                    else f"{remedy}, or check the model's replies."
                )
            )
        if losses:
            left_out = len(traces) + len(pool.errors) - len(usable)
            logger.warning(
                "Left %d of the traces out of the pool of %s: %s.", left_out, _titled(name, program), losses
            )
        return usable


def _titled(name: str, program: dspy.Module) -> str:
    return f"predictor {type(program).__name__ if name == 'self' else name!r}"
