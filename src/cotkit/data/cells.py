"""The text of a cell as an example holds it: the same however the file was saved."""

import json
import re
import reprlib
import unicodedata
from datetime import datetime, time

from cotkit.data.table import Table, is_blank

_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff\xad\ud800-\udfff]")
_FIXED_SPACE = re.compile("[\xa0\u2007\u2009\u202f]")
_TERMINAL_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_LINE_END = re.compile("\r\r\n|\r\n|\r")

_SHORT = reprlib.Repr()
_SHORT.maxstring = 60


class Unusable(str):
    """A spreadsheet cell that has no value: an error such as #DIV/0!, or a formula never calculated."""


def cell_text(cell: object) -> str:
    """Return a cell as tidy text, which is empty for a blank cell.

    >>> [cell_text(cell) for cell in (" 007\xa0", 18.0, None, True)]
    ['007', '18', '', 'True']
    """
    if isinstance(cell, str):
        if not cell.isascii():
            cell = unicodedata.normalize("NFC", _FIXED_SPACE.sub(" ", _INVISIBLE.sub("", cell)))
        if not cell.isprintable():
            cell = _LINE_END.sub("\n", _TERMINAL_COLOUR.sub("", cell.replace("\0", "")))
        return cell.strip()
    if is_blank(cell):
        return ""
    if isinstance(cell, float):
        return repr(float(cell)).removesuffix(".0")
    if isinstance(cell, bytes):
        return cell_text(cell.decode(errors="replace"))
    if isinstance(cell, datetime) and cell.time() == time():
        return cell.date().isoformat()
    if isinstance(cell, dict | list | tuple):
        return json.dumps(cell, ensure_ascii=False, default=str, skipkeys=True)
    return str(cell)


def column_texts(table: Table, column: str) -> list[str]:
    """Return the text of each row's cell in `column`, which must hold one value each."""
    texts = []
    for position, row in enumerate(table.rows):
        cell = row.get(column)
        if isinstance(cell, list | tuple) and len(cell) <= 1:
            cell = cell[0] if cell else None
        if isinstance(cell, dict | list | tuple):
            problem = f"{quoted(cell)} is not one value. Flatten it, or name another column with --column."
            raise table.error(position, column, problem)
        if isinstance(cell, Unusable):
            problem = f"{quoted(cell)} has no value. Recalculate the workbook and save it, or clear the cell."
            raise table.error(position, column, problem)
        texts.append(cell_text(cell))
    return texts


def quoted(cell: object) -> str:
    """Return a cell for a message: quoted, escaped and short."""
    return _SHORT.repr(str(cell) if isinstance(cell, str) else cell)
