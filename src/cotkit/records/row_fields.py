"""Put a task's fields into a row, and take them out again by name, as plain JSON."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from cotkit.answers import AnswerType, Outputs, as_json, listed_choices
from cotkit.models import Cost
from cotkit.records.rows import Row, Status

Types = Mapping[str, AnswerType]

# Any other input is kept apart, as it may share its name with a key of the row.
_OWN_KEYS = ("question", "sentence1", "sentence2")


def make_row(
    position: int,
    inputs: Mapping[str, Any],
    outputs: Outputs,
    golds: Mapping[str, Any],
    choices: Sequence[str],
    cost: Cost,
    status: Status,
    **details: Any,
) -> Row:
    """Return a graded row. `details` are further keys of `Row`; those that say nothing are left out."""
    types = outputs.types
    keys = {
        "id": position,
        **{name: inputs[name] for name in _OWN_KEYS if name in inputs},
        "inputs": {name: value for name, value in inputs.items() if name not in _OWN_KEYS} or None,
        "choices": list(choices) or None,
        "status": status,
        "answer": packed(outputs.read, types),
        "absent": outputs.absent if any(each.optional for each in types.values()) else None,
        **{name: each for name, each in details.items() if each or isinstance(each, float)},
        "gold": packed(golds, types),
        "absent_golds": Outputs.of(types, golds).absent or None,
        "correct": verdict(outputs.grades(golds, choices) | details.get("judged", {})),
    }
    filled = {name: each for name, each in keys.items() if each is not None or name == "answer"}
    return as_json(filled | asdict(cost))


def status_of(outputs: Outputs, *, cut_off: bool, said: bool = True) -> Status:
    """Return the status of a row that got a reply. `said` is whether there was anything in it."""
    if not outputs.unread:
        return "answered"
    return "cut_off" if cut_off else "no_answer" if said else "empty"


def row_inputs(row: Row) -> dict[str, Any]:
    return {**row.get("inputs", {}), **{name: row.get(name) for name in _OWN_KEYS if name in row}}


def row_outputs(row: Row, types: Types) -> Outputs:
    return Outputs(types, unpacked(row["answer"], types, row.get("absent", ())))


def row_golds(row: Row, types: Types) -> dict[str, Any]:
    """Return the golds of the outputs that have one. None means absent."""
    return unpacked(row.get("gold"), types, row.get("absent_golds", ()))


def row_choices(row: Row, types: Types) -> Sequence[str]:
    """Return the row's own options. Format 1 had them in the question alone."""
    if "choices" not in row and [each.kind for each in types.values()] == ["choice"]:
        return listed_choices(row.get("question", ""))
    return row.get("choices", ())


def row_grades(row: Row, types: Types) -> dict[str, bool]:
    """Grade each output that has a gold by today's grader, unless it was judged by meaning."""
    golds = row_golds(row, types)
    grades = row_outputs(row, types).grades(golds, row_choices(row, types)) if golds else {}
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


def unpacked(stored: Any, names: Collection[str], absent: Collection[str]) -> dict[str, Any]:
    """Undo `packed`. A null is left out, unless it is known to mean `absent`."""
    fields = dict.fromkeys(names, stored) if len(names) == 1 else stored if isinstance(stored, dict) else {}
    return {name: fields.get(name) for name in names if fields.get(name) is not None or name in absent}
