"""Lay a spec out as jobs: every model, task, seed and method."""

import math
from collections import Counter
from typing import Any

from cotkit.data import Task
from cotkit.errors import InputError, unknown
from cotkit.experiments import methods, own_code
from cotkit.experiments.drawing import key_of, scored_positions
from cotkit.experiments.job import Job
from cotkit.experiments.methods import Method
from cotkit.experiments.spec import MethodEntry, Settings, Spec
from cotkit.experiments.tasks import task_of

_Named = tuple[MethodEntry, Method[Any], str]  # With its label.


def lay_out(spec: Spec) -> list[Job]:
    """Return the jobs by model, task, seed and method. A method runs on the tasks of its own sort."""
    named = [_with_method(entry) for entry in spec.methods]
    _refuse_twins("method", [label for _, _, label in named])
    code = own_code.OwnCode(spec.base)
    tasks = [(entry, task_of(spec, entry, code)) for entry in spec.tasks]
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
                    jobs.append(Job(model, task, title, entry, method, label, seed, settings, scored, code))

    if spec.labels and not any(job.sees_labels for job in jobs):
        raise InputError("No method here can use labels. Choose pa-cot-plus or pa-cot-vote, or drop labels.")
    labels = dict.fromkeys(job.label for job in jobs)
    if unused := [label for _, _, label in named if label not in labels]:
        raise _misfit(unused[0], tasks[0][1])
    if spec.baseline and spec.baseline not in labels:
        raise unknown("baseline", spec.baseline, labels)
    return jobs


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


def _refuse_twins(what: str, labels: list[str]) -> None:
    for label, count in Counter(labels).items():
        if count > 1:
            raise InputError(
                f"The {what} {label} is given {count} times. Remove one, or in a spec give each a label."
            )
