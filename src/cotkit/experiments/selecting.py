"""Pick demos for one task and save the program, with no scoring."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from cotkit.errors import InputError
from cotkit.experiments import grid, plan
from cotkit.experiments.answering import Asker
from cotkit.experiments.compiling import compile_job
from cotkit.experiments.connecting import connect_for, tuned_for
from cotkit.experiments.job import Job
from cotkit.experiments.methods import DEFAULT_SELECTOR, METHODS
from cotkit.experiments.progress import Progress
from cotkit.experiments.settings import Manual
from cotkit.experiments.spec import Spec
from cotkit.files import read_json, replacing
from cotkit.metrics import answer_match
from cotkit.models import embed
from cotkit.records import ChosenDemo, RowLog, safe_name
from cotkit.selectors import Pool


def select(spec: Spec, out: Path | None = None) -> tuple[list[ChosenDemo], Path]:
    """Compile the spec's one method on its one task. Return the demos, and where the program is saved."""
    job = _only_job(spec)
    if job.sees_labels:
        job = replace(job, scored=())  # Nothing is scored here, so no row's label need stay hidden.
    out = _checked(out or Path(f"{safe_name(job.task_label)}-{safe_name(job.label)}.json"))
    progress = Progress()
    plan.introduce([job], progress)
    if job.embedder:
        embed([""], job.embedder)  # A wrong name stops before any request.
    with ExitStack() as stack:
        pool: Pool | RowLog
        if not job.needs_pool or any("rationale" in example for example in job.task.examples):
            lm, pool = (
                None,
                Pool.ready(job.program(), job.task, metric=answer_match if job.sees_labels else None),
            )
        else:
            plan.check(job)
            lm = tuned_for(job, connect_for(job))
            stack.callback(lm.backend.close)
            # The reply cache is what lets an interrupted selection carry on.
            pool = RowLog(Path(stack.enter_context(TemporaryDirectory())) / "pool.jsonl")
        program, compilation = compile_job(job, Asker(lm, job.task, job.settings.concurrency, progress), pool)
    with replacing(out) as draft:
        program.save(draft)
    return compilation.demos if compilation else [], out


def _only_job(spec: Spec) -> Job:
    jobs = grid.lay_out(spec if spec.methods else spec.overridden(methods=[DEFAULT_SELECTOR]))
    if len(jobs) > 1:
        raise InputError(
            f"select saves one program, and this makes {len(jobs)}. Give one task, method and seed."
        )
    if not (jobs[0].needs_pool or jobs[0].method.takes(Manual)):
        selecting = ", ".join(name for name, method in METHODS.items() if method.selector)
        raise InputError(f"The method {jobs[0].label} picks no demos. Choose from: {selecting}.")
    return jobs[0]


def _checked(out: Path) -> Path:
    if out.suffix != ".json" or out.is_dir():
        raise InputError(
            f"A program is saved as one JSON file. Give --out a name such as {out.stem or 'solver'}.json."
        )
    try:
        if not out.exists() or "metadata" in read_json(out, "a saved program"):
            return out
    except InputError:
        pass
    raise InputError(
        f"{out} exists and is not a saved program, so it is left alone. Give --out another name."
    )
