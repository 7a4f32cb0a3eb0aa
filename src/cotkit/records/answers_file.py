"""Write a cell's answers beside the user's own rows, and never over a file that the user has edited."""

from collections.abc import Callable, Iterable, Mapping
from itertools import count
from pathlib import Path
from string import ascii_uppercase
from typing import Any, NamedTuple

from cotkit.answers.types import MultipleChoice
from cotkit.data import Task, write_answers
from cotkit.files import atomic_write
from cotkit.records.folder import RunFolder
from cotkit.records.manifest import Cell, Written, file_hash
from cotkit.records.rows import OutputTypes, Row, row_choices, row_outputs


class AnswersFile(NamedTuple):
    path: Path  # The file that holds the latest results.
    notice: str | None  # What to tell the user, if they have edited one.


class WrittenFiles(NamedTuple):
    """A record of files as cotkit left them, by their paths within a run folder."""

    known: dict[str, Written]
    save: Callable[[], None]


def write_answers_file(task: Task, cell: Cell, folder: RunFolder) -> AnswersFile:
    log, path = folder.rows(cell), folder.answers_file(cell, task)
    return write_unless_edited(
        folder, path, log.digest(), lambda free: write_answers(task, answer_cells(log, cell.types), free)
    )


def write_unless_edited(
    folder: RunFolder,
    first: Path,
    results: str,
    write: Callable[[Path], None],
    record: WrittenFiles | None = None,
) -> AnswersFile:
    """Write the file `first`, or if that is edited and the digest `results` is new, name-2 and so on.

    What was written goes into `record`, or else into the folder's manifest.
    """
    known, save = record or (folder.manifest.answer_files, folder.save)
    edited = None
    for number in count(1):
        path = first.with_stem(f"{first.stem}-{number}") if edited else first
        key = folder.key(path)
        next_key = f"{key} (next)"
        # A kill may have come between the last write and its record.
        if (pending := known.pop(next_key, None)) and is_as_written(path, pending):
            known[key] = pending
        written = known.get(key)
        if not path.exists() or is_as_written(path, written):
            break
        if written and written.results == results:
            return AnswersFile(path, f"Your edits to {path} are kept. There are no new results.")
        edited = path

    with atomic_write(path) as draft:
        write(draft)
        known[next_key] = Written(results, file_hash(draft))
        save()
    known[key] = known.pop(next_key)
    save()
    notice = f"Your edits to {edited} are kept. New results are in {path.name}." if edited else None
    return AnswersFile(path, notice)


def is_as_written(path: Path, written: Written | None) -> bool:
    return written is not None and path.exists() and written.sha256 == file_hash(path)


def answer_cells(rows: Iterable[Row], types: OutputTypes) -> dict[int, dict[str, Any]]:
    """Return the same columns for every row, so that a failed first row does not change their order."""
    groups = {row["id"]: _column_groups(row, types) for row in rows}
    names: dict[tuple[int, str], str] = {}
    for place, group in enumerate(zip(*groups.values(), strict=True)):
        for name in dict.fromkeys(name for columns in group for name in columns):
            free = name
            while free in names.values():  # An output may well be called "status".
                free = f"cotkit_{free}"
            names[place, name] = free
    return {
        position: {free: row[place].get(name) for (place, name), free in names.items()}
        for position, row in groups.items()
    }


def _column_groups(row: Row, types: OutputTypes) -> tuple[Mapping[str, Any], ...]:
    outputs = row_outputs(row, types).values
    choices = row_choices(row, types)
    options = dict(zip(ascii_uppercase, choices, strict=False))
    lettered = [
        name for name, each in types.items() if choices and isinstance(each.among(choices), MultipleChoice)
    ]
    return (
        outputs,
        {f"{name}_text": options.get(str(outputs[name])) for name in lettered},
        row.get("factors") or {},
        {"confidence": row.get("confidence")},
        {"rationale": row["rationale"]} if "rationale" in row else {},
        {"status": row["status"]},
    )
