"""Settle whether a row has a value for an output, as a closed question.

Asked for the value outright, a small model makes one up, and a larger one says in its own words that there
is none.
"""

import math
import re
from collections.abc import Generator, Mapping, Sequence

from cotkit.answers.types import Label, Text, YesNo
from cotkit.programs.adapter import Ask, Reply
from cotkit.programs.closed_questions import IS_GIVEN, ask_yes_or_no, spaced_words
from cotkit.programs.logprobs import NegativeLogLikelihood
from cotkit.programs.templates import AnswerField, Values

# Log-odds of Yes. Where the model doubts, what it writes for the field stands.
_ABSENT_BELOW = -0.25
# From here a Yes outweighs a null of the model's own, as it may have reasoned itself out of a plain value.
_PRESENT_FROM = 0.25
_LONGEST_DENIAL = 200
_NEGATION = re.compile(r"\b(?:no|not|none|cannot)\b|n['’]t\b", re.IGNORECASE)


def needs_presence_check(field: AnswerField) -> bool:
    """A label or a verdict is judged, not given, so models deny that it is there. Its cue offers null."""
    return field.optional and not isinstance(field.type, Label | YesNo)


def ask_if_present(
    field: AnswerField, row: Mapping[str, str], instruction: str, nll: NegativeLogLikelihood, *, scored: bool
) -> Generator[Ask, Reply, float]:
    """Return the log-odds that `row` gives a value. They are even if the reply is neither Yes nor No."""
    log_odds = yield from ask_yes_or_no(IS_GIVEN.prompt(field, row, instruction), scored=scored)
    if log_odds is not None and math.isfinite(log_odds):
        nll.add_decision(log_odds)
    return log_odds or 0.0


def ruled_out(presence: Mapping[str, float]) -> Values:
    """Return None for each field whose log-odds say that the row has no value for it."""
    return {name: None for name, log_odds in presence.items() if log_odds < _ABSENT_BELOW}


def overlooked(
    fields: Sequence[AnswerField], values: Values, presence: Mapping[str, float]
) -> list[AnswerField]:
    """Return the fields that the model called absent, though the row most likely has them."""
    absent = {name for name, value in values.items() if value is None}
    return [each for each in fields if each.name in absent and presence.get(each.name, 0) >= _PRESENT_FROM]


def without_denials(fields: Sequence[AnswerField], values: Values, row: Mapping[str, str]) -> Values:
    return values | {field.name: None for field in fields if _is_denial(field, values, row)}


def _is_denial(field: AnswerField, values: Values, row: Mapping[str, str]) -> bool:
    """Say whether the text that was read for a field speaks of the field, and is no value of it.

    >>> from cotkit.answers import answer_type
    >>> field = AnswerField("date", answer_type(str), True, "the day of the visit")
    >>> row = {"message": "Not on Monday."}
    >>> texts = ("The day of the visit", "The message gives no date.", "Not on Monday", "not before 3 May")
    >>> [_is_denial(field, {"date": text}, row) for text in texts]
    [True, True, False, False]
    """
    text = values.get(field.name)
    if not (field.optional and isinstance(field.type, Text) and text and len(text) <= _LONGEST_DENIAL):
        return False
    said, name = spaced_words(text), spaced_words(field.name.rpartition(".")[2])
    if any(said in spaced_words(each) for each in row.values()):
        return False
    subjects = {name, *filter(str.strip, [spaced_words(field.description)])}
    return said in subjects or bool(_NEGATION.search(text) and any(each in said for each in subjects))
