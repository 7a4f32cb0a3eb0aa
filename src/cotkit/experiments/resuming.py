"""Find a command's run folder, and set its jobs to carry on as that folder began.

With no name to go by, the same settings and table lead to the same folder. It is named after its settings
and the data that it began with. Once the rows have changed, it is known by its settings and by the rows that
it still shares.
"""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from cotkit.answers import type_of_kind
from cotkit.errors import InputError
from cotkit.experiments import auto, following
from cotkit.experiments.job import Job, prepared, recorded_settings
from cotkit.experiments.methods import COT, POOL
from cotkit.experiments.spec import Settings, Spec
from cotkit.files import digest
from cotkit.records import RUNS, AutoChoice, Cell, RunFolder, example_row_key, migrations, row_key, safe_name

# These count in a folder's name even by default, and the others only when they are named. Add none here:
# a new setting must not part a command from the folder that it had.
_ALWAYS_IN_A_NAME = {
    *COT,
    *POOL,
    "k",
    "embedder",
    "samples",
    "labels",
    "held_out",
    "cache",
    "dtype",
    "device",
}
# They decide no reply, or reach the folder's name through the data's digest or a job's record.
_NEVER_IN_A_NAME = {"concurrency", "timeout", "retries", "pattern", "signature", "choices", "budget"}
_ROWS_READ = 1000  # Of a folder, to tell how many of its rows a table has.


def folder_path(spec: Spec, jobs: Callable[[], Sequence[Job]]) -> Path:
    if spec.out:
        return spec.base / spec.out
    if spec.name:
        return RUNS / safe_name(spec.name)
    search, found = _FolderSearch(spec, jobs()), {}
    for path in RUNS.glob(f"{search.stem}_*"):
        with suppress(InputError):  # Whatever cannot be opened is not this command's.
            if shared := search.shared_rows(folder := RunFolder.open(path)):
                found[path] = shared, folder.manifest_file.stat().st_mtime
    return max(found, key=found.__getitem__) if found else search.new_path()


class _FolderSearch:
    def __init__(self, spec: Spec, jobs: Sequence[Job]) -> None:
        self._spec, self._jobs = spec, jobs
        self._by_task = {job.task_label: job for job in jobs}
        self._keys = cache(lambda job: set(map(example_row_key, job.task.examples)))
        self.stem = safe_name("-".join(self._by_task))

    def new_path(self) -> Path:
        """Return the path for today's data, unless its folder has followed another table away from that."""
        name = self._name({})
        paths = (RUNS / (f"{name}-{number}" if number > 1 else name) for number in count(1))
        return next(
            path
            for path in paths
            if not RunFolder.is_at(path) or self._is_current(RunFolder.open(path).manifest.cells)
        )

    def shared_rows(self, folder: RunFolder) -> float:
        """Return about how many of the folder's rows are the command's: 0 unless it carries on there."""
        tables = {label: following.cells_of_table(folder, job) for label, job in self._by_task.items()}
        began = {label: cells[0].origin.began for label, cells in tables.items() if cells and cells[0].origin}
        if not folder.path.name.startswith(self._name(began)):
            return 0
        return min(self._shared(folder, job, tables[label]) for label, job in self._by_task.items())

    def _name(self, began: Mapping[str, Mapping[str, Any]]) -> str:
        """Return the name that the command had when its tables were as they `began`."""
        spec = self._spec
        named = spec.model_fields_set & Settings.model_fields.keys()
        settings = spec.model_dump(include=(_ALWAYS_IN_A_NAME | named) - _NEVER_IN_A_NAME, exclude_none=True)
        own = [
            recorded_settings(job) | {**began.get(job.task_label, {})}
            for job in self._jobs
            if job.entry.given().keys() - {"name"} or job.settings.demos or job.settings.pattern
        ]
        data = {
            label: began.get(label, {}).get("data_digest", job.task.digest)
            for label, job in self._by_task.items()
        }
        return f"{self.stem}_{digest([settings, [model.given() for model in spec.models], data, own])[:8]}"

    def _is_current(self, cells: Sequence[Cell]) -> bool:
        digests = {job.task.digest for job in self._jobs}
        return all(cell.settings.get("data_digest") in digests for cell in cells)

    def _shared(self, folder: RunFolder, job: Job, cells: Sequence[Cell]) -> float:
        """A table must have half of the folder's rows, or if it is the same file, half of its own there.

        Another file is another table, for as long as the folder's own exists.
        """
        stored = [cell for cell in folder.manifest.cells if cell.task == job.task_label]
        if self._is_current(stored):  # A task's own limit is not in the name.
            return math.inf if len({cell.n for cell in stored} | {len(job.scored)}) == 1 else 0
        alike = [cell for cell in cells if cell.origin and cell.origin.limit == job.settings.limit]
        if not alike or following.kind_as_begun(folder, alike, job.task) != alike[0].kind:
            return 0
        files = {os.path.realpath(cell.origin.file) for cell in alike if cell.origin and cell.origin.file}
        is_its_file = job.file is not None and os.path.realpath(job.file) in files
        if not is_its_file and any(map(os.path.exists, files)):
            return 0
        logs = [*map(folder.rows, alike), *(folder.pool(cell.pool) for cell in alike if cell.pool)]
        read = next(filter(None, (log.spread(_ROWS_READ) for log in logs)), [])
        size, held = alike[0].n, set(map(row_key, read))  # Many copies of "Thanks" make no two tables one.
        shared = size * len(held & self._keys(job)) / max(len(held), 1)
        return shared if 2 * shared >= (min(size, len(job.scored)) if is_its_file else size) else 0


def as_begun(spec: Spec, jobs: list[Job], folder: RunFolder) -> list[Job]:
    """Return the jobs as the folder began them, whatever a new folder would make of them today."""
    if len(spec.tasks) == len(spec.whole.tasks) == 1 and not spec.tasks[0].label:
        label = following.label_as_begun(folder, jobs[0])
        jobs = [replace(job, task_label=label) for job in jobs]
    following.follow(folder, jobs)
    return [_with_method_as_begun(_with_table_as_begun(job, folder), spec, folder) for job in jobs]


def _with_table_as_begun(job: Job, folder: RunFolder) -> Job:
    """Return the job with the kind of answer, the sample and the names that its folder has for its table."""
    cells, task, scored = following.cells_of_table(folder, job), job.task, job.scored
    if (kind := following.kind_as_begun(folder, cells, task)) != (task.kind or "any"):
        signature = task.signature.with_updated_fields("answer", type_of_kind(kind).annotation)
        said = f"The kind of answer stays {kind}, as {folder.path} began with it."
        task = replace(task, signature=signature, understood=[*task.understood, said])
    if any(map(folder.taught, cells)):
        scored = following.rows_to_score(folder, cells, task, job.settings.limit, job.seed)
    began = next((cell.origin.began for cell in cells if cell.origin and cell.n == len(scored)), None)
    resumed = replace(job, task=task, scored=scored, began=began)
    return resumed if task is job.task and scored is job.scored else prepared(resumed)


def _with_method_as_begun(job: Job, spec: Spec, folder: RunFolder) -> Job:
    if job.auto and (choice := earlier_choice(job, spec, folder)) and choice != job.auto:
        job = auto.with_choice(job, choice, spec)
    # A vote that began in words stays so on further tasks and seeds, as they go under one label.
    begun = [cell.settings for cell in folder.manifest.cells if cell.method == job.label]
    if "sums" in job.method.settings and begun and not any(each.get("sums") for each in begun):
        job = replace(job, settings=Settings.model_validate({"sums": False} | job.settings.given()))
    return job


def earlier_choice(job: Job, spec: Spec, folder: RunFolder) -> AutoChoice | None:
    """Return what `auto` chose for the job in this folder."""
    alike = [cell for cell in folder.manifest.cells if _is_asked_alike(cell, job)]
    choice = next((cell.auto for cell in alike if cell.auto), None)
    if choice or spec.compares_methods:
        return choice
    few_rows = auto.has_too_few_rows(job.task, job.settings)
    return migrations.unrecorded_choice(folder.manifest, alike, job.task, few_rows=few_rows)


def _is_asked_alike(cell: Cell, job: Job) -> bool:
    """Say whether a cell has the job's rows, and those of its options that `auto` goes by."""
    options = {"labels": job.sees_labels, "demos_digest": job.has_own_demos, "teacher": job.is_taught}
    same_options = all(bool(cell.settings.get(key)) == is_set for key, is_set in options.items())
    return same_options and (cell.task, cell.n) == (job.task_label, len(job.scored))
