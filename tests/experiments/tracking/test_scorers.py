import dspy
import mlflow
import pytest

import cotkit
from cotkit import mlflow_scorer


def test_mlflow_evaluates_a_program_with_our_metric(lm, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", tmp_path.name)
    program = cotkit.CoT("number")
    program.set_lm(lm)
    data = [{"inputs": {"question": "Add 2 and 3."}, "expectations": {"answer": gold}} for gold in ("5", "6")]
    scorers = [mlflow_scorer(cotkit.answer_match), mlflow_scorer(cotkit.SimilarityMetric(cotkit.SoftSTS()))]
    result = mlflow.genai.evaluate(data, scorers, lambda question: program(question))
    assert result.metrics == pytest.approx({"answer_match/mean": 0.5, "SimilarityMetric/mean": 0.5}, abs=0.01)
    assert 'Wrong `answer`: expected "6", and read 5.' in list(result.result_df["answer_match/rationale"])


ROWS = {
    "a bare answer": ("$1,000", {"expected_response": "1000"}, 1),
    "fields": ({"due": 3, "paid": "no", "rationale": "Hm."}, {"due": "3", "paid": True}, 0),
    "a prediction": (dspy.Prediction(answer="B"), {"answer": "two"}, 1),
    "no answer": (None, {"answer": 1}, 0),
}


@pytest.mark.parametrize(("outputs", "expectations", "score"), ROWS.values(), ids=ROWS)
def test_a_row_is_read_in_any_of_mlflows_shapes(outputs, expectations, score):
    inputs = {"question": "Which?", "choices": ["one", "two"]} if isinstance(outputs, dspy.Prediction) else {}
    assert mlflow_scorer()(inputs=inputs, outputs=outputs, expectations=expectations).value == score
