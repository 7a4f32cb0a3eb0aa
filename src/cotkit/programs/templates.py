"""A signature as the model sees it: what it is told once, what each row shows, and the slots to fill."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from cotkit import answers
from cotkit.answers import AnswerType, as_json
from cotkit.programs.signatures import (
    PLAIN_KINDS,
    RATIONALE,
    Signature,
    default_of,
    description,
    is_missing,
    shown_inputs,
)

_NULLS = (" null", " None", " N/A")  # A model that is denied its own spelling would be forced to a value.

Values = dict[str, Any]  # What has been read, by the name of its slot. None means absent.


@dataclass(frozen=True)
class AnswerField:
    """One value to ask for: an output, or a field of one that is a Pydantic model."""

    name: str  # "address.city" for a field of the output `address`.
    type: AnswerType
    optional: bool
    description: str

    @property
    def hint(self) -> str:
        return "; ".join(filter(None, [self.type.hint, "null if there is none" if self.optional else ""]))

    @property
    def constraint(self) -> dict[str, Any] | None:
        """That of its type, which an optional slot may also meet by saying that there is none."""
        own = self.type.constraint
        match own if self.optional else None:
            case {"choice": texts}:
                return {"choice": list(dict.fromkeys([*texts, *_NULLS]))}
            case {"regex": pattern}:
                return {"regex": "|".join([f"({pattern})", *_NULLS])}
            case {"json": schema}:
                return {"json": {"anyOf": [schema, {"type": "null"}]}}
        return own

    def typed(self, value: Any) -> Any:
        """Return a demo's value as this slot holds it. The papers' prompts show theirs as it is given."""
        if isinstance(value, list | tuple) and self.type.kind not in ("list", "any"):
            value = next(iter(value), None)  # One of several right answers.
        return value if self.type.kind in PLAIN_KINDS else self.type.convert(value)


class PromptTemplate:
    def __init__(self, signature: Signature) -> None:
        self.inputs = shown_inputs(signature)
        self.reasons = RATIONALE in signature.output_fields
        self.outputs = {
            name: each for name, each in answers.output_types(signature).items() if name != RATIONALE
        }
        self.slots = [
            slot
            for name, each in self.outputs.items()
            for slot in _slots(name, each, description(signature.fields[name]))
        ]
        # The question, or else the last input, is the one that lists a row's options.
        self._asking = "question" if "question" in self.inputs else list(self.inputs)[-1]
        self._has_options = len(self.inputs) < len(signature.input_fields)
        self._notes = {
            field.title or name: description(field)
            for name, field in signature.fields.items()
            if name in (*self.inputs, RATIONALE) and description(field)
        }

    @property
    def has_one_answer(self) -> bool:
        return [(slot.name, slot.optional) for slot in self.slots] == [("answer", False)]

    @property
    def briefing(self) -> str:
        """What the model must know of the fields. For a bare question that is nothing."""
        notes = "\n".join(_entry(name, "", note) for name, note in self._notes.items())
        sources = [field.title or name for name, field in self.inputs.items() if name != "question"]
        first = self.slots[0]
        if self.has_one_answer and first.type.kind in PLAIN_KINDS and not (first.description or sources):
            return notes
        # Untold, a small model may set a passage aside and say that it cannot look things up.
        use = f"Use the given {_listed(sources)} to answer." if sources and "question" in self.inputs else ""
        wanted = "\n".join(_entry(slot.name, slot.hint, slot.description) for slot in self.slots)
        request = "Think briefly, then give:" if self.reasons else "Give:"
        return "\n\n".join(filter(None, [use, notes, f"{request}\n{wanted}"]))

    def shown(self, row: Mapping[str, Any]) -> dict[str, str]:
        """Return the text of each of a row's inputs."""
        return {name: _readable(row.get(name, default_of(field))) for name, field in self.inputs.items()}

    def question(self, row: Mapping[str, Any]) -> str:
        """Return a row's inputs, a line each, with the question last."""
        shown = self.shown(row)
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

    def values_in(self, demo: Mapping[str, Any]) -> Values | None:
        """Return what a demo holds for each slot, or None if it cannot show them all."""
        values = {}
        for slot in self.slots:
            output, *path = slot.name.split(".")
            value = self.outputs[output].convert(demo.get(output)) if path else demo.get(output)
            if value is None and path:
                return None
            for name in path:
                value = getattr(value, name, None)
            values[slot.name] = slot.typed(value)
            if values[slot.name] is None and not (slot.optional and value is None):
                return None
        return values

    def assembled(self, values: Values) -> dict[str, Any]:
        """Return the outputs whose slots have all been read, in their declared types."""
        return _assembled("", self.outputs, values)


template_of: Callable[[Any], PromptTemplate] = lru_cache(maxsize=256)(PromptTemplate)


def _slots(name: str, answer_type: AnswerType, note: str) -> Iterator[AnswerField]:
    # Asking for the parts of a value that may be absent would make the model invent them.
    if answer_type.optional or not answer_type.parts:
        yield AnswerField(name, answer_type, answer_type.optional, note)
        return
    for part, part_type in answer_type.parts.items():
        notes = "; ".join(filter(None, [note, answer_type.annotation.model_fields[part].description]))
        yield from _slots(f"{name}.{part}", part_type, notes)


def _assembled(prefix: str, types: Mapping[str, AnswerType], values: Values) -> dict[str, Any]:
    read = {}
    for name, each in types.items():
        if prefix + name in values:
            read[name] = values[prefix + name]
        elif each.parts and not each.optional:
            parts = _assembled(f"{prefix}{name}.", each.parts, values)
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
