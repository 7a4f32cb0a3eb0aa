"""The outputs of any DSPy module: their types, which of them is its reasoning, and its requests for them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import dspy
from pydantic.fields import FieldInfo

from cotkit.answers import ANY, AnswerType, Outputs, answer_type, takes_none
from cotkit.answers.types import Text
from cotkit.errors import InputError

REASONING_NAME = re.compile(
    "reason|rationale|thought|thinking|explanation|working|steps|analysis|justification|scratchpad|derivation"
    "|^(?:work|plan|solution|logic)$",
    re.IGNORECASE,
)


REASONING_FIELDS = frozenset({"rationale", "reasoning", "thought", "explanation"})
# What a prediction says of how it came about. None is an output, unless a signature declares it as one.
_RESULT_FIELDS = {"factors", "reply", "cut_off", "confidence", "probabilities", "logprobs", "votes"}
REMARK_FIELDS = REASONING_FIELDS | _RESULT_FIELDS

_OUTPUTS = "_cotkit_outputs"  # With the underscore, a prediction holds it apart from its fields.


def outputs_of(module: dspy.Module) -> dict[str, AnswerType]:
    """Return the type of each output but the reasoning. For a module with several steps, those of them all.

    >>> {name: each.kind for name, each in outputs_of(dspy.ChainOfThought("x -> y, z: int")).items()}
    {'y': 'any', 'z': 'int'}
    """
    outputs: dict[str, AnswerType] = {}
    for step in _steps(module, "outputs"):
        outputs |= step.outputs if _declares(step, "outputs") else _types_of(step.signature)
    return outputs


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


def requests_of(module: dspy.Module) -> tuple[int, int]:
    """Return the fewest and the most requests for a row, if each step of the module runs once."""
    counts = [step.requests if _declares(step, "requests") else (1, 1) for step in _steps(module, "requests")]
    return sum(fewest for fewest, _ in counts), sum(most for _, most in counts)


def as_prediction(outputs: Outputs) -> dspy.Prediction:
    return attach_outputs(dspy.Prediction(outputs.remarks | outputs.values), outputs)


def attach_outputs(prediction: dspy.Prediction, outputs: Outputs) -> dspy.Prediction:
    """Return the prediction, from which `outputs_in` can now tell its types, and absent from unread."""
    setattr(prediction, _OUTPUTS, outputs)
    return prediction


def outputs_in(prediction: Mapping[str, Any], declared: Mapping[str, AnswerType] | None = None) -> Outputs:
    """Return the outputs of any module's prediction, in the `declared` types or else in its own.

    Where nothing declares them, any field may be one.
    """
    fields, own = dict(prediction.items()), getattr(prediction, _OUTPUTS, None)
    signature = getattr(getattr(prediction, "completions", None), "signature", None)
    if declared is None and own:
        declared = own.types
    elif declared is None:
        declared = _types_of(signature) if signature else untyped(fields.keys() - {"choices", "cut_off"})
    return Outputs.of(declared, fields, own.unread if own else ())


def untyped(names: Iterable[str]) -> dict[str, AnswerType]:
    """Return the types of outputs that nothing declares. Any may be absent, but for a question's answer."""
    return {name: replace(ANY, optional=name != "answer") for name in sorted(names)}


def _steps(module: dspy.Module, declaration: str) -> Iterator[dspy.Module]:
    """Yield the outermost modules that make this declaration, and the predictors outside them."""
    found: list[str] = []
    for name, step in module.named_sub_modules():
        is_step = _declares(step, declaration) or isinstance(step, dspy.Predict)
        if is_step and not any(name.startswith(f"{outer}.") for outer in found):
            found.append(name)
            yield step


def _declares(module: dspy.Module, declaration: str) -> bool:
    # On the class, because a user's module may well keep something else under such a name.
    return isinstance(getattr(type(module), declaration, None), property)


def _types_of(signature: Any) -> dict[str, AnswerType]:
    fields = signature.output_fields.items()
    return {name: _type_of(each) for name, each in fields if each.annotation is not dspy.Reasoning}


def _type_of(field: FieldInfo) -> AnswerType:
    """DSPy's default type is str, which says nothing of what the answer is."""
    with suppress(InputError, RecursionError):
        if not isinstance(declared := answer_type(field.annotation, field.metadata), Text):
            return declared
    return replace(ANY, optional=takes_none(field))
