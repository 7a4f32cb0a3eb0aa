"""Read a Hugging Face data set: from the Hub, from a folder in its layout, or as it is in memory."""

from typing import Any

from cotkit.data import limits
from cotkit.data.columns import listing
from cotkit.data.golds import golds_in
from cotkit.data.roles import assign_roles
from cotkit.data.table import Table
from cotkit.data.wanted import Wanted
from cotkit.errors import InputError, unknown

_PREFERRED_SPLITS = ("test", "validation", "dev")
_SAMPLE_ROWS = 100


def read_hub(name: str, config: str | None, wanted: Wanted) -> Table:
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


def split_table(splits: Any, origin: str, wanted: Wanted) -> Table:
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
        table.remarks.append(f"The split is {split!r}, of {listing(names)}. Choose another with --split.")
    return table


def _has_golds(dataset: Any, origin: str, wanted: Wanted) -> bool:
    sample = dataset_table(dataset.select(range(min(len(dataset), _SAMPLE_ROWS))), origin, wanted)
    try:
        golds = assign_roles(sample, wanted).golds.values()
    except InputError:  # It is said again of the split that is chosen.
        return False
    return any(any(golds_in(column, "any")) for column in golds)


def dataset_table(dataset: Any, origin: str, wanted: Wanted) -> Table:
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
