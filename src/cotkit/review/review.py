"""Review a run: keep a sheet of sampled answers for a person to mark, and say what their marks show."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import Any

from cotkit.errors import InputError
from cotkit.records import Row, RunFolder, results_digest, row_outputs
from cotkit.records.manifest import file_hash
from cotkit.records.marks import Marks, MarkStore
from cotkit.records.reviews import LABELS_SUFFIX, Findings, answer_hash, hash_in
from cotkit.report import display, review_sentences
from cotkit.review.cell_option import cell_name, cells_called, chosen_cell
from cotkit.review.intake import ReviewFiles, write_or_remove
from cotkit.review.labelled_data import labelled_examples
from cotkit.review.marking import Marking
from cotkit.review.notebook import verdict_html
from cotkit.review.sample import DrawnRow, counted_rows, to_ask
from cotkit.review.sheets import KNOWN, REF, STALE, Line, Sheet, as_csv, note_on, sheet_row


@dataclass(frozen=True, kw_only=True, repr=False)
class Review(Findings):
    """What one `cotkit review` has found, and the files that it leaves."""

    sheet: Path
    doubtful: Path | None
    labels: Path | None
    added: int  # The rows that this call put into the sheet.
    model: str
    task: str
    method: str
    seed: int
    notes: list[str]
    was_marked: bool  # Whether the review before this one had checks, whose figures the report still shows.

    def sentences(self) -> list[str]:
        return review_sentences(self) if self.checked else ["No row that was drawn at random is marked yet."]

    def to_dict(self) -> dict[str, Any]:
        """Return what `cotkit review --json` prints."""
        return {name: each for name, each in vars(self).items() if name != "was_marked"}

    def __repr__(self) -> str:
        return display.printable("\n".join([*self.sentences(), *self.notes]))

    def _repr_html_(self) -> str:
        return verdict_html(self.sentences(), self.notes, (self.low, self.accuracy, self.high), span=(0, 1))


def review(
    folder: RunFolder,
    *,
    cell: str | None = None,
    rows: int | None = None,
    wanted: float | None = None,
    seed: int | None = None,
) -> Review:
    """Take in the sheets, bring the sample up to `rows`, and list those to mark. Settings are remembered.

    Raises:
        InputError: A cell of a sheet is not understood. Nothing has then been written.
    """
    if wanted is not None and not 0 < wanted < 1:
        raise InputError(f"The accuracy is {wanted}. Give a share below 1, such as 0.95.")
    chosen = chosen_cell(folder, cell)
    marking = Marking(folder, chosen)
    with marking.after_sheets(comparisons=True) as files:
        record, sheet, sample, marks = files.record, files.sheet, marking.sample(files), marking.marks()
        was_marked = bool(record.findings and record.findings.checked)
        record.wanted = wanted or record.wanted
        has_grown = sample.draw(rows, seed)
        drawn = marking.judged(sample)
        labels = _labels_file(files, marks)  # It may refuse, so it comes before anything is written.

        asked = {answer_hash(each.row): each.row for each in to_ask(drawn)}
        present = {hash_in(filled.ref) for filled, _ in files.sampled}
        # A line that the user has deleted comes back only with more rows.
        is_untouched = files.is_as_written(sheet)
        deleted = set() if has_grown or is_untouched else (asked.keys() - present) & set(record.listed)
        skipped = present | deleted
        added = [hashed for hashed in asked if hashed not in skipped]
        files.list_rows(sheet, [*asked.values()], like=drawn[0].row, skip=skipped)
        record.listed = list(dict.fromkeys([*record.listed, *added]))

        unseen = set(added) if has_grown or not record.handed_out else ()
        record.findings = found = sample.findings(drawn, unseen)
        record.results = results_digest(marking.rows.values())
        doubtful = _write_doubtful(files, _doubtful_lines(marking, marks, found.threshold))
        labels_path = write_or_remove(*labels)
        files.save()

    in_use = {*asked, *(hash_in(filled.ref) for filled, mark in files.sampled if not mark.is_blank)}
    needless = [] if is_untouched else [line for line, _ in files.sampled if hash_in(line.ref) not in in_use]
    notes = [
        *_cell_notes(marking, cell),
        *_sample_notes(drawn, found, has_marks=bool(marks) and not chosen.improves),
        *files.unread_notes(sheet),
        *note_on(needless, "Marked elsewhere or gone, so no mark is needed"),
        *_sheet_notes(files, marks, gone=len(deleted), added=len(added)),
    ]
    return Review(
        **vars(found),
        **{name: getattr(chosen, name) for name in ("model", "task", "method", "seed")},
        sheet=sheet.path,
        doubtful=doubtful,
        labels=labels_path,
        added=len(added),
        notes=notes,
        was_marked=was_marked,
    )


def _labels_file(files: ReviewFiles, marks: Marks) -> tuple[Path, bytes]:
    """A CSV file would not do: its guard against formulas changes the text that it guards."""
    record = files.record
    lines = "".join(json.dumps(example, ensure_ascii=False) + "\n" for example in labelled_examples(marks))
    content = lines.encode(errors="backslashreplace")
    path, written = files.folder.path / f"{record.name}{LABELS_SUFFIX}", sha256(content).hexdigest()
    if record.labels and path.exists() and file_hash(path) not in (record.labels, written):
        raise InputError(
            f"{path} was edited, and a review writes it anew. Move it out of the folder to keep it, and "
            f"put corrections in {files.sheet.path}."
        )
    record.labels = written
    return path, content


def _doubtful_lines(marking: Marking, marks: Marks, threshold: float | None) -> list[Line]:
    """Return the rows below the threshold: those with no answer or no confidence, and then the least sure.

    Where the right answer is known it is shown, so that no one marks the row again. Marks on these rows
    correct them, but stay out of the estimate.
    """
    if threshold is None:
        return []

    def rank(row: Row) -> float:
        return row.get("confidence", -math.inf) if row_outputs(row, marks.types).read else -math.inf

    def line(row: Row) -> Line:
        check = marks.check(row)
        known = {KNOWN: display.fields(check.outputs, marks.types)} if check and check.outputs else {}
        return {**sheet_row(row, marking.cell, marks.types).line(confidence=row.get("confidence")), **known}

    below = sorted((rank(row), row["id"]) for row in marking.to_judge.rows)
    return [line(marking.rows[row_id]) for confidence, row_id in below if confidence < threshold]


def _write_doubtful(files: ReviewFiles, below: Sequence[Line]) -> Path | None:
    """Once the user has saved that file it is theirs, so if the rows change, they go to a new one."""
    saved: dict[Path, set[str]] = {}
    for filled, _ in files.doubtful:
        saved.setdefault(filled.file, set()).add(hash_in(filled.ref))
    is_open = {hash_in(str(line[REF])): KNOWN not in line for line in below}
    needed = {hashed for hashed in is_open if is_open[hashed]}
    kept = next((path for path, hashes in saved.items() if needed <= hashes <= is_open.keys()), None)
    # In a file of the same name, a blank line would take an earlier mark back.
    sources = {mark.source for mark in MarkStore(files.folder).read()}
    for number in count(1):
        sheet = Sheet(files.folder.path, f"{files.record.name}-doubtful{f'-{number}' if number > 1 else ''}")
        if sheet.path.name not in sources and files.is_as_written(sheet):
            break
    return files.write(sheet, as_csv(below) if below and not kept else b"") or kept


def _cell_notes(marking: Marking, words: str | None) -> Iterator[str]:
    cell, cells = marking.cell, marking.folder.manifest.cells
    if others := [cell_name(each, cells) for each in cells_called(marking.folder, words) if each != cell]:
        yield f"This is the review of {cell_name(cell, cells)}. --cell chooses another: {'; '.join(others)}."
    if len(marking.rows) < cell.n:
        yield f"The run has {len(marking.rows):,} of its {cell.n:,} rows so far. Only those count."
    if taught := len(marking.rows) - len(marking.to_judge.rows):
        shown, marked = "the run was shown as demos", "you had marked. This review is of the others"
        yield f"Left out: {display.counted(taught, 'row')} that {marked if cell.improves else shown}."


def _sample_notes(drawn: Sequence[DrawnRow], found: Findings, *, has_marks: bool) -> Iterator[str]:
    if has_marks and not counted_rows(drawn):
        yield "The marks so far are kept, but only those on rows drawn at random speak for the others."
    if found.fresh_checks:
        yield f"The new rows need {display.counted(found.fresh_checks, 'fresh check')}."
    if reopened := sum(each.is_reopened for each in counted_rows(drawn)):
        yield (
            f"Asked again, as the answer is not the one that was marked: {display.counted(reopened, 'row')}. "
            "The interval allows for any mark there."
        )


def _sheet_notes(files: ReviewFiles, marks: Marks, *, gone: int, added: int) -> Iterator[str]:
    yield from note_on(files.stale, STALE)
    undrawn = [filled for filled, mark in files.sampled if not (mark.drawn or mark.is_blank)]
    yield from note_on(undrawn, "Not drawn, so not in the estimate")
    if gone:
        yield f"Gone from the sheet, so blank: {display.counted(gone, 'row')}. More --rows bring them back."
    if added and (others := [path.name for path in files.sheet.copies if path != files.sheet.path]):
        yield f"The new rows are not in {others[0]}. Copy them into it, or mark them where they are."

    every = files.sampled + files.doubtful + files.chosen
    edited = [filled for filled, mark in every if filled.edits and mark.wrong]
    yield from note_on(edited, "Changed in the answer's own cell, so wrong and corrected")
    partial = [
        filled for filled, mark in every if (mark.right or mark.outputs) and not mark.label(marks.types)
    ]
    yield from note_on(partial, "No label, until a correction gives each output that has no answer")
