"""What any DSPy module gives, and how many requests it makes for it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

import dspy
from pydantic.fields import FieldInfo

from cotkit.answers import ANY, AnswerType, answer_type
from cotkit.errors import InputError

# What a prediction says of how it came about. None is an output, unless a signature declares it as one.
REMARKS = frozenset(
    {"rationale", "reasoning", "thought", "explanation", "factors", "reply", "cut_off"}
    | {"confidence", "probabilities", "logprobs", "votes"}
)

_TYPES = "_cotkit_outputs"  # With the underscore, a prediction holds it apart from its fields.


def outputs_of(module: dspy.Module) -> dict[str, AnswerType]:
    """Return the type of each output but the reasoning. For a module with several steps, those of them all.

    >>> {name: each.kind for name, each in outputs_of(dspy.ChainOfThought("x -> y, z: int")).items()}
    {'y': 'any', 'z': 'int'}
    """
    outputs: dict[str, AnswerType] = {}
    for step in _steps(module, "outputs"):
        if _declares(step, "outputs"):
            outputs |= step.outputs
        else:
            fields = step.signature.output_fields.items()
            outputs |= {
                name: _type_of(each) for name, each in fields if each.annotation is not dspy.Reasoning
            }
    return outputs


def requests_of(module: dspy.Module) -> tuple[int, int]:
    """Return the fewest and the most requests for a row, if each step of the module runs once."""
    counts = [step.requests if _declares(step, "requests") else (1, 1) for step in _steps(module, "requests")]
    return sum(fewest for fewest, _ in counts), sum(most for _, most in counts)


def with_outputs(prediction: dspy.Prediction, outputs: Mapping[str, AnswerType]) -> dspy.Prediction:
    """Return the prediction, marked with its types, so that a metric compares as they do."""
    setattr(prediction, _TYPES, dict(outputs))
    return prediction


def outputs_in(prediction: object) -> dict[str, AnswerType] | None:
    return getattr(prediction, _TYPES, None)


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


def _type_of(field: FieldInfo) -> AnswerType:
    """DSPy's default type is str, which says nothing of what the answer is."""
    with suppress(InputError, RecursionError):
        declared = answer_type(field.annotation, field.metadata)
        return ANY if declared.kind == "text" else declared
    return ANY
