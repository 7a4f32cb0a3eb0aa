"""A DSPy metric for free text: is this answer right?"""

from collections.abc import Iterable, Mapping
from typing import Any

import dspy

from cotkit.errors import InputError
from cotkit.metrics.grading import with_feedback
from cotkit.metrics.judging import LIKELY, Judge, Verdict
from cotkit.models.cross_encoders import DEFAULT_ENTAILER
from cotkit.models.embedder import DEFAULT_EMBEDDER
from cotkit.programs import TOP_SCORE

_ALIKE = 0.75


class SimilarityMetric:
    """Grade a free-text answer from 0 to 1, by whether it says what the gold does, or one of a list of golds.

        dspy.Evaluate(devset=examples, metric=cotkit.SimilarityMetric())(program)

    It reads the example's `question`, if there is one. With a trace it gives pass or fail, and to GEPA the
    grade with its reason.

    Args:
        scorer: an uncalibrated similarity program, to grade by its score alone.
        field: the output to grade, and the name of its gold.
        threshold: the lowest grade that passes: 0.5, or with a `scorer` 0.75.
        entailer, embedder: each a Hub id or a folder. The embedder finds what matters in a long text.
    """

    def __init__(
        self,
        scorer: dspy.Module | None = None,
        *,
        field: str = "answer",
        threshold: float | None = None,
        entailer: str = DEFAULT_ENTAILER,
        embedder: str = DEFAULT_EMBEDDER,
    ):
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"threshold={threshold} is no grade. Give a number from 0 to 1.")
        self.scorer = scorer
        self.field = field
        self.threshold = (_ALIKE if scorer else LIKELY) if threshold is None else threshold
        self.entailer = entailer
        self.embedder = embedder

    def __call__(
        self,
        example: dspy.Example,
        prediction: dspy.Prediction,
        trace: Any = None,
        pred_name: str | None = None,
        *_more: Any,
        **_named: Any,
    ) -> float | bool | dspy.Prediction:
        golds = _texts(example.get(self.field))
        if not golds or self.field not in prediction:
            raise InputError(
                f"The example has {list(example.keys())} and the prediction {list(prediction.keys())}, with "
                f"no {'answer' if golds else 'gold'} in {self.field!r}. Name the field to grade with field=."
            )
        answer = ", ".join(_texts(prediction[self.field]))
        score, reason = self._verdict(answer, golds, str(example.get("question") or ""))
        if trace is not None and pred_name is None:
            return score >= self.threshold
        words = f"Expected {' or '.join(map(repr, golds))}. The answer {answer!r} {reason}."
        return with_feedback(score, words, pred_name)

    def _verdict(self, answer: str, golds: list[str], question: str) -> Verdict:
        if not answer:
            return Verdict(0.0, "is empty")
        if not self.scorer:
            return Judge(question, golds, self.entailer, self.embedder).verdict(answer)
        with dspy.context(trace=None):  # The scorer's requests are not steps of the program being graded.
            score = max(self.scorer(sentence1=gold, sentence2=answer).score or 0 for gold in golds)
        return Verdict(score / TOP_SCORE, f"scores {score:.1f} of {TOP_SCORE:g} in similarity")


def _texts(value: Any) -> list[str]:
    listed = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    return [
        text for each in (value if listed else [value]) if each is not None and (text := str(each).strip())
    ]
