"""Choose the reader for a user's file."""

import re
from pathlib import Path

from cotkit.data import limits
from cotkit.data.columns import Columns
from cotkit.data.delimited import read_delimited, read_text
from cotkit.data.json_records import read_json
from cotkit.data.parquet import read_parquet
from cotkit.data.table import Table
from cotkit.data.workbook import read_workbook
from cotkit.errors import InputError

_JSON = (".json", ".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", *_JSON, ".parquet", ".xlsx", ".txt")

# What spreadsheets and editors save in. Given every code page to choose from, chardet misreads short files.
_ENCODINGS = (
    "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1252 cp1250 cp1251 cp932 cp949 gb18030"
)
# A table that was copied out of a chat comes inside a Markdown code block.
_CODE_BLOCK = re.compile(r"\s*```\w*(?=[\r\n])(.*[\r\n])```\s*", re.S)


def read_file(path: Path, columns: Columns, split: str | None) -> Table:
    """Read a file in the format that its suffix names."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"Cannot tell the format of {path}. Save it as one of: {', '.join(SUFFIXES)}.")
    if split is not None and suffix not in (*_JSON, ".xlsx"):
        raise InputError(f"{path} has no splits. Leave out --split.")
    try:
        if path.stat().st_size > limits.MAX_BYTES:
            raise limits.too_large(str(path), limits.MAX_BYTES, "bytes")
        if suffix == ".xlsx":
            return read_workbook(path, columns, split)
        if suffix == ".parquet":
            return read_parquet(path)
        text = _unwrapped(decoded(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not valid {error.encoding}: {error.reason}. Save it again.") from error
    if suffix in _JSON:
        return read_json(text, str(path), columns, split)
    if suffix == ".txt":
        return read_text(text, str(path), columns)
    return read_delimited(text, str(path), suffix, columns)


def decoded(path: Path) -> str:
    import chardet

    content = path.read_bytes()
    encoding = chardet.detect(
        content,
        max_bytes=limits.MAX_BYTES,
        include_encodings=_ENCODINGS.split(),
        no_match_encoding=None,
        compat_names=False,
    )["encoding"]
    if encoding is None:
        raise InputError(
            f"{path} is not text in an encoding that cotkit knows. Save it as UTF-8, or correct its suffix."
        )
    return content.decode(encoding)


def _unwrapped(text: str) -> str:
    """Drop what is no part of the content: padding NULs, the Ctrl-Z that ends a DOS file, a code fence."""
    text = text.replace("\0", "").lstrip("\ufeff").removesuffix("\x1a")
    block = _CODE_BLOCK.fullmatch(text)
    return block[1] if block else text
