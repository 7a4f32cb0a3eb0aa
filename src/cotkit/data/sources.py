"""Make a table of data that is no file: a list, a DataFrame, or a Hugging Face data set."""

from collections.abc import Iterable, Mapping
from typing import Any

from cotkit.data.formats import limits
from cotkit.data.formats.cells import from_numpy, is_blank, is_instance, quoted_list
from cotkit.data.formats.header import fill_from_records
from cotkit.data.formats.table import LONE_COLUMN, Table
from cotkit.data.golds import golds_in
from cotkit.data.options import LoadOptions
from cotkit.data.roles import assign_roles
from cotkit.errors import InputError, unknown

_PREFERRED_SPLITS = ("test", "validation", "dev")
_SAMPLE_ROWS = 100


ObjectTable = Table


def object_table(source: object, options: LoadOptions) -> Table:
    """Return the table for a list of rows, a DataFrame, a Series, a Dataset or a DatasetDict."""
    what = f"A {type(source).__name__}"
    options.refuse(f"{what} is not a text file", "encoding")
    if is_instance(source, "datasets", "DatasetDict"):
        return _split_table(source, "the data set", options)
    options.refuse(f"{what} has no splits", "split")
    if is_instance(source, "datasets", "Dataset"):
        return _dataset_table(source, "the data set", options)
    if is_instance(source, "pandas", "DataFrame"):
        options.refuse(f"{what} names its columns", "no_header")
        return _frame_table(source)
    if is_instance(source, "pandas", "Series"):
        return _series_table(source, options)
    is_one_row = isinstance(source, Mapping | bytes) or is_instance(source, "dspy", "Example")
    if isinstance(source, Iterable) and not is_one_row:
        table = Table("the list", unit="item")
        return fill_from_records(table, enumerate(source, 1), options, in_memory=True)
    raise InputError(
        f"Cannot make a task of a {type(source).__name__}. Pass a task's name, a path, a Hub id, "
        "a Dataset, a DataFrame or a list of rows."
    )


def _series_table(series: Any, options: LoadOptions) -> Table:
    """Whatever a Series of texts is called, it is the input."""
    name = LONE_COLUMN if series.name is None else series.name
    table = Table("the Series", unit="item", frame=series.to_frame(name))
    cells = series.astype(object).where(series.notna(), None)
    fill_from_records(table, enumerate(cells, 1), options, in_memory=True)
    if list(table.header) == [LONE_COLUMN]:
        table.header[LONE_COLUMN] = str(name)
    return table


def _frame_table(frame: Any) -> Table:
    table = Table("the DataFrame", frame=frame)
    if len(frame) > limits.MAX_ROWS:
        raise limits.too_large(table.origin, limits.MAX_ROWS, "rows", "Pass a part of it.")
    names = [table.add_column(str(heading)) for heading in frame.columns]
    cells = frame.astype(object).where(frame.notna(), None)
    for position, row in enumerate(cells.itertuples(index=False, name=None)):
        if not all(map(is_blank, row)):
            table.add_row(position + 1, position, dict(zip(names, map(from_numpy, row), strict=True)))
    table.length = len(frame)
    return table


def read_hub(name: str, config: str | None, options: LoadOptions) -> Table:
    """Return one split of a data set. All of it is downloaded, and the limits then apply to that split."""
    import datasets

    options.refuse(f"The data set {name} is not a text file", "encoding")
    try:
        splits = datasets.load_dataset(name, config)
    except Exception as error:  # It raises unrelated types for the network, the name and the content.
        cause = " ".join(str(error.__cause__ or error).split())[:400].rstrip(".") or type(error).__name__
        raise InputError(
            f"Cannot load the data set {name!r}: {cause}. Check the name and the connection, write "
            f"{name}:CONFIG to choose a configuration, or pass the path of a file."
        ) from error
    return _split_table(splits, name, options)


def _split_table(splits: Any, origin: str, options: LoadOptions) -> Table:
    """Return the split that was asked for, or else the first that is meant for scoring and has golds."""
    names = [str(name) for name in splits]
    preferred = [name for word in _PREFERRED_SPLITS for name in sorted(names) if name.startswith(word)]
    ranked = list(dict.fromkeys([*preferred, *names]))
    labelled = (name for name in ranked if _has_golds(splits[name], origin, options))
    split = options.split or next(labelled, None) or next(iter(ranked), "test")
    if split not in names:
        raise unknown(f"split of {origin}", split, names)
    table = _dataset_table(splits[split], origin, options)
    if len(names) > 1 and not options.split:
        table.remarks.append(f"The split is {split!r}, of {quoted_list(names)}. Choose another with --split.")
    return table


def _has_golds(dataset: Any, origin: str, options: LoadOptions) -> bool:
    sample = _dataset_table(dataset.select(range(min(len(dataset), _SAMPLE_ROWS))), origin, options)
    try:
        golds = assign_roles(sample, options).golds.values()
    except InputError:  # It is said again of the split that is chosen.
        return False
    return any(any(golds_in(column)) for column in golds)


def _dataset_table(dataset: Any, origin: str, options: LoadOptions) -> Table:
    """Return the table for a `datasets.Dataset`, with class labels by their names."""
    import datasets

    options.refuse(f"The rows of {origin} name their columns", "no_header")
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
