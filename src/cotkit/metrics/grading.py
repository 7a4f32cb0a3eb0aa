"""Metrics for `dspy.Evaluate` and DSPy's optimizers."""

import json
from dataclasses import replace
from typing import Any

import dspy

from cotkit.answers import ANY, Outputs, as_json, listed_choices
from cotkit.errors import InputError
from cotkit.programs import outputs_in
from cotkit.programs.module_outputs import REASONING_FIELDS, with_nulls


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
    words = [_verdict(name, right, golds[name], outputs) for name, right in grades.items()]
    if outputs.remarks.get("cut_off"):
        words.append("The reasoning was cut off at the token limit.")
    return with_feedback(bool(grades) and all(grades.values()), " ".join(words), pred_name)


def with_feedback(score: float, words: str, pred_name: str | None) -> float | dspy.Prediction:
    """Return a metric's result. GEPA names a predictor when it wants to be told what went wrong."""
    return score if pred_name is None else dspy.Prediction(score=float(score), feedback=words)


def _verdict(name: str, right: bool, gold: Any, outputs: Outputs) -> str:
    expected, read = (json.dumps(as_json(each), ensure_ascii=False) for each in (gold, outputs.values[name]))
    found = "no value could be read from the reply" if name in outputs.unread else f"read {read}"
    return f"{'Right' if right else 'Wrong'} `{name}`: expected {expected}, and {found}."
