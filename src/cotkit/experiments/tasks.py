"""Load the task that an entry of a spec names."""

import os
from pathlib import Path
from typing import Any

from cotkit.data import TASKS, Task, load_task
from cotkit.experiments.fitting import signature_brought_by
from cotkit.experiments.own_code import OwnCode, is_file
from cotkit.experiments.spec import Settings, Spec, TaskEntry
from cotkit.programs import load


def task_of(spec: Spec, entry: TaskEntry, code: OwnCode) -> Task:
    settings, source = Settings.layered(spec, entry), entry.name
    if isinstance(source, str | os.PathLike) and str(source).lower() not in TASKS and spec.base != Path():
        beside = spec.base / source
        source = beside if os.path.exists(beside) or beside.suffix else source  # noqa: PTH110  (a long name would raise)
    choices: Any = settings.choices
    if isinstance(choices, str | Path) and os.path.isfile(spec.base / choices):  # noqa: PTH113
        choices = spec.base / choices
    signature = code.find(settings.signature) if code.is_reference(settings.signature) else settings.signature
    if signature is None and not (settings.input or choices or settings.kind):
        signature = _saved_signature(spec)
    return load_task(
        source,
        data_dir=settings.data_dir and spec.base / settings.data_dir.expanduser(),
        choices=choices,
        signature=signature,
        no_header=bool(settings.no_header),
        **settings.model_dump(include={"kind", "columns", "split", "instruction", "input", "encoding"}),
    )


def _saved_signature(spec: Spec) -> Any:
    saved = (load(spec.base / entry.program) for entry in spec.methods if is_file(entry.program))
    return next(filter(None, map(signature_brought_by, saved)), None)
