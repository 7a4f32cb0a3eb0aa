"""Ask a model on a selector's behalf. An outage is never evidence: it stops the compile."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Generic, TypeVar

import dspy

from cotkit.errors import Error, InputError, ModelError, OutageError, RequestError
from cotkit.execution.parallel import as_completed
from cotkit.execution.phases import phase
from cotkit.models import Cost, metered

Question = TypeVar("Question")
Outcome = TypeVar("Outcome")

# No other question would fare better.
FATAL = (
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
    position: int
    cost: Cost
    outcome: Outcome | None = None
    error: Exception | None = None
    outage: bool = False  # The error may pass, so the question is to be asked again.


def is_outage(error: BaseException | None) -> bool:
    """Return whether a failure may pass, even if a user's program has wrapped it in an error of its own."""
    if not isinstance(error, Exception):
        return False
    return isinstance(error, OutageError) or dspy.is_retryable_lm_error(error) or is_outage(error.__context__)


def cause_of(error: Exception) -> str:
    """Return the first line of an error, for a message of ours."""
    said = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
    return said.partition("\n")[0][:400].rstrip(".") or type(error).__name__


def interrupted(cause: str) -> OutageError:
    return OutageError(f"An outage stopped the compile ({cause}). Repeat it when the model answers again.")


def ask_each(
    work: Callable[[Question], Outcome],
    questions: Sequence[Question],
    concurrency: int,
    title: str = "asking the model",
    program: dspy.Module | None = None,
) -> list[Outcome | None]:
    """Return the outcome for each question, or None where it is refused or a user's program raises on it.

    `title` names the phase. `program` is what `work` calls, in case it has a model of its own.
    """
    outcomes: list[Outcome | None] = [None] * len(questions)
    with phase(title, len(questions)) as advance:
        for each in attempts(lambda at: work(questions[at]), range(len(questions)), concurrency, program):
            outcomes[each.position] = each.outcome
            if each.error and not each.outage:
                logger.warning("Left out a question that failed with %s.", cause_of(each.error))
            advance()
    return outcomes


def attempts(
    work: Callable[[int], Outcome],
    positions: Sequence[int],
    concurrency: int,
    program: dspy.Module | None = None,
    *,
    gives_up: bool = True,
) -> Iterator[Attempt[Outcome]]:
    """Yield what came of each position. At an outage, yield those in flight too, and raise `OutageError`.

    A server can fail on one question every time, which would stop every compile. So if it `gives_up`,
    a few questions that fail again, between two replies from the same models, count as refused.
    """
    few = max(_FEW * len(positions), 1) if gives_up else 0
    in_doubt: dict[int, Attempt[Outcome]] = {}

    def attempt(position: int) -> Attempt[Outcome]:
        with metered() as cost:
            try:
                return Attempt(position, cost, work(position))
            except FATAL:
                raise
            except Exception as error:  # A user's program can fail in any way, on one question alone.
                failed: Attempt[Outcome] = Attempt(position, cost, error=error, outage=is_outage(error))
                if failed.outage:
                    in_doubt[position] = failed
                return failed

    def settled(waiting: Iterable[int]) -> Iterator[Attempt[Outcome]]:
        return (each for each in as_completed(attempt, waiting, concurrency) if not each.outage)

    yield from settled(takewhile(lambda _: len(in_doubt) <= few, positions))
    if 0 < len(in_doubt) <= few and _is_answering(program):
        again = sorted(in_doubt)
        in_doubt.clear()
        yield from settled(again)
        if not in_doubt or _is_answering(program):
            yield from (replace(each, outage=False) for each in in_doubt.values())
            return
    yield from in_doubt.values()
    if error := next((each.error for each in in_doubt.values()), None):
        raise interrupted(cause_of(error)) from error


def _is_answering(program: dspy.Module | None) -> bool:
    own = [predictor.lm for predictor in program.predictors()] if program else [None]
    models = {lm or dspy.settings.lm for lm in own} - {None}
    try:
        return bool([lm(_SIGN_OF_LIFE, cache=False) for lm in models])
    except (RequestError, dspy.LMError):
        return False
