"""Review a run: keep a sheet of sampled answers for a person to mark, and say what their marks show."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from cotkit.answers import format_answer
from cotkit.errors import InputError
from cotkit.files import digest
from cotkit.records import Cell, Row, RunFolder, row_outputs
from cotkit.records.reviews import FIRST_SHEET, Findings, ReviewFiles, ReviewRecord, review_record
from cotkit.report import display
from cotkit.review import sheets
from cotkit.review.edits import SheetRow, saved_rows
from cotkit.review.estimate import Population, ThresholdSearch
from cotkit.review.marks import Check, read_checks
from cotkit.review.sheets import Line

_UNLIKELY = 0.001


@dataclass(frozen=True)
class Review:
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


class _Answers:
    """A cell's rows by their refs. Only the confidences are held in memory."""

    def __init__(self, folder: RunFolder, cell: Cell) -> None:
        self.cell, self.types, log = cell, cell.types, folder.rows(cell)
        self._rows = log.by_id()
        found = {
            row["id"]: (
                sheets.ref_of(row),
                bool(row_outputs(row, self.types).read),
                row.get("confidence"),
            )
            for row in log
        }
        ordered = sorted(found.items())
        self.ids = {ref: row_id for row_id, (ref, _, _) in ordered}
        self.confidences = {ref: confidence for _, (ref, answered, confidence) in ordered if answered}

    def row(self, ref: str) -> Row:
        return self._rows[self.ids[ref]]

    def written(self, row_id: int) -> SheetRow | None:
        return self._written(self._rows[row_id]) if row_id in self._rows else None

    def line(self, ref: str, **more: object) -> Line:
        return self._written(self.row(ref)).line(**more)

    def _written(self, row: Row) -> SheetRow:
        inputs, outputs = sheets.shown_inputs(row, self.cell), sheets.shown_outputs(row, self.types)
        return SheetRow(sheets.ref_of(row), inputs, outputs)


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
    files, notes = _chosen(folder, cell)
    record, sheet, answers = files.record, files.sheet, _Answers(folder, files.cell)
    if not answers.confidences:
        raise InputError(f"No row of {folder.path} has an answer, so there is nothing to check.")
    record.wanted = record.wanted if wanted is None else wanted
    record.seed = record.seed if seed is None else seed
    record.size = max(rows or record.size, record.size if record.drawn else 0)

    was_marked = bool(record.findings and record.findings.checked)
    filled, stale = saved_rows([sheet], answers.written, mends=True)
    worked = saved_rows(files.worked_on, answers.written, mends=True)
    present = dict.fromkeys(each.ref for each in filled)
    if present and not record.arrivals:
        _recover(record, answers, [ref for ref in present if ref in answers.confidences])
    population, sample, new = _sample(record, answers)
    known, drawn = read_checks([*filled, *worked.rows], answers.row, answers.types), set(sample)
    marked = read_checks(filled, answers.row, answers.types)
    checks = {ref: check for ref, check in marked.items() if ref in drawn}

    labels = files.write_labels(_labels(answers, known))  # First, as it may refuse.
    absent = [ref for ref in sample if ref not in present]
    added = absent if new or not sheet.copies else []
    sheet.add([answers.line(ref) for ref in added])

    record.findings = _findings(population, answers, sample, checks, record.wanted, unseen=set(added))
    record.results = folder.rows(files.cell).digest()
    doubtful = files.write_doubtful(_doubtful(answers, record.findings.threshold))
    files.save()

    others = ["-doubtful", *(each.name for each in folder.manifest.cells)]
    notes += sheets.sheet_notes(sheet, [*stale, *worked.stale], others)
    notes += _about(
        [check for ref, check in marked.items() if ref not in drawn], "Not drawn, so not in the estimate"
    )
    notes += _notes(files, answers, known, gone=len(absent) - len(added), added=len(added))
    return Review(files.cell, record.findings, sheet.path, len(added), doubtful, labels, notes, was_marked)


def _chosen(folder: RunFolder, words: str | None) -> tuple[ReviewFiles, list[str]]:
    """Take the cell whose review has begun, or else the last: a baseline comes first."""
    cells, everything = sheets.cells_called(folder, words), folder.manifest.cells
    records = {cell.name: record for cell in everything if (record := review_record(folder, cell))}
    begun = [cell for cell in cells if cell.name in records]
    cell = min(begun, key=lambda each: records[each.name].name != FIRST_SHEET, default=cells[-1])
    is_first = all(record.name != FIRST_SHEET for record in records.values())
    record = records.get(cell.name) or ReviewRecord(FIRST_SHEET if is_first else f"{FIRST_SHEET}-{cell.name}")
    others = "; ".join(sheets.cell_name(each, everything) for each in cells if each != cell)
    notes = [f"This is the review of {sheets.cell_name(cell, everything)}. --cell chooses another: {others}."]
    return ReviewFiles(folder, cell, record), notes if others else []


def _recover(record: ReviewRecord, answers: _Answers, present: list[str]) -> None:
    """Take the sample from its sheet, as the record is gone. If it stops short, the run has since grown."""
    refs, record.drawn = list(answers.confidences), present
    drawn = set(present)
    reach = max((at + 1 for at, ref in enumerate(refs) if ref in drawn), default=len(refs))
    record.arrivals.append(refs[:reach] if (reach / len(refs)) ** len(drawn) < _UNLIKELY else refs)


def _sample(record: ReviewRecord, answers: _Answers) -> tuple[Population, list[str], bool]:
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
    return replace(
        found,
        accuracy=accuracy.value,
        low=accuracy.low,
        high=accuracy.high,
        threshold=threshold.confidence if threshold else None,
        covered=threshold.rows if threshold else None,
        more_checks=None if threshold else thresholds.more_checks(*marks),
        if_blanks_wrong=population.accuracy(drawn[seen], right[seen]).value
        if (seen & ~marked).any()
        else None,
    )


def _doubtful(answers: _Answers, threshold: float | None) -> list[Line]:
    """Return the rows below the threshold: those with no answer or no confidence, and then the least sure."""
    if threshold is None:
        return []
    given = {ref: answers.confidences.get(ref) for ref in answers.ids}
    ranks = {ref: -math.inf if each is None else each for ref, each in given.items()}
    below = sorted((ref for ref, rank in ranks.items() if rank < threshold), key=ranks.__getitem__)
    return [answers.line(ref, confidence=given[ref]) for ref in below]


def _labels(answers: _Answers, checks: Mapping[str, Check]) -> list[dict[str, Any]]:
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
            example = sheets.ordered_inputs(row, answers.cell) | check.outputs
            groups[check.right].append(example | {"rationale": example.get("rationale", rationale)})
    return list(filter(None, chain.from_iterable(zip_longest(*groups.values()))))


def _notes(
    files: ReviewFiles, answers: _Answers, checks: Mapping[str, Check], *, gone: int, added: int
) -> Iterator[str]:
    if len(answers.ids) < files.cell.n:
        yield f"The run has {len(answers.ids):,} of its {files.cell.n:,} rows so far. Only those count."
    if gone:
        yield f"Gone from the sheet, so blank: {display.counted(gone, 'row')}. More --rows bring them back."
    if added and (others := [path.name for path in files.sheet.copies if path != files.sheet.path]):
        yield f"The new rows are not in {others[0]}. Copy them into it, or mark them where they are."

    mended = [check for check in checks.values() if check.filled.mends and not check.right]
    yield from _about(mended, "Changed in the answer's own cell, so wrong and corrected")
    unknown = [check for check in checks.values() if check.is_partial]
    yield from _about(unknown, "No label, until a correction gives each output that has no answer")


def _about(checks: Sequence[Check], words: str) -> Iterator[str]:
    if checks:
        yield f"{words}: {display.counted(len(checks), 'row')}. The first is in {checks[0].filled.place}."
