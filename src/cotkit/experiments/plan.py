"""Check a spec's jobs, and name their folder, before any model is asked."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cotkit.errors import InputError
from cotkit.experiments.drawing import golds_of
from cotkit.experiments.grid import lay_out
from cotkit.experiments.job import Job
from cotkit.experiments.methods import METHODS
from cotkit.experiments.progress import Progress
from cotkit.experiments.resuming import as_begun
from cotkit.experiments.settings import Selecting, SelfLabelling
from cotkit.experiments.spec import Settings, Spec
from cotkit.files import digest
from cotkit.records import RUNS, Cell, RunFolder, safe_name
from cotkit.selectors.trainset import inputs_of, parameters_of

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
    jobs = lay_out(spec)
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
    # `lay_out` has its own word on labels.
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
