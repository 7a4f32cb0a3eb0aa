"""Read an xlsx workbook."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from typing import Any

from cotkit.data.formats import limits
from cotkit.data.formats.cells import ErrorCell, Percentage, Table
from cotkit.data.formats.header import fill_table, filled_rows, find_header, first_rows
from cotkit.data.formats.table import quoted_list
from cotkit.data.options import LoadOptions
from cotkit.errors import InputError, unknown

_EXCEL_ROWS = 1_048_576
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')
# How a workbook stores control characters, such as the carriage return of a line end.
_ESCAPED = re.compile("_x(00[01][0-9A-F])_")


def read_workbook(path: Path, wanted: LoadOptions) -> Table:
    """Read the sheet that was asked for, or else the one with a header that we know."""
    try:
        with warnings.catch_warnings(), ExitStack() as stack:
            # openpyxl warns of styles and extensions that it drops. We read only values.
            warnings.simplefilter("ignore")
            return _read(path, wanted, stack)
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever a damaged part makes its parsers raise.
        raise InputError(
            f"{path} is not a readable xlsx workbook ({error}). Save it again as .xlsx, with no password."
        ) from error


def _read(path: Path, wanted: LoadOptions, stack: ExitStack) -> Table:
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
    roles: dict[str, int] = {}
    if (split := wanted.split) is None:
        visible = [name for name in names if book(True)[name].sheet_state == "visible"]
        heads = {name: first_rows(filled_rows(rows(name))) for name in visible}
        roles = {name: find_header(head, wanted)[1] for name, head in heads.items() if head}
        known = [name for name in roles if roles[name]]
        if len(known) > 1:
            raise InputError(
                f"{path} has data on several sheets: {quoted_list(known)}. Choose one with --split NAME."
            )
        split = [*known, *roles, *names][0]
    elif split not in names:
        raise unknown(f"sheet of {path}", split, names)
    origin = f"{path}, sheet {split!r}" if len(names) > 1 else str(path)
    table = Table(origin, suffix=".xlsx", sheets=list(roles))
    if len(names) > 1 and not wanted.split:
        table.remarks.append(f"The sheet is {split!r}, of {quoted_list(names)}. Choose another with --split.")
    return fill_table(table, filled_rows(rows(split)), wanted)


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
        if number > _EXCEL_ROWS:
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
