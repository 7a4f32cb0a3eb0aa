"""What a selector chooses for one predictor and why: a `Draft` while it works, and then a `Selection`."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, cycle
from typing import Any

import dspy

from cotkit.errors import InputError
from cotkit.selectors.pool import Pool
from cotkit.selectors.traces import Reasoner, Trace, question_key, shuffled

REASON_KEY = "selected_for"

Groups = list[list[int]]  # Positions among a draft's traces.

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choice:
    """A trace that becomes a demo. The other fields say why, and `explain` returns them."""

    trace: Trace
    pattern: str | None = None
    cluster: int | None = None
    cluster_size: int | None = None
    note: str | None = None

    @property
    def reason(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "trace"}


@dataclass(frozen=True)
class Selection:
    choices: list[Choice]
    vocabulary: list[str] = field(default_factory=list)
    # One for each distinct pattern under PCA: x, y, cluster, count, and whether a demo has it.
    points: list[tuple[float, float, int, int, bool]] = field(default_factory=list)
    note: str | None = None  # Why there are no choices.


def explain(program: dspy.Module) -> list[dict[str, Any]]:
    """Return each selected demo of a program, compiled or loaded, with the reason why it was chosen.

    Beside the demo's own fields, each has `predictor`, `pattern`, `cluster`, `cluster_size` and `note`.
    """
    return [
        {
            "predictor": name,
            **{key: demo[key] for key in predictor.signature.fields if key in demo},
            **demo[REASON_KEY],
        }
        for name, predictor in program.named_predictors()
        for demo in predictor.demos
        if REASON_KEY in demo
    ]


@dataclass
class Draft:
    """One predictor's selection, under way. Its methods are the steps that all selectors share."""

    name: str
    title: str  # What a message calls the predictor.
    reasoner: Reasoner
    pool: Pool
    k: int
    seed: int
    concurrency: int

    traces: list[Trace] = field(default_factory=list)  # The usable ones, in seeded order.
    vocabulary: list[str] = field(default_factory=list)
    points: list[tuple[float, float, int, int, str]] = field(default_factory=list)  # Each with its pattern.
    selection: Selection = field(default_factory=lambda: Selection([]))

    def keep_usable(self, *, needs_k: bool = True) -> None:
        """Take the pool's traces that can be demos, and say what became of the rest."""
        traces = self.pool.traces_for(self.name)
        self.traces = shuffled((trace for trace in traces if not trace.fault), self.seed)
        drawn, usable = len(traces) + len(self.pool.errors), len(self.traces)
        questions = _count_questions(self.traces, self.k)
        losses = self.pool.losses(self.name)
        if questions < self.k and needs_k:
            repeats = f"{usable - questions} repeated" if usable > questions else ""
            causes = ", ".join(filter(None, [losses, repeats])) or "it was called too seldom"
            remedy = "Raise max_tokens" if "cut off" in losses else "Give more questions"
            otherwise = f"lower k to {questions}" if questions else "check the model's replies"
            raise InputError(
                f"Cannot pick {self.k} demos for {self.title}: only {questions} of {drawn} traces "
                f"are usable ({causes}). {remedy}, or {otherwise}."
            )
        if losses:
            logger.warning(
                "Left %d of the traces out of the pool of %s: %s.", drawn - usable, self.title, losses
            )

    def take_turns(
        self,
        count: int,
        patterns: Sequence[str],
        groups: Groups,
        prefer: Callable[[Trace], float] | None = None,
    ) -> list[Choice]:
        """Return up to `count` choices: each group's next member in turn, with no question twice.

        There is a pattern for each trace. `prefer` sorts a group, lowest first, and ties keep their order.
        """
        traces = self.traces
        if prefer:
            groups = [sorted(group, key=lambda at: prefer(traces[at])) for group in groups]
        wanted = _count_questions((traces[at] for at in chain.from_iterable(groups)), count)
        chosen: dict[str, Choice] = {}
        for number, queue in cycle(enumerate(map(iter, groups))):
            if len(chosen) == wanted:
                break
            member = next((at for at in queue if question_key(traces[at].question) not in chosen), None)
            if member is not None:
                choice = Choice(traces[member], patterns[member], number, len(groups[number]))
                chosen[question_key(choice.trace.question)] = choice
        return list(chosen.values())

    def choose(self, choices: list[Choice], note: str | None = None) -> None:
        """Make these the predictor's demos. `note` says why there are none."""
        chosen = {choice.pattern for choice in choices}
        points = [(x, y, cluster, count, pattern in chosen) for x, y, cluster, count, pattern in self.points]
        self.adopt(Selection(choices, self.vocabulary, points, note))

    def adopt(self, selection: Selection) -> None:
        """Give the predictor a demo for each choice, which carries the reason why it was chosen."""
        self.selection = selection
        self.reasoner.predictor.demos = [
            self.reasoner.demo(choice.trace).copy(**{REASON_KEY: choice.reason})
            for choice in selection.choices
        ]

    def held_out(self, traces: Iterable[Trace]) -> list[Trace]:
        """Return a trace of each question among these that was not chosen as a demo."""
        taken = {question_key(choice.trace.question) for choice in self.selection.choices}
        distinct = {question_key(trace.question): trace for trace in traces}
        return [trace for question, trace in distinct.items() if question not in taken]


def _count_questions(traces: Iterable[Trace], enough: int) -> int:
    """Count the distinct questions, up to `enough`."""
    questions = set()
    for trace in traces:
        questions.add(question_key(trace.question))
        if len(questions) == enough:
            break
    return len(questions)
