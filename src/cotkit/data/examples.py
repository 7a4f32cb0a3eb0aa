"""Turn a user's table into a task: its signature, and an example for each row that can be asked."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cotkit.answers import answer_type, listed_choices, output_types, takes_none, type_of_kind, with_choices
from cotkit.data.formats.cells import Fault, cell_text, fault_in, input_text, most
from cotkit.data.formats.table import Column, Table
from cotkit.data.golds import Golds, placeholders, read_golds, read_letters, read_scores, with_absent
from cotkit.data.load_summary import RowErrors, load_summary
from cotkit.data.multiple_choice import RowChoices, choice_named, read_choices
from cotkit.data.options import LoadOptions
from cotkit.data.roles import Roles, assign_roles
from cotkit.data.task import Task, instruction_of, make_example, new_signature, signature_for
from cotkit.data.values import typed_values
from cotkit.errors import InputError

if TYPE_CHECKING:
    import dspy

_TOTAL = re.compile(r"(?:(?:(?:grand|sub)[ -]?)?totals?|sum|average|mean|count|summe|gesamt) ?:?", re.I)
_EMPTY = Fault("the cell is empty. Fill it, or delete its row.")
_NO_CHOICES = Fault(
    'the question has no options. List them as "(A) ... (B) ...", give them in a choices column '
    "(--column choices=NAME), or pass another --kind."
)


def table_task(name: str, table: Table, options: LoadOptions) -> Task:
    """Return the task in `table`."""
    if not table.rows:
        raise InputError(
            f"{table.origin} has no rows of data. Add a question, or a pair of sentences, a row."
        )
    errors = RowErrors(table)
    roles = assign_roles(table, options)
    inputs = _read_inputs(roles, options, errors)
    choices = _read_row_choices(inputs, roles, options, errors)
    signature, fields = _read_outputs(roles, options, errors, choices)
    kept = errors.kept
    types, columns = output_types(signature), {name: each.only(kept) for name, each in roles.golds.items()}
    words = placeholders(fields, columns, types)
    fields = with_absent(fields, columns, types)
    if roles.rationale:
        rationales = [input_text(cell) or None for cell in roles.rationale.only(kept).cells]
        fields = {**fields, "rationale": rationales}
    examples = [
        make_example(
            {field: values[position] for field, values in inputs.items()},
            **{field: values[at] for field, values in fields.items()},
        )
        for at, position in enumerate(kept)
    ]
    summary = load_summary(roles, {output: fields[output] for output in types}, errors)
    return Task(
        name,
        _with_instructions(signature, options, roles.instruction),
        examples,
        table=table,
        options=options,
        table_rows=kept,
        understood=[*(options.labels.remarks if options.labels else ()), *summary],
        placeholders=words,
    )


def _read_inputs(roles: Roles, options: LoadOptions, errors: RowErrors) -> dict[str, list[Any]]:
    """Return each input's value in every row. An input but the question may be empty, if another is not."""
    table, first = errors.table, next(iter(roles.inputs.values()))
    texts = {name: [input_text(cell) for cell in column.cells] for name, column in roles.inputs.items()}
    rows = list(zip(*texts.values(), strict=True))
    errors.check_inputs(first, _total_rows(table, rows))
    errors.check_inputs(first, [None if any(row) else _EMPTY for row in rows])
    declared = options.signature.input_fields if options.signature else {}
    values: dict[str, list[Any]] = {}
    for name, column in roles.inputs.items():
        if name in declared and declared[name].annotation is not str:
            values[name] = _typed_input(name, declared[name], column, table)
        else:
            blank = _EMPTY if roles.pairs or name == "question" else ""
            values[name] = [
                fault_in(cell) or text or blank for cell, text in zip(column.cells, texts[name], strict=True)
            ]
        errors.check_inputs(column, values[name])
    for name in declared.keys() - values.keys():
        values[name] = [declared[name].get_default(call_default_factory=True)] * len(rows)
    return values


def _typed_input(name: str, field: Any, column: Column, table: Table) -> list[Any]:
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


def _total_rows(table: Table, inputs: list[tuple[str, ...]]) -> list[Fault | None]:
    """Return a fault for each row at the foot of a sheet whose first words are "Total" or the like."""
    found: list[Fault | None] = [None] * len(inputs)
    for at in range(len(inputs) - 1, 0, -1) if table.unit == "row" else ():
        texts = [*inputs[at], *map(cell_text, table.rows[at].values())]
        words = next((text for text in texts if any(map(str.isalpha, text))), "")
        if not _TOTAL.fullmatch(words):
            break
        found[at] = Fault(f"{words!r} sums up the rows above, and is no question.")
    return found


def _read_row_choices(
    inputs: dict[str, list[Any]], roles: Roles, options: LoadOptions, errors: RowErrors
) -> list[RowChoices] | None:
    """Return the kept rows' own options, if they have any, and write them into their questions."""
    if roles.pairs or options.signature or options.kind not in (None, "choice"):
        return None
    if options.labels and not roles.choices:
        return None
    asking = "question" if "question" in inputs else list(inputs)[-1]
    questions = inputs[asking]
    listed = [listed_choices(text) if isinstance(text, str) else () for text in questions]
    found = listed if roles.choices else _choices_in_questions(questions, listed, roles, options)
    if not (roles.choices or options.kind or most(found[at] for at in errors.kept)):
        return None
    given = read_choices(roles.choices) if roles.choices else [RowChoices([])] * len(questions)
    rows = [
        own if isinstance(own, Fault) or own.texts else RowChoices(list(texts)) if texts else _NO_CHOICES
        for own, texts in zip(given, found, strict=True)
    ]
    errors.check_inputs(next(iter(roles.choices), roles.inputs[asking]), rows)
    kept = {at: row for at in errors.kept if isinstance(row := rows[at], RowChoices)}
    for at, row in kept.items():
        if len(listed[at]) != len(row.texts):
            questions[at] = with_choices(questions[at], row.texts)
    return list(kept.values())


def _choices_in_questions(
    questions: list[Any], listed: list[tuple[str, ...]], roles: Roles, options: LoadOptions
) -> list[tuple[str, ...]]:
    """Lettered lines that end in "?" may be a problem's parts. A gold that names one makes them options."""
    gold, are_choices = roles.golds.get("answer"), bool(options.kind) or most(listed)
    found = []
    for at, (text, own) in enumerate(zip(questions, listed, strict=True)):
        lettered = own or (listed_choices(f"Options:\n{text}") if "?" in str(text) else ())
        named = gold and lettered and choice_named(cell_text(gold.cells[at]), RowChoices(list(lettered)))
        found.append(lettered if are_choices or isinstance(named, int) else own)
    return found


def _read_outputs(
    roles: Roles, options: LoadOptions, errors: RowErrors, choices: list[RowChoices] | None
) -> tuple[type[dspy.Signature], Golds]:
    """Return the signature, and the kept rows' golds with what belongs to them."""
    if roles.pairs:
        scores, annotators = read_scores(roles, errors)
        return signature_for("similarity"), {"score": scores, "annotators": annotators}
    if options.signature:
        types = output_types(options.signature).items()
        return options.signature, {
            name: read_golds(name, each, roles, errors, options.labels)[1] for name, each in types
        }
    titles = {name: None if name == "question" else column.title for name, column in roles.inputs.items()}
    if choices and not options.labels:
        signature = new_signature(titles, {"answer": type_of_kind("choice").annotation})
        letters = read_letters(choices, roles, errors)
        return signature, {"choices": [row.texts for row in choices], "answer": letters}
    given = answer_type(options.labels.annotation) if options.labels else type_of_kind(options.kind)
    declared, golds = read_golds("answer", given, roles, errors, options.labels)
    annotation = declared.annotation | None if declared.optional else declared.annotation
    return new_signature(titles, {"answer": annotation}), {"answer": golds}


def _with_instructions(
    signature: type[dspy.Signature], options: LoadOptions, own: str | None
) -> type[dspy.Signature]:
    """Add the labels' descriptions, the user's instruction and the table's own."""
    if options.labels and options.labels.description:
        signature = signature.with_updated_fields(*signature.output_fields, desc=options.labels.description)
    instruction = "\n\n".join(filter(None, [options.instruction or instruction_of(signature), own]))
    return signature.with_instructions(instruction) if options.instruction or own else signature
