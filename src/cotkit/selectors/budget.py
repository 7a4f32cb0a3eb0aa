"""Keep a predictor's demos within a number of tokens."""

import logging

import dspy

from cotkit.models import LM
from cotkit.programs import CoT

logger = logging.getLogger(__name__)


def fit_demos(predictor: dspy.Predict, budget: int | None) -> None:
    """Drop the longest demos until the rest fit `budget`: by default, half the room beside the reply."""
    lm = predictor.lm or dspy.settings.lm
    if not (isinstance(predictor, CoT) and isinstance(lm, LM) and predictor.prompt_tokens(lm, question="")):
        if budget:
            logger.warning("demo_tokens is not applied: it needs cotkit.CoT, on vLLM or an embedded model.")
        return
    if budget is None:
        if not lm.backend.context_length:
            return
        budget = (lm.backend.context_length - ((lm.kwargs | predictor.config).get("max_tokens") or 0)) // 2

    count = len(predictor.demos)
    while predictor.demos and (predictor.prompt_tokens(lm, question="") or 0) > budget:
        predictor.demos.remove(max(predictor.demos, key=lambda demo: len(demo.question + demo.rationale)))
    if len(predictor.demos) < count:
        logger.warning(
            "Using %d demos, not %d, to keep them within %d tokens. Raise demo_tokens for more.",
            len(predictor.demos),
            count,
            max(budget, 0),
        )
