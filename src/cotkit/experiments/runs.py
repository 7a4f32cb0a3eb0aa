"""A run folder from Python: its table, its marks and its review, and the comparison of two."""

from __future__ import annotations

import os
from collections.abc import Hashable, Mapping
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from cotkit.answers import as_json
from cotkit.data.formats.cells import is_instance, quoted
from cotkit.errors import InputError
from cotkit.experiments.final_table import FinalTable, followed_cell, take_in_or_warn, write_final_table
from cotkit.experiments.progress import Progress
from cotkit.experiments.reviewing import compare_and_publish, review_and_publish
from cotkit.records import OutputTypes, RunFolder
from cotkit.report import Result, display, read_results, write_report

if TYPE_CHECKING:
    import dspy
    import pandas as pd

    from cotkit.experiments.frames import FinalFrame
    from cotkit.experiments.spec import ModelEntry
    from cotkit.review.comparison import Comparison
    from cotkit.review.improvement import Improvement
    from cotkit.review.reviewing import Review

_SHOWN_ROWS = 10


class Run:
    """A run folder, made by `apply` or by `cotkit run`. Each call reads the folder as it then is.

    Where that holds several methods, models, tasks or seeds, `cell` names one, as for `cotkit review`.
    By default it is the one that DIR/answers.* follows.
    """

    _borrowed_model: ModelEntry | None = None  # An LM of the caller's, which a folder cannot name.

    def __init__(
        self, folder: str | os.PathLike[str], cell: str | None = None, *, quiet: bool = False
    ) -> None:
        self.folder, self.cell = Path(folder).expanduser().absolute(), cell
        self._progress = Progress(quiet=quiet)
        self._open()

    @property
    def table(self) -> pd.DataFrame:
        """The input's rows, columns and index, with the best outputs, `confidence`, `status` and `source`.

        A column that the input has already gets the prefix `cotkit_`.
        """
        frame = self._frame()
        return frame.with_columns(frame.final.columns)

    @property
    def results(self) -> list[Result]:
        """The score and the cost of each model, task, method and seed in the folder."""
        return read_results(self._open())

    def to_review(self, n: int | None = None, *, seed: int | None = None) -> pd.DataFrame:
        """Return up to `n` random rows that need a mark, to correct and `mark`.

        Once those are marked, the next call draws more. Without `n`, they are those that the review needs.
        """
        if n is not None and n < 1:
            raise InputError(f"Cannot draw {n} rows. Ask for 1 or more.")
        frame = self._frame()
        return frame.to_mark(frame.final.marking.draw(n, seed))

    def to_improve(self, n: int = 40) -> pd.DataFrame:
        """Return up to `n` rows whose marks would teach most, the best first, to correct and `mark`."""
        from cotkit.experiments.improving import rows_to_improve  # A review should not wait for DSPy.

        frame = self._frame()
        return frame.to_mark(rows_to_improve(frame.final.marking, n, self._progress))

    def improve(
        self, rows: int = 40, *, model: str | dspy.BaseLM | None = None, url: str | None = None
    ) -> Self:
        """Learn from the marks and answer the other rows again, as `cotkit improve` does. Return this run.

        Labels need no model. Any other task asks the run's own, which `model` and `url` name if it has moved.
        """
        from cotkit.experiments.improving import improve
        from cotkit.experiments.stored_jobs import model_entry

        def show(done: Improvement) -> None:
            for line in (*done.sentences(), *done.notes):
                self._progress.say(line)

        entry = model_entry(model, url) or self._borrowed_model
        cell = improve(
            self.folder, cell=self.cell, rows=rows, model=entry, progress=self._progress, show=show
        )
        self.cell = self.cell and cell.original
        return self

    def mark(self, answers: Mapping[Hashable, Any] | pd.Series | pd.DataFrame) -> None:
        """Store the right answers of some rows, all or none, and bring DIR/answers.* up to date.

            run.mark({"T-1042": "billing"})
            run.mark({"T-1042": {"amount": 20}})  # With several outputs, those that change.

        A frame from `to_review` or `to_improve` marks each of its rows: as right if its outputs are as they
        were, and else as corrected. Of any other part of `table`, only the changes count. None says that an
        optional output is absent, and of any other that it is wrong.

        Raises:
            InputError: A key is unknown or ambiguous, or a value is no answer.
        """
        frame = self._frame()
        marking = frame.final.marking
        if is_instance(answers, "pandas", "DataFrame"):
            marks = frame.marks_in(answers)
        elif hasattr(answers, "items"):
            marks = frame.marks_by_key(answers)
        else:
            raise InputError(
                f"Cannot mark {quoted(answers)}. Pass {{index: right answer}}, or the frame of to_review."
            )
        given: dict[int, object] = {}
        for label, row, value in marks:
            if as_json(given.setdefault(row["id"], value)) != as_json(value):
                raise InputError(
                    f"The row {quoted(label)} is given two answers. Keep one. Nothing is marked."
                )
        marking.mark(
            given,
            names={row["id"]: f"index {quoted(label)}" for label, row, _ in marks},
            unasked={row["id"]: row for _, row, _ in marks if row["id"] < 0},
        )
        self._progress.say(f"Marked {display.counted(len(marks), 'row')}.")
        write_final_table(marking.folder, self._progress)

    def review(
        self, rows: int | None = None, *, accuracy: float | None = None, seed: int | None = None
    ) -> Review:
        """Say what the marks show, as `cotkit review` does. The result has the fields of its JSON."""
        if accuracy is not None and not 0 < accuracy < 1:
            raise InputError(f"The accuracy is {accuracy}. Give a share below 1, such as 0.95.")
        return review_and_publish(
            self.folder, progress=self._progress, cell=self.cell, rows=rows, wanted=accuracy, seed=seed
        )

    def report(self, results: list[Result] | None = None) -> Path:
        """Write the page and the final table, as `cotkit report` does, and return the page's path."""
        folder = self._open()
        if final := write_final_table(folder, self._progress):
            self._progress.say(f"Answers: {final}")
        return write_report(folder, read_results(folder) if results is None else results)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    def _repr_html_(self) -> str:
        frame = self._frame()
        final = frame.final
        sources = list(final.columns.values())[-1]
        embedded = f", {count:,} by the embedder" if (count := sources.count("embedding")) else ""
        summary = (
            f"{final.cell.method} with {final.cell.model}: {display.counted(len(sources), 'row')}, "
            f"{sources.count('model'):,} answered by the model{embedded} and "
            f"{sources.count('mark'):,} by your marks."
        )
        rows = (
            frame.with_columns(final.columns).head(_SHOWN_ROWS).map(_clipped).to_html(escape=True, border=0)
        )
        # Without these classes, Jupyter takes the text between two dollar signs for a formula.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(str(self.folder))}</b><br>'
            f"{escape(summary)}</p>{rows}</div>"
        )

    def _open(self) -> RunFolder:
        return RunFolder.open(self.folder)

    def _frame(self) -> FinalFrame:
        from cotkit.experiments.frames import FinalFrame  # The commands should not wait for pandas.

        folder = self._open()
        take_in_or_warn(folder, self._progress)
        final = FinalTable(folder, followed_cell(folder, self.cell))
        return FinalFrame(final, *self._types_and_input(final))

    def _types_and_input(self, final: FinalTable) -> tuple[OutputTypes, pd.DataFrame | None]:
        return final.types, None


def _clipped(cell: object) -> object:
    return display.clipped(display.one_line(cell), 80) if isinstance(cell, str) else cell


def compare(
    a: Run | str | os.PathLike[str],
    b: Run | str | os.PathLike[str],
    *,
    cell_a: str | None = None,
    cell_b: str | None = None,
) -> Comparison:
    """Say whether run B is better than run A, as `cotkit compare` does. The result has its JSON's fields."""
    first, second = (each if isinstance(each, Run) else Run(each) for each in (a, b))
    return compare_and_publish(
        first.folder, second.folder, cell_a=cell_a or first.cell, cell_b=cell_b or second.cell
    )
