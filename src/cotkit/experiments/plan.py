"""Load the task that an entry of a spec names.

Lay a spec out as jobs: every model, task, seed and method.

Keep a job to the choices with which its folder began, whatever today's defaults are.

Check a spec's jobs, and name their folder, before any model is asked.
"""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from cotkit.data import TASKS, Task, load_task, signature_for
from cotkit.errors import InputError, unknown
from cotkit.experiments import auto, methods, user_code
from cotkit.experiments.job import Job
from cotkit.experiments.methods import AUTO, METHODS, Method
from cotkit.experiments.progress import Progress
from cotkit.experiments.sampling import golds_of, scored_positions
from cotkit.experiments.spec import (
    MethodEntry,
    Selecting,
    SelfLabelling,
    Settings,
    Spec,
    TaskEntry,
    Vetting,
    VotingSettings,
)
from cotkit.experiments.user_code import UserCode, is_file, signature_brought_by
from cotkit.files import digest
from cotkit.programs import load
from cotkit.records import RUNS, AutoChoice, Cell, Manifest, RunFolder, safe_name
from cotkit.selectors.trainset import inputs_of, parameters_of


def task_of(spec: Spec, entry: TaskEntry, code: UserCode) -> Task:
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


class _Named(NamedTuple):
    entry: MethodEntry
    label: str
    method: Method[Any] | None  # That of `auto` depends on the task.

    def fits(self, task: Task) -> bool:
        return not self.method or self.entry.program is not None or self.method.sort.includes(task)


def make_jobs(spec: Spec, *, selecting: bool = False) -> list[Job]:
    """Return the jobs by model, task, seed and method. A method runs on the tasks of its own sort."""
    named = [_with_method(entry) for entry in spec.methods or [MethodEntry(name=AUTO)]]
    _refuse_twins("method", [each.label for each in named])
    code = user_code.UserCode(spec.base)
    tasks = [(entry, task_of(spec, entry, code)) for entry in spec.tasks]
    _refuse_twins("task", [entry.label or task.name for entry, task in tasks])
    _refuse_misfits(named, [task for _, task in tasks])

    jobs = []
    for model in spec.models:
        for task_entry, task in tasks:
            limit, title = Settings.layered(spec, task_entry).limit, task_entry.label or task.name
            for seed in dict.fromkeys(spec.seeds):
                scored = scored_positions(task, limit, seed)
                for entry, label, method in (each for each in named if each.fits(task)):
                    settings = Settings.layered(spec, model, task_entry, entry)
                    taken = None
                    if method is None:
                        taken = auto.choose_method(task, settings, alone=len(named) == 1, selecting=selecting)
                        entry, label, method = taking(entry, taken, spec)
                    jobs.append(
                        Job(model, task, title, entry, method, label, seed, settings, scored, code, taken)
                    )

    if spec.labels and not any(job.sees_labels for job in jobs):
        users = ", ".join(name for name, method in methods.METHODS.items() if method.takes(Vetting))
        raise InputError(f"No method here can use labels. Drop labels, or choose from: {users}.")
    if any(job.settings.has_teacher for job in jobs) and not any(job.is_taught for job in jobs):
        raise InputError(
            "No method here has a pool for the teacher to write. "
            "Drop the teacher, or choose a method that picks demos, such as pa-cot-plus."
        )
    labels = dict.fromkeys([*(each.label for each in named), *(job.label for job in jobs)])
    if spec.baseline and spec.baseline not in labels:
        raise unknown("baseline", spec.baseline, labels)
    return jobs


def taking(entry: MethodEntry, taken: AutoChoice, spec: Spec) -> tuple[MethodEntry, str, Method[Any]]:
    """Beside other methods it goes by the name `auto`, as it may take one of them, or differ by task."""
    label = entry.label or (AUTO if len(spec.methods) > 1 else taken.method)
    return entry.model_copy(update={"name": taken.method}), label, methods.method_named(taken.method)


def _with_method(entry: MethodEntry) -> _Named:
    own = [each for each in (entry.program, entry.teleprompter) if each is not None]
    name = (entry.name or "").strip().lower().replace("_", "-")
    if not name and not own:
        raise InputError(
            "A method has no name. Give it one from `cotkit list`, or a program or teleprompter."
        )
    if own and name not in methods.METHODS:
        method = methods.method_named("zero-shot")
        return _Named(entry, entry.label or entry.name or "+".join(map(user_code.title, own)), method)
    if name == AUTO:
        return _Named(entry, entry.label or AUTO, None)
    method = methods.method_named(name)
    if method.selector and entry.teleprompter is not None:
        raise InputError(
            f"The method {name} is a teleprompter already. Remove its name, or your teleprompter."
        )
    return _Named(entry.model_copy(update={"name": name}), entry.label or name, method)


def _refuse_misfits(named: list[_Named], tasks: list[Task]) -> None:
    """Each method must fit some task, and each task some method."""
    idle = [(each, tasks[0]) for each in named if not any(map(each.fits, tasks))]
    undone = [(named[0], task) for task in tasks if not any(each.fits(task) for each in named)]
    for (_, label, method), task in (*idle, *undone):
        assert method is not None
        suited = ", ".join(name for name, each in methods.METHODS.items() if each.sort.includes(task))
        raise InputError(
            f"The method {label} does not fit {task.name}: it needs {method.sort.needs}. "
            f"Choose from: {AUTO}, {suited}."
        )


def _refuse_twins(what: str, labels: list[str]) -> None:
    for label, count in Counter(labels).items():
        if count > 1:
            raise InputError(
                f"The {what} {label} is given {count} times. Remove one, or in a spec give each a label."
            )


def as_begun(job: Job, spec: Spec, manifest: Manifest) -> Job:
    """Return the job with the kind of answer, the method and the voters that it has in the folder."""
    job = _as_told(job, manifest.kinds)
    job = _as_taken(job, spec, manifest)
    return _with_its_voters(job, manifest)


def _as_told(job: Job, told: dict[str, str]) -> Job:
    """A folder of format 1 fixed the kind of unlabelled answers, and its other rows must keep to it."""
    if job.task.kind or job.task.digest not in told:
        return job
    return replace(job, task=replace(job.task, signature=signature_for(told[job.task.digest])))


def _as_taken(job: Job, spec: Spec, manifest: Manifest) -> Job:
    """Return a job of `auto` with the method that it has in this folder, whatever it would take today."""
    alike = [cell for cell in manifest.cells if job.auto and _is_asked_alike(cell, job)]
    taken = next((cell.auto for cell in alike if cell.auto), None)
    if alike and not taken and manifest.predates_auto and len(spec.methods) <= 1:
        former = auto.former_default(job.task, job.settings)
        taken = former if any(cell.method == former.method for cell in alike) else None
    if not taken:
        return job
    entry, label, method = taking(job.entry, taken, spec)
    return replace(job, entry=entry, label=label, method=method, auto=taken)


def _is_asked_alike(cell: Cell, job: Job) -> bool:
    """Say whether a cell has the job's rows, and those of its options that `auto` goes by."""
    theirs, ours = cell.settings, job.record | {"teacher": job.is_taught}
    same_options = all(
        bool(theirs.get(key)) == bool(ours.get(key)) for key in ("labels", "demos_digest", "teacher")
    )
    return same_options and (cell.task, cell.n) == (job.task_label, len(job.scored))


def _with_its_voters(job: Job, manifest: Manifest) -> Job:
    """A vote that began in words stays so on further tasks and seeds, as they go under one label."""
    begun = [cell.settings for cell in manifest.cells if cell.method == job.label]
    if not (job.method.takes(VotingSettings) and begun) or any(each.get("sums") for each in begun):
        return job
    return replace(job, settings=Settings.model_validate({"sums": False} | job.settings.given()))


# They decide no reply, or reach the folder's name through the data's digest or a job's record.
_NOT_IN_A_NAME = {"concurrency", "timeout", "retries", "pattern", "signature", "choices"}
# Unless they are named, these must not part a command from the folder that an earlier release gave it.
_LATER_SETTINGS = {"cross_encoder", "entailer", "explain", "grade", "sums"}


@dataclass(frozen=True)
class Plan:
    jobs: list[Job]
    folder: Path
    precisions: dict[str, str]  # In which the folder's embedded models began.


def make_plan(spec: Spec, progress: Progress) -> Plan:
    """Return what a run carries out, and a dry run shows. It says what the model will see."""
    jobs = make_jobs(spec)
    folder, precisions, cells = _folder_of(spec, jobs), {}, []
    if RunFolder.is_at(folder):
        begun = RunFolder.open(folder)
        jobs = [as_begun(job, spec, begun.manifest) for job in jobs]
        precisions, cells = begun.precisions(), begun.manifest.cells
    check_settings(spec, jobs, progress, cells)
    for job in jobs:
        check(job)
    introduce(jobs, progress)
    return Plan(jobs, folder, precisions)


def check_settings(spec: Spec, jobs: list[Job], progress: Progress, cells: Sequence[Cell] = ()) -> None:
    """Refuse an option that no method takes: none of the jobs, and none that has `cells` in their folder.

    A spec's own key is only named, as one spec serves for runs of some of its methods.
    """
    taken = {name for job in jobs for name in job.takes} | {name for cell in cells for name in cell.settings}
    # Whether `auto` picks demos depends on the rows, and one command must serve a small file and a large one.
    if any(job.auto and job.task.kind != "similarity" for job in jobs):
        taken |= SelfLabelling.model_fields.keys()
    # `make_jobs` has its own word on labels.
    for name in sorted(spec.keys_set - taken - {"labels"}):
        if users := [label for label, method in METHODS.items() if name in method.settings.model_fields]:
            running = ", ".join(dict.fromkeys(job.label for job in jobs))
            if name not in spec.options:
                progress.say(f"No method here ({running}) takes the spec's {name}, so it does nothing.")
                continue
            raise InputError(
                f"No method here ({running}) takes --{name.replace('_', '-')}. "
                f"Leave it out, or choose from: {', '.join(users)}."
            )


def introduce(jobs: list[Job], progress: Progress) -> None:
    for task in {job.task_label: job.task for job in jobs}.values():
        for line in task.understood:
            progress.say(line)
    for task_label, taken in dict.fromkeys((job.task_label, job.auto) for job in jobs if job.auto):
        progress.say(f"For {task_label}, auto takes {taken}. To name a method yourself, use --method.")


def check(job: Job) -> None:
    """Build everything that the job will need, so that a mistake costs no model time."""
    program = job.program()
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
    if not job.needs_pool:
        return
    teleprompter = job.teleprompter()
    if job.sees_labels and job.pool and not any(golds_of(each, job.task) for each in job.pool):
        raise InputError(f"{job.task_label} has no labels for {job.label} to use. Add some, or drop labels.")
    if not job.pool:
        raise InputError(
            f"Every row of {job.task_label} is scored, so none is left to learn labels from. Set --limit."
        )
    if job.method.selector:
        teleprompter.check(program)
    if job.method.takes(Selecting) and len(job.pool) < job.settings.k:
        more = "Raise --pool-size" if len(job.pool) == job.settings.pool_size else "Add questions"
        raise InputError(
            f"The pool of {job.task_label} has {len(job.pool)} questions, "
            f"too few for k={job.settings.k} demos. {more}, or lower --k."
        )


def _folder_of(spec: Spec, jobs: list[Job]) -> Path:
    """With no name to go by, the same settings always lead to the same folder."""
    if spec.out:
        return spec.base / spec.out
    if spec.name:
        return RUNS / safe_name(spec.name)
    names = Settings.model_fields.keys() - _NOT_IN_A_NAME - (_LATER_SETTINGS - spec.model_fields_set)
    settings = spec.model_dump(include=names, exclude_none=True)
    own = [
        job.record
        for job in jobs
        if job.entry.given().keys() - {"name"} or job.settings.demos or job.settings.pattern
    ]
    data = {job.task_label: job.task.digest for job in jobs}
    decided_by = digest([settings, [model.given() for model in spec.models], data, own])
    return RUNS / f"{safe_name('-'.join(data))}_{decided_by[:8]}"
