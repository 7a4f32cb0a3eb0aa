"""Run a program on many rows: a pool's questions, a selector's trials, or the rows to score.

`run_rows` does the work for all three. They differ only in their `FailurePolicy`.
"""

import logging
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from typing import Any, Generic, TypeVar

import dspy

from cotkit.errors import Error, InputError, ModelError, OutageError, RequestError
from cotkit.execution.parallel import as_completed
from cotkit.execution.phases import Advance, phase, silent
from cotkit.models import Cost, metered

Question = TypeVar("Question")
Outcome = TypeVar("Outcome")

# No other row would fare better.
_FATAL = (
    InputError,
    ModelError,
    dspy.LMAuthError,
    dspy.LMBillingError,
    dspy.LMConfigurationError,
    dspy.LMUnsupportedModelError,
)

# A server that fails on more than this share of the questions has an outage, whatever else it answers.
_FEW = 0.1
_SIGN_OF_LIFE = "Reply with the one word OK."

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Attempt(Generic[Outcome]):
    """What came of one row: an outcome or an error."""

    position: int
    cost: Cost
    outcome: Outcome | None = None
    error: Exception | None = None
    outage: bool = False  # The error may pass, so the row is to be asked again.


Run = Callable[[Iterable[int]], Iterator[Attempt[Any]]]  # It attempts the rows at these positions.


class FailurePolicy:
    """Decides, in one call of `run_rows`, which rows are asked again and when failures end the run."""

    def apply(self, run: Run, positions: Iterable[int]) -> Iterator[Attempt[Any]]:
        """Yield the last attempt at each row, or raise to stop."""
        raise NotImplementedError

    def on_outage(self, attempt: Attempt[Any]) -> None:
        """Hear of an outage in the thread that met it, before another row is started."""


def run_rows(
    work: Callable[[int], Outcome],
    positions: Iterable[int],
    keep: Callable[[Attempt[Outcome]], None],
    *,
    concurrency: int,
    policy: FailurePolicy,
    progress: AbstractContextManager[Advance] | None = None,
    alone: int = 0,
) -> None:
    """Call `work` on each position, and hand each attempt to `keep` as it ends, in the caller's thread.

    An attempt's seconds run from the end of the one before, so that the times of parallel work add up.
    An error that every row would meet, such as a refused key, is raised whatever the policy.

    Args:
        progress: is advanced for each row. Leave it out if `keep` counts the rows itself.
        alone: how many rows go first, one at a time and in the caller's thread.
    """

    def attempt(position: int) -> Attempt[Outcome]:
        with metered() as cost:
            try:
                return Attempt(position, cost, work(position))
            except _FATAL:
                raise
            except Exception as error:  # A user's program can fail in any way, on one row alone.
                failed: Attempt[Outcome] = Attempt(position, cost, error=error, outage=_is_outage(error))
                if failed.outage:
                    policy.on_outage(failed)
                return failed

    def run(waiting: Iterable[int]) -> Iterator[Attempt[Outcome]]:
        waiting = iter(waiting)
        yield from map(attempt, islice(waiting, alone))
        yield from as_completed(attempt, waiting, concurrency)

    with progress or silent() as advance:
        last = time.monotonic()
        for each in policy.apply(run, positions):
            now = time.monotonic()
            keep(replace(each, cost=replace(each.cost, seconds=round(now - last, 6))))
            advance()
            last = now


def ask_each(
    work: Callable[[Question], Outcome],
    questions: Sequence[Question],
    concurrency: int,
    title: str = "asking the model",
    program: dspy.Module | None = None,
) -> list[Outcome | None]:
    """Return the outcome for each question of a compile, or None where it fails for good.

    `title` names the phase. `program` is what `work` calls, in case it has a model of its own.
    """
    outcomes: list[Outcome | None] = [None] * len(questions)

    def keep(attempt: Attempt[Outcome]) -> None:
        outcomes[attempt.position] = attempt.outcome
        if attempt.error and not attempt.outage:
            logger.warning("Left out a question that failed with %s.", cause_of(attempt.error))

    run_rows(
        lambda position: work(questions[position]),
        range(len(questions)),
        keep,
        concurrency=concurrency,
        policy=StopAtOutage(program),
        progress=phase(title, len(questions)),
    )
    return outcomes


class StopAtOutage(FailurePolicy):
    """For a compile, where an outage is never evidence: keep the rows in flight, and raise `OutageError`.

    A server can fail on one question every time, which would stop every compile. So with `gives_up`, if only
    a few questions fail, they are asked again. Those that still fail count as refused, provided that
    `program`'s models answer a test prompt both before and after.
    """

    def __init__(self, program: dspy.Module | None, *, gives_up: bool = True) -> None:
        self._program = program
        self._gives_up = gives_up
        self._in_doubt: dict[int, Attempt[Any]] = {}

    def on_outage(self, attempt: Attempt[Any]) -> None:
        self._in_doubt[attempt.position] = attempt

    def apply(self, run: Run, positions: Iterable[int]) -> Iterator[Attempt[Any]]:
        positions, in_doubt = list(positions), self._in_doubt
        few = max(_FEW * len(positions), 1) if self._gives_up else 0

        def settled(waiting: Iterable[int]) -> Iterator[Attempt[Any]]:
            return (each for each in run(waiting) if not each.outage)

        yield from settled(takewhile(lambda _: len(in_doubt) <= few, positions))
        if 0 < len(in_doubt) <= few and self._is_answering():
            again = sorted(in_doubt)
            in_doubt.clear()
            yield from settled(again)
            if not in_doubt or self._is_answering():
                yield from (replace(each, outage=False) for each in in_doubt.values())
                return
        yield from in_doubt.values()
        if error := next((each.error for each in in_doubt.values()), None):
            raise compile_outage(error) from error

    def _is_answering(self) -> bool:
        own = [predictor.lm for predictor in self._program.predictors()] if self._program else [None]
        models = {lm or dspy.settings.lm for lm in own} - {None}
        try:
            return bool([lm(_SIGN_OF_LIFE, cache=False) for lm in models])
        except (RequestError, dspy.LMError):
            return False


@dataclass(frozen=True)
class StopAfterFailures(FailurePolicy):
    """For scored rows, where a later command retries a failure: raise once `limit` rows fail in a row."""

    limit: int
    asked_before: Collection[int] = ()  # These may never succeed, so their failures do not count.

    def apply(self, run: Run, positions: Iterable[int]) -> Iterator[Attempt[Any]]:
        failures = 0
        for each in run(positions):
            yield each
            if each.error is None:
                failures = 0
                continue
            failures += each.position not in self.asked_before
            if failures >= self.limit:
                raise ModelError(
                    f"Stopped after {failures} rows failed in a row. The last: {error_text(each.error)} "
                    "Mend that and repeat the command; finished rows are kept."
                )


def error_text(error: Exception) -> str:
    """Return an error's message, with its class unless it is one of cotkit's."""
    return str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"


def cause_of(error: Exception) -> str:
    """Return the first line of an error, for a message of ours."""
    return error_text(error).partition("\n")[0][:400].rstrip(".") or type(error).__name__


def compile_outage(error: Exception) -> OutageError:
    cause = cause_of(error)
    return OutageError(f"An outage stopped the compile ({cause}). Repeat it when the model answers again.")


def _is_outage(error: BaseException | None) -> bool:
    """Return whether a failure may pass, even if a user's program has wrapped it in an error of its own."""
    if not isinstance(error, Exception):
        return False
    return (
        isinstance(error, OutageError) or dspy.is_retryable_lm_error(error) or _is_outage(error.__context__)
    )
