"""Open a run folder of format 1. Its rows are valid as they stand; its manifest recorded less."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZipFile, is_zipfile

from cotkit.data import Task, write_answers
from cotkit.records.manifest import FORMAT, Cell, Manifest, Written
from cotkit.records.rows import RowLog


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
