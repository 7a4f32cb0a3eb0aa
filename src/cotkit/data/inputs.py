"""Read what the model sees of each row, and set aside the rows that cannot be asked."""

import re
from dataclasses import replace
from typing import Any

from cotkit.answers import answer_type, listed_choices, takes_none, with_choices
from cotkit.data.cells import Fault, cell_text, fault_in
from cotkit.data.choices import Options, option_named, read_options
from cotkit.data.columns import Column
from cotkit.data.roles import Roles
from cotkit.data.sieve import Sieve
from cotkit.data.table import Table, most
from cotkit.data.values import typed_values
from cotkit.data.wanted import Wanted
from cotkit.errors import InputError

_SUMMARY = re.compile(r"(?:(?:(?:grand|sub)[ -]?)?totals?|sum|average|mean|count|summe|gesamt) ?:?", re.I)
_EMPTY = Fault("the cell is empty. Fill it, or delete its row.")
_NO_OPTIONS = Fault(
    'the question has no options. List them as "(A) ... (B) ...", give them in a choices column '
    "(--column choices=NAME), or pass another --kind."
)


def shown(cell: object) -> str:
    """Return a cell as a model should see it: a list of passages one below the other, an object as JSON."""
    if isinstance(cell, list | tuple) and not any(isinstance(part, dict | list | tuple) for part in cell):
        return "\n".join(filter(None, map(cell_text, cell)))
    return cell_text(cell)


def read_inputs(roles: Roles, wanted: Wanted, sieve: Sieve) -> dict[str, list[Any]]:
    """Return each input's value in every row of the table. Beside a filled one, an input may be empty."""
    table, first = sieve.table, next(iter(roles.inputs.values()))
    texts = {name: [shown(cell) for cell in column.cells] for name, column in roles.inputs.items()}
    rows = list(zip(*texts.values(), strict=True))
    sieve.inputs(first, _summaries(table, rows))
    sieve.inputs(first, [None if any(row) else _EMPTY for row in rows])
    declared = wanted.signature.input_fields if wanted.signature else {}
    values: dict[str, list[Any]] = {}
    for name, column in roles.inputs.items():
        if name in declared and declared[name].annotation is not str:
            values[name] = _typed(name, declared[name], column, table)
        else:
            blank = _EMPTY if roles.pairs or name == "question" else ""
            values[name] = [
                fault_in(cell) or text or blank for cell, text in zip(column.cells, texts[name], strict=True)
            ]
        sieve.inputs(column, values[name])
    for name in declared.keys() - values.keys():
        values[name] = [declared[name].get_default(call_default_factory=True)] * len(rows)
    return values


def read_row_options(
    inputs: dict[str, list[Any]], roles: Roles, wanted: Wanted, sieve: Sieve
) -> list[Options] | None:
    """Return the kept rows' own options, if they have any, and write them into their questions."""
    if roles.pairs or wanted.signature or wanted.kind not in (None, "choice"):
        return None
    asking = "question" if "question" in inputs else list(inputs)[-1]
    questions = inputs[asking]
    listed = [listed_choices(text) if isinstance(text, str) else () for text in questions]
    found = listed if roles.options or wanted.choices else _options_in(questions, listed, roles, wanted)
    if not roles.options and (wanted.choices or not (wanted.kind or most(found[at] for at in sieve.kept))):
        return None
    given = read_options(roles.options) if roles.options else [Options([])] * len(questions)
    rows = [
        own if isinstance(own, Fault) or own.texts else Options(list(texts)) if texts else _NO_OPTIONS
        for own, texts in zip(given, found, strict=True)
    ]
    sieve.inputs(next(iter(roles.options), roles.inputs[asking]), rows)
    kept = {at: row for at in sieve.kept if isinstance(row := rows[at], Options)}
    for at, row in kept.items():
        if len(listed[at]) != len(row.texts):
            questions[at] = with_choices(questions[at], row.texts)
    return list(kept.values())


def _options_in(
    questions: list[Any], listed: list[tuple[str, ...]], roles: Roles, wanted: Wanted
) -> list[tuple[str, ...]]:
    """Lettered lines that end in "?" may be a problem's parts. A gold that names one makes them options."""
    gold, are_choices = roles.golds.get("answer"), bool(wanted.kind) or most(listed)
    found = []
    for at, (text, own) in enumerate(zip(questions, listed, strict=True)):
        lettered = own or (listed_choices(f"Options:\n{text}") if "?" in str(text) else ())
        named = gold and lettered and option_named(cell_text(gold.cells[at]), Options(list(lettered)))
        found.append(lettered if are_choices or isinstance(named, int) else own)
    return found


def _typed(name: str, field: Any, column: Column, table: Table) -> list[Any]:
    try:
        # The model is shown an input that reads "none", as that may be what it says.
        declared = replace(answer_type(field.annotation, field.metadata), optional=False)
    except InputError as error:
        raise InputError(f"The input {name!r}: {error}") from None
    blank = None if takes_none(field) else _EMPTY
    blank = blank if field.is_required() else field.get_default(call_default_factory=True)
    return [
        blank if value is None else value for value in typed_values(column.cells, declared, table.separator)
    ]


def _summaries(table: Table, inputs: list[tuple[str, ...]]) -> list[Fault | None]:
    """Mark the rows at the foot of a sheet whose first word is one such as Total, and which ask nothing."""
    found: list[Fault | None] = [None] * len(inputs)
    for at in range(len(inputs) - 1, 0, -1) if table.unit == "row" else ():
        texts = [*inputs[at], *map(cell_text, table.rows[at].values())]
        words = next((text for text in texts if any(map(str.isalpha, text))), "")
        if not _SUMMARY.fullmatch(words):
            break
        found[at] = Fault(f"{words!r} sums up the rows above, and is no question.")
    return found
