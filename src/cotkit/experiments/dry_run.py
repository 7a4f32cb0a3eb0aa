"""Show what an experiment would do, with no model."""

from dataclasses import dataclass

import dspy

from cotkit.experiments import grid
from cotkit.experiments.job import Job
from cotkit.experiments.methods import METHODS, POOL, REASONING, Method
from cotkit.experiments.spec import Settings, Spec
from cotkit.models import DEFAULT_MODEL
from cotkit.programs.predict import PlainPredict, show_prompt
from cotkit.selectors.trainset import inputs_of, parameters_of
from cotkit.selectors.trial import most_replies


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


@dataclass(frozen=True)
class Plan:
    cells: list[PlannedCell]
    folder: str
    prompt: str | None  # The first request. Demos are chosen only once a model has answered the pool.


def plan(spec: Spec) -> Plan:
    jobs = grid.lay_out(spec)
    cells, pools = [], set()
    for job in jobs:
        grid.check(job)
        shared = (
            id(job.model),
            job.task_label,
            job.seed,
            job.sees_labels,
            *(getattr(job.settings, name) for name in POOL + REASONING),
        )
        pool = len(job.pool) if job.needs_pool and shared not in pools else 0
        pools |= {shared} if job.needs_pool else set()
        fewest, most = _requests_a_row(job.method, job.settings)
        fewest_in_pool, most_in_pool = _requests_a_row(METHODS["zero-shot"], job.settings)
        model = job.model.label or job.model.name or job.settings.url or DEFAULT_MODEL
        rows = len(job.scored)
        cells.append(
            PlannedCell(
                model,
                job.task_label,
                job.label,
                job.seed,
                rows,
                pool,
                rows * fewest + pool * fewest_in_pool,
                rows * most + pool * most_in_pool + _most_to_select(job),
            )
        )
    return Plan(cells, str(grid.folder_of(spec, jobs)), next(filter(None, map(_first_prompt, jobs)), None))


def _most_to_select(job: Job) -> int:
    tried = min(job.settings.held_out, len(job.pool)) if "held_out" in job.method.uses else 0
    _, most = job.method.requests
    return job.settings.k * job.method.requests_a_demo + most * most_replies(tried)


def _requests_a_row(method: Method, settings: Settings) -> tuple[int, int]:
    fewest, most = method.requests
    if settings.always_ask and "always_ask" in method.uses:
        fewest *= 2
    if "samples" in method.uses:
        return fewest * (settings.samples // 2 + 1), most * settings.samples
    # Those that ask about each factor apart make one request for each.
    if settings.factors and "factors" in method.uses and most > 1:
        return len(settings.factors), len(settings.factors)
    return fewest, most


def _first_prompt(job: Job) -> str | None:
    for predictor in job.program(job.task.kind).predictors()[:1]:
        example = job.task.examples[job.scored[0]]
        required = [name for name, needed in parameters_of(predictor).items() if needed]
        if len(required) == 1 or all(name in example for name in required):
            inputs = inputs_of(example, parameters_of(predictor))
            if isinstance(predictor, PlainPredict):
                return predictor.prompt(**inputs)
            return show_prompt(
                (dspy.settings.adapter or dspy.XMLAdapter()).format(
                    predictor.signature, predictor.demos, inputs
                )
            )
    return None
