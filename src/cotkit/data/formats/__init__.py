"""Read and write users' files. A new format is a file in this folder, and an entry in `FORMATS`."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from cotkit.data.formats import limits
from cotkit.data.formats.delimited import in_dialect_of, read_delimited, read_txt, write_delimited
from cotkit.data.formats.encoding import decode_file, unwrapped
from cotkit.data.formats.excel import read_workbook, write_workbook
from cotkit.data.formats.header import ReadOptions
from cotkit.data.formats.json_files import read_json, write_jsonl
from cotkit.data.formats.parquet import read_parquet
from cotkit.data.formats.table import Table
from cotkit.errors import InputError
from cotkit.files import atomic_write


class Format(NamedTuple):
    """How files with one suffix are read and, perhaps, written."""

    read: Callable[[Path, ReadOptions], Table]  # Its table's `suffix` names a format that can be written.
    write: Callable[[Table, Path], None] | None = None
    is_binary: bool = False  # If so, --encoding is refused.
    has_splits: bool = False  # Whether a file can hold several tables, for --split to choose among.
    names_columns: bool = False  # If so, no row is a header, and --no-header is refused.


def _text_reader(parse: Callable[[str, Path, ReadOptions], Table]) -> Callable[[Path, ReadOptions], Table]:
    """Return a reader of files for a parser of their text."""

    def read(path: Path, options: ReadOptions) -> Table:
        text, encoding = decode_file(path, options.encoding)
        text = unwrapped(text)
        table = parse(text, path, options)
        if not (options.encoding or text.isascii() or encoding.startswith("utf")):
            remark = f"The text is read as {encoding}. If its letters come out wrong, pass --encoding."
            table.remarks.insert(0, remark)
        return table

    return read


FORMATS = {
    ".csv": Format(_text_reader(read_delimited), write_delimited),
    ".tsv": Format(_text_reader(read_delimited), write_delimited),
    ".json": Format(_text_reader(read_json), has_splits=True),
    ".jsonl": Format(_text_reader(read_json), write_jsonl, has_splits=True),
    ".ndjson": Format(_text_reader(read_json), has_splits=True),
    ".parquet": Format(read_parquet, is_binary=True, names_columns=True),
    ".xlsx": Format(read_workbook, write_workbook, is_binary=True, has_splits=True),
    ".txt": Format(_text_reader(read_txt)),
}


def read_file(path: Path, options: ReadOptions) -> Table:
    """Read a file in the format that its suffix names."""
    file_format = FORMATS.get(path.suffix.lower())
    if file_format is None:
        raise InputError(f"Cannot tell the format of {path}. Save it as one of: {', '.join(FORMATS)}.")
    if not file_format.has_splits:
        options.refuse(f"{path} has no splits", "split")
    if file_format.is_binary:
        options.refuse(f"{path} is not a text file", "encoding")
        limits.check_size(path)
    if file_format.names_columns:
        options.refuse(f"{path} names its columns", "no_header")
    return file_format.read(path, options)


def write_table(
    table: Table, path: Path, *, computed: Collection[str] = (), source: Table | None = None
) -> None:
    """Write a table in the format that the suffix names. The file is replaced whole or not at all.

    A CSV file takes the separator of `source`, and its `computed` columns take that source's decimal mark.
    By default the table is its own source.
    """
    suffix = path.suffix.lower()
    writers = {name: each.write for name, each in FORMATS.items() if each.write}
    if suffix not in writers:
        raise InputError(f"Cannot write answers to {path}. End its name with one of: {', '.join(writers)}.")
    if suffix == ".csv":
        table = in_dialect_of(source or table, table, computed)
    try:
        with atomic_write(path) as draft:
            writers[suffix](table, draft)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Close it if another program has it open, "
            "free some space, or choose another place."
        ) from error
