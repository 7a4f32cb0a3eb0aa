"""Make a job of a cell's saved program and stored rows, to ask its model again with no input at hand.

How the model was reached is kept in the user's cache. A folder may be someone else's, so it must not say
where rows and a key are sent.
"""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import dspy

from cotkit.data import Task
from cotkit.data.task import ABSENT, make_example
from cotkit.errors import InputError
from cotkit.experiments.connections import borrowed_model
from cotkit.experiments.job import Job, prepared
from cotkit.experiments.methods import SAMPLING
from cotkit.experiments.spec import MethodEntry, ModelEntry, Settings
from cotkit.experiments.user_code import UserCode
from cotkit.files import cache_dir, digest, read_json, write_json
from cotkit.programs.signatures import Signature, load_fields
from cotkit.records import Cell, Row, RunFolder, row_golds
from cotkit.review.sheets import ordered_inputs

_RECORDED = (*SAMPLING, "thinking", "grade")  # In a cell's settings.
_TO_CONNECT = ("url", "dtype", "device", "timeout", "retries", "concurrency", "cache")
_REMEMBERED = {*_RECORDED, *_TO_CONNECT, "embedder", "entailer"}


def remember_model(folder: RunFolder, cell: Cell, job: Job) -> None:
    if job.needs_model and not job.model.lm:
        name = job.model.name
        name = str((job.code.base / name).absolute()) if name and name.startswith(".") else name
        remembered = job.settings.model_dump(include=_REMEMBERED) | {"name": name}
        with suppress(OSError):  # Then the user is asked for the address.
            write_json(_model_file(folder, cell), remembered)


def model_entry(model: str | dspy.BaseLM | None, url: str | None) -> ModelEntry | None:
    """Return the model that a user names in place of the remembered one."""
    if isinstance(model, dspy.BaseLM):
        return borrowed_model(model, {"url": url} if url else {})
    if url:
        return ModelEntry(name=model, url=url, dtype="auto", device="auto")
    return ModelEntry(name=model) if model else None


def stored_job(folder: RunFolder, cell: Cell, rows: Mapping[int, Row], model: ModelEntry | None) -> Job:
    """With no `model`, it is the remembered one, else the embedded one of its name, else DSPy's."""
    settings = {name: cell.settings[name] for name in _RECORDED if cell.settings.get(name) is not None}
    with suppress(InputError):
        settings |= read_json(_model_file(folder, cell), "the record of a model")
    if not (model or "name" in settings or cell.precision):
        if not dspy.settings.lm:
            raise InputError(f"The address of {cell.model} is not known here. Give it with --url.")
        model = borrowed_model(dspy.settings.lm, {})
    name, model = settings.pop("name", cell.model), model or ModelEntry()
    job = Job(
        model=model if model.name else model.model_copy(update={"name": name}),
        task=_task(cell, rows),
        task_label=cell.task,
        entry=MethodEntry(program=folder.program(cell).absolute()),
        label=cell.method,
        seed=cell.seed,
        settings=Settings.layered(Settings(**settings), model),
        scored=list(rows),
        code=UserCode(Path()),
    )
    return prepared(job)


def cell_signature(cell: Cell) -> Signature:
    """Return the fields of a cell's task. Only its program has the instruction and the descriptions."""
    outputs = {name: {"type": each.dump(), "optional": each.optional} for name, each in cell.types.items()}
    return load_fields({"inputs": {name: {} for name in cell.inputs or ["question"]}, "outputs": outputs})


def _task(cell: Cell, rows: Mapping[int, Row]) -> Task:
    """An id is a position in the task, so the rows that were not scored leave gaps."""
    types, examples = cell.types, [make_example({})] * (max(rows) + 1)
    for at, row in rows.items():
        golds = {name: ABSENT if each is None else each for name, each in row_golds(row, types).items()}
        examples[at] = make_example(ordered_inputs(row, cell), choices=row.get("choices"), **golds)
    return Task(cell.task, cell_signature(cell), examples)


def _model_file(folder: RunFolder, cell: Cell) -> Path:
    return cache_dir() / "models" / f"{digest([folder.manifest.id, cell.name])[:20]}.json"
