"""Turn matches between distinct texts into pairs or groups of rows, and those into tables."""

from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from cotkit.data.formats.table import Table, free_name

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


def group_texts(links: Links, same_as: Callable[[int, list[int]], list[int]]) -> Iterator[list[int]]:
    """Yield groups that hold each linked text once, and in which every text matches the first.

    Links only say where to look: `same_as(first, others)` returns the others that match the first itself.
    A link leads to one such question at most, so the work grows no faster than the links.

    >>> chain = {0: {1: 3.5}, 1: {0: 3.5, 2: 3.5}, 2: {1: 3.5}}
    >>> list(group_texts(chain, lambda first, others: [each for each in others if each - first < 2]))
    [[0, 1], [2]]
    """
    grouped: set[int] = set()
    for first in sorted(links):
        if first in grouped:
            continue
        group, joined, asked = [first], [first], {first}
        while reached := {other for text in joined for other in links[text] if other not in grouped} - asked:
            asked |= reached
            joined = same_as(first, sorted(reached))
            group += joined
        grouped.update(group)
        yield group


def pairs_table(pairs: Sequence[Match], left: Table, right: Table) -> Table:
    """Return a row for each pair: its row numbers and score, then the columns of both its rows."""
    names = [*Match._fields, *(f"left_{name}" for name in left.header)]
    names += [f"right_{name}" for name in right.header]
    lefts, rights = _cells_by_row(left), _cells_by_row(right)
    return _table_like(left, names, [[*pair, *lefts[pair.left], *rights[pair.right]] for pair in pairs])


def groups_table(groups: Sequence[Sequence[int]], source: Table) -> Table:
    """Return a row for each member: the number of its group's first row and its own, then its columns."""
    names = [free_name("group", source.header), free_name("row", source.header), *source.header]
    cells = _cells_by_row(source)
    return _table_like(source, names, [[rows[0], row, *cells[row]] for rows in groups for row in rows])


def _cells_by_row(table: Table) -> dict[int, list[object]]:
    return {at: list(map(row.get, table.header)) for at, row in zip(table.positions, table.rows, strict=True)}


def _table_like(source: Table, names: list[str], rows: list[list[object]]) -> Table:
    return Table(
        source.origin,
        suffix=source.suffix,
        separator=source.separator,
        header={name: name for name in names},
        rows=[dict(zip(names, row, strict=True)) for row in rows],
    )
