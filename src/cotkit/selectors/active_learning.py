"""Choose the rows whose marks would teach most.

The least sure rows alone are near copies of each other, or oddities that say nothing of the rest. So each
chosen row is the one that best stands for the doubtful rows that no mark stands for yet: greedy facility
location, weighted by doubt.
"""

from collections.abc import Collection

import numpy as np

from cotkit.programs.probe import Matrix
from cotkit.selectors.seeded_clusters import unit
from cotkit.selectors.stacking import RightLabels, Stacked, Stacker

_CANDIDATES = 1500
_MOST_COVERING = 200  # Any further rows come in the order of their doubt.
_NARROWNESS = 3  # The power of the cosine, so that a row stands only for those that are much like it.
_UNMARKED_SHARE = 0.25  # Of all the doubt, added to the rows that may have a label with no mark.


def rows_to_mark(
    stacker: Stacker, stacked: Stacked, marks: RightLabels, count: int, skip: Collection[int] = ()
) -> list[int]:
    """Return the positions of `count` rows at most, the best first. None is marked or in `skip`."""
    rows = np.setdiff1d(np.arange(len(stacked.probabilities)), [*marks, *skip])
    reached = {label for labels in marks.values() for label in labels}
    chances = stacked.probabilities[rows]
    doubt = _doubt(chances, stacker.multiple)
    # A label that no row is likely to have gets little, or it would be looked for without end.
    claims = chances[:, [label not in reached for label in stacker.labels]] ** 2
    shares = (claims / (claims.sum(axis=0) + 1)).sum(axis=1)
    worth = doubt + _UNMARKED_SHARE * doubt.sum() * shares / max(claims.shape[1], 1)

    order = np.argsort(-worth, kind="stable")
    best, vectors = order[:_CANDIDATES], stacker.features.vectors
    picks = _covering(
        unit(vectors[rows[best]]), worth[best], unit(vectors[list(marks)]), min(count, _MOST_COVERING)
    )
    return rows[np.r_[best[picks], np.delete(order, picks)][:count]].tolist()


def _doubt(chances: Matrix, multiple: bool) -> Matrix:
    """Return 1 where two answers tie, and nearly 0 where one is far ahead."""
    if multiple:
        return np.asarray((1 - np.abs(2 * chances - 1).min(axis=1)) ** 2)
    ranked = np.sort(chances, axis=1)
    return np.asarray((1 - ranked[:, -1] + ranked[:, -2:-1].sum(axis=1)) ** 2)


def _covering(vectors: Matrix, worth: Matrix, marked: Matrix, count: int) -> list[int]:
    likeness = (vectors @ vectors.T).clip(0) ** _NARROWNESS
    covered = (vectors @ marked.T).max(axis=1, initial=0) ** _NARROWNESS
    picks: list[int] = []
    for _ in range(min(count, len(vectors))):
        gains = (likeness - covered).clip(0) @ worth.astype(likeness.dtype)
        gains[picks] = -1
        picks.append(int(gains.argmax()))
        covered = np.maximum(covered, likeness[picks[-1]])
    return picks
