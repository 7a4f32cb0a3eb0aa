"""Run an experiment: fill the run folder, then score it, report it and mirror it in MLflow."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import dspy

from cotkit.data import Task
from cotkit.errors import InputError
from cotkit.experiments.answering import Answerer
from cotkit.experiments.cells import Identities, cell_of
from cotkit.experiments.compiling import LoggedPool, compile_job, logged_pool
from cotkit.experiments.connections import ENCODER_ROLES, Connections, load_encoders, tuned_for
from cotkit.experiments.job import Job
from cotkit.experiments.plan import make_plan
from cotkit.experiments.progress import Progress
from cotkit.experiments.sampling import golds_of
from cotkit.experiments.spec import Spec, read_spec
from cotkit.experiments.tracking.tracker import Tracker
from cotkit.files import atomic_write
from cotkit.models import LM
from cotkit.records import Cell, RowLog, RunFolder, write_answers_file
from cotkit.records.migrations import with_absences
from cotkit.report import Result, read_results, write_report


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
    asker: Answerer
    teacher: LM | None


def run(spec: Spec | Mapping[str, Any] | str | os.PathLike[str], *, quiet: bool = False) -> Results:
    """Run an experiment, or carry on with it, and return its results.

        results = cotkit.run(cotkit.Spec(tasks=["sample"], methods=["zero-shot", "pa-cot"], limit=20))

    `spec` is a `Spec`, a dict of its keys, a TOML file, or the name of a spec that ships with cotkit.
    """
    if not isinstance(spec, Spec):
        spec = Spec(**spec) if isinstance(spec, Mapping) else read_spec(spec)
    progress = Progress(quiet=quiet)
    plan = make_plan(spec, progress)
    named = {encoder for job in plan.jobs for encoder in job.encoders.items()}
    encoders = {(role, name): ENCODER_ROLES[role].identity(name) for role, name in named}

    results = Results()
    results.folder, results.answers = plan.folder, []
    with Connections(plan.precisions) as models, ExitStack() as stack:
        for job in plan.jobs:
            models.connect(job)
        folder = stack.enter_context(RunFolder.writing(plan.folder, spec.name or plan.folder.name))
        work = [_prepare(job, models, encoders, progress) for job in plan.jobs]
        _admit(folder, spec, [each.cell for each in work])
        tracker = stack.enter_context(Tracker(folder, progress, tracing=spec.tracing))

        pools = _taught_pools(work, folder)
        for student, of_model in groupby(work, lambda each: models.student(each.job)):
            for _, compared in groupby(
                of_model, lambda each: (each.cell.model, each.cell.task, each.cell.seed)
            ):
                results += _run_side_by_side(list(compared), folder, pools, tracker, results.answers)
            if student:
                student.backend.close()  # The next model needs the memory.

        everything: list[Result] = results
        if len(results) < len(folder.manifest.cells):  # The report keeps the methods of earlier commands.
            tracker.log(everything := read_results(folder))
        results.report = write_report(folder, everything)
        tracker.finish()
    results.tracking_uri, results.mlflow_ui = tracker.uri, tracker.how_to_open
    return results


def _prepare(job: Job, models: Connections, encoders: Identities, progress: Progress) -> _Work:
    student, teacher = (lm and tuned_for(job, lm) for lm in (models.student(job), models.teacher(job)))
    lm = student if job.needs_model else None
    asker = Answerer(lm, job.task, job.settings.concurrency, progress, job.judges)
    return _Work(job, cell_of(job, student, teacher, encoders), asker, teacher)


def _admit(folder: RunFolder, spec: Spec, cells: list[Cell]) -> None:
    if len({cell.name for cell in cells}) < len(cells):
        raise InputError("Two models of the spec have the same name. Remove one, or give each a label.")
    # A method that is added alone is compared with the baseline that the folder has.
    if spec.baseline or len({cell.method for cell in cells}) > 1:
        folder.manifest.baseline = spec.baseline or cells[0].method
    folder.admit(cells)


def _taught_pools(work: list[_Work], folder: RunFolder) -> dict[str, LoggedPool]:
    """Have each teacher write all its pools and leave, so that no two models are in memory at once."""
    pools: dict[str, LoggedPool] = {}
    taught = [
        (each, each.teacher) for each in work if each.teacher and not folder.program(each.cell).exists()
    ]
    for backend in dict.fromkeys(teacher.backend for _, teacher in taught):
        for each, teacher in taught:
            if teacher.backend is backend:
                _pool(replace(each, asker=replace(each.asker, lm=teacher)), folder, pools)
        backend.close()
    return pools


def _pool(work: _Work, folder: RunFolder, pools: dict[str, LoggedPool]) -> LoggedPool | None:
    """Return the cell's pool from those that this command has drawn, or else add it to them."""
    if (name := work.cell.pool) is None:
        return None
    if name not in pools:
        pools[name] = logged_pool(work.job, work.asker, folder.pool(name))
    return pools[name]


def _run_side_by_side(
    work: list[_Work], folder: RunFolder, pools: dict[str, LoggedPool], tracker: Tracker, answers: list[Path]
) -> list[Result]:
    """Run the methods of one model, task and seed. All compile first, so that one that cannot stops early."""
    for each, program in [(each, _program(each, folder, pools)) for each in work]:
        job, cell = each.job, each.cell
        if cell.optional:
            _grade_absences(folder.rows(cell), job.task)
        each.asker.fill(folder.rows(cell), program, job.scored, f"{cell.task}, {cell.method}")
        if job.task.table:
            written = write_answers_file(job.task, cell, folder)
            answers.append(written.path)
            if written.notice:
                each.asker.progress.say(written.notice)
    asker = next((each.asker for each in work if each.asker.lm), None)
    if asker and asker.lm and not asker.lm.gives_logprobs and asker.task.kind != "similarity":
        asker.progress.say(
            f"{asker.lm.source.name} gives no log-probabilities, so each answer is read from the words of a "
            "plain request, and only a vote has a confidence."
        )
    results = read_results(folder, [each.cell for each in work])
    tracker.log(results)
    return results


def _grade_absences(log: RowLog, task: Task) -> None:
    """Bring older rows up to date, so that one score does not mix two meanings of a null."""
    log.rewrite(lambda row: with_absences(row, task.outputs, golds_of(task.examples[row["id"]], task)))


def _program(work: _Work, folder: RunFolder, pools: dict[str, LoggedPool]) -> dspy.Module:
    job, cell = work.job, work.cell
    saved = folder.program(cell)
    if saved.exists() and folder.rows(cell).is_complete(cell.n):
        return job.program()  # Nothing is left to ask it.
    load_encoders(job.encoders)
    if job.needs_pool and saved.exists():
        # The rest of the rows must get the demos that the first ones had.
        program = job.teleprompter().shell(job.program()) if job.method.selector else job.program()
        program.load(saved)
        return program
    program, compilation = compile_job(job, work.asker, _pool(work, folder, pools))
    if compilation:
        folder.record_compilation(cell, compilation)
    with atomic_write(saved) as draft:
        program.save(draft)
    return program
