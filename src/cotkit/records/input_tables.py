"""The folder's own copy of a user's table, from which the final table is made wherever the input has gone.

The copy is JSON that keeps the type of each value, and of each column of a DataFrame. Reading runs no code.
"""

from __future__ import annotations

import json
from base64 import b64decode, b64encode
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast
from uuid import UUID

from cotkit.answers import as_json
from cotkit.data import Table, Task, as_spreadsheet_text
from cotkit.data.formats import FORMATS, read_file
from cotkit.data.formats.cells import Percentage, cell_text, input_text, is_blank
from cotkit.data.formats.table import free_name
from cotkit.data.options import LoadOptions
from cotkit.errors import InputError
from cotkit.files import check_format, read_json, write_bytes
from cotkit.records.answers_file import is_as_written
from cotkit.records.folder import RunFolder
from cotkit.records.manifest import Cell, file_hash, folder_name
from cotkit.records.rows import Row, row_inputs

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
_PLAIN = (str, int, float, bool, type(None))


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
    return folder.path / "tables" / f"{folder_name(task_label)}.json"


def input_digest(folder: RunFolder, cell: Cell) -> str:
    return file_hash(_copy(folder, cell.task))


def keep_input_table(folder: RunFolder, task_label: str, task: Task, choices: Any) -> None:
    table = task.table
    assert table is not None
    frame = table.frame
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
        return InputTable(table, questions, file_hash(path), stored["frame"], stored.get("labels", {}))
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f"{path} is damaged. Repeat the run that made it; nothing is asked again.") from None


def _question(position: int, inputs: dict[str, Any], choices: list[str] | None) -> Row:
    row = {"id": position, "inputs": inputs, "status": "unasked", "answer": None}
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


def dump_cell(cell: Any) -> Any:
    """Return a cell as JSON, in which an object names a type. One of an unknown type becomes its text.

    >>> dump_cell([1, (date(2024, 3, 1), "a")])
    [1, {'tuple': [{'date': '2024-03-01'}, 'a']}]
    """
    if type(cell) in _PLAIN:
        return cell
    if isinstance(cell, list):
        return list(map(dump_cell, cell))
    for name in (each.__name__ for each in type(cell).__mro__):
        if name in _TYPES:
            return {name: dump_cell(_TYPES[name][0](cell))}
        if name == "generic" and type(cell.item()) in _PLAIN:  # One of NumPy's scalars.
            return cell.item()
    return str(cell)


def load_cell(stored: Any) -> Any:
    if isinstance(stored, list):
        return list(map(load_cell, stored))
    if isinstance(stored, dict):
        [(name, value)] = stored.items()
        return _TYPES[name][1](load_cell(value))
    return stored


def _percentage(parts: list[Any]) -> Percentage:
    cell = Percentage(parts[0])
    _, cell.value, cell.style = parts
    return cell


# How to dump and load each type, by its name, so that pandas is imported only for its own.
_TYPES: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "dict": (lambda cell: list(map(list, cell.items())), dict),
    "tuple": (list, tuple),
    "set": (lambda cell: sorted(cell, key=str), set),
    "bytes": (bytes.hex, bytes.fromhex),
    "Decimal": (str, Decimal),
    "UUID": (str, UUID),
    "datetime": (datetime.isoformat, datetime.fromisoformat),
    "date": (date.isoformat, date.fromisoformat),
    "time": (time.isoformat, time.fromisoformat),
    "timedelta": (lambda cell: [cell.days, cell.seconds, cell.microseconds], lambda parts: timedelta(*parts)),
    "Percentage": (lambda cell: [str(cell), cell.value, cell.style], _percentage),
    "ndarray": (lambda cell: cell.tolist(), lambda cells: _array(cells)),
    "NAType": (str, lambda _: import_module("pandas").NA),
    "NaTType": (str, lambda _: import_module("pandas").NaT),
}


def _array(cells: Any) -> Any:
    with suppress(ValueError):  # An array of lists of different lengths stays a list.
        return import_module("numpy").array(cells)
    return cells


def dump_frame(frame: pd.DataFrame) -> dict[str, Any]:
    """Arrow alone would refuse repeated names and mixed cells, and turn lists into arrays."""
    return {
        "index": _dump_axis(frame.index),
        "columns": _dump_axis(frame.columns),
        "cells": [_dump_column(column) for _, column in frame.items()],
    }


def load_frame(stored: dict[str, Any]) -> pd.DataFrame:
    import pandas as pd

    frame = pd.concat(map(_load_column, stored["cells"]), axis="columns")
    frame.index, frame.columns = _load_axis(stored["index"]), _load_axis(stored["columns"])
    return frame


def _dump_axis(axis: pd.Index) -> dict[str, Any]:
    levels = map(axis.get_level_values, range(axis.nlevels))
    return {"levels": list(map(_dump_labels, levels)), "names": dump_cell(list(axis.names))}


def _load_axis(stored: dict[str, Any]) -> pd.Index:
    import pandas as pd

    levels = list(map(_load_labels, stored["levels"]))
    axis = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]
    return axis.set_names(load_cell(stored["names"]))


def _dump_labels(labels: pd.Index) -> dict[str, Any]:
    frequency = getattr(labels, "freqstr", None) if labels.dtype.kind in "mM" else None
    return _dump_column(labels) | {"frequency": frequency}


def _load_labels(stored: dict[str, Any]) -> pd.Index:
    import pandas as pd

    column = _load_column(stored)
    labels = pd.Index(column.array, dtype=column.dtype, tupleize_cols=False)
    if stored["frequency"]:
        with suppress(ValueError):  # Its name does not list a calendar's own holidays.
            labels.freq = stored["frequency"]
    return labels


def _dump_column(column: pd.Series | pd.Index) -> dict[str, Any]:
    import pandas as pd
    import pyarrow as pa

    values = column.array
    if isinstance(values, pd.Categorical):
        categories = _dump_labels(values.categories)
        return {"codes": values.codes.tolist(), "categories": categories, "ordered": bool(values.ordered)}
    if column.dtype != object:
        with suppress(pa.ArrowException, TypeError, ValueError):  # It has no complex or sparse columns.
            table = pa.Table.from_pandas(pd.DataFrame({"cells": values}), preserve_index=False)
            with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as stream:
                stream.write_table(table)
            is_arrow = isinstance(column.dtype, pd.ArrowDtype)
            return {"arrow": b64encode(sink.getvalue()).decode(), "stays_arrow": is_arrow}
    return {"objects": dump_cell(column.tolist())}


def _load_column(stored: dict[str, Any]) -> pd.Series:
    import pandas as pd
    import pyarrow as pa

    if "codes" in stored:
        categories = _load_labels(stored["categories"])
        return pd.Series(pd.Categorical.from_codes(stored["codes"], categories, stored["ordered"]))
    if "objects" in stored:
        return pd.Series(load_cell(stored["objects"]), dtype=object)
    table = pa.ipc.open_stream(b64decode(stored["arrow"])).read_all()
    if stored["stays_arrow"]:
        return pd.Series(pd.arrays.ArrowExtensionArray(table["cells"]))
    return table.to_pandas()["cells"]
