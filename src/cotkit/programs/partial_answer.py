"""The values of one row while `CoT`, `Direct` or `Sums` asks for them, and the confidence in them."""

import math
import re
from collections.abc import Generator, Mapping, Sequence
from typing import Any

import dspy

from cotkit.answers import Outputs
from cotkit.answers.replies import first_sentence
from cotkit.answers.types import Label, Text, YesNo
from cotkit.programs.adapter import Ask, Call, Reply
from cotkit.programs.closed_questions import IS_GIVEN, ask_yes_or_no, spaced_words
from cotkit.programs.signatures import RATIONALE, reasoning_output
from cotkit.programs.templates import AnswerField, AnswerFormat, Values

# Log-odds of Yes. Where the model doubts, what it writes for the field stands.
_ABSENT_BELOW = -0.25
# From here a Yes outweighs a null of the model's own, as it may have reasoned itself out of a plain value.
_PRESENT_FROM = 0.25
_LONGEST_DENIAL = 200
_NEGATION = re.compile(r"\b(?:no|not|none|cannot)\b|n['’]t\b", re.IGNORECASE)


class PartialAnswer:
    """Collects a row's `values` from the replies, and how unlikely those replies were.

    The confidence is m / (m + s), where s is minus the log-probability of all the replies, and m is that of a
    typical row. A total ranks rows better than the mean for a token, as each further step is one more chance
    to slip. It is 0 with no answer, and None if a reply has no log-probabilities.
    """

    def __init__(self, call: Call, typical_nll: float) -> None:
        self.values: Values = {}
        self._call = call
        self._texts = call.template.input_texts(call.inputs)
        self._typical_nll = typical_nll
        self._nlls: list[float | None] = []
        self._surely_present: set[str] = set()

    def count(self, reply: Reply, used: str) -> None:
        """Count a reply up to the end of `used`. What the model ran on with says nothing of its answer."""
        tokens = list(reply.logprobs)
        unused = len(reply.text.partition(used)[2]) if used else 0
        while len(tokens) > 1 and 0 < len(tokens[-1].token) <= unused:  # From the end: a thought comes first.
            unused -= len(tokens.pop().token)
        if tokens or reply.text:
            self._nlls.append(sum(-each.logprob for each in tokens if each.logprob < 0) if tokens else None)

    def check_presence(self, instruction: str) -> Generator[Ask, Reply, None]:
        """Ask of each optional field whether the row has a value for it. After a No it is absent."""
        for field in filter(needs_presence_check, self._call.template.fields):
            prompt = IS_GIVEN.prompt(field, self._texts, instruction)
            log_odds = yield from ask_yes_or_no(prompt, scored=self._call.gives_logprobs)
            if log_odds is None:
                continue
            if math.isfinite(log_odds):  # The likelier of the two words counts as a reply.
                self._nlls.append(math.log1p(math.exp(-abs(log_odds))))
            if log_odds < _ABSENT_BELOW:
                self.values[field.name] = None
            elif log_odds >= _PRESENT_FROM:
                self._surely_present.add(field.name)

    def fill(
        self, field: AnswerField, answer_format: AnswerFormat, ask: Ask, cue: str
    ) -> Generator[Ask, Reply, Reply]:
        """Have the model go on from a field's cue, and keep the value that it gives."""
        reply = yield ask.followed_by(cue, answer_format.limits(field), field.constraint)
        self.values |= answer_format.read(field, reply)
        self.count(reply, first_sentence(reply.text))
        return reply

    def missing(self, fields: Sequence[AnswerField]) -> list[AnswerField]:
        return [field for field in fields if field.name not in self.values]

    def drop_denials(self) -> None:
        """Make a text absent if it only says, in the model's own words, that there is no value."""
        for field in self._call.template.fields:
            if _is_denial(field, self.values.get(field.name), self._texts):
                self.values[field.name] = None

    def overlooked(self, fields: Sequence[AnswerField]) -> list[AnswerField]:
        """Return the fields that the model called absent, though the row most likely has them."""
        absent = {name for name, value in self.values.items() if value is None}
        return [field for field in fields if field.name in absent & self._surely_present]

    def outputs(self, **remarks: Any) -> Outputs:
        self.drop_denials()
        template = self._call.template
        read = template.assemble(self.values)
        remarks["confidence"] = self._confidence(answered=len(read) == len(template.outputs))
        if name := reasoning_output(self._call.signature):
            remarks[name] = dspy.Reasoning(content=remarks[RATIONALE])
        return template.result(read, **remarks)

    def _confidence(self, *, answered: bool) -> float | None:
        if None in self._nlls or not self._nlls:
            return None
        total = sum(filter(None, self._nlls))
        return round(self._typical_nll / (self._typical_nll + total), 4) if answered else 0.0


def needs_presence_check(field: AnswerField) -> bool:
    """A label or a verdict is judged, not given, so models deny that it is there. Its cue offers null."""
    return field.optional and not isinstance(field.type, Label | YesNo)


def _is_denial(field: AnswerField, text: Any, row: Mapping[str, str]) -> bool:
    """Say whether the text that was read for a field speaks of the field, and is no value of it.

    >>> from cotkit.answers import answer_type
    >>> field = AnswerField("date", answer_type(str), True, "the day of the visit")
    >>> row = {"message": "Not on Monday."}
    >>> texts = ("The day of the visit", "The message gives no date.", "Not on Monday", "not before 3 May")
    >>> [_is_denial(field, text, row) for text in texts]
    [True, True, False, False]
    """
    if not (field.optional and isinstance(field.type, Text) and text and len(text) <= _LONGEST_DENIAL):
        return False
    said, name = spaced_words(text), spaced_words(field.name.rpartition(".")[2])
    if any(said in spaced_words(each) for each in row.values()):
        return False
    subjects = {name, *filter(str.strip, [spaced_words(field.description)])}
    return said in subjects or bool(_NEGATION.search(text) and any(each in said for each in subjects))
