"""Excel's xlsx workbooks."""

import io
import logging
import math
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import date, time, timedelta
from functools import cache
from pathlib import Path
from typing import Any

from cotkit.data.formats import limits
from cotkit.data.formats.cells import ErrorCell, Percentage, cell_text, is_blank, quoted_list
from cotkit.data.formats.header import ReadOptions, fill_from_grid, filled_rows, find_header, first_rows
from cotkit.data.formats.table import Table
from cotkit.errors import InputError, unknown

_XLSX_ROWS = 1_048_576
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')
# How a workbook stores control characters, such as the carriage return of a line end.
_ESCAPED = re.compile("_x(00[01][0-9A-F])_")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_XLSX_CELL_CHARS = 32_767
_XLSX_DIGITS = 15

logger = logging.getLogger(__name__)


def read_workbook(path: Path, options: ReadOptions) -> Table:
    """Read the sheet of --split, or else the one with a known header. A formula gives its saved value."""
    try:
        with warnings.catch_warnings(), ExitStack() as stack:
            # openpyxl warns of styles and extensions that it drops. We read only values.
            warnings.simplefilter("ignore")
            return _read(path, options, stack)
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever a damaged part makes its parsers raise.
        raise InputError(
            f"{path} is not a readable xlsx workbook ({error}). Save it again as .xlsx, with no password."
        ) from error


def _read(path: Path, options: ReadOptions, stack: ExitStack) -> Table:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > limits.MAX_BYTES:
            raise limits.too_large(str(path), limits.MAX_BYTES, "bytes once uncompressed")
        sheets = (name for name in archive.namelist() if "worksheets/" in name)
        has_formulas = any(_FORMULA.search(archive.read(name)) for name in sheets)

    @cache
    def book(values: bool) -> Any:
        file = stack.enter_context(path.open("rb"))
        return stack.enter_context(closing(openpyxl.load_workbook(file, read_only=True, data_only=values)))

    def rows(name: str) -> Iterator[list[object]]:
        return _rows(book(True)[name], book(False)[name] if has_formulas else None, str(path))

    names = [sheet.title for sheet in book(True).worksheets]
    known_names: dict[str, int] = {}
    if (split := options.split) is None:
        visible = [name for name in names if book(True)[name].sheet_state == "visible"]
        heads = {name: first_rows(filled_rows(rows(name))) for name in visible}
        known_names = {name: find_header(head, options)[1] for name, head in heads.items() if head}
        known = [name for name in known_names if known_names[name]]
        if len(known) > 1:
            raise InputError(
                f"{path} has data on several sheets: {quoted_list(known)}. Choose one with --split NAME."
            )
        split = [*known, *known_names, *names][0]
    elif split not in names:
        raise unknown(f"sheet of {path}", split, names)
    origin = f"{path}, sheet {split!r}" if len(names) > 1 else str(path)
    table = Table(origin, suffix=".xlsx", sheets=list(known_names))
    if len(names) > 1 and not options.split:
        table.remarks.append(f"The sheet is {split!r}, of {quoted_list(names)}. Choose another with --split.")
    return fill_from_grid(table, filled_rows(rows(split)), options)


def _rows(sheet: Any, formulas: Any, origin: str) -> Iterator[list[object]]:
    # The size that a sheet declares is often wrong.
    sheet.reset_dimensions()
    if formulas is not None:
        formulas.reset_dimensions()
    sources = None if formulas is None else formulas.iter_rows()
    cells = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells += len(row)
        if cells > limits.MAX_CELLS:
            raise limits.too_large(origin, limits.MAX_CELLS, "cells")
        if number > _XLSX_ROWS:
            raise limits.too_large(origin, limits.MAX_ROWS, "rows")
        yield list(map(_value, row, row if sources is None else next(sources)))


def _value(cell: Any, source: Any) -> object:
    """Return a cell as its reader sees it. `source` is the same cell with its formula, if it has one."""
    value = cell.value
    if value is None:
        return ErrorCell(source.value) if source.data_type == "f" and cell.data_type == "n" else None
    if cell.data_type == "e":
        return None if value == "#N/A" else ErrorCell(value)
    if isinstance(value, str):
        return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), value) if "_x00" in value else value
    if cell.data_type == "n":
        style = cell.number_format
        # The first section is for positive numbers. A quoted or escaped % is shown, but does not scale.
        if "%" in (section := style.partition(";")[0]):
            shown = Percentage(f"{value * (100 if '%' in _LITERAL.sub('', section) else 1):.12g}%")
            shown.value, shown.style = value, style
            return shown
        if isinstance(value, int) and re.fullmatch("00+", style):
            return f"{value:0{len(style)}d}"
    return value


def write_workbook(table: Table, path: Path) -> None:
    """Write one sheet, in which no text is a formula."""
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
        for number, row in enumerate(table.grid(), 1):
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
