"""A Pydantic model, whose fields are answers in their turn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from pydantic import BaseModel, Field, create_model
from pydantic.fields import FieldInfo

from cotkit.answers.replies import final_part
from cotkit.answers.types.base import AnswerType, answer_type, as_json, load_type, takes_none
from cotkit.answers.types.compound import CompoundType, find_json


@dataclass(frozen=True)
class Record(CompoundType):
    model: type[BaseModel]

    kind = "record"

    @classmethod
    def of(cls, annotation: Any, metadata: Sequence[Any]) -> Self | None:
        is_model = isinstance(annotation, type) and issubclass(annotation, BaseModel)
        # Its parts are looked up now, so that a type that cannot be read is refused before any request.
        return record if is_model and (record := cls(annotation)).parts else None

    @property
    def annotation(self) -> Any:
        return self.model

    @cached_property
    def parts(self) -> Mapping[str, AnswerType]:
        return {name: answer_type(each.annotation, each.metadata) for name, each in self._fields.items()}

    @property
    def hint(self) -> str:
        keys = (f'"{name}" ({part.hint})' if part.hint else f'"{name}"' for name, part in self.parts.items())
        return f"a JSON object with {', '.join(keys)}"

    @property
    def schema(self) -> dict[str, Any]:
        return {
            "type": "object",
            "properties": {name: part.nested_schema for name, part in self.parts.items()},
            "required": [name for name, field in self._fields.items() if field.is_required()],
            "additionalProperties": False,
        }

    def read(self, reply: str) -> Any:
        return self.read_marked(reply) or self._read_start(final_part(reply))

    def convert(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.read(value)
        if isinstance(value, self.model):
            return value
        if not isinstance(value := as_json(value), dict):
            return None
        given = {_key(name): each for name, each in value.items()}
        values: dict[str, Any] = {}
        for name, field in self._fields.items():
            part = self.parts[name]
            for key in {_key(name), _key(field.alias or name)} & given.keys():
                values[name] = None if part.is_absent(given[key]) else part.convert_part(given[key])
                if values[name] is None and not part.is_absent(given[key]):
                    return None
        if given and not values:
            return None
        left_out = [name for name, each in self._fields.items() if each.is_required() and takes_none(each)]
        try:
            return self.model.model_validate(dict.fromkeys(left_out) | values, by_name=True)
        except Exception:  # The model's own validators can raise anything.
            return None

    def dump(self) -> dict[str, Any]:
        described = {
            name: {
                "type": self.parts[name].dump(),
                "description": each.description,
                "optional": takes_none(each),
            }
            for name, each in self._fields.items()
        }
        for name, each in self._fields.items():
            if not each.is_required():
                described[name]["default"] = as_json(each.get_default(call_default_factory=True))
        return {"kind": self.kind, "name": self.model.__name__, "fields": described}

    @classmethod
    def _load(cls, state: dict[str, Any]) -> Self:
        def declared(field: dict[str, Any]) -> Any:
            part = load_type(field["type"])
            default = part.convert(field["default"]) if "default" in field else ...
            annotation = part.annotation | None if field["optional"] else part.annotation
            return annotation, Field(default, description=field["description"])

        return cls(
            create_model(state["name"], **{name: declared(each) for name, each in state["fields"].items()})
        )

    @property
    def _fields(self) -> Mapping[str, FieldInfo]:
        return self.model.model_fields

    def _read_start(self, words: str) -> Any:
        found = find_json(words, "{")
        return self.convert(found) if isinstance(found, dict) else None

    def _equal(self, answer: Any, other: Any) -> bool:
        pairs = ((part, getattr(answer, name), getattr(other, name)) for name, part in self.parts.items())
        return all(ours == theirs or part.same(ours, theirs) for part, ours, theirs in pairs)


def _key(name: str) -> str:
    return name.casefold().replace(" ", "_")
