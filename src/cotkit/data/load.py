"""Load a task from whatever names it: a built-in name, a path, a Hub id or data in memory."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import cast

from cotkit.answers import KINDS
from cotkit.data.benchmarks import load_builtin
from cotkit.data.catalog import TASKS, TaskKind
from cotkit.data.columns import Columns
from cotkit.data.examples import table_task
from cotkit.data.files import SUFFIXES, read_file
from cotkit.data.hub import read_hub
from cotkit.data.objects import object_table
from cotkit.data.task import Task
from cotkit.errors import InputError, unknown

_HUB_ID = re.compile(r"(?P<name>\w[\w.-]*/\w[\w.-]*)(?::(?P<config>[^/]+))?")
_FILE_SUFFIXES = (*SUFFIXES, ".xls", ".ods", ".gz", ".zip", ".toml", ".yaml", ".md")


def load_task(
    source: object,
    *,
    data_dir: str | os.PathLike[str] | None = None,
    kind: str | None = None,
    columns: Mapping[str, str] | None = None,
    split: str | None = None,
) -> Task:
    """Return the examples in `source`, every row and in order.

    Args:
        source: A name from `TASKS`, a path, a Hub id (`owner/name` or `owner/name:config`), a Dataset,
            a DataFrame, a Task, or a list of questions, records, examples or sentence pairs.
        data_dir: A folder that holds benchmarks as `<task>/<file>`, in place of a download.
        kind: number, choice, yes_no, text or similarity. By default it is inferred.
        columns: The column for each role whose name is not a usual one, as in `{"question": "Frage"}`.
        split: A split of a benchmark or a Hub data set, a workbook's sheet, or a list in a JSON object.

    Raises:
        InputError: The source is missing or malformed. The message names the place and the remedy.

    >>> task = load_task([{"Problem": "What is 600 + 400?", "Label": "1,000"}])
    >>> task.kind, task.examples[0].answer
    ('number', 1000)
    """
    wanted, finder = _known_kind(kind), Columns(columns)
    if isinstance(source, Task):
        if split is not None:
            raise InputError(f"The task {source.name} is already loaded. Pass `split` with its name instead.")
        return _as_asked(source, wanted, finder)
    if not isinstance(source, str | os.PathLike):
        return table_task("data", object_table(source, finder, split), wanted, finder)

    name = os.fspath(source)
    path = Path(os.path.expanduser(name))  # noqa: PTH111  (Path.expanduser raises for an unknown user)
    if name.strip().lower() in TASKS:
        folder = None if data_dir is None else Path(data_dir).expanduser()
        return _as_asked(load_builtin(name.strip().lower(), split, folder), wanted, finder)
    # Unlike Path's methods, these do not raise for a name that is too long or may not be searched.
    if os.path.isfile(path):  # noqa: PTH113
        return table_task(path.stem, read_file(path, finder, split), wanted, finder)
    if name and os.path.isdir(path):  # noqa: PTH112
        return table_task(path.resolve().name, read_hub(str(path.resolve()), None, split), wanted, finder)

    hub_id = _HUB_ID.fullmatch(name) if isinstance(source, str) else None
    looks_like_file = name.lower().endswith(_FILE_SUFFIXES)
    if hub_id and not looks_like_file and not os.path.isdir(path.parent):  # noqa: PTH112
        return table_task(name, read_hub(hub_id["name"], hub_id["config"], split), wanted, finder)
    if looks_like_file or len(path.parts) > 1:
        raise InputError(f"There is no file {name}. Check the path; a relative one starts from {Path.cwd()}.")
    raise unknown("task", name, TASKS)


def _known_kind(kind: str | None) -> TaskKind | None:
    if kind is None:
        return None
    known = [*KINDS, "similarity"]
    name = re.sub("[-/]", "_", kind.lower())
    if name not in known:
        raise unknown("kind", kind, known)
    return cast(TaskKind, name)


def _as_asked(task: Task, kind: TaskKind | None, columns: Columns) -> Task:
    if kind in (None, task.kind) and not columns.named:
        return task
    if task.table is not None:
        return table_task(task.name, task.table, kind, columns)
    if columns.named:
        raise InputError(f"The task {task.name} has no columns to choose from. Leave out --column.")
    raise InputError(f"The task {task.name} is of the kind {task.kind}, not {kind}. Leave out --kind.")
