"""Describe a job as its run folder records it: what it asks, and what makes its replies."""

import platform
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from typing import Any

from cotkit.experiments.job import Job
from cotkit.experiments.methods import COT, POOL
from cotkit.experiments.user_code import is_reference
from cotkit.files import digest
from cotkit.models import LM
from cotkit.records import Cell, Origin, folder_name

_LIBRARIES = ("cotkit", "dspy", "mlflow", "scikit-learn", "sentence-transformers", "torch", "transformers")
_DECIDES_A_POOL = ("data_digest", "rows", "labels", "program_digest", *POOL, *COT)
# Unset, these must part a method neither from the shared pool nor from a folder that does not have them.
_RECORDED_IF_SET = ("labels", "demo_tokens", "instruction", "grade", "sums")
_NOT_RECORDED = ("demos", "pattern", "budget")  # The first two are there as digests, and a budget may grow.


def cell_of(
    job: Job, student: LM | None, teacher: LM | None, encoders: Mapping[tuple[str, str], str]
) -> Cell:
    """Return the job's cell. `encoders` has the identity of each, by its role and name.

    A job that needs no model still goes under the name of its entry's model.
    """
    lm = student if job.needs_model else None
    made_by = {
        "model": lm and lm.identity(concurrency=job.settings.concurrency),
        "teacher": teacher and teacher.identity(concurrency=job.settings.concurrency),
        **{role: encoders[role, name] for role, name in job.encoders.items()},
        "code": _code_hashes(job),
    }
    model = job.model.label or (student.source.name if student else "none")
    task, kind = job.task, job.task.kind or "any"
    served = {"model_weights": lm.source.weights, "thinking": job.settings.thinking} if lm else {}
    writer, written = model, served
    if teacher:
        writer, written = teacher.source.name, {"model_weights": teacher.source.weights, "thinking": None}
        served = served | {"teacher": writer}
    pool = None
    if job.selector:
        # A pool follows its questions as the data changes, but not the labels that it was checked by.
        began = job.began if job.began and not job.sees_labels else {}
        decided_by = digest(pool_settings(job) | began | written)
        pool = folder_name(job.task_label, writer, f"seed{job.seed}", kind, decided_by[:8])
    return Cell(
        model,
        job.task_label,
        job.label,
        job.seed,
        kind,
        len(job.scored),
        recorded_settings(job) | served,
        job.benchmark,
        task.scale,
        inputs=tuple(task.signature.input_fields),
        outputs={name: each.dump() for name, each in task.outputs.items()},
        made_by={name: part for name, part in made_by.items() if part},
        pool=pool,
        versions=_versions(),
        auto=job.auto,
        optional=tuple(name for name, each in task.outputs.items() if each.optional),
        origin=origin_of(job),
    )


def origin_of(job: Job) -> Origin | None:
    task, settings = job.task, job.settings
    if not task.table:
        return None
    signature = replace(task, examples=[], train=[], placeholders={}).digest
    began = job.began or {"data_digest": task.digest, "rows": len(job.scored)}
    return Origin(signature, began, settings.limit, job.file, settings.k if job.takes_worked_rows else None)


def recorded_settings(job: Job) -> dict[str, Any]:
    """Return the settings that decide the job's replies, as plain data."""
    settings = job.settings
    values = job.method_settings
    values |= {"instruction": settings.instruction, "grade": job.judges and settings.grade}
    record = {"data_digest": job.task.digest, "rows": len(job.scored), "name": job.entry.name}
    for name, value in values.items():
        if name not in _NOT_RECORDED and (value or name not in _RECORDED_IF_SET):
            record[name] = value
    if job.needs_pool:
        record |= {"pool_size": job.pool_size, "protocol": settings.protocol}
    if job.entry.teleprompter:
        record["labels"] = settings.labels
    record |= {f"{role}_digest": job.code.fingerprint(each) for role, each in _user_code(job).items()}
    if job.has_own_demos:
        record["demos_digest"] = digest([dict(demo.items()) for demo in job.demos])
    return record


def pool_settings(job: Job) -> dict[str, Any]:
    """Return what decides the pool's replies. Jobs of a model, task and seed that agree on it share them."""
    # The embedder picks the labels that a classifier is shown.
    deciding = _DECIDES_A_POOL if job.method.reasons else (*_DECIDES_A_POOL, "embedder")
    settings = {name: value for name, value in recorded_settings(job).items() if name in deciding}
    if not job.sees_labels:
        settings.pop("labels", None)  # A user's teleprompter records it either way.
    if job.entry.program is not None:
        settings |= job.code.sources(job.entry.program)
    if job.cascade_selector and (most := job.cascade_selector.largest_pool) and most < job.pool_size:
        settings["largest_pool"] = most
    return settings


def _user_code(job: Job) -> dict[str, Any]:
    pattern = job.method_settings.get("pattern")
    given = {"program": job.entry.program, "teleprompter": job.entry.teleprompter, "pattern": pattern}
    return {role: reference for role, reference in given.items() if reference is not None}


def _code_hashes(job: Job) -> dict[str, str]:
    references = [*_user_code(job).values(), *filter(is_reference, [job.settings.signature])]
    return {name: hashed for each in references for name, hashed in job.code.sources(each).items()}


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
