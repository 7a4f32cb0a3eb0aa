"""Say by the marks whether new answers are better, and keep the sheet of the rows to mark next."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from heapq import nsmallest
from pathlib import Path
from typing import Any

from cotkit.metrics.lexical import words
from cotkit.metrics.stats import mcnemar, wilson
from cotkit.records import Cell, Row, row_key
from cotkit.records.marks import Marks, MarkStore, marked_answer
from cotkit.records.reviews import answer_hash, hash_in, save_review_record
from cotkit.records.rounds import Round, RoundScores, rounds_of
from cotkit.report import round_sentences
from cotkit.review.intake import Reviews
from cotkit.review.marking import Marking
from cotkit.review.reviewing import write_anew
from cotkit.review.sample import counted_rows
from cotkit.review.sheets import STALE, note_on, sheet_row

Rows = Mapping[int, Row]  # By their ids.


@dataclass(frozen=True)
class Improvement:
    """What one `cotkit improve` has found, and the files that it leaves."""

    cell: Cell
    record: Round
    sheet: Path
    to_mark: int  # The rows that it asks for there.
    program: Path
    notes: list[str]

    def sentences(self) -> list[str]:
        return round_sentences(self.record)

    def to_dict(self) -> dict[str, Any]:
        """Return what `cotkit improve --json` prints."""
        record = self.record
        return {
            "round": record.number,
            "marks": record.marks,
            "adopted": record.adopted,
            **{each.name: getattr(record, each.name) for each in fields(RoundScores)},
            **{name: getattr(self, name) for name in ("sheet", "to_mark", "program", "notes")},
            **{name: getattr(self.cell, name) for name in ("model", "task", "method", "seed")},
        }


def random_checks(original: Marking) -> list[int]:
    """Return the ids of the rows that were marked for being drawn, by the review of a cell or of a round."""
    folder, reviews = original.folder, Reviews(original.folder)
    rounds = (each for each in rounds_of(folder, original.cell) if reviews.records[each.name].drawn)
    markings = (original, *(Marking(folder, each) for each in rounds))
    drawn = (row for each in markings for row in counted_rows(each.judged(each.sample(reviews))))
    return sorted({each.row["id"] for each in drawn})


def round_scores(marks: Marks, checks: Sequence[int], before: Rows, after: Rows) -> RoundScores:
    if not checks:
        return RoundScores()
    figures: dict[str, Any] = {}
    for name, rows in (("before", before), ("after", after)):
        verdicts = [_verdict(marks, rows[at]) for at in checks]
        right, unknown = verdicts.count(True), verdicts.count(None)
        figures |= {
            name: sum(_credit(marks, rows[at]) for at in checks) / len(checks),
            f"{name}_low": wilson(right, len(checks)).low,
            f"{name}_high": wilson(right + unknown, len(checks)).high,
        }
    return RoundScores(checked=len(checks), unknown=unknown, **figures)


def is_worse(marks: Marks, ids: Sequence[int], new: Rows, *, original: Rows, latest: Rows) -> bool:
    """Say whether new answers trail the run's own at all, or the latest round's significantly.

    Two rounds differ on few of the same checks, so by chance alone a better round would often trail.
    """
    gains = [_credit(marks, new[at]) - _credit(marks, latest.get(at, original[at])) for at in ids]
    return (
        sum(_credit(marks, new[at]) - _credit(marks, original[at]) for at in ids) < 0
        or mcnemar(gains.count(1), gains.count(-1), max(len(ids), 1)).verdict == "worse"
    )


def _verdict(marks: Marks, row: Row) -> bool | None:
    answer = marked_answer(row, marks.types)
    return marks.verdict(row_key(row), answer) if answer else False


def _credit(marks: Marks, row: Row) -> float:
    """Return how right an answer is taken to be, for the best guess within the interval.

    Free text that was confirmed in other words must share half of them. After a bare n, it is an even chance.
    """
    if (verdict := _verdict(marks, row)) is not None:
        return verdict
    if not (known := marks.answered_by(row_key(row))) or not known.outputs:
        return 0.5
    answer = marked_answer(row, marks.types)
    return all(_share_half_their_words(answer.get(name), right) for name, right in known.outputs.items())


def _share_half_their_words(*values: object) -> bool:
    ours, theirs = ({*words(str(each))} if each is not None else set() for each in values)
    return 4 * len(ours & theirs) >= len(ours) + len(theirs)


def least_sure(rows: Rows, marks: Marks, count: int, skip: Collection[int] = ()) -> list[Row]:
    """Return the rows of least confidence whose right answer is not known: of copies, the first."""
    distinct = {row_key(row): row for row in reversed(list(rows.values())) if row["status"] != "failed"}
    keys = (key for key, row in distinct.items() if row["id"] not in skip and not marks.answered_by(key))
    return [
        distinct[key] for key in nsmallest(count, keys, lambda key: (distinct[key].get("confidence", 0), key))
    ]


def write_improve_sheet(marking: Marking, ids: Sequence[int]) -> tuple[Path, list[str]]:
    """List some rows of a round, and return the sheet and notes on it. A saved one is only added to."""
    folder, cell, rows = marking.folder, marking.cell, [marking.rows[at] for at in ids]
    with MarkStore(folder).lock():
        reviews = Reviews(folder, cell)
        sheet, lines = reviews.improve_sheet(cell), reviews.take_in({cell.name: marking.rows})[cell.name]
        if reviews.is_as_written(cell, sheet):
            write_anew(reviews, cell, sheet, rows, like=next(iter(marking.rows.values())))
            save_review_record(folder, cell, reviews.records[cell.name])
        else:
            present = {hash_in(filled.ref) for filled, _ in lines.chosen}
            sheet.add(
                [sheet_row(row, cell, cell.types).line() for row in rows if answer_hash(row) not in present]
            )
    others = [each.name for each in folder.manifest.cells if each != cell]
    return sheet.path, [*sheet.unread_notes(others), *note_on(lines.stale, STALE)]
