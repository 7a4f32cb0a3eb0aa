"""Keep a user's cells, and the columns of a DataFrame, in JSON with their types. Reading runs no code."""

from __future__ import annotations

from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from importlib import import_module
from typing import TYPE_CHECKING, Any
from uuid import UUID

from cotkit.data.formats.cells import Percentage

if TYPE_CHECKING:
    import pandas as pd

_PLAIN = (str, int, float, bool, type(None))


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
