"""Turn a spec into a plan, before any model is asked: lay out its jobs, find their folder, and check them."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from cotkit.data import TASKS, Task, load_task
from cotkit.errors import InputError, unknown
from cotkit.experiments import auto, resuming, user_code
from cotkit.experiments.job import Job, build_program, prepared
from cotkit.experiments.methods import AUTO, COT, ENCODERS, METHODS, POOL, SAMPLING
from cotkit.experiments.progress import Progress
from cotkit.experiments.sampling import golds_of, scored_positions
from cotkit.experiments.spec import MethodEntry, Settings, Spec, TaskEntry
from cotkit.programs import load
from cotkit.records import Cell, Manifest, RunFolder
from cotkit.selectors.trainset import inputs_of, parameters_of


@dataclass(frozen=True)
class Plan:
    jobs: list[Job]
    folder: Path
    precisions: dict[str, str]  # In which the folder's embedded models began.
    on_trial: list[Job]  # Those for which `auto` may yet take `extract`.
    names_model: bool  # The jobs ask no model, but belong in one table with others of the spec that do.


def make_plan(spec: Spec, progress: Progress) -> Plan:
    """Return what a run carries out, and a dry run shows. It says what the model will see."""
    afresh = make_jobs(spec)
    # The whole spec's other tasks are loaded only where its folder or its table depends on them.
    jobs_of_whole = cache(lambda: make_jobs(spec.whole) if spec.is_part else afresh)
    path = resuming.folder_path(spec.whole, jobs_of_whole)
    folder = RunFolder.open(path) if RunFolder.is_at(path) else RunFolder(path, Manifest(path.name))
    precisions = folder.precisions()
    jobs = resuming.as_begun(spec, afresh, folder)

    cells = folder.manifest.cells
    _check_baseline(spec, [*afresh, *jobs], cells)
    check_settings(spec, jobs, progress, cells)
    compiled = {(cell.task, cell.method, cell.seed) for cell in cells if folder.program(cell).exists()}
    for job in jobs:
        check_job(job)
        if job.needs_pool and (job.task_label, job.label, job.seed) not in compiled:
            check_pool(job)

    on_trial = [
        job for job in jobs if auto.needs_trial(job) and not resuming.earlier_choice(job, spec, folder)
    ]
    introduce(jobs, progress, on_trial)
    passed_over = (
        (job.task_label, fresh.entry.name)
        for fresh, job in zip(afresh, jobs, strict=True)
        if fresh.method is not job.method and job.entry.name != "extract"  # No trial is run to compare it.
    )
    for task_label, name in dict.fromkeys(passed_over):
        progress.say(f"{path} keeps that choice for {task_label}. In a new folder, auto would take {name}.")
    names_model = not _asks_a_model(afresh) and _asks_a_model(jobs_of_whole())
    return Plan(jobs, path, precisions, on_trial, names_model)


def _asks_a_model(jobs: list[Job]) -> bool:
    return any(job.needs_model for job in jobs)


def make_jobs(spec: Spec, *, selecting: bool = False) -> list[Job]:
    """Return the jobs by model, task, seed and method. A method runs on the tasks of its own family."""
    entries = spec.methods or [MethodEntry(name=AUTO)]
    for entry in entries:
        entry.check()
    _refuse_duplicates("method", [entry.title for entry in entries])
    code = user_code.UserCode(spec.base)
    tasks = [(entry, _load_task(spec, entry, code)) for entry in spec.tasks]
    _refuse_duplicates("task", [entry.label or task.name for entry, task in tasks])
    for entry, task in _misfits(spec, entries, [task for _, task in tasks]):
        suited = ", ".join(name for name, each in METHODS.items() if each.family.includes(task))
        raise InputError(
            f"The method {entry.title} does not fit {task.name}: it needs {entry.method.family.needs}. "
            f"Choose from: {AUTO}, {suited}."
        )

    jobs = []
    for model, (task_entry, task), seed in product(spec.models, tasks, dict.fromkeys(spec.seeds)):
        task_label, source = task_entry.label or task.name, _source(spec, task_entry)
        file = os.fspath(source) if task.table and isinstance(source, str | os.PathLike) else None
        scored = scored_positions(task, Settings.layered(spec, task_entry).limit, seed)
        for entry in (each for each in entries if each.fits(task)):
            settings = Settings.layered(spec, model, task_entry, entry)
            job = Job(model, task, task_label, entry, entry.title, seed, settings, scored, code, file)
            if entry.is_auto:
                choice = auto.choose_method(
                    task, settings, alone=not spec.compares_methods, selecting=selecting
                )
                jobs.append(auto.with_choice(job, choice, spec))
            else:
                jobs.append(prepared(job))
    return jobs


def _source(spec: Spec, entry: TaskEntry) -> Any:
    source = entry.name
    if isinstance(source, str | os.PathLike) and str(source).lower() not in TASKS and spec.base != Path():
        beside = spec.base / source
        source = beside if os.path.exists(beside) or beside.suffix else source  # noqa: PTH110  (a long name would raise)
    return source


def _load_task(spec: Spec, entry: TaskEntry, code: user_code.UserCode) -> Task:
    settings = Settings.layered(spec, entry)
    choices: Any = settings.choices
    if isinstance(choices, str | Path) and os.path.isfile(spec.base / choices):  # noqa: PTH113
        choices = spec.base / choices
    signature = settings.signature
    if user_code.is_reference(signature):
        signature = code.find(signature)
    if signature is None and not (settings.input or choices or settings.kind):
        signature = _saved_signature(spec)
    return load_task(
        _source(spec, entry),
        data_dir=settings.data_dir and spec.base / settings.data_dir.expanduser(),
        choices=choices,
        signature=signature,
        no_header=bool(settings.no_header),
        allow_none=bool(settings.allow_none),
        multiple=bool(settings.multiple),
        **settings.model_dump(include={"kind", "columns", "split", "instruction", "input", "encoding"}),
    )


def _saved_signature(spec: Spec) -> Any:
    """A saved program brings its instruction, inputs and outputs to a task that states none."""
    entries = (*spec.whole.methods, *spec.methods)
    saved = (load(spec.base / entry.program) for entry in entries if user_code.is_file(entry.program))
    return next(filter(None, map(user_code.signature_brought_by, saved)), None)


def _misfits(spec: Spec, entries: list[MethodEntry], tasks: list[Task]) -> Iterator[tuple[MethodEntry, Task]]:
    """Each method must fit some task, and each task some method. In a part of a spec, only what is picked."""
    if spec.asks_for("methods"):
        yield from ((entry, tasks[0]) for entry in entries if not any(map(entry.fits, tasks)))
    if spec.asks_for("tasks"):
        yield from ((entries[0], task) for task in tasks if not any(entry.fits(task) for entry in entries))


def _refuse_duplicates(what: str, labels: list[str]) -> None:
    for label, count in Counter(labels).items():
        if count > 1:
            raise InputError(
                f"The {what} {label} is given {count} times. Remove one, or in a spec give each a label."
            )


def _check_baseline(spec: Spec, jobs: list[Job], cells: Sequence[Cell]) -> None:
    """It may be any method of the whole spec, or one that the folder has."""
    labels = [entry.title for entry in spec.whole.methods] or [AUTO]
    labels += [job.label for job in jobs] + [cell.method for cell in cells]
    if spec.baseline and spec.baseline not in labels:
        raise unknown("baseline", spec.baseline, dict.fromkeys(labels))


def check_settings(spec: Spec, jobs: list[Job], progress: Progress, cells: Sequence[Cell] = ()) -> None:
    """Refuse an option that no method takes: none of the jobs, of the whole spec, or of the folder's `cells`.

    An idle key of the spec itself is only named, unless it gives labels or a teacher.
    """
    if spec.labels and spec.asks_for("labels") and not any(job.sees_labels for job in jobs):
        users = ", ".join(_methods_taking("labels"))
        raise InputError(f"No method here can use labels. Drop labels, or choose from: {users}.")
    has_teacher = spec.asks_for("teacher", "teacher_url") and any(job.settings.has_teacher for job in jobs)
    if has_teacher and not any(job.is_taught for job in jobs):
        raise InputError(
            "No method here has a pool for the teacher to write. "
            "Drop the teacher, or choose a method that picks demos, such as pa-cot-plus."
        )

    used = {"labels"}  # They are checked above.
    used.update(*map(_settings_used, jobs), *(cell.settings for cell in cells))
    running = ", ".join(dict.fromkeys(job.label for job in jobs))
    for name in filter(_methods_taking, sorted(spec.keys_set - used)):
        if name not in spec.options:
            progress.say(f"No method here ({running}) takes the spec's {name}, so it does nothing.")
        elif not any(entry.name in _methods_taking(name) for entry in spec.whole.methods):
            raise InputError(
                f"No method here ({running}) takes --{name.replace('_', '-')}. "
                f"Leave it out, or choose from: {', '.join(_methods_taking(name))}."
            )


def _settings_used(job: Job) -> set[str]:
    names = {*job.method_settings, *SAMPLING}  # The model takes its sampling from any job.
    if job.needs_pool:
        names.update(POOL)
    if job.is_cascade:
        names.add("budget")
    if job.judges:
        names.update(ENCODERS)
    if job.takes_worked_rows:
        names.add("k")  # That many of the task's own worked rows.
    # Whether `auto` picks demos depends on the rows, and one command must serve a small file and a large one.
    if job.auto and not job.task.is_similarity:
        names.update(METHODS["classify-plus"].settings)
    if job.auto and job.entry.name in ("extract", "by-field"):  # Other rows would have led to a CoT.
        names.update(COT)
    return names


def _methods_taking(setting: str) -> list[str]:
    return [name for name, method in METHODS.items() if setting in method.settings]


def check_job(job: Job) -> None:
    """Build everything that the job will need, so that a mistake costs no model time."""
    program = build_program(job)
    taken = inputs_of(job.task.examples[0], parameters_of(program))
    if len(inputs := job.task.signature.input_fields) > 1 and (lost := [n for n in inputs if n not in taken]):
        raise InputError(
            f"The program of {job.label} has no argument {lost[0]!r}, which {job.task_label} gives it. "
            "Add the argument, or name the columns with --input."
        )
    if job.settings.grade == "meaning" and not job.judges:
        raise InputError(
            f"{job.task_label} has no answer in free text to grade by meaning. "
            "Drop --grade, or add --kind text."
        )
    if job.selector:
        job.selector.check(program)


def check_pool(job: Job) -> None:
    """Refuse a pool that cannot give the job its demos."""
    if job.sees_labels and job.pool and not any(golds_of(each, job.task) for each in job.pool):
        raise InputError(f"{job.task_label} has no labels for {job.label} to use. Add some, or drop labels.")
    if not job.pool:
        raise InputError(
            f"Every row of {job.task_label} is scored, so none is left to learn labels from. Set --limit."
        )
    if job.selector and job.method.reasons and len(job.pool) < job.selector.k:
        more = "Raise --pool-size" if len(job.pool) == job.settings.pool_size else "Add questions"
        raise InputError(
            f"The pool of {job.task_label} has {len(job.pool)} questions, "
            f"too few for k={job.selector.k} demos. {more}, or lower --k."
        )


def introduce(jobs: list[Job], progress: Progress, on_trial: Sequence[Job] = ()) -> None:
    """Say how each task was read, and which method `auto` chose for it."""
    for task in {job.task_label: job.task for job in jobs}.values():
        for line in task.understood:
            progress.say(line)
    for job in {(job.task_label, job.auto): job for job in jobs if job.auto}.values():
        taken = str(job.auto)
        if job in on_trial:
            taken = f"extract if a trial shows that the outputs are copied, and otherwise {job.entry.name}"
        progress.say(f"For {job.task_label}, auto takes {taken}. To name a method yourself, use --method.")
