"""Check a spec's jobs, and name their folder, before any model is asked."""

from dataclasses import dataclass, replace
from pathlib import Path

from cotkit.data import signature_for
from cotkit.errors import InputError
from cotkit.experiments.drawing import golds_of
from cotkit.experiments.grid import lay_out
from cotkit.experiments.job import Job
from cotkit.experiments.progress import Progress
from cotkit.experiments.spec import Settings, Spec
from cotkit.files import digest
from cotkit.records import RUNS, RunFolder, safe_name
from cotkit.selectors.reasoner import reasoners_of
from cotkit.selectors.trainset import inputs_of, parameters_of

# They decide no reply, or reach the folder's name through the data's digest or a job's record.
_NOT_IN_A_NAME = {"concurrency", "timeout", "retries", "pattern", "signature", "choices"}


@dataclass(frozen=True)
class Plan:
    jobs: list[Job]
    folder: Path


def make_plan(spec: Spec, progress: Progress) -> Plan:
    """Return what a run carries out, and a dry run shows. It says what the model will see."""
    jobs = lay_out(spec)
    for job in jobs:
        check(job)
    introduce(jobs, progress)
    folder = _folder_of(spec, jobs)
    told = RunFolder.open(folder).manifest.kinds if RunFolder.is_at(folder) else {}
    return Plan([_as_begun(job, told) for job in jobs], folder)


def introduce(jobs: list[Job], progress: Progress) -> None:
    for task in {job.task_label: job.task for job in jobs}.values():
        for line in task.understood:
            progress.say(line)


def check(job: Job) -> None:
    """Build everything that the job will need, so that a mistake costs no model time."""
    program = job.program()
    taken = inputs_of(job.task.examples[0], parameters_of(program))
    if len(inputs := job.task.signature.input_fields) > 1 and (lost := [n for n in inputs if n not in taken]):
        raise InputError(
            f"The program of {job.label} has no argument {lost[0]!r}, which {job.task_label} gives it. "
            "Add the argument, or name the columns with --input."
        )
    if not job.needs_pool:
        return
    job.teleprompter()
    if job.sees_labels and job.pool and not any(golds_of(each, job.task) for each in job.pool):
        raise InputError(f"{job.task_label} has no labels for {job.label} to use. Add some, or drop labels.")
    if not job.pool:
        raise InputError(
            f"Every row of {job.task_label} is scored, so none is left to learn labels from. Set --limit."
        )
    if job.method.selector and not reasoners_of(program):
        raise InputError(
            f"The program of {job.label} has no reasoning field to pick demos by. "
            "Use dspy.ChainOfThought or cotkit.CoT in it."
        )
    if job.method.selector and len(job.pool) < job.settings.k:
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
    settings = spec.model_dump(include=Settings.model_fields.keys() - _NOT_IN_A_NAME, exclude_none=True)
    own = [
        job.record
        for job in jobs
        if job.entry.given().keys() - {"name"} or job.settings.demos or job.settings.pattern
    ]
    data = {job.task_label: job.task.digest for job in jobs}
    decided_by = digest([settings, [model.given() for model in spec.models], data, own])
    return RUNS / f"{safe_name('-'.join(data))}_{decided_by[:8]}"


def _as_begun(job: Job, told: dict[str, str]) -> Job:
    """A folder of format 1 fixed the kind of unlabelled answers, and its other rows must keep to it."""
    if job.task.kind or job.task.digest not in told:
        return job
    return replace(job, task=replace(job.task, signature=signature_for(told[job.task.digest])))
