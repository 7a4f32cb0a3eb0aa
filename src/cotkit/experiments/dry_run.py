"""Show what a plan would ask, with no model. Its programs and selectors say that themselves."""

from dataclasses import dataclass

import dspy

from cotkit.errors import InputError
from cotkit.experiments.cells import pool_settings
from cotkit.experiments.job import Job, build_program, build_teleprompter
from cotkit.experiments.plan import make_plan
from cotkit.experiments.progress import Progress
from cotkit.experiments.spec import Spec
from cotkit.files import digest
from cotkit.models import DEFAULT_MODEL, redacted_url
from cotkit.programs import requests_of
from cotkit.programs.predict import PlainPredict, format_prompt
from cotkit.records import AutoChoice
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
    auto: AutoChoice | None  # What it would take, and why.


@dataclass(frozen=True)
class DryRun:
    cells: list[PlannedCell]
    folder: str
    prompt: str | None  # The first request. Demos are chosen only once a model has answered the pool.


def make_dry_run(spec: Spec) -> DryRun:
    plan = make_plan(spec, Progress())
    cells, drawn = [], set()
    for job in plan.jobs:
        program = build_program(job)
        a_reply = a_row = requests_of(program)
        pool, beyond_the_pool = len(job.pool), 0
        if job.method.selector:
            selector = build_teleprompter(job)
            a_row, beyond_the_pool = requests_of(selector.shell(program)), selector.most_replies(pool)
            writer = (job.settings.teacher, job.settings.teacher_url) if job.is_taught else id(job.model)
            shared = (writer, job.task_label, job.seed, digest(pool_settings(job)))
            pool *= shared not in drawn
            drawn.add(shared)
        n = len(job.scored)
        fewest, most = n * a_row[0] + pool * a_reply[0], n * a_row[1] + (pool + beyond_the_pool) * a_reply[1]
        model = job.model.label or job.model.name or redacted_url(job.settings.url or "") or DEFAULT_MODEL
        cells.append(PlannedCell(model, job.task_label, job.label, job.seed, n, pool, fewest, most, job.auto))
    return DryRun(cells, str(plan.folder), next(filter(None, map(_first_prompt, plan.jobs)), None))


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
