"""Read the options of a multiple-choice question, and which of them a gold means."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from string import ascii_uppercase

from cotkit.answers import listed_choices
from cotkit.answers.numerals import values_by_decimal_mark
from cotkit.data.formats.cells import Fault, cell_text, fault_in, heading_key, parse_literal, quoted
from cotkit.data.formats.table import Column

_LETTERED = re.compile(r"\(?([A-Za-z])(?:\)|[.:](?=\s|$))\s*(.*)", re.S)
_UNCLEAR = Fault(
    "the golds are positions, but could count from 0 or from 1. "
    "Say which with --column answer_from_0=NAME or --column answer_from_1=NAME."
)
_SEPARATORS = ("\n", "|", ";", ", ")


@dataclass(frozen=True)
class RowChoices:
    """A row's options, what the file calls each, and the indices of those that it scores as right."""

    texts: list[str]
    names: list[str] = field(default_factory=list)
    right: list[int] = field(default_factory=list)


def read_choices(columns: list[Column]) -> list[RowChoices | Fault]:
    """Return each row's options, from one column that lists them or from a column for each."""
    if len(columns) == 1:
        return [fault_in(cell) or _checked(_of_cell(cell)) for cell in columns[0].cells]
    names = [column.name for column in columns]
    return [
        next(filter(None, map(fault_in, cells)), None)
        or _checked(RowChoices(list(map(cell_text, cells)), names))
        for cells in zip(*(column.cells for column in columns), strict=True)
    ]


def choice_letters(golds: Sequence[tuple[str, RowChoices]], count_from: Sequence[int]) -> list[str | Fault]:
    """Return the letter that each gold means. With `count_from`, golds are likely to be positions.

    All are read in the one way that fits most of them, since "2" may be an option's text by chance.
    """
    ways = (_by_name, _by_letter, _by_text, choice_named)
    named = ([way(*each) for each in golds] for way in ways)
    counted = [by_position([(gold, len(choices.texts)) for gold, choices in golds], count_from)]
    found: list[Sequence[int | Fault | None]] = []
    for indices in chain(counted, named) if count_from else chain(named, counted):
        found.append(indices)
        if None not in indices:
            break
    letters: list[str | Fault] = []
    for index, (gold, choices) in zip(min(found, key=lambda each: each.count(None)), golds, strict=True):
        if index is None:
            index = Fault(
                f"{quoted(gold)} is none of the options {quoted(choices.texts)}. Give its letter or its text."
            )
        letters.append(index if isinstance(index, Fault) else ascii_uppercase[index])
    return letters


def by_position(golds: Sequence[tuple[str, int]], count_from: Sequence[int]) -> Sequence[int | Fault | None]:
    """Return the index that each gold means among so many, counted from the start that fits most of them.

    >>> by_position([("3", 3), ("1", 3), ("oak", 3)], ())
    [2, 0, None]
    """
    numbers = [(values_by_decimal_mark(gold).get("."), count) for gold, count in golds]
    counts = [
        [n - start if isinstance(n, int) and 0 <= n - start < count else None for n, count in numbers]
        for start in count_from or (0, 1)
    ]
    best, *other = sorted(counts, key=lambda indices: indices.count(None))
    if not count_from and best.count(None) == other[0].count(None):
        return [None if index is None else _UNCLEAR for index in best]
    return best


def _by_name(gold: str, choices: RowChoices) -> int | None:
    names = [heading_key(name) for name in choices.names[: len(choices.texts)]]
    return names.index(heading_key(gold)) if heading_key(gold) in names and not gold.startswith("-") else None


def _by_letter(gold: str, choices: RowChoices) -> int | None:
    """Match "B", "(b)" or "B) green"."""
    lettered = _LETTERED.fullmatch(f"{gold})" if len(gold) == 1 else gold)
    if not lettered or (index := ascii_uppercase.index(lettered[1].upper())) >= len(choices.texts):
        return None
    return (
        index if not lettered[2] or _by_text(lettered[2], RowChoices([choices.texts[index]])) == 0 else None
    )


def _by_text(gold: str, choices: RowChoices) -> int | None:
    for same in (
        str,
        lambda text: text.casefold().rstrip("."),
        lambda text: values_by_decimal_mark(text).get(".", text),
    ):
        with suppress(ValueError):
            return [same(text) for text in choices.texts].index(same(gold))
    return None


def choice_named(gold: str, choices: RowChoices) -> int | None:
    """Return the index of the option whose letter or text the gold is."""
    index = _by_letter(gold, choices)
    return _by_text(gold, choices) if index is None else index


def _of_cell(cell: object) -> RowChoices:
    cell = parse_literal(cell)
    if isinstance(cell, dict):
        return _of_object(cell)
    if isinstance(cell, list | tuple):
        records = [option for option in cell if isinstance(option, dict)]
        texts = [option.get("text") if isinstance(option, dict) else option for option in cell]
        return RowChoices(list(map(cell_text, texts)), [cell_text(option.get("label")) for option in records])
    text = cell_text(cell)
    text = text[1:-1] if text[:1] + text[-1:] == "[]" else text
    lettered = re.sub(r"(?<!\S)([a-z]) \)", r"\1)", text)  # MathQA writes "a ) 38 , b ) 27".
    if listed := listed_choices(f"Options: {lettered}") or listed_choices(text):
        return RowChoices([option.strip() for option in listed])
    separator = next((separator for separator in _SEPARATORS if separator in text), "\n")
    return RowChoices([part.strip() for part in text.split(separator)])


def _of_object(cell: dict[object, object]) -> RowChoices:
    if isinstance(texts := cell.get("text"), list):  # ARC and its kin on the Hub
        names = cell.get("label")
        return RowChoices(
            list(map(cell_text, texts)), list(map(cell_text, names if isinstance(names, list) else []))
        )
    texts, scores = cell.get("choices"), cell.get("labels")  # TruthfulQA
    if not (isinstance(texts, list) and isinstance(scores, list)):
        # Arrow fills in the keys of other rows with None.
        given = {cell_text(name): value for name, value in cell.items() if value is not None}
        is_scored = all(isinstance(value, int | float) and 0 <= value <= 1 for value in given.values())
        if not is_scored:
            keys = sorted(given, key=lambda name: (len(name), name))
            return RowChoices([cell_text(given[name]) for name in keys], keys)
        texts, scores = list(given), list(given.values())  # BIG-bench
    best = max((score for score in scores if isinstance(score, int | float)), default=0)
    right = [index for index, score in enumerate(scores) if score == best > 0]
    return RowChoices(list(map(cell_text, texts)), right=right)


def _checked(choices: RowChoices) -> RowChoices | Fault:
    texts = list(choices.texts)
    while texts and not texts[-1]:
        texts.pop()
    if "" in texts:
        return Fault("an option is empty. Fill it, or move the later ones up.")
    if len(texts) == 1 or len(texts) > len(ascii_uppercase):
        return Fault(f'a question needs 2 to 26 options, not {len(texts)}. List them as ["red", "green"].')
    return RowChoices(_without_letters(texts), choices.names, [at for at in choices.right if at < len(texts)])


def _without_letters(choices: list[str]) -> list[str]:
    """Drop "A)", "B)" and so on from the options, if each starts with its own letter."""
    texts = []
    for letter, option in zip(ascii_uppercase, choices, strict=False):
        lettered = _LETTERED.fullmatch(option)
        if not lettered or lettered[1].upper() != letter or not lettered[2]:
            return choices
        texts.append(lettered[2])
    return texts
