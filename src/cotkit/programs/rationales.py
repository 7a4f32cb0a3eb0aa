"""Tell the output in which a program reasons from those that follow from it."""

import re

import dspy

REASONING_NAME = re.compile(
    "reason|rationale|thought|thinking|explanation|working|steps|analysis|justification|scratchpad|derivation"
    "|^(?:work|plan|solution|logic)$",
    re.IGNORECASE,
)


def reasoning_field(predictor: dspy.Predict, named: str | None = None) -> str | None:
    """Return the output in which a predictor reasons, if it has one beside its answer.

    >>> reasoning_field(dspy.Predict("problem -> working, result"))
    'working'
    """
    outputs = predictor.signature.output_fields
    if len(outputs) < 2:
        return None
    typed = [name for name, field in outputs.items() if field.annotation is dspy.Reasoning]
    likely = [named, *typed, "rationale", *filter(REASONING_NAME.search, outputs)]
    return next((name for name in likely if name in outputs), None)
