"""Metrics for `dspy.Evaluate` and DSPy's optimizers."""

from typing import Any

import dspy

from cotkit.answers import ANY, grade, listed_choices
from cotkit.errors import InputError
from cotkit.programs import TOP_SCORE, FusedSTS, outputs_in

# A prediction holds these beside its answers, and an example may hold one of the same name.
_NOT_GRADED = {"rationale", "reasoning", "thought", "reply", "cut_off", "confidence", "votes", "choices"}


def answer_match(example: dspy.Example, prediction: dspy.Prediction, *_trace: Any, **_more: Any) -> bool:
    """Return whether every output that has a gold in the example is right, however either is spelt.

    >>> answer_match(dspy.Example(answer=1000), dspy.Prediction(answer="$1,000.00"))
    True
    >>> answer_match(dspy.Example(answer=["Lima", "City of Kings"]), dspy.Prediction(answer="lima"))
    True
    """
    outputs, golds = dict(prediction.items()), dict(example.items())
    types = outputs_in(prediction) or dict.fromkeys(outputs.keys() - _NOT_GRADED, ANY)
    if not types.keys() & golds.keys():
        raise InputError(
            f"The example has the fields {list(golds)}, and no gold for {' or '.join(map(repr, types))}. "
            "Name each gold as the program names its output."
        )
    # A `str` output may well hold a number or an option's letter, which its gold then shows.
    types = {name: ANY if each.kind == "text" else each for name, each in types.items() if name in outputs}
    choices = golds.get("choices") or listed_choices(str(golds.get("question", "")))
    grades = grade(types, outputs, golds, choices if len(types.keys() & golds.keys()) == 1 else ())
    return bool(grades) and all(grades.values())


def with_feedback(score: float, words: str, pred_name: str | None) -> float | dspy.Prediction:
    """Return a metric's result. GEPA names a predictor when it wants to be told what went wrong."""
    return score if pred_name is None else dspy.Prediction(score=float(score), feedback=words)


class SimilarityMetric:
    """Grade a free-text answer by how near it is in meaning to the gold one, from 0 to 1.

        dspy.Evaluate(devset=examples, metric=cotkit.SimilarityMetric())(program)

    `scorer` is any similarity program, `FusedSTS()` by default; `scorer.set_lm` gives it a model of
    its own. While an optimizer bootstraps demos, the metric says whether the grade reaches `threshold`.
    """

    def __init__(self, scorer: dspy.Module | None = None, *, field: str = "answer", threshold: float = 0.75):
        self.scorer = scorer or FusedSTS()
        self.field = field
        self.threshold = threshold

    def __call__(
        self,
        example: dspy.Example,
        prediction: dspy.Prediction,
        trace: Any = None,
        *_more: Any,
        **_named: Any,
    ) -> float | bool:
        answer, score = prediction[self.field], None
        if answer is not None and str(answer).strip():
            # The scorer's requests are not steps of the program being graded.
            with dspy.context(trace=None):
                score = self.scorer(sentence1=str(example[self.field]), sentence2=str(answer)).score
        likeness = (score or 0) / TOP_SCORE
        return likeness if trace is None else likeness >= self.threshold
