"""Settle whether a row has a value for an output, as a closed question.

Asked for the value outright, a small model makes one up, and a larger one says in its own words that there
is none.
"""

import math
import re
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from dspy.adapters import Prompt
from dspy.lm15 import Message

from cotkit.answers.types import Label, ListOf, Text, YesNo
from cotkit.programs.adapter import Ask, Reply
from cotkit.programs.logprobs import NegativeLogLikelihood, ask_yes_or_no
from cotkit.programs.templates import AnswerField, Values

_INSTRUCTION = "Answer Yes or No."
# Log-odds of Yes. Where the model doubts, what it writes for the field stands.
_ABSENT_BELOW = -0.25
# From here a Yes outweighs a null of the model's own, as it may have reasoned itself out of a plain value.
_PRESENT_FROM = 0.25
_LONGEST_DENIAL = 200
_NEGATION = re.compile(r"\b(?:no|not|none|cannot)\b|n['’]t\b", re.IGNORECASE)


@dataclass(frozen=True)
class Wording:
    """How the question is put. Its examples are of other tasks, so that no user's row is a demo."""

    question: str
    examples: Sequence[tuple[Mapping[str, str], str, str, str]]  # A row, what is wanted, a task, the reply.

    def prompt(self, row: Mapping[str, str], wanted: str, instruction: str) -> Prompt:
        return Prompt((*self._turns, self._message(row, wanted, instruction)), _INSTRUCTION)

    @cached_property
    def _turns(self) -> list[Message]:
        return [
            message
            for row, wanted, instruction, said in self.examples
            for message in (self._message(row, wanted, instruction), Message.assistant(said))
        ]

    def _message(self, row: Mapping[str, str], wanted: str, instruction: str) -> Message:
        task = [f"Task: {instruction}"] if instruction else []
        question = self.question.format(row=" or the ".join(row), wanted=wanted)
        return Message.user("\n".join([*task, *quoted_lines(row), question]))


_ADVERT = {"advert": "Bike for sale, barely used. Ring Priya after 6."}
_LETTER = {"letter": "Has invoice 2291 been paid yet?"}
# A value to work out, judge or write is there too.
GIVEN = Wording("Does the {row} give {wanted}, or enough to work it out?", [
    (_ADVERT, "the price of the bike", "", "No"),
    (_ADVERT, "the seller's name", "", "Yes"),
    ({"email": "I want to change my flight, please."}, "the day of the flight", "", "No"),
    ({"order": "Three chairs at $40 each, please."}, "the cost", "", "Yes"),
    ({"note": "Sounds good, thanks!"}, "the city", "Find where the writer lives.", "No"),
    ({"post": "Our cat has learnt to open the fridge."}, "the title", "Write a title for the post.", "Yes"),
    ({"email": "My parcel came on Monday and it was broken."}, "the sender's name", "", "No"),
    ({"comment": "What a dull film, I left early."}, "the score", "Score the film out of ten.", "Yes"),
    ({"question": "Who painted the Mona Lisa?"}, "the answer", "", "Yes"),
    (_LETTER, "the code", "Extract the invoice number.", "Yes"),
    ({"essay": "Bees matter. They is good for flower."}, "the grade (from 1 to 10)", "", "Yes"),
    ({"report": "The driver left the depot with the goods."}, "the number of boxes", "", "No"),
    ({"email": "we fly to oslo next monday"}, "the day of the flight", "", "Yes"),
])  # fmt: skip
# Only a value that can be copied is there.
STATED = Wording("Does the {row} state {wanted}?", [
    (_ADVERT, "the price of the bike", "", "No"),
    (_ADVERT, "the seller's name", "", "Yes"),
    ({"email": "I want to change my flight, please."}, "the day of the flight", "", "No"),
    ({"order": "three chairs please"}, "the number of chairs", "", "Yes"),
    (_LETTER, "the code", "Extract the invoice number.", "Yes"),
    (_LETTER, "the amount that is owed", "", "No"),
    ({"note": "Sounds good, thanks!"}, "any of the cities", "", "No"),
    ({"email": "we fly to oslo next monday"}, "the day of the flight", "", "Yes"),
    ({"report": "The driver left at 4 with the goods."}, "the number of boxes", "", "No"),
    ({"report": "Rain in Leeds, and snow further north."}, "any of the cities", "", "Yes"),
])  # fmt: skip


def needs_presence_check(field: AnswerField) -> bool:
    """A label or a verdict is judged, not given, so models deny that it is there. Its cue offers null."""
    return field.optional and not isinstance(field.type, Label | YesNo)


def ask_if_present(
    field: AnswerField,
    row: Mapping[str, str],
    instruction: str,
    nll: NegativeLogLikelihood | None = None,
    *,
    scored: bool,
    wording: Wording = GIVEN,
) -> Generator[Ask, Reply, float]:
    """Return the log-odds that `row` gives a value. They are even if the reply is neither Yes nor No."""
    # A description says what is wanted. A bare name, such as `result`, may mean nothing without the task.
    wanted = _wanted(field)
    if wording is STATED and isinstance(field.type, ListOf):
        wanted = f"any of {wanted}"
    prompt = wording.prompt(row, wanted, "" if field.description else instruction)
    log_odds = yield from ask_yes_or_no(prompt, scored=scored)
    if nll and log_odds is not None and math.isfinite(log_odds):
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
    said, name = _words(text), _words(field.name.rpartition(".")[2])
    if any(said in _words(each) for each in row.values()):
        return False
    subjects = {name, *filter(str.strip, [_words(field.description)])}
    return said in subjects or bool(_NEGATION.search(text) and any(each in said for each in subjects))


def quoted_lines(row: Mapping[str, str]) -> list[str]:
    return [f'{name.capitalize()}: "{text}"' for name, text in row.items()]


def _wanted(field: AnswerField) -> str:
    name, note = f"the{_words(field.name)}".rstrip(), " ".join(field.description.split()).rstrip(".")
    if note.lower().startswith("the "):
        return f"the {note[4:]}"
    return f"{name} ({note})" if note else name


def _words(text: str) -> str:
    """Return a text's words between spaces, without "the", so that one is found in another only whole."""
    words = re.findall(r"[^\W_]+", text.casefold())
    return f" {' '.join(word for word in words if word != 'the')} "
