"""Tell a cell that a spreadsheet has merely saved in its own way from one that a person has changed.

Hold a saved sheet against what was written to it, and find the answers that a person has mended.
"""

import math
import re
import unicodedata
import warnings
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import NamedTuple

from dateutil import parser

from cotkit.answers.numerals import values_by_decimal_mark
from cotkit.data.formats.cells import cell_text, heading_key, is_blank, most, quoted
from cotkit.data.values import is_placeholder
from cotkit.report import display
from cotkit.review.marks import plain_verdict
from cotkit.review.sheets import CORRECTION, REF, FilledRow, Line, Sheet, SheetCellError, refuse, sheet_line

_SHORTEST_CLIP = 250  # Older formats hold 255 characters in a cell.
_LONGEST_DATE = 40
_DAY_0 = datetime(1899, 12, 30)
_ENCODINGS = ["utf-8", "latin-1", "mac-roman", *(f"cp{page}" for page in range(1250, 1259))]
_ENCODINGS += ["cp437", "cp850", "cp866", "cp874", "cp932", "cp936", "cp949", "cp950"]
# What Windows writes for a character that a code page lacks, beside a letter without its accent.
_NEAREST = str.maketrans("“”„‘’–—−łŁøØđĐı", '"""\'\'---lLoOdDi') | dict.fromkeys(range(0x300, 0x370))
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f\ufffd]")
# Signs of a lost character, and the bytes that a wrong code page drops or takes for spaces.
_LOST = re.compile(rb"[\s?_\x81\x85\x8d\x8f\x90\x9d\xa0\xad]")
_CALCULATED = re.compile(r"#[\w/]+[?!]|Err:\d+|-?[\d.,E+]+")  # What is left of text that ran as a formula.
_NAMED_MONTH = re.compile(r"(\d\d?)\.?[ -][^\W\d]{3,5}\.?|[^\W\d]{3,5}\.?[ -](\d\d)")


def is_unedited(cell: object, written: str, separator: str, *, day_first: bool = False) -> bool:
    """Say whether a cell may be `written`, after a spreadsheet has opened and saved it.

    >>> [is_unedited(*each, ",") for each in (("7", "007"), ("3/1/24", "2024-03-01"), ("caf?", "café"))]
    [True, True, True]
    >>> [is_unedited(*each, ",") for each in (("007", "7"), ("3/2/24", "2024-03-01"), ("cafe", "cave"))]
    [False, False, False]
    """
    text, written = _tidy(cell_text(cell)), _tidy(cell_text(written))
    if text == written or (len(text) >= _SHORTEST_CLIP and written.startswith(text.rstrip(".…"))):
        return True
    if written.casefold() in ("true", "false"):
        return plain_verdict(text) == plain_verdict(written)
    if (
        written.startswith(tuple("=+-@"))
        and not values_by_decimal_mark(written)
        and _CALCULATED.fullmatch(text)
    ):
        return True
    return (
        _is_same_number(text, written, separator)
        or _is_same_moment(text, written, day_first)
        or (not written.isascii() and _is_recoded(_tidy(str(cell)), written))
    )


def _tidy(text: str) -> str:
    return " ".join(_CONTROL.sub("", text).lstrip("'").split())


def _is_same_number(text: str, written: str, separator: str) -> bool:
    currencies = {each for each in text if unicodedata.category(each) == "Sc"}
    if re.match(r"0\d", text) or not currencies <= set(written):
        return False
    # With decimal commas, a point before three digits or more is taken for a mark of thousands.
    is_regrouped = text.replace(".", "").lstrip("-0") == written.replace(".", "").lstrip("-0")
    if separator != "," and is_regrouped and re.fullmatch(r"-?\d+\.\d{3,}", written):
        return True
    decimals = re.fullmatch(r"-?\d+[.,](\d{2,})", text)
    rounding = 0.51 * 10 ** -len(decimals[1]) if decimals else 0
    return any(
        math.isclose(one, other, rel_tol=5e-3 if "E" in text else 1e-14, abs_tol=rounding)
        for one in _numbers(text, separator)
        for other in _numbers(written, separator)
    )


def _numbers(text: str, separator: str) -> list[float]:
    found = values_by_decimal_mark(text.removesuffix("%").strip())
    values = [found["."]] if separator == "," and "." in found else found.values()
    return [value / (100 if text.endswith("%") else 1) for value in values]


def _is_same_moment(text: str, written: str, day_first: bool) -> bool:
    if max(len(text), len(written)) > _LONGEST_DATE or not re.search(r"\d", written):
        return False
    # "3.5" or "1-2" has become a day of a month, which is named in the user's language.
    if (named := _NAMED_MONTH.fullmatch(text)) and re.fullmatch(r"\d\d?[-/.]\d\d?", written):
        return int(named[1] or named[2]) in map(int, re.split(r"\D", written))
    if values_by_decimal_mark(written) and "/" not in written:
        return False

    def moment(words: str, year: int) -> datetime:
        is_day_first = day_first and not re.match(r"\d{4}", words)
        return parser.parse(words, default=datetime(year, 1, 1), dayfirst=is_day_first)

    with suppress(ValueError, OverflowError, TypeError), warnings.catch_warnings(action="ignore"):
        if values_by_decimal_mark(text):
            return text == str((moment(written, 1) - _DAY_0).days)
        saved = moment(text, 2000)
        # A spreadsheet gives a date this year if it has none, and may show no century and no seconds.
        own = moment(written, 2000 if re.search("[a-z]", text) else saved.year)
        is_same_year = own.year % 100 == saved.year % 100 and not re.search(r"\d{4}", text)
        return saved == own.replace(
            year=saved.year if is_same_year else own.year, second=saved.second and own.second, microsecond=0
        )
    return False


def _is_recoded(text: str, written: str) -> bool:
    """Say whether the two are one run of bytes, but for the characters that an encoding could not hold."""
    nearest = _nearest(written)
    if nearest == _nearest(text) or not set(_encoded(text, "strict")).isdisjoint(_encoded(written, "ignore")):
        return True
    return text.isascii() and _LOST.sub(b"", text.encode()) in _encoded(nearest, "ignore")


def _nearest(text: str) -> str:
    return unicodedata.normalize("NFKD", text).translate(_NEAREST)


def _encoded(text: str, errors: str) -> Iterator[bytes]:
    for encoding in _ENCODINGS:
        with suppress(UnicodeEncodeError):
            yield _LOST.sub(b"", text.encode(encoding, errors))


_REF = re.compile(r"r([1-9]\d{0,9})-[0-9a-f]{8}")
_ENOUGH_OF_AN_INPUT = 30  # Characters, to know its row by.
_NO_ROW = f"These rows belong to no answer. Put their {REF} back, or delete them."
_OTHER_INPUT = (
    f"These cells are not what was written beside their {REF}. If the sheet was sorted without that column, "
    "undo the sort. Otherwise put the text back, or delete the row."
)
_OTHER_ANSWER = f"These answers were changed. Put them back, and write the right ones under {CORRECTION!r}."
_NOT_READ = (
    "These rows have no mark, but something in a column that is not read. Mark them, or clear those cells. "
    f"If the column holds the right answers, name it {CORRECTION!r}."
)


class SheetRow(NamedTuple):
    """A row as it is put into a sheet."""

    ref: str
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]

    def line(self, **more: object) -> Line:
        return sheet_line(self.ref, self.inputs, {**more, **self.outputs})


class _Change(NamedTuple):
    heading: str
    cell: object
    written: str
    output: str | None  # None for an input.


class SavedRows(NamedTuple):
    rows: list[FilledRow]  # Those that belong to an answer of today.
    stale: list[FilledRow]  # Those whose answer has since changed.


def saved_rows(
    sheets: Iterable[Sheet], written_at: Callable[[int], SheetRow | None], *, mends: bool
) -> SavedRows:
    """Read every copy of some sheets. `written_at` gives what a sheet says today of the row with an id.

    Raises:
        InputError: A cell was changed or filled, and is no mark, correction or note, nor one of `mends`.
    """
    saved, misread = SavedRows([], []), []
    for copy in (copy for sheet in sheets for copy in sheet.read()):
        known = []
        for each in copy:
            if (ref := _REF.fullmatch(each.ref)) and (written := written_at(int(ref[1]) - 1)):
                known.append((each, written))
            else:
                misread.append(SheetCellError(_NO_ROW, each.named(REF, each.ref)))
        for (each, written), (changes, notes) in zip(known, _compared(known), strict=True):
            misread += _misread(each, written, changes, notes, mends=mends)
            mended = tuple(
                (change.output, change.heading, change.cell) for change in changes if change.output
            )
            (saved.rows if each.ref == written.ref else saved.stale).append(each._replace(mends=mended))
    refuse(misread)
    return saved


def _misread(
    each: FilledRow, written: SheetRow, changes: Sequence[_Change], notes: Sequence[str], *, mends: bool
) -> Iterator[SheetCellError]:
    def named(change: _Change) -> str:
        return f"{each.named(change.heading, change.cell)}, for {quoted(change.written)}"

    filled = {heading_key(heading) for heading, cell in each.cells if not is_blank(cell)}
    if inputs := [change for change in changes if not change.output]:
        yield SheetCellError(_OTHER_INPUT, named(inputs[0]))
    elif each.ref != written.ref:
        if not changes and not filled.isdisjoint(map(heading_key, written.outputs)):
            yield SheetCellError(_NO_ROW, f"{each.named(REF, each.ref)}, for {written.ref!r}")
    # With no input to go by, the answer may as well be that of another row.
    elif changes and not (
        mends and any(name.startswith(heading_key(one)) for one in written.inputs for name in filled)
    ):
        yield SheetCellError(_OTHER_ANSWER, named(changes[0]))
    elif notes and not (each.mark or each.correction or changes):
        yield SheetCellError(_NOT_READ, notes[0])


def _compared(rows: Sequence[tuple[FilledRow, SheetRow]]) -> list[tuple[list[_Change], list[str]]]:
    """Return the changed cells of each row of one file, and the places of its notes."""
    found: list[tuple[list[_Change], list[str]]] = [([], []) for _ in rows]
    if not rows:
        return found
    columns = [_columns(written) for _, written in rows]
    headings = [heading for heading, _ in rows[0][0].cells]
    ours = dict.fromkeys(name for each in columns for name in each)
    names = list(map(heading_key, headings))

    @cache
    def changes(position: int, name: str) -> dict[int, _Change]:
        """A spreadsheet writes all its dates in one order, so the other order is a person's doing."""
        first = dict(_changed(rows, columns, position, name, day_first=False))
        return first and min(first, dict(_changed(rows, columns, position, name, day_first=True)), key=len)

    def former_name(position: int, filled: Container[int]) -> str | None:
        """A column that was renamed is known by its cells."""
        for name in (name for name in ours if name not in names):
            if most(at in filled and at not in changes(position, name) for at in range(len(rows))):
                return name
        return None

    for position, heading in enumerate(headings):
        cells = {
            at: cell for at, (each, _) in enumerate(rows) if not is_blank(cell := each.cells[position][1])
        }
        name = heading_key(heading) if heading_key(heading) in ours else former_name(position, cells)
        if name:
            # Under a heading of the user's making, an empty cell is no answer that they have cleared.
            is_ours = names.count(name) == 1
            for at, change in changes(position, name).items():
                found[at][0].extend([change] if is_ours or at in cells else [])
        else:
            for at, cell in cells.items():
                # Asked again, a row may have the same answer and another confidence.
                if not (
                    heading_key(heading) == "confidence"
                    and values_by_decimal_mark(cell_text(cell).rstrip("%"))
                ):
                    found[at][1].append(rows[at][0].named(heading, cell))
    return found


def _columns(written: SheetRow) -> dict[str, tuple[str, str | None]]:
    """Return, by the key of its heading, each cell that was written, and which output it shows."""
    _, *line, _, _ = written.line().items()
    outputs = [*[None] * len(written.inputs), *written.outputs]
    return {
        heading_key(heading): (str(text), output)
        for (heading, text), output in zip(line, outputs, strict=True)
    }


def _changed(
    rows: Sequence[tuple[FilledRow, SheetRow]],
    columns: Sequence[Mapping[str, tuple[str, str | None]]],
    position: int,
    name: str,
    *,
    day_first: bool,
) -> Iterator[tuple[int, _Change]]:
    for at, ((each, _), own) in enumerate(zip(rows, columns, strict=True)):
        (heading, cell), (written, output) = each.cells[position], own.get(name, ("", None))
        text = cell_text(cell)
        if output:
            # pandas saves "null" and "N/A" as nothing.
            is_same = text in ("", display.UNREAD) and (written == display.UNREAD or is_placeholder(written))
        else:
            is_same = not text or (len(text) >= _ENOUGH_OF_AN_INPUT and written.startswith(text.rstrip(".…")))
        if not (is_same or (text and is_unedited(cell, written, each.separator, day_first=day_first))):
            yield at, _Change(heading, cell, written, output)
