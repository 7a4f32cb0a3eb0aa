"""`apply`: make a spec of a table and some options, and run it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, overload

import dspy

from cotkit.answers import output_types
from cotkit.data import as_signature
from cotkit.data.formats.cells import from_numpy, is_instance
from cotkit.errors import unknown
from cotkit.experiments import runner, user_code
from cotkit.experiments.borrowed_lm import borrowed_model
from cotkit.experiments.dry_run import DryRun, make_dry_run
from cotkit.experiments.progress import Progress
from cotkit.experiments.runs import Run
from cotkit.experiments.spec import Spec
from cotkit.records.input_tables import input_digest
from cotkit.report import Result, cut_off_hints, one_answer_warnings

_OWN_CODE = ("program", "teleprompter")
_SINGULARS = {"methods": "method", "models": "model", "seeds": "seed"}
_KEYS = [_SINGULARS.get(key, key) for key in Spec.model_fields if key not in ("tasks", "format", "base")]
_OPTIONS = sorted([*_KEYS, *_OWN_CODE, "dry_run", "quiet"])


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
