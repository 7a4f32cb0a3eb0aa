"""Turn a user's table into a task: its signature, and an example for each row that can be asked."""

from __future__ import annotations

import re
from collections.abc import Sequence
from statistics import fmean
from types import NoneType
from typing import TYPE_CHECKING, Any, get_args

from cotkit.answers import (
    ANY,
    AnswerType,
    answer_type,
    listed_choices,
    output_types,
    type_of_kind,
    with_choices,
)
from cotkit.data.cells import Fault, cell_text, fault_in
from cotkit.data.choices import Options, UnclearCountError, read_letters, read_options
from cotkit.data.columns import Column
from cotkit.data.golds import by_row, golds_in, infer_type
from cotkit.data.roles import Roles, assign_roles
from cotkit.data.table import Table, is_blank, most
from cotkit.data.task import Task, make_example
from cotkit.data.task_signature import instruction_of, new_signature, signature_for
from cotkit.data.understood import Sieve, describe
from cotkit.data.values import is_placeholder, typed_values
from cotkit.data.wanted import Wanted
from cotkit.errors import InputError

if TYPE_CHECKING:
    import dspy

_SUMMARY = re.compile(r"(?:(?:(?:grand|sub)[ -]?)?totals?|sum|average|mean|count|summe|gesamt)\s?:?", re.I)
_NO_OPTIONS = Fault(
    'the question has no options. List them as "(A) ... (B) ...", give them in a choices column '
    "(--column choices=NAME), or pass another --kind."
)


def table_task(name: str, table: Table, wanted: Wanted) -> Task:
    """Return the task in `table`."""
    if not table.rows:
        raise InputError(
            f"{table.origin} has no rows of data. Add a question, or a pair of sentences, a row."
        )
    sieve = Sieve(table)
    reader = _Reader(table, assign_roles(table, wanted), wanted, sieve)
    roles = reader.roles
    inputs = reader.inputs()
    options = reader.options(inputs)
    others: dict[str, Sequence[object]] = {}
    if roles.pairs:
        signature = signature_for("similarity")
        scores, others["annotators"] = reader.scores()
        golds = {"score": scores}
    elif wanted.signature:
        signature = wanted.signature
        golds = {
            output: reader.golds(output, declared)[1] for output, declared in output_types(signature).items()
        }
    else:
        declared, answers, others["choices"] = reader.answers(options)
        signature = new_signature(reader.titles(), "answer", declared.annotation)
        golds = {"answer": answers}
    kept = sieve.kept
    if roles.rationale:
        others["rationale"] = [_text(cell) or None for cell in roles.rationale.only(kept).cells]
    examples = [
        make_example(
            {field: values[position] for field, values in inputs.items()},
            **{field: values[at] for field, values in (others | golds).items()},
        )
        for at, position in enumerate(kept)
    ]
    signature = _completed(signature, wanted, roles.instruction)
    return Task(name, signature, examples, table=table, places=kept, understood=describe(roles, golds, sieve))


def _completed(signature: type[dspy.Signature], wanted: Wanted, own: str | None) -> type[dspy.Signature]:
    """Add the labels' descriptions, the user's instruction and the table's own."""
    if wanted.choices and wanted.choices.description:
        signature = signature.with_updated_fields(*signature.output_fields, desc=wanted.choices.description)
    instruction = "\n\n".join(filter(None, [wanted.instruction or instruction_of(signature), own]))
    return signature.with_instructions(instruction) if wanted.instruction or own else signature


class _Reader:
    """Reads inputs for every row of the table, and then golds for the rows that the sieve has kept."""

    def __init__(self, table: Table, roles: Roles, wanted: Wanted, sieve: Sieve) -> None:
        self.table, self.roles, self.wanted, self.sieve = table, roles, wanted, sieve

    def titles(self) -> dict[str, str | None]:
        words = {
            name: " ".join(column.path[-1].replace("_", " ").split())
            for name, column in self.roles.inputs.items()
        }
        return {
            name: None if name == "question" else text[:1].upper() + text[1:] for name, text in words.items()
        }

    def inputs(self) -> dict[str, list[Any]]:
        columns = self.roles.inputs
        texts = {name: [_text(cell) for cell in column.cells] for name, column in columns.items()}
        first = next(iter(columns.values()))
        self.sieve.inputs(first, self._summaries(texts))
        empty = Fault(f"the cell is empty. Fill it, or delete the {self.table.unit}.")
        self.sieve.inputs(first, [None if any(row) else empty for row in zip(*texts.values(), strict=True)])
        values = {}
        for name, column in columns.items():
            needed = self.roles.pairs or name == "question"
            values[name] = self._declared(name, column, empty) or [
                fault_in(cell) or text or (empty if needed else "")
                for cell, text in zip(column.cells, texts[name], strict=True)
            ]
            self.sieve.inputs(column, values[name])
        declared = self.wanted.signature.input_fields if self.wanted.signature else {}
        for name in declared.keys() - values.keys():
            values[name] = [declared[name].get_default(call_default_factory=True)] * len(self.table.rows)
        return values

    def options(self, inputs: dict[str, list[Any]]) -> list[Options] | None:
        """Return the kept rows' own options, if they have any, and write them into their questions."""
        wanted, columns = self.wanted, self.roles.options
        if self.roles.pairs or wanted.signature or wanted.kind not in (None, "choice"):
            return None
        asking = "question" if "question" in inputs else list(inputs)[-1]
        questions = inputs[asking]
        listed = [listed_choices(text) if isinstance(text, str) else () for text in questions]
        given = read_options(columns) if columns else [Options([])] * len(questions)
        if all(each == Options([]) for each in given):
            if wanted.choices or not (wanted.kind or most(listed[at] for at in self.sieve.kept)):
                return None
            columns = [self.roles.inputs[asking]]
        rows = [
            own if isinstance(own, Fault) or own.texts else Options(list(found)) if found else _NO_OPTIONS
            for own, found in zip(given, listed, strict=True)
        ]
        self.sieve.inputs(columns[0], rows)
        kept = {at: row for at in self.sieve.kept if isinstance(row := rows[at], Options)}
        if not wanted.kind and not wanted.choices and all(map(_scores_yes_and_no, kept.values())):
            return list(kept.values())
        for at, row in kept.items():
            if len(listed[at]) != len(row.texts):
                questions[at] = with_choices(questions[at], row.texts)
        return list(kept.values())

    def answers(self, options: list[Options] | None) -> tuple[AnswerType, list[object], list[object]]:
        """Return the type of the one output, its golds, and the options that each row's letter is among."""
        wanted = self.wanted
        none: list[object] = [None] * len(self.sieve.kept)
        if wanted.choices:
            return *self.golds("answer", answer_type(wanted.choices.annotation)), none
        if options is None:
            return *self.golds("answer", type_of_kind(wanted.kind) if wanted.kind else None), none
        if not wanted.kind and all(map(_scores_yes_and_no, options)):
            verdicts = [row.texts[0 if row.right == ["A"] else 1].lower() for row in options]
            self.roles.golds.clear()
            return type_of_kind("yes_no"), list(verdicts), none
        return type_of_kind("choice"), self._letters(options), [row.texts for row in options]

    def golds(self, output: str, declared: AnswerType | None) -> tuple[AnswerType, list[object]]:
        """Return an output's type, which its golds tell if none is declared, and those golds."""
        if output not in self.roles.golds:
            return declared or ANY, [None] * len(self.sieve.kept)
        column = self.roles.golds[output].only(self.sieve.kept)
        if declared and declared.kind in ("list", "record"):
            rows: list[list[object]] = [[cell] for cell in column.cells]
        else:
            rows = golds_in(column, declared and declared.kind)
        declared, usual = (declared, declared) if declared else infer_type(rows)
        numbers = self.wanted.choices.numbers if self.wanted.choices else {}
        cells = [numbers.get(cell_text(cell), cell) if numbers else cell for row in rows for cell in row]
        values = self._typed(column, cells, usual, self.roles.first)
        if declared != usual:
            odd = zip(cells, values, strict=True)
            values = [cell if isinstance(value, Fault) else value for cell, value in odd]
        return declared, self.sieve.golds(column, by_row(rows, values))

    def scores(self) -> tuple[list[object], list[object]]:
        """Return each pair's score, which is its annotators' mean if it has no other, and theirs."""
        scored = type_of_kind("similarity")
        columns = [column.only(self.sieve.kept) for column in self.roles.annotators]
        by_annotator: list[Any] = [
            self.sieve.golds(each, self._typed(each, each.cells, scored)) for each in columns
        ]
        scores = self.golds("score", scored)[1]
        votes = [[each[at] for each in by_annotator if each[at] is not None] for at in range(len(scores))]
        # With one missing, a position in the list would no longer mean the same annotator in every row.
        return (
            [
                fmean(own) if score is None and own else score
                for score, own in zip(scores, votes, strict=True)
            ],
            [own if own and len(own) == len(columns) else None for own in votes],
        )

    def _declared(self, name: str, column: Column, empty: Fault) -> list[Any] | None:
        """Return an input in the type that the user's signature declares, unless that is text."""
        field = self.wanted.signature and self.wanted.signature.input_fields[name]
        if not field or field.annotation is str:
            return None
        try:
            declared = answer_type(field.annotation, field.metadata)
        except InputError as error:
            raise InputError(f"The input {name!r}: {error}") from None
        blank = empty if field.is_required() and NoneType not in get_args(field.annotation) else None
        values = self._typed(column, column.cells, declared)
        return [blank if value is None else value for value in values]

    def _letters(self, options: list[Options]) -> list[object]:
        if any(row.right for row in options) or "answer" not in self.roles.golds:
            self.roles.golds.clear()
            return by_row([row.right for row in options], (letter for row in options for letter in row.right))
        column = self.roles.golds["answer"].only(self.sieve.kept)
        # "None" is a gold where it is an option.
        rows = [
            [
                gold
                for gold in golds
                if not is_placeholder(gold) or cell_text(gold).casefold() in map(str.casefold, row.texts)
            ]
            for golds, row in zip(golds_in(column, "choice"), options, strict=True)
        ]
        flat = [(gold, row) for golds, row in zip(rows, options, strict=True) for gold in golds]
        try:
            letters = read_letters([(cell_text(gold), row) for gold, row in flat], self.roles.first)
        except UnclearCountError:
            raise self._unclear(column) from None
        values = [
            gold if isinstance(gold, Fault) else letter
            for (gold, _), letter in zip(flat, letters, strict=True)
        ]
        return self.sieve.golds(column, by_row(rows, values))

    def _typed(
        self, column: Column, cells: Sequence[object], declared: AnswerType, first: int | None = None
    ) -> list[object]:
        try:
            return typed_values(cells, declared, self.table.separator, first)
        except UnclearCountError:
            raise self._unclear(column) from None

    def _unclear(self, column: Column) -> InputError:
        return InputError(
            f"{self.table.origin}, column {column.name!r}: the golds are positions, but could count from 0 "
            f"or from 1. Say which with --column 'answer_from_0={column.name}', or with answer_from_1."
        )

    def _summaries(self, texts: dict[str, list[str]]) -> list[Fault | None]:
        """Mark the rows at the foot of a sheet that open with a word such as Total, and ask nothing else."""
        found: list[Fault | None] = [None] * len(self.table.rows)
        for at in range(len(found) - 1, 0, -1) if self.table.unit == "row" else ():
            cells = [*(column[at] for column in texts.values()), *self.table.rows[at].values()]
            words = [
                cell_text(cell) for cell in cells if not is_blank(cell) and re.search(r"[^\W\d]", str(cell))
            ]
            if not words or not _SUMMARY.fullmatch(words[0]):
                break
            found[at] = Fault(f"{words[0]!r} sums up the rows above, and is no question.")
        return found


def _text(cell: object) -> str:
    """Return a cell as a model should see it: a list of passages one below the other, an object as JSON."""
    if isinstance(cell, list | tuple) and not any(isinstance(part, dict | list | tuple) for part in cell):
        return "\n".join(filter(None, map(cell_text, cell)))
    return cell_text(cell)


def _scores_yes_and_no(options: Options) -> bool:
    """Whether these are BIG-bench's way to ask a question of yes or no."""
    return len(options.right) == 1 and sorted(map(str.lower, options.texts)) == ["no", "yes"]
