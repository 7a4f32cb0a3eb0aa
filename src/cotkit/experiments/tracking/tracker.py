"""Mirror a run folder in MLflow: a parent run for the experiment, and a child for each cell.

The folder is the record. Whatever MLflow misses now, it gets when the command is repeated.

The parent holds run.json, the report, its figures and the exported tables. A child holds the settings and
versions as parameters, the scores and costs as metrics, and the rows, program, demos and prompt.txt as
artifacts. The names are the same for every method, so that runs can be compared.
"""

import json
import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from cotkit.errors import InputError
from cotkit.experiments.progress import Progress
from cotkit.experiments.tracking import internals
from cotkit.experiments.tracking.store import TrackingStore, quiet_mlflow
from cotkit.files import digest, read_json
from cotkit.models import Cost
from cotkit.records import Cell, Compilation, Row, RunFolder, folder_name
from cotkit.report import Result, report_files
from cotkit.report.exports import flat_figures
from cotkit.report.results import content_digest

# Tags by which a later command finds the runs again, and knows whether they are up to date.
_FOLDER, _CELL, _STATE, _NAMES = "cotkit.folder_id", "cotkit.cell", "cotkit.state", "cotkit.names"
_ARTIFACTS = "cotkit.artifacts"

_TABLE = "rows.json"
_MAX_PARAM_CHARACTERS = 500  # The whole of a longer one is in the parent's run.json.
_METRIC_NAME = re.compile(r"[\w -]{1,100}")
_MOST_LABELS_AS_METRICS = 100


class Tracker:
    """A context manager. A store that fails is reported once, and the run goes on without it.

    Attributes:
        uri: the store's address, without its password or token.
        how_to_open: the address or command that shows the runs; None until all of them are logged.
    """

    uri: str
    how_to_open: str | None = None

    def __init__(self, folder: RunFolder, progress: Progress, *, tracing: bool = False) -> None:
        self._folder = folder
        self._progress = progress
        self._tracing = tracing
        self._client: Any = None
        self._runs: dict[str, Any] = {}  # By the name of the cell; the parent's is empty.

    def __enter__(self) -> Self:
        """Open the parent run, so that a store that cannot be used is reported before any model time."""
        with ExitStack() as undo:
            undo.enter_context(quiet_mlflow())
            self._store = TrackingStore.chosen()
            self.uri = self._store.shown
            with self._guarded():
                self._client, self._experiment = self._store.open()
                self._find_runs()
                self._parent = self._run("", self._folder.manifest.name).info.run_id
                if self._tracing:
                    from cotkit.experiments.tracking.tracing import traced  # A review does not wait for DSPy.

                    undo.enter_context(traced(self._store.uri, self._experiment))
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_error: object) -> None:
        with self._undo, self._guarded():
            if self._client and not self.how_to_open:
                self._client.set_terminated(self._parent, "KILLED")

    def log(self, results: Sequence[Result]) -> None:
        """Log each result that MLflow lacks or has an older state of, and set its `mlflow_run_id`."""
        for result in results:
            cell, attach = result.cell, partial(self._attach_artifacts, result)
            title = f"{cell.method}, {cell.task}, {cell.model}, seed {cell.seed}"
            if self._client:
                with self._guarded():
                    params = _params(result, self._folder.manifest.cells)
                    metrics, tags = _metrics(result), _tags(result)
                    result.mlflow_run_id = self._update(cell.name, title, params, metrics, tags, attach)

    def record(
        self,
        key: str,
        title: str,
        params: Mapping[str, str],
        metrics: Mapping[str, float],
        files: Sequence[Path],
    ) -> str | None:
        """Log work that is no cell as a child run, found again by `key`. Return its id, if it was logged."""
        if self._client:
            with self._guarded():
                return self._update(key, title, params, metrics, {}, partial(self._attach, files))
        return None

    def finish(self) -> None:
        """Attach the manifest, the report, its figures and the exported tables to the parent run."""
        if not self._client:
            return
        with self._guarded():
            for file in [self._folder.manifest_file, *report_files(self._folder)]:
                within = None if file.parent == self._folder.path else file.parent.name
                self._client.log_artifact(self._parent, str(file), within)
            self._client.set_terminated(self._parent)
            self.how_to_open = self._store.how_to_open

    def _attach_artifacts(self, result: Result, run_id: str) -> None:
        """Attach the cell's rows, program and prompt, unless the run has them, as it does after a review."""
        cell, state = result.cell, content_digest(self._folder, result)
        if self._runs[cell.name].data.tags.get(_ARTIFACTS) == state:
            return
        prompt = first_requests(self._folder, cell)
        self._client.log_inputs(run_id, [_dataset(cell)])
        with TemporaryDirectory() as scratch:
            _write_table(self._folder, result, Path(scratch, _TABLE))
            if prompt:
                Path(scratch, "prompt.txt").write_text(prompt, encoding="utf-8", errors="replace")
            self._attach([*Path(scratch).iterdir(), *self._folder.files(cell)], run_id)
        self._client.set_tag(run_id, "prompt_digest", digest(prompt)[:12])
        self._client.set_tag(run_id, _ARTIFACTS, state)

    def _attach(self, files: Sequence[Path], run_id: str) -> None:
        for file in files:
            self._client.log_artifact(run_id, str(file))

    def _update(
        self,
        key: str,
        title: str,
        params: Mapping[str, str],
        metrics: Mapping[str, float],
        tags: dict[str, str],
        attach: Callable[[str], None],
    ) -> str:
        from mlflow.entities import Metric, Param, RunTag

        client, names = self._client, sorted([*params, *metrics])
        tags = tags | {internals.PARENT_RUN: self._parent, _NAMES: " ".join(names)}
        run = self._run(key, title)
        if run.data.tags.get(_STATE) == (state := digest([params, metrics, tags])):
            return run.info.run_id
        if _contradicts(run, params, names):
            # MLflow can neither change a parameter nor remove a metric. The user's own tags move over.
            client.delete_run(self._runs.pop(key).info.run_id)
            kept = {name: tag for name, tag in run.data.tags.items() if name not in (_STATE, _ARTIFACTS)}
            tags = kept | tags
            run = self._run(key, title)

        run_id, now = run.info.run_id, int(1000 * time.time())
        client.log_batch(
            run_id,
            metrics=[Metric(name, value, now, 0) for name, value in metrics.items()],
            params=[Param(name, value) for name, value in params.items()],
            tags=[RunTag(name, tag) for name, tag in tags.items()],
        )
        attach(run_id)
        client.set_terminated(run_id)
        client.set_tag(run_id, _STATE, state)  # Last, so that a half-logged run is logged again.
        self._runs[key] = client.get_run(run_id)
        return run_id

    def _find_runs(self) -> None:
        ours, token = f"tags.`{_FOLDER}` = '{self._folder.manifest.id}'", None
        while True:
            page = self._client.search_runs([self._experiment], ours, page_token=token)
            self._runs |= {run.data.tags.get(_CELL, ""): run for run in page}
            if not (token := page.token):
                return

    def _run(self, cell: str, title: str) -> Any:
        if cell not in self._runs:
            tags = {_FOLDER: self._folder.manifest.id} | ({_CELL: cell} if cell else {})
            self._runs[cell] = self._client.create_run(self._experiment, tags=tags, run_name=title)
        return self._runs[cell]

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # MLflow lets through whatever its stores and their drivers raise.
            self._client = None
            self._progress.say(
                f"Cannot log to MLflow at {self.uri}: {self._store.explain(error)}\n"
                f"The results are safe in {self._folder.path}, and repeating the command then logs them."
            )


def _contradicts(run: Any, params: Mapping[str, str], names: Collection[str]) -> bool:
    """Say whether a run shows a setting that has changed, or a figure of ours that no longer applies."""
    changed = any(run.data.params.get(name, value) != value for name, value in params.items())
    return changed or any(name not in names for name in run.data.tags.get(_NAMES, "").split())


def _params(result: Result, cells: Sequence[Cell]) -> dict[str, str]:
    """Return the cell's own settings, and None for those that only others of `cells` have."""
    cell = result.cell
    values: dict[str, object] = {name: None for other in cells for name in other.settings} | cell.settings
    values |= {"model": cell.model, "task": cell.task, "method": cell.method, "seed": cell.seed}
    values |= {"kind": cell.kind, "metric": result.metric}
    values |= {f"version.{name}": number for name, number in cell.versions.items()}
    return {name: str(value)[:_MAX_PARAM_CHARACTERS] for name, value in values.items()}


def _tags(result: Result) -> dict[str, str]:
    note = result.compilation and result.compilation.note
    return ({"note": note[:_MAX_PARAM_CHARACTERS]} if note else {}) | {
        "baseline": result.baseline or result.method,
        internals.LOGGED_ARTIFACTS: json.dumps([{"path": _TABLE, "type": "table"}]),
    }


def _metrics(result: Result) -> dict[str, float]:
    values = flat_figures(result) | label_metrics(result)
    del values["seed"]
    if result.metric:
        values[result.metric] = result.score
        if result.baseline is None:  # It is the baseline, which differs from itself by nothing.
            values |= {"difference": 0, "difference_low": 0, "difference_high": 0, "difference_p": 1}
    compiled = result.compilation or Compilation([], Cost())
    for stage, cost in (("pool", compiled.pool_cost), ("selection", compiled.cost)):
        values |= {f"{stage}_{name}": amount for name, amount in vars(cost).items()}
    return {name: float(value) for name, value in values.items() if not isinstance(value, str | None)}


def label_metrics(result: Result) -> dict[str, float]:
    """Return each label's share, precision and recall, unless there are many labels."""
    return {
        f"{output}.{_metric_name(label)}.{part}": figure
        for output, confusion in result.labels.items()
        if len(confusion.scores) <= _MOST_LABELS_AS_METRICS
        for label, score in confusion.scores.items()
        for part in ("share", "precision", "recall")
        if (figure := getattr(score, part)) is not None
    }


def _metric_name(label: str) -> str:
    """A hash keeps apart the labels that MLflow cannot spell, such as C++ and C#."""
    return label if _METRIC_NAME.fullmatch(label) else folder_name(label)


def _dataset(cell: Cell) -> Any:
    from mlflow.entities import Dataset, DatasetInput, InputTag

    source = {"tags": {"task": cell.task, "benchmark": cell.benchmark}}
    data = Dataset(cell.task, cell.settings["data_digest"][:32], "code", json.dumps(source))
    return DatasetInput(data, [InputTag(internals.DATASET_CONTEXT, "eval")])


def first_requests(folder: RunFolder, cell: Cell) -> str:
    """Return the first request of each of the saved program's steps, with `{name}` for each input."""
    # The folder's files are the record, and one that cannot be shown must not keep the scores from MLflow.
    with suppress(InputError):
        choices = next((row.get("choices") for row in folder.rows(cell)), None)
        options = {"choices": choices} if choices else {}
        steps = dict(_prompts(read_json(folder.program(cell), "a saved program"), "", options))
        return "\n\n".join(f"# {name}\n{text}" if len(steps) > 1 else text for name, text in steps.items())
    return ""


def _prompts(state: Any, name: str, options: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Go by the state, as a user's own module cannot be rebuilt from it."""
    from cotkit.programs.saving import HEADER, from_state  # A review does not wait for DSPy.
    from cotkit.programs.signatures import is_required_input

    if isinstance(state, list):
        for number, each in enumerate(state):
            yield from _prompts(each, f"{name}[{number}]", options)
    elif isinstance(state, dict) and not isinstance(state.get("signature"), dict):  # It may be a row's word.
        for key, each in state.items():
            yield from _prompts(each, f"{name}.{key}".lstrip("."), options)
    elif isinstance(state, dict) and HEADER in state:
        step = from_state(state)
        needed = [name for name, field in step.signature.input_fields.items() if is_required_input(field)]
        yield name, step.prompt(**{name: f"{{{name}}}" for name in needed} | options)
    elif isinstance(state, dict):  # DSPy's own predictor, whose layout is its adapter's.
        demos = [json.dumps(demo, ensure_ascii=False) for demo in state.get("demos", ())]
        yield name, "\n".join([state["signature"]["instructions"], *demos])


def _write_table(folder: RunFolder, result: Result, path: Path) -> None:
    """MLflow's own `log_table` would hold every row in memory, and append on a second call."""
    rows = folder.rows(result.cell)
    present = {name for row in rows for name in row}
    columns = [name for name in Row.__annotations__ if name in present]
    with path.open("w", encoding="utf-8") as file:
        file.write(f'{{"columns": {json.dumps(columns)}, "data": [')
        for number, row in enumerate(rows):
            if mark := result.grades.get(row["id"]):
                row["correct"] = mark.right
            file.write(",\n" * bool(number) + json.dumps([row.get(name) for name in columns]))
        file.write("]}")
