"""Find the golds in a column's cells, and the type of answer that they are of."""

import re
from collections.abc import Iterable, Sequence

from cotkit.answers import ANY, AnswerType, truth, type_of_kind
from cotkit.answers.numerals import readings
from cotkit.data.cells import Fault, cell_text, fault_in, listed_in, quoted
from cotkit.data.columns import Column
from cotkit.data.layouts import key
from cotkit.data.table import most
from cotkit.data.values import is_placeholder

_MARKED = re.compile(r"\\boxed|\\fbox|[.\n]\s{0,9}(?:\w{2,9},? )?[Tt]he (?:final )?answer is\b")
_VERDICT_AND_REASON = re.compile(r"(yes|no)([.,]) \w", re.IGNORECASE)
# Among numbers, or among yes and no, these are answers too. A stray word is more likely a slip or a note.
_REAL_ANSWER = re.compile(r"[\d\\√π∞^=]|^(?:maybe|unknown|unsure|uncertain|unclear|both|neither)\.?$", re.I)


def golds_in(column: Column, kind: str | None) -> list[list[object]]:
    """Return the right answers of each row: none, one or several. Of a worked text, its answer is kept.

    >>> golds_in(Column(("answer",), ["['Danube', 'Donau']", r"3 * 3 = \\boxed{9}.", None]), None)
    [['Danube', 'Donau'], ['9'], []]
    """
    rows = [_listed(cell) for cell in column.cells]
    texts = [cell_text(gold) for row in rows for gold in row]
    # This is how test splits hide their labels.
    if kind != "number" and set(texts) == {"-1"} and (len(texts) > 1 or key(column.name) == "label"):
        return [[] for _ in rows]
    verdicts = map(_VERDICT_AND_REASON.match, texts)
    if kind in ("yes_no", "bool") or (kind is None and most(each and each[2] == "." for each in verdicts)):
        return [[_verdict(gold) for gold in row] for row in rows]
    return rows


def infer_type(rows: list[list[object]]) -> tuple[AnswerType, AnswerType]:
    """Return the type of the answers, and that of most golds: a real answer of another type makes it ANY.

    >>> [infer_type([["1,000"], ["2.5"], [odd]])[0].kind for odd in ("7", "fourty", "2√3")]
    ['number', 'number', 'any']
    """
    listed = [[cell_text(gold) for gold in row if not isinstance(gold, Fault)] for row in rows]
    given = [(text, len(row) > 1) for row in listed for text in row if not is_placeholder(text)]
    if not given:
        return ANY, ANY
    if most(readings(text) for text, _ in given):
        kind, odd = "number", [each for each in given if not readings(each[0], units=True)]
    elif most(truth(text) is not None and not readings(text) for text, _ in given):
        kind, odd = "yes_no", [each for each in given if truth(each[0]) is None]
    else:
        kind, odd = "text", []
    real = len(odd) > max(1, len(given) // 10) or any(
        alias or _REAL_ANSWER.search(text) for text, alias in odd
    )
    return ANY if real else type_of_kind(kind), type_of_kind(kind)


def by_row(rows: Sequence[Sequence[object]], values: Iterable[object]) -> list[object]:
    """Deal the golds' values back to their rows: None, a value, a list of several, or else a fault."""
    remaining = iter(values)
    golds: list[object] = []
    for row in rows:
        own = [value for _, value in zip(row, remaining, strict=False) if value is not None]
        right = list({repr(value): value for value in own if not isinstance(value, Fault)}.values())
        golds.append(right if len(right) > 1 else next(iter(right or own), None))
    return golds


def _listed(cell: object) -> list[object]:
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
    return (_MARKED.search(text) and type_of_kind("text").read_marked(text)) or text


def _verdict(gold: object) -> object:
    opening = _VERDICT_AND_REASON.match(gold) if isinstance(gold, str) else None
    return opening[1] if opening else gold
