"""A predictor that reasons, as a selector sees it: traces go in as questions and as demos."""

import json
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import dspy
from pydantic import PydanticUserError, TypeAdapter, ValidationError

from cotkit.answers import ANY, AnswerType, as_json
from cotkit.errors import InputError
from cotkit.programs import outputs_of
from cotkit.programs.rationales import reasoning_field
from cotkit.programs.signatures import is_needed
from cotkit.programs.voting import sampling
from cotkit.selectors.traces import Trace

_TEMPERATURE = 0.7


@dataclass(frozen=True)
class Reasoner:
    predictor: dspy.Predict
    reasoning: str  # The output that holds the rationale; empty for a classifier, which has none.

    @property
    def lm(self) -> dspy.BaseLM | None:
        return self.predictor.lm or dspy.settings.lm

    @cached_property
    def types(self) -> dict[str, AnswerType]:
        """The type of each output that follows from the rationale."""
        known = outputs_of(self.predictor)
        outputs = self.predictor.signature.output_fields
        return {name: known.get(name, ANY) for name in outputs if name != self.reasoning}

    def with_demos(self, demos: list[dspy.Example]) -> "Reasoner":
        predictor = self.predictor.deepcopy()
        predictor.demos = demos
        return replace(self, predictor=predictor)

    def own(self, trace: Trace) -> Trace:
        """Return a trace in this predictor's names and types, whichever one wrote it."""
        signature = self.predictor.signature
        needed = [name for name, field in signature.input_fields.items() if is_needed(field)]
        inputs = _fitted(trace.inputs, signature.input_fields, needed)
        outputs = {name: signature.output_fields[name] for name in self.types}
        required = [name for name, field in outputs.items() if field.is_required()]
        return replace(trace, inputs=inputs, outputs=_fitted(trace.outputs, outputs, required))

    def demo(self, trace: Trace) -> dspy.Example:
        own = self.own(trace)
        reasoning = {self.reasoning: own.rationale} if self.reasoning else {}
        return dspy.Example({**own.inputs, **reasoning, **own.outputs, "augmented": True})

    def ask(self, trace: Trace, *, sampled: bool = False) -> Trace:
        """Put a trace's question again. A reply that cannot be parsed has no answer."""
        inputs = self.own(trace).inputs
        with sampling(self.predictor, 0, _TEMPERATURE) if sampled else nullcontext(self.predictor) as asked:
            try:
                prediction = asked(**inputs)
            except dspy.AdapterParseError:
                prediction = {}
        return Trace.of_call(self.predictor, self.reasoning, inputs, prediction)

    def agreement(self, first: Trace, second: Trace) -> list[bool]:
        """Return, for each output, whether two traces of one question give the same."""
        ours, theirs = (self.own(trace).typed(self.types) for trace in (first, second))
        return [ours.agrees(theirs, name) for name in self.types]


def reasoners_of(program: dspy.Module, named: str | None = None) -> dict[str, Reasoner]:
    """Return those of a program's predictors that reason, by name."""
    return {
        name: Reasoner(predictor, reasoning)
        for name, predictor in program.named_predictors()
        if (reasoning := reasoning_field(predictor, named))
    }


def _fitted(values: dict[str, Any], fields: Mapping[str, Any], needed: list[str]) -> dict[str, Any]:
    fitting = {name: value for name, value in values.items() if name in fields}
    missing = [name for name in needed if name not in values]
    spare = [value for name, value in values.items() if name not in fields and name != "choices"]
    if len(missing) == len(spare) == 1:
        fitting = {missing[0]: spare[0], **fitting}
    elif missing:
        raise InputError(
            f"The pool's traces have the fields {list(values)}, and the predictor needs {missing}. "
            "Write the pool with a program that has the same fields."
        )
    return {name: _typed(value, fields[name].annotation) for name, value in fitting.items()}


def _typed(value: Any, annotation: Any) -> Any:
    """Return the Enum, date or model of which `value` is the stored JSON. Any other stays as it is."""
    try:
        typed = TypeAdapter(annotation).validate_python(value, by_name=True)
    except (PydanticUserError, ValidationError):
        return value
    return typed if json.dumps(as_json(typed)) == json.dumps(as_json(value)) else value
