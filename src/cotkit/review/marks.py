"""Read what a person says of a row: their mark, their corrections, and the verdict that these make.

A mark stands under `right`, in the words and signs that people use. A right answer stands under
`correction`, or in the answer's own cell. What is not understood stops the command.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from cotkit.answers import AnswerType, as_json, format_answer, truth
from cotkit.answers.numerals import values_by_decimal_mark
from cotkit.data.formats.cells import Fault, cell_text, parse_literal, quoted
from cotkit.data.values import is_placeholder, typed_values
from cotkit.records import OutputTypes, Row, row_choices, row_outputs
from cotkit.records.migrations import with_nulls_absent
from cotkit.review.sheets import CORRECTION, MARK, FilledRow, SheetCellError, raise_cell_errors, shown_outputs

_Verdict = TypeVar("_Verdict")
Sides = tuple[bool, bool]  # Whether A is right, and whether B is.
_Values = dict[str, Any]  # Of the outputs that a person has named. None means absent.

# Beside those that `truth` knows. They are written as `_plain` leaves them.
_RIGHT = """right correct ok okay good pass + v ✓ ✔ ✅ ☑ √ 👍 ⭕ ○ ja j oui si sim tak evet да 是 对 はい
    richtig igaz dogru sand sann adevarat αληθεσ істина"""
_WRONG = """wrong incorrect bad fail ✗ ✘ ✕ ✖ ❌ ❎ × 👎 nein nee nej nei non nao nie hayır нет 否 错 いいえ
    hamis yanlis yanlıs falsk usann fals ψευδεσ хибність"""
_WORDS = dict.fromkeys(_RIGHT.split(), True) | dict.fromkeys(_WRONG.split(), False)
_SIDES = {"a": (True, False), "b": (False, True)}
_SIDES |= dict.fromkeys(("both", "ab", "a+b", "a,b", "a&b", "aandb", "either"), (True, True))
_SIDES |= dict.fromkeys(("neither", "none"), (False, False))
_CROSSES_TO_A_TICK = 2

_ANOTHER_FIELD = re.compile(r"[;,\n] *[^\W\d][\w ]{0,30}[:=]\s")
_ALSO_WORDS = ("none", "na", "nan")  # Placeholders that a text may mean as they stand.

_UNREADABLE = f"Cannot read these marks. Write {{}} under {MARK!r}, or leave the cell empty."
_UNDECIDED = f"These corrections do not tell what is right. Write {{}} under {MARK!r}."
_CONTRADICTION = (
    "The mark and the correction of these rows say different things. Change or clear one of them."
)
_COPIES_DIFFER = "These rows are about one answer. Make them agree, or delete one of each two."


class Check(NamedTuple):
    """A person's verdict on a row. `outputs` are the right ones, where they are known."""

    right: bool
    outputs: dict[str, Any] | None
    filled: FilledRow
    is_partial: bool  # They would be known, but for an output that has no answer and no correction.


def read_checks(
    filled: Sequence[FilledRow], row_of: Callable[[str], Row], types: OutputTypes
) -> dict[str, Check]:
    """Return the verdicts on the rows that have a mark or a correction."""
    files = dict.fromkeys(each.file for each in filled)
    said = {file: _sheet_verdicts([each.mark for each in filled if each.file == file]) for file in files}

    def judge(each: FilledRow) -> Check | None:
        if (mark := said[each.file].get(each.mark)) is None and each.mark:
            raise SheetCellError(_UNREADABLE.format("y or n"), f"{each.place}: {quoted(each.mark)}")
        return _check(each, mark, row_of(each.ref), types)

    def joined(one: Check, other: Check) -> Check | None:
        differ = one.right != other.right or (one.outputs and other.outputs and one.outputs != other.outputs)
        return None if differ else one if one.outputs else other

    return _judge_rows(filled, judge, joined)


def read_sides(
    filled: Sequence[FilledRow], rows_of: Callable[[str], Sequence[tuple[Row, OutputTypes]]]
) -> dict[str, Sides]:
    """Return whether A and B are right, for each row of a comparison that has a mark or a correction."""
    wanted = "A, B, both or neither"

    def judge(each: FilledRow) -> Sides | None:
        if (mark := _marked_sides(each.mark)) is None and each.mark:
            raise SheetCellError(_UNREADABLE.format(wanted), f"{each.place}: {quoted(each.mark)}")
        corrected = _corrected_sides(each, rows_of(each.ref))
        if mark and corrected and mark != corrected:
            raise SheetCellError(_CONTRADICTION, each.quote(CORRECTION, each.correction))
        if not (mark or corrected):
            raise SheetCellError(_UNDECIDED.format(wanted), each.quote(CORRECTION, each.correction))
        return mark or corrected

    return _judge_rows(filled, judge, lambda one, other: one if one == other else None)


def _judge_rows(
    filled: Sequence[FilledRow],
    judge: Callable[[FilledRow], _Verdict | None],
    joined: Callable[[_Verdict, _Verdict], _Verdict | None],
) -> dict[str, _Verdict]:
    """Judge each row that was filled in, and join the verdicts of its copies."""
    found: dict[str, tuple[_Verdict, FilledRow]] = {}
    errors = []
    for each in filled:
        try:
            if (each.mark or each.correction or each.edits) and (verdict := judge(each)):
                earlier, source = found.get(each.ref, (verdict, each))
                if (both := joined(earlier, verdict)) is None:
                    raise SheetCellError(
                        _COPIES_DIFFER, f"{source.place} and {each.place} say different things"
                    )
                found[each.ref] = both, source
        except SheetCellError as fault:
            errors.append(fault)
    raise_cell_errors(errors)
    return {ref: verdict for ref, (verdict, _) in found.items()}


def _check(filled: FilledRow, mark: bool | None, row: Row, types: OutputTypes) -> Check | None:
    """Beside an answer that was edited in place, a y speaks of the edited one."""
    outputs, where = (
        row_outputs(with_nulls_absent(row, types), types),
        filled.quote(CORRECTION, filled.correction),
    )
    edited = _edited_values(filled, row, types)
    corrected = {} if mark and is_placeholder(filled.correction) else _corrected_values(filled, row, types)
    values = edited | corrected
    if mark is None and not values:
        return None
    if mark is None and _is_free_text(row, types) and not values_by_decimal_mark(filled.correction):
        # A mark in the wrong column would pass for the right answer.
        is_mark = plain_verdict(filled.correction) is not None or filled.correction.casefold() == "x"
        if is_mark and plain_verdict(format_answer(row["answer"] or "")) is None:
            raise SheetCellError(_UNDECIDED.format("y or n"), where)

    further = {name: value for name, value in corrected.items() if name not in edited}
    if (
        values | edited != values
        or (mark and not is_answer_of(row, further, types))
        or (mark is False and values and outputs.read | values == outputs.read)
    ):
        raise SheetCellError(_CONTRADICTION, where)
    right = mark is not False and is_answer_of(row, values, types)
    # In a label, a null under an optional output says that there is none.
    unknown = [name for name in outputs.unread if name not in values and types[name].optional]
    is_blank = not (outputs.read or values or unknown)
    is_partial = bool(right or values) and (is_blank or bool(unknown))
    known = outputs.values | values if (right or values) and not is_partial else None
    return Check(right, known, filled, is_partial)


def _corrected_sides(filled: FilledRow, rows: Sequence[tuple[Row, OutputTypes]]) -> Sides | None:
    """Return which of two rows a correction shows to be right, if it leaves no doubt."""
    if filled.mark and is_placeholder(filled.correction):
        return None
    (a, types_a), (b, types_b) = rows
    fits_a = is_answer_of(a, _corrected_values(filled, a, types_a), types_a)
    values = _corrected_values(filled, b, types_b)
    found, is_absent = (fits_a, is_answer_of(b, values, types_b)), None in values.values()
    if _marked_sides(filled.correction) not in (None, found) and not is_absent:
        return None  # It may be a mark in the wrong column.
    if any(found):
        # It must settle every output on which the two differ.
        ours, theirs = row_outputs(a, types_a).values, row_outputs(b, types_b).values
        differing = {name: each for name, each in theirs.items() if name not in values and ours[name] != each}
        return found if is_answer_of(a, differing, types_a) else None
    # Other words may be a remark, or either answer put in another way. A score may be near either.
    is_words = _is_free_text(b, types_b) and not (values_by_decimal_mark(filled.correction) or is_absent)
    return None if is_words or any(each.is_score for each in types_b.values()) else found


def is_answer_of(row: Row, values: Mapping[str, Any], types: OutputTypes) -> bool:
    """Say whether a row gives these values, however it spells them."""
    own, choices = row_outputs(with_nulls_absent(row, types), types).read, row_choices(row, types)
    return all(
        name in own and (own[name] == value or types[name].among(choices).matches(own[name], value))
        for name, value in values.items()
    )


def _is_free_text(row: Row, types: OutputTypes) -> bool:
    only, *others = (each.among(row_choices(row, types)) for each in types.values())
    return not others and getattr(only, "item", only).is_free_text


def plain_verdict(mark: str) -> bool | None:
    """Return whether a mark says right or wrong, if it does so on its own."""
    return _WORDS.get(_plain(mark), truth(re.sub(r"[.,]0+$", "", mark.rstrip("!"))))


def _sheet_verdicts(marks: Sequence[str]) -> dict[str, bool | None]:
    """Return what each of one sheet's marks says.

    An x may be a tick or a cross, and a dash may be no mark at all. Either says wrong only if nothing else
    does: no other mark, and no blank among rows that are mostly crossed. A stray "ok" does not settle it.

    >>> sheets = ["y", "x", "x"], ["ok", "x", "x", ""], ["ok", "x", "n"]
    >>> [_sheet_verdicts(marks)["x"] for marks in sheets]
    [False, None, None]
    """
    said = {mark: plain_verdict(mark) for mark in marks}
    crosses = ("x", "-") if "+" in said else ("x",)
    crossed = [mark for mark in marks if _plain(mark) in crosses]
    most = sum(said[mark] is True for mark in marks) * (1 if "" in said else _CROSSES_TO_A_TICK)
    if False not in said.values() and len(crossed) <= most:
        said |= dict.fromkeys(crossed, False)
    return said


def _marked_sides(mark: str) -> tuple[bool, bool] | None:
    """Return whether a mark of a comparison says that A is right, and that B is."""
    return _SIDES.get(_plain(mark).replace(" ", ""))


def _plain(mark: str) -> str:
    """Drop case, accents, closing signs, and what only gives an emoji its colour."""
    letters = unicodedata.normalize("NFKD", mark.casefold().rstrip(".!"))
    return "".join(each for each in letters if unicodedata.category(each) not in ("Mn", "Sk"))


def _corrected_values(filled: FilledRow, row: Row, types: OutputTypes) -> _Values:
    """Return what stands under `correction`. Beside a mark, a dash or the like may be no correction.

    Raises:
        SheetCellError: It gives no value that the outputs can hold.
    """
    if not filled.correction:
        return {}
    named = _by_field(filled.correction, types)
    if not named and len(types) == 1:
        named = [(name, filled.correction) for name in types]
    try:
        if not named:
            raise _unreadable(filled, CORRECTION, filled.correction, types)
        return _read_values(filled, [(name, CORRECTION, cell) for name, cell in named], row, types)
    except SheetCellError:
        if filled.mark and is_placeholder(filled.correction):
            return {}
        raise


def _edited_values(filled: FilledRow, row: Row, types: OutputTypes) -> _Values:
    """Return the outputs whose own cells were changed, in more than their spelling."""
    # The words of an option have a column of their own.
    cells = [
        (name if name in types else name.removesuffix("_text"), heading, cell)
        for heading, cell, _, name in filled.edits
    ]
    values, own = _read_values(filled, cells, row, types), row_outputs(row, types).read
    return {name: value for name, value in values.items() if name not in own or own[name] != value}


def _read_values(
    filled: FilledRow, cells: Iterable[tuple[str, str, object]], row: Row, types: OutputTypes
) -> _Values:
    values: _Values = {}
    own, shown = row_outputs(row, types).read, shown_outputs(row, types)
    for name, heading, cell in cells:
        if name in own and cell_text(cell) == cell_text(shown[name]):
            value = own[name]  # It may be shown rounded.
        else:
            value = _read_value(cell, types[name].among(row_choices(row, types)), filled.separator)
        if isinstance(value, Fault) or values.setdefault(name, value) != value:
            raise _unreadable(filled, heading, cell if heading != CORRECTION else filled.correction, types)
    return values


def _read_value(cell: object, declared: AnswerType, separator: str) -> object:
    [value], text = typed_values([cell], declared, separator), cell_text(cell)
    if isinstance(value, Fault) or (value is None and declared.optional):
        return value
    is_filler = declared.is_free_text and is_placeholder(text) and text.casefold() not in _ALSO_WORDS
    return Fault("It is no value.") if value is None or is_filler else as_json(value)


def _by_field(correction: str, names: Iterable[str]) -> list[tuple[str, object]]:
    """Part a correction that names the outputs that change. It has no parts if it names anything else.

    >>> _by_field("Amount: 12,50; tags = a, b", ["amount", "tags"]), _by_field("tags: a; sum: 1", ["tags"])
    ([('amount', '12,50'), ('tags', 'a, b')], [])
    """
    by_key = {name.casefold(): name for name in names}
    parts: Iterable[tuple[Any, object]]
    if isinstance(parsed := parse_literal(correction), dict):
        parts = parsed.items()
    else:
        named = rf"({'|'.join(re.escape(name).replace('_', '[ _]') for name in by_key)}) *[:=]"
        before, *pieces = re.split(rf"(?:^|[;,\n]) *{named}\s*", correction.rstrip(";"), flags=re.IGNORECASE)
        cells = pieces[1::2]
        if before or any(_holds_a_field(cell, named) for cell in cells):
            return []
        parts = zip(pieces[::2], cells, strict=True)
    fields = [(by_key.get(str(name).casefold().replace(" ", "_"), ""), value) for name, value in parts]
    return fields if all(name for name, _ in fields) else []


def _holds_a_field(cell: str, named: str) -> bool:
    """A name that is misspelt, or lacks its semicolon, must not become part of the value before it."""
    is_text = parse_literal(cell) is cell
    return is_text and bool(_ANOTHER_FIELD.search(cell) or re.search(rf"(?i)\s{named}", cell))


def _unreadable(filled: FilledRow, heading: str, cell: object, types: OutputTypes) -> SheetCellError:
    form = "; ".join(f"{name}: <{_hint(each)}>" for name, each in types.items())
    remedy = (
        f"Cannot read these corrections. Write the outputs that change as in '{form}', or as JSON. "
        "A remark belongs in a column of your own, beside a mark."
        if heading == CORRECTION
        else f"Cannot read these changed answers. Put them back, and write '{form}' under {CORRECTION!r}."
    )
    return SheetCellError(remedy, filled.quote(heading, cell))


def _hint(output: AnswerType) -> str:
    hint = output.hint if 0 < len(output.hint) < 100 else "the value"
    return f"{hint}, or null" if output.optional else hint
