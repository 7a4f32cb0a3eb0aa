"""Run an experiment: fill the run folder, then score it, report it and mirror it in MLflow."""

import os
import platform
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from typing import Any

import dspy

from cotkit.data import answers_suffix, write_answers
from cotkit.errors import InputError
from cotkit.experiments import grid, models
from cotkit.experiments.answering import Asker
from cotkit.experiments.compiling import compile_job, load_embedder
from cotkit.experiments.job import Job
from cotkit.experiments.methods import POOL, REASONING
from cotkit.experiments.progress import Progress
from cotkit.experiments.spec import Spec
from cotkit.experiments.spec_files import read_spec
from cotkit.experiments.tracking import Tracker
from cotkit.files import digest, replacing
from cotkit.models import LM
from cotkit.records.folder import Cell, RunFolder, folder_name
from cotkit.report import write_report
from cotkit.report.results import Result, read_results

_VERSIONS = ("cotkit", "dspy", "mlflow", "scikit-learn", "sentence-transformers", "torch", "transformers")
_DECIDES_A_POOL = {"data_digest", "rows", "model_weights", "thinking", "labels", *POOL, *REASONING}


class Results(list[Result]):
    """A result for each model, task, seed and method, and where the run left its files."""

    folder: Path
    report: Path
    answers: list[Path]  # For users' own data: each row with its answer.
    tracking_uri: str
    mlflow_ui: str | None  # How to open MLflow on these runs; None if they could not be logged.


@dataclass(frozen=True)
class _Work:
    job: Job
    cell: Cell
    asker: Asker


def run(spec: Spec | Mapping[str, Any] | str | os.PathLike[str], *, quiet: bool = False) -> Results:
    """Run an experiment, or carry on with it, and return its results.

        results = cotkit.run(cotkit.Spec(tasks=["sample"], methods=["zero-shot", "pa-cot"], limit=20))

    `spec` is a `Spec`, a dict of its keys, a TOML file, or the name of a spec that ships with cotkit.
    """
    if not isinstance(spec, Spec):
        spec = Spec(**spec) if isinstance(spec, Mapping) else read_spec(spec)
    progress = Progress(quiet=quiet)
    jobs = grid.lay_out(spec)
    for job in jobs:
        grid.check(job)

    results = Results()
    results.folder, results.answers = grid.folder_of(spec, jobs), []
    with ExitStack() as stack:
        lms = _connect(jobs, stack)
        folder = stack.enter_context(RunFolder.writing(results.folder, spec.name or results.folder.name))
        work = [_prepare(job, lms[id(job.model)], folder, progress) for job in jobs]
        _admit(folder, spec, [each.cell for each in work])
        for task, kind in {each.cell.task: each.cell.kind for each in work if each.job.task.table}.items():
            progress.say(f"{task}: the answer kind is {kind}. If that is wrong, set --kind.")
        tracker = stack.enter_context(Tracker(folder, progress, tracing=spec.tracing))

        for model, of_model in groupby(work, lambda each: id(each.job.model)):
            for _, compared in groupby(of_model, lambda each: (each.cell.task, each.cell.seed)):
                results += _run_side_by_side(list(compared), folder, tracker, results.answers)
            if lm := lms[model]:
                lm.backend.close()  # The next model needs the memory.

        # The folder may hold methods from earlier commands, which the report keeps.
        everything = results if len(results) == len(folder.manifest.cells) else read_results(folder)
        results.report = write_report(folder, everything)
        tracker.finish()
    results.tracking_uri, results.mlflow_ui = tracker.uri, tracker.how_to_open
    return results


def _connect(jobs: list[Job], stack: ExitStack) -> dict[int, LM | None]:
    lms: dict[int, LM | None] = {}
    for job in jobs:
        if lms.setdefault(id(job.model), None) is None and job.needs_model:
            lm = lms[id(job.model)] = models.connect_for(job)
            stack.callback(lm.backend.close)
    return lms


def _prepare(job: Job, connected: LM | None, folder: RunFolder, progress: Progress) -> _Work:
    lm = models.tuned_for(job, connected) if connected and job.needs_model else None
    kind = job.task.kind or _kind_without_labels(job, lm, folder)
    settings = job.record | (
        {"model_weights": lm.source.weights, "thinking": job.settings.thinking} if lm else {}
    )
    model = job.model.label or (connected.source.name if connected else "none")
    cell = Cell(
        model,
        job.task_label,
        job.label,
        job.seed,
        kind,
        len(job.scored),
        settings,
        job.benchmark,
        job.task.scale,
    )
    return _Work(job, cell, Asker(lm, kind, job.settings.concurrency, progress))


def _kind_without_labels(job: Job, lm: LM | None, folder: RunFolder) -> str:
    kinds = folder.manifest.kinds
    if job.task.digest not in kinds:
        saved = [kind for each in job.program(None).predictors() if (kind := getattr(each, "kind", None))]
        first = [job.task.examples[position] for position in job.scored[:100]]
        kinds[job.task.digest] = saved[0] if saved else models.told_kind(job, lm, first) if lm else "text"
    return kinds[job.task.digest]


def _admit(folder: RunFolder, spec: Spec, cells: list[Cell]) -> None:
    if len({cell.name for cell in cells}) < len(cells):
        raise InputError("Two models of the spec have the same name. Remove one, or give each a label.")
    folder.manifest.baseline = spec.baseline
    folder.manifest.versions = {"python": platform.python_version()} | {
        name: version(name) for name in _VERSIONS
    }
    folder.admit(cells)


def _run_side_by_side(
    work: list[_Work], folder: RunFolder, tracker: Tracker, answers: list[Path]
) -> list[Result]:
    """Run the methods of one model, task and seed. All compile first, so that one that cannot stops early."""
    for each, program in [(each, _program(each, folder)) for each in work]:
        job, cell = each.job, each.cell
        examples = {position: job.task.examples[position] for position in job.scored}
        each.asker.fill(folder.rows(cell), program, examples, f"{cell.task}, {cell.method}")
        if job.task.table:
            answers.append(_write_answers(job, cell, folder))
    results = read_results(folder, [each.cell for each in work])
    tracker.log(results)
    return results


def _program(work: _Work, folder: RunFolder) -> dspy.Module:
    job, cell = work.job, work.cell
    program = job.program(cell.kind)
    if list(folder.rows(cell).failures().values()) == [False] * cell.n and folder.program(cell).exists():
        return program  # Nothing is left to ask it.
    load_embedder(job, program)
    if job.needs_pool and folder.program(cell).exists():
        # The rest of the rows must get the demos that the first ones had.
        program = job.teleprompter().shell(program) if job.method.selector else program
        program.load(folder.program(cell))
        return program
    shared = digest({name: value for name, value in cell.settings.items() if name in _DECIDES_A_POOL})
    pool = folder_name(cell.task, cell.model, f"seed{cell.seed}", cell.kind, shared[:8])
    program, compilation = compile_job(job, work.asker, folder.pool(pool))
    if compilation:
        folder.record_compilation(cell, compilation)
    with replacing(folder.program(cell)) as draft:
        program.save(draft)
    return program


def _write_answers(job: Job, cell: Cell, folder: RunFolder) -> Path:
    answers = {
        row["id"]: {
            "score" if job.pairs else "answer": row["answer"],
            **(row.get("factors") or {}),
            **({"confidence": row["confidence"]} if "confidence" in row else {}),
            "status": row["status"],
        }
        for row in folder.rows(cell)
    }
    path = folder.file(cell, f"answers{answers_suffix(job.task)}")
    write_answers(job.task, answers, path)
    return path
