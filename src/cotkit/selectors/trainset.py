"""Take a program's inputs out of a trainset, and leave the labels behind."""

import inspect
from collections.abc import Collection, Iterable, Mapping
from typing import Any, TypeAlias

import dspy

from cotkit.data import Task
from cotkit.errors import InputError
from cotkit.programs.cascade import Cascade
from cotkit.programs.signatures import is_required_input
from cotkit.programs.voting import Voting

Item: TypeAlias = dspy.Example | Mapping[str, Any] | str

_USUAL_GOLDS = frozenset({"answer", "gold", "label", "rationale", "score", "target"})


def items_of(trainset: Task | Iterable[Item]) -> list[Item]:
    if isinstance(trainset, str | Mapping):
        raise InputError(
            "The trainset must be a list of questions. To read a file, pass cotkit.load_task(path)."
        )
    if isinstance(trainset, Task):
        return list(trainset.examples)
    # A DataFrame iterates over its column names, which would pass for questions.
    return list(trainset.to_dict("records") if hasattr(trainset, "columns") else trainset)  # type: ignore[attr-defined]


def parameters_of(program: dspy.Module) -> dict[str, bool]:
    """Return the names of a program's inputs, each with whether it is required."""
    if isinstance(program, Voting):
        return parameters_of(program.members[0])
    if isinstance(program, Cascade):
        return parameters_of(program.program)
    declared = inspect.signature(type(program).forward).parameters
    named = {
        name: each.default is each.empty
        for name, each in list(declared.items())[1:]
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    }
    if named or not program.predictors():
        return named
    return {
        name: is_required_input(field)
        for name, field in program.predictors()[0].signature.input_fields.items()
    }


def questions_for(program: dspy.Module, items: Iterable[Item]) -> list[dict[str, Any]]:
    """Return the inputs of each item. A key that is named like an output of the program is a gold."""
    golds = _USUAL_GOLDS.union(*(predictor.signature.output_fields for predictor in program.predictors()))
    parameters = parameters_of(program)
    return [inputs_of(item, parameters, golds) for item in items]


def inputs_of(
    item: Item, parameters: dict[str, bool], golds: Collection[str] = _USUAL_GOLDS
) -> dict[str, Any]:
    """Return the arguments with which to call a program on this item.

    If the item marks its inputs, only those are used. Otherwise any key is, but for an optional one
    among `golds`.

    >>> inputs_of({"problem": "2 + 2?", "answer": 4}, {"problem": True, "hint": False, "answer": False})
    {'problem': '2 + 2?'}
    """
    required = [name for name, needed in parameters.items() if needed]
    given = fields_of(item)
    marked = _marked_inputs(item)
    # A task's options go with its question, though they are not marked.
    shown = {*marked, "choices"} if marked else (given.keys() - golds).union(required)
    fields = {name: value for name, value in given.items() if name in shown}
    lacking = [name for name in required if name not in fields]
    if len(required) == len(lacking) == 1 and "question" in fields:
        fields[required[0]] = fields["question"]
    elif lacking:
        has = "is a plain string" if isinstance(item, str) else f"has the inputs {list(fields)}"
        raise InputError(
            f"The program takes {lacking}, and an item of the trainset {has}. Give it those fields."
        )
    return {name: fields[name] for name in parameters if name in fields}


def fields_of(item: Item) -> dict[str, Any]:
    if isinstance(item, str):
        return {"question": item}
    if not isinstance(item, dspy.Example | Mapping):
        raise InputError(
            f"A trainset holds examples, dicts or strings, and this one has the {type(item).__name__} "
            f"{item!r:.40}. Drop its missing values, and turn the others into text."
        )
    return dict(item.items())


def _marked_inputs(item: Item) -> list[str]:
    try:
        return item.inputs().keys() if isinstance(item, dspy.Example) else []
    except ValueError:  # DSPy's only public way to say that none are marked.
        return []
