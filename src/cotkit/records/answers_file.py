"""Write answers beside the user's own rows, and keep a record of it, so that no edited file is replaced."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from string import ascii_uppercase
from typing import Any, NamedTuple

from filelock import FileLock

from cotkit.data import Task, write_answers
from cotkit.data.formats.table import free_name
from cotkit.files import atomic_write, check_format, read_json, write_json
from cotkit.records.folder import RunFolder
from cotkit.records.manifest import Cell, Written, file_hash, validated
from cotkit.records.rows import OutputTypes, Row, row_choices, unpacked

FORMAT = 1
_FINAL_RECORD = "tables/final.json"


class AnswersFile(NamedTuple):
    path: Path  # The file that holds the latest results.
    notice: str | None  # What to tell the user, if they have edited one.


class WrittenFiles(NamedTuple):
    """A record of files as cotkit left them, by their paths within a run folder."""

    known: dict[str, Written]
    save: Callable[[], None]


def write_answers_file(task: Task, cell: Cell, folder: RunFolder) -> AnswersFile:
    log = folder.rows(cell)

    def write(path: Path) -> None:
        rows = {row["id"]: row for row in log}
        columns = answer_columns(rows.values(), cell.types)
        lines = (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))
        write_answers(task, dict(zip(rows, lines, strict=True)), path)

    return write_unless_edited(folder, folder.answers_file(cell, task), log.digest(), write)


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


def answer_columns(rows: Collection[Row], types: OutputTypes) -> dict[str, list[Any]]:
    """Return the columns that go beside the user's own: the outputs first, and the status last."""
    outputs = {name: [row["answer"] for row in rows] for name in types}
    if len(types) > 1:
        fields = [unpacked(row["answer"], types, ()) for row in rows]
        outputs = {name: [each.get(name) for each in fields] for name in types}
    named = list(outputs.items())
    if lettered := [name for name, each in types.items() if each.takes_choices]:
        options = [dict(zip(ascii_uppercase, row_choices(row, types), strict=False)) for row in rows]
        for name in lettered if any(options) else ():
            texts = [own.get(str(letter)) for own, letter in zip(options, outputs[name], strict=True)]
            named.append((f"{name}_text", texts))
    for name in dict.fromkeys(name for row in rows for name in row.get("factors") or ()):
        named.append((name, [(row.get("factors") or {}).get(name) for row in rows]))
    has_reasons = any("rationale" in row for row in rows)
    for name in ("confidence", *(["rationale"] if has_reasons else []), "status"):
        named.append((name, [row.get(name) for row in rows]))

    columns: dict[str, list[Any]] = {}
    for name, cells in named:
        columns[free_name(name, columns)] = cells  # An output may well be called "status".
    return columns


@dataclass
class FinalRecord:
    """What a run folder knows of its final table, DIR/answers.*."""

    cell: str | None = None  # The name of the one that it follows: the last of the latest run.
    files: dict[str, Written] = field(default_factory=dict)
    format: int = FORMAT


def read_final_record(folder: RunFolder) -> FinalRecord:
    path = folder.path / _FINAL_RECORD
    if not path.exists():
        return FinalRecord()
    stored = read_json(path, "the record of a final table")
    check_format(stored.get("format"), FORMAT, str(path))
    return validated(FinalRecord, stored, path)


def save_final_record(folder: RunFolder, record: FinalRecord) -> None:
    write_json(folder.path / _FINAL_RECORD, asdict(record))


@contextmanager
def locked_final_record(folder: RunFolder) -> Iterator[FinalRecord]:
    """It has a lock of its own, so that marks need not wait for a run."""
    with FileLock(folder.path / ".answers.lock"):
        yield read_final_record(folder)
