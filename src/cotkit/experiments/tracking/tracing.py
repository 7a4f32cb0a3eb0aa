"""Log each call of a DSPy module as an MLflow trace, for the length of a run.

`mlflow.dspy.autolog`, `set_experiment` and `set_tracking_uri` would do this for good, and the last also
forgets where the user's own traces go.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dspy
from dspy.lm15 import Request, Response
from dspy.utils.callback import BaseCallback

from cotkit.answers import as_json
from cotkit.experiments.tracking import internals
from cotkit.programs.predict import format_prompt


@contextmanager
def traced(uri: str, experiment_id: str) -> Iterator[None]:
    import mlflow

    with ExitStack() as undo:
        if not mlflow.is_tracking_uri_set():
            undo.enter_context(internals.exporting_traces_to(uri))
        # With autologging on, its callback would log each call a second time.
        others = [each for each in dspy.settings.callbacks if not internals.is_autolog_callback(each)]
        undo.enter_context(dspy.context(callbacks=[*others, _Spans(experiment_id)]))
        undo.callback(mlflow.flush_trace_async_logging)
        yield


class _Spans(BaseCallback):
    def __init__(self, experiment_id: str) -> None:
        self._experiment_id = experiment_id
        self._open: dict[str, tuple[ExitStack, Any]] = {}

    def on_module_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        self._start(call_id, type(instance).__name__, "CHAIN", inputs["kwargs"] or inputs["args"])

    def on_module_end(self, call_id: str, outputs: Any, exception: Exception | None = None) -> None:
        self._end(call_id, outputs.toDict() if isinstance(outputs, dspy.Prediction) else outputs, exception)

    def on_lm_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        prompt = inputs.get("prompt")
        shown = format_prompt(prompt) if isinstance(prompt, Request) else prompt
        self._start(call_id, instance.model, "LLM", {"prompt": shown})

    def on_lm_end(self, call_id: str, outputs: Any, exception: Exception | None = None) -> None:
        if isinstance(outputs, Response):
            read, written = outputs.usage.input_tokens or 0, outputs.usage.output_tokens or 0
            usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
            self._open[call_id][1].set_attribute(internals.TOKEN_USAGE, usage)
            outputs = {"text": outputs.text, "finish_reason": outputs.finish_reason}
        self._end(call_id, outputs, exception)

    def _start(self, call_id: str, name: str, span_type: str, inputs: Any) -> None:
        import mlflow
        from mlflow.entities import MlflowExperimentLocation

        # Only a root span has a destination.
        where = None if mlflow.get_current_active_span() else MlflowExperimentLocation(self._experiment_id)
        ending = ExitStack()
        span = ending.enter_context(mlflow.start_span(name, span_type, trace_destination=where))
        self._open[call_id] = ending, span
        span.set_inputs(as_json(inputs))

    def _end(self, call_id: str, outputs: Any, exception: Exception | None) -> None:
        ending, span = self._open.pop(call_id)
        with ending:
            if exception:
                span.record_exception(exception)
            else:
                span.set_outputs(as_json(outputs))
