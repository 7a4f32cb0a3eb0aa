"""Parquet, which is only read."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cotkit.data.formats import limits
from cotkit.data.formats.header import ReadOptions
from cotkit.data.formats.table import Table
from cotkit.errors import InputError


def read_parquet(path: Path, options: ReadOptions) -> Table:
    """Read a Parquet file, unless it would inflate past the limits."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as file:
            metadata = pq.read_metadata(file)
            _check_size(metadata, str(path))
            # Repeated text is stored once. It stays so until each cell has been measured in its turn.
            leaves = [metadata.schema.column(at).path for at in range(metadata.num_columns)]
            rows = _rows(pq.ParquetFile(file, read_dictionary=leaves))
            return Table(str(path), suffix=".jsonl").add_records(rows)
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{path} is not a readable Parquet file ({error}). Export it again.") from error


def _check_size(metadata: Any, origin: str) -> None:
    if metadata.num_rows > limits.MAX_ROWS:
        raise limits.too_large(origin, limits.MAX_ROWS, "rows")
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
    if sum(chunk.total_uncompressed_size for chunk in chunks) > limits.MAX_BYTES:
        raise limits.too_large(origin, limits.MAX_BYTES, "bytes once uncompressed")
    if sum(chunk.num_values for chunk in chunks) > limits.MAX_CELLS:
        raise limits.too_large(origin, limits.MAX_CELLS, "cells")


def _rows(file: Any) -> Iterator[dict[str, object]]:
    for group in range(file.num_row_groups):
        cells = file.read_row_group(group)
        names = cells.column_names
        for row in zip(*cells.columns, strict=True):
            yield {name: cell.as_py() for name, cell in zip(names, row, strict=True)}
