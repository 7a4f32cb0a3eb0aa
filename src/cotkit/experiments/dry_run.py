"""Show what a plan would ask and how long that would take, with no model."""

from collections.abc import Iterable
from dataclasses import dataclass

import dspy

from cotkit.errors import InputError
from cotkit.experiments.cells import pool_settings
from cotkit.experiments.job import Job, build_program, build_teleprompter
from cotkit.experiments.plan import make_plan
from cotkit.experiments.progress import Progress
from cotkit.experiments.spec import Spec
from cotkit.experiments.speeds import named_model, scoring_program, seconds_a_request
from cotkit.files import digest
from cotkit.models import redacted_url
from cotkit.programs import requests_of
from cotkit.programs.predict import PlainPredict, format_prompt
from cotkit.records import AutoChoice, Cell, Row, RunFolder, example_row_key, row_key
from cotkit.selectors.cascade import SMALLEST_SAMPLE
from cotkit.selectors.trainset import inputs_of, parameters_of


@dataclass(frozen=True)
class PlannedCell:
    model: str
    task: str
    method: str
    seed: int
    n: int
    pool: int  # Questions that are answered for this cell; 0 if an earlier one shares them.
    fewest_requests: int
    most_requests: int
    seconds: float | None  # For what the folder lacks, at a speed that was measured. None if there is none.
    auto: AutoChoice | None  # What it would take, and why.


@dataclass(frozen=True)
class DryRun:
    cells: list[PlannedCell]
    folder: str
    seconds: float | None  # Of all the cells; None unless each has an estimate.
    prompt: str | None  # The first request. Demos are chosen only once a model has answered the pool.


def make_dry_run(spec: Spec) -> DryRun:
    plan = make_plan(spec, Progress())
    folder = RunFolder.open(plan.folder) if RunFolder.is_at(plan.folder) else None
    cells, drawn = [], set()
    for job in plan.jobs:
        a_reply, a_row = requests_of(build_program(job)), requests_of(scoring_program(job))
        pool, beyond_the_pool = len(job.pool), 0
        if job.selector:
            beyond_the_pool = job.selector.most_replies(pool)
            writer = (job.settings.teacher, job.settings.teacher_url) if job.is_taught else id(job.model)
            shared = (writer, job.task_label, job.seed, digest(pool_settings(job)))
            pool *= shared not in drawn
            drawn.add(shared)
        n = len(job.scored)
        least = asked = n
        if "budget" in job.method.settings:  # The embedder may answer all but a sample.
            pool = min(pool, build_teleprompter(job).largest_pool or pool)
            asked = min(n, (job.settings.budget or n + pool) - pool)
            least = min(asked, SMALLEST_SAMPLE)
        fewest = least * a_row[0] + pool * a_reply[0]
        most = asked * a_row[1] + (pool + beyond_the_pool) * a_reply[1]
        seconds = _seconds(job, folder, pool, beyond_the_pool)
        model = job.model.label or named_model(job) or redacted_url(job.settings.url or "")
        cells.append(
            PlannedCell(model, job.task_label, job.label, job.seed, n, pool, fewest, most, seconds, job.auto)
        )
    times = [cell.seconds for cell in cells if cell.seconds is not None]
    prompt = next(filter(None, map(_first_prompt, plan.jobs)), None)
    return DryRun(cells, str(plan.folder), sum(times) if len(times) == len(cells) else None, prompt)


def _seconds(job: Job, folder: RunFolder | None, pool: int, beyond_the_pool: int) -> float | None:
    """Return the time for the rows that the folder lacks, and for the demos unless it has those."""
    stored: Iterable[Row] = ()
    if folder and (cell := _stored_cell(job, folder)):
        stored = folder.rows(cell)
        if folder.program(cell).exists():
            pool = beyond_the_pool = 0
        elif cell.pool:
            pool = max(pool - len(folder.pool(cell.pool).failures()), 0)
    answered = {row_key(row) for row in stored if row["status"] != "failed"}
    rows = sum(not answered or example_row_key(job.task.examples[at]) not in answered for at in job.scored)
    if "budget" in job.method.settings and job.settings.budget:
        rows = min(rows, job.settings.budget - pool)
    if not (rows or pool):
        return 0.0
    # A teacher's speed is not the student's, and a user's teleprompter does not say what it will ask.
    if (pool and (job.is_taught or not job.selector)) or not (speed := seconds_a_request(job, stored)):
        return None
    a_reply, a_row = requests_of(build_program(job))[0], requests_of(scoring_program(job))[0]
    return round(speed * (rows * a_row + (pool + beyond_the_pool) * a_reply), 3)


def _stored_cell(job: Job, folder: RunFolder) -> Cell | None:
    """A server's model that the command leaves unnamed is taken for the folder's, if that has only one."""
    model = job.model.label or named_model(job)
    place = job.task_label, job.label, job.seed
    cells = [cell for cell in folder.manifest.cells if (cell.task, cell.method, cell.seed) == place]
    found = [cell for cell in cells if model in (cell.model, None) or not job.needs_model]
    return found[0] if len(found) == 1 else None


def _first_prompt(job: Job) -> str | None:
    try:
        predictor = build_program(job).predictors()[0]
        inputs = inputs_of(job.task.examples[job.scored[0]], parameters_of(predictor))
    except (IndexError, InputError):  # It asks no model, or its first step does not take the task's inputs.
        return None
    if isinstance(predictor, PlainPredict):
        return predictor.prompt(**inputs)
    adapter = dspy.settings.adapter or dspy.XMLAdapter()
    return format_prompt(adapter.format(predictor.signature, predictor.demos, inputs))
