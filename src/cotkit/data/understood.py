"""Keep count of the rows that cannot be used, and say what was made of a table."""

import logging
from collections.abc import Iterator, Sequence

from cotkit.data.cells import Fault, cell_text, quoted
from cotkit.data.columns import Column, listing
from cotkit.data.roles import Roles
from cotkit.data.table import Table, is_blank
from cotkit.errors import InputError

_MOST_SHOWN = 10

logger = logging.getLogger(__name__)


class Sieve:
    """Sets bad rows aside, so that they do not stop the others. `kept` are the positions of those others."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.unasked = dict(table.unread)
        self.ungraded: dict[int, str] = {}
        if 2 * len(table.unread) > len(table.rows):
            raise InputError(next(iter(table.unread.values())))

    @property
    def kept(self) -> list[int]:
        return [position for position in range(len(self.table.rows)) if position not in self.unasked]

    def inputs(self, column: Column, values: Sequence[object]) -> None:
        """Set aside the rows whose value, of one for each row of the table, is a fault."""
        for position, value in enumerate(values):
            if isinstance(value, Fault):
                self.unasked.setdefault(position, self._message(position, column, value))
        if len(self.unasked) == len(self.table.rows):
            raise InputError(self.unasked[min(self.unasked)])

    def golds(self, column: Column, values: Sequence[object]) -> list[object]:
        """Return the kept rows' golds without their faults. If most are faults, the column is misread."""
        faults = {
            position: self._message(position, column, value)
            for position, value in zip(self.kept, values, strict=True)
            if isinstance(value, Fault)
        }
        if 2 * len(faults) > sum(value is not None for value in values):
            raise InputError(f"{faults[min(faults)]} If the gold is elsewhere, pass --column answer=NAME.")
        self.ungraded |= faults
        return [None if isinstance(value, Fault) else value for value in values]

    def report(self) -> Iterator[str]:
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


def describe(roles: Roles, golds: dict[str, list[object]], sieve: Sieve) -> list[str]:
    """Say which columns the model sees, which are golds and which are left out, and then which rows are."""
    table, kept = sieve.table, sieve.kept
    options = f", with the options in {_names(roles.options)}" if roles.options else ""
    lines = [*table.remarks, f"The model sees {_names(list(roles.inputs.values()))}{options}."]
    for output, values in golds.items():
        if graded := [(at, value) for at, value in zip(kept, values, strict=True) if value is not None]:
            lines.append(_gold(output, roles, *graded[0]))
    if not any(value is not None for values in golds.values() for value in values):
        lines.append("There is no gold, so nothing is graded. If a column has one, name it with --column.")
    used = {column.path[0] for column in roles.columns}
    filled = {name for at in kept for name, cell in table.rows[at].items() if not is_blank(cell)}
    if left_out := [name for name in table.header if name in filled - used]:
        lines.append(f"Left out: {listing(left_out, most=30)}. To show a column, name it with --input.")
    return [*lines, *sieve.report()]


def _gold(output: str, roles: Roles, position: int, value: object) -> str:
    subject = "The gold" if output in ("answer", "score") else f"The gold of {output}"
    column = roles.golds.get(output)
    if column is None:
        return f"{subject} is taken from {_names(roles.options or roles.annotators)}."
    cell = column.cells[position]
    reading = "" if cell_text(cell) == cell_text(value) else f", where {quoted(cell)} means {quoted(value)}"
    return f"{subject} is {quoted(column.name)}{reading}."


def _names(columns: list[Column]) -> str:
    return listing((column.name for column in columns), most=30)
