"""Give a program the marked rows as demos, and take away the demos that a mark shows to be wrong."""

from collections.abc import Sequence
from itertools import chain, zip_longest

import dspy

from cotkit.answers import as_json
from cotkit.programs import Sums
from cotkit.programs.extract import Extract
from cotkit.programs.module_outputs import reasoning_field
from cotkit.records import OutputTypes
from cotkit.records.marks import Mark, Marks
from cotkit.review.labels import labelled_example
from cotkit.selectors import PACoTPlus, Pool
from cotkit.selectors.extract_plus import with_marks
from cotkit.selectors.selection import REASON_KEY
from cotkit.selectors.selector import DEFAULT_K
from cotkit.selectors.steps import LimitTokens
from cotkit.selectors.traces import Reasoner

_MOST_CORRECTED = 4  # They show no reasoning, so more would teach the model to skip it.
_MOST_PLAIN_DEMOS = 16


def taught_by_marks(program: dspy.Module, marks: Marks, seed: int) -> dspy.Module:
    """Return a copy whose demos are marked rows, and then those of its own that no mark rules out.

    Voters each get other marks. `Sums` gets none, as a mark's reasoning is in words.
    """
    program, types = program.deepcopy(), marks.types
    answered = filter(None, map(marks.answered_by, marks))
    known = [mark for mark in answered if mark.outputs and mark.outputs.keys() == types.keys()]
    known.sort(key=lambda mark: (-mark.time, mark.key))  # The latest were chosen to teach.
    for predictor in program.predictors():
        predictor.demos = [demo for demo in predictor.demos if not _is_ruled_out(demo, marks)]
    in_words = [each for each in program.predictors() if not isinstance(each, Sums)]
    for place, predictor in enumerate(in_words):
        own, reasoning = known[place :: len(in_words)], reasoning_field(predictor)
        if isinstance(predictor, Extract):
            predictor.demos = with_marks(predictor, [_demo(mark, types) for mark in own], seed=seed).demos
        elif reasoning:
            predictor.demos = _reasoned_demos(predictor, own, types, seed)
        else:
            predictor.demos = _plain_demos(predictor, own, types)
        LimitTokens().apply(Reasoner(predictor, reasoning or ""))
    return program


def _reasoned_demos(
    predictor: dspy.Predict, known: Sequence[Mark], types: OutputTypes, seed: int
) -> list[dspy.Example]:
    """Corrected rows come first, so that the demos nearest to the question are those that reason."""
    corrected = [_demo(mark, types) for mark in known if not mark.rationale][:_MOST_CORRECTED]
    confirmed = [_demo(mark, types) for mark in known if mark.rationale]
    k = max(len(predictor.demos), DEFAULT_K)
    if len(confirmed) > k:
        with dspy.context(lm=None):  # A person has confirmed them, so the model need not.
            picked = PACoTPlus(k, seed=seed).compile(predictor, trainset=Pool.ready(predictor, confirmed))
        confirmed = [demo.without(REASON_KEY) for demo in picked.demos]
    return [*corrected, *[*confirmed, *_unmarked_demos(predictor, known)][:k]]


def _plain_demos(predictor: dspy.Predict, known: Sequence[Mark], types: OutputTypes) -> list[dspy.Example]:
    """Corrected and confirmed rows take turns."""
    turns = zip_longest(*([mark for mark in known if bool(mark.right) is right] for right in (False, True)))
    demos = [_demo(mark, types).without("rationale") for mark in filter(None, chain.from_iterable(turns))]
    return [*demos, *_unmarked_demos(predictor, known)][: max(len(predictor.demos), _MOST_PLAIN_DEMOS)]


def _demo(mark: Mark, types: OutputTypes) -> dspy.Example:
    return dspy.Example(labelled_example(mark, types) | ({"choices": mark.choices} if mark.choices else {}))


def _is_ruled_out(demo: dspy.Example, marks: Marks) -> bool:
    answer = {name: as_json(demo.get(name)) for name in marks.types}
    return any(_is_of(demo, marks.history(key)[0]) and marks.verdict(key, answer) is False for key in marks)


def _unmarked_demos(predictor: dspy.Predict, known: Sequence[Mark]) -> list[dspy.Example]:
    return [demo for demo in predictor.demos if not any(_is_of(demo, mark) for mark in known)]


def _is_of(demo: dspy.Example, mark: Mark) -> bool:
    return all(as_json(demo.get(name)) == value for name, value in mark.inputs.items())
