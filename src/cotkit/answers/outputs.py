"""A signature's outputs: their types, and which of them a prediction could read."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from cotkit.answers.types import AnswerType, answer_type
from cotkit.decisions import plain_annotation
from cotkit.errors import InputError


@dataclass(frozen=True)
class Outputs:
    """An output is a value, or absent ("there is none"), or unread. Only the last is no answer.

    >>> outputs = Outputs(dict.fromkeys(["guests", "table"], answer_type(int | None)), {"guests": None})
    >>> outputs.values, outputs.absent, outputs.unread
    ({'guests': None, 'table': None}, ['guests'], ['table'])
    >>> outputs.grades({"guests": None, "table": None})
    {'guests': True, 'table': False}

    Attributes:
        types: of every output.
        read: the outputs that could be read. None here means absent.
        remarks: how they came about, such as the `rationale` and the `confidence`.
    """

    types: Mapping[str, AnswerType]
    read: dict[str, Any] = field(default_factory=dict)
    remarks: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls, types: Mapping[str, AnswerType], fields: Mapping[str, Any], unread: Collection[str] = ()
    ) -> Self:
        """Sort a prediction's fields. None is absent where the type allows that, unless it is `unread`."""
        read = {
            name: fields[name]
            for name, each in types.items()
            if name in fields and (fields[name] is not None or (each.optional and name not in unread))
        }
        return cls(types, read, {name: value for name, value in fields.items() if name not in types})

    @property
    def values(self) -> dict[str, Any]:
        """Every output, as Python programs get it: None if it is absent or unread."""
        return {name: self.read.get(name) for name in self.types}

    @property
    def absent(self) -> list[str]:
        return [name for name, value in self.read.items() if value is None]

    @property
    def unread(self) -> list[str]:
        return [name for name in self.types if name not in self.read]

    def agrees(self, other: "Outputs", name: str) -> bool:
        """Say whether two predictions give the same for an output. An unread one agrees with nothing."""
        if name in self.absent:
            return name in other.absent
        return self.types[name].same(self.read.get(name), other.read.get(name))

    def grades(self, golds: Mapping[str, Any], choices: Sequence[str] = ()) -> dict[str, bool]:
        """Say of each output that has a gold whether it is right. None is a gold for an optional one."""
        grades = {}
        for name, each in self.types.items():
            if golds.get(name) is not None and not each.is_score:
                grades[name] = each.among(choices).matches(self.read.get(name), golds[name])
            elif each.optional and name in golds:
                grades[name] = name in self.absent
        return grades


def output_types(signature: Any) -> dict[str, AnswerType]:
    """Return the type of each output of a DSPy signature."""
    import dspy

    if not signature.output_fields:
        raise InputError(f"The signature {signature.__name__} has no output. Add a dspy.OutputField().")
    types = {}
    for name, output in signature.output_fields.items():
        try:
            annotation = str if output.annotation is dspy.Reasoning else plain_annotation(output)
            types[name] = answer_type(annotation, output.metadata)
        except InputError as error:
            raise InputError(f"The output {name!r}: {error}") from None
        except RecursionError:
            raise InputError(f"The output {name!r} is of a model that holds itself. Flatten it.") from None
    return types
