"""Turn a user's table into a task: its signature, and an example for each row that can be asked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from cotkit.answers import answer_type, output_types, type_of_kind
from cotkit.data.absent_golds import placeholders, with_absent
from cotkit.data.choices import Options
from cotkit.data.golds import read_golds, read_letters, read_scores
from cotkit.data.inputs import read_inputs, read_row_options, shown
from cotkit.data.roles import Roles, assign_roles
from cotkit.data.sieve import Sieve
from cotkit.data.table import Table
from cotkit.data.task import Task, make_example
from cotkit.data.task_signature import instruction_of, new_signature, signature_for
from cotkit.data.understood import describe
from cotkit.data.wanted import Wanted
from cotkit.errors import InputError

if TYPE_CHECKING:
    import dspy

_Fields = Mapping[str, Sequence[object]]


def table_task(name: str, table: Table, wanted: Wanted) -> Task:
    """Return the task in `table`."""
    if not table.rows:
        raise InputError(
            f"{table.origin} has no rows of data. Add a question, or a pair of sentences, a row."
        )
    sieve = Sieve(table)
    roles = assign_roles(table, wanted)
    inputs = read_inputs(roles, wanted, sieve)
    options = read_row_options(inputs, roles, wanted, sieve)
    signature, fields = _outputs(roles, wanted, sieve, options)
    kept = sieve.kept
    types, columns = output_types(signature), {name: each.only(kept) for name, each in roles.golds.items()}
    words = placeholders(fields, columns, types)
    fields = with_absent(fields, columns, types)
    if roles.rationale:
        fields = {**fields, "rationale": [shown(cell) or None for cell in roles.rationale.only(kept).cells]}
    examples = [
        make_example(
            {field: values[position] for field, values in inputs.items()},
            **{field: values[at] for field, values in fields.items()},
        )
        for at, position in enumerate(kept)
    ]
    understood = describe(roles, {output: fields[output] for output in signature.output_fields}, sieve)
    understood[:0] = wanted.choices.remarks if wanted.choices else []
    signature = _instructed(signature, wanted, roles.instruction)
    return Task(
        name,
        signature,
        examples,
        table=table,
        wanted=wanted,
        places=kept,
        understood=understood,
        placeholders=words,
    )


def _outputs(
    roles: Roles, wanted: Wanted, sieve: Sieve, options: list[Options] | None
) -> tuple[type[dspy.Signature], _Fields]:
    """Return the signature, and the kept rows' golds with what belongs to them."""
    if roles.pairs:
        scores, annotators = read_scores(roles, sieve)
        return signature_for("similarity"), {"score": scores, "annotators": annotators}
    if wanted.signature:
        types = output_types(wanted.signature).items()
        return wanted.signature, {
            name: read_golds(name, each, roles, sieve, wanted.choices)[1] for name, each in types
        }
    titles = {name: None if name == "question" else column.title for name, column in roles.inputs.items()}
    if options and not wanted.choices:
        signature = new_signature(titles, {"answer": type_of_kind("choice").annotation})
        letters = read_letters(options, roles, sieve)
        return signature, {"choices": [row.texts for row in options], "answer": letters}
    given = answer_type(wanted.choices.annotation) if wanted.choices else type_of_kind(wanted.kind)
    declared, golds = read_golds("answer", given, roles, sieve, wanted.choices)
    return new_signature(titles, {"answer": declared.annotation}), {"answer": golds}


def _instructed(signature: type[dspy.Signature], wanted: Wanted, own: str | None) -> type[dspy.Signature]:
    """Add the labels' descriptions, the user's instruction and the table's own."""
    if wanted.choices and wanted.choices.description:
        signature = signature.with_updated_fields(*signature.output_fields, desc=wanted.choices.description)
    instruction = "\n\n".join(filter(None, [wanted.instruction or instruction_of(signature), own]))
    return signature.with_instructions(instruction) if wanted.instruction or own else signature
