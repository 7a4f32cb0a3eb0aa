"""Read JSON and JSON Lines. Either may turn up under the other's suffix."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from cotkit.data.formats import limits
from cotkit.data.formats.cells import BACKGROUND, USUAL, Fault, Table, heading_key, quoted
from cotkit.data.formats.records import is_row, record_paths, records_at
from cotkit.data.formats.table import quoted_list
from cotkit.data.options import LoadOptions
from cotkit.data.sources import records_table
from cotkit.errors import InputError, unknown

_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")
_NEXT_RECORD = re.compile(r"[^\n]*+\s*+(?:(?<=\n)(?=\{)|\Z)")
_MOST_BROKEN_LINES = 100


def read_json(text: str, origin: str, wanted: LoadOptions) -> Table:
    """Read one value a line, a list, or an object that holds the rows."""
    values = list(_values(text, origin))
    whole = len(values) == 1 and isinstance(values[0][1], dict | list)
    document = values[0][1] if whole else [value for _, value in values]
    table = Table(origin, unit="item", suffix=".jsonl")
    path = wanted.split or _only_path(document, origin, wanted)
    if path is not None:
        return records_table(table, enumerate(_rows_at(document, path, table, wanted), 1), wanted)
    if whole:
        return records_table(table, enumerate(_rows(document, origin, wanted), 1), wanted)
    table.unit = "line"
    return records_table(table, values, wanted)


def _values(text: str, origin: str) -> Iterator[tuple[int, Any]]:
    """Yield each top-level value, or the fault of a broken line, with the line that it starts on.

    `json.loads` a line would refuse records that span lines, as jq prints them. pandas' reader turns "007"
    into 7, and names no line.
    """
    decoder = json.JSONDecoder(object_pairs_hook=_object, strict=False)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    line, start, end, count, broken = 1, 0, 0, 0, 0
    while (gap := _BETWEEN_VALUES.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except RecursionError as error:
            raise limits.too_deep(f"{origin}, line {line}") from error
        except ValueError as error:
            rest = _NEXT_RECORD.match(text, start)
            broken += 1
            if not rest or text[start] == "[" or broken > _MOST_BROKEN_LINES:
                raise InputError(
                    f"{origin}, line {getattr(error, 'lineno', line)}: {_problem(error)}"
                ) from error
            value, end = Fault(_problem(error)), rest.end()
        if (count := count + 1) > limits.MAX_ROWS:
            raise limits.too_large(origin, limits.MAX_ROWS, "rows")
        yield line, value


def _problem(error: ValueError) -> str:
    if isinstance(error, json.JSONDecodeError):
        return (
            f"it is not valid JSON ({error.msg.removesuffix(' at')} at line {error.lineno}, column "
            f"{error.colno}). Correct it; JSON allows no comments, single quotes or trailing commas."
        )
    return str(error) if isinstance(error, InputError) else "a number is too long. Write it as a string."


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found and found[name] != value:
            raise InputError(f"an object has two values for the key {quoted(name)}. Keep one.")
        found[name] = value
    return found


def _splits(document: Any, wanted: LoadOptions) -> list[str]:
    """Return the paths at which a document's rows may be: lists of records, or failing those any list."""
    paths = record_paths(document, wanted)
    if paths or not isinstance(document, dict) or is_row(document, wanted) or _is_pandas_split(document):
        return paths
    return [
        name
        for name, part in document.items()
        if isinstance(part, list) and heading_key(name) not in USUAL["choices"]
    ]


def _only_path(document: Any, origin: str, wanted: LoadOptions) -> str | None:
    paths = _splits(document, wanted)
    if len(paths) > 1:
        raise InputError(f"{origin} holds several lists: {quoted_list(paths)}. Choose one with --split NAME.")
    return next(iter(paths), None)


def _rows_at(document: Any, path: str, table: Table, wanted: LoadOptions) -> Iterable[Any]:
    splits = _splits(document, wanted)
    # The last step is enough, where only one path ends in it.
    ending = [each for each in splits if each.endswith(f".{path}")]
    path = ending[0] if len(ending) == 1 and path not in splits else path
    rows = records_at(document, path)
    first = list(islice(rows, 1))
    if not first and path not in splits:
        if splits:
            raise unknown(f"split of {table.origin}", path, splits)
        raise InputError(f"{table.origin} has no splits, and nothing at {path!r}. Leave out --split.")
    top = (path, path.partition(".")[0])
    beside = (
        [name for name in document if name not in top and heading_key(name) not in BACKGROUND]
        if isinstance(document, dict)
        else []
    )
    table.remarks.append(
        f"The rows are those under {quoted(path)}{f', without {quoted_list(beside)}' if beside else ''}."
    )
    broken = [item for item in document if isinstance(item, Fault)] if isinstance(document, list) else []
    return chain(first, rows, broken)


def _rows(document: Any, origin: str, wanted: LoadOptions) -> list[Any]:
    """Return the rows of a document that is a list, one row, rows by id, or laid out as pandas writes it."""
    if isinstance(document, list):
        return document
    if _is_pandas_split(document):
        return [dict(zip(map(str, document["columns"]), row, strict=False)) for row in document["data"]]
    if document and all(isinstance(part, dict) for part in document.values()):
        if not wanted.known_in(document):
            return list(document.values())
        if set.intersection(*map(set, document.values())):
            return _by_row(document)

    by_column = {name: dict(enumerate(part)) for name, part in document.items() if isinstance(part, list)}
    listed = [name for name, cells in by_column.items() if not isinstance(cells.get(0), dict)]
    if not wanted.known_in(listed) or wanted.known_in(document.keys() - by_column.keys()):
        return [document]
    sizes = {name: len(cells) for name, cells in by_column.items()}
    if len(set(sizes.values())) > 1:
        raise InputError(
            f"{origin} has columns of different lengths: {quoted(sizes)}. Fill the gaps with null."
        )
    shared = {name: part for name, part in document.items() if name not in by_column}
    return [shared | row for row in _by_row(by_column)]


def _is_pandas_split(value: dict[str, Any]) -> bool:
    names, rows = value.get("columns"), value.get("data")
    return isinstance(names, list) and isinstance(rows, list) and all(isinstance(row, list) for row in rows)


def _by_row(by_column: dict[str, dict[Any, Any]]) -> list[Any]:
    rows: dict[Any, dict[str, Any]] = {}
    for column, cells in by_column.items():
        for index, cell in cells.items():
            rows.setdefault(index, {})[column] = cell
    return list(rows.values())
