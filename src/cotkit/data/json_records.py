"""Read JSON and JSON Lines. Either may turn up under the other's suffix."""

import json
import re
from collections.abc import Iterator
from typing import Any

from cotkit.data import limits
from cotkit.data.cells import quoted
from cotkit.data.columns import Columns
from cotkit.data.objects import records_table
from cotkit.data.table import Table
from cotkit.errors import InputError, unknown

_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")


def read_json(text: str, origin: str, columns: Columns, split: str | None) -> Table:
    """Read one value a line, a list, or an object that holds the rows."""
    values = list(_values(text, origin))
    if len(values) == 1 and not isinstance(values[0][1], str):
        rows = _rows(values[0][1], origin, columns, split)
        return records_table(Table(origin, unit="item", suffix=".jsonl"), enumerate(rows, 1), columns)
    if split is not None:
        raise InputError(f"{origin} has no splits. Leave out --split.")
    return records_table(Table(origin, unit="line", suffix=".jsonl"), values, columns)


def _values(text: str, origin: str) -> Iterator[tuple[int, Any]]:
    """Yield each top-level value with the line that it starts on."""
    decoder = json.JSONDecoder(object_pairs_hook=_object, strict=False)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    line, start, end, count = 1, 0, 0, 0
    while (gap := _BETWEEN_VALUES.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # A value that is never closed is noticed only on a later line.
            begun = f", in the value that starts on line {line}" if error.lineno != line else ""
            raise InputError(
                f"{origin}, line {error.lineno}, column {error.colno} is not valid JSON{begun}: "
                f"{error.msg.removesuffix(' at')}. Correct it; "
                "JSON allows no comments, single quotes or trailing commas."
            ) from error
        except RecursionError as error:
            raise limits.too_deep(f"{origin}, line {line}") from error
        except InputError as error:
            raise InputError(f"{origin}, from line {line}: {error}") from error
        except ValueError as error:
            raise InputError(
                f"{origin}, from line {line}: a number is too long. Write it as a string."
            ) from error
        if (count := count + 1) > limits.MAX_ROWS:
            raise limits.too_large(origin, limits.MAX_ROWS, "rows")
        yield line, value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found and found[key] != value:
            raise InputError(f"an object has two values for the key {quoted(key)}. Keep one.")
        found[key] = value
    return found


def _rows(value: Any, origin: str, columns: Columns, split: str | None) -> list[Any]:
    """Find the rows in a document: under a key such as "examples", or laid out as pandas writes them."""
    if lists := _lists_of_rows(value, columns):
        if split is None and len(lists) > 1:
            raise InputError(f"{origin} holds several lists: {quoted(lists)}. Choose one with --split NAME.")
        if split is not None and split not in lists:
            raise unknown(f"split of {origin}", split, lists)
        return list(value[split or lists[0]])
    if split is not None:
        raise InputError(f"{origin} has no splits. Leave out --split.")
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    if _is_pandas_split(value):
        return [dict(zip(map(str, value["columns"]), row, strict=False)) for row in value["data"]]
    if value and all(isinstance(part, dict) for part in value.values()):
        return _by_row(value) if columns.roles_in(value) else list(value.values())

    by_column = {key: dict(enumerate(part)) for key, part in value.items() if isinstance(part, list)}
    if not columns.roles_in(by_column):
        return [value]
    sizes = {key: len(cells) for key, cells in by_column.items()}
    if len(set(sizes.values())) > 1:
        raise InputError(
            f"{origin} has columns of different lengths: {quoted(sizes)}. Fill the gaps with null."
        )
    return _by_row(by_column)


def _lists_of_rows(value: Any, columns: Columns) -> list[str]:
    """Return the keys of a document under which its rows may be."""
    if not isinstance(value, dict) or _is_pandas_split(value):
        return []
    lists = [
        key for key, part in value.items() if isinstance(part, list) and not columns.fits(key, "choices")
    ]
    of_records = [key for key in lists if _holds_records(value[key], columns)]
    return of_records or ([] if columns.roles_in(value) else lists)


def _holds_records(rows: list[Any], columns: Columns) -> bool:
    return any(isinstance(row, dict) and columns.roles_in(row) for row in rows[:10])


def _is_pandas_split(value: dict[str, Any]) -> bool:
    names, rows = value.get("columns"), value.get("data")
    return isinstance(names, list) and isinstance(rows, list) and all(isinstance(row, list) for row in rows)


def _by_row(by_column: dict[str, dict[Any, Any]]) -> list[Any]:
    rows: dict[Any, dict[str, Any]] = {}
    for column, cells in by_column.items():
        for index, cell in cells.items():
            rows.setdefault(index, {})[column] = cell
    return list(rows.values())
