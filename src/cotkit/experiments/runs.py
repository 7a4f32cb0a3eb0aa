"""Tables from Python: `apply` runs a job, a `Run` has its table and marks, and `compare` pairs two runs."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, overload

import dspy

from cotkit.answers import output_types
from cotkit.data import as_signature
from cotkit.data.formats.cells import from_numpy, is_instance
from cotkit.errors import unknown
from cotkit.experiments import runner, user_code
from cotkit.experiments.connections import borrowed_model
from cotkit.experiments.dry_run import DryRun, make_dry_run
from cotkit.experiments.final_table import followed_cell, take_in_or_warn, write_final_table
from cotkit.experiments.progress import Progress
from cotkit.experiments.reviewing import compare_and_publish, review_and_publish, update_answers
from cotkit.experiments.spec import Spec
from cotkit.records import OutputTypes, RunFolder
from cotkit.records.input_tables import input_digest
from cotkit.report import Result, cut_off_hints, display, one_answer_warnings, read_results, write_report

if TYPE_CHECKING:
    import dspy
    import pandas as pd

    from cotkit.experiments.frames import FinalFrame
    from cotkit.experiments.improving import Improvement
    from cotkit.experiments.spec import ModelEntry
    from cotkit.review.comparison import Comparison
    from cotkit.review.review import Review

_SHOWN_ROWS = 10

_OWN_CODE = ("program", "teleprompter")
_SINGULARS = {"methods": "method", "models": "model", "seeds": "seed"}
_KEYS = [_SINGULARS.get(key, key) for key in Spec.model_fields if key not in ("tasks", "format", "base")]
_OPTIONS = sorted([*_KEYS, *_OWN_CODE, "dry_run", "quiet"])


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


@overload
def apply(table: Any, *, dry_run: Literal[False] = False, quiet: bool = False, **options: Any) -> Run: ...
@overload
def apply(table: Any, *, dry_run: Literal[True], quiet: bool = False, **options: Any) -> DryRun: ...
def apply(table: Any, *, dry_run: bool = False, quiet: bool = False, **options: Any) -> Run | DryRun:
    """Answer every row of a DataFrame, a Series, a list or a file, as `cotkit run` does.

        run = cotkit.apply(tickets, instruction="Route the ticket.", choices=teams, out="routed")

    The options are the keys of a spec, such as `input`, `signature`, `method`, `url` and `cache`. `program`
    takes a module, to which a `method` may give demos; for one of your own, `signature` names its columns and
    outputs. `model` takes a name or an LM; with neither that nor `url`, the model is DSPy's configured one,
    or else the default. A second call with the same `out` asks only for new rows. `table` is never changed.

    With `dry_run` nothing is asked or written, and the result has the fields of that command's JSON.
    """
    spec = _spec_of(table, options)
    if dry_run:
        return make_dry_run(spec)
    results = runner.run(spec, quiet=quiet)
    for warning in run_warnings(results):
        Progress(quiet=quiet).say(warning)
    return _AppliedRun(results, table, spec, quiet=quiet)


class _AppliedRun(Run):
    """It has the caller's own objects and classes, of which a folder has only the text and the shape."""

    def __init__(self, results: runner.Results, table: Any, spec: Spec, *, quiet: bool) -> None:
        cell = results[-1].cell
        super().__init__(results.folder, cell.name, quiet=quiet)
        self._borrowed_model = spec.models[-1] if spec.models[-1].lm else None
        if spec.signature and not user_code.is_reference(spec.signature) and not spec.choices:
            self._types = output_types(as_signature(spec.signature))
        if is_instance(table, "pandas", "DataFrame"):
            self._frames = {input_digest(self._open(), cell): table.copy()}


def run_warnings(results: Sequence[Result]) -> Iterator[str]:
    """Yield what whoever sees no table of results must still be told."""
    for result in results:
        if result.failed:
            yield f"{result.failed} rows of {result.method} failed, the first with: {result.first_error}"
    yield from (*cut_off_hints(results), *one_answer_warnings(results))


def _plain(value: Any) -> Any:
    """A list may come as a set, a column or an array, and a folder as its `Run`."""
    if isinstance(value, os.PathLike):
        return Path(value)
    return sorted(value, key=str) if isinstance(value, set | frozenset) else from_numpy(value)


def _spec_of(table: Any, given: Mapping[str, Any]) -> Spec:
    options: dict[str, Any] = {}
    for written, value in given.items():
        if (name := _SINGULARS.get(written, written)) not in _OPTIONS:
            raise unknown("option", written, _OPTIONS)
        if value is not None:
            options[name] = _plain(value)
    if "out" in options:
        options["out"] = Path(options["out"]).expanduser()

    methods = options.pop("method", [])
    methods = [name.strip() for name in methods.split(",")] if isinstance(methods, str) else methods
    if own := {name: options.pop(name) for name in _OWN_CODE if name in options}:
        methods = [{"name": name} | own for name in methods or [None]]
    states_outputs = options.keys() & {"signature", "choices", "kind"}
    if isinstance(program := own.get("program"), dspy.Module) and not states_outputs:
        options["signature"] = user_code.signature_brought_by(program)

    model = options.pop("model", None if "url" in options else dspy.settings.lm)
    if isinstance(model, dspy.BaseLM):
        model = borrowed_model(model, options)
    models = {} if model is None else {"models": os.fspath(model) if isinstance(model, Path) else model}
    return Spec(tasks=[{"name": table}]).with_options(methods=methods, **models, **options)
