"""Put a trace's question to a predictor again."""

import logging

import dspy

from cotkit.errors import InputError, ModelError
from cotkit.programs.voting import sample
from cotkit.selectors.traces import Trace

_TEMPERATURE = 0.7

logger = logging.getLogger(__name__)


def ask(predictor: dspy.Predict, reasoning: str, trace: Trace, *, sampled: bool = False) -> Trace | None:
    """Return the trace of the new reply, or None if the predictor fails on this question."""
    inputs = trace.inputs_for(predictor)
    try:
        prediction = sample(predictor, inputs, 0, _TEMPERATURE) if sampled else predictor(**inputs)
    except (InputError, ModelError):
        raise
    except Exception as error:  # A user's predictor can fail in any way, on one question alone.
        logger.warning("Could not ask a pool's question again: %s", str(error).partition("\n")[0][:200])
        return None
    return Trace.of_call(predictor, reasoning, inputs, prediction)
