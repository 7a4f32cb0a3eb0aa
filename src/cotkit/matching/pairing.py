"""Turn matches between distinct texts into pairs of rows, a few for each row however many its copies."""

from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

Rows = Mapping[int, Sequence[int]]  # For each distinct text, the rows that hold it, in order.
Links = Mapping[int, Mapping[int, float]]  # For each text, those that match it and their scores, best first.


class Match(NamedTuple):
    """Two rows that mean the same, counted from 0."""

    left: int
    right: int
    score: float


def pairs_between(links: Links, left: Rows, right: Rows, top: int) -> list[Match]:
    """Give each row on the left its `top` best rows on the right."""
    return _ordered(
        Match(row, *partner)
        for text, linked in links.items()
        for row in left[text]
        for partner in islice(_partners(linked, right, after=-1), top)
    )


def pairs_within(links: Links, rows: Rows, top: int) -> list[Match]:
    """Give each row its `top` best later rows, so that no pair comes twice.

    A row whose matches all lie before it, and have better ones, still gets the best of them.

    >>> [pair[:2] for pair in pairs_within({0: {0: 4.0}}, {0: [0, 2, 5, 6]}, top=1)]
    [(0, 2), (2, 5), (5, 6)]
    """
    pairs = [
        Match(row, *partner)
        for text, linked in links.items()
        for row in rows[text]
        for partner in islice(_partners(linked, rows, after=row), top)
    ]
    paired = {row for pair in pairs for row in (pair.left, pair.right)}
    for text, linked in links.items():
        best, score = next(iter(linked.items()))
        pairs += [Match(rows[best][0], row, score) for row in rows[text] if row not in paired]
    return _ordered(pairs)


def _partners(linked: Mapping[int, float], rows: Rows, after: int) -> Iterator[tuple[int, float]]:
    for text, score in linked.items():
        held = rows[text]
        yield from ((held[at], score) for at in range(bisect(held, after), len(held)))


def _ordered(pairs: Iterable[Match]) -> list[Match]:
    return sorted(pairs, key=lambda pair: (pair.left, -pair.score, pair.right))
