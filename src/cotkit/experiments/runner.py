"""Run an experiment: fill the run folder, then score it, report it and mirror it in MLflow."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import dspy

from cotkit.errors import InputError
from cotkit.experiments import auto, improving
from cotkit.experiments.answering import Answerer
from cotkit.experiments.cascading import fill_by_cascade
from cotkit.experiments.compiling import LoggedPool, compile_job, draw_logged_pool
from cotkit.experiments.connections import ENCODER_ROLES, Connections, load_encoders
from cotkit.experiments.dry_run import remembering_speed
from cotkit.experiments.final_table import write_final_table
from cotkit.experiments.following import change_over
from cotkit.experiments.job import Job, build_program, cell_of, scoring_program
from cotkit.experiments.plan import make_plan
from cotkit.experiments.progress import Progress
from cotkit.experiments.spec import Spec, read_spec, with_absolute_paths
from cotkit.experiments.tracking.tracker import Tracker
from cotkit.files import atomic_write
from cotkit.models import LM
from cotkit.programs import Cascade
from cotkit.records import Cell, RunFolder, migrations, write_answers_file
from cotkit.records.input_tables import keep_input_table
from cotkit.report import Result, read_results, write_report
from cotkit.review.labelled_data import carry_marks


class Results(list[Result]):
    """A result for each model, task, seed and method, and where the run left its files."""

    folder: Path
    report: Path
    answers: list[Path]  # For users' own data: each row with its answer.
    final: Path | None  # For users' own data: the file to hand on.
    tracking_uri: str
    mlflow_ui: str | None  # How to open MLflow on these runs; None if they could not be logged.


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
        jobs = auto.after_trials(plan.jobs, plan.on_trial, spec, connections, progress)
        folder = stack.enter_context(RunFolder.writing(plan.folder, spec.name or plan.folder.name))
        pools: dict[str, LoggedPool] = {}
        work = []
        for job in jobs:
            student, teacher = connections.models_for(job)
            lm = student if job.needs_model else None
            answerer = Answerer(lm, job.task, job.settings.concurrency, progress, job.judges)
            work.append(
                _Work(job, cell_of(job, student, teacher, encoders), answerer, teacher, folder, pools)
            )
        _admit(folder, spec, work, progress)
        tracker = stack.enter_context(Tracker(folder, progress, tracing=spec.tracing))

        _draw_taught_pools(work)
        for student, of_model in groupby(work, lambda each: connections.student(each.job)):
            for _, group in groupby(of_model, lambda each: (each.cell.model, each.cell.task, each.cell.seed)):
                compared = list(group)
                results.answers += _run_side_by_side(compared, progress)
                tracker.log(scored := read_results(folder, [each.cell for each in compared]))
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


@dataclass(frozen=True)
class _Work:
    """A job that has its models, and its cell in the folder."""

    job: Job
    cell: Cell
    answerer: Answerer
    teacher: LM | None
    folder: RunFolder
    pools: dict[str, LoggedPool]  # Those that this command has drawn, by name. All its jobs share them.

    @property
    def is_compiled(self) -> bool:
        return self.folder.program(self.cell).exists()

    def pool(self) -> LoggedPool | None:
        if (name := self.cell.pool) is None:
            return None
        if name not in self.pools:
            writer = replace(self.answerer, lm=self.teacher or self.answerer.lm)
            self.pools[name] = draw_logged_pool(self.job, writer, self.folder.pool(name))
        return self.pools[name]

    def program(self) -> dspy.Module:
        """Return the program with its demos: as the folder has it, or else compiled now and saved."""
        job, cell, folder = self.job, self.cell, self.folder
        if self.is_compiled and cell.name in folder.reused and not job.is_cascade:
            return build_program(job)  # Nothing is left to ask it.
        load_encoders(job.encoders)
        if self.is_compiled and (job.needs_pool or job.takes_worked_rows):
            # The rest of the rows must get the demos that the first ones had.
            program = scoring_program(job)
            program.load(folder.program(cell))
            return program
        program, compilation = compile_job(job, self.answerer, self.pool(), folder)
        if compilation:
            folder.record_compilation(cell, compilation)
        with atomic_write(folder.program(cell)) as draft:
            program.save(draft)
        return program

    def answer(self, program: dspy.Module) -> None:
        """Answer the rows that the cell lacks."""
        job, cell, folder = self.job, self.cell, self.folder
        log, title = folder.rows(cell), f"{cell.task}, {cell.method}"
        if not isinstance(program, Cascade):
            self.answerer.fill(log, program, job.scored, title)
            return
        # The pool counts against the budget, unless it was that of the run which saved the program.
        spent = program.blend.spent if job.needs_pool else 0
        budget, before = job.settings.budget and job.settings.budget - spent, log.digest()
        fill_by_cascade(self.answerer, folder, log, program, job.scored, title, budget)
        if log.digest() != before:  # A larger budget found work in a cell that was complete.
            folder.reused.discard(cell.name)


def _admit(folder: RunFolder, spec: Spec, work: list[_Work], progress: Progress) -> None:
    """Record the cells and their inputs, or refuse them all before anything is written."""
    jobs, cells = [each.job for each in work], [each.cell for each in work]
    if len({cell.name for cell in cells}) < len(cells):
        raise InputError("Two models of the spec have the same name. Remove one, or give each a label.")
    change_over(folder, jobs, cells, progress)
    # A method that runs alone is compared with the folder's baseline, or else with the whole spec's first.
    if spec.baseline or len({cell.method for cell in cells}) > 1:
        folder.manifest.baseline = spec.baseline or cells[0].method
    elif spec.is_part and spec.whole.methods and not folder.manifest.baseline:
        folder.manifest.baseline = spec.whole.methods[0].title
    folder.admit(cells)
    for job, cell in zip(jobs, cells, strict=True):
        if job.has_own_demos and job.settings.demos:
            carry_marks(job.code.base / job.settings.demos, folder, cell)
    for label, job in {job.task_label: job for job in jobs if job.task.table}.items():
        keep_input_table(folder, label, job.task, job.settings.choices)


def _draw_taught_pools(work: list[_Work]) -> None:
    """Have each teacher write all its pools and leave, so that no two models are in memory at once."""
    by_teacher = defaultdict(list)
    for each in work:
        if each.teacher and not each.is_compiled:
            by_teacher[each.teacher.backend].append(each)
    for backend, taught in by_teacher.items():
        for each in taught:
            each.pool()
        backend.close()


def _run_side_by_side(work: list[_Work], progress: Progress) -> Iterator[Path]:
    """Run the methods of one model, task and seed, and yield their files of answers.

    All compile first, so that one that cannot stops the run early.
    """
    programs = [each.program() for each in work]
    for each, program in zip(work, programs, strict=True):
        job, cell, folder = each.job, each.cell, each.folder
        with migrations.carrying_on(folder, cell, job.task), remembering_speed(job, folder.rows(cell)):
            each.answer(program)
        improving.carry_on(folder, cell, job, each.answerer)
        if job.task.table:
            written = write_answers_file(job.task, cell, folder)
            if written.notice:
                progress.say(written.notice)
            yield written.path
    lm = next((each.answerer.lm for each in work if each.answerer.lm), None)
    if lm and not lm.gives_logprobs and not work[0].job.task.is_similarity:
        progress.say(
            f"{lm.backend.name} gives no log-probabilities, so each answer is read from the words of a "
            "plain request, and only a vote has a confidence."
        )
