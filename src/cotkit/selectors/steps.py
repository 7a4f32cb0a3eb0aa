"""A selector is a list of steps, each of which works on one predictor's draft.

Here are the draft, and the steps that most selectors share: filter, pick, and limit the demos' tokens.
"""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import cycle

import dspy
from dspy.clients.requests import build_request

from cotkit.errors import InputError, OutageError
from cotkit.execution.rows import compile_outage
from cotkit.models import LM
from cotkit.programs.predict import PlainPredict
from cotkit.programs.signatures import is_required_input
from cotkit.programs.validation import check_count
from cotkit.selectors.clustering import ClusterPoint, Description, pattern_text
from cotkit.selectors.patterns import Process, operators
from cotkit.selectors.pool import Pool
from cotkit.selectors.selection import REASON_KEY, Choice, Selection
from cotkit.selectors.traces import Reasoner, Trace, question_key, shuffled

logger = logging.getLogger(__name__)


@dataclass
class Draft:
    """One predictor's selection, under way. Each step fills in a part for the later ones."""

    name: str
    title: str  # What a message calls the predictor.
    reasoner: Reasoner
    pool: Pool
    k: int
    seed: int
    concurrency: int

    traces: list[Trace] = field(default_factory=list)  # The usable ones, in seeded order.
    vocabulary: list[str] = field(default_factory=list)
    process: Process = operators
    descriptions: list[Description] = field(default_factory=list)  # One for each trace.
    points: dict[Description, ClusterPoint] = field(default_factory=dict)
    groups: list[list[int]] | None = None  # Positions among the traces.
    selection: Selection = field(default_factory=lambda: Selection([]))

    def choose(self, choices: list[Choice], note: str | None = None) -> None:
        """Make these the predictor's demos. `note` says why there are none."""
        chosen = {choice.pattern for choice in choices}
        points = [
            (point.x, point.y, point.cluster, point.count, pattern_text(description) in chosen)
            for description, point in self.points.items()
        ]
        self.adopt(Selection(choices, self.vocabulary, points, note))

    def held_out(self, traces: Iterable[Trace]) -> list[Trace]:
        """Return a trace of each question among these that was not chosen as a demo."""
        taken = {question_key(choice.trace.question) for choice in self.selection.choices}
        distinct = {question_key(trace.question): trace for trace in traces}
        return [trace for question, trace in distinct.items() if question not in taken]

    def adopt(self, selection: Selection) -> None:
        """Give the predictor a demo for each choice, which carries the reason why it was chosen."""
        self.selection = selection
        self.reasoner.predictor.demos = [
            self.reasoner.demo(choice.trace).copy(**{REASON_KEY: choice.reason})
            for choice in selection.choices
        ]


class Step:
    """One move of a selector. It holds settings alone, so one step serves every predictor."""

    def __call__(self, draft: Draft) -> None:
        raise NotImplementedError

    def check(self, reasoner: Reasoner) -> None:
        """Raise if this step cannot serve the predictor. It is called before the pool is drawn."""

    def most_replies(self, k: int, pool_size: int) -> int:
        """Return the most calls of the predictor that this step makes, when the pool is its own."""
        return 0


@dataclass(frozen=True)
class Filter(Step):
    """Keep the traces that can be demos, and say what became of the rest."""

    needs_k: bool = True

    def __call__(self, draft: Draft) -> None:
        traces = draft.pool.traces_for(draft.name)
        draft.traces = shuffled((trace for trace in traces if not trace.fault), draft.seed)
        drawn, usable = len(traces) + len(draft.pool.errors), len(draft.traces)
        questions = _count_questions(draft.traces, draft.k)
        losses = draft.pool.losses(draft.name)
        if questions < draft.k and self.needs_k:
            repeats = f"{usable - questions} repeated" if usable > questions else ""
            causes = ", ".join(filter(None, [losses, repeats])) or "it was called too seldom"
            remedy = "Raise max_tokens" if "cut off" in losses else "Give more questions"
            otherwise = f"lower k to {questions}" if questions else "check the model's replies"
            raise InputError(
                f"Cannot pick {draft.k} demos for {draft.title}: only {questions} of {drawn} traces "
                f"are usable ({causes}). {remedy}, or {otherwise}."
            )
        if losses:
            logger.warning(
                "Left %d of the traces out of the pool of %s: %s.", drawn - usable, draft.title, losses
            )


@dataclass(frozen=True)
class Pick(Step):
    """Take each group's next member in turn, with no question twice. Ungrouped traces are one group.

    Attributes:
        prefer: orders a group's members, lowest first; ties keep the group's own order.
        caveat: says what is amiss with a chosen trace, if anything.
        per_demo: above 1, the choices are a shortlist for a later step.
    """

    prefer: Callable[[Trace], float] = lambda trace: 0
    caveat: Callable[[Trace], str | None] = lambda trace: None
    per_demo: int = 1

    def __call__(self, draft: Draft) -> None:
        traces = draft.traces
        groups = draft.groups or [list(range(len(traces)))]
        wanted = _count_questions((traces[at] for each in groups for at in each), self.per_demo * draft.k)
        queues = [iter(sorted(members, key=lambda member: self.prefer(traces[member]))) for members in groups]
        chosen: dict[str, Choice] = {}
        for group, queue in cycle(enumerate(queues)):
            if len(chosen) == wanted:
                break
            member = next((at for at in queue if question_key(traces[at].question) not in chosen), None)
            if member is not None:
                number, size = (group, len(groups[group])) if draft.groups else (None, None)
                trace, pattern = traces[member], pattern_text(draft.descriptions[member])
                chosen[question_key(trace.question)] = Choice(
                    trace, pattern, number, size, self.caveat(trace)
                )
        draft.choose(list(chosen.values()))


def _count_questions(traces: Iterable[Trace], enough: int) -> int:
    """Count the distinct questions, up to `enough`."""
    questions = set()
    for trace in traces:
        questions.add(question_key(trace.question))
        if len(questions) == enough:
            break
    return len(questions)


@dataclass(frozen=True)
class LimitTokens(Step):
    """Drop the longest demos until the rest fit `tokens`: by default, half the room beside the reply."""

    tokens: int | None = None

    def __post_init__(self) -> None:
        if self.tokens is not None:
            check_count("demo_tokens", self.tokens, 1, "Give a number of tokens, or leave it out.")

    def check(self, reasoner: Reasoner) -> None:
        if self.tokens and _prompt_tokens(reasoner) is None:
            raise InputError(
                "demo_tokens needs a model that counts tokens: one from cotkit.connect, "
                "embedded or on vLLM. Set one, or leave demo_tokens out."
            )

    def __call__(self, draft: Draft) -> None:
        self.apply(draft.reasoner)

    def apply(self, reasoner: Reasoner) -> None:
        budget = self.tokens or _half_the_room(reasoner)
        if budget is None:
            return

        def length(demo: dspy.Example) -> int:
            trace = Trace.of_call(reasoner.predictor, reasoner.reasoning, demo, demo)
            return len(trace.question + trace.rationale)

        demos = reasoner.predictor.demos
        count = len(demos)
        while demos and (_prompt_tokens(reasoner) or 0) > budget:
            demos.remove(max(demos, key=length))
        if len(demos) < count:
            logger.warning(
                "Using %d demos, not %d, to keep them within %d tokens. Raise demo_tokens for more.",
                len(demos),
                count,
                budget,
            )


def _half_the_room(reasoner: Reasoner) -> int | None:
    lm = reasoner.lm
    if not (isinstance(lm, LM) and lm.backend.context_length):
        return None
    reply = (lm.kwargs | reasoner.predictor.config).get("max_tokens") or 0
    return max(lm.backend.context_length - reply, 0) // 2


def _prompt_tokens(reasoner: Reasoner) -> int | None:
    """Return the length of the prompt for empty inputs, or None if the model cannot count."""
    predictor, lm = reasoner.predictor, reasoner.lm
    if not isinstance(lm, LM):
        return None
    signature = predictor.signature
    try:
        if isinstance(predictor, PlainPredict):
            required = [name for name, field in signature.input_fields.items() if is_required_input(field)]
            return predictor.prompt_tokens(lm, **dict.fromkeys(required, ""))
        prompt = (dspy.settings.adapter or dspy.XMLAdapter()).format(signature, predictor.demos, {})
        return lm.count_tokens(build_request(lm, prompt, predictor.config))
    except OutageError as error:
        raise compile_outage(error) from error
