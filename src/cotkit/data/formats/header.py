"""Find a source's header by the names that the caller expects, and fill a table with the rows below it."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, takewhile
from statistics import mode
from typing import Any, ClassVar

from cotkit.answers import says_none
from cotkit.data.formats import limits
from cotkit.data.formats.cells import (
    BadlyQuoted,
    Fault,
    cell_text,
    from_numpy,
    heading_key,
    is_blank,
    is_instance,
    is_name,
    most,
    quoted,
    reads_as_text,
)
from cotkit.data.formats.table import LONE_COLUMN, Table
from cotkit.errors import InputError

NumberedRow = tuple[int, Sequence[object]]

_SENTENCE_WORDS = 7
_SAMPLE_ROWS = 100
# Qualtrics' row of ids and SurveyMonkey's second row; and the columns that Qualtrics' second row names again.
_SURVEY_HEADING = re.compile(r"""{["']ImportId["']:|Open-Ended Response$""")
_SURVEY_COLUMNS = {"startdate", "enddate", "recordeddate", "responseid"}
_FIGURES = re.compile(r"\W*\d[\W\d]*(?:T[\W\d]+Z?|[AP]M)?")  # A number, a date or a time.
_SECOND_HEADER = "it reads as a second row of headings. If it is data, move it further down."


@dataclass(frozen=True)
class ReadOptions:
    """The user's options, and what the caller expects to find.

    A file seldom says which row is its header, or which list holds its rows, so readers look for names
    that the caller knows. This class knows none. A subclass supplies them, in the form of `heading_key`.

    Attributes:
        input, columns: The columns that the user has picked. Readers only ask whether there are any.
        part_keys: JSON keys, such as "answers", whose lists of records belong to one row and are not rows.
        value_keys: JSON keys, such as "choices", whose lists of plain values belong to one row.
        shared_keys: Keys of a whole JSON document, such as "context", that each of its rows gets.
    """

    split: str | None = None
    no_header: bool = False
    encoding: str | None = None
    input: tuple[str, ...] = ()
    columns: Mapping[str, str] = field(default_factory=dict)

    part_keys: ClassVar[Container[str]] = ()
    value_keys: ClassVar[Container[str]] = ()
    shared_keys: ClassVar[Container[str]] = ()

    def refuse(self, reason: str, *options: str) -> None:
        """Raise if one of these options, which cannot be applied, was given."""
        for option in options:
            if getattr(self, option):
                flag = option.replace("columns", "column").replace("_", "-")
                raise InputError(f"{reason}. Leave out --{flag}.")

    @property
    def named_headings(self) -> set[str]:
        """The headings that the user has named, which mark the header beyond doubt."""
        return set()

    def is_known(self, heading: object) -> bool:
        """Whether a cell is the name of a column."""
        return False

    def count_known(self, headings: Iterable[object]) -> int:
        """Count the known names in a row, or return 0 if it lacks those that a header must have."""
        return 0

    def is_row(self, keys: Iterable[object]) -> bool:
        """Whether a record with these keys is a row."""
        return False

    def guess_header(self, rows: Sequence[Sequence[Any]], in_memory: bool) -> Sequence[str]:
        """Return the headings for lists of cells that have none, or () to have their columns numbered."""
        return ()

    def check_lines(self, table: Table) -> None:
        """Raise if a file that has no header, and one text to a line, should not be read so."""


def filled_rows(rows: Iterable[Sequence[object]]) -> Iterator[NumberedRow]:
    """Number the rows from 1, and leave out the empty ones."""
    return ((number, row) for number, row in enumerate(rows, 1) if not all(map(is_blank, row)))


def first_rows(rows: Iterator[NumberedRow]) -> list[NumberedRow]:
    """Take the rows among which the header must be."""
    return list(islice(rows, limits.MAX_TITLE_ROWS + 1))


def find_header(head: list[NumberedRow], options: ReadOptions) -> tuple[int, int]:
    """Return the header's position in `head`, and how many of its names are known (0 if it is a guess).

    >>> find_header([(1, ["Week 3"]), (3, ["city", "river"]), (4, ["Ulm", "Danube"])], ReadOptions())
    (1, 0)
    """
    if options.no_header:
        return 0, 0
    widths = [_width(row) for _, row in head]
    known = [
        0 if _is_data(head, at, options) else options.count_known(row) for at, (_, row) in enumerate(head)
    ]
    if not any(known):
        several = [width > 1 for width in widths]
        return several.index(True) if most(several) else 0, 0
    # A title such as "Questions" is narrower than the header.
    best = max((at for at, count in enumerate(known) if count), key=widths.__getitem__)
    below = best + 1
    is_all_known = below < len(head) and known[below] == widths[below]
    if is_all_known and (known[below] > known[best] or widths[best] == 1):
        best = below
    # Below such a title, take a header even of unknown names. Else its answers would join the questions.
    elif widths[best] == 1 and not options.named_headings:
        best = _unknown_header(head, below) or best
    return best, max(known)


def fill_from_grid(table: Table, rows: Iterator[NumberedRow], options: ReadOptions) -> Table:
    """Fill `table` with the rows below the header, and return it.

    The further headings of a Qualtrics or SurveyMonkey export are skipped. Any other row that looks like a
    second header is kept, but marked as unread, and so is a row that has too many cells.
    """
    head = first_rows(rows)
    if not head:
        return table
    at, known = find_header(head, options)
    bare = options.no_header or (not known and not options.columns and reads_as_text(_filled(head[0][1])[0]))
    if bare and all(_width(row) == 1 for _, row in head):
        return fill_from_lines(table, chain(head, rows), options)

    if not (known or options.no_header) and options.count_known(head[at][1]):
        raise InputError(
            f"{table.origin}, row {head[at][0]} reads as data: {quoted(_filled(head[at][1]))}. If it is, "
            "pass --no-header. If it is the header, name the model's columns with --input."
        )
    start, second = 1 if options.no_header else head[at][0] + 1, None
    if options.no_header:
        table.headed, width = False, mode(len(row) for _, row in head)
        headings: list[object] = [*_positions(width)]
    else:
        width, headings = len(head[at][1]), _trimmed(head[at][1])
        if at:
            table.remarks.append(
                f"The header is row {head[at][0]}. What stands above it is taken for a title."
            )
        head = head[at + 1 :]
        if count := _further_headings(head[:2], headings):
            start, numbers = head[count - 1][0] + 1, " and ".join(str(number) for number, _ in head[:count])
            table.remarks.append(f"The survey's further headings, in row {numbers}, are skipped.")
            head = head[count:]
        # Under the usual names, words above numbers may well be golds or options.
        elif (options.input or not known) and _signs_of_headings(head, headings) > bool(known):
            second = head[0][0]
    names = [table.add_column(cell if isinstance(cell, str) else cell_text(cell)) for cell in headings]
    for number, row in chain(head, rows):
        # Files that were joined end to end repeat their header.
        if known and list(row[: len(headings)]) == headings:
            continue
        cells = _trimmed(row)
        names += [table.add_column("") for _ in range(len(names), len(cells))]
        problem = BadlyQuoted.PROBLEM if isinstance(row[0], BadlyQuoted) else None
        if number == second:
            problem = _SECOND_HEADER
        elif len(cells) > len(headings) and len(row) > width and table.suffix != ".xlsx":
            problem = (
                f"it has {len(row)} cells, but the table has {len(headings)} columns. "
                f"Put quotation marks around any cell that holds {table.separator!r}, or add a heading."
            )
        table.add_row(number, number - start, dict(zip(names, row, strict=False)), problem)
    return table


def fill_from_lines(table: Table, rows: Iterable[NumberedRow], options: ReadOptions) -> Table:
    """Fill `table` with rows that are each one text and no more, and return it."""
    table.headed = False
    for number, row in rows:
        if _width(row) > 1:
            raise InputError(
                f"{table.origin}, row {number} has several cells, {quoted(list(row))}, and there is no "
                "header to name them. Add a header row."
            )
        table.add_record(number, number - 1, {LONE_COLUMN: _filled(row)[0]})
    options.check_lines(table)
    return table


def fill_from_records(
    table: Table, items: Iterable[tuple[int, Any]], options: ReadOptions, in_memory: bool = False
) -> Table:
    """Fill `table` with numbered items: texts, records, or lists of cells, perhaps below a header."""
    items = iter(items)
    head = list(islice(items, _SAMPLE_ROWS))
    lists = [item for _, item in head if isinstance(item, list | tuple) and item]
    header: Sequence[str] = ()
    if lists and lists[0] is head[0][1] and not options.no_header and options.count_known(lists[0]):
        header = [cell_text(cell) for cell in head.pop(0)[1]]
    elif lists and (guessed := options.guess_header(lists, in_memory)):
        header = guessed
    elif lists:
        table.headed, header = False, _positions(max(map(len, lists)))
    elif any(isinstance(item, Mapping) for _, item in head):
        options.refuse(f"The records of {table.origin} name their columns", "no_header")

    for position, (number, item) in enumerate(chain(head, items)):
        if isinstance(item, str) or is_blank(item):
            table.add_record(number, position, {LONE_COLUMN: item})
        elif isinstance(item, Mapping) or is_instance(item, "dspy", "Example"):
            table.add_record(number, position, {name: from_numpy(cell) for name, cell in item.items()})
        elif isinstance(item, list | tuple) and len(item) <= len(header):
            table.add_record(number, position, dict(zip(header, map(from_numpy, item), strict=False)))
        else:
            remedy = 'Give a question as a string, or a record such as {"question": ..., "answer": ...}.'
            problem = item.problem if isinstance(item, Fault) else f"{quoted(item)} is not a row. {remedy}"
            table.add_row(number, position, {}, problem)
    return table


def _further_headings(below: list[NumberedRow], headings: list[object]) -> int:
    """Count the rows below the header in which a survey's export words its questions, or gives their ids."""

    def is_heading(heading: object, cell: object) -> bool:
        text = cell_text(cell)
        is_repeated = heading_key(text) == heading_key(cell_text(heading)) in _SURVEY_COLUMNS
        return is_repeated or bool(_SURVEY_HEADING.match(text))

    found = (at for at, (_, row) in enumerate(below, 1) if any(map(is_heading, headings, row)))
    return max(found, default=0)


def _signs_of_headings(head: list[NumberedRow], headings: list[object]) -> int:
    """Count the columns in which a first row of names stands above figures, or below a merged heading."""
    rows = [row for _, row in head]
    if len(rows) < 3 or not all(map(_could_head, _filled(rows[0]))):
        return 0
    signs = 0
    for at, cell in enumerate(rows[0][: len(headings) + 1]):
        below = [cell_text(each) for row in rows[1:] for each in _filled(row[at : at + 1])]
        if cell_text(cell).endswith("?") and most(text.endswith("?") for text in below):
            return 0
        is_merged = 0 < at < len(headings) and is_blank(headings[at]) and not is_blank(headings[at - 1])
        if not is_blank(cell) and len(below) > 1 and cell_text(cell) not in below:
            signs += is_merged or all(map(_FIGURES.fullmatch, below))
    return signs


def _could_head(cell: object) -> bool:
    text = cell_text(cell)
    return not (re.search(r"\d", text) or says_none(text)) and (is_name(text) or text.endswith("?"))


def _is_data(head: list[NumberedRow], at: int, options: ReadOptions) -> bool:
    """Whether a row is data, though it holds words such as "input" and "label"."""
    number, cells = head[at][0], _filled(head[at][1])
    if options.named_headings or all(map(options.is_known, cells)):
        return False
    before = map(cell_text, takewhile(lambda cell: not options.is_known(cell), cells))
    if any(len(text.split()) >= _SENTENCE_WORDS or (text.endswith("?") and " " in text) for text in before):
        return True
    # Rows as wide just above show that the table began earlier. But if this row has several known names,
    # a single one is taken for a title.
    above = [each for each, row in head[:at] if each >= number - 2 and _width(row) >= len(cells)]
    return number - 1 in above and (len(above) > 1 or options.count_known(cells) == 1)


def _unknown_header(head: list[NumberedRow], start: int) -> int | None:
    """Return the position of a row of several names that comes before any question, and has a table below."""
    for at in range(start, len(head) - 1):
        cells = [cell_text(cell) for cell in _filled(head[at][1])]
        if any(map(reads_as_text, cells)):
            break
        if len(cells) > 1 and all(map(is_name, cells)) and _width(head[at + 1][1]) > 1:
            return at
    return None


def _positions(width: int) -> list[str]:
    return [f"column {position + 1}" for position in range(width)]


def _filled(row: Sequence[object]) -> list[object]:
    return [cell for cell in row if not is_blank(cell)]


def _trimmed(row: Sequence[object]) -> list[object]:
    cells = list(row)
    while is_blank(cells[-1]):
        cells.pop()
    return cells


def _width(row: Sequence[object]) -> int:
    return len(_filled(row))
