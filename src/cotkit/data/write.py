"""Write answers beside the rows that they answer."""

import csv
import io
import json
import logging
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from datetime import date, time, timedelta
from pathlib import Path

from cotkit.data.formats.cells import Percentage, Table, cell_text, is_blank
from cotkit.data.task import Task
from cotkit.errors import InputError
from cotkit.files import atomic_write

# A spreadsheet looks past white space for the start of a formula.
_FORMULA_START = re.compile(r"[\t\r]|\s*[-+=@－＋＝＠]")
# A signed number, a phone number and a dash can call nothing.
_HARMLESS = re.compile(r"\s*(?:[-+][$€£]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?%?|\+[\d ()./-]{7,30}|-+)\s*")
_DECIMAL_COMMA = re.compile(r"-?\d+,\d{1,2}")
_DECIMAL_POINT = re.compile(r"-?\d+\.\d+")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_XLSX_CELL_CHARS = 32_767
_XLSX_DIGITS = 15

logger = logging.getLogger(__name__)


def answers_suffix(task: Task) -> str:
    """Return the suffix of the format nearest to the task's own: .csv, .tsv, .jsonl or .xlsx."""
    return task.table.suffix if task.table else ".csv"


def as_spreadsheet_text(cell: object) -> str:
    """Return a cell for a CSV file, after an apostrophe if a spreadsheet would run it as a formula.

    >>> [as_spreadsheet_text(cell) for cell in ("=1+1", "- first step", "-5", "007", None)]
    ["'=1+1", "'- first step", '-5', '007', '']
    """
    text = cell if isinstance(cell, str) else cell_text(cell)
    return f"'{text}" if _FORMULA_START.match(text) and not _HARMLESS.fullmatch(text) else text


def write_answers(task: Task, answers: Mapping[int, Mapping[str, object]], path: Path) -> None:
    """Write the answered rows in the input's order: its own columns, then the new ones.

    Rows that are no examples, such as a total, keep their place.

    Args:
        task: The task that was answered.
        answers: The new columns for each example, by its position in `task.examples`. A name that the
            input already has is prefixed with `cotkit_`.
        path: Where to write, in the format that its suffix names. It is replaced whole or not at all.
    """
    table, new_columns = _joined(task, answers)
    write_table(table, Path(path), computed=new_columns, source=task.table)


def write_table(
    table: Table, path: Path, *, computed: Collection[str] = (), source: Table | None = None
) -> None:
    """Write a table in the format that the suffix names. The file is replaced whole or not at all.

    Whoever saved `source` with semicolons or decimal commas has a spreadsheet that expects them back, also
    in the `computed` columns. By default the table is its own source.
    """
    suffix, source = path.suffix.lower(), source or table
    if suffix not in _WRITERS:
        raise InputError(f"Cannot write answers to {path}. End its name with one of: {', '.join(_WRITERS)}.")
    separator = "\t" if suffix == ".tsv" else ";" if source.separator == ";" else ","
    rows, own = (
        table.rows,
        (cell for row in source.rows for name, cell in row.items() if name not in computed),
    )
    if (separator, suffix) == (";", ".csv") and any(_DECIMAL_COMMA.fullmatch(str(cell)) for cell in own):
        rows = [row | {name: _with_comma(row[name]) for name in computed if name in row} for row in rows]
    try:
        with atomic_write(path) as draft:
            _WRITERS[suffix](replace(table, separator=separator, rows=rows), draft)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Close it if another program has it open, "
            "free some space, or choose another place."
        ) from error


def _joined(task: Task, answers: Mapping[int, Mapping[str, object]]) -> tuple[Table, list[str]]:
    """Return the rows with their answers, and the names of the columns that hold those."""
    source = task.table
    own = source.rows if source else [dict(example.items()) for example in task.examples]
    header = dict(source.header) if source else {name: name for row in own for name in row}
    positions = sorted(answers)
    places = task.places if source else range(len(own))
    if positions and not 0 <= positions[0] <= positions[-1] < len(places):
        raise InputError(
            f"Answers run from position {positions[0]} to {positions[-1]}, but {task.name} has "
            f"{len(places)} examples. Key them by position in `task.examples`."
        )

    new_names = {}
    for name in dict.fromkeys(name for position in positions for name in answers[position]):
        free = name
        while free.casefold() in {taken.strip().casefold() for taken in header}:
            free = f"cotkit_{free}"
        header[free] = new_names[name] = free

    added = {
        places[position]: {new_names[name]: cell for name, cell in new.items()}
        for position, new in answers.items()
    }
    no_examples = set(range(len(own))).difference(places)
    rows = [own[place] | added.get(place, {}) for place in sorted(no_examples.union(added))]
    return Table(task.name, header=header, rows=rows), list(new_names.values())


def _with_comma(cell: object) -> object:
    return str(cell).replace(".", ",") if _DECIMAL_POINT.fullmatch(str(cell)) else cell


def _grid(table: Table) -> Iterable[Iterable[object]]:
    yield table.header.values()
    for row in table.rows:
        yield map(row.get, table.header)


def _write_delimited(table: Table, path: Path) -> None:
    # Without the byte-order mark, Excel reads UTF-8 as its local code page.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        csv.writer(file, delimiter=table.separator).writerows(
            map(as_spreadsheet_text, row) for row in _grid(table)
        )


def _write_jsonl(table: Table, path: Path) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        for row in table.rows:
            file.write(json.dumps(_finite(row), ensure_ascii=False, default=cell_text, skipkeys=True) + "\n")


def _finite(value: object) -> object:
    """Replace NaN and the infinities, which JSON cannot hold, with None."""
    if isinstance(value, dict):
        return {key: _finite(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _write_xlsx(table: Table, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    cut: list[int] = []

    def stored(value: object, number: int) -> object:
        if value is None or (is_blank(value) and not isinstance(value, str)):
            return None
        if _is_native(value):
            return value
        if isinstance(value, Percentage):
            cell = WriteOnlyCell(sheet, value.value)
            cell.number_format = value.style
            return cell
        text = _NOT_IN_XML.sub("\ufffd", value if isinstance(value, str) else cell_text(value))
        if len(text) > _XLSX_CELL_CHARS:
            cut.append(number)
            text = text[: _XLSX_CELL_CHARS - 1] + "…"
        cell = WriteOnlyCell(sheet, text)
        # openpyxl would take "=..." for a formula, and "#N/A" for an error.
        cell.data_type = "s"
        return cell

    book, packed = Workbook(write_only=True), io.BytesIO()
    # On a full disk openpyxl leaves its sheet and its archive open, and Python then prints a traceback.
    with closing(book.create_sheet("answers")) as sheet:
        for number, row in enumerate(_grid(table), 1):
            sheet.append([stored(value, number) for value in row])
    book.save(packed)
    path.write_bytes(packed.getbuffer())
    if cut:
        logger.warning(
            "The answers for %s have text that is cut at Excel's limit of %s characters, first in row %d. "
            "The input and rows.jsonl have all of it.",
            table.origin,
            f"{_XLSX_CELL_CHARS:,}",
            cut[0],
        )


def _is_native(value: object) -> bool:
    """Whether a workbook can hold `value` as something other than text, and lose nothing."""
    if isinstance(value, int):
        return abs(value) < 10**_XLSX_DIGITS
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, date | time | timedelta) and getattr(value, "tzinfo", None) is None


_WRITERS: dict[str, Callable[[Table, Path], None]] = {
    ".csv": _write_delimited,
    ".tsv": _write_delimited,
    ".jsonl": _write_jsonl,
    ".xlsx": _write_xlsx,
}
