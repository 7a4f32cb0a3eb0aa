"""Choose the reader for a user's file."""

import re
from pathlib import Path

from cotkit.data import limits
from cotkit.data.delimited import read_delimited, read_text
from cotkit.data.json_records import read_json
from cotkit.data.parquet import read_parquet
from cotkit.data.table import Table
from cotkit.data.wanted import Wanted
from cotkit.data.workbook import read_workbook
from cotkit.errors import InputError

_JSON = (".json", ".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", *_JSON, ".parquet", ".xlsx", ".txt")

# A table that was copied out of a chat comes inside a Markdown code block.
_CODE_BLOCK = re.compile(r"\s*```\w*(?=[\r\n])(.*[\r\n])```\s*", re.S)
_NAME_IT = "name its encoding, as in --encoding utf-8 (for text with colour codes) or --encoding mac_roman"


def read_file(path: Path, wanted: Wanted) -> Table:
    """Read a file in the format that its suffix names."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"Cannot tell the format of {path}. Save it as one of: {', '.join(SUFFIXES)}.")
    if suffix not in (*_JSON, ".xlsx"):
        wanted.refuse(f"{path} has no splits", "split")
    if suffix in (".xlsx", ".parquet"):
        wanted.refuse(f"{path} is not a text file", "encoding")
        _check_size(path)
        return read_workbook(path, wanted) if suffix == ".xlsx" else read_parquet(path, wanted)
    text, encoding = _decode(path, wanted.encoding)
    text = _unwrapped(text)
    if suffix in _JSON:
        table = read_json(text, str(path), wanted)
    elif suffix == ".txt":
        table = read_text(text, str(path), wanted)
    else:
        table = read_delimited(text, str(path), suffix, wanted)
    if not (wanted.encoding or text.isascii() or encoding.startswith("utf")):
        table.remarks.insert(
            0, f"The text is read as {encoding}. If its letters come out wrong, pass --encoding."
        )
    return table


def decoded(path: Path) -> str:
    """Return the text of a file, in whichever encoding it was saved."""
    return _decode(path, None)[0]


def _decode(path: Path, encoding: str | None) -> tuple[str, str]:
    import chardet

    _check_size(path)
    content = path.read_bytes()
    # Given every code page to choose from, chardet misreads the £ and ½ of short files.
    encoding = (
        encoding
        or chardet.detect(
            content,
            encoding_era=chardet.EncodingEra.MODERN_WEB,
            exclude_encodings=["koi8-r", "koi8-u"],
            prefer_superset=True,
            max_bytes=limits.MAX_BYTES,
            no_match_encoding=None,
            compat_names=False,
        )["encoding"]
    )
    if encoding is None:
        raise InputError(
            f"{path} is not text in an encoding that cotkit can tell. Correct its suffix, or {_NAME_IT}."
        )
    try:
        return content.decode(encoding), encoding
    except LookupError as error:
        raise InputError(
            f"Unknown encoding {encoding!r}. Give one such as utf-8, cp1254 or mac_roman."
        ) from error
    except ValueError as error:
        cause = getattr(error, "reason", error)
        raise InputError(f"{path} is not valid {encoding}: {cause}. Save it again, or {_NAME_IT}.") from error


def _check_size(path: Path) -> None:
    try:
        with path.open("rb") as file:
            size = file.seek(0, 2)
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
        ) from error
    if size > limits.MAX_BYTES:
        raise limits.too_large(str(path), limits.MAX_BYTES, "bytes")


def _unwrapped(text: str) -> str:
    """Drop what is no part of the content: padding NULs, the Ctrl-Z that ends a DOS file, a code fence."""
    text = text.replace("\0", "").lstrip("\ufeff").removesuffix("\x1a")
    block = _CODE_BLOCK.fullmatch(text)
    return block[1] if block else text
