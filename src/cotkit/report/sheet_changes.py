"""Hold a saved sheet against what was written to it, and find the answers that a person has mended."""

import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from cotkit.answers.numerals import readings
from cotkit.data.cells import cell_text, quoted
from cotkit.data.layouts import key
from cotkit.data.table import is_blank, most
from cotkit.data.values import is_placeholder
from cotkit.records.sheets import CORRECTION, REF, Filled, Line, Misread, Sheet, refuse, sheet_line
from cotkit.report import display
from cotkit.report.untouched import is_untouched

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


class Written(NamedTuple):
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


class Saved(NamedTuple):
    rows: list[Filled]  # Those that belong to an answer of today.
    stale: list[Filled]  # Those whose answer has since changed.


def saved_rows(sheets: Iterable[Sheet], written_at: Callable[[int], Written | None], *, mends: bool) -> Saved:
    """Read every copy of some sheets. `written_at` gives what a sheet says today of the row with an id.

    Raises:
        InputError: A cell was changed or filled, and is no mark, correction or note, nor one of `mends`.
    """
    saved, misread = Saved([], []), []
    for copy in (copy for sheet in sheets for copy in sheet.read()):
        known = []
        for each in copy:
            if (ref := _REF.fullmatch(each.ref)) and (written := written_at(int(ref[1]) - 1)):
                known.append((each, written))
            else:
                misread.append(Misread(_NO_ROW, each.named(REF, each.ref)))
        for (each, written), (changes, notes) in zip(known, _compared(known), strict=True):
            misread += _misread(each, written, changes, notes, mends=mends)
            mended = tuple(
                (change.output, change.heading, change.cell) for change in changes if change.output
            )
            (saved.rows if each.ref == written.ref else saved.stale).append(each._replace(mends=mended))
    refuse(misread)
    return saved


def _misread(
    each: Filled, written: Written, changes: Sequence[_Change], notes: Sequence[str], *, mends: bool
) -> Iterator[Misread]:
    def named(change: _Change) -> str:
        return f"{each.named(change.heading, change.cell)}, for {quoted(change.written)}"

    filled = {key(heading) for heading, cell in each.cells if not is_blank(cell)}
    if inputs := [change for change in changes if not change.output]:
        yield Misread(_OTHER_INPUT, named(inputs[0]))
    elif each.ref != written.ref:
        if not changes and not filled.isdisjoint(map(key, written.outputs)):
            yield Misread(_NO_ROW, f"{each.named(REF, each.ref)}, for {written.ref!r}")
    # With no input to go by, the answer may as well be that of another row.
    elif changes and not (
        mends and any(name.startswith(key(one)) for one in written.inputs for name in filled)
    ):
        yield Misread(_OTHER_ANSWER, named(changes[0]))
    elif notes and not (each.mark or each.correction or changes):
        yield Misread(_NOT_READ, notes[0])


def _compared(rows: Sequence[tuple[Filled, Written]]) -> list[tuple[list[_Change], list[str]]]:
    """Return the changed cells of each row of one file, and the places of its notes."""
    found: list[tuple[list[_Change], list[str]]] = [([], []) for _ in rows]
    if not rows:
        return found
    columns = [_columns(written) for _, written in rows]
    headings = [heading for heading, _ in rows[0][0].cells]
    ours = dict.fromkeys(name for each in columns for name in each)
    names = list(map(key, headings))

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
        name = key(heading) if key(heading) in ours else former_name(position, cells)
        if name:
            # Under a heading of the user's making, an empty cell is no answer that they have cleared.
            is_ours = names.count(name) == 1
            for at, change in changes(position, name).items():
                found[at][0].extend([change] if is_ours or at in cells else [])
        else:
            for at, cell in cells.items():
                # Asked again, a row may have the same answer and another confidence.
                if not (key(heading) == "confidence" and readings(cell_text(cell).rstrip("%"))):
                    found[at][1].append(rows[at][0].named(heading, cell))
    return found


def _columns(written: Written) -> dict[str, tuple[str, str | None]]:
    """Return, by the key of its heading, each cell that was written, and which output it shows."""
    _, *line, _, _ = written.line().items()
    outputs = [*[None] * len(written.inputs), *written.outputs]
    return {key(heading): (str(text), output) for (heading, text), output in zip(line, outputs, strict=True)}


def _changed(
    rows: Sequence[tuple[Filled, Written]],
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
        if not (is_same or (text and is_untouched(cell, written, each.separator, day_first=day_first))):
            yield at, _Change(heading, cell, written, output)
