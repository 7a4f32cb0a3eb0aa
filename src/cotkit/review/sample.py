"""The random sample of a cell's rows: how it follows a file that changes, and which of its rows are checks.

Rows are drawn, and not texts, so a text with many copies is drawn as often as it deserves. It is asked once.
Rows that are added later are a further "arrival", with a sample of their own.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cotkit.errors import InputError
from cotkit.files import digest, read_json
from cotkit.records import Cell, OutputTypes, Row, RowLog, RunFolder, row_inputs, row_key, row_outputs
from cotkit.records.marks import Marks, marked_answer
from cotkit.records.reviews import Findings, ReviewRecord, answer_hash, key_in, row_names
from cotkit.records.rounds import read_round
from cotkit.review.estimate import Bools, Ints, Population, ThresholdSearch

GIVEN_DEMOS = "demos_digest"  # The setting of a cell whose demos are the user's.
_BULKY = ("thought", "reply", "traces")
_UNLIKELY = 0.001  # Below this chance, a sample did not miss the last rows by luck.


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
    if GIVEN_DEMOS not in cell.settings:
        return set()
    demos = read_json(folder.program(cell), "a saved program").get("demos", ())
    return {digest({name: demo.get(name) for name in cell.inputs or ["question"]}) for demo in demos}


class RowsToJudge:
    """The rows that a cell is judged on: all but those whose inputs `taught` it, and so their copies too."""

    def __init__(self, rows: Iterable[Row], types: OutputTypes, taught: Collection[str] = ()) -> None:
        self.types = types
        self.rows = [row for row in rows if not taught or digest(row_inputs(row)) not in taught]

    @cached_property
    def answered(self) -> dict[str, Row]:
        """Those that have an answer, by their names."""
        answered = [row for row in self.rows if row_outputs(row, self.types).read]
        return dict(zip(row_names(map(row_key, answered)), answered, strict=True))


def marked_before_drawing(marks: Marks, record: ReviewRecord) -> set[str]:
    """Return the digest of the inputs of each row that had a mark before the review could draw it.

    A mark that came later leaves its row in, or the sample would no longer be one of the rows that are left.
    """
    arrived = {key_in(name) for names in record.arrivals for name in names}
    return {digest(marks.history(key)[0].inputs) for key in marks if key not in arrived}


class DrawnRow(NamedTuple):
    name: str
    row: Row
    arrival: int
    right: bool | None  # By the marks.
    is_own: bool  # It was marked because it was drawn, though perhaps when it had another answer.
    is_reopened: bool  # It or a copy was so marked, but the mark does not judge its present answer.


class Sample:
    """A cell's rows, and the record of those that were drawn. Drawing changes the record."""

    def __init__(self, rows: RowsToJudge, record: ReviewRecord) -> None:
        self._rows, self._answered, self.record = rows, rows.answered, record

    @property
    def drawn(self) -> list[str]:
        return [name for name in self.record.drawn if name in self._answered]

    def draw(self, size: int | None = None, seed: int | None = None) -> bool:
        """Give new rows their checks, and bring the sample up to `size`. Say whether it has grown.

        The size and the seed are remembered, and a sample never shrinks.
        """
        record, names, drawn = self.record, list(self._answered), self.drawn
        if not names:
            raise InputError("There is nothing to check: the run has no answer but to rows that taught it.")
        if size is not None and size < 1:
            raise InputError(f"Cannot draw {size} rows. Ask for 1 or more.")
        record.seed = record.seed if seed is None else seed
        record.size = max(size or record.size, record.size if record.drawn else 0)
        rng = np.random.default_rng(int(digest([record.seed, names]), 16))
        new = []
        if late := [name for name in names if name not in self._arrivals]:
            # They get the share of checks that the others have, but no more than a whole review would take.
            due = min(math.ceil(len(late) * len(drawn) / max(1, len(names) - len(late))), record.size)
            new = [late[at] for at in Population(self._confidences(late)).draw(due, rng)] if due else []
            self._arrivals |= dict.fromkeys(late, len(record.arrivals))
            record.arrivals = [*record.arrivals, late]
        if len(drawn) + len(new) < record.size:
            taken = [self._places[name] for name in (*drawn, *new)]
            new += [names[at] for at in self._population.draw(record.size, rng, taken)]
        record.drawn = [*record.drawn, *new]
        return bool(new)

    def recover(self, keys: Sequence[str]) -> None:
        """Rebuild a lost record from the rows of its sheet.

        If those stop well short of the run's last rows, the last ones are taken to have been added since.
        """
        names, drawn = list(self._answered), [name for name in row_names(keys) if name in self._answered]
        end = max((self._places[name] + 1 for name in drawn), default=len(names))
        self.record.drawn = drawn
        self.record.arrivals = [names[:end] if (end / len(names)) ** len(drawn) < _UNLIKELY else names]

    def came_together(self, ids: Collection[int]) -> bool:
        """Say whether some rows all had the same chance to be drawn."""
        names = {row["id"]: name for name, row in self._answered.items()}
        arrivals = {self._arrivals.get(names.get(row_id, "")) for row_id in ids}
        return len(arrivals) == 1 and None not in arrivals

    def judged(self, marks: Marks, cells: Container[str]) -> list[DrawnRow]:
        """Return the drawn rows in their order. `cells` names those that share this sample."""
        found, seen = [], set()
        for name in self.drawn:
            key, row = key_in(name), self._answered[name]
            right = marks.verdict(key, marked_answer(row, self._rows.types))
            was_asked = marks.was_drawn(key, cells)
            is_own, is_reopened = was_asked and key not in seen, was_asked and right is None
            found.append(DrawnRow(name, row, self._arrivals[name], right, is_own, is_reopened))
            seen.add(key)
        return found

    def findings(self, drawn: Sequence[DrawnRow], unseen: Container[str] = ()) -> Findings:
        """Say what the marks show. `unseen` has the `answer_hash` of those that no one has been shown yet.

        A blank row is taken to be like the rest, but a reopened row is not, as it is mostly wrong answers
        that change. The interval allows for either mark there.
        """
        population, wanted = self._population, self.record.wanted
        thresholds, counted = ThresholdSearch(population, wanted), counted_rows(drawn)
        checks = [each for each in counted if not each.is_reopened]
        found = Findings(
            checked=len(checks),
            wanted=wanted,
            right=sum(each.right is True for each in checks),
            blank=len(drawn) - len(checks),
            fresh_checks=sum(each.arrival > 0 for each in to_ask(drawn)),
            rows=len(self._rows.rows),
            unanswered=population.unanswered,
            has_confidence=len(thresholds.levels) > 0,
        )
        if not checks:
            return found
        places, at_worst = self._as_marks(counted, unknown=False)
        worst = population.accuracy(places, at_worst)
        best = population.accuracy(*self._as_marks(counted, unknown=True))
        threshold = thresholds.lowest(places, at_worst)
        blanks = [
            each
            for each in drawn
            if each.right is None and not each.is_reopened and answer_hash(each.row) not in unseen
        ]
        # The forecast takes new rows to be like the others, which only their own checks can show.
        more = None if threshold else thresholds.more_checks(places, at_worst)
        with_blanks = self._as_marks([*counted, *blanks], unknown=False)
        return replace(
            found,
            accuracy=(worst.value + best.value) / 2,
            low=worst.low,
            high=best.high,
            threshold=threshold.confidence if threshold else None,
            covered=threshold.rows if threshold else None,
            more_checks=more and max(more, found.fresh_checks),
            if_blanks_wrong=population.accuracy(*with_blanks).value if blanks else None,
        )

    def _as_marks(self, drawn: Sequence[DrawnRow], *, unknown: bool) -> tuple[Ints, Bools]:
        right = [unknown if each.right is None else each.right for each in drawn]
        return np.array([self._places[each.name] for each in drawn]), np.array(right)

    def _confidences(self, names: Iterable[str]) -> list[float | None]:
        return [self._answered[name].get("confidence") for name in names]

    @cached_property
    def _arrivals(self) -> dict[str, int]:
        return {name: number for number, group in enumerate(self.record.arrivals) for name in group}

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self._answered)}

    @cached_property
    def _population(self) -> Population:
        arrivals = [self._arrivals[name] for name in self._answered]
        return Population(self._confidences(self._answered), arrivals, len(self._rows.rows) - len(arrivals))


def to_ask(drawn: Sequence[DrawnRow]) -> list[DrawnRow]:
    """Return the rows that need a mark: of copies with one answer, the first."""
    first: dict[str, DrawnRow] = {}
    for each in drawn:
        if each.right is None:
            first.setdefault(key_in(each.name) + answer_hash(each.row), each)
    return list(first.values())


def counted_rows(drawn: Sequence[DrawnRow]) -> list[DrawnRow]:
    """Return the rows that speak for the others. Each arrival's rows are a sample of their own."""
    by_arrival = defaultdict(list)
    for each in drawn:
        by_arrival[each.arrival].append(each)
    counted = []
    for rows in by_arrival.values():
        marked = [each.right is not None or each.is_reopened for each in rows]
        end = reach(marked, [each.is_own for each in rows])
        counted += [each for each, is_marked in zip(rows[:end], marked, strict=False) if is_marked]
    return counted


def reach(marked: Sequence[bool], own: Sequence[bool]) -> int:
    """Return how far a person has worked through some random rows, which is up to their last `own` mark.

    A later row has a mark only because it is a common text or was picked by hand, so it is no fair sample.

    >>> reach([True, True, False, True], [True, False, False, False]), reach([True, False], [False, False])
    (1, 0)
    """
    if all(marked):
        return len(marked)
    return max((at + 1 for at, is_own in enumerate(own) if is_own), default=0)
