"""Lay out a match's results beside the user's own columns."""

from collections.abc import Sequence

from cotkit.data import Table
from cotkit.matching.pairing import Match


def pairs_sheet(pairs: Sequence[Match], left: Table, right: Table) -> Table:
    """Return a row for each pair: its row numbers and score, then the columns of both its rows."""
    names = [*Match._fields, *(f"left_{name}" for name in left.header)]
    names += [f"right_{name}" for name in right.header]
    lefts, rights = _cells_by_row(left), _cells_by_row(right)
    return _sheet(left, names, [[*pair, *lefts[pair.left], *rights[pair.right]] for pair in pairs])


def groups_sheet(groups: Sequence[Sequence[int]], source: Table) -> Table:
    """Return a row for each member: the number of its group's first row and its own, then its columns."""
    names = [_free_name("group", source), _free_name("row", source), *source.header]
    cells = _cells_by_row(source)
    return _sheet(source, names, [[rows[0], row, *cells[row]] for rows in groups for row in rows])


def _free_name(name: str, source: Table) -> str:
    taken = {each.strip().casefold() for each in source.header}
    while name in taken:
        name = f"cotkit_{name}"
    return name


def _cells_by_row(table: Table) -> dict[int, list[object]]:
    return {at: list(map(row.get, table.header)) for at, row in zip(table.positions, table.rows, strict=True)}


def _sheet(source: Table, names: list[str], rows: list[list[object]]) -> Table:
    return Table(
        source.origin,
        suffix=source.suffix,
        separator=source.separator,
        header={name: name for name in names},
        rows=[dict(zip(names, row, strict=True)) for row in rows],
    )
