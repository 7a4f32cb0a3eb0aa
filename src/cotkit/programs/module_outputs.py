"""The outputs of any DSPy module: their types, which of them is its reasoning, and its requests for them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import dspy
from pydantic.fields import FieldInfo

from cotkit.answers import ANY, AnswerType, Outputs, answer_type, takes_none
from cotkit.answers.types import Text
from cotkit.decisions import plain_annotation, plain_value
from cotkit.errors import InputError
from cotkit.programs.signatures import is_missing

REASONING_NAME = re.compile(
    "reason|rationale|thought|thinking|explanation|working|steps|analysis|justification|scratchpad|derivation"
    "|^(?:work|plan|solution|logic)$",
    re.IGNORECASE,
)


REASONING_FIELDS = frozenset({"rationale", "reasoning", "thought", "explanation"})
# What a prediction says of how it came about. None is an output, unless a signature declares it as one.
_RESULT_FIELDS = {
    *("factors", "reply", "cut_off", "confidence", "probabilities", "logprobs", "votes"),
    *("source", "model_probabilities", "spans", "confidences"),
}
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


def outputs_in(
    prediction: Mapping[str, Any],
    declared: Mapping[str, AnswerType] | None = None,
    steps: Iterable[dspy.Prediction] = (),
) -> Outputs:
    """Return the outputs of any module's prediction, in the `declared` types or else in its own.

    Where nothing declares them, any field may be one. Where a user's module only passes a None on, the
    predictions of its `steps` tell whether that was unread. A metric has no steps, and takes such a None for
    absent, so a module should return its step's own prediction where it can.
    """
    fields = {name: plain_value(value) for name, value in prediction.items()}
    own = getattr(prediction, _OUTPUTS, None)
    signature = getattr(getattr(prediction, "completions", None), "signature", None)
    if declared is None and own:
        declared = own.types
    elif declared is None:
        declared = _types_of(signature) if signature else untyped(fields.keys() - {"choices", "cut_off"})
    if own:
        return Outputs.of(declared, fields, own.unread)
    made = [outputs_in(step) for step in steps]
    unread = {name for each in made for name in each.unread} - {name for each in made for name in each.read}
    return Outputs.of(declared, with_nulls(fields, declared), unread)


def with_nulls(fields: Mapping[str, Any], types: Mapping[str, AnswerType]) -> dict[str, Any]:
    """Return the fields with None for a DataFrame's NaN, and for "null" or a blank in an optional one."""
    return dict(fields) | {
        name: None
        for name, each in types.items()
        if name in fields
        and (is_missing(fields[name]) or (each.is_declared and each.is_absent(fields[name])))
    }


@contextmanager
def watching_steps() -> Iterator[list[dspy.Prediction]]:
    """Yield a list that, after the block, has the prediction of each step that ran in it."""
    outer, limit = dspy.settings.trace, dspy.settings.max_trace_size
    calls: list[Any] = []
    steps: list[dspy.Prediction] = []
    try:
        with dspy.context(trace=calls):
            yield steps
    finally:
        steps += [prediction for *_, prediction in calls]
        if outer is not None:  # An optimizer still sees them.
            outer += calls
            del outer[:-limit]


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
        declared = answer_type(plain_annotation(field), field.metadata)
        if declared.optional or not isinstance(declared, Text):
            return declared
    return replace(ANY, optional=takes_none(field))
