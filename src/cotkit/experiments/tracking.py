"""Mirror a run folder in MLflow: a parent run for the experiment, and a child for each cell.

The folder is the record. Whatever MLflow misses now, it gets when the command is repeated.
"""

import logging
import os
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self
from urllib.parse import urlsplit

from filelock import FileLock

from cotkit.experiments import tracked
from cotkit.experiments.progress import Progress
from cotkit.files import replacing
from cotkit.records.folder import RUNS, RunFolder
from cotkit.report.results import Result

EXPERIMENT = "cotkit"
_SQLITE = "sqlite:///"
_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # By default a server that is down holds up each call for four minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}
# Tags by which a later command finds the runs again, and knows whether they are up to date.
_FOLDER, _CELL, _STATE = "cotkit.folder_id", "cotkit.cell", "cotkit.state"


class Tracker:
    def __init__(self, folder: RunFolder, progress: Progress, *, tracing: bool = False) -> None:
        for name, value in _ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        import mlflow

        self._folder = folder
        self._progress = progress
        self._tracing = tracing
        self._client: Any = None
        self._runs: dict[str, Any] = {}  # By the name of the cell; the parent's is empty.
        self._finished = False
        local = f"{_SQLITE}{(RUNS / 'mlflow.db').resolve()}"
        self.uri: str = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else local

    @property
    def how_to_open(self) -> str | None:
        if not self._finished:
            return None
        shown = self._scrubbed(self.uri)
        return shown if shown.startswith("http") else f"mlflow ui --backend-store-uri {shlex.quote(shown)}"

    def __enter__(self) -> Self:
        """Open the parent run, so that a store that cannot be used is reported before any model time."""
        import mlflow

        with self._guarded():
            database = (
                Path(self.uri.removeprefix(_SQLITE)).resolve() if self.uri.startswith(_SQLITE) else None
            )
            if database:
                _create_database(database)
            self._client = mlflow.MlflowClient(self.uri)
            self._experiment = self._experiment_id(database)
            self._find_runs()
            self._parent = self._run("", self._folder.manifest.name, {}).info.run_id
            if self._tracing:
                mlflow.set_tracking_uri(self.uri)
                mlflow.set_experiment(experiment_id=self._experiment)
                mlflow.dspy.autolog(silent=True)
        return self

    def __exit__(self, *_error: object) -> None:
        import mlflow

        if self._tracing:
            mlflow.dspy.autolog(disable=True, silent=True)
            mlflow.flush_trace_async_logging()
        if self._client and not self._finished:
            with self._guarded():
                self._client.set_terminated(self._parent, "KILLED")

    def log(self, results: Sequence[Result]) -> None:
        """Log each result that MLflow lacks or has an older state of, and set its `mlflow_run_id`."""
        for result in results:
            if self._client:
                with self._guarded():
                    result.mlflow_run_id = self._log(result)

    def finish(self) -> None:
        """Attach the report, its figures and the exported tables to the parent run."""
        if not self._client:
            return
        with self._guarded():
            path = self._folder.path
            for file in [path / "run.json", path / "report.html", *path.glob("results.*")]:
                self._client.log_artifact(self._parent, str(file))
            for figure in path.glob("figures/*.png"):
                self._client.log_artifact(self._parent, str(figure), "figures")
            self._client.set_terminated(self._parent)
            self._finished = True

    def _log(self, result: Result) -> str:
        from mlflow.entities import Dataset, DatasetInput, Metric, Param
        from mlflow.utils.time import get_current_time_millis

        cell, client = result.cell, self._client
        title = f"{cell.method}, {cell.task}, seed {cell.seed}"
        run = self._run(cell.name, title, {"mlflow.parentRunId": self._parent})
        run_id, metrics = run.info.run_id, tracked.metrics(result)
        if run.data.tags.get(_STATE) == (state := ascii(sorted(metrics.items()))):
            return run_id

        now = get_current_time_millis()
        params = tracked.params(result, self._folder.manifest.versions)
        client.log_batch(
            run_id,
            metrics=[Metric(name, value, now, 0) for name, value in metrics.items()],
            # MLflow refuses to change a parameter, and a version may have changed since.
            params=[Param(name, value) for name, value in params.items() if name not in run.data.params],
        )
        data = Dataset(cell.task, cell.settings["data_digest"][:32], "cotkit", "{}")
        client.log_inputs(run_id, [DatasetInput(data, [])])
        with tracked.files(self._folder, cell) as files:
            for file in files:
                client.log_artifact(run_id, str(file))
        client.set_tag(run_id, "mlflow.loggedArtifacts", tracked.TABLE_TAG)
        client.set_terminated(run_id)
        client.set_tag(run_id, _STATE, state)  # Last, so that a half-logged run is logged again.
        return run_id

    def _experiment_id(self, database: Path | None) -> str:
        from mlflow import MlflowException

        # Left to itself, MLflow would put artifacts wherever the first run was started.
        artifacts = (database.parent / "mlflow-artifacts").as_uri() if database else None
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or EXPERIMENT
        if found := self._client.get_experiment_by_name(name):
            return found.experiment_id
        try:
            return self._client.create_experiment(name, artifacts)
        except MlflowException:
            if found := self._client.get_experiment_by_name(name):  # Another run has just made it.
                return found.experiment_id
            raise

    def _find_runs(self) -> None:
        ours, token = f"tags.`{_FOLDER}` = '{self._folder.manifest.id}'", None
        while True:
            page = self._client.search_runs([self._experiment], ours, page_token=token)
            self._runs |= {run.data.tags.get(_CELL, ""): run for run in page}
            if not (token := page.token):
                return

    def _run(self, cell: str, title: str, tags: dict[str, str]) -> Any:
        if cell not in self._runs:
            tags = tags | {_FOLDER: self._folder.manifest.id} | ({_CELL: cell} if cell else {})
            self._runs[cell] = self._client.create_run(self._experiment, tags=tags, run_name=title)
        return self._runs[cell]

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        logger = logging.getLogger("mlflow")
        level = logger.level
        logger.setLevel(logging.ERROR)  # It narrates the creation of a database.
        try:
            yield
        except Exception as error:  # MLflow lets through whatever its stores and their drivers raise.
            self._client = None
            cause = self._scrubbed(str(error)).strip().partition("\n")[0][:200]
            self._progress.say(
                f"Cannot log to MLflow at {self._scrubbed(self.uri)}: {cause}\n"
                f"The results are safe in {self._folder.path}. Repeat the command later to log them."
            )
        finally:
            logger.setLevel(level)

    def _scrubbed(self, text: str) -> str:
        credentials, at, _ = urlsplit(self.uri).netloc.rpartition("@")
        return text.replace(credentials + at, "") if at else text


def _create_database(path: Path) -> None:
    """Build a missing store apart. MLflow cannot open one whose migrations were cut short, or ran twice."""
    import mlflow

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        if not path.exists():
            with TemporaryDirectory(ignore_cleanup_errors=True) as scratch, replacing(path) as draft:
                built = Path(scratch, "mlflow.db")
                mlflow.MlflowClient(f"{_SQLITE}{built}")
                shutil.copyfile(built, draft)
