"""How a reply ends in its outputs. One object shows them in demos, cues them and reads them back."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Protocol

from cotkit.answers.replies import Continuation, whole_sentences
from cotkit.answers.types.base import LONG_TOKENS
from cotkit.answers.types.compound import find_json
from cotkit.programs.templates import AnswerField, PromptTemplate, Values

# A longer hint, such as a list of many labels, stands only in the prefix that all rows share.
_LONGEST_HINT = 80
_HEADING = "Final answers:"
_HEADED = re.compile(r"(?:^|\n)\W*final answers?\W*\Z", re.IGNORECASE)


class AnswerFormat(Protocol):
    """A sentence for one answer, or a line for each of several. An empty `rationale` is `Direct`'s."""

    fields: Sequence[AnswerField]
    follows_cut_off: ClassVar[bool]  # Whether reasoning that was cut off is still asked to conclude.

    def write(self, rationale: str, values: Values) -> str:
        """Return a demo's reply."""

    def read_marked(self, rationale: str, *, cut_off: bool) -> Values:
        """Return the values that a reply gives unasked."""

    def cue(self, field: AnswerField, rationale: str, values: Values) -> str:
        """Return the reply so far, up to the words that ask for `field`."""

    def limits(self, field: AnswerField) -> dict[str, Any]:
        """Return the options that keep the reply to a cue short."""

    def read(self, field: AnswerField, reply: Continuation) -> Values:
        """Return the field's value in the reply to its cue, unless that cannot be read."""


def answer_format_for(template: PromptTemplate, row: Mapping[str, Any], rationale: str = "") -> AnswerFormat:
    choices = template.choices(row)
    fields = [replace(field, type=field.type.among(choices)) for field in template.fields]
    if not template.has_one_answer:
        return LinesFormat(fields)
    return SentenceFormat([replace(field, type=field.type.settled_by(rationale)) for field in fields])


class SentenceFormat:
    """One answer, in the words of Kojima et al. (2022) and Wei et al. (2022)."""

    follows_cut_off: ClassVar[bool] = False

    def __init__(self, fields: Sequence[AnswerField]) -> None:
        self.fields = fields
        [self._field] = fields

    def write(self, rationale: str, values: Values) -> str:
        answer = self._field.type.write(values["answer"])
        if not rationale:
            return f"{self.cue(self._field, '', {})} {answer}."
        sentence = f"The answer is {answer}."
        if rationale.endswith(sentence):
            return rationale
        return f"{rationale}\n{sentence}" if "\n" in rationale else f"{rationale} {sentence}"

    def read_marked(self, rationale: str, *, cut_off: bool) -> Values:
        finished = whole_sentences(rationale) if cut_off else rationale
        return _filled(self._field, self._field.type.read_marked(finished))

    def cue(self, field: AnswerField, rationale: str, values: Values) -> str:
        cue = field.type.cue()
        return f"{rationale}\nTherefore, {cue}" if rationale else f"A: {cue[0].upper()}{cue[1:]}"

    def limits(self, field: AnswerField) -> dict[str, Any]:
        # No stop string: after "is", a model may put a colon and its answer on a line of its own.
        return {"max_tokens": field.type.max_tokens}

    def read(self, field: AnswerField, reply: Continuation) -> Values:
        return _filled(field, field.type.read_after_cue(reply))


class LinesFormat:
    """Named outputs, a line each. Every cue comes after the earlier values, so that they agree."""

    # With several things to work out, a small model often uses up its tokens on going over them again.
    follows_cut_off: ClassVar[bool] = True

    def __init__(self, fields: Sequence[AnswerField]) -> None:
        self.fields = fields
        self._named = {_key(field.name): field for field in fields}
        names = "|".join(map(_spelt, self._named))
        self._line_start = re.compile(
            rf"^[-*#\"` \t]{{0,8}}(?P<name>{names})[*\"`]{{0,2}}"
            rf"(?: \(.{{0,{_LONGEST_HINT}}}?\))?\*{{0,2}}:\*{{0,2}}",
            re.IGNORECASE | re.MULTILINE,
        )

    def write(self, rationale: str, values: Values) -> str:
        reasoning = self._split(rationale)[0]
        given = [(field, values[field.name]) for field in self.fields if field.name in values]
        lines = [f"{field.name}: {field.write(value)}" for field, value in given]
        return "\n".join([f"{reasoning}\n\n{_HEADING}".lstrip() if rationale else f"A: {_HEADING}", *lines])

    def read_marked(self, rationale: str, *, cut_off: bool) -> Values:
        said = {} if cut_off else self._split(rationale)[1]
        values: Values = {}
        for field, words in said.items():
            values |= _read_value(field, Continuation(words, continues=True))
        return values

    def cue(self, field: AnswerField, rationale: str, values: Values) -> str:
        hint = f" ({field.hint})" if 0 < len(field.hint) <= _LONGEST_HINT else ""
        return f"{self.write(rationale, values)}\n{field.name}{hint}:"

    def limits(self, field: AnswerField) -> dict[str, Any]:
        if not field.type.is_multiline:
            return {"max_tokens": field.type.max_tokens, "stop": ["\n"]}
        following = self.fields[self.fields.index(field) + 1 :][:1]
        stop = [f"\n{each.name}{sign}" for each in following for sign in (":", " (")]
        return {"max_tokens": LONG_TOKENS} | ({"stop": stop} if stop else {})

    def read(self, field: AnswerField, reply: Continuation) -> Values:
        before, *named = self._line_start.split(reply.text)
        # A model that starts afresh may give all the outputs again, as lines or as JSON.
        if not field.type.parts and reply.text.lstrip("`json\n").startswith("{"):
            return _looked_up(field, find_json(reply.text, "{"))
        names = [_key(name) for name in named[::2]]
        if _key(field.name) in names:
            position = names.index(_key(field.name))
            cut_off = reply.cut_off and position == len(names) - 1
            words = named[1::2][position].strip()
            return _read_value(field, Continuation(words, cut_off=cut_off, continues=True))
        return _read_value(field, replace(reply, text=before.strip(), cut_off=reply.cut_off and not named))

    def _split(self, rationale: str) -> tuple[str, dict[AnswerField, str]]:
        """Return the reasoning, and the words of each line that closes it. Earlier lines may be drafts."""
        lines = rationale.split("\n")
        said: dict[AnswerField, str] = {}
        while lines and ((opening := self._line_start.match(lines[-1])) or not lines[-1].strip()):
            line = lines.pop()
            if opening and (field := self._named.get(_key(opening["name"]))):
                said.setdefault(field, line[opening.end() :].strip())
        return _HEADED.sub("", "\n".join(lines)).rstrip(), said


def _key(name: str) -> str:
    return name.lower().replace(" ", "_")


def _spelt(name: str) -> str:
    return re.escape(name).replace("_", "[ _]")


def _looked_up(field: AnswerField, found: Any) -> Values:
    """Return a field's value in a JSON object, which may leave out the outer parts of its name."""
    *outer, own = field.name.split(".")
    for key in outer:
        found = found.get(key, found) if isinstance(found, dict) else None
    if not isinstance(found, dict):
        return {}
    given = {_key(name): each for name, each in found.items()}
    if field.type.is_absent(given.get(_key(own))):
        return {field.name: None}
    return _filled(field, field.type.convert_part(given[_key(own)])) if _key(own) in given else {}


def _read_value(field: AnswerField, reply: Continuation) -> Values:
    # A chat model may answer in a sentence that names the field, or quotes its description.
    subjects = [f"the {_spelt(field.name)}", *filter(None, [re.escape(field.description.rstrip("."))])]
    reply = replace(reply, text=re.sub(rf"(?i)^(?:{'|'.join(subjects)}) is:? ", "", reply.text))
    if reply.text.strip() and field.type.is_absent(reply.text):
        return {field.name: None}
    return _filled(field, field.type.read_line(reply))


def _filled(field: AnswerField, value: Any) -> Values:
    """The readers give None for what they cannot read, and that fills no field."""
    return {} if value is None else {field.name: value}
