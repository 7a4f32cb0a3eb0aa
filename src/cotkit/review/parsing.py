"""Parse what a person says of a row, in a sheet, the terminal or Python, into a `Mark`.

In a sheet, a y or n stands under `right`, in any of the words and signs that people use. A right answer
stands under `correction`, or in the answer's own cell. What is not understood stops the command.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from cotkit.answers import AnswerType, as_json, format_answer, truth
from cotkit.answers.numerals import values_by_decimal_mark
from cotkit.data.formats.cells import Fault, cell_text, from_numpy, is_blank, parse_literal, quoted
from cotkit.data.values import is_placeholder, typed_values
from cotkit.records import Cell, OutputTypes, Row, row_choices, row_key, row_outputs
from cotkit.records.marks import Mark, Marks, Values, differing_outputs, marked_answer
from cotkit.records.reviews import ref_of
from cotkit.review.sheets import CORRECTION, MARK, FilledRow, SheetCellError, ordered_inputs, shown_outputs

Sides = tuple[bool, bool]  # Whether A is right, and whether B is.

# These add to the words that `truth` knows. They are written as `_plain` leaves them.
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


class Verdict(NamedTuple):
    right: bool
    values: Values  # Of the outputs that the person has named.


RIGHT, WRONG = Verdict(True, {}), Verdict(False, {})  # A bare y and a bare n.


def blank_mark(row: Row, cell: Cell, types: OutputTypes, source: str, ref: str | None = None) -> Mark:
    """Return a mark that says nothing yet."""
    return Mark(
        task=cell.task,
        key=row_key(row),
        inputs=ordered_inputs(row, cell),
        choices=list(row_choices(row, types)),
        cell=cell.name,
        source=source,
        ref=ref or ref_of(row),
    )


def with_verdict(mark: Mark, row: Row, verdict: Verdict, types: OutputTypes) -> Mark:
    """Return the mark with a verdict on the row's answer. A correction confirms the other outputs."""
    return _with_sides(mark, [row], [verdict.right], verdict.values, types)


def _with_sides(
    mark: Mark, rows: Sequence[Row], sides: Sequence[bool], given: Values, types: OutputTypes
) -> Mark:
    """Return the mark with a verdict on each of one or two answers, and the right outputs if those follow."""
    right = [row for row, side in zip(rows, sides, strict=True) if side]
    wrong = [marked_answer(row, types) for row, side in zip(rows, sides, strict=True) if not side]
    mark = replace(mark, right=[marked_answer(row, types) for row in right], wrong=wrong)
    if right:
        mark, outputs = replace(mark, rationale=right[-1].get("rationale")), mark.right[-1] | given
    else:
        outputs = {name: each for name, each in wrong[-1].items() if (name, each) in wrong[0].items()} | given
        # Where two wrong answers differ, only the correction can tell which output is right.
        if not given or (len(rows) > 1 and outputs.keys() != types.keys()):
            return mark

    def is_loose(name: str, value: object) -> bool:
        declared = types[name].among(mark.choices)
        is_words = name not in given and isinstance(value, str | list | dict) and _holds_free_text(declared)
        return is_words or declared.is_score

    loose = [name for name, value in outputs.items() if is_loose(name, value)]
    return replace(mark, outputs=outputs or None, loose=loose)


def _holds_free_text(declared: AnswerType) -> bool:
    parts = [*declared.parts.values(), *filter(None, [getattr(declared, "item", None)])]
    return declared.is_free_text or any(map(_holds_free_text, parts))


def review_mark(
    filled: FilledRow, row: Row, said: bool | None, cell: Cell, types: OutputTypes
) -> tuple[FilledRow, Mark]:
    """Return a line of a review with its mark. `said` is what `sheet_verdicts` makes of its y or n."""
    mark = blank_mark(row, cell, types, filled.file.name, filled.ref)
    verdict = _line_verdict(filled, said, row, types)
    return filled, with_verdict(mark, row, verdict, types) if verdict else mark


def comparison_mark(
    filled: FilledRow, rows: tuple[Row, Row], cell: Cell, types: OutputTypes
) -> tuple[FilledRow, Mark]:
    """Return a line of a comparison with its mark. `cell` is B's, and both rows are in its terms.

    A correction does in place of A, B, both or neither, if it leaves no doubt.
    """
    mark, wanted = blank_mark(rows[1], cell, types, filled.file.name, filled.ref), "A, B, both or neither"
    if not (filled.mark or filled.correction):
        return filled, mark
    if (marked := _marked_sides(filled.mark)) is None and filled.mark:
        raise SheetCellError(_UNREADABLE.format(wanted), f"{filled.place}: {quoted(filled.mark)}")
    is_filler = filled.mark and is_placeholder(filled.correction)
    values = {} if is_filler else _corrected_values(filled, rows[1], types)
    corrected = _corrected_sides(filled, values, *rows, types) if values else None
    if marked and corrected and marked != corrected:
        raise SheetCellError(_CONTRADICTION, filled.quote(CORRECTION, filled.correction))
    if not (sides := marked or corrected):
        raise SheetCellError(_UNDECIDED.format(wanted), filled.quote(CORRECTION, filled.correction))
    return filled, _with_sides(mark, rows, sides, values if corrected or not any(sides) else {}, types)


def given_verdict(given: object, row: Row, types: OutputTypes, place: str, earlier: Values) -> Verdict:
    """Read `RIGHT`, `WRONG` or the right values, which are read as a sheet's corrections are.

    Of several outputs, those that are not named keep their `earlier` corrections.

    Raises:
        SheetCellError: The outputs cannot hold what was given. It is named by `place`.
    """
    if isinstance(given, Verdict):
        return given
    cell = _as_cell(given)
    if isinstance(cell, dict) and (len(types) > 1 or cell.keys() == types.keys()):
        named = list(cell.items())
    elif len(types) == 1:
        named = [(name, cell) for name in types]
    else:
        named = _by_field(cell_text(cell), types) or [("", cell)]
    values, answer, choices = dict(earlier), marked_answer(row, types), row_choices(row, types)
    for name, each in named:
        if name not in types:
            problem = f"Cannot read these marks. Name the outputs that change, of: {', '.join(types)}."
            raise SheetCellError(problem, f"{place}: {quoted(cell)}")
        is_own = name in answer and answer[name] == each
        values[name] = answer[name] if is_own else _read_value(each, types[name].among(choices), ",")
        if isinstance(values[name], Fault):
            problem = f"Cannot read these marks. Give the {name} as {_hint(types[name].among(choices))}."
            raise SheetCellError(problem, f"{place}: {quoted(each)}")
    return Verdict(is_answer_of(row, values, types), values)


def _as_cell(given: object) -> object:
    """Return a value of Python's or NumPy's as JSON, in which NaN is no value."""
    if isinstance(given, Mapping):
        return {name: _as_cell(each) for name, each in given.items()}
    return None if is_blank(value := from_numpy(given)) else as_json(value)


def _line_verdict(filled: FilledRow, mark: bool | None, row: Row, types: OutputTypes) -> Verdict | None:
    """A correction with no mark says wrong, unless it equals the answer. A y beside an edit confirms it."""
    if not (filled.mark or filled.correction or filled.edits):
        return None
    if mark is None and filled.mark:
        raise SheetCellError(_UNREADABLE.format("y or n"), f"{filled.place}: {quoted(filled.mark)}")
    answer, where = marked_answer(row, types), filled.quote(CORRECTION, filled.correction)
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
        or (mark is False and values and answer | values == answer)
    ):
        raise SheetCellError(_CONTRADICTION, where)
    return Verdict(mark is not False and is_answer_of(row, values, types), values)


def _corrected_sides(filled: FilledRow, values: Values, a: Row, b: Row, types: OutputTypes) -> Sides | None:
    """Return which of two rows a correction shows to be right, if it leaves no doubt."""
    found = is_answer_of(a, _corrected_values(filled, a, types), types), is_answer_of(b, values, types)
    is_absent = None in values.values()
    if _marked_sides(filled.correction) not in (None, found) and not is_absent:
        return None  # It may be a mark in the wrong column.
    if any(found):
        # It must settle every output on which the two differ.
        ours, theirs = row_outputs(a, types).values, row_outputs(b, types).values
        differing = {name: each for name, each in theirs.items() if name not in values and ours[name] != each}
        return found if is_answer_of(a, differing, types) else None
    # Other words may be a remark, or either answer put in another way. A score may be near either.
    is_words = _is_free_text(b, types) and not (values_by_decimal_mark(filled.correction) or is_absent)
    return None if is_words or any(each.is_score for each in types.values()) else found


def is_right(marks: Marks, row: Row, key: str | None = None) -> bool | None:
    """Say whether a row's answer is right, if the marks under its key tell. A row with no answer is wrong."""
    answer = marked_answer(row, marks.types)
    return marks.verdict(key or row_key(row), answer) if answer else False


def is_answer_of(row: Row, values: Mapping[str, Any], types: OutputTypes) -> bool:
    """Say whether a row gives these values, however it spells them."""
    return not differing_outputs(marked_answer(row, types), values, types, row_choices(row, types))


def _is_free_text(row: Row, types: OutputTypes) -> bool:
    only, *others = (each.among(row_choices(row, types)) for each in types.values())
    return not others and getattr(only, "item", only).is_free_text


def plain_verdict(mark: str) -> bool | None:
    """Return whether a mark says right or wrong, if it does so on its own."""
    return _WORDS.get(_plain(mark), truth(re.sub(r"[.,]0+$", "", mark.rstrip("!"))))


def sheet_verdicts(marks: Sequence[str]) -> dict[str, bool | None]:
    """Return what each of one sheet's marks says.

    An x may be a tick or a cross, and a dash may be no mark at all. They say wrong only in a sheet that has
    no other mark for wrong, and enough marks for right: one for each cross, or for every two if no row is
    blank. So a stray "ok" does not settle it.

    >>> sheets = ["y", "x", "x"], ["ok", "x", "x", ""], ["ok", "x", "n"]
    >>> [sheet_verdicts(marks)["x"] for marks in sheets]
    [False, None, None]
    """
    said = {mark: plain_verdict(mark) for mark in marks}
    crosses = ("x", "-") if "+" in said else ("x",)
    crossed = [mark for mark in marks if _plain(mark) in crosses]
    most = sum(said[mark] is True for mark in marks) * (1 if "" in said else _CROSSES_TO_A_TICK)
    if False not in said.values() and len(crossed) <= most:
        said |= dict.fromkeys(crossed, False)
    return said


def _marked_sides(mark: str) -> Sides | None:
    """Return whether a mark of a comparison says that A is right, and that B is."""
    return _SIDES.get(_plain(mark).replace(" ", ""))


def _plain(mark: str) -> str:
    """Drop case, accents, closing signs, and what only gives an emoji its colour."""
    letters = unicodedata.normalize("NFKD", mark.casefold().rstrip(".!"))
    return "".join(each for each in letters if unicodedata.category(each) not in ("Mn", "Sk"))


def _corrected_values(filled: FilledRow, row: Row, types: OutputTypes) -> Values:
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


def _edited_values(filled: FilledRow, row: Row, types: OutputTypes) -> Values:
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
) -> Values:
    values: Values = {}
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
    """For an optional output, null, none, N/A or a dash says that there is none. Commas part a list."""
    [value], text = typed_values([cell], declared, separator), cell_text(cell)
    if isinstance(value, Fault) or (value is None and declared.optional):
        return value
    is_filler = declared.is_free_text and is_placeholder(text) and text.casefold() not in _ALSO_WORDS
    return Fault("It is no value.") if value is None or is_filler else as_json(value)


def _by_field(correction: str, names: Iterable[str]) -> list[tuple[str, object]]:
    """Split a correction into the outputs that it names. It has no parts if it names anything else.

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
