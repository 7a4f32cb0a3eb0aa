"""Give a column's cells a declared type. Unlike a model's reply, a cell must be the value and no more."""

import re
import unicodedata
from collections.abc import Sequence
from functools import partial

from cotkit.answers import ANY, AnswerType, says_none, truth
from cotkit.answers.numerals import values_by_decimal_mark
from cotkit.answers.types import Label, ListOf, Number, YesNo
from cotkit.data.formats.cells import Fault, cell_text, fault_in, is_blank, map_cells, parse_literal, quoted

# How spreadsheets, databases and people write "no value". Only the first set is never a text's value.
_NO_TEXT = {"", "n/a", "#n/a", "\\n"}
_NO_VALUE = _NO_TEXT | {"na", "n.a.", "nan", "<na>", "null", "none", "-", "--", "–", "—", "?", "tbd"}
_NO_LABEL = re.compile(
    r"\W*(?:none[ _]of[ _](?:these|them|the[ _]above)|no[ _](?:label|match)|neither|others?"
    r"|out[ _-]of[ _-]scope|oos)\W*",
    re.IGNORECASE,
)
_UNDECIDED = Fault("'?' does not say whether there is a value. Write the value, or null.")
_PIECE = re.compile(r"\w+(?:['’-]\w+)*|\S")
_BETWEEN_LABELS = re.compile(r"""and|[-#,;|/+&.。、•"'\[\]{}]""")
_BULLET = re.compile(r"^\s*(?:[-*•]|\d{1,3}[.)])\s+")


def is_placeholder(cell: object) -> bool:
    """Whether a cell stands for no value.

    >>> [is_placeholder(cell) for cell in ("3", "N/A", "-", "NULL")]
    [False, True, True, True]
    """
    return cell_text(cell).casefold() in _NO_VALUE


def is_absent(cell: object, declared: AnswerType = ANY) -> bool:
    """Whether a cell says that an optional output has no value. Nan is a name, and "?" says nothing.

    >>> [is_absent(cell) for cell in (None, "NaN", "Not stated", "Nan", "?")]
    [True, True, True, False, False]
    """
    text = cell_text(cell)
    if (isinstance(declared, Label) or declared.is_multilabel) and _NO_LABEL.fullmatch(text):
        return True
    return text not in ("?", "Na", "Nan") and (is_placeholder(text) or text == "[]" or says_none(text))


def label_named(declared: Label, cell: object) -> object:
    """Return the label that a cell names, even in full-width letters or before a full stop.

    >>> [label_named(Label(("food", "misc.")), cell) for cell in ("Food.", "ｆｏｏｄ", "misc.", "no food")]
    ['food', 'food', 'misc.', None]
    """
    text = cell_text(cell)
    if (label := declared.named(text)) is not None:
        return label
    return declared.named(unicodedata.normalize("NFKC", text).rstrip(".。"))


def typed_values(cells: Sequence[object], declared: AnswerType, separator: str) -> list[object]:
    """Return each cell's value, None where it has none, or its fault. `separator` is the file's."""
    values = _values(cells, declared, separator)
    if not declared.optional:
        return values
    labels = declared.item if isinstance(declared, ListOf) else declared

    def optional(cell: object, value: object) -> object:
        text = cell_text(cell)
        is_label = isinstance(labels, Label) and label_named(labels, text) is not None
        if is_label or fault_in(cell) or (text, value) == ("[]", []):
            return value
        return _UNDECIDED if text == "?" else None if is_absent(cell, declared) else value

    return list(map(optional, cells, values))


def _values(cells: Sequence[object], declared: AnswerType, separator: str) -> list[object]:
    values: Sequence[object]
    if declared.is_free_text:
        values = [None if text.casefold() in _NO_TEXT else text for text in map(cell_text, cells)]
        return [fault_in(cell) or value for cell, value in zip(cells, values, strict=True)]
    if isinstance(declared, Number):
        values = [
            each if isinstance(each, Fault) else declared.convert(each) for each in _numbers(cells, separator)
        ]
    elif isinstance(declared, YesNo):
        values = map_cells(lambda cell: declared.convert(truth(cell_text(cell))), cells)
    elif isinstance(declared, Label):
        values = _labels(cells, declared)
    elif isinstance(declared, ListOf):
        values = _lists(cells, declared)
    else:
        convert = partial(_converted, declared)
        # Rows must not share an object, which a program could change.
        values = list(map(convert, cells)) if declared.is_compound else map_cells(convert, cells)
    return [
        fault_in(cell) or (_mismatch(cell, declared) if value is None and not is_placeholder(cell) else value)
        for cell, value in zip(cells, values, strict=True)
    ]


def _converted(declared: AnswerType, cell: object) -> object:
    return None if is_blank(cell) else declared.convert(parse_literal(cell))


def _mismatch(cell: object, declared: AnswerType) -> Fault:
    expected, remedy = declared.hint, ""
    if isinstance(declared, YesNo):
        expected = "yes or no"
    elif isinstance(declared, ListOf) and declared.is_multilabel and not declared.rules.items:
        expected = f"a list of labels, each {declared.item.hint}"
    elif declared.is_score or (declared.is_number and declared.is_bare):
        expected = "a number"
    if declared.is_bare and isinstance(declared, Number | YesNo):
        remedy = ", or pass --kind text to compare answers as text"
    expected = expected if len(expected) < 100 else f"{expected[:100]}..."
    return Fault(f"{quoted(cell)} is not {expected}. Correct or clear the cell{remedy}.")


def _numbers(cells: Sequence[object], separator: str) -> list[int | float | Fault | None]:
    """Read numbers. An ambiguous one, such as 1,250, takes the decimal mark that the other cells show.

    If they show none, the mark is a point. But it is a fault if they show both, or if they show none and the
    file has semicolons, as such files come from countries of either habit.
    """
    found = map_cells(lambda cell: values_by_decimal_mark(cell_text(cell), units=True), cells)
    for position, cell in enumerate(cells):
        # A number that was stored as one has no spelling to doubt, and says nothing of the others'.
        if isinstance(cell, float) and "." in found[position]:
            found[position] = dict.fromkeys(".,", found[position]["."])
    shown = {mark for values in found if len(values) == 1 for mark in values}
    marks = shown or ({"."} if separator != ";" else set())

    def number(cell: object, values: dict[str, int | float]) -> int | float | Fault | None:
        distinct = sorted(set(values.values()), key=abs)
        if len(distinct) < 2:
            return next(iter(distinct), None)
        if len(marks) == 1:
            return values[min(marks)]
        small, large = distinct
        return Fault(f"{quoted(cell)} could mean {small} or {large}. Write it as {large} or as {small:.4f}.")

    return list(map(number, cells, found))


def _labels(cells: Sequence[object], declared: Label) -> list[object]:
    # If the labels are yes and no, then true and 1 mean yes, whichever is listed first.
    verdicts = {truth(declared.write(value)): value for value in declared.values}
    verdicts = verdicts if len(declared.values) == 2 and set(verdicts) == {True, False} else {}
    named = zip(map_cells(partial(label_named, declared), cells), cells, strict=True)
    return [verdicts.get(truth(cell_text(cell))) if label is None else label for label, cell in named]


def _lists(cells: Sequence[object], declared: ListOf) -> list[object]:
    names = map(declared.item.write, declared.item.values) if isinstance(declared.item, Label) else ()
    longest = max((len(re.findall(r"[^\W_]+|\S", name)) for name in names), default=0)
    return [None if is_blank(cell) else _items(parse_literal(cell), declared, longest) for cell in cells]


def _items(cell: object, declared: ListOf, longest: int) -> object:
    """Return all the items of a list, or None. A cell may have one on each line."""
    if not isinstance(cell, str):
        return declared.convert(cell)
    lines = [_BULLET.sub("", line) for line in cell_text(cell).split("\n") if line.strip()]
    if isinstance(declared.item, Label):
        text = "\n".join(lines)
        for spelling in (text, unicodedata.normalize("NFKC", text)):
            if labels := _labels_in(spelling, declared.item, longest):
                return labels
        if is_placeholder(cell) and cell_text(cell).casefold() != "none":
            return None  # It may be no gold at all. `with_absent` decides.
        return [] if declared.convert(cell) == [] or is_absent(cell, declared) else None
    return declared.convert(lines if len(lines) > 1 else cell)


def _labels_in(text: str, declared: Label, longest: int) -> list[object] | None:
    """Return the labels in a text that has only marks between them, as doccano's "price#service" has.

    No label has more than `longest` words and marks.
    """
    pieces, found, at = list(_PIECE.finditer(text)), [], 0
    while at < len(pieces):
        spans = (text[pieces[at].start() : last.end()] for last in pieces[at : at + longest])
        named = [declared.named(span) for span in spans if "\n" not in span]
        count = max((count for count, label in enumerate(named, 1) if label is not None), default=0)
        if count:
            found.append(named[count - 1])
        elif not _BETWEEN_LABELS.fullmatch(pieces[at][0]):
            return None
        at += count or 1
    return list(dict.fromkeys(found))
