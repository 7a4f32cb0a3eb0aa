"""Take a row's mark and corrections together as a verdict. What is not understood stops the command."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from cotkit.answers import format_answer
from cotkit.answers.numerals import readings
from cotkit.data.cells import quoted
from cotkit.data.values import is_placeholder
from cotkit.records import Row, Types, row_choices, row_outputs
from cotkit.records.sheets import CORRECTION, MARK, Filled, Misread, refuse
from cotkit.report import marks
from cotkit.report.corrections import FREE_TEXT, is_answer_of, mended_values, written_values

_Verdict = TypeVar("_Verdict")
Sides = tuple[bool, bool]  # Whether A is right, and whether B is.

_UNREAD = f"Cannot read these marks. Write {{}} under {MARK!r}, or leave the cell empty."
_UNDECIDED = f"These corrections do not tell what is right. Write {{}} under {MARK!r}."
_AT_ODDS = "The mark and the correction of these rows say different things. Change or clear one of them."
_TWICE = "These rows are about one answer. Make them agree, or delete one of each two."


class Check(NamedTuple):
    """A person's verdict on a row. `outputs` are the right ones, where they are known."""

    right: bool
    outputs: dict[str, Any] | None
    filled: Filled
    is_partial: bool  # They would be known, but for an output that has no answer and no correction.


def read_checks(filled: Sequence[Filled], row_of: Callable[[str], Row], types: Types) -> dict[str, Check]:
    """Return the verdicts on the rows that have a mark or a correction."""
    files = dict.fromkeys(each.file for each in filled)
    said = {file: marks.verdicts([each.mark for each in filled if each.file == file]) for file in files}

    def judge(each: Filled) -> Check | None:
        if (mark := said[each.file].get(each.mark)) is None and each.mark:
            raise Misread(_UNREAD.format("y or n"), f"{each.place}: {quoted(each.mark)}")
        return _check(each, mark, row_of(each.ref), types)

    def joined(one: Check, other: Check) -> Check | None:
        differ = one.right != other.right or (one.outputs and other.outputs and one.outputs != other.outputs)
        return None if differ else one if one.outputs else other

    return _verdicts(filled, judge, joined)


def read_sides(
    filled: Sequence[Filled], rows_of: Callable[[str], Sequence[tuple[Row, Types]]]
) -> dict[str, Sides]:
    """Return whether A and B are right, for each row of a comparison that has a mark or a correction."""
    wanted = "A, B, both or neither"

    def judge(each: Filled) -> Sides | None:
        if (mark := marks.sides(each.mark)) is None and each.mark:
            raise Misread(_UNREAD.format(wanted), f"{each.place}: {quoted(each.mark)}")
        corrected = _corrected_sides(each, rows_of(each.ref))
        if mark and corrected and mark != corrected:
            raise Misread(_AT_ODDS, each.named(CORRECTION, each.correction))
        if not (mark or corrected):
            raise Misread(_UNDECIDED.format(wanted), each.named(CORRECTION, each.correction))
        return mark or corrected

    return _verdicts(filled, judge, lambda one, other: one if one == other else None)


def _verdicts(
    filled: Sequence[Filled],
    judge: Callable[[Filled], _Verdict | None],
    joined: Callable[[_Verdict, _Verdict], _Verdict | None],
) -> dict[str, _Verdict]:
    """Judge each row that was filled in, and join the verdicts of its copies."""
    found: dict[str, tuple[_Verdict, Filled]] = {}
    misread = []
    for each in filled:
        try:
            if (each.mark or each.correction or each.mends) and (verdict := judge(each)):
                earlier, source = found.get(each.ref, (verdict, each))
                if (both := joined(earlier, verdict)) is None:
                    raise Misread(_TWICE, f"{source.place} and {each.place} say different things")
                found[each.ref] = both, source
        except Misread as fault:
            misread.append(fault)
    refuse(misread)
    return {ref: verdict for ref, (verdict, _) in found.items()}


def _check(filled: Filled, mark: bool | None, row: Row, types: Types) -> Check | None:
    """Beside an answer that was mended in place, a y speaks of the mended one."""
    outputs, where = row_outputs(row, types), filled.named(CORRECTION, filled.correction)
    mended = mended_values(filled, row, types)
    written = {} if mark and is_placeholder(filled.correction) else written_values(filled, row, types)
    values = mended | written
    if mark is None and not values:
        return None
    if mark is None and _is_free_text(row, types) and not readings(filled.correction):
        # A mark in the wrong column would pass for the right answer.
        verdicts = [
            marks.plain_verdict(each) for each in (filled.correction, format_answer(row["answer"] or ""))
        ]
        if (verdicts[0] is not None or filled.correction.casefold() == "x") and verdicts[1] is None:
            raise Misread(_UNDECIDED.format("y or n"), where)

    further = {name: value for name, value in written.items() if name not in mended}
    if (
        values | mended != values
        or (mark and not is_answer_of(row, further, types))
        or (mark is False and values and outputs.read | values == outputs.read)
    ):
        raise Misread(_AT_ODDS, where)
    right = mark is not False and is_answer_of(row, values, types)
    # In a label, a null under an optional output says that there is none.
    unknown = [name for name in outputs.unread if name not in values and types[name].optional]
    is_blank = not (outputs.read or values or unknown)
    is_partial = bool(right or values) and (is_blank or (bool(unknown) and "absent" in row))
    known = outputs.values | values if (right or values) and not is_partial else None
    return Check(right, known, filled, is_partial)


def _corrected_sides(filled: Filled, rows: Sequence[tuple[Row, Types]]) -> Sides | None:
    """Return which of two rows a correction shows to be right, if it leaves no doubt."""
    if filled.mark and is_placeholder(filled.correction):
        return None
    fits = []
    for row, types in rows:
        values = written_values(filled, row, types)
        fits.append(is_answer_of(row, values, types))
    row, types = rows[1]
    found, is_absent = (fits[0], fits[1]), None in values.values()
    if marks.sides(filled.correction) not in (None, found) and not is_absent:
        return None  # It may be a mark in the wrong column.
    if any(found):
        # It must settle every output on which the two differ.
        others = {name: each for name, each in row_outputs(row, types).values.items() if name not in values}
        own = row_outputs(*rows[0]).values
        differing = {name: each for name, each in others.items() if own[name] != each}
        return found if is_answer_of(rows[0][0], differing, rows[0][1]) else None
    # Other words may be a remark, or either answer put in another way. A score may be near either.
    is_words = _is_free_text(row, types) and not (readings(filled.correction) or is_absent)
    return None if is_words or any(each.kind == "similarity" for each in types.values()) else found


def _is_free_text(row: Row, types: Types) -> bool:
    only, *others = (each.among(row_choices(row, types)) for each in types.values())
    return not others and getattr(only, "item", only).kind in FREE_TEXT
