"""Metrics for `dspy.Evaluate` and DSPy's optimizers."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import dspy

from cotkit.answers import ANY, Outputs, as_json, listed_choices
from cotkit.errors import InputError
from cotkit.metrics.meaning import LIKELY, Judgement, judge
from cotkit.models.encoders import DEFAULT_EMBEDDER, DEFAULT_ENTAILER
from cotkit.programs import TOP_SCORE, outputs_in
from cotkit.programs.module_outputs import REASONING_FIELDS, with_nulls

_ALIKE = 0.75  # The grade that passes, by a similarity scorer.


def answer_match(
    example: dspy.Example,
    prediction: dspy.Prediction,
    trace: Any = None,
    pred_name: str | None = None,
    pred_trace: Any = None,
    **_more: Any,
) -> bool | dspy.Prediction:
    """Return whether every output that has a gold in the example is right, however either is spelt.

    >>> answer_match(dspy.Example(answer=1000), dspy.Prediction(answer="$1,000.00"))
    True
    >>> answer_match(dspy.Example(answer=["Lima", "City of Kings"]), dspy.Prediction(answer="lima"))
    True
    >>> answer_match(dspy.Example(answer=7), dspy.Prediction(answer=9), pred_name="solve").feedback
    'Wrong `answer`: expected 7, and read 9.'
    """
    own = outputs_in(prediction)
    golds = with_nulls(dict(example.items()), own.types)
    if not own.types.keys() & golds.keys():
        raise InputError(
            f"The example has the fields {list(golds)}, and no gold for {' or '.join(map(repr, own.types))}. "
            "Name each gold as the program names its output."
        )
    # A `str` output may well hold a number or an option's letter, which its gold then shows.
    types = {
        name: replace(ANY, optional=each.optional) if each.is_free_text else each
        for name, each in own.types.items()
        if name in golds
    }
    # An example's worked solution is no gold for the model's own, unless it has no other.
    types = {name: each for name, each in types.items() if name not in REASONING_FIELDS} or types
    outputs = replace(own, types=types)
    choices = golds.get("choices") or listed_choices(str(golds.get("question", "")))
    grades = outputs.grades(golds, choices if len(types) == 1 else ())
    words = [_feedback(name, right, golds[name], outputs) for name, right in grades.items()]
    if outputs.remarks.get("cut_off"):
        words.append("The reasoning was cut off at the token limit.")
    return _with_feedback(bool(grades) and all(grades.values()), " ".join(words), pred_name)


class SimilarityMetric:
    """Grade a free-text answer from 0 to 1, by whether it says what the gold does, or one of a list of golds.

        dspy.Evaluate(devset=examples, metric=cotkit.SimilarityMetric())(program)

    It reads the example's `question`, if there is one. With a trace it gives pass or fail, and to GEPA the
    grade with its reason. `cotkit.metrics.meaning` says which answers pass.

    Args:
        scorer: an uncalibrated similarity program. The grade is then its score, divided by 4.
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
        outputs = outputs_in(prediction)
        given = with_nulls(dict(example.items()), outputs.types)
        if self.field in Outputs.of(outputs.types, given).absent:
            right = answer_match(dspy.Example({self.field: None}), prediction, pred_name=pred_name)
            return float(right) if trace is None and pred_name is None else right
        golds = _texts(given.get(self.field))
        if not golds or self.field not in prediction:
            raise InputError(
                f"The example has {list(example.keys())} and the prediction {list(prediction.keys())}, with "
                f"no {'answer' if golds else 'gold'} in {self.field!r}. Name the field to grade with field=."
            )
        answer = ", ".join(_texts(prediction[self.field]))
        score, reason = self._grade(answer, golds, str(example.get("question") or ""))
        if trace is not None and pred_name is None:
            return score >= self.threshold
        words = f"Expected {' or '.join(map(repr, golds))}. The answer {answer!r} {reason}."
        return _with_feedback(score, words, pred_name)

    def _grade(self, answer: str, golds: list[str], question: str) -> Judgement:
        if not answer:
            return Judgement(0.0, "is empty")
        if not self.scorer:
            return judge(answer, golds, question, self.entailer, self.embedder)
        with dspy.context(trace=None):  # The scorer's requests are not steps of the program being graded.
            score = max(self.scorer(sentence1=gold, sentence2=answer).score or 0 for gold in golds)
        return Judgement(score / TOP_SCORE, f"scores {score:.1f} of {TOP_SCORE:g} in similarity")


def _with_feedback(score: float, words: str, pred_name: str | None) -> float | dspy.Prediction:
    """Return a metric's result. GEPA names a predictor when it wants to be told what went wrong."""
    return score if pred_name is None else dspy.Prediction(score=float(score), feedback=words)


def _feedback(name: str, right: bool, gold: Any, outputs: Outputs) -> str:
    expected, read = (json.dumps(as_json(each), ensure_ascii=False) for each in (gold, outputs.values[name]))
    found = "no value could be read from the reply" if name in outputs.unread else f"read {read}"
    return f"{'Right' if right else 'Wrong'} `{name}`: expected {expected}, and {found}."


def _texts(value: Any) -> list[str]:
    listed = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    return [
        text for each in (value if listed else [value]) if each is not None and (text := str(each).strip())
    ]
