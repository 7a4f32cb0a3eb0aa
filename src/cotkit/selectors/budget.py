"""Keep a predictor's demos within a number of tokens."""

import logging
from dataclasses import dataclass

import dspy
from dspy.clients.requests import build_request

from cotkit.errors import InputError, OutageError
from cotkit.models import LM
from cotkit.programs.checking import check_count
from cotkit.programs.predict import PlainPredict
from cotkit.programs.signatures import is_needed
from cotkit.selectors.asking import cause_of, interrupted
from cotkit.selectors.reasoner import Reasoner
from cotkit.selectors.recipe import Draft, Step
from cotkit.selectors.traces import Trace

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fit(Step):
    """Drop the longest demos until the rest fit `tokens`: by default, half the room beside the reply."""

    tokens: int | None = None

    def __post_init__(self) -> None:
        if self.tokens is not None:
            check_count("demo_tokens", self.tokens, 1, "Give a number of tokens, or leave it out.")

    def check(self, reasoner: Reasoner) -> None:
        if self.tokens and _prompt_tokens(reasoner) is None:
            raise InputError(
                "demo_tokens needs a model that counts tokens: one from cotkit.connect, "
                "embedded or on vLLM. Set one, or leave demo_tokens out."
            )

    def __call__(self, draft: Draft) -> None:
        self.apply(draft.reasoner)

    def apply(self, reasoner: Reasoner) -> None:
        budget = self.tokens or _half_the_room(reasoner)
        if budget is None:
            return

        def length(demo: dspy.Example) -> int:
            trace = Trace.of_call(reasoner.predictor, reasoner.reasoning, demo, demo)
            return len(trace.question + trace.rationale)

        demos = reasoner.predictor.demos
        count = len(demos)
        while demos and (_prompt_tokens(reasoner) or 0) > budget:
            demos.remove(max(demos, key=length))
        if len(demos) < count:
            logger.warning(
                "Using %d demos, not %d, to keep them within %d tokens. Raise demo_tokens for more.",
                len(demos),
                count,
                budget,
            )


def _half_the_room(reasoner: Reasoner) -> int | None:
    lm = reasoner.lm
    if not (isinstance(lm, LM) and lm.backend.context_length):
        return None
    reply = (lm.kwargs | reasoner.predictor.config).get("max_tokens") or 0
    return max(lm.backend.context_length - reply, 0) // 2


def _prompt_tokens(reasoner: Reasoner) -> int | None:
    """Return the length of the prompt for empty inputs, or None if the model cannot count."""
    predictor, lm = reasoner.predictor, reasoner.lm
    if not isinstance(lm, LM):
        return None
    signature = predictor.signature
    try:
        if isinstance(predictor, PlainPredict):
            required = [name for name, field in signature.input_fields.items() if is_needed(field)]
            return predictor.prompt_tokens(lm, **dict.fromkeys(required, ""))
        prompt = (dspy.settings.adapter or dspy.XMLAdapter()).format(signature, predictor.demos, {})
        return lm.count_tokens(build_request(lm, prompt, predictor.config))
    except OutageError as error:
        raise interrupted(cause_of(error)) from error
