"""A user's rows as they were read, whatever the format, and their columns by heading, path or position."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from cotkit.data.formats import limits
from cotkit.data.formats.cells import heading_key, is_blank, parse_literal, quoted_list
from cotkit.errors import InputError

# The heading of a source that is only texts, one to a row.
LONE_COLUMN = "question"


@dataclass(frozen=True)
class Column:
    """A cell for each row. `path` is a column of the table, and then the keys that lead into its cells."""

    path: tuple[str, ...]
    cells: Sequence[object]

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def title(self) -> str:
        """What a prompt calls it."""
        words = " ".join(self.path[-1].replace("_", " ").split())
        return words[:1].upper() + words[1:]

    @cached_property
    def filled(self) -> list[object]:
        return [cell for cell in self.cells if not is_blank(cell) and cell != []]

    def only(self, positions: Iterable[int]) -> "Column":
        """Return the column with these rows alone."""
        return Column(self.path, [self.cells[position] for position in positions])

    def overlaps(self, other: "Column") -> bool:
        """Whether one of the two is, or holds, the other."""
        return all(mine == theirs for mine, theirs in zip(self.path, other.path, strict=False))


@dataclass(repr=False)
class Table:
    """Rows of untouched cells. Blank rows are left out, but `positions` and `length` count them."""

    origin: str  # What messages call the source, such as the file's path.
    unit: str = "row"  # What messages call one row: "row", "line" or "item".
    suffix: str = ".csv"  # The format that answers for this source are best written in.
    separator: str = ","
    # Each column's unique name, mapped to its heading as written, which may be blank or repeat.
    header: dict[str, str] = field(default_factory=dict)
    rows: list[dict[str, object]] = field(default_factory=list)  # A row need not have every column.
    numbers: list[int] = field(default_factory=list)  # Each row's number from 1, as an editor shows it.
    positions: list[int] = field(default_factory=list)  # Each row's place below the header, from 0.
    length: int = 0  # How many positions there are, with the blank rows at the end.
    empty_lines: set[int] = field(default_factory=set)  # Positions that hold no row, not even a blank one.
    headed: bool = True  # Whether the source named its columns.
    unread: dict[int, str] = field(default_factory=dict)  # By index in `rows`, why a row cannot be read.
    remarks: list[str] = field(default_factory=list)  # What the user should know of how it was read.
    sheets: list[str] = field(default_factory=list)  # A workbook's filled sheets, where none was asked for.
    frame: Any = None  # The DataFrame that the rows came from, which the final table gives back whole.
    _names: dict[object, str] = field(default_factory=dict)
    _cells: int = 0
    _chars: int = 0

    def add_column(self, heading: str) -> str:
        """Add a column and return its unique name."""
        if len(self.header) >= limits.MAX_COLUMNS:
            raise limits.too_large(
                self.origin, limits.MAX_COLUMNS, "columns", "Remove those you do not need."
            )
        position = len(self.header) + 1
        name = heading if heading.strip() else f"column {position}"
        while name in self.header:
            name = f"{name} ({position})"
        self.header[name] = heading
        return name

    def add_row(self, number: int, position: int, row: dict[str, object], problem: str | None = None) -> None:
        """Add a row, or raise if it takes the table past a limit."""
        if problem:
            self.unread[len(self.rows)] = f"{self.origin}, {self.unit} {number}: {problem}"
        self.rows.append(row)
        self.numbers.append(number)
        self.positions.append(position)
        self.length = position + 1
        for column, cell in row.items():
            size = len(cell) if isinstance(cell, str) else self._measure(cell, column)
            if size > limits.MAX_CELL_CHARS:
                raise limits.too_long(self.place(-1, column))
            self._chars += size
        self._cells += len(row)
        if len(self.rows) > limits.MAX_ROWS:
            raise limits.too_large(self.origin, limits.MAX_ROWS, "rows")
        if self._cells > limits.MAX_CELLS:
            raise limits.too_large(self.origin, limits.MAX_CELLS, "cells")
        if self._chars > limits.MAX_BYTES:
            raise limits.too_large(self.origin, limits.MAX_BYTES, "characters")

    def add_record(self, number: int, position: int, record: Mapping[Any, object]) -> None:
        """Add a row that has keys of its own, unless it is empty."""
        if all(map(is_blank, record.values())):
            self.length = position + 1
            return
        for key in record:
            if key not in self._names:
                self._names[key] = self.add_column(str(key))
        self.add_row(number, position, {self._names[key]: cell for key, cell in record.items()})

    def add_records(self, records: Iterable[Mapping[Any, object]]) -> "Table":
        """Add records, numbered from 1, and return the table."""
        for position, record in enumerate(records):
            self.add_record(position + 1, position, record)
        return self

    def check_readable(self) -> None:
        """Raise if most rows could not be parted into their cells, as then the whole source is misread."""
        if 2 * len(self.unread) > len(self.rows):
            raise InputError(next(iter(self.unread.values())))

    def column(self, name: str) -> Column:
        return Column((name,), [row.get(name) for row in self.rows])

    def columns(self) -> list[Column]:
        return list(map(self.column, self.header))

    def find_column(self, name: str) -> Column | None:
        """Return the column with this heading, whatever its case and punctuation, or at this dotted path."""
        key = heading_key(name)
        twins = [each for each, heading in self.header.items() if key and heading_key(heading) == key]
        if len(twins) > 1 and (name not in twins or name == key):
            raise InputError(
                f"{self.origin} has several columns that could be the {name}: {quoted_list(twins)}. "
                "Rename all but one, or give its position with --input or --column."
            )
        if name in self.header or twins:
            return self.column(name if name in self.header else twins[0])
        parent, _, step = name.rpartition(".")
        if not parent or not (outer := self.find_column(parent)):
            return None
        inner = Column((*outer.path, step), [_inside(parse_literal(cell), step) for cell in outer.cells])
        return inner if inner.filled else None

    def named_column(self, name: str, option: str) -> Column:
        """Return the column that the user named, perhaps by its position from 1, or say which there are."""
        names = list(self.header)
        if name in names:
            return self.column(name)
        if name.isdecimal() and len(name) < 5 and 1 <= int(name) <= len(names):
            return self.column(names[int(name) - 1])
        if column := self.find_column(name):
            return column
        raise InputError(
            f"{self.origin} has no column {name!r}. Its columns are {quoted_list(names)}. "
            f"Give {option} one of them, a dotted path into one, or a position from 1."
        )

    def grid(self) -> Iterator[Iterable[object]]:
        """Yield the headings, and then the cells of each row."""
        yield self.header.values()
        for row in self.rows:
            yield map(row.get, self.header)

    def place(self, position: int, column: str) -> str:
        """Say where a cell is, as in "quiz.csv, row 3, column 'answer'"."""
        return f"{self.origin}, {self.unit} {self.numbers[position]}, column {column!r}"

    def _measure(self, cell: object, column: str, depth: int = 0) -> int:
        if isinstance(cell, str | bytes):
            return len(cell)
        if not isinstance(cell, dict | list | tuple):
            return 1
        if depth >= limits.MAX_DEPTH:
            raise limits.too_deep(self.place(-1, column))
        size = 1
        for part in [*cell, *cell.values()] if isinstance(cell, dict) else cell:
            size += self._measure(part, column, depth + 1)
            if size > limits.MAX_CELL_CHARS:
                break
        return size


def free_name(name: str, headings: Iterable[str]) -> str:
    """Return the name for a column that cotkit adds beside a user's own.

    >>> free_name("answer", ["Question", "Answer "])
    'cotkit_answer'
    """
    taken = {heading.strip().casefold() for heading in headings}
    while name.casefold() in taken:
        name = f"cotkit_{name}"
    return name


def _inside(cell: object, step: str) -> object:
    """Take one step of a path: a key of an object, an index from 0, or that key of each object in a list."""
    if isinstance(cell, dict):
        return cell.get(step)
    if not isinstance(cell, list | tuple):
        return None
    if step.isdecimal():
        return cell[int(step)] if len(step) < 9 and int(step) < len(cell) else None
    return [part[step] for part in cell if isinstance(part, dict) and step in part]
