"""Find a table's columns by heading, dotted path or position."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from cotkit.data.formats.cells import Table, heading_key, is_blank, parse_literal, quoted
from cotkit.errors import InputError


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


def find_column(table: Table, name: str) -> Column | None:
    """Return the column with this heading, whatever its case and punctuation, or at this dotted path."""
    twins = [
        each for each, heading in table.header.items() if heading_key(heading) == heading_key(name) != ""
    ]
    if len(twins) > 1 and (name not in twins or name == heading_key(name)):
        raise InputError(
            f"{table.origin} has several columns that could be the {name}: {quoted_list(twins)}. "
            "Rename all but one, or give its position with --input or --column."
        )
    if name in table.header or twins:
        return _whole(table, name if name in table.header else twins[0])
    parent, _, step = name.rpartition(".")
    if not parent or not (outer := find_column(table, parent)):
        return None
    inner = Column((*outer.path, step), [_inside(parse_literal(cell), step) for cell in outer.cells])
    return inner if inner.filled else None


def named_column(table: Table, name: str, option: str) -> Column:
    """Return the column that the user named, perhaps by its position from 1, or say which there are."""
    names = list(table.header)
    if name in names:
        return _whole(table, name)
    if name.isdecimal() and len(name) < 5 and 1 <= int(name) <= len(names):
        return _whole(table, names[int(name) - 1])
    if column := find_column(table, name):
        return column
    raise InputError(
        f"{table.origin} has no column {name!r}. Its columns are {quoted_list(names)}. "
        f"Give {option} one of them, a dotted path into one, or a position from 1."
    )


def quoted_list(names: Iterable[str], most: int = 12) -> str:
    """Return names for a message."""
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + rest


def _whole(table: Table, name: str) -> Column:
    return Column((name,), [row.get(name) for row in table.rows])


def _inside(cell: object, step: str) -> object:
    """Take one step of a path: a key of an object, an index from 0, or that key of each object in a list."""
    if isinstance(cell, dict):
        return cell.get(step)
    if not isinstance(cell, list | tuple):
        return None
    if step.isdecimal():
        return cell[int(step)] if len(step) < 9 and int(step) < len(cell) else None
    return [part[step] for part in cell if isinstance(part, dict) and step in part]
