"""The types of a signature's outputs."""

from typing import Any

from cotkit.answers.markers import check_kind
from cotkit.answers.types.base import AnswerType, answer_type, load_type
from cotkit.answers.types.numbers import Score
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
