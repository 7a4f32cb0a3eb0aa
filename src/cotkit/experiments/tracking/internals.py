"""Where cotkit leans on MLflow's insides, for want of a public way. Look here first after an upgrade.

MLflow sets the keys below itself, in calls that do not suit us: `start_run` changes the state of the user's
process, `log_input` needs a dataset that is loaded, `log_table` holds every row in memory, and `autolog`
stays on for good.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cotkit.experiments.tracking.store import environment_defaults

PARENT_RUN = "mlflow.parentRunId"
DATASET_CONTEXT = "mlflow.data.context"
LOGGED_ARTIFACTS = "mlflow.loggedArtifacts"
TOKEN_USAGE = "mlflow.chat.tokenUsage"


def is_autolog_callback(callback: object) -> bool:
    """Its class is no part of MLflow's interface, so it is known by its package."""
    return type(callback).__module__.startswith("mlflow.")


@contextmanager
def exporting_traces_to(uri: str) -> Iterator[None]:
    """MLflow opens its traces' store when tracing is switched on, and makes the store if it is missing."""
    import mlflow
    from opentelemetry.trace import NoOpTracerProvider

    default_exists = Path(mlflow.get_tracking_uri().removeprefix("sqlite:///")).exists()
    with ExitStack() as undo, environment_defaults({"MLFLOW_TRACKING_URI": uri}):
        if not isinstance(mlflow.tracing.get_bridged_tracer_provider(), NoOpTracerProvider):
            _reopen_store()
            undo.callback(_reopen_store if default_exists else _forget_store)
        yield


def _reopen_store() -> None:
    import mlflow

    mlflow.tracing.disable()
    mlflow.tracing.enable()


def _forget_store() -> None:
    """This also forgets a destination of the user's, but setting one would have made the default store."""
    import mlflow

    with mlflow.tracing.configure():  # It puts back the user's span processors.
        mlflow.tracing.reset()
