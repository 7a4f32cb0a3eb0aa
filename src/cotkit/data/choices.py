"""Read a question's options, and which of them a label means."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from string import ascii_uppercase

from cotkit.answers import listed_choices
from cotkit.data.cells import cell_text, column_texts, quoted
from cotkit.data.columns import Columns
from cotkit.data.numerals import readings
from cotkit.data.table import Table

_LETTERED = re.compile(r"\(?([A-Za-z])(?:\)|[.:](?=\s|$))\s*(.*)", re.S)
# A list as Python or NumPy prints it, which is what pandas saves in a CSV cell.
_PRINTED_ITEM = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|([^\s,'"][^,]*)|(['"])""", re.S)
_SEPARATORS = ("\n", "|", ";", ", ")


def given_options(table: Table, columns: Columns) -> list[list[str]] | None:
    """Return each row's options from its choices column or columns, or None if the table has neither."""
    if names := columns.options(table):
        rows = [list(row) for row in zip(*(column_texts(table, name) for name in names), strict=True)]
    elif column := columns.find(table, "choices"):
        names = [column]
        rows = [_split(row.get(column)) for row in table.rows]
    else:
        return None
    for position, options in enumerate(rows):
        while options and not options[-1]:
            options.pop()
        if "" in options:
            column = names[min(options.index(""), len(names) - 1)]
            raise table.error(position, column, "an option is empty. Fill it, or move the later ones up.")
        if len(options) == 1 or len(options) > len(ascii_uppercase):
            problem = f'a question needs 2 to 26 options, not {len(options)}. List them as ["red", "green"].'
            raise table.error(position, names[0], problem)
    return [_without_letters(options) for options in rows] if any(rows) else None


def read_letters(table: Table, column: str, labels: list[str], options: list[list[str]]) -> list[str | None]:
    """Return the letter that each label means, with None for an empty label.

    Labels are read the same way throughout the column if they can be, since "2" may be an option's text
    in one row by chance.
    """
    rows = [(label, row) for label, row in zip(labels, options, strict=True) if label]

    def fits(way: Callable[[str, list[str]], int | None]) -> bool:
        return all(way(label, row) is not None for label, row in rows)

    ways = [way for way in (_by_letter, _by_text) if fits(way)][:1]
    if not ways:
        ways = [way for way in (_from_zero, _from_one) if fits(way)]
    if len(ways) > 1:
        raise table.error(
            labels.index(rows[0][0]),
            column,
            "the labels are positions, but could count from 0 or from 1. Give letters or the options' text.",
        )
    ways = ways or [_by_letter, _by_text]

    letters: list[str | None] = []
    for position, (label, row) in enumerate(zip(labels, options, strict=True)):
        index = next((at for way in ways if (at := way(label, row)) is not None), None)
        if label and index is None:
            problem = f"{quoted(label)} is none of the options {quoted(row)}. Give its letter or its text."
            raise table.error(position, column, problem)
        letters.append(None if index is None else ascii_uppercase[index])
    return letters


def _by_letter(label: str, options: list[str]) -> int | None:
    """Match "B", "(b)" or "B) green"."""
    lettered = _LETTERED.fullmatch(f"{label})" if len(label) == 1 else label)
    if not lettered or (index := ascii_uppercase.index(lettered[1].upper())) >= len(options):
        return None
    return index if not lettered[2] or _by_text(lettered[2], [options[index]]) == 0 else None


def _by_text(label: str, options: list[str]) -> int | None:
    if label in options:
        return options.index(label)
    for same in (lambda text: text.casefold().rstrip("."), lambda text: readings(text).get(".", text)):
        forms = [same(option) for option in options]
        if same(label) in forms:
            return forms.index(same(label))
    return None


def _from_zero(label: str, options: list[str]) -> int | None:
    index = readings(label).get(".")
    return index if isinstance(index, int) and 0 <= index < len(options) else None


def _from_one(label: str, options: list[str]) -> int | None:
    index = readings(label).get(".")
    return index - 1 if isinstance(index, int) and 1 <= index <= len(options) else None


def _split(cell: object) -> list[str]:
    if not isinstance(cell, dict | list | tuple):
        text = cell_text(cell)
        if text[:1] + text[-1:] in ("[]", "{}"):
            with suppress(ValueError, RecursionError):
                return _split(json.loads(text))
        if text[:1] + text[-1:] == "[]":
            return _printed_list(text)
        if listed := listed_choices(text):
            return list(listed)
        separator = next((separator for separator in _SEPARATORS if separator in text), "\n")
        return [part.strip() for part in text.split(separator)]
    if isinstance(cell, dict):
        # {"text": [...], "label": [...]} is the layout of ARC and its kin on the Hub.
        texts = cell.get("text")
        return _split(texts if isinstance(texts, list) else [cell[key] for key in sorted(cell, key=str)])
    return [cell_text(option.get("text") if isinstance(option, dict) else option) for option in cell]


def _printed_list(text: str) -> list[str]:
    options = []
    for item in _PRINTED_ITEM.finditer(text[1:-1]):
        if item[4]:  # A quotation mark that is never closed: this is no list.
            return [text]
        options.append(re.sub(r"""\\(['"\\])""", r"\1", item[1] or item[2] or item[3] or "").strip())
    return options


def _without_letters(options: list[str]) -> list[str]:
    """Drop "A)", "B)" and so on from the options, if each starts with its own letter."""
    texts = []
    for letter, option in zip(ascii_uppercase, options, strict=False):
        lettered = _LETTERED.fullmatch(option)
        if not lettered or lettered[1].upper() != letter or not lettered[2]:
            return options
        texts.append(lettered[2])
    return texts
