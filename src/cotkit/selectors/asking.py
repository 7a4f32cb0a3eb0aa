"""Ask a model on a selector's behalf. An outage is never evidence: it stops the compile."""

import logging
from collections.abc import Callable, Sequence
from typing import TypeVar

import dspy

from cotkit.errors import Error, InputError, ModelError, OutageError
from cotkit.programs.parallel import as_finished
from cotkit.selectors.phases import phase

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

logger = logging.getLogger(__name__)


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
) -> list[Outcome | None]:
    """Return the outcome for each question, or None where it is refused or a user's program raises on it."""

    def attempt(question: Question) -> Outcome | None:
        try:
            return work(question)
        except FATAL:
            raise
        except Exception as error:  # A user's program can fail in any way, on one question alone.
            if is_outage(error):
                raise interrupted(cause_of(error)) from error
            logger.warning("Left out a question that failed with %s.", cause_of(error))
            return None

    outcomes = {}
    with phase(title, len(questions)) as advance:
        positions = range(len(questions))
        for position, outcome in as_finished(lambda at: (at, attempt(questions[at])), positions, concurrency):
            outcomes[position] = outcome
            advance()
    return [outcomes[position] for position in positions]
