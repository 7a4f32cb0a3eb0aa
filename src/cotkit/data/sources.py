"""Make a table of data that is already in Python: a list, a DataFrame or a Dataset.

Read a Hugging Face data set: from the Hub, from a folder in its layout, or as it is in memory.
"""

import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from cotkit.answers.numerals import values_by_decimal_mark
from cotkit.data.formats import limits
from cotkit.data.formats.cells import Fault, Table, cell_text, is_blank, most, quoted
from cotkit.data.formats.table import quoted_list
from cotkit.data.golds import golds_in
from cotkit.data.options import LoadOptions
from cotkit.data.roles import assign_roles
from cotkit.data.task import PAIR
from cotkit.errors import InputError, unknown

_SAMPLE_ROWS = 100


def object_table(source: object, wanted: LoadOptions) -> Table:
    """Return the table for a list of rows, a DataFrame, a Dataset or a DatasetDict."""
    what = f"A {type(source).__name__}"
    wanted.refuse(f"{what} is not a text file", "encoding")
    if _is_a(source, "datasets", "DatasetDict"):
        return split_table(source, "the data set", wanted)
    wanted.refuse(f"{what} has no splits", "split")
    if _is_a(source, "datasets", "Dataset"):
        return dataset_table(source, "the data set", wanted)
    if _is_a(source, "pandas", "DataFrame"):
        wanted.refuse(f"{what} names its columns", "no_header")
        return _frame_table(source)
    if isinstance(source, Iterable) and not isinstance(source, Mapping | bytes) and not _is_example(source):
        return records_table(Table("the list", unit="item"), enumerate(source, 1), wanted, pairs=True)
    raise InputError(
        f"Cannot make a task of a {type(source).__name__}. Pass a task's name, a path, a Hub id, "
        "a Dataset, a DataFrame or a list of rows."
    )


def records_table(
    table: Table, items: Iterable[tuple[int, Any]], wanted: LoadOptions, pairs: bool = False
) -> Table:
    """Fill `table` with numbered items: questions, records, or lists of cells, perhaps below a header.

    Lists of two texts and perhaps a score are sentence pairs if they read as such, or if `pairs` says so.
    """
    items = iter(items)
    head = list(islice(items, _SAMPLE_ROWS))
    lists = [item for _, item in head if isinstance(item, list | tuple) and item]
    header: Sequence[str] = ()
    if lists and lists[0] is head[0][1] and not wanted.no_header and wanted.known_in(lists[0]):
        header = [cell_text(cell) for cell in head.pop(0)[1]]
    elif lists and _are_pairs(lists, wanted, pairs):
        header = (*PAIR, "score")
    elif lists:
        table.headed, header = False, [f"column {at + 1}" for at in range(max(map(len, lists)))]
    elif any(isinstance(item, Mapping) for _, item in head):
        wanted.refuse(f"The records of {table.origin} name their columns", "no_header")

    for position, (number, item) in enumerate(chain(head, items)):
        if isinstance(item, str) or is_blank(item):
            table.add_record(number, position, {"question": item})
        elif isinstance(item, Mapping) or _is_example(item):
            table.add_record(number, position, {name: _plain(cell) for name, cell in item.items()})
        elif isinstance(item, list | tuple) and len(item) <= len(header):
            table.add_record(number, position, dict(zip(header, map(_plain, item), strict=False)))
        else:
            remedy = 'Give a question as a string, or a record such as {"question": ..., "answer": ...}.'
            problem = item.problem if isinstance(item, Fault) else f"{quoted(item)} is not a row. {remedy}"
            table.add_row(number, position, {}, problem)
    return table


def _frame_table(frame: Any) -> Table:
    table = Table("the DataFrame")
    if len(frame) > limits.MAX_ROWS:
        raise limits.too_large(table.origin, limits.MAX_ROWS, "rows", "Pass a part of it.")
    names = [table.add_column(str(heading)) for heading in frame.columns]
    cells = frame.astype(object).where(frame.notna(), None)
    for position, row in enumerate(cells.itertuples(index=False, name=None)):
        if not all(map(is_blank, row)):
            table.add_row(position + 1, position, dict(zip(names, map(_plain, row), strict=True)))
    return table


def _are_pairs(lists: list[Any], wanted: LoadOptions, assumed: bool) -> bool:
    if wanted.no_header or wanted.input or wanted.redefines or wanted.kind not in (None, "similarity"):
        return False
    if not all(
        len(cells) in (2, 3) and isinstance(cells[0], str) and isinstance(cells[1], str) for cells in lists
    ):
        return False
    scored = (len(cells) == 3 and values_by_decimal_mark(cell_text(cells[2])) for cells in lists)
    # A text with its label or a question with its answer is no pair.
    alike = (
        len(cells) == 2 and all(len(cell.split()) > 2 for cell in cells) and cells[0][-1] == cells[1][-1]
        for cells in lists
    )
    return assumed or bool(wanted.kind) or most(scored) or most(alike)


def _plain(cell: Any) -> object:
    """Turn NumPy's arrays and scalars into Python's."""
    return cell.tolist() if hasattr(cell, "tolist") else cell


def _is_example(item: object) -> bool:
    return _is_a(item, "dspy", "Example")


def _is_a(item: object, module: str, name: str) -> bool:
    # Whoever holds such an object has imported its library, so there is no need to import it here.
    return module in sys.modules and isinstance(item, getattr(sys.modules[module], name))


_PREFERRED_SPLITS = ("test", "validation", "dev")
_SPLIT_SAMPLE_ROWS = 100


def read_hub(name: str, config: str | None, wanted: LoadOptions) -> Table:
    """Return one split of the data set `name` as a table."""
    import datasets

    wanted.refuse(f"The data set {name} is not a text file", "encoding")
    try:
        splits = datasets.load_dataset(name, config)
    except Exception as error:  # It raises unrelated types for the network, the name and the content.
        cause = " ".join(str(error.__cause__ or error).split())[:400].rstrip(".") or type(error).__name__
        raise InputError(
            f"Cannot load the data set {name!r}: {cause}. Check the name and the connection, write "
            f"{name}:CONFIG to choose a configuration, or pass the path of a file."
        ) from error
    return split_table(splits, name, wanted)


def split_table(splits: Any, origin: str, wanted: LoadOptions) -> Table:
    """Return the split that was asked for, or else the first that is meant for scoring and has golds."""
    names = [str(name) for name in splits]
    preferred = [name for word in _PREFERRED_SPLITS for name in sorted(names) if name.startswith(word)]
    ranked = list(dict.fromkeys([*preferred, *names]))
    labelled = (name for name in ranked if _has_golds(splits[name], origin, wanted))
    split = wanted.split or next(labelled, None) or next(iter(ranked), "test")
    if split not in names:
        raise unknown(f"split of {origin}", split, names)
    table = dataset_table(splits[split], origin, wanted)
    if len(names) > 1 and not wanted.split:
        table.remarks.append(f"The split is {split!r}, of {quoted_list(names)}. Choose another with --split.")
    return table


def _has_golds(dataset: Any, origin: str, wanted: LoadOptions) -> bool:
    sample = dataset_table(dataset.select(range(min(len(dataset), _SPLIT_SAMPLE_ROWS))), origin, wanted)
    try:
        golds = assign_roles(sample, wanted).golds.values()
    except InputError:  # It is said again of the split that is chosen.
        return False
    return any(any(golds_in(column, "any")) for column in golds)


def dataset_table(dataset: Any, origin: str, wanted: LoadOptions) -> Table:
    """Return the table for a `datasets.Dataset`, with class labels by their names."""
    import datasets

    wanted.refuse(f"The rows of {origin} name their columns", "no_header")
    if len(dataset) > limits.MAX_ROWS:
        raise limits.too_large(origin, limits.MAX_ROWS, "rows", "Select some of them, and pass that Dataset.")

    def decoded(cell: Any, feature: Any) -> object:
        if cell is None:
            return None
        if isinstance(feature, datasets.ClassLabel):
            return feature.names[cell] if cell >= 0 else None  # A hidden label is stored as -1.
        if isinstance(feature, datasets.Json):
            return feature.decode_example(cell)
        if isinstance(feature, dict):
            return {name: decoded(cell[name], part) for name, part in feature.items()}
        inner = getattr(feature, "feature", None)
        return cell if inner is None else [decoded(part, inner) for part in cell]

    # As Arrow, images and audio stay undecoded.
    batches = dataset.with_format("arrow").iter(batch_size=1000)
    rows: Any = (decoded(row, dataset.features) for batch in batches for row in batch.to_pylist())
    return Table(origin, suffix=".jsonl").add_records(rows)
