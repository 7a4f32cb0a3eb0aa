"""Choose the reader for a user's file."""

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
_ENCODINGS = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1252 cp1250 cp1251 cp932 cp949 gb18030"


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
        text = _text(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    if suffix in _JSON:
        return read_json(text, str(path), columns, split)
    if suffix == ".txt":
        return read_text(text, str(path), columns)
    return read_delimited(text, str(path), suffix, columns)


def _text(path: Path) -> str:
    import chardet

    content = path.read_bytes()
    found = chardet.detect(
        content, max_bytes=len(content) or 1, include_encodings=_ENCODINGS.split(), compat_names=False
    )
    problem = (
        f"{path} is not text in an encoding that cotkit knows. Save it as UTF-8 text, or correct its suffix."
    )
    try:
        text = content.decode(found["encoding"] or "utf-8")
    except UnicodeDecodeError as error:
        raise InputError(problem) from error
    if "\0" in text:
        raise InputError(problem)
    # DOS tools end a file with Ctrl-Z.
    return text.lstrip("\ufeff").removesuffix("\x1a")
