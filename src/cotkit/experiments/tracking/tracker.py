"""Mirror a run folder in MLflow: a parent run for the experiment, and a child for each cell.

The folder is the record. Whatever MLflow misses now, it gets when the command is repeated.
"""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self

from cotkit.experiments.progress import Progress
from cotkit.experiments.tracking import internals, run_data
from cotkit.experiments.tracking.store import TrackingStore, quiet_mlflow
from cotkit.files import digest
from cotkit.records import RunFolder
from cotkit.report import Result, report_files
from cotkit.report.results import content_digest

# Tags by which a later command finds the runs again, and knows whether they are up to date.
_FOLDER, _CELL, _STATE, _NAMES = "cotkit.folder_id", "cotkit.cell", "cotkit.state", "cotkit.names"
_ARTIFACTS = "cotkit.artifacts"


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
            if self._client:
                with self._guarded():
                    result.mlflow_run_id = self._log(result)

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

    def _log(self, result: Result) -> str:
        cell, attach = result.cell, partial(self._attach_artifacts, result)
        params, metrics = run_data.params(result, self._folder.manifest.cells), run_data.metrics(result)
        return self._update(cell.name, run_data.title(cell), params, metrics, run_data.tags(result), attach)

    def _attach_artifacts(self, result: Result, run_id: str) -> None:
        """Attach the cell's rows, program and prompt, unless the run has them, as it does after a review."""
        cell, state = result.cell, content_digest(self._folder, result)
        if self._runs[cell.name].data.tags.get(_ARTIFACTS) == state:
            return
        prompt = run_data.prompt(self._folder, cell)
        self._client.log_inputs(run_id, [run_data.dataset(cell)])
        with run_data.files(self._folder, result, prompt) as files:
            self._attach(files, run_id)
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
            tags = {
                name: tag for name, tag in run.data.tags.items() if name not in (_STATE, _ARTIFACTS)
            } | tags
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
