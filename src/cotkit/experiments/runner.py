"""Run an experiment: fill the run folder, then score it, report it and mirror it in MLflow."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import dspy

from cotkit.errors import InputError
from cotkit.experiments import improving
from cotkit.experiments.answering import Answerer
from cotkit.experiments.cascading import fill_by_cascade
from cotkit.experiments.cells import Identities, cell_of
from cotkit.experiments.compiling import LoggedPool, compile_job, draw_logged_pool
from cotkit.experiments.connections import ENCODER_ROLES, Connections, load_encoders
from cotkit.experiments.final_table import write_final_table
from cotkit.experiments.following import change_over
from cotkit.experiments.job import Job, build_program
from cotkit.experiments.plan import after_trials, make_plan
from cotkit.experiments.progress import Progress
from cotkit.experiments.spec import Spec, read_spec, with_absolute_paths
from cotkit.experiments.speeds import remembering_speed, scoring_program
from cotkit.experiments.tracking.tracker import Tracker
from cotkit.files import atomic_write
from cotkit.models import LM
from cotkit.programs.cascade import Cascade
from cotkit.records import Cell, RunFolder, migrations, write_answers_file
from cotkit.records.input_tables import keep_input_table
from cotkit.report import Result, read_results, write_report
from cotkit.review.labels import carry_marks


class Results(list[Result]):
    """A result for each model, task, seed and method, and where the run left its files."""

    folder: Path
    report: Path
    answers: list[Path]  # For users' own data: each row with its answer.
    final: Path | None  # For users' own data: the file to hand on.
    tracking_uri: str
    mlflow_ui: str | None  # How to open MLflow on these runs; None if they could not be logged.


class _Work(NamedTuple):
    """A job that is connected to its models."""

    job: Job
    cell: Cell
    answerer: Answerer
    teacher: LM | None


_Pools = dict[str, LoggedPool]  # By name, as jobs share them.


def run(
    spec: Spec | Mapping[str, Any] | str | os.PathLike[str], *, quiet: bool = False, **options: Any
) -> Results:
    """Run an experiment, or carry on with it, and return its results.

        results = cotkit.run(cotkit.Spec(tasks=["sample"], methods=["zero-shot", "pa-cot"], limit=20))
        results = cotkit.run("pa-cot-main", tasks="aqua", methods=["pa-cot", MySelector], limit=100)

    `spec` is a `Spec`, a dict of its keys, a TOML file, or the name of a spec that ships with cotkit.
    `options` are keys of a spec, and outrank it. `tasks` and `methods` run only those, each with the settings
    and the label that the spec has for it, into the folder of the whole spec.
    """
    if not isinstance(spec, Spec):
        spec = Spec(**spec) if isinstance(spec, Mapping) else read_spec(spec)
    if options := {name: value for name, value in options.items() if value is not None}:
        spec = spec.with_options(**with_absolute_paths(options))
    progress = Progress(quiet=quiet)
    plan = make_plan(spec, progress)
    named = {encoder for job in plan.jobs for encoder in job.encoders.items()}
    encoders = {(role, name): ENCODER_ROLES[role].identity(name) for role, name in named}

    results = Results()
    results.folder, results.answers = plan.folder, []
    with Connections(plan.precisions) as connections, ExitStack() as stack:
        for job in plan.jobs:
            connections.connect(replace(job, needs_model=True) if plan.names_model else job)
        plan = after_trials(plan, spec, connections, progress)
        folder = stack.enter_context(RunFolder.writing(plan.folder, spec.name or plan.folder.name))
        work = [_prepare(job, connections, encoders, progress) for job in plan.jobs]
        _admit(folder, spec, work, progress)
        for label, job in {job.task_label: job for job in plan.jobs if job.task.table}.items():
            keep_input_table(folder, label, job.task, job.settings.choices)
        tracker = stack.enter_context(Tracker(folder, progress, tracing=spec.tracing))

        pools = _taught_pools(work, folder)
        for student, of_model in groupby(work, lambda each: connections.student(each.job)):
            for _, compared in groupby(of_model, _comparison):
                scored = _run_side_by_side(list(compared), folder, pools, results.answers)
                tracker.log(scored)
                results += scored
            if student and not any(each.lm is student for each in spec.models):
                student.backend.close()  # The next model needs the memory. A caller's own stays loaded.

        own = [each.cell for each in work if each.job.task.table]
        results.final = write_final_table(folder, progress, follow=own[-1]) if own else None
        everything: list[Result] = results
        if len(results) < len(folder.manifest.cells):  # The report keeps the methods of earlier commands.
            tracker.log(everything := read_results(folder))
        results.report = write_report(folder, everything)
        tracker.finish()
    results.tracking_uri, results.mlflow_ui = tracker.uri, tracker.how_to_open
    return results


def _prepare(job: Job, connections: Connections, encoders: Identities, progress: Progress) -> _Work:
    student, teacher = connections.models_for(job)
    lm = student if job.needs_model else None
    answerer = Answerer(lm, job.task, job.settings.concurrency, progress, job.judges)
    return _Work(job, cell_of(job, student, teacher, encoders), answerer, teacher)


def _admit(folder: RunFolder, spec: Spec, work: list[_Work], progress: Progress) -> None:
    cells = [each.cell for each in work]
    if len({cell.name for cell in cells}) < len(cells):
        raise InputError("Two models of the spec have the same name. Remove one, or give each a label.")
    change_over(folder, [each.job for each in work], cells, progress)
    # A method that is added alone is compared with the baseline that the folder has.
    if spec.baseline or len({cell.method for cell in cells}) > 1:
        folder.manifest.baseline = spec.baseline or cells[0].method
    elif spec.is_part and spec.whole.methods and not folder.manifest.baseline:
        folder.manifest.baseline = spec.whole.methods[0].title
    folder.admit(cells)
    for job, cell, _, _ in work:
        if job.has_own_demos and job.settings.demos:
            carry_marks(job.code.base / job.settings.demos, folder, cell)


def _taught_pools(work: list[_Work], folder: RunFolder) -> _Pools:
    """Have each teacher write all its pools and leave, so that no two models are in memory at once."""
    pools: _Pools = {}
    waiting = [each for each in work if not folder.program(each.cell).exists()]
    for backend in dict.fromkeys(each.teacher.backend for each in waiting if each.teacher):
        for job, cell, answerer, teacher in waiting:
            if teacher and teacher.backend is backend:
                _pool(job, cell, replace(answerer, lm=teacher), folder, pools)
        backend.close()
    return pools


def _comparison(work: _Work) -> tuple[str, str, int]:
    return work.cell.model, work.cell.task, work.cell.seed


def _run_side_by_side(
    work: list[_Work], folder: RunFolder, pools: _Pools, answers: list[Path]
) -> list[Result]:
    """Run the methods of one model, task and seed. All compile first, so that one that cannot stops early."""
    programs = [_compiled(each, folder, pools) for each in work]
    for (job, cell, answerer, _), program in zip(work, programs, strict=True):
        with migrations.carrying_on(folder, cell, job.task), remembering_speed(job, folder.rows(cell)):
            log, title = folder.rows(cell), f"{cell.task}, {cell.method}"
            if isinstance(program, Cascade):
                before = log.digest()
                fill_by_cascade(answerer, folder, log, program, job.scored, title, _budget(job, program))
                if log.digest() != before:  # A larger budget found work in a cell that was complete.
                    folder.reused.discard(cell.name)
            else:
                answerer.fill(log, program, job.scored, title)
        improving.carry_on(folder, cell, job, answerer)
        if job.task.table:
            written = write_answers_file(job.task, cell, folder)
            answers.append(written.path)
            if written.notice:
                answerer.progress.say(written.notice)
    first = next((each.answerer for each in work if each.answerer.lm), None)
    if first and first.lm and not first.lm.gives_logprobs and not first.task.is_similarity:
        first.progress.say(
            f"{first.lm.source.name} gives no log-probabilities, so each answer is read from the words of a "
            "plain request, and only a vote has a confidence."
        )
    return read_results(folder, [each.cell for each in work])


def _budget(job: Job, cascade: Cascade) -> int | None:
    """Return what the job's budget leaves for its rows. A saved program's pool was some other run's."""
    budget = job.settings.budget
    return budget and budget - (cascade.blend.spent if job.needs_pool else 0)


def _compiled(work: _Work, folder: RunFolder, pools: _Pools) -> dspy.Module:
    """Return the cell's program with its demos: as the folder has it, or else compiled now and saved."""
    job, cell, answerer, _ = work
    saved = folder.program(cell)
    if saved.exists() and cell.name in folder.reused and not isinstance(scoring_program(job), Cascade):
        return build_program(job)  # Nothing is left to ask it.
    load_encoders(job.encoders)
    if (job.needs_pool or job.takes_worked_rows) and saved.exists():
        # The rest of the rows must get the demos that the first ones had.
        program = build_program(job)
        if job.selector:
            program = job.selector.shell(program)
        program.load(saved)
        return program
    program, compilation = compile_job(job, answerer, _pool(job, cell, answerer, folder, pools), folder)
    if compilation:
        folder.record_compilation(cell, compilation)
    with atomic_write(saved) as draft:
        program.save(draft)
    return program


def _pool(job: Job, cell: Cell, writer: Answerer, folder: RunFolder, pools: _Pools) -> LoggedPool | None:
    """Return the cell's pool from those that this command has drawn, or else add it to them."""
    if cell.pool is None:
        return None
    if cell.pool not in pools:
        pools[cell.pool] = draw_logged_pool(job, writer, folder.pool(cell.pool))
    return pools[cell.pool]
