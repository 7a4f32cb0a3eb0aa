"""Read a file of labels into rows of cells, whether it is a list, a sheet or JSON."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from cotkit.data.cells import cell_text, fault_in, quoted, structured
from cotkit.data.columns import listing
from cotkit.data.decoding import decoded
from cotkit.data.delimited import NO_SEPARATOR, read_delimited
from cotkit.data.header import BadlyQuoted
from cotkit.data.layouts import LABEL_HEADINGS, key
from cotkit.data.table import Table, most
from cotkit.data.user_files import read_file, unwrapped
from cotkit.data.wanted import Wanted
from cotkit.errors import InputError

_GRID = Wanted(no_header=True, unprompted=True)
DESCRIBED = re.compile(r"\t|:\s| [-–—=] ")
_FIRST_MARK = re.compile(rf'(?:"[^"]*+")?+(?>\([^()]*+\)|.)*?({DESCRIBED.pattern}|[,;|] ?)')
# A comment, Excel's note of its separator, or the rule below a Markdown header.
_NO_CONTENT = re.compile(r'\s*(?:"?(?:#+|//)(?:\s.*)?|sep=.|[-=|:+ ]*[-=]{3}[-=|:+ ]*)\s*')


class Row(NamedTuple):
    place: str  # As in "teams.csv, row 3".
    cells: list[str]


class Rows(NamedTuple):
    """A file's rows. In JSON a cell is exact, and the keys of records are a first row."""

    rows: list[Row]
    form: Literal["list", "sheet", "json", "records"]
    separator: str = ","
    remarks: Sequence[str] = ()


def read_rows(path: Path) -> Rows:
    """Return the filled rows of a file of labels, without its comments."""
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".parquet"):
        table = read_file(path, _GRID if suffix == ".xlsx" else Wanted())
        if len(table.sheets) > 1:
            raise InputError(f"{path} has the sheets {listing(table.sheets)}. Save the labels' sheet alone.")
        headings = [Row(str(path), list(table.header))] if table.headed else []
        rows = (row for row in _rows(table) if not _NO_CONTENT.fullmatch(row.cells[0]) or row.cells[0] == "#")
        return Rows([*headings, *rows], "sheet")
    try:
        text = unwrapped(decoded(path))
    except InputError as error:
        raise InputError(f"{path} is no list of labels. Save it as UTF-8 .txt or .csv, or .xlsx.") from error
    lines = ["" if _NO_CONTENT.fullmatch(line) else line for line in re.split(r"\r\n?|\n", text)]
    filled = list(filter(None, map(cell_text, lines)))
    for parsed in (structured("\n".join(filled)), structured(f"[{','.join(filled)}]")):
        if isinstance(parsed, list | dict) and filled and filled[0][0] in "[{":
            return _json_rows(parsed, str(path))
    if filled and re.match(r"""{|\[\s*(?:$|["'{])""", filled[0]):
        raise InputError(f"{path} is not valid JSON. Correct it, or write a label on each line.")
    separator = _separator(filled, path)
    if separator == NO_SEPARATOR:
        # Only a line that is one quoted cell is a spreadsheet's. Other marks belong to the name.
        lines = [
            line.strip() if re.fullmatch(r'\s*"(?:[^"]|"")*+"?\s*', line) else f" {line}" for line in lines
        ]
    table = read_delimited("\n".join(lines), str(path), suffix, _GRID, separator)
    is_sheet = separator != NO_SEPARATOR or suffix in (".csv", ".tsv")
    return Rows(_rows(table), "sheet" if is_sheet else "list", table.separator, table.remarks)


def _separator(lines: list[str], path: Path) -> str:
    """Return what parts the cells of a line. A mark within a description, or a list's label, is none."""
    marks = [found[1] if (found := _FIRST_MARK.match(line)) else "" for line in lines]
    counts = Counter(mark[0] for mark in marks if mark and mark[0] in "\t,;|")
    if not counts:
        return NO_SEPARATOR
    [(separator, count)] = counts.most_common(1)
    own = [(line, mark) for line, mark in zip(lines, marks, strict=True) if mark.startswith(separator)]
    headed = sum(any(key(cell) in names for names in LABEL_HEADINGS) for cell in own[0][0].split(separator))
    in_prose, is_csv = most(mark == ", " for _, mark in own), path.suffix.lower() == ".csv"
    if headed > 1 or len(lines) == 1 or (is_csv and not in_prose):
        return separator
    if 2 * count <= len(lines):
        return NO_SEPARATOR
    # In "Paris, France" and "Paris, Texas", the comma is part of the name.
    if in_prose and len({line.partition(",")[0] for line, _ in own}) < count:
        return NO_SEPARATOR
    if in_prose and not is_csv and not most(re.match(r'"|\d+,|[^,]*,\s*\d+$', line) for line in lines):
        raise InputError(
            f"{path} has lines such as {quoted(own[0][0])}, which could be a label and its description, or "
            'one label. Write "label: description", or put quotation marks around each whole label.'
        )
    return separator


def _rows(table: Table) -> list[Row]:
    rows = []
    for number, record in zip(table.numbers, table.rows, strict=True):
        place = f"{table.origin}, row {number}"
        for cell in record.values():
            if fault := fault_in(cell):
                raise InputError(f"{place}: {fault.problem}")
            if isinstance(cell, BadlyQuoted):
                raise InputError(f"{place}: {cell.PROBLEM}")
        rows.append(Row(place, [cell_text(cell) for cell in record.values()]))
    return rows


def _holds_objects(part: object) -> bool:
    return isinstance(part, dict) and bool(part) and all(isinstance(each, dict) for each in part.values())


def _json_rows(parsed: object, origin: str) -> Rows:
    """Return the rows of a list of names, pairs or records, or of an object that is keyed by its labels."""
    if isinstance(parsed, dict):
        inner = [name for name, part in parsed.items() if isinstance(part, list | dict)]
        named = [name for name in inner if len(parsed) == 1 or key(str(name)) in ("labels", "id2label")]
        if named:
            return _json_rows(parsed[named[0]], origin)
        if deep := [name for name in inner if _holds_objects(parsed[name])]:
            raise InputError(
                f"{origin} has several lists of labels: {listing(deep)}. Save one of them alone."
            )
        parsed = [
            {"key": name, **part} if isinstance(part, dict) else [name, part] for name, part in parsed.items()
        ]
    items = parsed if isinstance(parsed, list) else []
    if keyed := any(isinstance(item, dict) for item in items):
        first = next(name for item in items if isinstance(item, dict) for name in [*item, "key"])
        records = [item if isinstance(item, dict) else {first: item} for item in items]
        names = list(dict.fromkeys(name for record in records for name in record))
        items = [names, *([record.get(name) for name in names] for record in records)]
    cells = (list(map(cell_text, item if isinstance(item, list | tuple) else [item])) for item in items)
    return Rows([Row(origin, row) for row in cells if any(row)], "records" if keyed else "json")
