"""Put a task's fields into a row, and take them out again by name, as plain JSON."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from cotkit.answers import AnswerType, as_json, grade, listed_choices
from cotkit.models import Cost
from cotkit.records.rows import Row, Status

Types = Mapping[str, AnswerType]

# Any other input is kept apart, as it may share its name with a key of the row.
_OWN_KEYS = ("question", "sentence1", "sentence2")


def make_row(
    position: int,
    inputs: Mapping[str, Any],
    outputs: Mapping[str, Any],
    golds: Mapping[str, Any],
    types: Types,
    choices: Sequence[str],
    cost: Cost,
    status: Status,
    **details: Any,
) -> Row:
    """Return a graded row. `details` are further keys of `Row`; those that say nothing are left out."""
    keys = {
        "id": position,
        **{name: inputs[name] for name in _OWN_KEYS if name in inputs},
        "inputs": {name: value for name, value in inputs.items() if name not in _OWN_KEYS} or None,
        "choices": list(choices) or None,
        "status": status,
        "answer": packed(outputs, types),
        **{name: each for name, each in details.items() if each or isinstance(each, float)},
        "gold": packed(golds, types),
        "correct": verdict(grade(types, outputs, golds, choices) | details.get("judged", {})),
    }
    filled = {name: each for name, each in keys.items() if each is not None or name == "answer"}
    return as_json(filled | asdict(cost))


def status_of(outputs: Mapping[str, Any], *, cut_off: bool, said: bool = True) -> Status:
    """Return the status of a row that got a reply. `said` is whether there was anything in it."""
    if all(value is not None for value in outputs.values()):
        return "answered"
    return "cut_off" if cut_off else "no_answer" if said else "empty"


def row_inputs(row: Row) -> dict[str, Any]:
    return {**row.get("inputs", {}), **{name: row.get(name) for name in _OWN_KEYS if name in row}}


def row_outputs(row: Row, types: Types) -> dict[str, Any]:
    """Return a value for each output: None for one that could not be read."""
    return unpacked(row["answer"], types)


def row_golds(row: Row, types: Types) -> dict[str, Any]:
    """Return the golds of the outputs that have one."""
    return {name: gold for name, gold in unpacked(row.get("gold"), types).items() if gold is not None}


def row_choices(row: Row, types: Types) -> Sequence[str]:
    """Return the row's own options. Format 1 had them in the question alone."""
    if "choices" not in row and [each.kind for each in types.values()] == ["choice"]:
        return listed_choices(row.get("question", ""))
    return row.get("choices", ())


def row_grades(row: Row, types: Types) -> dict[str, bool]:
    """Grade each output that has a gold by today's grader, unless it was judged by meaning."""
    golds = row_golds(row, types)
    grades = grade(types, row_outputs(row, types), golds, row_choices(row, types)) if golds else {}
    return grades | row.get("judged", {})


def verdict(grades: Mapping[str, bool]) -> bool | None:
    """Say whether every graded field is right, or None if none is graded."""
    return all(grades.values()) if grades else None


def packed(values: Mapping[str, Any], names: Collection[str]) -> Any:
    """Return the value of a single output, or an object of several, or None if none has a value.

    >>> packed({"a": 1}, ["a"]), packed({"a": 1}, ["a", "b"]), packed({}, ["a", "b"])
    (1, {'a': 1, 'b': None}, None)
    """
    fields = {name: as_json(values.get(name)) for name in names}
    if all(value is None for value in fields.values()):
        return None
    return fields if len(fields) > 1 else fields.popitem()[1]


def unpacked(stored: Any, names: Collection[str]) -> dict[str, Any]:
    if len(names) == 1:
        return dict.fromkeys(names, stored)
    return {name: stored.get(name) if isinstance(stored, dict) else None for name in names}
