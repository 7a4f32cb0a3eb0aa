"""cotkit's metrics as scorers for `mlflow.genai.evaluate`."""

from collections.abc import Callable, Mapping
from typing import Any

import dspy

from cotkit.errors import InputError
from cotkit.metrics.grading import answer_match

_EXPECTED = "expected_response"  # MLflow's own name for a gold.


def mlflow_scorer(metric: Callable[..., Any] = answer_match, *, name: str | None = None) -> Any:
    """Return `answer_match`, a `SimilarityMetric` or any metric that GEPA takes, as an MLflow scorer.

        mlflow.genai.evaluate(data, scorers=[cotkit.mlflow_scorer(cotkit.answer_match)], predict_fn=...)

    A row's `inputs` and `expectations` are the example. Its `outputs` are a prediction, a dict of fields or
    a bare answer. The metric's feedback is the score's rationale.
    """
    from mlflow.entities import Feedback
    from mlflow.genai.scorers import scorer

    field = getattr(metric, "field", "answer")
    lm = dspy.settings.lm  # MLflow's threads do not see a `dspy.context`.

    @scorer(name=name or getattr(metric, "__name__", type(metric).__name__))
    def score(inputs: Any, outputs: Any, expectations: Any) -> Any:
        if not expectations:
            raise InputError(f"The row has no gold. Give it expectations, such as {{{field!r}: ...}}.")
        golds = {field if key == _EXPECTED else key: gold for key, gold in expectations.items()}
        example = dspy.Example(dict(inputs or {}) | golds)
        if not isinstance(outputs, dspy.Prediction):
            outputs = dspy.Prediction(dict(outputs) if isinstance(outputs, Mapping) else {field: outputs})
        with dspy.context(lm=lm or dspy.settings.lm):
            result = metric(example, outputs, None, "program", None)
        if isinstance(result, dspy.Prediction):
            return Feedback(value=result.score, rationale=result.feedback)
        return Feedback(value=float(result))

    return score
