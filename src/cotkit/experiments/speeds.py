"""Remember how fast a model has answered on this machine or server, for a dry run's estimate of the time."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import dspy

from cotkit.errors import InputError
from cotkit.experiments.job import Job, build_program
from cotkit.files import cache_dir, digest, read_json, write_json
from cotkit.models import DEFAULT_MODEL
from cotkit.programs import requests_of
from cotkit.records import Row, RowLog

_DECIDE_SPEED = {"url", "dtype", "device", "thinking", "max_tokens", "concurrency"}
_ROWS_READ = 2000
_ENOUGH_ROWS = 256  # Fewer may not have kept the model busy, so they do not replace a longer measurement.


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
                write_json(_file(job), speed.unless_shorter_than(_remembered(job))._asdict())


def seconds_a_request(job: Job, own_rows: Iterable[Row]) -> float | None:
    """Return the speed of an earlier run of the job's model and sort of program, or else of `own_rows`."""
    speed = _remembered(job).unless_shorter_than(_measured(job, own_rows))
    return speed.seconds if speed.rows else None


def _measured(job: Job, rows: Iterable[Row]) -> _Speed:
    asked = (
        row for row in rows if row["status"] != "failed" and row["requests"] and not row["cached_requests"]
    )
    seconds = [row["seconds"] for row in islice(asked, _ROWS_READ)]
    fewest = requests_of(scoring_program(job))[0] if seconds else 0
    return _Speed(sum(seconds) / len(seconds) / fewest, len(seconds)) if fewest else _Speed()


def _remembered(job: Job) -> _Speed:
    with suppress(InputError, KeyError, TypeError, ValueError):
        stored = read_json(_file(job), "a model's speed")
        return _Speed(float(stored["seconds"]), int(stored["rows"]))
    return _Speed()


def _file(job: Job) -> Path:
    options = job.settings.model_dump(include=_DECIDE_SPEED)
    # A label, a direct answer and a reasoned one each take a time of their own.
    steps = sorted({type(step).__name__ for step in scoring_program(job).predictors()})
    own = job.entry.program is not None and job.label
    return cache_dir() / "speeds" / f"{digest([named_model(job), options, steps, own])[:20]}.json"


def named_model(job: Job) -> str | None:
    """Return the model as the command names it, since a dry run connects to none. None is a server's own."""
    return job.model.name or (None if job.settings.url else DEFAULT_MODEL)


def scoring_program(job: Job) -> dspy.Module:
    """Return the program that answers the scored rows, without its demos."""
    program = build_program(job)
    return job.selector.shell(program) if job.selector else program
