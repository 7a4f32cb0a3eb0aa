"""A cell's rows with their marks and their sample, to draw and mark them from Python or the terminal."""

from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from heapq import nsmallest
from itertools import takewhile
from typing import NamedTuple

from cotkit.records import Cell, Row, RunFolder, row_key
from cotkit.records.marks import Mark, Marks, MarkStore, marked_answer, read_marks, tasks_like
from cotkit.records.reviews import FIRST_SHEET, ReviewRecord, key_in, review_record
from cotkit.review.intake import ReviewFiles, comparison_lines, review_files, store_marks, take_in
from cotkit.review.parsing import blank_mark, given_verdict, with_verdict
from cotkit.review.sample import (
    GIVEN_DEMOS,
    DrawnRow,
    RowsToJudge,
    Sample,
    counted_rows,
    latest_rows,
    marked_before_drawing,
    taught_inputs,
    to_ask,
)
from cotkit.review.sheets import read_each

_PYTHON = "python"
_NO_CHANCE = 5  # So many rows that are picked by hand are seldom all in the sample.


class GivenMark(NamedTuple):
    place: str  # What an error calls the row.
    row: Row
    value: object  # As `given_verdict` takes it.


class Marking:
    """A cell's rows as they are now. Its methods keep other commands out of the marks while they work."""

    def __init__(self, folder: RunFolder, cell: Cell, rows: dict[int, Row] | None = None) -> None:
        self.folder, self.cell = folder, cell
        self.rows = rows or latest_rows(folder.rows(cell))
        tasks = tasks_like(folder, cell)
        # Which marks became demos depends on what they said, so a cell that they taught needs a fresh sample.
        self._sharing = {cell.name} | {
            each.name
            for each in folder.manifest.cells
            if each.task in tasks and each.settings.get(GIVEN_DEMOS) == cell.settings.get(GIVEN_DEMOS)
            if not (each.improves or cell.improves)
        }

    @cached_property
    def to_judge(self) -> RowsToJudge:
        """A round is judged on the rows that had no mark, not even one that it has yet to learn from."""
        left_out = taught_inputs(self.folder, self.cell)
        if self.cell.improves:
            left_out |= marked_before_drawing(self.marks(), self._record())
        return RowsToJudge(self.rows.values(), self.cell.types, left_out)

    def marks(self) -> Marks:
        return read_marks(self.folder, self.cell)

    def asked_keys(self) -> set[str]:
        """Return the keys of the rows that were drawn, or were given to `hand_out`."""
        record = self.sample().record
        return {*map(key_in, record.drawn), *record.chosen}

    def hand_out(self, rows: Iterable[Row]) -> None:
        """Record that the user is asked to mark some rows that were not drawn."""
        with MarkStore(self.folder).lock():
            files = review_files(self.folder, self.cell)[self.cell.name]
            files.record.chosen = list(dict.fromkeys([*files.record.chosen, *map(row_key, rows)]))
            files.save()

    @contextmanager
    def after_sheets(self, *, comparisons: bool = False) -> Iterator[ReviewFiles]:
        """Lock the marks, take in the sheets of the folder's reviews, and yield this cell's files."""
        with MarkStore(self.folder).lock():
            compared = comparison_lines(self.folder) if comparisons else []
            yield take_in(self.folder, compared, self.cell, self.rows)[self.cell.name]

    def draw(self, rows: int | None = None, seed: int | None = None, *, in_all: bool = False) -> list[int]:
        """Bring the random sample up to `rows`, and return the ids of those that need a mark.

        Without `in_all`, at most `rows` are returned, and if none needs a mark, as many again are drawn.
        """
        with self.after_sheets() as files:
            sample = self.sample(files)
            sample.draw(rows, seed)
            if rows and not in_all and not to_ask(self.judged(sample)):
                sample.draw(len(sample.drawn) + rows)
            files.record.handed_out = True
            files.save()
            return [each.row["id"] for each in to_ask(self.judged(sample))][: None if in_all else rows]

    def mark(self, given: Sequence[GivenMark]) -> None:
        """Store marks from Python. They count as later than those that wait in sheets."""
        with self.after_sheets() as files:
            sample = self.sample(files)
        self.store(given, _PYTHON, drawn=self._not_picked({row_key(each.row) for each in given}, sample))

    def _not_picked(self, keys: set[str], sample: Sample) -> set[str]:
        """Return those of one call's rows that are marked because they were drawn, and not picked by hand.

        Picked rows hit the sample too, but would bias it. So all the rows count only if the sample was handed
        out and has them all; a call of a few rows is judged together with the calls just before it. Otherwise
        only the sample's next rows count, and only if the call has enough of them.
        """
        earlier = [mark.key for mark in MarkStore(self.folder).read() if mark.source == _PYTHON]
        latest = list(dict.fromkeys([*keys, *reversed(earlier)]))[: max(len(keys), _NO_CHANCE)]
        if sample.record.handed_out and set(map(key_in, sample.drawn)).issuperset(latest):
            return keys
        waiting = (key_in(each.name) for each in to_ask(self.judged(sample)))
        leading = set(takewhile(keys.__contains__, waiting))
        return leading if len(leading) >= _NO_CHANCE else set()

    def store(self, given: Sequence[GivenMark], source: str, *, drawn: Container[str]) -> None:
        """Store some marks. `drawn` has the keys of the rows that are marked because they were drawn.

        Raises:
            InputError: A value is not understood, or copies disagree. None of the marks is then stored.
        """
        types, marks = self.cell.types, self.marks()

        def read(place: str, row: Row, value: object) -> tuple[str, Mark]:
            mark, answer = blank_mark(row, self.cell, types, source), marked_answer(row, types)
            best = (earlier.outputs or {}) if (earlier := marks.answered_by(mark.key)) else {}
            corrected = {name: each for name, each in best.items() if (name, each) not in answer.items()}
            # A random check stays one when it is marked again.
            mark = replace(mark, drawn=mark.key in drawn or marks.was_drawn(mark.key, self._sharing))
            return place, with_verdict(mark, row, given_verdict(value, row, types, place, corrected), types)

        found = read_each(read, given)
        with MarkStore(self.folder).lock():
            store_marks(self.folder, found)

    def take_back(self, row: Row, source: str) -> None:
        """Undo what was stored of a row from a source. Its other marks count again."""
        with MarkStore(self.folder).lock():
            store_marks(self.folder, [("", blank_mark(row, self.cell, self.cell.types, source))])

    def sample(self, files: ReviewFiles | None = None) -> Sample:
        """Return the cell's sample. The methods of a task share one, so that no row is checked for each."""
        record = files.record if files else self._record()
        for cell in self.folder.manifest.cells:
            if cell.name in self._sharing - {self.cell.name} and (other := review_record(self.folder, cell)):
                known = len(record.drawn)
                has_more = any(each in self.to_judge.answered for each in other.drawn[known:])
                if has_more and other.drawn[:known] == record.drawn:
                    if not known:
                        record.seed, record.wanted, record.size = other.seed, other.wanted, other.size
                    record.arrivals, record.drawn = other.arrivals, other.drawn
        sample = Sample(self.to_judge, record)
        if files and files.sampled and files.has_lost_its_record:
            sample.recover(list({filled.ref: mark.key for filled, mark in files.sampled}.values()))
        return sample

    def judged(self, sample: Sample) -> list[DrawnRow]:
        return sample.judged(self.marks(), self._sharing)

    def checked_ids(self, sample: Sample) -> list[int]:
        """Return the ids of the drawn rows whose marks speak for the other rows."""
        return [each.row["id"] for each in counted_rows(self.judged(sample))]

    def _record(self) -> ReviewRecord:
        return review_record(self.folder, self.cell) or ReviewRecord(FIRST_SHEET)


def least_sure(rows: Mapping[int, Row], marks: Marks, count: int, skip: Collection[int] = ()) -> list[Row]:
    """Return the rows of least confidence whose right answer is not known: of copies, the first."""
    distinct = {row_key(row): row for row in reversed(list(rows.values())) if row["status"] != "failed"}
    keys = (key for key, row in distinct.items() if row["id"] not in skip and not marks.answered_by(key))
    least = nsmallest(count, keys, lambda key: (distinct[key].get("confidence", 0), key))
    return [distinct[key] for key in least]
