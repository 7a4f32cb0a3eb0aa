"""Keep a job to the choices with which its folder began, whatever today's defaults are."""

from dataclasses import replace

from cotkit.data import signature_for
from cotkit.experiments import auto
from cotkit.experiments.grid import taking
from cotkit.experiments.job import Job
from cotkit.experiments.settings import Voting
from cotkit.experiments.spec import Settings, Spec
from cotkit.records import Cell, Manifest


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
    if not (job.method.takes(Voting) and begun) or any(each.get("sums") for each in begun):
        return job
    return replace(job, settings=Settings.model_validate({"sums": False} | job.settings.given()))
