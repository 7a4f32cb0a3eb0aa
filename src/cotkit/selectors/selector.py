"""The teleprompter behind every selector: it gets a pool, and runs its recipe for each predictor."""

import logging
from collections.abc import Iterable
from typing import Any, ClassVar

import dspy
from dspy.teleprompt import Teleprompter

from cotkit.data import Task
from cotkit.errors import InputError, check_count, refuse_unknown_options
from cotkit.execution.parallel import DEFAULT_CONCURRENCY
from cotkit.selectors.pool import Metric, Pool, PoolStore
from cotkit.selectors.selection import Choice, Draft, Selection
from cotkit.selectors.traces import Reasoner, Trace, reasoners_of, shuffle_key
from cotkit.selectors.trainset import Item, fields_of, items_of, parameters_of

DEFAULT_K = 8

_REMEDY = (
    "Use dspy.ChainOfThought or cotkit.CoT, or name the output with reasoning=. "
    "cotkit.ClassifyPlus picks the demos of cotkit.Classify."
)

logger = logging.getLogger(__name__)


class Selector(Teleprompter):
    """A teleprompter that needs no labels and no metric. A subclass writes `select`.

    Args:
        k: the number of demos for each predictor.
        seed: the same pool and seed give the same demos, in whatever order the pool comes.
        reasoning: the output field that holds the reasoning, if its name or type does not tell.
        concurrency: how many questions are asked at once.
    """

    UNSERVED: ClassVar[str] = f"no reasoning field. {_REMEDY}"  # Why a predictor gets no demos.
    NEEDS_MODEL: ClassVar[bool] = False  # Even when it is given a ready pool.

    demo_tokens: int | None = None

    def __init__(
        self,
        k: int = DEFAULT_K,
        *,
        seed: int = 0,
        reasoning: str | None = None,
        concurrency: int = DEFAULT_CONCURRENCY,
        **unknown: Any,
    ) -> None:
        refuse_unknown_options(self, unknown)
        check_count("k", k, 1, "Ask for 1 demo or more.")
        check_count("seed", seed, 0, "Give a whole number, from 0.")
        check_count("concurrency", concurrency, 1, "Ask 1 question at once, or more.")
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
        self.check(compiled)
        reasoners = self.reasoners(compiled)
        if others := _others(compiled, reasoners):
            logger.warning("No demos for %s: %s", others, self.UNSERVED)
        if self.demo_tokens and any(each.prompt_tokens() is None for each in reasoners.values()):
            raise InputError(
                "demo_tokens needs a model that counts tokens: one from cotkit.connect, "
                "embedded or on vLLM. Set one, or leave demo_tokens out."
            )
        pool = self._pool(student, trainset, teacher)
        if len(pool.traces) == 1 < len(reasoners) and not pool.traces.keys() & reasoners.keys():
            raise InputError(
                f"The pool is from one predictor, and the program has {list(reasoners)}. Draw its own."
            )
        drafts = [
            Draft(name, _titled(name, student), reasoner, pool, self.k, self.seed, self.concurrency)
            for name, reasoner in reasoners.items()
        ]
        for draft in drafts:
            self._run_recipe(draft)
        program = self._finished(compiled, drafts)
        program.selections = {draft.name: draft.selection for draft in drafts}
        return program

    def select(self, traces: list[Trace], predictor: dspy.Predict) -> Selection:
        """Choose among the usable traces, which come in seeded order and hold `k` questions or more."""
        raise NotImplementedError

    def shell(self, student: dspy.Module) -> dspy.Module:
        """Return the program into which the saved result of compiling `student` loads."""
        return student

    def most_replies(self, pool_size: int) -> int:
        """Return the most calls of a predictor that compiling makes beyond its own pool."""
        return 0

    def reasoners(self, program: dspy.Module) -> dict[str, Reasoner]:
        """Return the predictors that get demos, by name."""
        return reasoners_of(program, self.reasoning)

    def check(self, student: dspy.Module) -> None:
        """Raise `InputError` if this selector cannot serve `student`. No model is needed."""
        reasoners = self.reasoners(student)
        if self.reasoning and all(each.reasoning != self.reasoning for each in reasoners.values()):
            raise InputError(
                f"No predictor has the output {self.reasoning!r} beside its answer. Check reasoning=."
            )
        if not reasoners:
            where = _others(student, reasoners) or "a program of no predictors"
            raise InputError(f"No reasoning field to pick demos by in {where}. {_REMEDY}")

    def worth_asking(self, student: dspy.Module, items: list[Item]) -> list[Item]:
        """Return those of the items that the model is to answer, for a pool that sees no labels."""
        return items

    def draw(
        self,
        student: dspy.Module,
        trainset: Task | Iterable[Item],
        *,
        metric: Metric | None = None,
        store: PoolStore | None = None,
    ) -> Pool:
        """Return the pool that `student` writes with no demos."""
        writer = student.deepcopy()
        reasoners = self.reasoners(writer)
        for reasoner in reasoners.values():
            reasoner.predictor.demos = []
        return Pool.draw(
            writer, trainset, metric=metric, concurrency=self.concurrency, store=store, reasoners=reasoners
        )

    def _run_recipe(self, draft: Draft) -> None:
        """Give one predictor its demos. cotkit's own selectors each list their steps here."""
        draft.keep_usable()
        draft.adopt(self.select(draft.traces, draft.reasoner.predictor))

    def _finished(self, compiled: dspy.Module, drafts: list[Draft]) -> dspy.Module:
        """Return the program to give the user, once the recipe has given `compiled` its demos."""
        return compiled

    def _pool(
        self,
        student: dspy.Module,
        trainset: Pool | Task | Iterable[Item],
        teacher: dspy.Module | dspy.BaseLM | None,
    ) -> Pool:
        if isinstance(trainset, Pool):
            if teacher is not None:
                raise InputError("This pool is drawn already. Give the teacher questions, or leave it out.")
            return trainset
        items = items_of(trainset)
        reasons = all(each.reasoning for each in self.reasoners(student).values())
        has_rationales = reasons and any("rationale" in fields_of(item) for item in items)
        if teacher is None and has_rationales and not parameters_of(student).get("rationale"):
            return Pool.ready(student, items, reasoning=self.reasoning)
        if len(items) < self.k and len(student.predictors()) == 1:
            raise InputError(
                f"Cannot pick {self.k} demos for {_titled(student.named_predictors()[0][0], student)} from "
                f"{len(items)} questions. Give more questions, or lower k."
            )
        items = self.worth_asking(student, items)
        if teacher is None:
            return self.draw(student, items)
        if isinstance(teacher, dspy.Module):
            reasoners = self.reasoners(teacher)
            return Pool.draw(teacher, items, concurrency=self.concurrency, reasoners=reasoners).borrowed()
        writer = student.deepcopy()
        writer.set_lm(teacher)
        return self.draw(writer, items).borrowed()


class DirectSelector(Selector):
    """Picks the demos of one of cotkit's programs that answer with no reasoning."""

    SERVED: ClassVar[type[dspy.Predict]]

    def __init__(self, k: int | None = None, *, demo_tokens: int | None = None, **options: Any) -> None:
        super().__init__(1 if k is None else k, **options)
        self.most_demos = k  # With None, the number follows from the pool.
        self.demo_tokens = checked_demo_tokens(demo_tokens)

    def reasoners(self, program: dspy.Module) -> dict[str, Reasoner]:
        steps = program.named_predictors()
        return {name: Reasoner(step, "") for name, step in steps if isinstance(step, self.SERVED)}

    def check(self, student: dspy.Module) -> None:
        if not self.reasoners(student):
            served = self.SERVED.__name__
            raise InputError(
                f"{served}Plus picks demos for cotkit.{served}, and this {type(student).__name__} has none. "
                f"Use cotkit.{served}(signature), or PACoTPlus for a program that reasons."
            )

    def _shuffled(self, choices: list[Choice]) -> list[Choice]:
        """If demos came group by group in turn, a small model would carry on that round, whatever the row."""
        return sorted(choices, key=lambda choice: shuffle_key(choice.trace, self.seed))


def checked_demo_tokens(tokens: int | None) -> int | None:
    if tokens is not None:
        check_count("demo_tokens", tokens, 1, "Give a number of tokens, or leave it out.")
    return tokens


def _others(program: dspy.Module, reasoners: dict[str, Reasoner]) -> str:
    return ", ".join(
        _titled(name, program) for name, _ in program.named_predictors() if name not in reasoners
    )


def _titled(name: str, program: dspy.Module) -> str:
    return f"predictor {type(program).__name__ if name == 'self' else name!r}"
