"""Pick demos for one task and save the program, with no scoring."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from cotkit.errors import InputError
from cotkit.experiments import plan
from cotkit.experiments.answering import Answerer
from cotkit.experiments.compiling import LoggedPool, compile_job, draw_pool, pool_metric, pool_questions
from cotkit.experiments.connections import Connections, load_encoders
from cotkit.experiments.job import Job, build_program, prepared
from cotkit.experiments.methods import DEFAULT_SELECTOR, METHODS
from cotkit.experiments.progress import Progress
from cotkit.experiments.spec import Spec
from cotkit.files import atomic_write, read_json
from cotkit.models import Cost
from cotkit.records import ChosenDemo, safe_name
from cotkit.selectors import Pool


def select(spec: Spec, out: Path | None = None) -> tuple[list[ChosenDemo], Path]:
    """Compile the spec's one method on its one task. Return the demos, and where the program is saved."""
    job = _only_job(spec)
    if job.sees_labels:
        # Nothing is scored here, so no row's label need stay hidden.
        job = prepared(replace(job, scored=()))
    out = _free_path(out or Path(f"{safe_name(job.task_label)}-{safe_name(job.label)}.json"))
    progress = Progress()
    plan.check_settings(spec, [job], progress)
    plan.introduce([job], progress)
    load_encoders(job.encoders)
    pool, selector = None, job.selector
    with Connections() as connections:
        if job.needs_pool and _has_rationales(job):
            pool = LoggedPool(Pool.ready(build_program(job), job.task, metric=pool_metric(job)), Cost())
        if job.needs_pool and (not pool or (selector and selector.NEEDS_MODEL)):
            plan.check_job(job)
            plan.check_pool(job)
            connections.connect(job)
        student, teacher = connections.models_for(job)
        answerer = Answerer(student, job.task, job.settings.concurrency, progress)
        if selector and not pool:
            # The reply cache is what lets an interrupted selection carry on.
            with replace(answerer, lm=teacher or student).asking(), progress.phases():
                pool = LoggedPool(draw_pool(job, pool_questions(job)), Cost())
            if teacher:
                teacher.backend.close()
        program, compilation = compile_job(job, answerer, pool)
    with atomic_write(out) as draft:
        program.save(draft)
    return compilation.demos if compilation else [], out


def _has_rationales(job: Job) -> bool:
    """Say whether the task is a ready pool, which a teacher or a method with no reasoning passes over."""
    wanted = job.method.reasons and not job.is_taught
    return wanted and any("rationale" in example for example in job.task.examples)


def _only_job(spec: Spec) -> Job:
    jobs = plan.make_jobs(
        spec if spec.methods else spec.overridden(methods=[DEFAULT_SELECTOR]), selecting=True
    )
    if len(jobs) > 1:
        raise InputError(
            f"select saves one program, and this makes {len(jobs)}. Give one task, method and seed."
        )
    if not (jobs[0].needs_pool or jobs[0].has_own_demos):
        selecting = ", ".join(name for name, method in METHODS.items() if method.selector)
        raise InputError(f"The method {jobs[0].label} picks no demos. Choose from: {selecting}.")
    return jobs[0]


def _is_a_program(stored: dict[str, Any]) -> bool:
    """DSPy notes its own version in every program that it saves."""
    match stored:
        case {"metadata": {"dependency_versions": {"dspy": str()}}}:
            return True
    return False


def _free_path(out: Path) -> Path:
    if out.suffix != ".json" or out.is_dir():
        raise InputError(
            f"A program is saved as one JSON file. Give --out a name such as {out.stem or 'solver'}.json."
        )
    try:
        if not out.exists() or _is_a_program(read_json(out, "a saved program")):
            return out
    except InputError:
        pass
    raise InputError(
        f"{out} exists and is not a saved program, so it is left alone. Give --out another name."
    )
