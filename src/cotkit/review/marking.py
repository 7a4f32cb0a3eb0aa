"""Draw rows of a cell and mark them by their ids, as Python and the terminal do."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import takewhile

from cotkit.errors import InputError
from cotkit.files import digest, read_json
from cotkit.records import Cell, Row, RowLog, RunFolder, row_key
from cotkit.records.marks import Marks, MarkStore, marked_answer, read_marks, tasks_like
from cotkit.records.reviews import key_in, save_review_record
from cotkit.records.rounds import read_round
from cotkit.review.intake import ReviewLines, Reviews, has_lost_its_record, store_marks
from cotkit.review.marks import blank_mark, given_verdict, with_verdict
from cotkit.review.sample import DrawnRow, RowsToJudge, Sample, marked_before_drawing, to_ask
from cotkit.review.sheets import SheetCellError, raise_cell_errors

_BULKY = ("thought", "reply", "traces")
_GIVEN_DEMOS = "demos_digest"  # The setting of a cell whose demos are the user's.
_PYTHON = "python"
_NO_CHANCE = 5  # So many rows that are picked by hand are seldom all in the sample.


class Marking:
    """A cell's rows as they are now. Its methods keep other commands out of the marks while they work."""

    def __init__(self, folder: RunFolder, cell: Cell) -> None:
        self.folder, self.cell = folder, cell
        self.rows = latest_rows(folder.rows(cell))
        tasks = tasks_like(folder, cell)
        # Which marks became demos depends on what they said, so a cell that they taught needs a fresh sample.
        self.sharing = {cell.name} | {
            each.name
            for each in folder.manifest.cells
            if each.task in tasks and each.settings.get(_GIVEN_DEMOS) == cell.settings.get(_GIVEN_DEMOS)
            if not (each.improves or cell.improves)
        }

    @cached_property
    def to_judge(self) -> RowsToJudge:
        """A round is judged on the rows that had no mark, be that one that it has yet to learn from."""
        left_out = taught_inputs(self.folder, self.cell)
        if self.cell.improves:
            left_out |= marked_before_drawing(self.marks(), Reviews(self.folder).records[self.cell.name])
        return RowsToJudge(self.rows.values(), self.cell.types, left_out)

    @property
    def drawn_keys(self) -> set[str]:
        """Those of the rows in its random sample, marked or not."""
        return set(map(key_in, self.sample(Reviews(self.folder)).record.drawn))

    @property
    def asked_keys(self) -> set[str]:
        """Those of the rows that were drawn, or were given to `hand_out`."""
        return self.drawn_keys.union(Reviews(self.folder).records[self.cell.name].chosen)

    def hand_out(self, rows: Iterable[Row]) -> None:
        """Record that the user is asked to mark some rows that were not drawn."""
        with MarkStore(self.folder).lock():
            record = Reviews(self.folder, self.cell).records[self.cell.name]
            record.chosen = list(dict.fromkeys([*record.chosen, *map(row_key, rows)]))
            save_review_record(self.folder, self.cell, record)

    def marks(self) -> Marks:
        return read_marks(self.folder, self.cell)

    def draw(self, rows: int | None = None, seed: int | None = None, *, in_all: bool = False) -> list[int]:
        """Bring the random sample up to `rows`, and return the ids of those that need a mark.

        Unless that is its size `in_all`, no more than `rows` are returned, and if none needs a mark, as many
        again are drawn.
        """
        with MarkStore(self.folder).lock():
            sample = self._sample_after_sheets()
            sample.draw(rows, seed)
            if rows and not in_all and not to_ask(self.judged(sample)):
                sample.draw(len(sample.drawn) + rows)
            sample.record.handed_out = True
            save_review_record(self.folder, self.cell, sample.record)
            return [each.row["id"] for each in to_ask(self.judged(sample))][: None if in_all else rows]

    def mark(
        self,
        given: Mapping[int, object],
        *,
        names: Mapping[int, str] | None = None,
        unasked: Mapping[int, Row] | None = None,
    ) -> None:
        """Store a `Judgement` or the right values for each id, after the marks that wait in sheets.

        Args:
            names: What an error is to call the rows.
            unasked: Rows that are not in the log, by ids that are not in it either.

        Raises:
            InputError: A value is not understood, or copies disagree. None of these is then stored.
        """
        rows = {row_id: self.rows.get(row_id) or (unasked or {}).get(row_id) for row_id in given}
        places = {row_id: (names or {}).get(row_id) or f"row {row_id + 1}" for row_id in given}
        if unknown := [places[row_id] for row_id, row in rows.items() if row is None]:
            raise InputError(f"{self.folder.path} has no {unknown[0]}. Mark the rows that the run has.")
        with MarkStore(self.folder).lock():
            sample = self._sample_after_sheets()
        known = [(places[row_id], row, given[row_id]) for row_id, row in rows.items() if row]
        self.store(known, _PYTHON, drawn=self._for_being_drawn({row_key(row) for _, row, _ in known}, sample))

    def _for_being_drawn(self, keys: set[str], sample: Sample) -> set[str]:
        """Return those of a call's rows that were not picked by hand, as such picks hit the sample too.

        They are all of them, if the sample was handed out and has them all. A call of a few rows goes with
        those just before it. Otherwise they are the sample's next rows, if enough of those are there.
        """
        earlier = [mark.key for mark in MarkStore(self.folder).read() if mark.source == _PYTHON]
        latest = list(dict.fromkeys([*keys, *reversed(earlier)]))[: max(len(keys), _NO_CHANCE)]
        if sample.record.handed_out and set(map(key_in, sample.drawn)).issuperset(latest):
            return keys
        waiting = (key_in(each.name) for each in to_ask(self.judged(sample)))
        leading = set(takewhile(keys.__contains__, waiting))
        return leading if len(leading) >= _NO_CHANCE else set()

    def store(self, given: Sequence[tuple[str, Row, object]], source: str, *, drawn: Container[str]) -> None:
        """Store what was given for some rows, each after its name.

        `drawn` has the keys of those that are marked because they were drawn at random.
        """
        types, marks, found, errors = self.cell.types, self.marks(), [], []
        for place, row, value in given:
            mark, answer = blank_mark(row, self.cell, types, source), marked_answer(row, types)
            best = (earlier.outputs or {}) if (earlier := marks.answered_by(mark.key)) else {}
            corrected = {name: each for name, each in best.items() if (name, each) not in answer.items()}
            # A check stays one when it is marked again.
            mark = replace(mark, drawn=mark.key in drawn or marks.was_drawn(mark.key, self.sharing))
            try:
                verdict = given_verdict(value, row, types, place, corrected)
                found.append((place, with_verdict(mark, row, verdict, types)))
            except SheetCellError as fault:
                errors.append(fault)
        raise_cell_errors(errors)
        with MarkStore(self.folder).lock():
            store_marks(self.folder, found)

    def take_back(self, row: Row, source: str) -> None:
        """Undo what was stored of a row from a source. Its other marks count again."""
        with MarkStore(self.folder).lock():
            store_marks(self.folder, [("", blank_mark(row, self.cell, self.cell.types, source))])

    def sample(self, reviews: Reviews, lines: ReviewLines | None = None) -> Sample:
        """Return the cell's sample. Another method's serves too, so that no row is checked for each anew."""
        record = reviews.records[self.cell.name]
        for name, other in reviews.records.items():
            known = len(record.drawn)
            has_more = any(each in self.to_judge.answered for each in other.drawn[known:])
            if name in self.sharing and has_more and other.drawn[:known] == record.drawn:
                if not known:
                    record.seed, record.wanted, record.size = other.seed, other.wanted, other.size
                record.arrivals, record.drawn = other.arrivals, other.drawn
        sample = Sample(self.to_judge, record)
        if lines and lines.sampled and has_lost_its_record(self.cell, record):
            sample.recover(list({filled.ref: mark.key for filled, mark in lines.sampled}.values()))
        return sample

    def judged(self, sample: Sample) -> list[DrawnRow]:
        return sample.judged(self.marks(), self.sharing)

    def _sample_after_sheets(self) -> Sample:
        reviews = Reviews(self.folder, self.cell)
        return self.sample(reviews, reviews.take_in({self.cell.name: self.rows})[self.cell.name])


def latest_rows(log: RowLog) -> dict[int, Row]:
    """Return a log's rows by their ids and in that order, without the replies."""
    rows = {}
    for row in log:
        for name in _BULKY:
            row.pop(name, None)  # type: ignore[misc]
        rows[row["id"]] = row
    return dict(sorted(rows.items()))


def taught_inputs(folder: RunFolder, cell: Cell) -> set[str]:
    """Return the digest of the inputs of each demo that the user gave a cell, or mark that taught it."""
    if cell.improves:
        return set(read_round(folder, cell).taught)
    if _GIVEN_DEMOS not in cell.settings:
        return set()
    demos = read_json(folder.program(cell), "a saved program").get("demos", ())
    return {digest({name: demo.get(name) for name in cell.inputs or ["question"]}) for demo in demos}
