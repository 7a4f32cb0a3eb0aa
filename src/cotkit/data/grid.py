"""Find the header in rows of cells, as a delimited file or a sheet gives them, and make a table."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from cotkit.data import limits
from cotkit.data.cells import cell_text, quoted
from cotkit.data.columns import Columns
from cotkit.data.table import Table, is_blank
from cotkit.errors import InputError

NumberedRow = tuple[int, Sequence[object]]

_NAME = re.compile(r"[^\W\d][\w .#()-]*")


def filled_rows(rows: Iterable[Sequence[object]]) -> Iterator[NumberedRow]:
    """Number the rows from 1, and leave out the empty ones."""
    return ((number, row) for number, row in enumerate(rows, 1) if not all(map(is_blank, row)))


def first_rows(rows: Iterator[NumberedRow]) -> list[NumberedRow]:
    """Take the rows among which the header must be."""
    return list(islice(rows, limits.MAX_TITLE_ROWS + 1))


def find_header(head: list[NumberedRow], columns: Columns) -> tuple[int, int]:
    """Return the header's position in `head`, and how many roles it names (0 if it is only a guess).

    >>> find_header([(1, ["Questions"]), (3, ["question", "answer"]), (4, ["Why?", "Because"])], Columns())
    (1, 2)
    """
    roles = [columns.roles_in(row) for _, row in head]
    # A title such as "Questions" is alone on its row, so a wider row that names as many roles beats it.
    ranks = [(count, _width(row) > 1) for count, (_, row) in zip(roles, head, strict=True)]
    best = max(range(len(head)), key=ranks.__getitem__, default=0)
    # So does a lone heading right below it.
    if ranks[best : best + 2] == [(1, False)] * 2:
        best += 1
    # And so does a header of unknown names, or its table's answers would be read as part of the questions.
    elif ranks[best : best + 1] == [(1, False)] and "question" not in columns.named:
        best = _unknown_header(head, below=best) or best
    return best, max(roles, default=0)


def fill_table(table: Table, rows: Iterator[NumberedRow], columns: Columns) -> Table:
    """Fill `table` with the rows below the header, and return it."""
    head = first_rows(rows)
    if not head:
        return table
    at, roles = find_header(head, columns)
    if not roles and not columns.named and _is_bare_list(head):
        return table.add_records(_bare_questions(table.origin, chain(head, rows)))

    headings = list(head[at][1])
    while is_blank(headings[-1]):
        headings.pop()
    names = [table.add_column(cell if isinstance(cell, str) else cell_text(cell)) for cell in headings]
    for number, row in chain(head[at + 1 :], rows):
        # Files that were joined end to end repeat their header.
        if list(row[: len(headings)]) == headings:
            continue
        if _width(row[len(names) :]):
            if len(row) > len(head[at][1]) and table.suffix != ".xlsx" and roles:
                raise InputError(
                    f"{table.origin}, row {number} has {len(row)} cells, but the header has {len(names)}. "
                    f"Put quotation marks around any cell that holds {table.separator!r}, or add a heading."
                )
            last = max(position for position, cell in enumerate(row) if not is_blank(cell))
            names += [table.add_column("") for _ in range(len(names), last + 1)]
        table.add_row(number, dict(zip(names, row, strict=False)))
    return table


def _unknown_header(head: list[NumberedRow], below: int) -> int | None:
    """Return the position of a row of several names that comes before any question, and has a table below."""
    for at in range(below + 1, len(head) - 1):
        cells = [cell_text(cell) for cell in head[at][1] if not is_blank(cell)]
        if any(map(_reads_as_question, cells)):
            break
        if len(cells) > 1 and all(map(_NAME.fullmatch, cells)) and _width(head[at + 1][1]) > 1:
            return at
    return None


def _reads_as_question(text: str) -> bool:
    return text.endswith("?") or len(text.split()) > 3


def _is_bare_list(head: list[NumberedRow]) -> bool:
    """Whether the rows are one column whose first cell reads as a question rather than a heading."""
    first = next(cell_text(cell) for cell in head[0][1] if not is_blank(cell))
    return all(_width(row) == 1 for _, row in head) and _reads_as_question(first)


def _bare_questions(origin: str, rows: Iterable[NumberedRow]) -> Iterator[tuple[int, dict[str, object]]]:
    for number, row in rows:
        if _width(row) > 1:
            raise InputError(
                f"{origin}, row {number} has several cells, {quoted(list(row))}, and there is no "
                "header to name them. Add a header row."
            )
        yield number, {"question": next(cell for cell in row if not is_blank(cell))}


def _width(row: Sequence[object]) -> int:
    return sum(not is_blank(cell) for cell in row)
