"""Read the golds of the rows that are kept, and tell the type of answer by them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

from cotkit.answers import ANY, AnswerType, truth, type_of_kind
from cotkit.answers.numerals import values_by_decimal_mark
from cotkit.answers.types import Label, ListOf, Text, YesNo
from cotkit.data.formats.cells import (
    Fault,
    cell_text,
    fault_in,
    heading_key,
    listed_in,
    map_cells,
    most,
    quoted,
)
from cotkit.data.formats.table import Column
from cotkit.data.labels import Labels
from cotkit.data.load_summary import RowErrors
from cotkit.data.multiple_choice import RowChoices, by_position, choice_letters
from cotkit.data.roles import Roles
from cotkit.data.task import ABSENT
from cotkit.data.values import is_absent, is_placeholder, typed_values

Golds = Mapping[str, Sequence[object]]  # For each output, its gold in each row, or None.

_WORKED_SOLUTION = re.compile(
    r"\\boxed|\\fbox|[.\n]\s{0,9}(?:\w{2,9},? )?[Tt]he (?:final )?answer is\b.{1,30}$"
)
_VERDICT_AND_REASON = re.compile(r"(yes|no)([.,]) \w", re.IGNORECASE)
# Among numbers, or among yes and no, a formula or a third verdict is an answer too. Other words are more
# likely a slip, a note or a spreadsheet's error.
_REAL_ANSWER = re.compile(
    r"(?!#).*[\\√π∞^=+*/]|(?!.*[a-z]{3}).*\d|\w+\(|(?:maybe|unknown|unsure|uncertain|unclear|both|neither)\W*$",
    re.IGNORECASE,
)
# A postcode needs its zeros, and the answers of AIME do not, so such a gold is kept both ways.
_ZERO_PADDED = re.compile(r"0[0-9]{1,40}")
_CLASS_NUMBERS = re.compile(r"[\d\s,;|#\[\]]+")
_UNNUMBERED = Fault(
    "the golds are numbers, and nothing says which label each means. List the labels from the lowest number "
    "up, and name this column with --column answer_from_0=NAME or --column answer_from_1=NAME."
)


def read_golds(
    output: str, declared: AnswerType, roles: Roles, errors: RowErrors, labels: Labels | None = None
) -> tuple[AnswerType, list[Any]]:
    """Return an output's type and its golds. If the type is ANY, the golds may tell a narrower one.

    A class number means a label only where something says which: the user, the labels' file, their names
    or the column's. The order in which labels are listed does not.
    """
    if output not in roles.golds:
        return declared, [None] * len(errors.kept)
    column = roles.golds[output].only(errors.kept)
    if isinstance(declared, ListOf) and isinstance(declared.item, Label):
        column = _with_class_names(column, declared.item, labels, roles.count_from)
    rows = [[cell] for cell in column.cells] if declared.is_compound else golds_in(column, declared)
    declared, usual = _infer_type(rows) if declared == ANY else (declared, declared)
    if declared != usual:
        return declared, errors.check_golds(column, _mixed_golds(rows, usual, errors.table.separator), output)
    cells = [gold for row in rows for gold in row]
    if not roles.count_from:
        numbered = labels.numbered if labels and labels.numbered else _flag_labels(column, declared)
        cells = [numbered.get(cell_text(gold), gold) for gold in cells]
    values = typed_values(cells, declared, errors.table.separator)
    if isinstance(declared, Label) and (roles.count_from or _are_class_numbers(values, declared)):
        indices = by_position([(cell_text(cell), len(declared.values)) for cell in cells], roles.count_from)
        if not (roles.count_from or (labels and labels.in_order)):
            indices = [None if index is None else _UNNUMBERED for index in indices]
        values = [
            declared.values[index] if isinstance(index, int) else index or value
            for index, value in zip(indices, values, strict=True)
        ]
    return declared, errors.check_golds(column, _by_row(rows, values), output)


def read_letters(choices: list[RowChoices], roles: Roles, errors: RowErrors) -> list[object]:
    """Return the letter of each row's right option."""
    if "answer" not in roles.golds:
        return [None] * len(choices)
    column = roles.golds["answer"].only(errors.kept)

    def is_given(gold: object, row: RowChoices) -> bool:
        # "None" is a gold where it is an option.
        return not is_placeholder(gold) or cell_text(gold).casefold() in map(str.casefold, row.texts)

    found = zip(golds_in(column, type_of_kind("choice")), choices, strict=True)
    rows = [[(gold, row) for gold in golds if is_given(gold, row)] for golds, row in found]
    golds = [each for row in rows for each in row]
    letters = choice_letters([(cell_text(gold), row) for gold, row in golds], roles.count_from)
    values = (fault_in(gold) or letter for (gold, _), letter in zip(golds, letters, strict=True))
    return errors.check_golds(column, _by_row(rows, values))


def read_scores(roles: Roles, errors: RowErrors) -> tuple[list[object], list[object]]:
    """Return each pair's score, and its annotators' scores. With no score of its own, it gets their mean."""
    scored = type_of_kind("similarity")
    scores = read_golds("score", scored, roles, errors)[1]
    columns = [column.only(errors.kept) for column in roles.annotators]
    given = [
        errors.check_golds(each, typed_values(each.cells, scored, errors.table.separator)) for each in columns
    ]
    votes = [[each[at] for each in given if each[at] is not None] for at in range(len(scores))]
    return (
        [fmean(own) if score is None and own else score for score, own in zip(scores, votes, strict=True)],
        # With one missing, a position in the list would no longer mean the same annotator in every row.
        [own if own and len(own) == len(columns) else None for own in votes],
    )


def golds_in(column: Column, declared: AnswerType = ANY) -> list[list[object]]:
    """Return the right answers of each row: none, one or several. Of a worked text, its answer is kept.

    >>> golds_in(Column(("answer",), ["['Danube', 'Donau']", r"3 * 3 = \\boxed{9}.", None]))
    [['Danube', 'Donau'], ['9'], []]
    """
    rows = map_cells(_golds_in_cell, column.cells)
    texts = [cell_text(gold) for row in rows for gold in row]
    # A column of -1 is how test splits hide their labels.
    are_hidden = set(texts) == {"-1"} and (len(texts) > 1 or heading_key(column.name) == "label")
    if are_hidden and not (declared.is_number and declared.is_bare):
        return [[] for _ in rows]
    verdicts = map(_VERDICT_AND_REASON.match, texts)
    is_untyped = declared.is_free_text and not isinstance(declared, Text)
    if isinstance(declared, YesNo) or (is_untyped and most(each and each[2] == "." for each in verdicts)):
        return [[_verdict(gold) for gold in row] for row in rows]
    return rows


def with_absent(golds: Golds, columns: Mapping[str, Column], types: Mapping[str, AnswerType]) -> Golds:
    """Return the golds, with `ABSENT` where an optional output's cell says that there is none.

    An empty column has no golds. A row whose golds are all empty is unlabelled if any output is required.
    A list of labels counts as optional, and gets the empty list in place of `ABSENT`.
    """
    columns = {name: column for name, column in columns.items() if column.filled}
    optional = [name for name in columns if types[name].optional or types[name].is_multilabel]
    if not optional:
        return golds
    absent = {
        name: map_cells(partial(is_absent, declared=types[name]), column.cells)
        for name, column in columns.items()
    }
    labelled = [len(optional) == len(columns) or not all(row) for row in zip(*absent.values(), strict=True)]
    marked = dict(golds)
    for name in optional:
        marked[name] = [
            (ABSENT if types[name].optional else []) if gold is None and is_none and has_golds else gold
            for gold, is_none, has_golds in zip(golds[name], absent[name], labelled, strict=True)
        ]
    return marked


def placeholders(
    golds: Golds, columns: Mapping[str, Column], types: Mapping[str, AnswerType]
) -> dict[int, dict[str, object]]:
    """Return by row the cells, such as "null", that would be golds if their output were required."""
    found: dict[int, dict[str, object]] = {}
    for name, column in columns.items():
        if types[name].optional:
            worded = map_cells(_is_word_for_no_value, column.cells)
            rows = [at for at, gold in enumerate(golds[name]) if gold is None and worded[at]]
            values = typed_values(column.only(rows).cells, replace(types[name], optional=False), ",")
            for at, value in zip(rows, values, strict=True):
                if value is not None and not isinstance(value, Fault):
                    found.setdefault(at, {})[name] = value
    return found


def _is_word_for_no_value(cell: object) -> bool:
    return bool(listed_in(cell)) and (is_absent(cell) or is_placeholder(cell))


def _infer_type(rows: list[list[object]]) -> tuple[AnswerType, AnswerType]:
    """Return the answer's type, and the type of most golds. The first is ANY if the golds are mixed.

    >>> [_infer_type([["1,000"], ["2.5"], [odd]])[0].kind for odd in ("7", "fourty", "2√3", "007")]
    ['number', 'number', 'any', 'any']
    """
    listed = [[cell_text(gold) for gold in row if not isinstance(gold, Fault)] for row in rows]
    given = [(text, len(row) > 1) for row in listed for text in row if not is_placeholder(text)]
    if not given:
        return ANY, ANY
    if most(values_by_decimal_mark(text) for text, _ in given):
        if any(_is_zero_padded(text) for text, _ in given):
            return ANY, type_of_kind("number")
        kind, odd = "number", [each for each in given if not values_by_decimal_mark(each[0], units=True)]
    elif most(truth(text) is not None and not values_by_decimal_mark(text) for text, _ in given):
        kind, odd = "yes_no", [each for each in given if truth(each[0]) is None]
    else:
        kind, odd = "text", []
    real = len(odd) > max(1, len(given) // 10) or any(
        alias or _REAL_ANSWER.match(text) for text, alias in odd
    )
    return ANY if real else type_of_kind(kind), type_of_kind(kind)


def _mixed_golds(rows: list[list[object]], usual: AnswerType, separator: str) -> list[object]:
    """Return each row's golds in the usual type, but as they are written where they do not fit it."""
    rows = [[*row, *(int(cell_text(gold)) for gold in row if _is_zero_padded(gold))] for row in rows]
    cells = [gold for row in rows for gold in row]
    typed = zip(cells, typed_values(cells, usual, separator), strict=True)
    values = (cell if isinstance(value, Fault) or _is_zero_padded(cell) else value for cell, value in typed)
    return _by_row(rows, values)


def _is_zero_padded(gold: object) -> bool:
    return isinstance(gold, str) and bool(_ZERO_PADDED.fullmatch(cell_text(gold)))


def _by_row(rows: Sequence[Sequence[object]], values: Iterable[object]) -> list[object]:
    """Group the golds' values by row again. A row gets None, a value, a list of several, or a fault."""
    remaining = iter(values)
    golds: list[object] = []
    for row in rows:
        if len(row) == 1:
            golds.append(next(remaining))
            continue
        own = [value for _, value in zip(row, remaining, strict=False) if value is not None]
        right = list({repr(value): value for value in own if not isinstance(value, Fault)}.values())
        golds.append(right if len(right) > 1 else next(iter(right or own), None))
    return golds


def _are_class_numbers(values: list[object], labels: Label) -> bool:
    """Whether most golds name no label, and a number could only mean a label's position."""
    unnamed = most(isinstance(value, Fault) for value in values if value is not None)
    return unnamed and not any(values_by_decimal_mark(labels.write(label)) for label in labels.values)


def _with_class_names(
    column: Column, declared: Label, labels: Labels | None, count_from: Sequence[int]
) -> Column:
    """Return a column of lists of labels, with the names in place of stated class numbers, as in "8,20"."""
    numbered: Mapping[str, object] = labels.numbered if labels else {}
    if count_from:
        numbered = {str(number): label for number, label in enumerate(declared.values, count_from[0])}

    def named(cell: object) -> object:
        numbers = re.findall(r"\d+", text) if _CLASS_NUMBERS.fullmatch(text := cell_text(cell)) else []
        return [numbered[each] for each in numbers] if numbers and set(numbers) <= numbered.keys() else cell

    return replace(column, cells=list(map(named, column.cells))) if numbered else column


def _flag_labels(column: Column, declared: AnswerType) -> dict[str, str]:
    """Return two labels by their numbers, if a column of 0 and 1 is named for one of them, as is_spam is."""
    if not isinstance(declared, Label) or set(map(cell_text, column.filled)) - {"0", "1"}:
        return {}
    names = [declared.write(value) for value in declared.values]
    heading = heading_key(column.name)
    ones = [name for name in names if heading_key(name) in (heading, heading.removeprefix("is"))]
    zeros = [name for name in names if name not in ones]
    return {"0": zeros[0], "1": ones[0]} if len(ones) == len(zeros) == 1 else {}


def _golds_in_cell(cell: object) -> list[object]:
    if fault := fault_in(cell):
        return [fault]
    values = listed_in(cell)
    if values is None:
        return [Fault(f"{quoted(cell)} is not one value. Name its part with --column answer=NAME.KEY.")]
    return [_final_answer(value) if isinstance(value, str) else value for value in values]


def _final_answer(gold: str) -> str:
    text = cell_text(gold)
    if "####" in text:  # GSM8K
        return text.rpartition("####")[2].strip() or text
    return (_WORKED_SOLUTION.search(text) and type_of_kind("text").read_marked(text)) or text


def _verdict(gold: object) -> object:
    opening = _VERDICT_AND_REASON.match(gold) if isinstance(gold, str) else None
    return opening[1] if opening else gold
