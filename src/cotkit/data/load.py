"""Load a task from whatever names it: a built-in name, a path, a Hub id or data in memory."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from cotkit.answers import KINDS
from cotkit.answers.types import Label
from cotkit.data.benchmarks import TASKS, load_builtin
from cotkit.data.examples import table_task
from cotkit.data.formats import FORMATS, limits, read_file
from cotkit.data.formats.cells import from_numpy, is_blank, is_instance, quoted_list
from cotkit.data.formats.header import fill_from_records
from cotkit.data.formats.table import LONE_COLUMN, Table
from cotkit.data.golds import golds_in
from cotkit.data.labels import read_labels
from cotkit.data.options import LoadOptions, column_names
from cotkit.data.roles import assign_roles
from cotkit.data.task import Task, as_signature, instruction_of
from cotkit.errors import InputError, unknown

if TYPE_CHECKING:
    import dspy

_HUB_ID = re.compile(r"(?P<name>\w[\w.-]*/\w[\w.-]*)(?::(?P<config>[^/]+))?")
_FILE_SUFFIXES = (*FORMATS, ".xls", ".ods", ".gz", ".zip", ".toml", ".yaml", ".md")

_PREFERRED_SPLITS = ("test", "validation", "dev")
_SAMPLE_ROWS = 100


def load_task(
    source: object,
    *,
    data_dir: str | os.PathLike[str] | None = None,
    kind: str | None = None,
    columns: Mapping[str, str] | None = None,
    split: str | None = None,
    instruction: str | None = None,
    input: Sequence[str] | None = None,
    choices: Sequence[str] | os.PathLike[str] | None = None,
    allow_none: bool = False,
    multiple: bool = False,
    signature: type[dspy.Signature] | str | None = None,
    no_header: bool = False,
    encoding: str | None = None,
) -> Task:
    """Return the task in `source`. A row that cannot be used is logged as a warning, and left.

    Args:
        source: A name from `TASKS`, a path, a Hub id (`owner/name` or `owner/name:config`), a Dataset,
            a DataFrame, a Task, or a list of questions, records, examples or sentence pairs.
        data_dir: A folder that holds benchmarks as `<task>/<file>`, in place of a download.
        kind: number, choice, yes_no, text or similarity. By default two sentence columns mean similarity,
            options mean choice, and else most of the golds decide. If they cannot, each reply tells its own.
        columns: The column for each role or field whose name is not a usual one: `{"question": "Frage"}`.
        split: A split of a benchmark or a Hub data set, a workbook's sheet, or a dotted path in JSON.
        instruction: What to do with each row. Pairs are then a task like any other, not one of similarity.
        input: The columns that the model sees, by name, dotted path or position from 1.
        choices: The labels to choose among, or a file that lists them.
        allow_none: A row may have none of the `choices`.
        multiple: A row has a list of the `choices`, which may be empty.
        signature: A DSPy signature or its string. Columns go to its fields by name.
        no_header: The first row is data.
        encoding: The text's encoding. By default it is told from the content.

    Raises:
        InputError: The source is missing or malformed, or an argument does not apply to it. The message
            names the place and the remedy.

    >>> task = load_task([{"Problem": "What is 600 + 400?", "Label": "1,000"}])
    >>> task.kind, task.examples[0].answer
    ('number', 1000)
    """
    if (allow_none or multiple) and not choices:
        flag, declared_as = (
            ("multiple", "list[Literal[...]]") if multiple else ("allow-none", "Literal[...] | None")
        )
        raise InputError(
            f"--{flag} needs --choices. Give the labels, or in a signature write {declared_as} in its place."
        )
    labels = replace(read_labels(choices), allow_none=allow_none, multiple=multiple) if choices else None
    declared = as_signature(signature) if signature else None
    options = LoadOptions(
        kind=_known_kind(kind),
        columns={_role(role, declared): str(name) for role, name in (columns or {}).items()},
        split=split,
        instruction=(instruction or "").strip() or None,
        input=column_names(input),
        labels=labels,
        signature=labels.given_to(declared) if labels and declared else declared,
        no_header=no_header,
        encoding=encoding,
    )
    if isinstance(source, Task):
        options.refuse(f"The task {source.name} is already loaded", "split")
        return _with_options(source, options)
    if not isinstance(source, str | os.PathLike):
        return table_task("data", object_table(source, options), options)

    name = os.fspath(source)
    path = Path(os.path.expanduser(name))  # noqa: PTH111  (Path.expanduser raises for an unknown user)
    if name.strip().lower() in TASKS:
        folder = None if data_dir is None else Path(data_dir).expanduser()
        return _with_options(load_builtin(name.strip().lower(), split, folder), replace(options, split=None))
    # Unlike Path's methods, these do not raise for a name that is too long or may not be searched.
    if os.path.isfile(path):  # noqa: PTH113
        return table_task(path.stem, read_file(path, options), options)
    if name and os.path.isdir(path):  # noqa: PTH112
        return table_task(path.resolve().name, read_hub(str(path.resolve()), None, options), options)

    hub_id = _HUB_ID.fullmatch(name) if isinstance(source, str) else None
    looks_like_file = name.lower().endswith(_FILE_SUFFIXES)
    if hub_id and not looks_like_file and not os.path.isdir(path.parent):  # noqa: PTH112
        return table_task(name, read_hub(hub_id["name"], hub_id["config"], options), options)
    if looks_like_file or len(path.parts) > 1:
        raise InputError(f"There is no file {name}. Check the path; a relative one starts from {Path.cwd()}.")
    raise unknown("task", name, TASKS)


def _known_kind(kind: str | None) -> str | None:
    known = [*KINDS, "similarity"]
    name = kind and re.sub("[-/]", "_", kind.lower())
    if kind is not None and name not in known:
        raise unknown("kind", kind, known)
    return name


def _role(role: str, signature: type[dspy.Signature] | None) -> str:
    return role.strip() if signature and role.strip() in signature.fields else role.strip().lower()


def _with_options(task: Task, options: LoadOptions) -> Task:
    """Apply the arguments to a task that is built in, or was loaded before."""
    options.refuse(f"The task {task.name} is not a file", "no_header", "encoding")
    if options.kind == task.kind and not (options.columns or options.input):
        options = replace(options, kind=None)
    if not options.given:
        return task
    if task.table is not None:
        return table_task(task.name, task.table, replace(task.options, **options.given))
    if not options.signature:
        options.refuse(f"The task {task.name} has no columns to choose from", "columns")
    if options.kind not in (None, task.kind):
        raise InputError(
            f"The task {task.name} is of the kind {task.kind}, not {options.kind}. Leave out --kind."
        )
    if not (options.labels or options.signature):
        output, *others = task.outputs.values()
        if others or output.optional or output.is_compound:
            options = replace(options, signature=task.signature)
        elif isinstance(output, Label):
            options = replace(options, kind=None, labels=read_labels(get_args(output.annotation)))
        else:
            options = replace(options, kind=task.kind)
        if not options.input:
            return replace(task, signature=task.signature.with_instructions(options.instruction))
        options = replace(options, instruction=options.instruction or instruction_of(task.signature))

    def reread(examples: list[dspy.Example]) -> Task:
        table = Table(f"the task {task.name}").add_records(map(dict, examples))
        return table_task(task.name, table, options)

    test, train = reread(task.examples), reread(task.train).examples if task.train else []
    return replace(
        task, signature=test.signature, examples=test.examples, train=train, understood=test.understood
    )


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
