"""Read the reply to a cue, which models and servers get wrong in ways of their own."""

import re
from fractions import Fraction
from typing import Any

from cotkit.answers import AnswerType, format_answer
from cotkit.answers.markup import plain
from cotkit.answers.numerals import Numeral, numerals
from cotkit.answers.replies import first_sentence
from cotkit.programs.dialogue import Reply

FEW_WORDS = 3  # As many as a value takes with its unit.

_SENTENCE_END = re.compile(r"[.!?](?=\s)|\n")
_OPERATORS = ("+", "-", "*", "/", "×", "÷")
_HUNDREDTHS = re.compile(r"%|\bper ?cent|\bcents\b", re.IGNORECASE)
_ASKS_HUNDREDTHS = re.compile(rf"(?<!\d)(?<!\d )(?:{_HUNDREDTHS.pattern})", re.IGNORECASE)  # Not a given.


def read_cued(answer_type: AnswerType, reply: Reply) -> Any:
    """Return the value that follows a cue, unless the reply ended before the model had finished with it.

    >>> from cotkit.answers import ANY
    >>> read_cued(ANY, Reply("8, since there were 14 and", cut_off=True, continues=True))
    8
    >>> read_cued(ANY, Reply("There were 14 jars at first.", may_be_stopped=True)) is None
    True
    """

    def read(words: str) -> Any:
        return answer_type.read_continuation(f" {words}" if reply.continues else words)

    value = read(reply.text)
    is_unfinished = reply.cut_off or reply.may_be_stopped
    if is_unfinished and not reply.continues and not _opens_with_it(reply.text, answer_type, value):
        # The server ignored the prefill, and the model had only begun its working.
        return answer_type.read_marked(whole_sentences(reply.text))
    if reply.cut_off and value != read(reply.text.rpartition(" ")[0]):
        return read(whole_sentences(reply.text))
    return value


def whole_sentences(text: str) -> str:
    """Drop the unfinished end of a cut-off reply: its "12" may have been on the way to 125."""
    return text[: max((end.end() for end in _SENTENCE_END.finditer(text)), default=0)]


def with_its_point(number: float, rationale: str, *, asked: str, said: str) -> float:
    """Return the decimal that a rationale arrives at, if `number` is its digits with the point misplaced.

    A small model copies a number a digit at a time, and after the cue it may skip the zero and the point.

    >>> with_its_point(63, "So 0.88 - 0.25 = 0.63 m is left.", asked="How much is left?", said="63.")
    0.63
    """
    text = plain(rationale)
    alike = [each for each in numerals(text) if each.value and _digits(each.value) == _digits(number)]
    if not (alike and (stated := alike[-1].value) and _is_decimal_result(alike[-1], text)):
        return number
    if abs(stated) >= 1 and Fraction(str(number)) / stated in (10**3, 10**6, 10**9):
        return number  # The decimal was in millions or kilograms, or its point parted thousands.
    # A percentage or a sum in cents is rightly a hundred times the decimal.
    in_hundredths = _ASKS_HUNDREDTHS.search(asked) or _HUNDREDTHS.search(said)
    return number if in_hundredths and Fraction(str(number)) == 100 * stated else float(stated)


def _is_decimal_result(numeral: Numeral, text: str) -> bool:
    before, after = text[: numeral.start].rstrip(" $€£"), text[numeral.end :].lstrip(" ")
    is_operand = before.endswith(_OPERATORS) or after.startswith((*_OPERATORS, "="))
    is_last = not any(map(str.isdigit, after))
    return "." in text[numeral.start : numeral.end] and not is_operand and (before.endswith("=") or is_last)


def _digits(number: float | Fraction) -> str:
    written = format_answer(float(number) if number % 1 else int(number)).lstrip("-")
    return "-" * (number < 0) + written.replace(".", "").strip("0")


def _opens_with_it(text: str, answer_type: AnswerType, value: Any) -> bool:
    if answer_type.kind in ("list", "record"):
        return value is not None
    length = len(answer_type.write(value).split()) if answer_type.kind == "label" and value else 0
    return len(first_sentence(text).split()) <= max(FEW_WORDS, length + 1)
