"""Find and open the MLflow store, and say what to do when it cannot be used.

MLflow's settings belong to the user's process, so those that a run changes are put back.
"""

import logging
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self
from urllib.parse import unquote

from filelock import FileLock

from cotkit.errors import InputError
from cotkit.files import atomic_write
from cotkit.models import redacted_url
from cotkit.records import RUNS

_EXPERIMENT = "cotkit"
_SQLITE = "sqlite:///"
_WORD = re.compile(r"[^:@/?&=;#]+")
_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # By default a server that is down holds up each call for four minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}


class _DeletedExperimentError(Exception):
    def __init__(self, experiment: Any) -> None:
        super().__init__(f"The experiment {experiment.name} was deleted.")
        self.experiment_id = experiment.experiment_id


@dataclass(frozen=True)
class TrackingStore:
    uri: str = field(repr=False)  # It may hold a password or a token.

    @classmethod
    def chosen(cls) -> Self:
        import mlflow

        local = f"{_SQLITE}{(RUNS / 'mlflow.db').resolve()}"
        return cls(mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else local)

    @property
    def shown(self) -> str:
        return self.uri if self.uri.startswith(_SQLITE) else redacted_url(self.uri)

    @property
    def how_to_open(self) -> str:
        if self.uri.startswith(("http", "databricks")):
            return self.shown
        return f"mlflow ui --backend-store-uri {self._in_a_command}"

    @property
    def experiment_name(self) -> str:
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or _EXPERIMENT
        # Who can read the rows depends on the folder, so the user chooses it.
        if self.uri.startswith("databricks") and not name.startswith("/"):
            raise InputError(
                "On Databricks an experiment is a path. Set MLFLOW_EXPERIMENT_NAME to one, "
                f"such as /Users/YOU/{name}."
            )
        return name

    def open(self) -> tuple[Any, str]:
        """Return a client and the id of the experiment, making the store and the experiment if need be."""
        import mlflow

        name, artifacts = self.experiment_name, None
        if self.uri.startswith(_SQLITE):
            database = Path(self.uri.removeprefix(_SQLITE)).resolve()
            _create_database(database)
            # Left to itself, MLflow would put artifacts wherever the first run was started.
            artifacts = (database.parent / "mlflow-artifacts").as_uri()
        client = mlflow.MlflowClient(self.uri)
        if not (found := client.get_experiment_by_name(name)):
            try:
                return client, client.create_experiment(name, artifacts)
            except mlflow.MlflowException:
                # Another run may have just made it.
                if not (found := client.get_experiment_by_name(name)):
                    raise
        if found.lifecycle_stage == "deleted":
            raise _DeletedExperimentError(found)
        return client, found.experiment_id

    def explain(self, error: Exception) -> str:
        """Return the cause of a failure and its remedy, with no secret in either."""
        cause = self._scrubbed(str(error)).strip().partition("\n")[0][:200]
        if isinstance(error, InputError):
            return cause
        if isinstance(error, _DeletedExperimentError):
            restore = f"mlflow experiments restore --experiment-id {error.experiment_id}"
            return (
                f"{cause} Set MLFLOW_EXPERIMENT_NAME to another name, "
                f"or run `MLFLOW_TRACKING_URI={self._in_a_command} {restore}`."
            )
        if "MLFLOW_ALLOW_FILE_STORE" in str(error):
            return (
                "MLflow no longer writes to a folder of files. Set MLFLOW_TRACKING_URI to a database, "
                "such as sqlite:///mlflow.db, or set MLFLOW_ALLOW_FILE_STORE=true."
            )
        if "mlflow db upgrade" in str(error):
            return (
                "Another version of MLflow wrote the database. If that was a newer one, upgrade MLflow. "
                f"Otherwise back it up, and run `mlflow db upgrade {self._in_a_command}`."
            )
        return f"{cause}\nMend that, or set MLFLOW_TRACKING_URI to another store."

    @property
    def _in_a_command(self) -> str:
        return shlex.quote(self.uri) if self.shown == self.uri else '"$MLFLOW_TRACKING_URI"'

    def _scrubbed(self, text: str) -> str:
        """Hide every word of the address that is not shown: errors quote it whole, in part or decoded."""
        hidden = set(_WORD.findall(self.uri)) - set(_WORD.findall(self.shown))
        text = text.replace(self.uri, self.shown)
        for word in sorted({*hidden, *map(unquote, hidden)}, key=len, reverse=True):
            text = re.sub(rf"(?<![a-z]){re.escape(word)}(?![a-z])", "...", text)
        return text


def _create_database(path: Path) -> None:
    """Build a missing store apart. MLflow cannot open one whose migrations were cut short, or ran twice."""
    import mlflow

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        if not path.exists():
            with TemporaryDirectory(ignore_cleanup_errors=True) as scratch, atomic_write(path) as draft:
                built = Path(scratch, "mlflow.db")
                mlflow.MlflowClient(f"{_SQLITE}{built}")
                shutil.copyfile(built, draft)


@contextmanager
def quiet_mlflow() -> Iterator[None]:
    """Import MLflow with no telemetry, and silence its log, which quotes the store's password."""
    with environment_defaults(_ENVIRONMENT):
        import mlflow

        logger = logging.getLogger(mlflow.__name__)
        level = logger.level
        logger.setLevel(logging.CRITICAL)
        try:
            yield
        finally:
            logger.setLevel(level)


@contextmanager
def environment_defaults(variables: Mapping[str, str]) -> Iterator[None]:
    added = {name: value for name, value in variables.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
