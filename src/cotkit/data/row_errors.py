"""Set bad rows aside with their faults, so that they do not stop the others."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

from cotkit.data.formats.cells import Fault
from cotkit.data.formats.table import Column, Table
from cotkit.errors import InputError

_MOST_SHOWN = 10

logger = logging.getLogger(__name__)


class RowErrors:
    """The messages for a table's bad rows, by position. `kept` are the positions of the rows to ask."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.unasked = dict(table.unread)
        self.ungraded: dict[int, str] = {}
        table.check_readable()

    @property
    def kept(self) -> list[int]:
        return [position for position in range(len(self.table.rows)) if position not in self.unasked]

    def check_inputs(self, column: Column, values: Sequence[object]) -> None:
        """Set aside the rows whose value, of one for each row of the table, is a fault."""
        for position, value in enumerate(values):
            if isinstance(value, Fault):
                self.unasked.setdefault(position, self._message(position, column, value))
        if len(self.unasked) == len(self.table.rows):
            raise InputError(self.unasked[min(self.unasked)])

    def check_golds(self, column: Column, values: Sequence[object], role: str = "answer") -> list[Any]:
        """Return the kept rows' golds without their faults. If most are faults, the column is misread."""
        faults = {
            position: self._message(position, column, value)
            for position, value in zip(self.kept, values, strict=True)
            if isinstance(value, Fault)
        }
        if 2 * len(faults) > sum(value is not None for value in values):
            raise InputError(
                f"{faults[min(faults)]} If the gold is elsewhere, pass --column {role}=NAME; "
                f"if there is none, pass --column {role}= with no name."
            )
        self.ungraded |= faults
        return [None if isinstance(value, Fault) else value for value in values]

    def summary(self) -> Iterator[str]:
        """Warn of the first few faults of each sort, and yield a line that counts them."""
        for outcome, faults in (("unanswered", self.unasked), ("ungraded", self.ungraded)):
            shown = sorted(faults)[:_MOST_SHOWN]
            for position in shown:
                logger.warning("%s It is left %s.", faults[position], outcome)
            if faults:
                places = ", ".join(f"{self.table.unit} {self.table.numbers[at]}" for at in shown)
                more = f" and {len(faults) - len(shown):,} more" if len(faults) > len(shown) else ""
                yield f"Left {outcome}: {places}{more}."

    def _message(self, position: int, column: Column, fault: Fault) -> str:
        return f"{self.table.place(position, column.name)}: {fault.problem}"
