"""Draw a job's pool into a log of the run folder, from which other jobs and later commands take it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import dspy

from cotkit.answers import Outputs
from cotkit.errors import ModelError, OutageError
from cotkit.experiments.answering import Asker
from cotkit.experiments.drawing import golds_of
from cotkit.experiments.job import Job
from cotkit.experiments.settings import Reasoning
from cotkit.models import Cost
from cotkit.programs.inspection import as_prediction
from cotkit.records import Row, RowLog, cost_of, make_row, row_grades, row_outputs, status_of, verdict
from cotkit.selectors import Pool, Trace
from cotkit.selectors.pool import Drawn
from cotkit.selectors.trainset import inputs_of, parameters_of

# A server that fails on a few questions alone, in this many commands, has no outage: it refuses them.
_TRIES_TO_GIVE_UP = 3
_FEW = 0.1


class LoggedPool(NamedTuple):
    pool: Pool
    cost: Cost
    name: str | None = None
    teacher: str | None = None


def logged_pool(job: Job, asker: Asker, log: RowLog) -> LoggedPool:
    """Return the job's pool as the asker's model writes it, asking only for the rows that `log` lacks."""
    program = job.program()
    teacher = asker.lm.source.name if asker.lm and job.is_taught else None
    log.tidy()
    earlier = {row["id"]: row for row in log}
    failed = {position: row.get("tries", 1) for position, row in earlier.items() if row["status"] == "failed"}
    few = max(_FEW * len(job.pool), 1)
    hopeless = {
        position for position, tries in failed.items() if tries >= _TRIES_TO_GIVE_UP and len(failed) <= few
    }
    kept = {
        position: _drawn(row, job, program)
        for position, row in earlier.items()
        if position not in failed or position in hopeless
    }
    title = f"{job.task_label}, pool" + (f" by {teacher}" if teacher else "")
    try:
        with asker.writing(log, title, len(kept), len(job.pool)) as keep:
            pool = job.draw(_Shelf(job, kept, failed, keep))
    except OutageError as error:
        raise ModelError(f"{error} Finished rows are kept.") from error

    cost = Cost()
    for row in log:
        cost.add(cost_of(row))
    # Demos are picked once for good, so many refusals get a second chance.
    if len(pool.errors) - len(failed) > _FEW * len(job.pool):
        raise ModelError(
            f"{len(pool.errors)} of the pool's {len(job.pool)} questions failed, as with {pool.errors[0]}. "
            "Repeat the command to retry them; any that are refused again are left out."
        )
    return LoggedPool(pool, cost, log.path.stem, teacher)


@dataclass(frozen=True)
class _Shelf:
    job: Job
    rows: dict[int, Drawn]
    tries: dict[int, int]
    write: Callable[[Row], None]

    def kept(self) -> dict[int, Drawn]:
        return self.rows

    def keep(self, position: int, drawn: Drawn) -> None:
        example, task = self.job.pool[position], self.job.task
        outputs = Outputs(task.outputs)
        details: dict[str, Any]
        if drawn.error:
            tries = self.tries.get(position, 0) + 1
            details = {"status": "failed", "error": drawn.error, "outage": drawn.outage, "tries": tries}
        elif self.job.entry.program is None and self.job.method.takes(Reasoning):
            [trace] = drawn.traces["self"]
            outputs = trace.typed(task.outputs)
            status = status_of(outputs, cut_off=trace.cut_off)
            details = {"status": status, "rationale": trace.rationale, "cut_off": trace.cut_off}
        else:
            traces = {name: [trace.dump() for trace in own] for name, own in drawn.traces.items()}
            details = {"status": "answered", "traces": traces}
        golds, choices = golds_of(example, task) if "rationale" in details else {}, example.get("choices", ())
        self.write(make_row(position, example.inputs(), outputs, golds, choices, drawn.cost, **details))


def _drawn(row: Row, job: Job, program: dspy.Module) -> Drawn:
    if row["status"] == "failed":
        return Drawn({}, row["error"])
    if "traces" in row:
        return Drawn({name: [Trace(**each) for each in own] for name, own in row["traces"].items()})
    types = job.task.outputs
    inputs = inputs_of(job.pool[row["id"]], parameters_of(program))
    prediction = as_prediction(replace(row_outputs(row, types), remarks=dict(row)))
    trace = Trace.of_call(program, "rationale", inputs, prediction)
    return Drawn({"self": [replace(trace, wrong=verdict(row_grades(row, types)) is False)]})
