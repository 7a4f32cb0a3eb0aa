"""How much of a user's data is read. Time and memory grow linearly up to these limits."""

from pathlib import Path

from cotkit.errors import InputError

# Bounds the file, what an xlsx or Parquet file inflates to, and the text of all cells together.
MAX_BYTES = 200_000_000
MAX_ROWS = 1_000_000
MAX_COLUMNS = 1_000
MAX_CELLS = 10_000_000
# Below the csv module's own limit, which is one setting for the whole process and so is left alone.
MAX_CELL_CHARS = 100_000
MAX_DEPTH = 20
# How many filled rows may stand above a header.
MAX_TITLE_ROWS = 30


def too_large(place: str, limit: int, unit: str, remedy: str = "Split it into smaller files.") -> InputError:
    """Return the error for data past a limit.

    >>> print(too_large("big.csv", MAX_ROWS, "rows"))
    big.csv is over the limit of 1,000,000 rows. Split it into smaller files.
    """
    return InputError(f"{place} is over the limit of {limit:,} {unit}. {remedy}")


def too_deep(place: str) -> InputError:
    """Return the error for lists or objects nested past `MAX_DEPTH`."""
    return too_large(place, MAX_DEPTH, "levels of nesting", "Flatten it.")


def too_long(place: str) -> InputError:
    """Return the error for a cell past `MAX_CELL_CHARS`."""
    return too_large(place, MAX_CELL_CHARS, "characters a cell", "Shorten it, or close its quotation marks.")


def check_size(path: Path) -> None:
    try:
        with path.open("rb") as file:
            size = file.seek(0, 2)
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
        ) from error
    if size > MAX_BYTES:
        raise too_large(str(path), MAX_BYTES, "bytes")
