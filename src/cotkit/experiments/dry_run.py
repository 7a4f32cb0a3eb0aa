"""Show what a plan would ask and how long that would take, with no model.

The time goes by the speed of the last run of that model, on that machine or server, with the same
concurrency and sort of reply. Each run keeps its speed in the user's cache.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import dspy

from cotkit.errors import InputError
from cotkit.experiments.job import Job, build_program, pool_settings, scoring_program
from cotkit.experiments.plan import make_plan
from cotkit.experiments.progress import Progress
from cotkit.experiments.spec import Spec
from cotkit.files import cache_dir, digest, read_json, write_json
from cotkit.models import DEFAULT_MODEL, redacted_url
from cotkit.programs import requests_of
from cotkit.programs.predict import PlainPredict, format_prompt
from cotkit.records import AutoChoice, Cell, Row, RowLog, RunFolder, example_row_key, row_key
from cotkit.selectors.cascade import SMALLEST_SAMPLE
from cotkit.selectors.trainset import inputs_of, parameters_of

_DECIDE_SPEED = {"url", "dtype", "device", "thinking", "max_tokens", "concurrency"}
_ROWS_READ = 2000
_ENOUGH_ROWS = 256  # Fewer may not have kept the model busy, so they do not replace a longer measurement.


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
        pool = len(job.pool)
        if job.selector:
            writer = (job.settings.teacher, job.settings.teacher_url) if job.is_taught else id(job.model)
            shared = (writer, job.task_label, job.seed, digest(pool_settings(job)))
            pool = 0 if shared in drawn else pool
            drawn.add(shared)
        cells.append(_planned_cell(job, folder, pool))
    times = [cell.seconds for cell in cells if cell.seconds is not None]
    prompt = next(filter(None, map(_first_prompt, plan.jobs)), None)
    return DryRun(cells, str(plan.folder), sum(times) if len(times) == len(cells) else None, prompt)


def _planned_cell(job: Job, folder: RunFolder | None, pool: int) -> PlannedCell:
    n = least = asked = len(job.scored)
    if cascade := job.cascade_selector:  # The embedder may answer all but a sample.
        pool = min(pool, cascade.largest_pool or pool)
        asked = min(n, cascade.budget - pool) if cascade.budget else n
        least = min(asked, SMALLEST_SAMPLE)
    trials = job.selector.most_replies(len(job.pool)) if job.selector else 0
    a_reply, a_row = requests_of(build_program(job)), requests_of(scoring_program(job))
    fewest = least * a_row[0] + pool * a_reply[0]
    most = asked * a_row[1] + (pool + trials) * a_reply[1]
    seconds = _seconds(job, folder, pool, trials)
    model = job.model.label or _named_model(job) or redacted_url(job.settings.url or "")
    return PlannedCell(model, job.task_label, job.label, job.seed, n, pool, fewest, most, seconds, job.auto)


def _seconds(job: Job, folder: RunFolder | None, pool: int, trials: int) -> float | None:
    """Return the time for the rows that the folder lacks, and for the demos unless it has those."""
    stored: Iterable[Row] = ()
    if folder and (cell := _stored_cell(job, folder)):
        stored = folder.rows(cell)
        if folder.program(cell).exists():
            pool = trials = 0
        elif cell.pool:
            pool = max(pool - len(folder.pool(cell.pool).failures()), 0)
    answered = {row_key(row) for row in stored if row["status"] != "failed"}
    rows = sum(not answered or example_row_key(job.task.examples[at]) not in answered for at in job.scored)
    if job.cascade_selector and job.settings.budget:
        rows = min(rows, job.settings.budget - pool)
    if not (rows or pool):
        return 0.0
    # A teacher's speed is not the student's, and a user's teleprompter does not say what it will ask.
    if pool and (job.is_taught or not job.selector):
        return None
    speed = _remembered(job).unless_shorter_than(_measured(job, stored))
    if not (speed.rows and speed.seconds):
        return None
    a_reply, a_row = requests_of(build_program(job))[0], requests_of(scoring_program(job))[0]
    return round(speed.seconds * (rows * a_row + (pool + trials) * a_reply), 3)


def _stored_cell(job: Job, folder: RunFolder) -> Cell | None:
    """A server's model that the command leaves unnamed is taken for the folder's, if that has only one."""
    model = job.model.label or _named_model(job)
    place = job.task_label, job.label, job.seed
    cells = [cell for cell in folder.manifest.cells if (cell.task, cell.method, cell.seed) == place]
    found = [cell for cell in cells if model in (cell.model, None) or not job.needs_model]
    return found[0] if len(found) == 1 else None


def _named_model(job: Job) -> str | None:
    """Return the model as the command names it, since a dry run connects to none. None is a server's own."""
    return job.model.name or (None if job.settings.url else DEFAULT_MODEL)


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


class _Speed(NamedTuple):
    """The seconds for each request that a row needs at the least, so that a vote compares with one voter."""

    seconds: float = 0.0
    rows: int = 0

    def unless_shorter_than(self, other: "_Speed") -> "_Speed":
        return self if self.rows >= min(other.rows, _ENOUGH_ROWS) else other


@contextmanager
def remembering_speed(job: Job, log: RowLog) -> Iterator[None]:
    """Keep the speed of the rows that the block adds to `log`, even if it is stopped."""
    earlier = {row_id for row_id, failed in log.failures().items() if not failed}
    try:
        yield
    finally:
        rows = log.by_id()
        speed = _measured(job, (rows[row_id] for row_id in rows if row_id not in earlier))
        if speed.rows and not job.model.lm:  # The job's settings do not describe a caller's own model.
            with suppress(OSError):  # No run fails for the sake of an estimate.
                write_json(_speed_file(job), speed.unless_shorter_than(_remembered(job))._asdict())


def _measured(job: Job, rows: Iterable[Row]) -> _Speed:
    asked = (
        row for row in rows if row["status"] != "failed" and row["requests"] and not row["cached_requests"]
    )
    seconds = [row["seconds"] for row in islice(asked, _ROWS_READ)]
    fewest = requests_of(scoring_program(job))[0] if seconds else 0
    return _Speed(sum(seconds) / len(seconds) / fewest, len(seconds)) if fewest else _Speed()


def _remembered(job: Job) -> _Speed:
    with suppress(InputError, KeyError, TypeError, ValueError):
        stored = read_json(_speed_file(job), "a model's speed")
        return _Speed(float(stored["seconds"]), int(stored["rows"]))
    return _Speed()


def _speed_file(job: Job) -> Path:
    options = job.settings.model_dump(include=_DECIDE_SPEED)
    # A label, a direct answer and a reasoned one each take a time of their own.
    steps = sorted({type(step).__name__ for step in scoring_program(job).predictors()})
    own = job.entry.program is not None and job.label
    return cache_dir() / "speeds" / f"{digest([_named_model(job), options, steps, own])[:20]}.json"
