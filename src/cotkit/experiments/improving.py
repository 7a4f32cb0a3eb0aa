"""`improve`: learn from a run's marks, and record the new answers as a round.

A round is a cell of its own, made from the original cell and all the marks so far. Its answer to a marked row
comes from a program that did not learn from that mark, so no score of its rows is flattered.
"""

import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Protocol

from cotkit.errors import InputError
from cotkit.experiments import demo_rounds, label_rounds
from cotkit.experiments.answering import Answerer
from cotkit.experiments.connections import Connections
from cotkit.experiments.job import Job
from cotkit.experiments.progress import Progress
from cotkit.experiments.reviewing import report_and_log, update_answers
from cotkit.experiments.spec import ModelEntry
from cotkit.experiments.stored_jobs import remember_model
from cotkit.files import digest, write_bytes
from cotkit.metrics.meaning import words
from cotkit.metrics.stats import mcnemar, wilson
from cotkit.models import Cost
from cotkit.programs import load
from cotkit.records import Cell, Row, RunFolder, row_key
from cotkit.records.marks import Marks, MarkStore, marked_answer
from cotkit.records.reviews import hash_in, review_record
from cotkit.records.rounds import (
    Round,
    RoundScores,
    improved_cell,
    latest_round,
    read_round,
    rounds_of,
    save_round,
)
from cotkit.report import display, round_sentences
from cotkit.review.cell_option import chosen_cell
from cotkit.review.intake import hand_over, take_in_sheets
from cotkit.review.marking import Marking
from cotkit.review.parsing import is_right
from cotkit.review.sample import latest_rows, taught_inputs
from cotkit.review.sheets import STALE, note_on

_Rows = Mapping[int, Row]  # By their ids.

_MARKS_TO_A_FIT = 5  # In the terminal. A fit takes seconds on a large table.


class Learner(Protocol):
    """Learns from the marks on one cell. `held_out` comes first, and `save` only if those answers will do."""

    def completed(self, marks: Marks) -> Marks:
        """Return the marks with whatever else follows from them."""

    def held_out(self, marks: Marks, new: Cell) -> _Rows:
        """Learn, and return each marked row by its id, answered without its own mark."""

    def save(self, marks: Marks, new: Cell) -> None:
        """Write the program that has learned, and its answer to every row."""

    def rows_to_mark(self, marks: Marks, count: int, skip: Collection[int] = ()) -> list[Row]:
        """Return the rows that would teach most, the best first, each with today's best guess."""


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


def improve(
    path: Path,
    *,
    cell: str | None,
    rows: int,
    model: ModelEntry | None,
    interactive: bool = False,
    progress: Progress | None = None,
    show: Callable[[Improvement], None],
) -> Cell:
    """Add a round unless the marks are those of the last, and list `rows` to mark next. Return its cell.

    `show` is given the outcome as soon as it is known, as MLflow takes seconds to open.
    """
    progress = progress or Progress()
    _check_count(rows)
    opened = RunFolder.open(path)
    with (
        RunFolder.writing(path, opened.manifest.name) as folder,
        Connections(folder.precisions()) as connections,
    ):
        take_in_sheets(folder)
        original = Marking(folder, improved_cell(folder, chosen_cell(folder, cell)))
        learner = _learner(original, progress, connections, model)
        if interactive:
            _mark_interactively(original, learner, rows)
        marks = learner.completed(original.marks())
        notes = list(_notes_on(marks, folder))
        latest = latest_round(folder, original.cell)
        if latest.settings.get("marks_digest") == _marks_digest(marks):
            notes.append("There are no new marks, so there is no new round.")
        else:
            latest = _add_round(original, learner, marks)
        marking = Marking(folder, latest)
        ids = [row["id"] for row in learner.rows_to_mark(marks, rows) if row["id"] in marking.rows]
        sheet, of_the_sheet = _write_sheet(marking, ids)
        record, program = read_round(folder, latest), folder.program(latest)
        show(Improvement(latest, record, sheet, len(ids), program, [*notes, *of_the_sheet]))
        update_answers(folder, progress, follow=latest, take_in=False)
    report_and_log(folder, progress)
    return latest


def rows_to_improve(marking: Marking, count: int, progress: Progress) -> list[int]:
    """Return the ids of the rows that would teach most, and record that they are asked for."""
    _check_count(count)
    folder, cell = marking.folder, marking.cell
    original = Marking(folder, improved_cell(folder, cell)) if cell.improves else marking
    learner = _learner(original, progress, Connections(), None)
    marking.hand_out(rows := learner.rows_to_mark(learner.completed(marking.marks()), count))
    return [row["id"] for row in rows]


def carry_on(folder: RunFolder, cell: Cell, job: Job, answerer: Answerer) -> None:
    """After a cell has answered new rows, answer them in its rounds too.

    For labels that takes no request. For other tasks, the last adopted round asks each new row again.
    """
    remember_model(folder, cell, job)
    if not (rounds := rounds_of(folder, cell)):
        return
    adopted = [each for each in rounds if read_round(folder, each).adopted]
    labels, source = label_rounds.labels_of(folder, cell), cell
    for each in rounds:
        source = each if each in adopted else source
        if each != source:
            _copy_answers(folder, source, each)
        elif labels:
            label_rounds.carry_on(folder, cell, each, labels)
        elif each == adopted[-1]:
            program = load(folder.program(each))
            answerer.fill(folder.rows(each), program, job.scored, f"{each.task}, {each.method}")
    answerer.progress.say(f"What cotkit improve has learned is kept: {rounds[-1].method} has every row too.")


def _learner(
    original: Marking, progress: Progress, connections: Connections, model: ModelEntry | None
) -> Learner:
    if labels := label_rounds.labels_of(original.folder, original.cell):
        return label_rounds.LabelLearner(original, labels, progress)
    return demo_rounds.DemoLearner(original, connections, model, progress)


def _check_count(rows: int) -> None:
    if rows < 1:
        raise InputError(f"Cannot choose {rows} rows. Ask for 1 or more.")


def _notes_on(marks: Marks, folder: RunFolder) -> Iterator[str]:
    known = sum(marks.answered_by(key) is not None for key in marks)
    if not known:
        raise InputError(
            f"{folder.path} has no mark that gives a right answer, so there is nothing to learn from. Run "
            f"cotkit review {folder.path}, and mark its rows: y, or the right answer under 'correction'."
        )
    if bare := len(marks) - known:
        yield f"Marked wrong with no right answer, which would teach more: {display.counted(bare, 'row')}."


def _marks_digest(marks: Marks) -> str:
    return digest({key: sorted(mark.content for mark in marks.standing(key)) for key in marks})


def _add_round(original: Marking, learner: Learner, marks: Marks) -> Cell:
    folder, cell = original.folder, original.cell
    latest, number = latest_round(folder, cell), len(rounds_of(folder, cell)) + 1
    own = {"improves": cell.name, "round": number, "marks_digest": _marks_digest(marks)}
    new = replace(
        cell, method=f"{cell.method}-round-{number}", settings=cell.settings | own, pool=None, auto=None
    )

    held_out = learner.held_out(marks, new)
    checks = [at for at in _random_checks(original) if at in held_out]
    earlier = latest_rows(folder.rows(latest)) if latest.improves else original.rows
    # Rows that the user chose cannot give an accuracy, but with no random ones they can show harm.
    judged = checks or [row["id"] for row in original.to_judge.rows if row["id"] in held_out]
    adopted = not _is_worse(marks, judged, held_out, original=original.rows, latest=earlier)
    if adopted:
        learner.save(marks, new)
    else:
        _copy_answers(folder, latest, new)
        write_bytes(folder.program(new), folder.program(latest).read_bytes())
    # The marks count as having taught even if the round is not adopted, as they decided that.
    taught = taught_inputs(folder, latest) | {digest(marks.history(key)[0].inputs) for key in marks}
    scores = _round_scores(marks, checks, original.rows, held_out)
    record = Round(**vars(scores), number=number, marks=len(marks), adopted=adopted, taught=sorted(taught))
    save_round(folder, new, record)

    take_in_sheets(folder)  # One may have been saved while the model answered.
    with MarkStore(folder).lock():
        hand_over(folder, new)
        folder.manifest.update([new])
        folder.save()
    shutil.rmtree(demo_rounds.drafts_of(folder, new), ignore_errors=True)
    return new


def _random_checks(original: Marking) -> list[int]:
    """Return the ids of the rows that were marked for being drawn, by the review of a cell or of a round."""
    folder, markings = original.folder, [original]
    for cell in rounds_of(folder, original.cell):
        if (record := review_record(folder, cell)) and record.drawn:
            markings.append(Marking(folder, cell))
    return sorted({at for each in markings for at in each.checked_ids(each.sample())})


def _round_scores(marks: Marks, checks: Sequence[int], before: _Rows, after: _Rows) -> RoundScores:
    if not checks:
        return RoundScores()
    figures: dict[str, Any] = {}
    for name, rows in (("before", before), ("after", after)):
        verdicts = [is_right(marks, rows[at]) for at in checks]
        right, unknown = verdicts.count(True), verdicts.count(None)
        figures |= {
            name: sum(_credit(marks, rows[at]) for at in checks) / len(checks),
            f"{name}_low": wilson(right, len(checks)).low,
            f"{name}_high": wilson(right + unknown, len(checks)).high,
        }
    return RoundScores(checked=len(checks), unknown=unknown, **figures)


def _is_worse(marks: Marks, ids: Sequence[int], new: _Rows, *, original: _Rows, latest: _Rows) -> bool:
    """Say whether new answers trail the run's own at all, or the latest round's significantly.

    Two rounds differ on only a few checks, so by chance alone the better one would often trail.
    """
    gains = [_credit(marks, new[at]) - _credit(marks, latest.get(at, original[at])) for at in ids]
    return (
        sum(_credit(marks, new[at]) - _credit(marks, original[at]) for at in ids) < 0
        or mcnemar(gains.count(1), gains.count(-1), max(len(ids), 1)).verdict == "worse"
    )


def _credit(marks: Marks, row: Row) -> float:
    """Return how right an answer is taken to be, with a guess where the marks do not tell.

    Free text counts as right if it shares half its words with the confirmed text. After a bare n, another
    answer has an even chance.
    """
    if (verdict := is_right(marks, row)) is not None:
        return verdict
    if not (known := marks.answered_by(row_key(row))) or not known.outputs:
        return 0.5
    answer = marked_answer(row, marks.types)
    return all(_share_half_their_words(answer.get(name), right) for name, right in known.outputs.items())


def _share_half_their_words(*values: object) -> bool:
    ours, theirs = ({*words(str(each))} if each is not None else set() for each in values)
    return 4 * len(ours & theirs) >= len(ours) + len(theirs)


def _write_sheet(marking: Marking, ids: Sequence[int]) -> tuple[Path, list[str]]:
    """List the rows to mark next, and return the sheet and notes on it."""
    with marking.after_sheets() as files:
        sheet, present = files.improve_sheet, {hash_in(filled.ref) for filled, _ in files.chosen}
        files.list_rows(sheet, [marking.rows[at] for at in ids], next(iter(marking.rows.values())), present)
        files.save()
    return sheet.path, [*files.unread_notes(sheet), *note_on(files.stale, STALE)]


def _copy_answers(folder: RunFolder, source: Cell, to: Cell) -> None:
    folder.rows(to).write(row | vars(Cost()) for row in folder.rows(source))  # type: ignore[misc]


def _mark_interactively(original: Marking, learner: Learner, count: int) -> None:
    """Ask for `count` marks in the terminal, and learn from those so far before choosing the next few."""
    from cotkit.review.terminal import check_terminal, mark_in_terminal

    check_terminal()
    marking = Marking(original.folder, latest_round(original.folder, original.cell))

    def coming() -> Iterator[int]:
        shown: list[int] = []
        while wanted := min(_MARKS_TO_A_FIT, count - len(shown)):
            if not (rows := learner.rows_to_mark(learner.completed(marking.marks()), wanted, shown)):
                return
            for row in rows:
                shown.append(row["id"])
                marking.rows[row["id"]] = row
                yield row["id"]

    mark_in_terminal(marking, coming(), count)
