"""JSON and JSON Lines. Either may turn up under the other's suffix, and rows may lie deep within it."""

import json
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

from cotkit.data.formats import limits
from cotkit.data.formats.cells import Fault, cell_text, heading_key, quoted, quoted_list
from cotkit.data.formats.header import ReadOptions, fill_from_records
from cotkit.data.formats.table import LONE_COLUMN, Table
from cotkit.errors import InputError, unknown

_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")
_NEXT_RECORD = re.compile(r"[^\n]*+\s*+(?:(?<=\n)(?=\{)|\Z)")
_MOST_BROKEN_LINES = 100
_SAMPLE_ITEMS = 10
_MOST_PATHS = 20


def read_json(text: str, path: Path, options: ReadOptions) -> Table:
    """Read one value a line, a list, or an object that holds the rows."""
    origin = str(path)
    values = list(_values(text, origin))
    whole = len(values) == 1 and isinstance(values[0][1], dict | list)
    document = values[0][1] if whole else [value for _, value in values]
    table = Table(origin, unit="item", suffix=".jsonl")
    splits = _splits(document, options)
    if len(splits) > 1 and not options.split:
        raise InputError(
            f"{origin} holds several lists: {quoted_list(splits)}. Choose one with --split NAME."
        )
    if options.split or splits:
        rows = _rows_at(document, options.split or splits[0], splits, table, options)
    elif whole:
        rows = _rows(document, origin, options)
    else:
        table.unit = "line"
        return fill_from_records(table, values, options)
    return fill_from_records(table, enumerate(rows, 1), options)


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


def _splits(document: Any, options: ReadOptions) -> list[str]:
    """Return the paths at which a document's rows may be: lists of records, or failing those any list."""
    paths = _record_paths(document, options)
    if paths or not isinstance(document, dict) or _is_row(document, options) or _is_pandas_split(document):
        return paths
    lists = (name for name, part in document.items() if isinstance(part, list))
    return [name for name in lists if heading_key(name) not in options.value_keys]


def _rows_at(
    document: Any, path: str, splits: list[str], table: Table, options: ReadOptions
) -> Iterable[Any]:
    # The last step is enough, where only one path ends in it.
    ending = [each for each in splits if each.endswith(f".{path}")]
    path = ending[0] if len(ending) == 1 and path not in splits else path
    rows = _records_at(document, path, options.shared_keys)
    first = list(islice(rows, 1))
    if not first and path not in splits:
        if splits:
            raise unknown(f"split of {table.origin}", path, splits)
        raise InputError(f"{table.origin} has no splits, and nothing at {path!r}. Leave out --split.")
    used = (path, path.partition(".")[0])
    keys = document if isinstance(document, dict) else ()
    beside = [name for name in keys if name not in used and heading_key(name) not in options.shared_keys]
    without = f", without {quoted_list(beside)}" if beside else ""
    table.remarks.append(f"The rows are those under {quoted(path)}{without}.")
    broken = [item for item in document if isinstance(item, Fault)] if isinstance(document, list) else []
    return chain(first, rows, broken)


def _rows(document: Any, origin: str, options: ReadOptions) -> list[Any]:
    """Return the rows of a document that is a list, one row, rows by id, or laid out as pandas writes it."""
    if isinstance(document, list):
        return document
    if _is_pandas_split(document):
        return [dict(zip(map(str, document["columns"]), row, strict=False)) for row in document["data"]]
    if document and all(isinstance(part, dict) for part in document.values()):
        if not options.count_known(document):
            return list(document.values())
        if set.intersection(*map(set, document.values())):
            return _by_row(document)

    by_column = {name: dict(enumerate(part)) for name, part in document.items() if isinstance(part, list)}
    listed = [name for name, cells in by_column.items() if not isinstance(cells.get(0), dict)]
    if not options.count_known(listed) or options.count_known(document.keys() - by_column.keys()):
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


def _record_paths(document: Any, options: ReadOptions) -> list[str]:
    """Return the paths to the outermost lists within a document whose records are rows, such as data.qas."""
    found: list[tuple[str, ...]] = []
    for path, records, within_list in _lists(document, options.part_keys):
        # Within a row, a "text" may as well be that of an option, an entity or a source.
        named = ({k: v for k, v in each.items() if k != "text" or not within_list} for each in records)
        is_outermost = not any(path[: len(outer)] == outer for outer in found)
        if is_outermost and any(_is_row(each, options) for each in named):
            found.append(path)
        if len(found) > _MOST_PATHS:
            break
    return [".".join(path) for path in found if path]


def list_paths(document: Any, options: ReadOptions) -> list[str]:
    """Return the paths to all the lists of records within a document."""
    return list(dict.fromkeys(".".join(path) for path, _, _ in _lists(document, options.part_keys) if path))


def _is_row(record: dict[str, Any], options: ReadOptions) -> bool:
    """Whether this record is a row itself, and does not only list rows."""
    own = (name for name, part in record.items() if not any(map(options.is_row, _first_records(part))))
    return options.is_row(own)


def _records_at(document: Any, path: str, shared: Container[str]) -> Iterator[Any]:
    """Yield the items at `path`, each with the fields of the records that it lies in.

    Of the fields at the top of a document, which mostly describe the file, a row gets only the `shared`.

    >>> list(_records_at([{"context": "Oxholm", "qas": [{"question": "Why?"}]}], "qas", ["context"]))
    [{'context': 'Oxholm', 'question': 'Why?'}]
    """
    exact = isinstance(document, dict) and path in document
    steps = [path] if exact else [step for step in re.split(r"[./]|\[\*?]", path) if step not in ("", "$")]
    return _records(document, steps, {}, shared if isinstance(document, dict) else None)


def _records(
    value: Any, steps: list[str], around: Mapping[str, Any], shared: Container[str] | None = None
) -> Iterator[Any]:
    if not steps:
        by_id = isinstance(value, dict) and all(isinstance(part, dict) for part in value.values())
        for item in value.values() if by_id else value if isinstance(value, list) else [value]:
            record = {LONE_COLUMN: item} if isinstance(item, str) else item
            yield {**around, **record} if isinstance(record, dict) else item
    elif isinstance(value, list):
        for item in value:
            if isinstance(item, dict):
                yield from _records(item, steps[1:] if steps[0] == "*" else steps, around)
    elif isinstance(value, dict):
        fields = {
            name: part
            for name, part in value.items()
            if name != steps[0]
            and (not _first_records(part) if shared is None else heading_key(name) in shared)
        }
        for name in value if steps[0] == "*" else filter(value.__contains__, steps[:1]):
            yield from _records(value[name], steps[1:], around if steps[0] == "*" else {**around, **fields})


def _lists(
    value: Any, parts: Container[str], path: tuple[str, ...] = (), within_list: bool = False
) -> Iterator[tuple[tuple[str, ...], list[Any], bool]]:
    """Yield each list's path and first records, before the lists within those, but none under `parts`."""
    if records := _first_records(value):
        yield path, records, within_list
        for record in records:
            yield from _lists(record, parts, path, within_list=True)
    elif isinstance(value, dict) and len(path) < limits.MAX_DEPTH:
        for name, part in value.items():
            if isinstance(part, dict | list) and heading_key(str(name)) not in parts:
                yield from _lists(part, parts, (*path, str(name)), within_list)


def _first_records(part: Any) -> list[dict[str, Any]]:
    return [item for item in part[:_SAMPLE_ITEMS] if isinstance(item, dict)] if isinstance(part, list) else []


def write_jsonl(table: Table, path: Path) -> None:
    """Write an object a line."""
    encode = json.JSONEncoder(ensure_ascii=False, default=cell_text, skipkeys=True).encode
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        for row in table.rows:
            line = encode(row)
            if "NaN" in line or "Infinity" in line:  # JSON cannot hold these numbers, so they become null.
                line = encode(json.loads(line, parse_constant=lambda _: None))
            file.write(line + "\n")
