"""A signature as the model sees it: what it is told once, what each row shows, and the fields to fill."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from cotkit import answers
from cotkit.answers import AnswerType, Outputs, as_json
from cotkit.decisions import with_criteria
from cotkit.programs.signatures import RATIONALE, Signature, default_of, description, is_missing, shown_inputs

_NULLS = (" null", " None", " N/A")  # A model that is denied its own spelling would be forced to a value.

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
