"""Open a run folder of format 1. Its rows are valid as they stand; its manifest recorded less.

Open cells from before rows listed their absent outputs, when a null also meant "unread" and "no gold".
"""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZipFile, is_zipfile

from cotkit.answers import Outputs, says_none
from cotkit.data import Task, write_answers
from cotkit.errors import InputError
from cotkit.files import read_json
from cotkit.records.manifest import FORMAT, Cell, Manifest, Written
from cotkit.records.rows import OutputTypes, Row, RowLog, row_grades, row_outputs, status_of, verdict


def migrate(manifest: Manifest, versions: dict[str, str], path: Path) -> None:
    """Bring the manifest of the folder at `path` up to date, in memory. It had one list of `versions`."""
    manifest.cells = [replace(cell, versions=versions) for cell in manifest.cells]
    manifest.format = FORMAT
    for file in path.glob("cells/*/answers.*"):
        log = RowLog(file.with_name("rows.jsonl"))
        failed = tuple(position for position, failed in log.failures().items() if failed)
        manifest.answer_files[file.relative_to(path).as_posix()] = Written(log.digest(), failed=failed)


def precision(cell: Cell) -> str | None:
    """Return an embedded model's type, which format 1 recorded only in the name of its weights."""
    named = re.search(r" in (b?float\d+|int8)(?:, saved at \d+)?$", str(cell.settings.get("model_weights")))
    return named[1] if named else None


def is_unedited(path: Path, written: Written, task: Task, cell: Cell, log: RowLog) -> bool:
    """Say whether an answers file is the one that format 1 wrote, by writing that again."""
    with TemporaryDirectory() as scratch:
        again = Path(scratch, path.name)
        write_answers(task, _answers(cell, log, set(written.failed)), again)
        return _content(again) == _content(path)


def _answers(cell: Cell, log: RowLog, failed: Collection[int]) -> dict[int, dict[str, Any]]:
    (name,) = cell.types
    return {
        row["id"]: {name: None, "status": "failed"}
        if row["id"] in failed
        else {
            name: row["answer"],
            **(row.get("factors") or {}),
            **({"confidence": row["confidence"]} if "confidence" in row else {}),
            "status": row["status"],
        }
        for row in log
    }


def _content(path: Path) -> object:
    """A workbook holds the time at which it was saved, which is no difference."""
    if not is_zipfile(path):
        return path.read_bytes()
    with ZipFile(path) as book:
        return {part.filename: part.CRC for part in book.infolist() if part.filename != "docProps/core.xml"}


def with_optional(cell: Cell, program: Path) -> Cell:
    """Return the cell with its optional outputs, which only its saved `program` recorded."""
    with suppress(InputError, LookupError):
        state = read_json(program, "a saved program")
        step = state["voters"][0] if "voters" in state else state.get("module", state)
        outputs = step["cotkit"]["settings"]["fields"]["outputs"]
        return replace(cell, optional=tuple(name for name, each in outputs.items() if each["optional"]))
    return cell


def with_absences(row: Row, types: OutputTypes, golds: Mapping[str, Any]) -> Row:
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
