"""A run folder from Python: its table, its marks and its review, and the comparison of two."""

from __future__ import annotations

import os
from collections.abc import Hashable, Mapping
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from cotkit.experiments.final_table import followed_cell, take_in_or_warn, write_final_table
from cotkit.experiments.progress import Progress
from cotkit.experiments.reviewing import compare_and_publish, review_and_publish, update_answers
from cotkit.records import OutputTypes, RunFolder
from cotkit.report import Result, display, read_results, write_report

if TYPE_CHECKING:
    import dspy
    import pandas as pd

    from cotkit.experiments.frames import FinalFrame
    from cotkit.experiments.improving import Improvement
    from cotkit.experiments.spec import ModelEntry
    from cotkit.review.comparison import Comparison
    from cotkit.review.reviewing import Review

_SHOWN_ROWS = 10


class Run:
    """A run folder, made by `apply` or by `cotkit run`. Each call reads the folder as it then is.

    Where that holds several methods, models, tasks or seeds, `cell` names one, as for `cotkit review`.
    By default it is the one that DIR/answers.* follows.
    """

    # What the caller gave `apply`, and a folder cannot hold: an LM, the outputs' classes, and the DataFrame.
    _borrowed_model: ModelEntry | None = None
    _types: OutputTypes | None = None
    _frames: Mapping[str, pd.DataFrame] = {}

    def __init__(
        self, folder: str | os.PathLike[str], cell: str | None = None, *, quiet: bool = False
    ) -> None:
        self.folder, self.cell = Path(folder).expanduser().absolute(), cell
        self._progress = Progress(quiet=quiet)
        self._open()

    @property
    def table(self) -> pd.DataFrame:
        """The input's rows, columns and index, with the best outputs, `confidence`, `status` and `source`.

        A column that the input has already gets the prefix `cotkit_`. Labels given as numbers stay numbers.
        """
        frame = self._frame()
        return frame.with_columns(frame.columns)

    @property
    def results(self) -> list[Result]:
        """The score and the cost of each model, task, method and seed in the folder."""
        return read_results(self._open())

    def to_review(self, n: int | None = None, *, seed: int | None = None) -> pd.DataFrame:
        """Return up to `n` random rows that need a mark, to correct and `mark`.

        Once those are marked, the next call draws more. Without `n`, they are those that the review needs.
        """
        frame = self._frame()
        return frame.to_mark(frame.marking.draw(n, seed))

    def to_improve(self, n: int = 40) -> pd.DataFrame:
        """Return up to `n` rows whose marks would teach most, the best first, to correct and `mark`."""
        from cotkit.experiments.improving import rows_to_improve  # A review should not wait for DSPy.

        frame = self._frame()
        return frame.to_mark(rows_to_improve(frame.marking, n, self._progress))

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
        self._progress.say(f"Marked {display.counted(frame.mark(answers), 'row')}.")
        write_final_table(frame.folder, self._progress, take_in=False)

    def review(
        self, rows: int | None = None, *, accuracy: float | None = None, seed: int | None = None
    ) -> Review:
        """Say what the marks show, as `cotkit review` does. The result has the fields of its JSON."""
        return review_and_publish(
            self.folder, progress=self._progress, cell=self.cell, rows=rows, wanted=accuracy, seed=seed
        )

    def report(self, results: list[Result] | None = None) -> Path:
        """Write the page and the final table, as `cotkit report` does, and return the page's path."""
        folder = self._open()
        update_answers(folder, self._progress)
        return write_report(folder, read_results(folder) if results is None else results)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    def _repr_html_(self) -> str:
        frame = self._frame()
        sources = list(frame.columns.values())[-1]
        embedded = f", {count:,} by the embedder" if (count := sources.count("embedding")) else ""
        summary = (
            f"{frame.cell.method} with {frame.cell.model}: {display.counted(len(sources), 'row')}, "
            f"{sources.count('model'):,} answered by the model{embedded} and "
            f"{sources.count('mark'):,} by your marks."
        )
        head = frame.with_columns(frame.columns).head(_SHOWN_ROWS)
        rows = head.map(_clipped).to_html(escape=True, border=0)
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
        return FinalFrame(folder, followed_cell(folder, self.cell), self._types, self._frames)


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
