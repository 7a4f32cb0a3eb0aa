"""Metrics for `dspy.Evaluate` and DSPy's optimizers."""

from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any

import dspy

from cotkit.answers import Answer, Kind, listed_choices, read_answer, same_answer
from cotkit.programs import TOP_SCORE, FusedSTS


def answer_match(example: dspy.Example, prediction: dspy.Prediction, *_trace: Any, **_more: Any) -> bool:
    """Return whether the prediction's `answer` is the example's, however either is spelt.

    >>> answer_match(dspy.Example(answer=1000), dspy.Prediction(answer="$1,000.00"))
    True
    """
    choices = example.get("choices") or listed_choices(str(example.get("question", "")))
    gold = example.answer
    if choices:
        kind: Kind = "choice"
        gold = typed_answer(gold, kind, choices)
    else:
        kind = _kind_of(gold)
    return is_correct(typed_answer(prediction.answer, kind, choices), gold, kind, choices)


def is_correct(answer: Answer | None, gold: Answer | None, kind: Kind, choices: Sequence[str] = ()) -> bool:
    """Compare typed answers. Some questions list the right option twice, and either letter will do.

    >>> is_correct("C", "A", "choice", ["12", "15", "12"]), is_correct("B", "A", "choice", ["12", "15", "12"])
    (True, False)
    """
    options: dict[Any, str] = dict(zip(ascii_uppercase, choices, strict=False)) if kind == "choice" else {}
    return same_answer(answer, gold, kind) or (gold in options and options[gold] == options.get(answer))


def typed_answer(answer: Any, kind: Kind, choices: Any = ()) -> Answer | None:
    """Return any program's answer as `CoT` would give it: other programs answer in words."""
    if answer is None or (kind == "number" and type(answer) in (int, float)):
        return answer
    if isinstance(answer, bool):
        answer = "yes" if answer else "no"
    return str(answer) if kind == "text" else read_answer(str(answer), kind, choices)


def _kind_of(gold: Any) -> Kind:
    if isinstance(gold, bool) or str(gold).lower() in ("yes", "no"):
        return "yes_no"
    return "text" if any(map(str.isalpha, gold if isinstance(gold, str) else "")) else "number"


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
        grade = (score or 0) / TOP_SCORE
        return grade if trace is None else grade >= self.threshold
