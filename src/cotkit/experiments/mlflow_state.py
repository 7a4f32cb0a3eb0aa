"""Change MLflow's settings for the length of a run. They belong to the user's process, and are put back."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

import dspy

_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # By default a server that is down holds up each call for four minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}


@contextmanager
def quiet_mlflow() -> Iterator[None]:
    """Import MLflow with no telemetry, and silence its log, which quotes the store's password."""
    with _defaults(_ENVIRONMENT):
        import mlflow

        logger = logging.getLogger(mlflow.__name__)
        level = logger.level
        logger.setLevel(logging.CRITICAL)
        try:
            yield
        finally:
            logger.setLevel(level)


@contextmanager
def traced(uri: str, experiment_id: str) -> Iterator[None]:
    """Log each call of a DSPy module as a trace.

    `mlflow.set_experiment` and `mlflow.dspy.autolog` would do this for good: neither can be undone.
    """
    import mlflow
    from mlflow.dspy.callback import MlflowCallback
    from mlflow.utils.autologging_utils import AUTOLOGGING_INTEGRATIONS

    with ExitStack() as undo:
        if not mlflow.is_tracking_uri_set():
            mlflow.set_tracking_uri(uri)
            undo.callback(mlflow.set_tracking_uri, None)
        undo.enter_context(_defaults({"MLFLOW_TRACING_DESTINATION": experiment_id}))

        undo.callback(AUTOLOGGING_INTEGRATIONS.update, dict(AUTOLOGGING_INTEGRATIONS))
        undo.callback(AUTOLOGGING_INTEGRATIONS.pop, "dspy")
        AUTOLOGGING_INTEGRATIONS["dspy"] = {"log_traces": True}  # The callback does nothing without it.
        others = [each for each in dspy.settings.callbacks if not isinstance(each, MlflowCallback)]
        undo.enter_context(dspy.context(callbacks=[*others, MlflowCallback()], track_usage=True))
        undo.callback(mlflow.flush_trace_async_logging)
        yield


@contextmanager
def _defaults(variables: Mapping[str, str]) -> Iterator[None]:
    added = {name: value for name, value in variables.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
