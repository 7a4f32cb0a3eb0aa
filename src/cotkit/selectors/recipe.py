"""A selector is a recipe: a list of steps, each of which works on one predictor's draft."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from cotkit.selectors.clustering import Description, Place
from cotkit.selectors.patterns import Process, operators
from cotkit.selectors.pool import Pool
from cotkit.selectors.reasoner import Reasoner
from cotkit.selectors.selection import REASON, Choice, Selection
from cotkit.selectors.traces import Trace, question_key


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
    places: dict[Description, Place] = field(default_factory=dict)
    groups: list[list[int]] | None = None  # Positions among the traces.
    selection: Selection = field(default_factory=lambda: Selection([]))

    def choose(self, choices: list[Choice], note: str | None = None) -> None:
        """Make these the predictor's demos. `note` says why there are none."""
        chosen = {choice.pattern for choice in choices}
        points = [
            (at.x, at.y, at.cluster, at.count, shown(each) in chosen) for each, at in self.places.items()
        ]
        self.adopt(Selection(choices, self.vocabulary, points, note))

    def held_out(self, traces: Iterable[Trace]) -> list[Trace]:
        """Return a trace of each question among these that was not chosen as a demo."""
        taken = {question_key(choice.trace.question) for choice in self.selection.choices}
        distinct = {question_key(trace.question): trace for trace in traces}
        return [trace for question, trace in distinct.items() if question not in taken]

    def adopt(self, selection: Selection) -> None:
        self.selection = selection
        self.reasoner.predictor.demos = [
            self.reasoner.demo(choice.trace).copy(**{REASON: choice.reason}) for choice in selection.choices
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


def shown(description: Description) -> str:
    return " ".join(description).strip()
