"""Turn a spec into a plan, before any model is asked: lay out its jobs, find their folder, and check them."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import dspy

from cotkit.answers import type_of_kind
from cotkit.data import TASKS, Task, load_task
from cotkit.errors import InputError, unknown
from cotkit.execution import phases
from cotkit.experiments import auto, following, user_code
from cotkit.experiments.connections import Connections
from cotkit.experiments.folder_names import folder_path
from cotkit.experiments.job import Job, build_program, prepared
from cotkit.experiments.methods import AUTO, COT, ENCODERS, METHODS, POOL, SAMPLING, Method
from cotkit.experiments.progress import Progress
from cotkit.experiments.sampling import golds_of, scored_positions
from cotkit.experiments.spec import MethodEntry, Settings, Spec, TaskEntry
from cotkit.programs import Cascade, load
from cotkit.records import AutoChoice, Cell, Manifest, RunFolder, migrations
from cotkit.selectors.trainset import inputs_of, parameters_of


@dataclass(frozen=True)
class Plan:
    jobs: list[Job]
    folder: Path
    precisions: dict[str, str]  # In which the folder's embedded models began.
    on_trial: list[Job]  # Those for which `auto` may yet take `extract`.
    names_model: bool  # The jobs ask none, but belong in one table with the spec's others that do.


def make_plan(spec: Spec, progress: Progress) -> Plan:
    """Return what a run carries out, and a dry run shows. It says what the model will see."""
    afresh = make_jobs(spec)
    jobs_of_whole = cache(lambda: make_jobs(spec.whole) if spec.is_part else afresh)
    path = folder_path(spec.whole, jobs_of_whole)
    folder = RunFolder.open(path) if RunFolder.is_at(path) else RunFolder(path, Manifest(path.name))
    precisions = folder.precisions()
    if len(spec.tasks) == len(spec.whole.tasks) == 1 and not spec.tasks[0].label:
        label = following.label_as_begun(folder, afresh[0])
        afresh = [replace(job, task_label=label) for job in afresh]
    following.follow(folder, afresh)
    jobs = [_resumed(_with_table_as_begun(job, folder), spec, folder.manifest) for job in afresh]

    cells = folder.manifest.cells
    _check_baseline(spec, [*afresh, *jobs], cells)
    check_settings(spec, jobs, progress, cells)
    compiled = {(cell.task, cell.method, cell.seed) for cell in cells if folder.program(cell).exists()}
    for job in jobs:
        check_job(job)
        if job.needs_pool and (job.task_label, job.label, job.seed) not in compiled:
            check_pool(job)
    on_trial = [
        job for job in jobs if auto.needs_trial(job) and not _earlier_choice(job, spec, folder.manifest)
    ]
    introduce(jobs, progress, on_trial)
    passed_over = (
        fresh
        for fresh, job in zip(afresh, jobs, strict=True)
        if fresh.method is not job.method and job.entry.name != "extract"  # No trial is run to compare it.
    )
    for task_label, name in dict.fromkeys((job.task_label, job.entry.name) for job in passed_over):
        progress.say(f"{path} keeps that choice for {task_label}. In a new folder, auto would take {name}.")
    names_model = not any(job.needs_model for job in afresh) and any(
        job.needs_model for job in jobs_of_whole()
    )
    return Plan(jobs, path, precisions, on_trial, names_model)


def after_trials(plan: Plan, spec: Spec, connections: Connections, progress: Progress) -> Plan:
    """Return the plan with the methods that `auto` takes in the end. A task is tried on its first model."""
    choices: dict[str, AutoChoice | None] = {}
    for job in plan.on_trial:
        if job.task_label not in choices:
            choices[job.task_label] = choice = _tried(job, connections, progress)
            progress.say(f"For {job.task_label}, auto takes {choice or job.auto}.")
    jobs = [
        _with_choice(job, choice, spec)
        if job in plan.on_trial and (choice := choices[job.task_label])
        else job
        for job in plan.jobs
    ]
    return replace(plan, jobs=jobs, on_trial=[])


def _tried(job: Job, connections: Connections, progress: Progress) -> AutoChoice | None:
    def counting(phase: str, done: int, total: int) -> Any:
        return progress.counting(f"{job.task_label}, {phase}", done, total)

    student, teacher = connections.models_for(job)
    # A teacher is the first to be loaded anyway, and two models may not fit in memory.
    with dspy.context(lm=teacher or student, disable_history=True), phases.reporting(counting):
        return auto.try_copying(job)


class _Named(NamedTuple):
    """An entry of the spec's methods, with the method that it names."""

    entry: MethodEntry
    label: str
    method: Method | None  # That of `auto` depends on the task.

    def fits(self, task: Task) -> bool:
        return not self.method or self.entry.program is not None or self.method.family.includes(task)


def make_jobs(spec: Spec, *, selecting: bool = False) -> list[Job]:
    """Return the jobs by model, task, seed and method. A method runs on the tasks of its own family."""
    named = [_look_up(entry) for entry in spec.methods or [MethodEntry(name=AUTO)]]
    _refuse_duplicates("method", [each.label for each in named])
    code = user_code.UserCode(spec.base)
    tasks = [(entry, _load_task(spec, entry, code)) for entry in spec.tasks]
    _refuse_duplicates("task", [entry.label or task.name for entry, task in tasks])
    _refuse_misfits(spec, named, [task for _, task in tasks])

    jobs = []
    for model in spec.models:
        for task_entry, task in tasks:
            limit, title = Settings.layered(spec, task_entry).limit, task_entry.label or task.name
            source = _source(spec, task_entry)
            file = os.fspath(source) if task.table and isinstance(source, str | os.PathLike) else None
            for seed in dict.fromkeys(spec.seeds):
                scored = scored_positions(task, limit, seed)
                for entry, label, method in (each for each in named if each.fits(task)):
                    settings = Settings.layered(spec, model, task_entry, entry)
                    choice = None
                    if method is None:
                        choice = auto.choose_method(
                            task, settings, alone=not spec.compares_methods, selecting=selecting
                        )
                        entry, label, method = _as_chosen(entry, choice, spec)
                    jobs.append(
                        Job(
                            model,
                            task,
                            title,
                            entry,
                            method,
                            label,
                            seed,
                            settings,
                            scored,
                            code,
                            choice,
                            file,
                        )
                    )
    _refuse_unused(spec, jobs)
    return [prepared(job) for job in jobs]


def _look_up(entry: MethodEntry) -> _Named:
    own, name = entry.own_code, entry.method
    if not name and not own:
        raise InputError(
            "A method has no name. Give it one from `cotkit list`, or a program or teleprompter."
        )
    if own and name not in METHODS:
        return _Named(entry, entry.title, METHODS["zero-shot"])
    if name == AUTO:
        return _Named(entry, entry.title, None)
    method = _method_named(name)
    if method.selector and entry.teleprompter is not None:
        raise InputError(
            f"The method {name} is a teleprompter already. Remove its name, or your teleprompter."
        )
    return _Named(entry.model_copy(update={"name": name}), entry.title, method)


def _as_chosen(entry: MethodEntry, choice: AutoChoice, spec: Spec) -> tuple[MethodEntry, str, Method]:
    """Beside other methods it goes by the name `auto`, as it may take one of them, or differ by task."""
    label = entry.label or (AUTO if spec.compares_methods else choice.method)
    return entry.model_copy(update={"name": choice.method}), label, _method_named(choice.method)


def _with_choice(job: Job, choice: AutoChoice, spec: Spec) -> Job:
    entry, label, method = _as_chosen(job.entry, choice, spec)
    return prepared(replace(job, entry=entry, label=label, method=method, auto=choice))


def _method_named(name: str) -> Method:
    if name not in METHODS:
        raise unknown("method", name, [AUTO, *METHODS])
    return METHODS[name]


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
    signature = (
        code.find(settings.signature) if user_code.is_reference(settings.signature) else settings.signature
    )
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
    entries = (*spec.whole.methods, *spec.methods)
    saved = (load(spec.base / entry.program) for entry in entries if user_code.is_file(entry.program))
    return next(filter(None, map(user_code.signature_brought_by, saved)), None)


def _refuse_misfits(spec: Spec, named: list[_Named], tasks: list[Task]) -> None:
    """Each method must fit some task, and each task some method. In a part of a spec, only what is picked."""
    idle = [(each, tasks[0]) for each in named if not any(map(each.fits, tasks))]
    undone = [(named[0], task) for task in tasks if not any(each.fits(task) for each in named)]
    if spec.is_part:
        idle = idle if "methods" in spec.options else []
        undone = undone if "tasks" in spec.options else []
    for (_, label, method), task in (*idle, *undone):
        assert method is not None
        suited = ", ".join(name for name, each in METHODS.items() if each.family.includes(task))
        raise InputError(
            f"The method {label} does not fit {task.name}: it needs {method.family.needs}. "
            f"Choose from: {AUTO}, {suited}."
        )


def _refuse_duplicates(what: str, labels: list[str]) -> None:
    for label, count in Counter(labels).items():
        if count > 1:
            raise InputError(
                f"The {what} {label} is given {count} times. Remove one, or in a spec give each a label."
            )


def _refuse_unused(spec: Spec, jobs: list[Job]) -> None:
    """Labels and a teacher must each be of use to some job. A spec's own may be for another part of it."""
    asked = spec.options if spec.is_part else spec.keys_set
    if spec.labels and "labels" in asked and not any(job.sees_labels for job in jobs):
        users = ", ".join(_methods_taking("labels"))
        raise InputError(f"No method here can use labels. Drop labels, or choose from: {users}.")
    has_teacher = asked & {"teacher", "teacher_url"} and any(job.settings.has_teacher for job in jobs)
    if has_teacher and not any(job.is_taught for job in jobs):
        raise InputError(
            "No method here has a pool for the teacher to write. "
            "Drop the teacher, or choose a method that picks demos, such as pa-cot-plus."
        )


def _check_baseline(spec: Spec, jobs: list[Job], cells: Sequence[Cell]) -> None:
    entries = (*spec.whole.methods, *spec.methods) or [MethodEntry(name=AUTO)]
    labels = dict.fromkeys(
        [*(each.title for each in entries), *(job.label for job in jobs), *(cell.method for cell in cells)]
    )
    if spec.baseline and spec.baseline not in labels:
        raise unknown("baseline", spec.baseline, labels)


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


def _resumed(job: Job, spec: Spec, manifest: Manifest) -> Job:
    """Return the job with the method and the voters that its folder began with."""
    if job.auto and (choice := _earlier_choice(job, spec, manifest)) and choice != job.auto:
        job = _with_choice(job, choice, spec)
    # A vote that began in words stays so on further tasks and seeds, as they go under one label.
    begun = [cell.settings for cell in manifest.cells if cell.method == job.label]
    if "sums" in job.method.settings and begun and not any(each.get("sums") for each in begun):
        job = replace(job, settings=Settings.model_validate({"sums": False} | job.settings.given()))
    return job


def _earlier_choice(job: Job, spec: Spec, manifest: Manifest) -> AutoChoice | None:
    """Return what `auto` chose for the job in this folder, whatever it would choose today."""
    alike = [cell for cell in manifest.cells if _is_asked_alike(cell, job)]
    choice = next((cell.auto for cell in alike if cell.auto), None)
    if choice or spec.compares_methods:
        return choice
    few_rows = auto.has_too_few_rows(job.task, job.settings)
    return migrations.unrecorded_choice(manifest, alike, job.task, few_rows=few_rows)


def _is_asked_alike(cell: Cell, job: Job) -> bool:
    """Say whether a cell has the job's rows, and those of its options that `auto` goes by."""
    options = {"labels": job.sees_labels, "demos_digest": job.has_own_demos, "teacher": job.is_taught}
    same_options = all(bool(cell.settings.get(key)) == is_set for key, is_set in options.items())
    return same_options and (cell.task, cell.n) == (job.task_label, len(job.scored))


def check_settings(spec: Spec, jobs: list[Job], progress: Progress, cells: Sequence[Cell] = ()) -> None:
    """Refuse an option that no method takes: none of the jobs, and none that has `cells` in their folder.

    A spec's own key is only named, as one spec serves for runs of some of its methods.
    """
    used = {"labels"}  # `_refuse_unused` has its own word on them.
    used = used.union(*map(_settings_used, jobs), *(cell.settings for cell in cells))
    for name in sorted(spec.keys_set - used):
        if users := _methods_taking(name):
            running = ", ".join(dict.fromkeys(job.label for job in jobs))
            if name not in spec.options:
                progress.say(f"No method here ({running}) takes the spec's {name}, so it does nothing.")
                continue
            if spec.is_part and any(entry.method in users for entry in spec.whole.methods):
                continue  # Every part of a spec may be run with the options of the whole.
            raise InputError(
                f"No method here ({running}) takes --{name.replace('_', '-')}. "
                f"Leave it out, or choose from: {', '.join(users)}."
            )


def _settings_used(job: Job) -> set[str]:
    names = {*job.method_settings, *SAMPLING}  # The model takes its sampling from any job.
    if job.needs_pool:
        names.update(POOL)
    if isinstance(build_program(job), Cascade):  # A saved one, too.
        names.add("budget")
    if job.judges:
        names.update(ENCODERS)
    if job.takes_worked_rows:
        names.add("k")  # That many of the task's own worked rows.
    # Whether `auto` picks demos depends on the rows, and one command must serve a small file and a large one.
    if job.auto and not job.task.is_similarity:
        names.update(METHODS["classify-plus"].settings)
    if job.auto and job.entry.name == "extract":  # They were taken before its trial.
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
