"""Find what a person has changed in a saved sheet, by comparing it with what was written to it.

A spreadsheet rewrites numbers, dates and letters in its own way when it saves. That is no edit.
"""

import math
import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Generic, TypeVar

from dateutil import parser

from cotkit.answers.numerals import values_by_decimal_mark
from cotkit.data.formats.cells import cell_text, heading_key, is_blank, most, quoted
from cotkit.data.values import is_placeholder
from cotkit.records.reviews import hash_in
from cotkit.report import display
from cotkit.review.parsing import plain_verdict
from cotkit.review.sheets import (
    CORRECTION,
    KNOWN,
    REF,
    Edit,
    FilledRow,
    Sheet,
    SheetCellError,
    SheetRow,
    raise_cell_errors,
)

_Shown = TypeVar("_Shown")  # What a line of a sheet stands for: a row, or a pair of them.

_REF = re.compile(r"r([1-9]\d{0,9})-[0-9a-f]{8}")
_MOST_ALIKE = 3  # Any further rows of one hash are copies.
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


@dataclass
class SheetReader(Generic[_Shown]):
    """Reads saved sheets, and finds what each line stands for, wherever in the data that has moved.

    Attributes:
        by_id: What stands at each row's id today. It is tried first, as it takes no search.
        ever: Gives all that a sheet may have shown, each with its hash.
        layout: Gives the line that is written for it.
        allow_edits: Whether an answer may be corrected in its own cell.
    """

    by_id: Mapping[int, _Shown]
    ever: Callable[[], Iterable[tuple[str, _Shown]]]
    layout: Callable[[_Shown], SheetRow]
    allow_edits: bool

    def read(
        self, sheets: Iterable[Sheet], stored: Container[str]
    ) -> tuple[list[tuple[FilledRow, _Shown]], list[FilledRow]]:
        """Return the lines of every copy, and apart from them the marked lines whose answer is gone.

        `stored` has the refs whose marks have been taken in before.

        Raises:
            InputError: A cell was changed or filled, and is no mark, correction, note or allowed edit.
        """
        known, stale, errors = [], [], []
        for copy in (copy for sheet in sheets for copy in sheet.read()):
            saved: dict[_SavedRow, _Shown | None] = {}
            for row in copy:
                row_id = int(ref[1]) - 1 if (ref := _REF.fullmatch(row.ref)) else None
                if row_id is not None and (found := self._find(row, row_id)):
                    saved[_SavedRow(row, found[1])] = found[0]
                elif ref and (row.ref in stored or not (row.mark or row.correction)):
                    continue  # Its answer is gone, and nothing is lost with it.
                elif row_id is not None and row_id in self.by_id:
                    saved[_SavedRow(row, self.layout(self.by_id[row_id]))] = None
                else:
                    errors.append(SheetCellError(_NO_ROW, row.quote(REF, row.ref)))
            if saved:
                _find_edits(list(saved))
            for each, shown in saved.items():
                errors += each.errors(allow_edits=self.allow_edits)
                if shown is None:
                    stale.append(each.filled)
                else:
                    known.append((each.filled._replace(edits=tuple(each.edits)), shown))
        raise_cell_errors(errors)
        return known, stale

    def _find(self, filled: FilledRow, row_id: int) -> tuple[_Shown, SheetRow] | None:
        if (shown := self.by_id.get(row_id)) and (written := self.layout(shown)).ref == filled.ref:
            return shown, written
        alike = self._by_hash[hash_in(filled.ref)][:_MOST_ALIKE]
        found = [(each, self.layout(each)._replace(ref=filled.ref)) for each in alike]
        # In a large run, two rows may share so short a hash.
        cells = {cell_text(cell) for _, cell in filled.cells}
        return max(found, key=lambda each: len(cells & {*each[1].inputs.values()}), default=None)

    @cached_property
    def _by_hash(self) -> defaultdict[str, list[_Shown]]:
        found = defaultdict(list)
        for hashed, shown in self.ever():
            found[hashed].append(shown)
        return found


class _SavedRow:
    """A row as it was saved, beside what was written to it."""

    def __init__(self, filled: FilledRow, written: SheetRow) -> None:
        self.filled, self.written = filled, written
        self.edits: list[Edit] = []
        self.notes: list[str] = []  # The cells in columns that are not read, as an error quotes them.
        _, *line, _, _ = written.line().items()
        outputs = [*[""] * len(written.inputs), *written.outputs]
        # By the key of its heading, each cell that was written, and which output it shows.
        self.columns = {
            heading_key(heading): (str(text), output)
            for (heading, text), output in zip(line, outputs, strict=True)
        }

    def edit_at(self, position: int, name: str, *, day_first: bool) -> Edit | None:
        """Compare the cell at `position` with the one that was written under `name`."""
        (heading, cell), (written, output) = self.filled.cells[position], self.columns.get(name, ("", ""))
        text = cell_text(cell)
        if output:
            # pandas saves "null" and "N/A" as nothing.
            is_same = text in ("", display.UNREAD) and (written == display.UNREAD or is_placeholder(written))
        else:
            is_same = not text or (len(text) >= _ENOUGH_OF_AN_INPUT and written.startswith(text.rstrip(".…")))
        if is_same or (text and is_unedited(cell, written, self.filled.separator, day_first=day_first)):
            return None
        return Edit(heading, cell, written, output)

    def errors(self, *, allow_edits: bool) -> Iterator[SheetCellError]:
        row, written = self.filled, self.written
        filled = {heading_key(heading) for heading, cell in row.cells if not is_blank(cell)}
        # With no input to go by, a changed answer may as well be that of another row.
        has_input = any(name.startswith(heading_key(one)) for one in written.inputs for name in filled)
        if inputs := [edit for edit in self.edits if not edit.output]:
            yield SheetCellError(_OTHER_INPUT, self._quote(inputs[0]))
        elif row.ref != written.ref:
            if not self.edits and not filled.isdisjoint(map(heading_key, written.outputs)):
                yield SheetCellError(_NO_ROW, f"{row.quote(REF, row.ref)}, for {written.ref!r}")
        elif self.edits and not (allow_edits and has_input):
            yield SheetCellError(_OTHER_ANSWER, self._quote(self.edits[0]))
        elif self.notes and not (row.mark or row.correction or self.edits):
            yield SheetCellError(_NOT_READ, self.notes[0])

    def _quote(self, edit: Edit) -> str:
        return f"{self.filled.quote(edit.heading, edit.cell)}, for {quoted(edit.written)}"


def _find_edits(rows: Sequence[_SavedRow]) -> None:
    """Give the rows of one file their edits and their notes, a column at a time."""
    ours = dict.fromkeys(name for row in rows for name in row.columns)
    headings = [heading for heading, _ in rows[0].filled.cells]
    keys = list(map(heading_key, headings))
    missing = [name for name in ours if name not in keys]
    for position, (heading, key) in enumerate(zip(headings, keys, strict=True)):
        if key == heading_key(KNOWN) and key not in ours:
            continue
        cells = {row: cell for row in rows if not is_blank(cell := row.filled.cells[position][1])}
        for name in [key] if key in ours else missing:
            edits = _column_edits(rows, position, name)
            # A column that was renamed is known by its cells.
            if name == key or most(row in cells and row not in edits for row in rows):
                for row, edit in edits.items():
                    # In a column that the user has renamed or repeated, an empty cell clears no answer.
                    if keys.count(name) == 1 or row in cells:
                        row.edits.append(edit)
                break
        else:
            for row, cell in cells.items():
                # Asked again, a row may have the same answer and another confidence.
                if not (key == "confidence" and values_by_decimal_mark(cell_text(cell).rstrip("%"))):
                    row.notes.append(row.filled.quote(heading, cell))


def _column_edits(rows: Sequence[_SavedRow], position: int, name: str) -> dict[_SavedRow, Edit]:
    """A spreadsheet writes day and month in one order, so a date in the other order is an edit."""

    def edits(day_first: bool) -> dict[_SavedRow, Edit]:
        return {row: edit for row in rows if (edit := row.edit_at(position, name, day_first=day_first))}

    month_first = edits(day_first=False)
    return month_first and min(month_first, edits(day_first=True), key=len)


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
    is_formula = written.startswith(tuple("=+-@")) and not values_by_decimal_mark(written)
    return (
        (is_formula and bool(_CALCULATED.fullmatch(text)))
        or _is_same_number(text, written, separator)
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
