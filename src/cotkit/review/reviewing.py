"""Review a run: keep a sheet of sampled answers for a person to mark, and say what their marks show."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from itertools import chain, count, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from cotkit.answers import format_answer
from cotkit.errors import InputError
from cotkit.files import atomic_write, digest
from cotkit.records import Cell, Row, RunFolder, row_outputs
from cotkit.records.manifest import file_hash
from cotkit.records.reviews import (
    FIRST_SHEET,
    LABELS_SUFFIX,
    Findings,
    ReviewRecord,
    review_record,
    save_review_record,
)
from cotkit.report import display
from cotkit.review.cell_option import cell_name, cells_called
from cotkit.review.edits import read_saved_rows
from cotkit.review.estimate import Population, ThresholdSearch
from cotkit.review.marks import Check, read_checks
from cotkit.review.sheets import (
    DOUBTFUL,
    Line,
    Sheet,
    SheetRow,
    as_csv,
    ordered_inputs,
    ref_of,
    shown_inputs,
    shown_outputs,
)

_UNLIKELY = 0.001  # Below this chance, a sample did not miss the last rows by luck.


@dataclass(frozen=True)
class Review:
    """What one `cotkit review` has found, and the files that it leaves."""

    cell: Cell
    findings: Findings
    sheet: Path
    added: int  # The rows that this call put into the sheet.
    doubtful: Path | None
    labels: Path | None
    notes: list[str]
    was_marked: bool  # When it was last read, so that the report has figures of it.

    def to_dict(self) -> dict[str, Any]:
        """Return what `cotkit review --json` prints."""
        files = {"sheet": self.sheet, "doubtful": self.doubtful, "labels": self.labels}
        cell = {name: getattr(self.cell, name) for name in ("model", "task", "method", "seed")}
        return asdict(self.findings) | files | {"added": self.added} | cell | {"notes": self.notes}


def review(
    folder: RunFolder,
    *,
    cell: str | None = None,
    rows: int | None = None,
    wanted: float | None = None,
    seed: int | None = None,
) -> Review:
    """Read a review's marks, and add to its sheet until that has `rows`. Settings are remembered.

    Raises:
        InputError: A cell of a sheet is not understood. Nothing has then been written.
    """
    files, notes = _choose_cell(folder, cell)
    record, sheet, answers = files.record, files.sheet, _Answers(folder, files.cell)
    if not answers.confidences:
        raise InputError(f"No row of {folder.path} has an answer, so there is nothing to check.")
    record.wanted = record.wanted if wanted is None else wanted
    record.seed = record.seed if seed is None else seed
    record.size = max(rows or record.size, record.size if record.drawn else 0)

    was_marked = bool(record.findings and record.findings.checked)
    filled, stale = read_saved_rows([sheet], answers.written_at, allow_edits=True)
    doubted, stale_doubted = read_saved_rows(files.saved_doubtful, answers.written_at, allow_edits=True)
    present = dict.fromkeys(each.ref for each in filled)
    if present and not record.arrivals:
        _recover_sample(record, answers, [ref for ref in present if ref in answers.confidences])
    population, sample, new = _update_sample(record, answers)
    known, drawn = read_checks([*filled, *doubted], answers.row, answers.types), set(sample)
    marked = read_checks(filled, answers.row, answers.types)
    checks = {ref: check for ref, check in marked.items() if ref in drawn}

    labels = files.write_labels(_labelled_examples(answers, known))  # First, as it may refuse.
    absent = [ref for ref in sample if ref not in present]
    added = absent if new or not sheet.copies else []
    sheet.add([answers.line(ref) for ref in added])

    record.findings = _findings(population, answers, sample, checks, record.wanted, unseen=set(added))
    record.results = folder.rows(files.cell).digest()
    doubtful = files.write_doubtful(_doubtful_lines(answers, record.findings.threshold))
    save_review_record(folder, files.cell, record)

    others = [each.name for each in folder.manifest.cells if each.name != files.cell.name]
    notes += sheet.uncounted_notes([*stale, *stale_doubted], others)
    notes += _note_on(
        [check for ref, check in marked.items() if ref not in drawn], "Not drawn, so not in the estimate"
    )
    notes += _notes(files, answers, known, gone=len(absent) - len(added), added=len(added))
    return Review(files.cell, record.findings, sheet.path, len(added), doubtful, labels, notes, was_marked)


class _Answers:
    """A cell's rows by their refs. Only the confidences are held in memory."""

    def __init__(self, folder: RunFolder, cell: Cell) -> None:
        self.cell, self.types, log = cell, cell.types, folder.rows(cell)
        self._rows = log.by_id()
        found = {
            row["id"]: (ref_of(row), bool(row_outputs(row, self.types).read), row.get("confidence"))
            for row in log
        }
        ordered = sorted(found.items())
        self.ids = {ref: row_id for row_id, (ref, _, _) in ordered}
        self.confidences = {ref: confidence for _, (ref, answered, confidence) in ordered if answered}

    def row(self, ref: str) -> Row:
        return self._rows[self.ids[ref]]

    def written_at(self, row_id: int) -> SheetRow | None:
        return self._sheet_row(self._rows[row_id]) if row_id in self._rows else None

    def line(self, ref: str, **more: object) -> Line:
        return self._sheet_row(self.row(ref)).line(**more)

    def _sheet_row(self, row: Row) -> SheetRow:
        inputs, outputs = shown_inputs(row, self.cell), shown_outputs(row, self.types)
        return SheetRow(ref_of(row), inputs, outputs)


@dataclass(frozen=True)
class _ReviewFiles:
    """The files of one cell's review. One that the user has saved is never written over."""

    folder: RunFolder
    cell: Cell
    record: ReviewRecord

    @property
    def sheet(self) -> Sheet:
        return Sheet(self.folder.path / f"{self.record.name}.csv")

    @property
    def saved_doubtful(self) -> list[Sheet]:
        """The files of doubtful rows that the user has saved."""
        sheets = Sheet.found_in(self.folder.path, re.escape(self.record.name) + DOUBTFUL)
        return [sheet for sheet in sheets if not self._is_ours(sheet)]

    def write_doubtful(self, lines: Sequence[Line]) -> Path | None:
        """Write the rows below the threshold. Once the user has saved that file, others go to a new one."""
        content = as_csv(lines)
        written = sha256(content).hexdigest()
        for number in count(1):
            ending = f"-{number}" if number > 1 else ""
            sheet = Sheet(self.folder.path / f"{self.record.name}-doubtful{ending}.csv")
            if self._is_ours(sheet):
                break
            if self.record.doubtful.get(sheet.path.name) == written or _holds(sheet.path, content):
                return sheet.path
        self.record.doubtful[sheet.path.name] = written
        return _write_or_remove(sheet.path, content if lines else b"")

    def write_labels(self, examples: Sequence[Mapping[str, Any]]) -> Path | None:
        """A CSV file would not do: its guard against formulas changes the text that it guards."""
        lines = "".join(json.dumps(example, ensure_ascii=False) + "\n" for example in examples)
        content = lines.encode(errors="backslashreplace")
        path = self.folder.path / f"{self.record.name}{LABELS_SUFFIX}"
        written = sha256(content).hexdigest()
        if self.record.labels and path.exists() and file_hash(path) not in (self.record.labels, written):
            raise InputError(
                f"{path} was edited, and a review writes it anew. Move it out of the folder to keep it, and "
                f"put corrections in {self.sheet.path}."
            )
        self.record.labels = written
        return _write_or_remove(path, content)

    def _is_ours(self, sheet: Sheet) -> bool:
        written = self.record.doubtful.get(sheet.path.name)
        return all(file_hash(path) == written for path in sheet.copies)


def _choose_cell(folder: RunFolder, words: str | None) -> tuple[_ReviewFiles, list[str]]:
    """Take the cell whose review has begun, or else the last: a baseline comes first."""
    cells, everything = cells_called(folder, words), folder.manifest.cells
    records = {cell.name: record for cell in everything if (record := review_record(folder, cell))}
    begun = [cell for cell in cells if cell.name in records]
    cell = min(begun, key=lambda each: records[each.name].name != FIRST_SHEET, default=cells[-1])
    is_first = all(record.name != FIRST_SHEET for record in records.values())
    record = records.get(cell.name) or ReviewRecord(FIRST_SHEET if is_first else f"{FIRST_SHEET}-{cell.name}")
    others = "; ".join(cell_name(each, everything) for each in cells if each != cell)
    notes = [f"This is the review of {cell_name(cell, everything)}. --cell chooses another: {others}."]
    return _ReviewFiles(folder, cell, record), notes if others else []


def _recover_sample(record: ReviewRecord, answers: _Answers, present: list[str]) -> None:
    """Take the sample from its sheet, as the record is gone. If it stops short, the run has since grown."""
    refs, record.drawn = list(answers.confidences), present
    drawn = set(present)
    reach = max((at + 1 for at, ref in enumerate(refs) if ref in drawn), default=len(refs))
    record.arrivals.append(refs[:reach] if (reach / len(refs)) ** len(drawn) < _UNLIKELY else refs)


def _update_sample(record: ReviewRecord, answers: _Answers) -> tuple[Population, list[str], bool]:
    """Bring the record's sample up to date. Return it, and whether any row has joined it."""
    refs = list(answers.confidences)
    places = {ref: at for at, ref in enumerate(refs)}
    arrived = {ref: number for number, group in enumerate(record.arrivals) for ref in group}
    drawn = [places[ref] for ref in record.drawn if ref in places]
    size = record.size
    if late := [ref for ref in refs if ref not in arrived]:
        # They get the share of checks that the others have, but no more than a whole review would take.
        due = math.ceil(len(late) * len(drawn) / max(1, len(refs) - len(late)))
        size = max(size, len(drawn) + min(due, record.size))
        arrived |= dict.fromkeys(late, len(record.arrivals))
        record.arrivals.append(late)
    unanswered = len(answers.ids) - len(refs)
    population = Population(list(answers.confidences.values()), [arrived[ref] for ref in refs], unanswered)
    new = population.draw(size, np.random.default_rng(int(digest([record.seed, refs]), 16)), drawn).tolist()
    record.drawn += [refs[at] for at in new]
    return population, [refs[at] for at in (*drawn, *new)], bool(new)


def _findings(
    population: Population,
    answers: _Answers,
    sample: list[str],
    checks: Mapping[str, Check],
    wanted: float,
    unseen: set[str],
) -> Findings:
    refs = answers.confidences
    places, thresholds = {ref: at for at, ref in enumerate(refs)}, ThresholdSearch(population, wanted)
    drawn = np.array([places[ref] for ref in sample])
    marked = np.array([ref in checks for ref in sample])
    right = np.array([ref in checks and checks[ref].right for ref in sample])
    found = Findings(
        checked=len(checks),
        wanted=wanted,
        right=int(right.sum()),
        blank=len(sample) - len(checks),
        rows=len(answers.ids),
        unanswered=population.unanswered,
        has_confidence=len(thresholds.levels) > 0,
    )
    if not checks:
        return found
    marks, seen = (drawn[marked], right[marked]), np.array([ref not in unseen for ref in sample])
    accuracy, threshold = population.accuracy(*marks), thresholds.lowest(*marks)
    has_blanks = (seen & ~marked).any()
    return replace(
        found,
        accuracy=accuracy.value,
        low=accuracy.low,
        high=accuracy.high,
        threshold=threshold.confidence if threshold else None,
        covered=threshold.rows if threshold else None,
        more_checks=None if threshold else thresholds.more_checks(*marks),
        if_blanks_wrong=population.accuracy(drawn[seen], right[seen]).value if has_blanks else None,
    )


def _doubtful_lines(answers: _Answers, threshold: float | None) -> list[Line]:
    """Return the rows below the threshold: those with no answer or no confidence, and then the least sure."""
    if threshold is None:
        return []
    given = {ref: answers.confidences.get(ref) for ref in answers.ids}
    ranks = {ref: -math.inf if each is None else each for ref, each in given.items()}
    below = sorted((ref for ref, rank in ranks.items() if rank < threshold), key=ranks.__getitem__)
    return [answers.line(ref, confidence=given[ref]) for ref in below]


def _labelled_examples(answers: _Answers, checks: Mapping[str, Check]) -> list[dict[str, Any]]:
    """Return the rows whose outputs are now known. Corrected and confirmed ones take turns, for demos."""
    groups: dict[bool, list[dict[str, Any]]] = {False: [], True: []}
    for ref, check in sorted(checks.items()):
        if check.outputs:
            row = answers.row(ref)
            stated = (
                f"The {name} is {display.ABSENT if value is None else format_answer(value)}."
                for name, value in check.outputs.items()
            )
            # The model's reasoning is no use where it led to a wrong answer.
            rationale = (check.right and row.get("rationale")) or " ".join(stated)
            example = ordered_inputs(row, answers.cell) | check.outputs
            groups[check.right].append(example | {"rationale": example.get("rationale", rationale)})
    return list(filter(None, chain.from_iterable(zip_longest(*groups.values()))))


def _notes(
    files: _ReviewFiles, answers: _Answers, checks: Mapping[str, Check], *, gone: int, added: int
) -> Iterator[str]:
    if len(answers.ids) < files.cell.n:
        yield f"The run has {len(answers.ids):,} of its {files.cell.n:,} rows so far. Only those count."
    if gone:
        yield f"Gone from the sheet, so blank: {display.counted(gone, 'row')}. More --rows bring them back."
    if added and (others := [path.name for path in files.sheet.copies if path != files.sheet.path]):
        yield f"The new rows are not in {others[0]}. Copy them into it, or mark them where they are."

    edited = [check for check in checks.values() if check.filled.edits and not check.right]
    yield from _note_on(edited, "Changed in the answer's own cell, so wrong and corrected")
    unknown = [check for check in checks.values() if check.is_partial]
    yield from _note_on(unknown, "No label, until a correction gives each output that has no answer")


def _note_on(checks: Sequence[Check], words: str) -> Iterator[str]:
    if checks:
        yield f"{words}: {display.counted(len(checks), 'row')}. The first is in {checks[0].filled.place}."


def _holds(path: Path, content: bytes) -> bool:
    return path.exists() and path.read_bytes() == content


def _write_or_remove(path: Path, content: bytes) -> Path | None:
    if not content:
        path.unlink(missing_ok=True)
        return None
    # A spreadsheet may have the file open, and on Windows it cannot then be replaced.
    if not _holds(path, content):
        with atomic_write(path) as draft:
            draft.write_bytes(content)
    return path
