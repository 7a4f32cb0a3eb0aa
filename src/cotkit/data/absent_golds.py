"""Tell a gold that says "there is none" from the lack of a gold."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from cotkit.answers import AnswerType
from cotkit.data.cells import Fault, listed_in
from cotkit.data.columns import Column
from cotkit.data.task import ABSENT
from cotkit.data.values import is_absent, is_placeholder, typed_values

Golds = Mapping[str, Sequence[object]]  # For each output, its gold in each row, or None.


def with_absent(golds: Golds, columns: Mapping[str, Column], types: Mapping[str, AnswerType]) -> Golds:
    """Return the golds, with `ABSENT` where an optional output's cell says that there is none.

    An empty column has no golds. Nor has a row whose cells are all empty, if one of them is required.
    """
    columns = {name: column for name, column in columns.items() if column.filled}
    optional = [name for name in columns if types[name].optional]
    rows = zip(*(column.cells for column in columns.values()), strict=True)
    labelled = [len(optional) == len(columns) or not all(map(is_absent, cells)) for cells in rows]
    marked = dict(golds)
    for name in optional:
        marked[name] = [
            ABSENT if gold is None and is_absent(cell) and has_golds else gold
            for gold, cell, has_golds in zip(golds[name], columns[name].cells, labelled, strict=True)
        ]
    return marked


def placeholders(
    golds: Golds, columns: Mapping[str, Column], types: Mapping[str, AnswerType]
) -> dict[int, dict[str, object]]:
    """Return by row the cells, such as "null", that would be golds if their output were required."""
    found: dict[int, dict[str, object]] = {}
    for name, column in columns.items():
        if types[name].optional:
            values = typed_values(column.cells, replace(types[name], optional=False), ",")
            for at, (gold, cell, value) in enumerate(zip(golds[name], column.cells, values, strict=True)):
                is_value = listed_in(cell) and value is not None and not isinstance(value, Fault)
                if gold is None and is_value and (is_absent(cell) or is_placeholder(cell)):
                    found.setdefault(at, {})[name] = value
    return found
