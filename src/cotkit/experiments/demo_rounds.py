"""Improve a run that is not of labels: its marks become demos, and the model answers the rows again."""

from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import cast

import dspy

from cotkit.errors import InputError, ModelError
from cotkit.experiments.answering import Answerer
from cotkit.experiments.connections import Connections
from cotkit.experiments.mark_demos import taught_by_marks
from cotkit.experiments.progress import Progress
from cotkit.experiments.spec import ModelEntry
from cotkit.experiments.stored_jobs import stored_job
from cotkit.files import atomic_write, digest, read_json
from cotkit.models import Cost, differences
from cotkit.programs import load, requests_of
from cotkit.programs.saving import HEADER
from cotkit.records import Cell, Row, RowLog, RunFolder, row_key
from cotkit.records.marks import Marks
from cotkit.records.rounds import latest_round
from cotkit.report import display
from cotkit.review.improvement import least_sure
from cotkit.review.marking import Marking, latest_rows

_FOLDS = 2  # Each is a further prompt for the model to read, and half the marks are demos enough.


class DemoLearner:
    """Each row is asked once: a marked one behind other marks, and the rest only if that went well."""

    def __init__(
        self, original: Marking, connections: Connections, model: ModelEntry | None, progress: Progress
    ) -> None:
        self._folder, self._cell, self._rows = original.folder, original.cell, original.rows
        self._connections, self._model, self._progress = connections, model, progress

    def completed(self, marks: Marks) -> Marks:
        return marks

    def held_out(self, marks: Marks, new: Cell) -> dict[int, Row]:
        self._progress.say(self._cost())
        folds = {key: place % _FOLDS for place, key in enumerate(sorted(marks))}
        fold_of = {at: folds.get(row_key(row)) for at, row in self._rows.items()}
        for fold in range(_FOLDS):
            others = [mark for key in marks if folds[key] != fold for mark in marks.history(key)]
            ids = [at for at in self._rows if fold_of[at] == fold]
            title = f"marked rows, part {fold + 1} of {_FOLDS}"
            self._fill(self._draft(new, fold), self._taught(Marks(others, marks.types)), ids, title)
        return {row["id"]: row for fold in range(_FOLDS) for row in self._draft(new, fold)}

    def save(self, marks: Marks, new: Cell) -> None:
        """A row that the model now refuses keeps the answer that it had."""
        program, drafts = self._taught(marks), [self._draft(new, part) for part in range(_FOLDS + 1)]
        ids = [at for at, row in self._rows.items() if row_key(row) not in marks]
        self._fill(drafts[-1], program, ids, f"{new.task}, {new.method}")
        rows, earlier = {row["id"]: row for draft in drafts for row in draft}, self._latest_rows()
        failed = [at for at, row in rows.items() if row["status"] == "failed" and at in earlier]
        if failed:
            self._progress.say(
                f"Warning: {display.counted(len(failed), 'row')} failed, the first with: "
                f"{rows[failed[0]]['error']}. The earlier answers stand there."
            )
        rows |= {at: cast(Row, earlier[at] | vars(Cost())) for at in failed}
        self._folder.rows(new).write(rows[at] for at in sorted(rows))
        with atomic_write(self._folder.program(new)) as draft:
            program.save(draft)

    def rows_to_mark(self, marks: Marks, count: int, skip: Collection[int] = ()) -> list[Row]:
        return least_sure(self._latest_rows(), marks, count, skip)

    def _fill(self, log: RowLog, program: dspy.Module, ids: Sequence[int], title: str) -> None:
        """An outage is no evidence against the new answers, so it must not end in a round."""
        lm = self._answerer.lm
        assert lm
        outages = lm.outages
        self._answerer.fill(log, program, ids, title)
        if lm.outages > outages:
            raise ModelError("An outage left some rows unanswered. Repeat the command; the others are kept.")

    def _latest_rows(self) -> dict[int, Row]:
        return latest_rows(self._folder.rows(latest_round(self._folder, self._cell)))

    def _draft(self, new: Cell, part: int) -> RowLog:
        """A command that was stopped carries on, unless the marks or the rows have since changed."""
        return RowLog(drafts_of(self._folder, new) / f"{digest(new.settings)[:16]}-{part}.jsonl")

    def _taught(self, marks: Marks) -> dspy.Module:
        with self._answerer.asking():
            return taught_by_marks(self._program, marks, self._cell.seed)

    def _cost(self) -> str:
        fewest, most = (len(self._rows) * each for each in requests_of(self._program))
        timed = [row["seconds"] for row in self._rows.values() if row["requests"] > row["cached_requests"]]
        seconds = fmean(timed or [0]) * len(self._rows)
        time = f", or about {display.duration(seconds)} at the run's speed" if seconds else ""
        return (
            f"To answer {display.counted(len(self._rows), 'row')} again takes {fewest:,}"
            f"{f' to {most:,}' * (most > fewest)} requests{time}. The marked rows go first, and the others "
            "only if the new answers are no worse. If you stop it, the same command carries on."
        )

    @cached_property
    def _program(self) -> dspy.Module:
        path = self._folder.program(self._cell)
        if self._cell.is_similarity:
            raise InputError(
                "Scores of pairs take no demos, so marks cannot improve them. Try another --method."
            )
        if HEADER not in read_json(path, "a saved program"):
            raise InputError(
                f"{self._cell.method} is a program of your own, which the folder cannot rebuild. "
                "Compile it on the labelled rows that cotkit review writes."
            )
        return load(path)

    @cached_property
    def _answerer(self) -> Answerer:
        job, cell = stored_job(self._folder, self._cell, self._rows, self._model), self._cell
        self._connections.connect(job)
        lm, _ = self._connections.models_for(job)
        assert lm
        if changed := differences(cell.identity, lm.identity(concurrency=job.settings.concurrency)):
            raise InputError(
                f"{lm.source.name} is not as it was for the run ({'; '.join(changed)}). "
                "Name the run's model with --model or --url."
            )
        return Answerer(lm, job.task, job.settings.concurrency, self._progress, job.judges)


def drafts_of(folder: RunFolder, new: Cell) -> Path:
    """Return the folder of the rows that a round has asked before it is recorded."""
    return folder.file(new, ".drafts")
