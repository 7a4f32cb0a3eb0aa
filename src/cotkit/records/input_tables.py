"""The folder's own copy of a user's table, from which the final table is made wherever the input has gone."""

import json
from bisect import bisect_left
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

from cotkit.answers import as_json
from cotkit.data import Table, Task, as_spreadsheet_text
from cotkit.data.examples import input_text
from cotkit.data.formats.cells import cell_text, is_blank
from cotkit.data.formats.registry import FORMATS, read_file
from cotkit.data.formats.table import free_name
from cotkit.data.options import LoadOptions
from cotkit.data.sources import ObjectTable
from cotkit.errors import InputError
from cotkit.files import check_format, read_json, write_bytes
from cotkit.records.answers_file import is_as_written
from cotkit.records.cell_json import dump_cell, dump_frame, load_cell
from cotkit.records.final_record import TABLES
from cotkit.records.folder import RunFolder
from cotkit.records.manifest import Cell, file_hash, folder_name
from cotkit.records.rows import Row, row_inputs

FORMAT = 1
UNASKED = "unasked"


@dataclass(frozen=True)
class InputTable:
    """Every row of an input, blank ones too.

    Attributes:
        questions: By its place in the table, each row that can be asked, as a run has it before the reply.
        digest: That of the copy, if there is one.
        frame: The DataFrame that the table was made of, from `dump_frame`.
        labels: Each label as it was given, by its text, if there were numbers or booleans among them.
    """

    table: Table
    questions: dict[int, Row] = field(repr=False)
    digest: str = ""
    frame: dict[str, Any] | None = field(default=None, repr=False)
    labels: dict[str, Any] = field(default_factory=dict)


def _copy(folder: RunFolder, task_label: str) -> Path:
    return folder.path / TABLES / f"{folder_name(task_label)}.json"


def input_digest(folder: RunFolder, cell: Cell) -> str:
    return file_hash(_copy(folder, cell.task))


def keep_input_table(folder: RunFolder, task_label: str, task: Task, choices: Any) -> None:
    table = task.table
    assert table is not None
    frame = table.frame if isinstance(table, ObjectTable) else None
    filled = dict(zip(table.positions, table.rows, strict=True))
    positions = [at for at in range(table.length) if at not in table.empty_lines]
    rows = [filled.get(at, {}) for at in positions]
    header = table.header
    if frame is not None and len(frame) == len(rows):
        index = _index_columns(frame.index, table)
        header = {name: name for name in index} | header
        rows = [{name: cells[at] for name, cells in index.items()} | row for at, row in enumerate(rows)]
    else:
        frame = None  # A Series of lists can begin with a header, which is no row.
    names = list(task.signature.input_fields)
    is_typed = isinstance(choices, list) and not all(isinstance(each, str) for each in choices)
    stored = {
        "format": FORMAT,
        "suffix": table.suffix,
        "separator": table.separator,
        "header": header,
        "rows": [{name: dump_cell(cell) for name, cell in row.items()} for row in rows],
        "places": [bisect_left(positions, table.positions[at]) for at in task.table_rows],
        "inputs": as_json([{name: example[name] for name in names} for example in task.examples]),
        "choices": [example.get("choices") for example in task.examples],
        "frame": None if frame is None else dump_frame(frame),
        "labels": {cell_text(each): each for each in choices} if is_typed else {},
    }
    write_bytes(_copy(folder, task_label), json.dumps(stored).encode())


def _index_columns(index: Any, table: Table) -> dict[str, list[object]]:
    """A file has a frame's index as its first columns, unless that only numbers the rows."""
    if index.names == [None] and index.dtype.kind in "iu":
        return {}
    columns: dict[str, list[object]] = {}
    for at, name in enumerate(index.names):
        level = index.get_level_values(at)
        free = free_name("index" if name is None else str(name), [*table.header, *columns])
        columns[free] = [None if lacks else label for label, lacks in zip(level, level.isna(), strict=True)]
    return columns


def is_users_data(folder: RunFolder, cell: Cell) -> bool:
    return _copy(folder, cell.task).exists() or _answers_file(folder, cell) is not None


def input_table(folder: RunFolder, cell: Cell) -> InputTable:
    """Return the table that a cell answers. With no copy of it, that is as much as the cell's files tell."""
    path = _copy(folder, cell.task)
    if not path.exists():
        return _recovered(folder, cell)
    stored = read_json(path, "the copy of a table")
    check_format(stored.get("format"), FORMAT, str(path))
    try:
        rows = [{name: load_cell(cell) for name, cell in row.items()} for row in stored["rows"]]
        table = Table(cell.task, rows=rows, **{key: stored[key] for key in ("suffix", "separator", "header")})
        asked = zip(stored["places"], stored["inputs"], stored["choices"], strict=True)
        questions = {place: _question(at, *rest) for at, (place, *rest) in enumerate(asked)}
        return InputTable(
            table, questions, input_digest(folder, cell), stored["frame"], stored.get("labels", {})
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f"{path} is damaged. Repeat the run that made it; nothing is asked again.") from None


def _question(position: int, inputs: dict[str, Any], choices: list[str] | None) -> Row:
    row = {"id": position, "inputs": inputs, "status": UNASKED, "answer": None}
    return cast(Row, row | {"choices": choices} if choices else row)


def _answers_file(folder: RunFolder, cell: Cell) -> Path | None:
    paths = (folder.file(cell, f"answers{suffix}") for suffix, each in FORMATS.items() if each.write)
    return next(filter(Path.exists, paths), None)


def _recovered(folder: RunFolder, cell: Cell) -> InputTable:
    """Take the user's columns from the cell's answers file, or else give the inputs alone."""
    latest = {row["id"]: row for row in folder.rows(cell)}
    asked = [_question(at, row_inputs(row), row.get("choices")) for at, row in sorted(latest.items())]
    if (path := _answers_file(folder, cell)) and (own := _own_columns(path, next(iter(cell.types)))):
        table, places = own
        is_untouched = is_as_written(path, folder.manifest.answer_files.get(folder.key(path)))
        if len(places) == len(asked) > 0 and (is_untouched or _is_in_order(table, places, asked)):
            return InputTable(table, dict(zip(places, asked, strict=True)))
    rows = [row["inputs"] for row in asked]
    header = {name: name for row in [dict.fromkeys(cell.inputs), *rows] for name in row}
    return InputTable(Table(cell.task, header=header, rows=rows), dict(enumerate(asked)))


def _own_columns(path: Path, first_output: str) -> tuple[Table, list[int]] | None:
    """Return an answers file without cotkit's columns, and the places of the rows that were asked."""
    for status in ("cotkit_status", "status"):
        try:
            table = read_file(path, LoadOptions(input=(status,)))
        except InputError:
            continue
        names = list(table.header)
        starts = [at for at, name in enumerate(names) if name == free_name(first_output, names[:at])]
        if status in names and starts:
            own = names[: starts[-1]]
            places = [at for at, row in enumerate(table.rows) if not is_blank(row.get(status))]
            rows = [{name: _unguarded(row[name]) for name in own if name in row} for row in table.rows]
            return replace(table, header={name: table.header[name] for name in own}, rows=rows), places
    return None


def _unguarded(cell: object) -> object:
    return cell[1:] if isinstance(cell, str) and as_spreadsheet_text(cell[1:]) == cell else cell


def _is_in_order(table: Table, places: list[int], asked: list[Row]) -> bool:
    """Say whether some column still has, row by row, the input that varies most."""
    columns = [[input_text(table.rows[at].get(name)) for at in places] for name in table.header]
    inputs = [[input_text(value) for value in row["inputs"].values()] for row in asked]
    return list(max(zip(*inputs, strict=True), key=lambda texts: len(set(texts)))) in columns
