"""Make a table of data that is already in Python: a list, a DataFrame or a Dataset."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from cotkit.data import limits
from cotkit.data.cells import cell_text, quoted
from cotkit.data.columns import Columns
from cotkit.data.table import Table, is_blank
from cotkit.errors import InputError, unknown

_PREFERRED_SPLITS = ("test", "validation", "dev")
_PAIR = ("sentence1", "sentence2", "score")


def object_table(source: object, columns: Columns, split: str | None) -> Table:
    """Return the table for a list of rows, a DataFrame, a Dataset or a DatasetDict."""
    if _is_a(source, "datasets", "DatasetDict"):
        return dataset_table(choose_split(source, "the data set", split), "the data set")
    if split is not None:
        raise InputError(f"A {type(source).__name__} has no splits. Leave out `split`.")
    if _is_a(source, "datasets", "Dataset"):
        return dataset_table(source, "the data set")
    if _is_a(source, "pandas", "DataFrame"):
        return _frame_table(source)
    if isinstance(source, Iterable) and not isinstance(source, Mapping | bytes) and not _is_example(source):
        return records_table(Table("the list", unit="item"), enumerate(source, 1), columns)
    raise InputError(
        f"Cannot make a task of a {type(source).__name__}. Pass a task's name, a path, a Hub id, "
        "a Dataset, a DataFrame or a list of rows."
    )


def records_table(table: Table, items: Iterable[tuple[int, Any]], columns: Columns) -> Table:
    """Fill `table` with numbered items: questions, records, sentence pairs, or lists below a header."""

    def records() -> Iterator[tuple[int, Mapping[Any, object]]]:
        header: Sequence[object] = ()
        for position, (number, item) in enumerate(items):
            cells = list(item) if isinstance(item, list | tuple) else None
            if isinstance(item, str) or is_blank(item) or cells == []:
                yield number, {"question": item or None}
            elif isinstance(item, Mapping) or _is_example(item):
                yield number, {key: _plain(cell) for key, cell in item.items()}
            elif cells and position == 0 and columns.roles_in(cells):
                header = [cell_text(cell) for cell in cells]
            elif cells and (len(cells) <= len(header) or (not header and _is_pair(cells))):
                yield number, dict(zip(header or _PAIR, map(_plain, cells), strict=False))
            else:
                raise InputError(
                    f"{table.origin}, {table.unit} {number}: {quoted(item)} is not a row. Give a question as "
                    'a string, a record such as {"question": ..., "answer": ...}, or a pair of sentences.'
                )

    return table.add_records(records())


def choose_split(splits: Any, origin: str, split: str | None) -> Any:
    """Return the split that was asked for, or else the one that is meant for scoring."""
    names = [str(name) for name in splits]
    if split is None:
        split = next((name for name in _PREFERRED_SPLITS if name in names), names[0] if names else "test")
    if split not in names:
        raise unknown(f"split of {origin}", split, names)
    return splits[split]


def dataset_table(dataset: Any, origin: str) -> Table:
    """Return the table for a `datasets.Dataset`, with class labels by their names."""
    if len(dataset) > limits.MAX_ROWS:
        raise limits.too_large(origin, limits.MAX_ROWS, "rows", "Select some of them, and pass that Dataset.")
    classes = {
        name: dict(enumerate(feature.names))
        for name, feature in dataset.features.items()
        if hasattr(feature, "names")
    }

    def records() -> Iterator[dict[str, object]]:
        # As Arrow, images and audio stay undecoded.
        for batch in dataset.with_format("arrow").iter(batch_size=1000):
            for row in batch.to_pylist():
                # A hidden label is stored as -1.
                yield row | {name: labels.get(row[name]) for name, labels in classes.items()}

    return Table(origin, suffix=".jsonl").add_records(enumerate(records(), 1))


def _frame_table(frame: Any) -> Table:
    table = Table("the DataFrame")
    if len(frame) > limits.MAX_ROWS:
        raise limits.too_large(table.origin, limits.MAX_ROWS, "rows", "Pass a part of it.")
    names = [table.add_column(str(heading)) for heading in frame.columns]
    cells = frame.astype(object).where(frame.notna(), None)
    for number, row in enumerate(cells.itertuples(index=False, name=None), 1):
        if not all(map(is_blank, row)):
            table.add_row(number, dict(zip(names, map(_plain, row), strict=True)))
    return table


def _is_pair(cells: list[object]) -> bool:
    return len(cells) in (2, 3) and all(isinstance(cell, str) for cell in cells[:2])


def _plain(cell: Any) -> object:
    """Turn NumPy's arrays and scalars into Python's."""
    return cell.tolist() if hasattr(cell, "tolist") else cell


def _is_example(item: object) -> bool:
    return _is_a(item, "dspy", "Example")


def _is_a(item: object, module: str, name: str) -> bool:
    # Whoever holds such an object has imported its library, so there is no need to import it here.
    return module in sys.modules and isinstance(item, getattr(sys.modules[module], name))
