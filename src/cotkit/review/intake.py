"""Put marks into the store: those that are new in a folder's sheets, or those that were given at one time."""

import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, combinations
from typing import NamedTuple

from cotkit.errors import InputError
from cotkit.records import Cell, Row, RunFolder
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
from cotkit.review.edits import RefIndex, read_saved_rows
from cotkit.review.marks import review_marks
from cotkit.review.sheets import DOUBTFUL, FilledRow, Sheet, SheetCellError, raise_cell_errors, sheet_row

MarkedLine = tuple[FilledRow, Mark]

_NO_ORDER = "These rows have the same inputs, and so share a mark. Make them agree, or clear one of each two."


class ReviewLines(NamedTuple):
    """The lines of one cell's sheets, each with its mark."""

    sampled: list[MarkedLine]
    doubtful: list[MarkedLine]
    chosen: list[MarkedLine]  # Those that `cotkit improve` asked for.
    stale: list[FilledRow]


class Reviews:
    """The records and sheets of a folder's reviews. Whoever uses them holds the lock of its `MarkStore`."""

    def __init__(self, folder: RunFolder, chosen: Cell | None = None) -> None:
        """`review.csv` belongs to the first cell to be reviewed, which until then is the `chosen` one."""
        self.folder, cells = folder, folder.manifest.cells
        begun = {cell.name: record for cell in cells if (record := review_record(folder, cell))}
        self.records = {cell.name: ReviewRecord(f"{FIRST_SHEET}-{cell.name}") for cell in cells} | begun
        if all(record.name != FIRST_SHEET for record in begun.values()):
            first = chosen or (chosen_cell(folder) if _sheet(folder, FIRST_SHEET).copies else None)
            if first and first.name not in begun:
                self.records[first.name].name = FIRST_SHEET

    def sheet(self, cell: Cell) -> Sheet:
        return _sheet(self.folder, self.records[cell.name].name)

    def improve_sheet(self, cell: Cell) -> Sheet:
        return _sheet(self.folder, self.records[cell.name].name.replace(FIRST_SHEET, IMPROVE_SHEET, 1))

    def doubtful_sheets(self, cell: Cell) -> list[Sheet]:
        return Sheet.found_in(self.folder.path, re.escape(self.records[cell.name].name) + DOUBTFUL)

    def hand_over(self, new: Cell) -> None:
        """Give review.csv and improve.csv to a cell that is about to join. Take in the sheets first."""
        record = ReviewRecord(FIRST_SHEET)
        for cell in self.folder.manifest.cells:
            if (earlier := self.records[cell.name]).name == FIRST_SHEET:
                record.wanted, record.labels, earlier.labels = earlier.wanted, earlier.labels, None
                self._rename(cell, f"{FIRST_SHEET}-{cell.name}")
        save_review_record(self.folder, new, record)

    def _rename(self, cell: Cell, name: str) -> None:
        """The marks move with their sheets, so that to clear one there still takes it back."""
        record, store, chosen = self.records[cell.name], MarkStore(self.folder), self.improve_sheet(cell)
        if self.is_as_written(cell, chosen):
            chosen.path.unlink(missing_ok=True)
        names = {}
        for sheet in (self.sheet(cell), chosen, *self.doubtful_sheets(cell)):
            start = IMPROVE_SHEET if sheet == chosen else FIRST_SHEET
            for path in sheet.copies:
                names[path.name] = name.replace(FIRST_SHEET, start, 1) + path.name[len(start) :]
                if path.with_name(names[path.name]).exists():
                    raise InputError(f"{path} is to be renamed {names[path.name]}. Move that file away.")
        for old, new in names.items():
            (self.folder.path / old).rename(self.folder.path / new)
        record.name = name
        record.written = {names[old]: hashed for old, hashed in record.written.items() if old in names}
        save_review_record(self.folder, cell, record)
        moving = {mark.place: mark for mark in store.read() if mark.source in names}.values()
        moved = [replace(mark, source=names[mark.source]) for mark in moving]
        store.append([*moved, *(replace(mark, right=[], wrong=[], outputs=None) for mark in moving)])

    def is_as_written(self, cell: Cell, sheet: Sheet) -> bool:
        written = self.records[cell.name].written.get(sheet.path.name)
        return all(file_hash(path) == written for path in sheet.copies)

    def take_in(
        self, at_hand: Mapping[str, Mapping[int, Row]] = {}, compared: Sequence[MarkedLine] = ()
    ) -> dict[str, ReviewLines]:
        """Store the new marks of every sheet, with those of the lines of comparisons, as they have no order.

        `at_hand` has rows that were read already, by cell and id.

        Raises:
            InputError: A cell of a sheet is not understood. Nothing has then been stored.
        """
        stored = MarkStore(self.folder).read()
        refs = {mark.ref for mark in stored}
        lines = {
            cell.name: self._read(cell, at_hand.get(cell.name), refs) for cell in self.folder.manifest.cells
        }
        reviewed = (line for each in lines.values() for line in each.sampled + each.doubtful + each.chosen)
        _store_lines(self.folder, [*reviewed, *compared])
        return lines

    def _read(self, cell: Cell, rows: Mapping[int, Row] | None, stored: set[str]) -> ReviewLines:
        record, sheet, chosen = self.records[cell.name], self.sheet(cell), self.improve_sheet(cell)
        saved = [each for each in (chosen, *self.doubtful_sheets(cell)) if not self.is_as_written(cell, each)]
        if not (sheet.copies or saved):
            return ReviewLines([], [], [], [])

        def ever() -> Iterator[tuple[str, Row]]:
            # A sheet that has lost its record may be of any method, and a round's may have been saved over.
            others = (each for each in self.folder.manifest.cells if each.task == cell.task and each != cell)
            for each in [cell] if record.arrivals and not cell.improves else [cell, *others]:
                yield from ((answer_hash(row), row) for row in rows_ever(self.folder, each))

        by_id = self.folder.rows(cell).by_id() if rows is None else rows
        index = RefIndex(by_id, ever, partial(sheet_row, cell=cell, types=cell.types))
        known, stale = read_saved_rows([sheet, *saved], index, stored, allow_edits=True)
        lines, drawn = ReviewLines([], [], [], stale), set(map(key_in, record.drawn))
        copies, is_lost, of_chosen = sheet.copies, has_lost_its_record(cell, record), chosen.copies
        for filled, mark in review_marks(known, cell):
            if filled.file in copies:
                lines.sampled.append((filled, replace(mark, drawn=mark.key in drawn or is_lost)))
            else:
                (lines.chosen if filled.file in of_chosen else lines.doubtful).append((filled, mark))
        return lines


def has_lost_its_record(cell: Cell, record: ReviewRecord) -> bool:
    """Say whether a sheet's lines were drawn, though no draw is recorded. In a round's, they are older."""
    return not (record.arrivals or cell.improves)


def rows_ever(folder: RunFolder, cell: Cell) -> Iterator[Row]:
    """Yield every row that a sheet of the cell may have shown."""
    return chain(folder.rows(cell), folder.removed_rows(cell))


def _store_lines(folder: RunFolder, lines: Sequence[MarkedLine]) -> None:
    """Store the marks of the lines that have changed since they were last read.

    A line that was cleared takes its mark back, and one that was deleted does not. A sheet that was saved
    under another name says nothing new, so its marks keep their time.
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
    """Store marks that have no order among them, each after the words for where it was made.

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


def _sheet(folder: RunFolder, name: str) -> Sheet:
    return Sheet(folder.path / f"{name}.csv")
