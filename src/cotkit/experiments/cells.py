"""Describe a job as its run folder records it: what it asks, and what makes its replies."""

import platform
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version

from cotkit.experiments.job import Job
from cotkit.files import digest
from cotkit.models import LM
from cotkit.records import Cell, folder_name

Identities = Mapping[tuple[str, str], str]
"""The identity of each encoder, by its role and name."""

_LIBRARIES = ("cotkit", "dspy", "mlflow", "scikit-learn", "sentence-transformers", "torch", "transformers")


def cell_of(job: Job, student: LM | None, teacher: LM | None, encoders: Identities) -> Cell:
    """Return the job's cell. One that needs no model still goes under the name of its entry's."""
    lm = student if job.needs_model else None
    made_by = {
        "model": lm and lm.identity(concurrency=job.settings.concurrency),
        "teacher": teacher and teacher.identity(concurrency=job.settings.concurrency),
        **{role: encoders[role, name] for role, name in job.encoders.items()},
        "code": job.sources,
    }
    model = job.model.label or (student.source.name if student else "none")
    task, kind = job.task, job.task.kind or "any"
    served = {"model_weights": lm.source.weights, "thinking": job.settings.thinking} if lm else {}
    writer, written = model, served
    if teacher:
        writer, written = teacher.source.name, {"model_weights": teacher.source.weights, "thinking": None}
        served = served | {"teacher": writer}
    pool = folder_name(job.task_label, writer, f"seed{job.seed}", kind, digest(job.pool_record | written)[:8])
    return Cell(
        model,
        job.task_label,
        job.label,
        job.seed,
        kind,
        len(job.scored),
        job.record | served,
        job.benchmark,
        task.scale,
        inputs=tuple(task.signature.input_fields),
        outputs={name: each.dump() for name, each in task.outputs.items()},
        made_by={name: part for name, part in made_by.items() if part},
        pool=pool if job.method.selector else None,
        versions=_versions(),
        auto=job.auto,
        optional=tuple(name for name, each in task.outputs.items() if each.optional),
    )


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
