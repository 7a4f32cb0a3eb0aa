"""Open cells from before rows listed their absent outputs, when a null also meant "unread" and "no gold"."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from cotkit.answers import Outputs, says_none
from cotkit.errors import InputError
from cotkit.files import read_json
from cotkit.records.manifest import Cell
from cotkit.records.row_fields import Types, row_grades, row_outputs, status_of, verdict
from cotkit.records.rows import Row


def with_optional(cell: Cell, program: Path) -> Cell:
    """Return the cell with its optional outputs, which only its saved `program` recorded."""
    with suppress(InputError, LookupError):
        state = read_json(program, "a saved program")
        step = state["voters"][0] if "voters" in state else state.get("module", state)
        outputs = step["cotkit"]["settings"]["fields"]["outputs"]
        return replace(cell, optional=tuple(name for name, each in outputs.items() if each["optional"]))
    return cell


def with_absences(row: Row, types: Types, golds: Mapping[str, Any]) -> Row:
    """Return a row as it would be written today, with the `golds` that its task has now."""
    if "absent" in row or row["status"] == "failed":
        return row
    nulls = row_outputs(row, types).unread
    row = row | {"absent": [name for name in nulls if types[name].optional and _was_absent(row, name)]}
    if absent_golds := Outputs.of(types, golds).absent:
        row["absent_golds"] = absent_golds
    if status_of(row_outputs(row, types), cut_off=False) == "answered":
        row["status"] = "answered"
    if (correct := verdict(row_grades(row, types))) is not None:
        row["correct"] = correct
    return row


def _was_absent(row: Row, name: str) -> bool:
    """Go by the output's last line. `Direct` wrote no names, and a user's program may have left no text."""
    text = row.get("reply") or row.get("rationale", "")
    if named := re.findall(rf"(?im)^\W*{re.escape(name)}\b[^:\n]*:(.*)", text):
        return says_none(named[-1])
    return any(map(says_none, text.splitlines())) if text else row["status"] != "cut_off"
