"""Retell candidates as sums. Words and sums fail in different ways, so an answer that both give is sound."""

import logging
from dataclasses import replace
from functools import partial

from cotkit.errors import InputError
from cotkit.programs.assignments import assignments_in
from cotkit.programs.signatures import RATIONALE
from cotkit.programs.sums import Sums, is_numeric
from cotkit.selectors.picking import count_numeric
from cotkit.selectors.reasoner import Reasoner
from cotkit.selectors.recipe import Draft
from cotkit.selectors.retelling import Confirm, confirmed_by, holds
from cotkit.selectors.selection import Choice

# Of a pool's answers, where no type is declared. A small model ends a few word problems in a sentence.
_NUMERIC_SHARE = 0.75

logger = logging.getLogger(__name__)


class WriteSums(Confirm):
    """Put a `Sums` in the predictor's place, whose demos are the candidates that its sums confirm."""

    def __call__(self, draft: Draft) -> None:
        sums = Reasoner(Sums.like(draft.reasoner.predictor, draft.reasoner.reasoning), RATIONALE)
        draft.reasoner = sums
        if not answers_in_numbers(draft):
            raise InputError(
                f"Sums answer only a task whose answers are numbers, and {count_numeric(draft.traces)} of "
                f"the pool's {len(draft.traces)} are. Use pa-cot-plus (cotkit.PACoTPlus), which uses words."
            )
        if not sums.lm:
            raise InputError("No model is set to write the sums. Call dspy.configure(lm=cotkit.connect()).")
        candidates = [choice for choice in draft.selection.choices if not choice.trace.unsound]
        confirmed = confirmed_by(partial(_as_sums, sums), candidates, draft.k, draft)
        if len(confirmed) < draft.k:
            logger.warning(
                "Using %d demos in sums, not %d: no other candidate's sums came to the answer in words. "
                "A larger pool or a stronger model gives more.",
                len(confirmed),
                draft.k,
            )
        draft.choose(confirmed)


def answers_in_numbers(draft: Draft) -> bool:
    """Go by the types of a `CoT`'s outputs, or by the pool's answers if none is declared."""
    declared = is_numeric(draft.reasoner.predictor.signature)
    return count_numeric(draft.traces) >= _NUMERIC_SHARE * len(draft.traces) if declared is None else declared


def _as_sums(sums: Reasoner, choice: Choice) -> Choice | None:
    retold = sums.ask(choice.trace)
    lines = assignments_in(retold.rationale)
    # A bare number would teach the model to do the arithmetic itself.
    reckons = any(sign in line.partition("=")[2].strip(" -") for line in lines for sign in "+-*/")
    return replace(choice, trace=retold) if reckons and holds(sums, choice.trace, retold) else None
