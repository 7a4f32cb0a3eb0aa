"""Lay a spec out as jobs, and check all of it before any model is asked."""

import math
import os
from collections import Counter
from pathlib import Path

from cotkit.data import TASKS, Task, load_task
from cotkit.errors import InputError, unknown
from cotkit.experiments import methods, own_code
from cotkit.experiments.job import Job
from cotkit.experiments.methods import Method
from cotkit.experiments.sampling import key_of, scored_positions
from cotkit.experiments.spec import MethodEntry, Settings, Spec, TaskEntry
from cotkit.files import digest
from cotkit.records.folder import RUNS, safe_name
from cotkit.selectors.trainset import inputs_of, parameters_of

_Named = tuple[MethodEntry, Method, str]  # With its label.


def lay_out(spec: Spec) -> list[Job]:
    """Return the jobs by model, task, seed and method. A method runs on the tasks of its own sort."""
    named = [_with_method(entry) for entry in spec.methods]
    _refuse_twins("method", [label for _, _, label in named])
    tasks = [(entry, _load(spec, entry)) for entry in spec.tasks]
    _refuse_twins("task", [entry.label or task.name for entry, task in tasks])

    jobs = []
    for model in spec.models:
        for task_entry, task in tasks:
            limit = Settings.layered(spec, task_entry).limit
            fitting = _fitting(named, task) if named else [_default(task, limit)]
            for seed in dict.fromkeys(spec.seeds):
                scored = scored_positions(task, limit, seed)
                for entry, method, label in fitting:
                    settings = Settings.layered(spec, model, task_entry, entry)
                    title = task_entry.label or task.name
                    jobs.append(
                        Job(model, task, title, entry, method, label, seed, settings, scored, spec.base)
                    )

    if spec.labels and not any(job.sees_labels for job in jobs):
        raise InputError("No method here can use labels. Choose pa-cot-plus or pa-cot-vote, or drop labels.")
    labels = dict.fromkeys(job.label for job in jobs)
    if unused := [label for _, _, label in named if label not in labels]:
        raise _misfit(unused[0], tasks[0][1])
    if spec.baseline and spec.baseline not in labels:
        raise unknown("baseline", spec.baseline, labels)
    return jobs


def check(job: Job) -> None:
    """Build everything that the job will need, so that a mistake costs no model time."""
    inputs_of(job.task.examples[0], parameters_of(job.program(job.task.kind)))
    if not job.needs_pool:
        return
    job.teleprompter()
    if job.sees_labels and job.pool and not any({"answer", "score"} & set(each) for each in job.pool):
        raise InputError(f"{job.task_label} has no labels for {job.label} to use. Add some, or drop labels.")
    if not job.pool:
        raise InputError(
            f"Every row of {job.task_label} is scored, so none is left to learn labels from. Set --limit."
        )
    if job.method.selector and len(job.pool) < job.settings.k:
        more = "Raise --pool-size" if len(job.pool) == job.settings.pool_size else "Add questions"
        raise InputError(
            f"The pool of {job.task_label} has {len(job.pool)} questions, "
            f"too few for k={job.settings.k} demos. {more}, or lower --k."
        )


def folder_of(spec: Spec, jobs: list[Job]) -> Path:
    """Return the run folder. With no name to go by, the same settings always lead to the same one."""
    if spec.out:
        return spec.base / spec.out
    if spec.name:
        return RUNS / safe_name(spec.name)
    settings = spec.model_dump(
        include=set(Settings.model_fields) - {"concurrency", "timeout", "retries", "pattern"},
        exclude_none=True,
    )
    own = [
        job.record
        for job in jobs
        if job.entry.given().keys() - {"name"} or job.settings.demos or job.settings.pattern
    ]
    data = {job.task_label: job.task.digest for job in jobs}
    decided_by = digest([settings, [model.given() for model in spec.models], data, own])
    return RUNS / f"{safe_name('-'.join(data))}_{decided_by[:8]}"


def _with_method(entry: MethodEntry) -> _Named:
    own = [each for each in (entry.program, entry.teleprompter) if each is not None]
    name = (entry.name or "").strip().lower().replace("_", "-")
    if not name and not own:
        raise InputError(
            "A method has no name. Give it one from `cotkit list`, or a program or teleprompter."
        )
    if own and name not in methods.METHODS:
        method = methods.method_named("zero-shot")
        return entry, method, entry.label or entry.name or "+".join(map(own_code.title, own))
    method = methods.method_named(name)
    if method.selector and entry.teleprompter is not None:
        raise InputError(
            f"The method {name} is a teleprompter already. Remove its name, or your teleprompter."
        )
    return entry.model_copy(update={"name": name}), method, entry.label or name


def _fitting(named: list[_Named], task: Task) -> list[_Named]:
    pairs = task.kind == "similarity"
    fitting = [each for each in named if each[1].pairs == pairs or each[0].program is not None]
    if not fitting:
        raise _misfit(named[0][2], task)
    return fitting


def _default(task: Task, limit: int | None) -> _Named:
    if task.kind == "similarity":
        name = methods.DEFAULT_FOR_PAIRS
    elif min(len(set(map(key_of, task.examples))), limit or math.inf) < methods.FEWEST_FOR_DEMOS:
        name = methods.DEFAULT_FOR_FEW_QUESTIONS
    else:
        name = methods.DEFAULT_FOR_QUESTIONS
    return _with_method(MethodEntry(name=name))


def _misfit(label: str, task: Task) -> InputError:
    pairs = task.kind == "similarity"
    suited = ", ".join(name for name, method in methods.METHODS.items() if method.pairs == pairs)
    holds = "sentence pairs" if pairs else "questions"
    return InputError(
        f"The method {label} does not fit {task.name}, which holds {holds}. Choose from: {suited}."
    )


def _load(spec: Spec, entry: TaskEntry) -> Task:
    settings, source = Settings.layered(spec, entry), entry.name
    if isinstance(source, str | os.PathLike) and str(source).lower() not in TASKS and spec.base != Path():
        beside = spec.base / source
        source = beside if os.path.exists(beside) or beside.suffix else source  # noqa: PTH110  (a long name would raise)
    data_dir = settings.data_dir and spec.base / settings.data_dir.expanduser()
    return load_task(
        source, data_dir=data_dir, kind=settings.kind, columns=settings.columns, split=settings.split
    )


def _refuse_twins(what: str, labels: list[str]) -> None:
    for label, count in Counter(labels).items():
        if count > 1:
            raise InputError(
                f"The {what} {label} is given {count} times. Remove one, or in a spec give each a label."
            )
