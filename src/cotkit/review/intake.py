"""Keep the sheets of a folder's reviews, and take the new marks of every sheet into the folder's store.

Whoever changes sheets, records or marks holds the lock of the `MarkStore`. `take_in_sheets` takes it itself.
"""

import os
import re
import time
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from hashlib import sha256
from itertools import chain, combinations, product
from pathlib import Path

from cotkit.errors import InputError
from cotkit.files import write_bytes
from cotkit.records import Cell, Row, RunFolder, safe_name
from cotkit.records.manifest import file_hash
from cotkit.records.marks import Mark, MarkStore
from cotkit.records.reviews import (
    FIRST_SHEET,
    IMPROVE_SHEET,
    ReviewRecord,
    answer_hash,
    key_in,
    review_record,
    save_review_record,
)
from cotkit.review.cell_option import chosen_cell
from cotkit.review.edits import SheetReader
from cotkit.review.pairing import Pairing, comparison_sheet
from cotkit.review.parsing import review_mark, sheet_verdicts
from cotkit.review.sheets import (
    COMPARISON,
    DOUBTFUL,
    FilledRow,
    Sheet,
    SheetCellError,
    as_csv,
    raise_cell_errors,
    read_each,
    sheet_row,
)

MarkedLine = tuple[FilledRow, Mark]

_NO_ORDER = "These rows have the same inputs, and so share a mark. Make them agree, or clear one of each two."


class ReviewFiles:
    """The record and the sheets of one cell's review, and the lines that `read` has found in them."""

    def __init__(self, folder: RunFolder, cell: Cell, record: ReviewRecord) -> None:
        self.folder, self.cell, self.record = folder, cell, record
        self.sampled: list[MarkedLine] = []
        self.doubtful: list[MarkedLine] = []
        self.chosen: list[MarkedLine] = []  # Those that `cotkit improve` asked for.
        self.stale: list[FilledRow] = []  # Marked, but the folder no longer has the answer that they show.

    @property
    def sheet(self) -> Sheet:
        return Sheet(self.folder.path, self.record.name)

    @property
    def improve_sheet(self) -> Sheet:
        return Sheet(self.folder.path, self.record.name.replace(FIRST_SHEET, IMPROVE_SHEET, 1))

    @property
    def has_lost_its_record(self) -> bool:
        """If so, the sheet's lines are its sample. Those of a round's may be an older cell's."""
        return not (self.record.arrivals or self.cell.improves)

    def is_as_written(self, sheet: Sheet) -> bool:
        return all(file_hash(path) == self.record.written.get(sheet.path.name) for path in sheet.copies)

    def save(self) -> None:
        save_review_record(self.folder, self.cell, self.record)

    def write(self, sheet: Sheet, content: bytes) -> Path | None:
        self.record.written[sheet.path.name] = sha256(content).hexdigest()
        return write_or_remove(sheet.path, content)

    def list_rows(self, sheet: Sheet, rows: Sequence[Row], like: Row, skip: Container[str]) -> None:
        """Write a sheet anew, or if the user has saved it, add the rows whose hashes are not to `skip`.

        With no rows, a new sheet has the headings of `like`.
        """
        layout = partial(sheet_row, cell=self.cell, types=self.cell.types)
        if self.is_as_written(sheet):
            lines = [layout(row).line() for row in rows]
            self.write(sheet, as_csv(lines, headings=() if lines else layout(like).line()))
        else:
            sheet.add([layout(row).line() for row in rows if answer_hash(row) not in skip])

    def unread_notes(self, sheet: Sheet) -> Iterator[str]:
        return sheet.unread_notes([each.name for each in self.folder.manifest.cells if each != self.cell])

    def read(self, stored: Container[str], rows: Mapping[int, Row] | None) -> list[MarkedLine]:
        """Return the lines of all its sheets. `stored` has the refs of the marks that are in the store."""
        cell, types = self.cell, self.cell.types
        others = self.improve_sheet, *self._doubtful_sheets()
        saved = [each for each in others if not self.is_as_written(each)]
        if not (self.sheet.copies or saved):
            return []
        by_id = self.folder.rows(cell).by_id() if rows is None else rows
        reader = SheetReader(by_id, self._ever, partial(sheet_row, cell=cell, types=types), allow_edits=True)
        known, self.stale = reader.read([self.sheet, *saved], stored)

        files = {filled.file for filled, _ in known}
        said = {file: sheet_verdicts([each.mark for each, _ in known if each.file == file]) for file in files}
        lines = ((filled, row, said[filled.file][filled.mark], cell, types) for filled, row in known)
        sampled, chosen = self.sheet.copies, self.improve_sheet.copies
        drawn, is_lost = set(map(key_in, self.record.drawn)), self.has_lost_its_record
        for filled, mark in read_each(review_mark, lines):
            if filled.file in sampled:
                self.sampled.append((filled, replace(mark, drawn=mark.key in drawn or is_lost)))
            else:
                (self.chosen if filled.file in chosen else self.doubtful).append((filled, mark))
        return self.sampled + self.doubtful + self.chosen

    def rename(self, name: str) -> None:
        """The marks move with their sheets, so that a mark that is cleared there is still taken back."""
        record, store, chosen = self.record, MarkStore(self.folder), self.improve_sheet
        if self.is_as_written(chosen):
            chosen.path.unlink(missing_ok=True)
        names = {}
        for sheet in (self.sheet, chosen, *self._doubtful_sheets()):
            start = IMPROVE_SHEET if sheet == chosen else FIRST_SHEET
            for path in sheet.copies:
                names[path.name] = name.replace(FIRST_SHEET, start, 1) + path.name[len(start) :]
                if path.with_name(names[path.name]).exists():
                    raise InputError(f"{path} is to be renamed {names[path.name]}. Move that file away.")
        for old, new in names.items():
            (self.folder.path / old).rename(self.folder.path / new)
        record.name = name
        record.written = {names[old]: hashed for old, hashed in record.written.items() if old in names}
        self.save()
        moving = {mark.place: mark for mark in store.read() if mark.source in names}.values()
        moved = [replace(mark, source=names[mark.source]) for mark in moving]
        store.append([*moved, *(replace(mark, right=[], wrong=[], outputs=None) for mark in moving)])

    def _doubtful_sheets(self) -> list[Sheet]:
        return Sheet.found_in(self.folder.path, re.escape(self.record.name) + DOUBTFUL)

    def _ever(self) -> Iterator[tuple[str, Row]]:
        """A sheet that has lost its record may be of any method, and a round's may have been saved over."""
        folder, cell = self.folder, self.cell
        others = (each for each in folder.manifest.cells if each.task == cell.task and each != cell)
        for each in [cell] if self.record.arrivals and not cell.improves else [cell, *others]:
            for row in chain(folder.rows(each), folder.removed_rows(each)):
                yield answer_hash(row), row


def review_files(folder: RunFolder, chosen: Cell | None = None) -> dict[str, ReviewFiles]:
    """Return those of each cell, by its name. If no cell has review.csv yet, the `chosen` one gets it."""
    cells = folder.manifest.cells
    begun = {cell.name: record for cell in cells if (record := review_record(folder, cell))}
    records = {cell.name: ReviewRecord(f"{FIRST_SHEET}-{cell.name}") for cell in cells} | begun
    if all(record.name != FIRST_SHEET for record in begun.values()):
        first = chosen or (chosen_cell(folder) if Sheet(folder.path, FIRST_SHEET).copies else None)
        if first and first.name not in begun:
            records[first.name].name = FIRST_SHEET
    return {cell.name: ReviewFiles(folder, cell, records[cell.name]) for cell in cells}


def hand_over(folder: RunFolder, new: Cell) -> None:
    """Give review.csv and improve.csv to a cell that is about to join. Take in the sheets first."""
    record = ReviewRecord(FIRST_SHEET)
    for name, files in review_files(folder).items():
        if (earlier := files.record).name == FIRST_SHEET:
            record.wanted, record.labels, earlier.labels = earlier.wanted, earlier.labels, None
            files.rename(f"{FIRST_SHEET}-{name}")
    save_review_record(folder, new, record)


def write_or_remove(path: Path, content: bytes) -> Path | None:
    if not content:
        path.unlink(missing_ok=True)
        return None
    # A spreadsheet may have the file open, and on Windows it cannot then be replaced.
    if not path.exists() or path.read_bytes() != content:
        write_bytes(path, content)
    return path


def take_in_sheets(folder: RunFolder, beside: RunFolder | None = None) -> None:
    """Store the new marks of every review's and comparison's sheets, unless the folder may only be read."""
    sheets = Sheet.found_in(folder.path, f"(?:{FIRST_SHEET}|{IMPROVE_SHEET}|{COMPARISON}).*?")
    if sheets and os.access(folder.path, os.W_OK):
        with MarkStore(folder).lock():
            take_in(folder, comparison_lines(folder, beside))


def take_in(
    folder: RunFolder,
    compared: Sequence[MarkedLine],
    cell: Cell | None = None,
    rows: Mapping[int, Row] | None = None,
) -> dict[str, ReviewFiles]:
    """Store the new marks of the reviews' sheets and of some lines of comparisons, and return the reviews.

    They are stored together, as nothing tells which was saved first. `cell` is the one being reviewed, and
    `rows` are its rows, to save reading them again.

    Raises:
        InputError: A cell of a sheet is not understood, or two marks disagree. Nothing has then been stored.
    """
    stored, reviews, lines = {mark.ref for mark in MarkStore(folder).read()}, review_files(folder, cell), []
    for files in reviews.values():
        lines += files.read(stored, rows if files.cell == cell else None)
    _store_lines(folder, [*lines, *compared])
    return reviews


def comparison_lines(
    folder: RunFolder, beside: RunFolder | None = None, but: Sheet | None = None
) -> list[MarkedLine]:
    """Return the lines of the comparisons in a folder that were saved since their marks were stored.

    Reading one needs the other run. That is `beside`, or else is sought by its name next to this folder.
    """
    stored_at = {mark.source: mark.time for mark in MarkStore(folder).read()}
    lines = []
    for sheet in Sheet.found_in(folder.path, rf"{COMPARISON}.+-[0-9a-f]{{6}}"):
        is_saved = any(path.stat().st_mtime > stored_at.get(path.name, 0) for path in sheet.copies)
        if sheet == but or not is_saved:
            continue
        is_marked = any(path.name in stored_at for path in sheet.copies) or any(
            line.mark or line.correction for copy in sheet.read() for line in copy
        )
        if is_marked and (runs := _runs_of(sheet, folder, beside)):
            lines += runs.read_sheet()[0]
    return lines


def _runs_of(sheet: Sheet, b: RunFolder, beside: RunFolder | None) -> Pairing | None:
    near = (each for each in b.path.resolve().parent.iterdir() if safe_name(each.name) in sheet.path.name)
    for path in [*([beside.path] if beside else []), *near]:
        with suppress(InputError):  # It is no run, or no longer one of these rows.
            a = RunFolder.open(path)
            for cells in product(a.manifest.cells, b.manifest.cells):
                if comparison_sheet(a, b, *cells) == sheet:
                    return Pairing(a, b, *cells)
    return None


def _store_lines(folder: RunFolder, lines: Sequence[MarkedLine]) -> None:
    """Store the marks of the lines that have changed since they were last read.

    So an unchanged sheet undoes no later mark. A line that was cleared takes its mark back, and one that was
    deleted does not. A sheet that was saved under another name says nothing new: its marks keep their time.
    """
    earlier = {mark.place: mark for mark in MarkStore(folder).read()}
    times = {(mark.ref, mark.content): mark.time for mark in earlier.values()}
    by_place = defaultdict(list)
    for filled, mark in lines:
        by_place[mark.place].append((filled.place, mark))
    changed = []
    for place, own in by_place.items():
        # A line may have been pasted twice.
        marked = [(where, mark) for where, mark in own if not mark.is_blank]
        if place in earlier and _fullest(marked or own)[-1].content != earlier[place].content:
            changed += marked or own
        elif place not in earlier:
            changed += [(where, replace(m, time=times.get((m.ref, m.content), 0))) for where, m in marked]
    store_marks(folder, changed)


def store_marks(folder: RunFolder, marks: Sequence[tuple[str, Mark]]) -> None:
    """Store marks that have no order among them, each with the words for where it was made.

    Raises:
        InputError: Two of them disagree. Nothing has then been stored.
    """
    if not marks:
        return
    types = {cell.task: cell.types for cell in folder.manifest.cells}
    by_row: dict[tuple[str, str], dict[str, tuple[str, Mark]]] = defaultdict(dict)
    for where, mark in marks:
        if not mark.time:
            by_row[mark.task, mark.key].setdefault(mark.content, (where, mark))
    raise_cell_errors(
        SheetCellError(_NO_ORDER, f"{here} and {there} say different things")
        for own in by_row.values()
        for (here, one), (there, other) in combinations(own.values(), 2)
        if one.contradicts(other, types[one.task])
    )
    store = MarkStore(folder)
    now = max([time.time(), *(mark.time + 1e-3 for mark in store.read())])  # A clock may be set back.
    store.append([replace(mark, time=mark.time or now) for mark in _fullest(marks)])


def _fullest(marks: Sequence[tuple[str, Mark]]) -> list[Mark]:
    """Put corrections last, so that a bare n on a copy does not replace one."""
    return sorted((mark for _, mark in marks), key=lambda mark: bool(mark.outputs))
