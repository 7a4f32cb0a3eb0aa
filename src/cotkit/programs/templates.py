"""A signature as plain text: how a prompt shows its fields and a row, and how a reply ends in its outputs."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from cotkit import answers
from cotkit.answers import AnswerType, Outputs, as_json
from cotkit.answers.replies import Continuation, whole_sentences
from cotkit.answers.types.base import LONG_TOKENS
from cotkit.answers.types.compound import find_json
from cotkit.decisions import with_criteria
from cotkit.programs.signatures import RATIONALE, Signature, default_of, description, is_missing, shown_inputs

_NULLS = (" null", " None", " N/A")  # A model that is denied its own spelling would be forced to a value.
# A longer hint, such as a list of many labels, stands only in the prefix that all rows share.
_LONGEST_HINT = 80
_HEADING = "Final answers:"
_HEADED = re.compile(r"(?:^|\n)\W*final answers?\W*\Z", re.IGNORECASE)

Values = dict[str, Any]  # What has been read, by the name of its field. None means absent.


@dataclass(frozen=True)
class AnswerField:
    """One value to ask for: an output, or a field of one that is a Pydantic model."""

    name: str  # "address.city" for a field of the output `address`.
    type: AnswerType
    optional: bool  # Kept apart from `type`, which a row's own options may replace.
    description: str

    @property
    def hint(self) -> str:
        return "; ".join(filter(None, [self.type.hint, "null if there is none" if self.optional else ""]))

    @property
    def constraint(self) -> dict[str, Any] | None:
        """That of its type, which an optional field may also meet by saying that there is none."""
        own = self.type.constraint
        match own if self.optional else None:
            case {"choice": texts}:
                return {"choice": list(dict.fromkeys([*texts, *_NULLS]))}
            case {"regex": pattern}:
                return {"regex": "|".join([f"({pattern})", *_NULLS])}
            case {"json": schema}:
                return {"json": {"anyOf": [schema, {"type": "null"}]}}
        return own

    def write(self, value: Any) -> str:
        """Return a value as it follows the field's name in a demo."""
        return "null" if value is None else self.type.write_line(value)


class PromptTemplate:
    """Turns rows and demos into the text of a prompt, and the values that were read into outputs."""

    def __init__(self, signature: Signature) -> None:
        self.inputs = shown_inputs(signature)
        self.reasons = RATIONALE in signature.output_fields
        self.outputs = {
            name: each for name, each in answers.output_types(signature).items() if name != RATIONALE
        }
        described = {name: with_criteria(info, description(info)) for name, info in signature.fields.items()}
        self.fields = [
            field for name, each in self.outputs.items() for field in _fields(name, each, described[name])
        ]
        # The question, or else the last input, is the one that lists a row's options.
        self._asking = "question" if "question" in self.inputs else list(self.inputs)[-1]
        self._has_options = len(self.inputs) < len(signature.input_fields)
        self._notes = {
            info.title or name: description(info)
            for name, info in signature.fields.items()
            if name in (*self.inputs, RATIONALE) and description(info)
        }

    @property
    def has_one_answer(self) -> bool:
        return [(field.name, field.optional) for field in self.fields] == [("answer", False)]

    @property
    def field_description(self) -> str:
        """What the model must know of the fields. For a bare question that is nothing."""
        notes = "\n".join(_entry(name, "", note) for name, note in self._notes.items())
        sources = [info.title or name for name, info in self.inputs.items() if name != "question"]
        first = self.fields[0]
        if self.has_one_answer and first.type.is_bare and not (first.description or sources):
            return notes
        # Untold, a small model may set a passage aside and say that it cannot look things up.
        use = f"Use the given {_listed(sources)} to answer." if sources and "question" in self.inputs else ""
        wanted = "\n".join(_entry(field.name, field.hint, field.description) for field in self.fields)
        request = "Think briefly, then give:" if self.reasons else "Give:"
        return "\n\n".join(filter(None, [use, notes, f"{request}\n{wanted}"]))

    def input_texts(self, row: Mapping[str, Any]) -> dict[str, str]:
        """Return the text of each of a row's inputs."""
        return {name: _readable(row.get(name, default_of(info))) for name, info in self.inputs.items()}

    def question(self, row: Mapping[str, Any]) -> str:
        """Return a row's inputs, a line each, with the question last."""
        shown = self.input_texts(row)
        if self._has_options and row.get("choices") and not answers.listed_choices(shown[self._asking]):
            shown[self._asking] = answers.with_choices(shown[self._asking], self.choices(row))
        verb = "are" if len(self.outputs) > 1 else "is"
        question = shown.pop("question", f"What {verb} the {_listed(list(self.outputs))}?")
        lines = [f"{self.inputs[name].title or name}: {text}" for name, text in shown.items() if text]
        return "\n".join([*lines, f"Q: {question}"])

    def choices(self, row: Mapping[str, Any]) -> Sequence[str]:
        if not self._has_options:
            return ()
        given = [str(choice) for choice in row.get("choices") or ()]
        return given or answers.listed_choices(_readable(row.get(self._asking)))

    def answer_format(self, row: Mapping[str, Any], rationale: str = "") -> "AnswerFormat":
        choices = self.choices(row)
        fields = [replace(field, type=field.type.among(choices)) for field in self.fields]
        if not self.has_one_answer:
            return LinesFormat(fields)
        return SentenceFormat(replace(fields[0], type=fields[0].type.settled_by(rationale)))

    def demo_values(self, demo: Mapping[str, Any]) -> Values | None:
        """Return what a demo holds for each field, or None if it cannot show them all."""
        values = {}
        for field in self.fields:
            output, *path = field.name.split(".")
            value = self.outputs[output].convert(demo.get(output)) if path else demo.get(output)
            if value is None and path:
                return None
            for name in path:
                value = getattr(value, name, None)
            values[field.name] = field.type.convert_demo(value)
            if values[field.name] is None and not (field.optional and value is None):
                return None
        return values

    def assemble(self, values: Values) -> dict[str, Any]:
        """Return the outputs whose fields have all been read, in their declared types."""
        return _assemble("", self.outputs, values)

    def result(self, read: dict[str, Any], **remarks: Any) -> Outputs:
        """Return the outputs with their remarks. A remark gives way to a user's field of its name."""
        taken = {*self.inputs, *self.outputs}
        return Outputs(self.outputs, read, {name: remarks[name] for name in remarks if name not in taken})


template_of: Callable[[Any], PromptTemplate] = lru_cache(maxsize=256)(PromptTemplate)


class SentenceFormat:
    """One answer, in the words of Kojima et al. (2022) and Wei et al. (2022)."""

    follows_cut_off = False  # Whether reasoning that was cut off is still asked to conclude.

    def __init__(self, field: AnswerField) -> None:
        self.fields = [field]
        self._field = field

    def write(self, rationale: str, values: Values) -> str:
        """Return a demo's reply."""
        answer = self._field.type.write(values["answer"])
        if not rationale:
            return f"{self.cue(self._field, '', {})} {answer}."
        sentence = f"The answer is {answer}."
        if rationale.endswith(sentence):
            return rationale
        return f"{rationale}\n{sentence}" if "\n" in rationale else f"{rationale} {sentence}"

    def read_marked(self, rationale: str, *, cut_off: bool) -> Values:
        """Return the values that a reply gives unasked."""
        finished = whole_sentences(rationale) if cut_off else rationale
        return _filled(self._field, self._field.type.read_marked(finished))

    def cue(self, field: AnswerField, rationale: str, values: Values) -> str:
        """Return the reply so far, up to the words that ask for `field`."""
        cue = field.type.cue()
        return f"{rationale}\nTherefore, {cue}" if rationale else f"A: {cue[0].upper()}{cue[1:]}"

    def limits(self, field: AnswerField) -> dict[str, Any]:
        """Return the options that keep the reply to a cue short."""
        # No stop string: after "is", a model may put a colon and its answer on a line of its own.
        return {"max_tokens": field.type.max_tokens}

    def read(self, field: AnswerField, reply: Continuation) -> Values:
        """Return the field's value in the reply to its cue, unless that cannot be read."""
        return _filled(field, field.type.read_after_cue(reply))


class LinesFormat:
    """Named outputs, a line each. Every cue comes after the earlier values, so that they agree."""

    # With several things to work out, a small model often uses up its tokens on going over them again.
    follows_cut_off = True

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


# Each shows the outputs in demos, cues them and reads them back. An empty `rationale` is `Direct`'s.
AnswerFormat = SentenceFormat | LinesFormat


def _fields(name: str, answer_type: AnswerType, note: str) -> Iterator[AnswerField]:
    # Asking for the parts of a value that may be absent would make the model invent them.
    if answer_type.optional or not answer_type.parts:
        yield AnswerField(name, answer_type, answer_type.optional, note)
        return
    for part, part_type in answer_type.parts.items():
        notes = "; ".join(filter(None, [note, answer_type.annotation.model_fields[part].description]))
        yield from _fields(f"{name}.{part}", part_type, notes)


def _assemble(prefix: str, types: Mapping[str, AnswerType], values: Values) -> dict[str, Any]:
    read = {}
    for name, each in types.items():
        if prefix + name in values:
            read[name] = values[prefix + name]
        elif each.parts and not each.optional:
            parts = _assemble(f"{prefix}{name}.", each.parts, values)
            if len(parts) == len(each.parts) and (record := each.convert(parts)) is not None:
                read[name] = record
    return read


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _entry(name: str, hint: str, note: str) -> str:
    heading = f"- {name} ({hint})" if hint else f"- {name}"
    gap = "\n" if "\n" in note else " "
    return f"{heading}:{gap}{note}" if note else heading


def _readable(value: Any) -> str:
    """Go by the JSON of a value, so that a demo reads the same after it has been saved."""
    if is_missing(value):
        return ""
    if isinstance(value := value if isinstance(value, str) else as_json(value), str):
        return value
    if value and isinstance(value, list) and all(isinstance(each, str) for each in value):
        return "".join(f"\n- {each}" for each in value)
    return json.dumps(value, ensure_ascii=False)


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
