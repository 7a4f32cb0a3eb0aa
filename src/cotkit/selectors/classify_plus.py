"""Give `Classify` confident, varied demos of each label, which the model has labelled itself."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import mean, median
from typing import Any

import dspy

from cotkit.data import Task
from cotkit.errors import InputError
from cotkit.models import DEFAULT_EMBEDDER, embed
from cotkit.programs.classify import Classify
from cotkit.programs.menu import SHORTLIST, Menu, menu_for
from cotkit.programs.shortlist import label_vectors
from cotkit.programs.signatures import Signature
from cotkit.selectors.budget import Fit
from cotkit.selectors.clustering import Vectors
from cotkit.selectors.ordering import Shuffle, TryOrders
from cotkit.selectors.picking import Filter, Pick
from cotkit.selectors.pool import Pool
from cotkit.selectors.reasoner import Reasoner
from cotkit.selectors.recipe import Draft, Step
from cotkit.selectors.relabelling import NEARNESS, relabelled
from cotkit.selectors.selector import Selector
from cotkit.selectors.traces import Trace, question_key
from cotkit.selectors.trainset import Item

_USUAL_DEMOS = 16
_USUAL_BYTES = 4000  # Of all their inputs, so that long rows give fewer demos.
_CANDIDATES_PER_DEMO = 2
_LEAST_AGREEMENT = 0.2  # Four times what chance gives, or more.
_SMALLEST_POOL, _LARGEST_POOL, _POOL_PER_LABEL = 100, 400, 4


class ClassifyPlus(Selector):
    """Have a `Classify` label a pool, and pick confident, varied demos for each label. No gold is used.

        router = cotkit.ClassifyPlus().compile(cotkit.Classify(Route), trainset=tickets)

    In a larger program, each `Classify` gets demos from its own calls, and the other steps get none.

    Args:
        k: the most demos for each classifier. By default about 16, and one for each label if they are more.
        demo_tokens: the most tokens for a prompt's demos. By default, half the room beside the reply.
        embedder: tells which rows are alike, and which are near to a label's words.
        options: `seed` and `concurrency`.
    """

    UNSERVED = "it is no Classify. PACoTPlus picks the demos of steps that reason."

    def __init__(
        self,
        k: int | None = None,
        *,
        demo_tokens: int | None = None,
        embedder: str = DEFAULT_EMBEDDER,
        **options: Any,
    ) -> None:
        super().__init__(1 if k is None else k, **options)
        self.steps = [
            Filter(needs_k=False),
            TrustNearness(embedder),
            GroupByLabel(k, embedder),
            Pick(),
            Shuffle(),
            Fit(demo_tokens),
            TryOrders(),
        ]

    @staticmethod
    def pool_size(signature: Signature) -> int:
        """Return how many rows are enough to find demos for a signature's labels."""
        menu = menu_for(signature, {})
        return min(max(_POOL_PER_LABEL * len(menu.values if menu else ()), _SMALLEST_POOL), _LARGEST_POOL)

    def reasoners(self, program: dspy.Module) -> dict[str, Reasoner]:
        steps = program.named_predictors()
        return {name: Reasoner(step, "") for name, step in steps if isinstance(step, Classify)}

    def check(self, student: dspy.Module) -> None:
        if not self.reasoners(student):
            raise InputError(
                f"ClassifyPlus picks demos for cotkit.Classify, and this {type(student).__name__} has none. "
                "Use cotkit.Classify(signature), or PACoTPlus for a program that reasons."
            )

    def draw(self, student: dspy.Module, trainset: Task | Iterable[Item], **options: Any) -> Pool:
        pool = super().draw(student, trainset, **options)
        # A label that a user's gold has confirmed must stand, as a teacher's does.
        return pool.borrowed() if options.get("metric") else pool


@dataclass(frozen=True)
class TrustNearness(Step):
    """Let the embedder have a say in the answers, if the labels are many and it often agrees with the model.

    A small model loses its way in a long list. Agreement shows that the labels' words tell what they mean.
    """

    embedder: str

    def __call__(self, draft: Draft) -> None:
        classifier = draft.reasoner.predictor
        menu = menu_for(classifier.signature, {})
        if not (menu and len(menu.values) > SHORTLIST and draft.traces):
            return
        traces, names = draft.traces[:_LARGEST_POOL], list(menu.values)
        vectors = embed([trace.question for trace in traces], self.embedder)
        nearest = (vectors @ label_vectors(menu.entries, self.embedder).T).argmax(axis=1)
        agreed = [menu.name_of(trace.answer) == names[at] for trace, at in zip(traces, nearest, strict=True)]
        if mean(agreed) >= _LEAST_AGREEMENT:
            classifier.embedder, classifier.nearness = self.embedder, classifier.nearness or NEARNESS


@dataclass(frozen=True)
class GroupByLabel(Step):
    """Relabel the traces, and make a group of each label's demos: more of them for a common label."""

    k: int | None
    embedder: str

    def __call__(self, draft: Draft) -> None:
        distinct = {question_key(trace.question): draft.reasoner.own(trace) for trace in draft.traces}
        traces = [trace for question, trace in distinct.items() if question]
        if not traces:
            losses = draft.pool.losses(draft.name) or "it was never called with text"
            raise InputError(f"No row of the pool gave {draft.title} a label ({losses}). Give other rows.")
        menus = [draft.reasoner.predictor.menu(trace.inputs) for trace in traces]
        vectors = embed([trace.question for trace in traces], self.embedder)
        names, support = zip(*relabelled(traces, menus, vectors, self.embedder), strict=True)
        surest = defaultdict(list)
        for at in sorted(range(len(traces)), key=lambda at: -support[at]):
            surest[names[at]].append(at)

        draft.k = self.k or _suitable_count(traces, menus[0], len(surest))
        weights = [[support[at] for at in rows] for rows in surest.values()]
        draft.groups = [
            _varied(rows[: _CANDIDATES_PER_DEMO * count], vectors)[:count]
            for rows, count in zip(surest.values(), _apportioned(draft.k, weights), strict=True)
        ]
        [output] = draft.reasoner.types
        draft.traces = [
            replace(trace, outputs={output: menu.values[name]})
            for trace, menu, name in zip(traces, menus, names, strict=True)
        ]
        draft.descriptions = [(name,) for name in names]


def _varied(rows: list[int], vectors: Vectors) -> list[int]:
    """Put the surest row first, and then each time the one that is least like those before it."""
    chosen, rest = rows[:1], rows[1:]
    while rest:
        likeness = (vectors[rest] @ vectors[chosen].T).max(axis=1)
        chosen.append(rest.pop(int(likeness.round(4).argmin())))
    return chosen


def _apportioned(demos: int, supports: Sequence[Sequence[float]]) -> list[int]:
    """Give each label a demo, and share the rest by the support of its rows, as Sainte-Laguë does seats.

    Equally many for each would teach the model that a common label is no likelier than a rare one, and
    would reach down to the rows that a rare one has by mistake.

    >>> _apportioned(8, [[0.9] * 17, [0.9] * 3, [0.4]])
    [6, 1, 1]
    """
    claims = sorted(
        (held > 0, -total / (2 * held + 1), label)
        for label, total in enumerate(map(sum, supports))
        for held in range(min(len(supports[label]), demos))
    )
    won = Counter(label for *_, label in claims[:demos])
    return [won[label] for label in range(len(supports))]


def _suitable_count(traces: Sequence[Trace], menu: Menu, labels: int) -> int:
    """Every label that the pool has gets a demo, unless they are too many to list."""
    usual_length = median(len(trace.question.encode()) for trace in traces)
    return max(min(_USUAL_DEMOS, int(_USUAL_BYTES // usual_length)), 2 if menu.is_long else labels)
