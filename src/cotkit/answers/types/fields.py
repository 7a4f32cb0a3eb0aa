"""The types of a signature's outputs, and their grades, field by field."""

from collections.abc import Mapping, Sequence
from typing import Any

from cotkit.answers.kinds import check_kind
from cotkit.answers.types.base import AnswerType, answer_type, load_type
from cotkit.answers.types.quantities import Score
from cotkit.answers.types.untyped import ANY
from cotkit.errors import InputError


def output_types(signature: Any) -> dict[str, AnswerType]:
    """Return the type of each output of a DSPy signature."""
    if not signature.output_fields:
        raise InputError(f"The signature {signature.__name__} has no output. Add a dspy.OutputField().")
    types = {}
    for name, field in signature.output_fields.items():
        try:
            types[name] = answer_type(field.annotation, field.metadata)
        except InputError as error:
            raise InputError(f"The output {name!r}: {error}") from None
        except RecursionError:
            raise InputError(f"The output {name!r} is of a model that holds itself. Flatten it.") from None
    return types


def type_of_kind(kind: str | None) -> AnswerType:
    """Return the type that `--kind` names. With none, each reply tells its own."""
    if kind in (None, ANY.kind):
        return ANY
    if kind != Score.kind:
        check_kind(str(kind))
    return load_type({"kind": kind})


def grade(
    types: Mapping[str, AnswerType],
    outputs: Mapping[str, Any],
    golds: Mapping[str, Any],
    choices: Sequence[str] = (),
) -> dict[str, bool]:
    """Say of each output that has a gold whether it is right.

    >>> types = {"due": answer_type(float), "paid": answer_type(bool)}
    >>> grade(types, {"due": 12.5}, {"due": "12.50", "paid": False})
    {'due': True, 'paid': False}
    """
    return {
        name: each.among(choices).matches(outputs.get(name), golds[name])
        for name, each in types.items()
        if golds.get(name) is not None and not isinstance(each, Score)
    }
