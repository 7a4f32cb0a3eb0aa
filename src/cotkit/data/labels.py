"""Infer the kind of answer from a column of labels, and read them as that kind."""

from collections.abc import Sequence

from cotkit.answers import Kind
from cotkit.data.cells import column_texts, quoted
from cotkit.data.choices import read_letters
from cotkit.data.numerals import read_numbers, readings
from cotkit.data.table import Table

# How spreadsheets, databases and people write "no label". Only the first set is never a text's answer.
_NO_TEXT = {"", "n/a", "#n/a", "\\n"}
_NO_VALUE = _NO_TEXT | {"na", "n.a.", "nan", "<na>", "null", "none", "-", "--", "–", "—", "?", "tbd"}

# A spreadsheet saves TRUE and FALSE in its user's language.
_YES_NO = {
    **dict.fromkeys(["yes", "y", "true", "t", "wahr", "vrai", "verdadero"], "yes"),
    **dict.fromkeys(["no", "n", "false", "f", "falsch", "faux", "falso"], "no"),
}
_AS_TEXT = "Correct or clear the cell, or pass --kind text to compare answers as text."


def label_texts(table: Table, column: str) -> list[str]:
    """Return a column's labels. Of a worked answer in GSM8K's form, only what follows "####" is kept."""
    return [text.rpartition("####")[2].strip() or text for text in column_texts(table, column)]


def without_placeholders(texts: list[str]) -> list[str]:
    """Blank the cells that stand for no value.

    >>> without_placeholders(["3", "N/A", "-", "NULL"])
    ['3', '', '', '']
    """
    return ["" if text.casefold() in _NO_VALUE else text for text in texts]


def infer_kind(labels: list[str]) -> Kind | None:
    """Return the kind that most labels have, or None when there is no label.

    A majority decides, so that one slip among numbers is reported instead of making them all text.

    >>> infer_kind(["1,000", "2.5", "fourty"]), infer_kind(["Yes", "NO"]), infer_kind(["Oslo", "1984"])
    ('number', 'yes_no', 'text')
    """
    given = [label for label in without_placeholders(labels) if label]
    if not given:
        return None
    if sum(bool(readings(label)) for label in given) * 2 > len(given):
        return "number"
    if sum(_yes_no(label) is not None for label in given) * 2 > len(given):
        return "yes_no"
    return "text"


def read_labels(
    table: Table, column: str, labels: list[str], kind: Kind, options: list[list[str]]
) -> Sequence[str | int | float | None]:
    """Return each row's gold answer, or None where it has none."""
    if kind == "text":
        return [None if label.casefold() in _NO_TEXT else label for label in labels]
    given = without_placeholders(labels)
    if kind == "number":
        return read_numbers(table, column, given, _AS_TEXT)
    if kind == "choice":
        # "None" is a label where it is an option.
        kept = [
            label if label.casefold() in map(str.casefold, row) else value
            for label, value, row in zip(labels, given, options, strict=True)
        ]
        return read_letters(table, column, kept, options)
    answers = [_yes_no(label) or {"1": "yes", "0": "no"}.get(label) for label in given]
    for position, (label, answer) in enumerate(zip(given, answers, strict=True)):
        if label and answer is None:
            raise table.error(position, column, f"{quoted(label)} is neither yes nor no. {_AS_TEXT}")
    return answers


def _yes_no(label: str) -> str | None:
    return _YES_NO.get(label.casefold().rstrip("."))
