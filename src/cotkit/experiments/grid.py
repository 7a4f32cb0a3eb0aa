"""Lay a spec out as jobs: every model, task, seed and method."""

from collections import Counter
from typing import Any, NamedTuple

from cotkit.data import Task
from cotkit.errors import InputError, unknown
from cotkit.experiments import auto, methods, own_code
from cotkit.experiments.drawing import scored_positions
from cotkit.experiments.job import Job
from cotkit.experiments.methods import AUTO, Method
from cotkit.experiments.settings import Vetting
from cotkit.experiments.spec import MethodEntry, Settings, Spec
from cotkit.experiments.tasks import task_of
from cotkit.records import Taken


class _Named(NamedTuple):
    entry: MethodEntry
    label: str
    method: Method[Any] | None  # That of `auto` depends on the task.

    def fits(self, task: Task) -> bool:
        return not self.method or self.entry.program is not None or self.method.sort.includes(task)


def lay_out(spec: Spec, *, selecting: bool = False) -> list[Job]:
    """Return the jobs by model, task, seed and method. A method runs on the tasks of its own sort."""
    named = [_with_method(entry) for entry in spec.methods or [MethodEntry(name=AUTO)]]
    _refuse_twins("method", [each.label for each in named])
    code = own_code.OwnCode(spec.base)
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
                        taken = auto.take(task, settings, alone=len(named) == 1, selecting=selecting)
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


def taking(entry: MethodEntry, taken: Taken, spec: Spec) -> tuple[MethodEntry, str, Method[Any]]:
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
        return _Named(entry, entry.label or entry.name or "+".join(map(own_code.title, own)), method)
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
