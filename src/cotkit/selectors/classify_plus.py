"""Give `Classify` confident, varied demos of each label, which the model has labelled itself."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import accumulate, zip_longest
from math import ceil
from typing import Any

import dspy

from cotkit.errors import InputError
from cotkit.models import DEFAULT_EMBEDDER, embed
from cotkit.programs.classify import Classify
from cotkit.programs.menu import Menu, menu_for
from cotkit.programs.signatures import Signature
from cotkit.selectors.budget import Fit
from cotkit.selectors.clustering import Vectors
from cotkit.selectors.picking import Filter, Pick, shuffled
from cotkit.selectors.reasoner import Reasoner
from cotkit.selectors.recipe import Draft, Step
from cotkit.selectors.relabelling import relabelled
from cotkit.selectors.selector import Selector
from cotkit.selectors.traces import question_key

_USUAL_DEMOS = 16
_MOST_BYTES = 6000  # Of the demos' inputs. Past it, no label gets a further demo.
_CANDIDATES_PER_DEMO = 2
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
        self.steps = [Filter(needs_k=False), GroupByLabel(k, embedder), Pick(), Shuffle(), Fit(demo_tokens)]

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


@dataclass(frozen=True)
class GroupByLabel(Step):
    """Relabel the traces, and make a group of each label's demos. The best supported labels come first."""

    k: int | None
    embedder: str

    def __call__(self, draft: Draft) -> None:
        distinct = {question_key(trace.question): draft.reasoner.own(trace) for trace in draft.traces}
        traces = [trace for question, trace in distinct.items() if question]
        if not traces:
            losses = draft.pool.losses(draft.name) or "it was never called"
            raise InputError(f"No row of the pool gave {draft.title} a label ({losses}). Give other rows.")
        menus = [draft.reasoner.predictor.menu(trace.inputs) for trace in traces]
        vectors = embed([trace.question for trace in traces], self.embedder)
        names, support = zip(*relabelled(traces, menus, vectors, self.embedder), strict=True)

        surest = defaultdict(list)
        for at in sorted(range(len(traces)), key=lambda at: -support[at]):
            # A teacher knows better than the correction, which only withholds its doubtful rows.
            if not traces[at].borrowed or menus[at].name_of(traces[at].answer) == names[at]:
                surest[names[at]].append(at)
        each = ceil((self.k or _USUAL_DEMOS) / len(surest))
        draft.groups = [
            _varied(rows[: _CANDIDATES_PER_DEMO * each], vectors)[:each] for rows in surest.values()
        ]

        [output] = draft.reasoner.types
        draft.traces = [
            replace(trace, outputs={output: menu.values[name]})
            for trace, menu, name in zip(traces, menus, names, strict=True)
        ]
        draft.descriptions = [(name,) for name in names]
        draft.k = self.k or _suitable_count(draft, menus[0])


class Shuffle(Step):
    """A small model would carry on a round of the labels, whatever the row."""

    def __call__(self, draft: Draft) -> None:
        choices = {id(choice.trace): choice for choice in draft.selection.choices}
        traces = shuffled((choice.trace for choice in choices.values()), draft.seed)
        draft.choose([choices[id(trace)] for trace in traces])


def _varied(rows: list[int], vectors: Vectors) -> list[int]:
    """Put the surest row first, and then each time the one that is least like those before it."""
    chosen, rest = rows[:1], rows[1:]
    while rest:
        likeness = (vectors[rest] @ vectors[chosen].T).max(axis=1)
        chosen.append(rest.pop(int(likeness.round(4).argmin())))
    return chosen


def _suitable_count(draft: Draft, menu: Menu) -> int:
    """Count the demos in as many whole rounds of the labels as are short enough, and at least in one."""
    if menu.is_long:
        return _USUAL_DEMOS  # Few of such labels could have a demo, so the demos only show the manner.
    rounds = [[at for at in members if at is not None] for members in zip_longest(*draft.groups or ())]
    sizes = accumulate(sum(len(draft.traces[at].question.encode()) for at in each) for each in rounds)
    return sum(map(len, rounds[: max(sum(size <= _MOST_BYTES for size in sizes), 1)]))
