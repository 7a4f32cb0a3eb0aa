"""Improve a run that is not of labels: its marks become demos, and the model answers the rows again."""

from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import chain, zip_longest
from pathlib import Path
from statistics import fmean
from typing import cast

import dspy

from cotkit.answers import as_json
from cotkit.errors import InputError, ModelError
from cotkit.experiments.answering import Answerer
from cotkit.experiments.connections import Connections
from cotkit.experiments.progress import Progress
from cotkit.experiments.spec import ModelEntry
from cotkit.experiments.stored_jobs import stored_job
from cotkit.files import atomic_write, digest, read_json
from cotkit.models import Cost, differences
from cotkit.programs import Extract, Sums, load, requests_of
from cotkit.programs.module_outputs import reasoning_field
from cotkit.programs.saving import HEADER
from cotkit.records import Cell, OutputTypes, Row, RowLog, RunFolder, row_key
from cotkit.records.marks import Mark, Marks
from cotkit.records.rounds import latest_round
from cotkit.report import display
from cotkit.review.labelled_data import labelled_example
from cotkit.review.marking import Marking, least_sure
from cotkit.review.sample import latest_rows
from cotkit.selectors import PACoTPlus, Pool
from cotkit.selectors.extract_plus import with_marks
from cotkit.selectors.selection import REASON_KEY
from cotkit.selectors.selector import DEFAULT_K
from cotkit.selectors.traces import Reasoner

_FOLDS = 2  # Each is a further prompt for the model to read, and half the marks are demos enough.
_MOST_CORRECTED = 4  # They show no reasoning, so more would teach the model to skip it.
_MOST_PLAIN_DEMOS = 16


class DemoLearner:
    """Asks each row once. The marked rows go first, each half with demos from the other half."""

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
            return _taught_by_marks(self._program, marks, self._cell.seed)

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
                f"{lm.backend.name} is not as it was for the run ({'; '.join(changed)}). "
                "Name the run's model with --model or --url."
            )
        return Answerer(lm, job.task, job.settings.concurrency, self._progress, job.judges)


def drafts_of(folder: RunFolder, new: Cell) -> Path:
    """Return the folder of the rows that a round has asked before it is recorded."""
    return folder.file(new, ".drafts")


def _taught_by_marks(program: dspy.Module, marks: Marks, seed: int) -> dspy.Module:
    """Return a copy whose demos are marked rows, and then those of its own that no mark rules out.

    Voters each get other marks. `Sums` gets none, as a mark's reasoning is in words.
    """
    program, types = program.deepcopy(), marks.types
    answered = filter(None, map(marks.answered_by, marks))
    known = [mark for mark in answered if mark.outputs and mark.outputs.keys() == types.keys()]
    known.sort(key=lambda mark: (-mark.time, mark.key))  # The latest were chosen to teach.
    for predictor in program.predictors():
        predictor.demos = [demo for demo in predictor.demos if not _is_ruled_out(demo, marks)]
    in_words = [each for each in program.predictors() if not isinstance(each, Sums)]
    for place, predictor in enumerate(in_words):
        own, reasoning = known[place :: len(in_words)], reasoning_field(predictor)
        if isinstance(predictor, Extract):
            predictor.demos = with_marks(predictor, [_demo(mark, types) for mark in own], seed=seed).demos
        elif reasoning:
            predictor.demos = _reasoned_demos(predictor, own, types, seed)
        else:
            predictor.demos = _plain_demos(predictor, own, types)
        Reasoner(predictor, reasoning or "").limit_tokens()
    return program


def _reasoned_demos(
    predictor: dspy.Predict, known: Sequence[Mark], types: OutputTypes, seed: int
) -> list[dspy.Example]:
    """Corrected rows come first, so that the demos nearest to the question are those that reason."""
    corrected = [_demo(mark, types) for mark in known if not mark.rationale][:_MOST_CORRECTED]
    confirmed = [_demo(mark, types) for mark in known if mark.rationale]
    k = max(len(predictor.demos), DEFAULT_K)
    if len(confirmed) > k:
        with dspy.context(lm=None):  # A person has confirmed them, so the model need not.
            picked = PACoTPlus(k, seed=seed).compile(predictor, trainset=Pool.ready(predictor, confirmed))
        confirmed = [demo.without(REASON_KEY) for demo in picked.demos]
    return [*corrected, *[*confirmed, *_unmarked_demos(predictor, known)][:k]]


def _plain_demos(predictor: dspy.Predict, known: Sequence[Mark], types: OutputTypes) -> list[dspy.Example]:
    """Corrected and confirmed rows take turns."""
    turns = zip_longest(*([mark for mark in known if bool(mark.right) is right] for right in (False, True)))
    demos = [_demo(mark, types).without("rationale") for mark in filter(None, chain.from_iterable(turns))]
    return [*demos, *_unmarked_demos(predictor, known)][: max(len(predictor.demos), _MOST_PLAIN_DEMOS)]


def _demo(mark: Mark, types: OutputTypes) -> dspy.Example:
    return dspy.Example(labelled_example(mark, types) | ({"choices": mark.choices} if mark.choices else {}))


def _is_ruled_out(demo: dspy.Example, marks: Marks) -> bool:
    answer = {name: as_json(demo.get(name)) for name in marks.types}
    return any(_is_of(demo, marks.history(key)[0]) and marks.verdict(key, answer) is False for key in marks)


def _unmarked_demos(predictor: dspy.Predict, known: Sequence[Mark]) -> list[dspy.Example]:
    return [demo for demo in predictor.demos if not any(_is_of(demo, mark) for mark in known)]


def _is_of(demo: dspy.Example, mark: Mark) -> bool:
    return all(as_json(demo.get(name)) == value for name, value in mark.inputs.items())
