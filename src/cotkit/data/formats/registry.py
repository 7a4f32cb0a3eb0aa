"""Choose the reader for a user's file."""

import re
from pathlib import Path

from cotkit.data.formats.cells import Table
from cotkit.data.formats.delimited import read_delimited, read_txt
from cotkit.data.formats.encoding import decode_file
from cotkit.data.formats.excel import read_workbook
from cotkit.data.formats.json_files import read_json
from cotkit.data.formats.limits import check_size
from cotkit.data.formats.parquet import read_parquet
from cotkit.data.options import LoadOptions
from cotkit.errors import InputError

_JSON = (".json", ".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", *_JSON, ".parquet", ".xlsx", ".txt")

# A table that was copied out of a chat comes inside a Markdown code block.
_CODE_BLOCK = re.compile(r"\s*```\w*(?=[\r\n])(.*[\r\n])```\s*", re.S)


def read_file(path: Path, wanted: LoadOptions) -> Table:
    """Read a file in the format that its suffix names."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"Cannot tell the format of {path}. Save it as one of: {', '.join(SUFFIXES)}.")
    if suffix not in (*_JSON, ".xlsx"):
        wanted.refuse(f"{path} has no splits", "split")
    if suffix in (".xlsx", ".parquet"):
        wanted.refuse(f"{path} is not a text file", "encoding")
        check_size(path)
        return read_workbook(path, wanted) if suffix == ".xlsx" else read_parquet(path, wanted)
    text, encoding = decode_file(path, wanted.encoding)
    text = unwrapped(text)
    if suffix in _JSON:
        table = read_json(text, str(path), wanted)
    elif suffix == ".txt":
        table = read_txt(text, str(path), wanted)
    else:
        table = read_delimited(text, str(path), suffix, wanted)
    if not (wanted.encoding or text.isascii() or encoding.startswith("utf")):
        table.remarks.insert(
            0, f"The text is read as {encoding}. If its letters come out wrong, pass --encoding."
        )
    return table


def unwrapped(text: str) -> str:
    """Drop what is no part of the content: padding NULs, the Ctrl-Z that ends a DOS file, a code fence."""
    text = text.replace("\0", "").lstrip("\ufeff").removesuffix("\x1a")
    block = _CODE_BLOCK.fullmatch(text)
    return block[1] if block else text
