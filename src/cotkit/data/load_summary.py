"""Say what was made of a table before anything is asked: its columns' roles, and the rows set aside."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cotkit.answers import as_json
from cotkit.data.formats.cells import Fault, cell_text, first_few, is_blank, quoted, quoted_list
from cotkit.data.formats.table import Column, Table
from cotkit.data.roles import Roles
from cotkit.data.task import ABSENT
from cotkit.errors import InputError

_MOST_SHOWN = 10

logger = logging.getLogger(__name__)


class RowErrors:
    """Sets bad rows aside, so that they do not stop the others. `kept` are the positions of those to ask."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.unasked = dict(table.unread)
        self.ungraded: dict[int, str] = {}
        table.check_readable()

    @property
    def kept(self) -> list[int]:
        return [position for position in range(len(self.table.rows)) if position not in self.unasked]

    def check_inputs(self, column: Column, values: Sequence[object]) -> None:
        """Given a value for each row of the table, set aside the rows whose value is a fault."""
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
            positions = sorted(faults)
            for position in positions[:_MOST_SHOWN]:
                logger.warning("%s It is left %s.", faults[position], outcome)
            if places := [f"{self.table.unit} {self.table.numbers[at]}" for at in positions]:
                yield f"Left {outcome}: {first_few(places, _MOST_SHOWN)}."

    def _message(self, position: int, column: Column, fault: Fault) -> str:
        return f"{self.table.place(position, column.name)}: {fault.problem}"


def load_summary(roles: Roles, golds: Mapping[str, Sequence[object]], errors: RowErrors) -> list[str]:
    """Say which columns the model sees, which are golds and which are left out, and then which rows are."""
    table, kept = errors.table, errors.kept
    choices = f", with the options in {_names(roles.choices)}" if roles.choices else ""
    lines = [
        *table.remarks,
        *roles.remarks,
        f"The model sees {_names(list(roles.inputs.values()))}{choices}.",
    ]
    for output, values in golds.items():
        if graded := [(at, value) for at, value in zip(kept, values, strict=True) if value is not None]:
            lines.append(_gold(output, roles, *min(graded, key=lambda each: each[1] is ABSENT)))
    lines += _absences(golds)
    if not any(value is not None for values in golds.values() for value in values):
        lines.append("There is no gold, so nothing is graded. If a column has one, name it with --column.")
    used = {column.path[0] for column in roles.columns}
    filled = {name for at in kept for name, cell in table.rows[at].items() if not is_blank(cell)}
    if left_out := [name for name in table.header if name in filled - used]:
        lines.append(f"Left out: {quoted_list(left_out, most=30)}. To show a column, name it with --input.")
    return [*lines, *errors.summary()]


def _absences(golds: Mapping[str, Sequence[object]]) -> Iterator[str]:
    counts = {output: sum(value is ABSENT for value in values) for output, values in golds.items()}
    for output, values in golds.items():
        if empty := sum(value == [] for value in values):
            yield (
                f"The gold of {output} is an empty list in {empty:,} of the {len(values):,} rows. "
                "Write ? in any that are only not labelled yet."
            )
    if absent := ", ".join(f"{output} in {count:,}" for output, count in counts.items() if count):
        rows = list(zip(*golds.values(), strict=True))
        yield f"An empty or null gold means that there is none: {absent} of the {len(rows):,} rows."
        given = ([value for value in row if value is not None] for row in rows)
        if bare := sum(bool(row) and all(value is ABSENT for value in row) for row in given):
            yield f"Every gold is absent in {bare:,} of them. Take out any that are only not labelled yet."


def _gold(output: str, roles: Roles, position: int, value: object) -> str:
    subject = "The gold" if output in ("answer", "score") else f"The gold of {output}"
    column = roles.golds.get(output)
    if column is None:
        return f"{subject} is the mean of {_names(roles.annotators)}."
    cell = column.cells[position]
    changed = (
        value is not ABSENT and not isinstance(cell, dict | list) and cell_text(cell) != cell_text(value)
    )
    reading = f", where {quoted(cell)} means {quoted(as_json(value))}" if changed else ""
    return f"{subject} is {quoted(column.name)}{reading}."


def _names(columns: list[Column]) -> str:
    return quoted_list((column.name for column in columns), most=30)
