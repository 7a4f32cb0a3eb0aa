"""Read the reply to a cue, which models and servers get wrong in ways of their own.

How a reply ends in its outputs. One object shows them in demos, cues them and reads them back.
"""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any, ClassVar, Protocol

from cotkit.answers import AnswerType, format_answer, without_stop
from cotkit.answers.markup import plain
from cotkit.answers.numerals import Numeral, numerals
from cotkit.answers.replies import ends_with_cue, first_sentence
from cotkit.answers.types.json_text import bracketed
from cotkit.programs.adapter import Reply
from cotkit.programs.templates import AnswerField, PromptTemplate, Values

FEW_WORDS = 3  # As many as a value takes with its unit.

_SENTENCE_END = re.compile(r"[.!?](?=\s)|\n")
_OPERATORS = ("+", "-", "*", "/", "×", "÷")
_HUNDREDTHS = re.compile(r"%|\bper ?cent|\bcents\b", re.IGNORECASE)
_ASKS_HUNDREDTHS = re.compile(rf"(?<!\d)(?<!\d )(?:{_HUNDREDTHS.pattern})", re.IGNORECASE)  # Not a given.


def read_after_cue(answer_type: AnswerType, reply: Reply) -> Any:
    """Return the value that follows a cue, unless the reply ended before the model had finished with it.

    >>> from cotkit.answers import ANY
    >>> read_after_cue(ANY, Reply("8, since there were 14 and", cut_off=True, continues=True))
    8
    >>> read_after_cue(ANY, Reply("There were 14 jars at first.", may_be_stopped=True)) is None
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


def fix_decimal_point(number: float, rationale: str, *, asked: str, said: str) -> float:
    """Return the decimal that a rationale arrives at, if `number` is its digits with the point misplaced.

    A small model copies a number a digit at a time, and after the cue it may skip the zero and the point.

    >>> fix_decimal_point(63, "So 0.88 - 0.25 = 0.63 m is left.", asked="How much is left?", said="63.")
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


_SHORT_TOKENS = 32
_LONG_TOKENS = 256
# A longer hint, such as a list of many labels, stands only in the prefix that all rows share.
_LONGEST_HINT = 80
_HEADING = "Final answers:"
_HEADED = re.compile(r"(?:^|\n)\W*final answers?\W*\Z", re.IGNORECASE)
# A blank line, or a field that the model has made up.
_PARAGRAPH_END = re.compile(r"\n(?:\n|[\w. ]{1,30}(?:\(.*\))?: )")


class AnswerFormat(Protocol):
    """Where `rationale` is empty, the program is one that does not reason."""

    slots: Sequence[AnswerField]
    follows_cut_off: ClassVar[bool]  # Whether reasoning that was cut off is still asked to conclude.

    def shown(self, rationale: str, values: Values) -> str:
        """Return a demo's reply."""

    def marked(self, rationale: str, *, cut_off: bool) -> Values:
        """Return the values that a reply gives unasked."""

    def cue(self, slot: AnswerField, rationale: str, values: Values) -> str:
        """Return the reply so far, up to the words that ask for `slot`."""

    def limits(self, slot: AnswerField) -> dict[str, Any]:
        """Return the options that keep the reply to a cue short."""

    def read(self, slot: AnswerField, reply: Reply) -> Values:
        """Return the slot's value in the reply to its cue, unless that cannot be read."""


def answer_format_for(form: PromptTemplate, row: Mapping[str, Any], rationale: str = "") -> AnswerFormat:
    choices = form.choices(row)
    slots = [replace(slot, type=slot.type.among(choices)) for slot in form.slots]
    if not form.has_one_answer:
        return LinesFormat(slots)
    return SentenceFormat([replace(slot, type=slot.type.settled_by(rationale)) for slot in slots])


class SentenceFormat:
    """One answer, in the words of Kojima et al. (2022) and Wei et al. (2022)."""

    follows_cut_off: ClassVar[bool] = False

    def __init__(self, slots: Sequence[AnswerField]) -> None:
        self.slots = slots
        [self._slot] = slots

    def shown(self, rationale: str, values: Values) -> str:
        answer = self._slot.type.write(values["answer"])
        if not rationale:
            return f"{self.cue(self._slot, '', {})} {answer}."
        sentence = f"The answer is {answer}."
        if rationale.endswith(sentence):
            return rationale
        return f"{rationale}\n{sentence}" if "\n" in rationale else f"{rationale} {sentence}"

    def marked(self, rationale: str, *, cut_off: bool) -> Values:
        finished = whole_sentences(rationale) if cut_off else rationale
        return _filled(self._slot, self._slot.type.read_marked(finished))

    def cue(self, slot: AnswerField, rationale: str, values: Values) -> str:
        cue = slot.type.cue()
        return f"{rationale}\nTherefore, {cue}" if rationale else f"A: {cue[0].upper()}{cue[1:]}"

    def limits(self, slot: AnswerField) -> dict[str, Any]:
        # No stop string: after "is", a model may put a colon and its answer on a line of its own.
        return {"max_tokens": _tokens_for(slot)}

    def read(self, slot: AnswerField, reply: Reply) -> Values:
        return _filled(slot, read_after_cue(slot.type, reply))


class LinesFormat:
    """Named outputs, a line each. Every cue comes after the earlier values, so that they agree."""

    # With several things to work out, a small model often uses up its tokens on going over them again.
    follows_cut_off: ClassVar[bool] = True

    def __init__(self, slots: Sequence[AnswerField]) -> None:
        self.slots = slots
        self._named = {_key(slot.name): slot for slot in slots}
        names = "|".join(map(_spelt, self._named))
        self._opening = re.compile(
            rf"^[-*#\"` \t]{{0,8}}(?P<name>{names})[*\"`]{{0,2}}"
            rf"(?: \(.{{0,{_LONGEST_HINT}}}?\))?\*{{0,2}}:\*{{0,2}}",
            re.IGNORECASE | re.MULTILINE,
        )

    def shown(self, rationale: str, values: Values) -> str:
        reasoning = self._split(rationale)[0]
        lines = [
            f"{slot.name}: {_written(slot, values[slot.name])}" for slot in self.slots if slot.name in values
        ]
        return "\n".join([f"{reasoning}\n\n{_HEADING}".lstrip() if rationale else f"A: {_HEADING}", *lines])

    def marked(self, rationale: str, *, cut_off: bool) -> Values:
        said = {} if cut_off else self._split(rationale)[1]
        values: Values = {}
        for slot, words in said.items():
            values |= _read(slot, Reply(words, continues=True))
        return values

    def cue(self, slot: AnswerField, rationale: str, values: Values) -> str:
        hint = f" ({slot.hint})" if 0 < len(slot.hint) <= _LONGEST_HINT else ""
        return f"{self.shown(rationale, values)}\n{slot.name}{hint}:"

    def limits(self, slot: AnswerField) -> dict[str, Any]:
        if slot.type.kind not in ("text", "list", "record"):
            return {"max_tokens": _tokens_for(slot), "stop": ["\n"]}
        following = self.slots[self.slots.index(slot) + 1 :][:1]
        stop = [f"\n{each.name}{sign}" for each in following for sign in (":", " (")]
        return {"max_tokens": _LONG_TOKENS} | ({"stop": stop} if stop else {})

    def read(self, slot: AnswerField, reply: Reply) -> Values:
        before, *named = self._opening.split(reply.text)
        # A model that starts afresh may give all the outputs again, as lines or as JSON.
        if slot.type.kind != "record" and reply.text.lstrip("`json\n").startswith("{"):
            return _looked_up(slot, bracketed(reply.text, "{"))
        names = [_key(name) for name in named[::2]]
        if _key(slot.name) in names:
            position = names.index(_key(slot.name))
            cut_off = reply.cut_off and position == len(names) - 1
            return _read(slot, Reply(named[1::2][position].strip(), cut_off=cut_off, continues=True))
        words = re.sub(rf"(?i)^the {_spelt(slot.name)} is:? ", "", before.strip())
        return _read(slot, replace(reply, text=words, cut_off=reply.cut_off and not named))

    def _split(self, rationale: str) -> tuple[str, dict[AnswerField, str]]:
        """Return the reasoning, and the words of each line that closes it. Earlier lines may be drafts."""
        lines = rationale.split("\n")
        said: dict[AnswerField, str] = {}
        while lines and ((opening := self._opening.match(lines[-1])) or not lines[-1].strip()):
            line = lines.pop()
            if opening and (slot := self._named.get(_key(opening["name"]))):
                said.setdefault(slot, line[opening.end() :].strip())
        return _HEADED.sub("", "\n".join(lines)).rstrip(), said


def _tokens_for(slot: AnswerField) -> int:
    constraint = slot.type.constraint or {}
    if "json" in constraint:
        return _LONG_TOKENS
    # No token is shorter than a byte.
    return max([_SHORT_TOKENS, *(len(label.encode()) + 1 for label in constraint.get("choice", ()))])


def _key(name: str) -> str:
    return name.lower().replace(" ", "_")


def _spelt(name: str) -> str:
    return re.escape(name).replace("_", "[ _]")


def _looked_up(slot: AnswerField, found: Any) -> Values:
    """Return a slot's value in a JSON object, which may leave out the outer parts of its name."""
    *outer, own = slot.name.split(".")
    for key in outer:
        found = found.get(key, found) if isinstance(found, dict) else None
    if not isinstance(found, dict):
        return {}
    given = {_key(name): each for name, each in found.items()}
    if slot.type.is_absent(given.get(_key(own))):
        return {slot.name: None}
    return _filled(slot, slot.type.convert_part(given[_key(own)])) if _key(own) in given else {}


def _written(slot: AnswerField, value: Any) -> str:
    if value is None:
        return "null"
    text = slot.type.write(value)
    needs_quotes = slot.type.kind == "text" and _read(slot, Reply(text, continues=True)) != {slot.name: text}
    return json.dumps(text, ensure_ascii=False) if needs_quotes or "\n" in text else text


def _read(slot: AnswerField, reply: Reply) -> Values:
    if reply.text.strip() and slot.type.is_absent(reply.text):
        return {slot.name: None}
    is_text = slot.type.kind == "text"
    return _filled(slot, slot.type.convert(_text(reply)) if is_text else read_after_cue(slot.type, reply))


def _filled(slot: AnswerField, value: Any) -> Values:
    """The readers give None for what they cannot read, and that fills no slot."""
    return {} if value is None else {slot.name: value}


def _text(reply: Reply) -> str | None:
    """Return the first paragraph whole, and with it the rest if it is only an opening, as in a letter."""
    if reply.text.startswith('"'):
        with suppress(ValueError):
            return str(json.loads(reply.text.partition("\n")[0].rstrip(",.")))
    text, *rest = _PARAGRAPH_END.split(reply.text, maxsplit=1)
    if text.endswith((",", ":")):
        text, rest = reply.text, []
    if (reply.cut_off and not rest) or ends_with_cue(text):
        return None
    return (without_stop(text.strip("*")) if len(text.split()) <= FEW_WORDS else text) or None
