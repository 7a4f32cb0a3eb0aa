"""What a reader is told of a source."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from cotkit.data.formats.table import Table
from cotkit.errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    """The user's options, and what the caller expects to find.

    A file seldom says which row is its header, or which list holds its rows, so readers look for names
    that the caller knows. This class knows none. A subclass supplies them, in the form of `heading_key`.

    Attributes:
        input, columns: The columns that the user has picked. Readers only ask whether there are any.
        part_keys: The keys whose records are the parts of one row, and never rows themselves.
        value_keys: The keys whose plain values are that too.
        shared_keys: The keys of a document whose values belong to each of its rows.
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
