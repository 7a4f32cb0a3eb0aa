"""Take a program's inputs out of a trainset, and leave the labels behind."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import dspy

from cotkit.data import Task
from cotkit.errors import InputError

Item: TypeAlias = dspy.Example | Mapping[str, Any] | str


def items_of(trainset: Task | Iterable[Item]) -> list[Item]:
    if isinstance(trainset, str | Mapping):
        raise InputError(
            "The trainset must be a list of questions. To read a file, pass cotkit.load_task(path)."
        )
    if isinstance(trainset, Task):
        return list(trainset.examples)
    # A DataFrame iterates over its column names, which would pass for questions.
    return list(trainset.to_dict("records") if hasattr(trainset, "iloc") else trainset)  # type: ignore[attr-defined]


def parameters_of(program: dspy.Module) -> dict[str, bool]:
    """Return the names of a program's inputs, each with whether it is required."""
    declared = inspect.signature(type(program).forward).parameters
    named = {
        name: each.default is each.empty
        for name, each in list(declared.items())[1:]
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }
    if named or not program.predictors():
        return named
    return {
        name: field.is_required() for name, field in program.predictors()[0].signature.input_fields.items()
    }


def inputs_of(item: Item, parameters: dict[str, bool]) -> dict[str, Any]:
    """Return the arguments with which to call a program on this item.

    >>> inputs_of({"problem": "What is 2 + 2?", "answer": 4}, {"problem": True, "hint": False})
    {'problem': 'What is 2 + 2?'}
    """
    required = [name for name, needed in parameters.items() if needed]
    if isinstance(item, str):
        fields = {"question": item}
    elif isinstance(item, dspy.Example):
        # An optional argument may share its name with a label, so marked inputs are taken at their word.
        fields = dict((item.inputs() if item._input_keys else item).items())
    elif isinstance(item, Mapping):
        fields = dict(item)
    else:
        raise InputError(
            f"A trainset holds examples, dicts or strings, and this one has a {type(item).__name__}."
        )
    if len(required) == 1 and required[0] not in fields and "question" in fields:
        fields[required[0]] = fields["question"]
    if missing := [name for name in required if name not in fields]:
        given = "is a plain string" if isinstance(item, str) else f"has the fields {list(fields)}"
        raise InputError(
            f"The program takes {missing}, and an item of the trainset {given}. Give it those fields."
        )
    return {name: fields[name] for name in parameters if name in fields}
