"""Ask for a signature's outputs one at a time, as a small model does several jobs at once badly."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import dspy

from cotkit.answers import AnswerType
from cotkit.answers.types import Label
from cotkit.models import DEFAULT_EMBEDDER
from cotkit.programs.adapter import Call, Dialogue
from cotkit.programs.classify import Classify
from cotkit.programs.cot import CoT, Direct
from cotkit.programs.label_sets import label_type
from cotkit.programs.signatures import RATIONALE, Signature, description
from cotkit.programs.templates import template_of

_NEARNESS = 10  # With no demos, the model leans to one label, and the embedder does not.


class ByField(Direct):
    """Answer each output by a step of its own, which sees the row and the outputs before it.

        check = ByField("claim -> kind: Literal['meals', 'travel'], total: float, is_over_100: bool")
        check("Three lunches at $40 each.").total

    A label is read as `Classify` reads it, with no reasoning. Any other output gets a `CoT`, and so does a
    `bool`, which often follows from the values before it. Demos teach the labels alone.

    A prediction also has the steps' `rationale`, `confidences` for each output, and their product as
    `confidence`. There are none if the server gives no log-probabilities.

    Args:
        signature: any that `CoT` takes, without an output for the reasoning.
        instructions: what to do with each row, in place of the signature's own.
        embedder: has a say in each label, by its nearness to the row.
        config: options for every request.
    """

    INSTRUCTIONS = "Give each output in turn."
    SETTINGS = ("embedder",)

    def __init__(
        self, signature: Signature | str | None = None, *, embedder: str = DEFAULT_EMBEDDER, **config: Any
    ) -> None:
        super().__init__(signature, **config)
        self.embedder = embedder
        _steps(self.signature, embedder)  # An output that cannot be an input is refused before any request.

    @property
    def requests(self) -> tuple[int, int]:
        counts = [step.requests for step in _steps(self.signature, self.embedder).values()]
        return sum(fewest for fewest, _ in counts), sum(most for _, most in counts)

    @property
    def needs_embedder(self) -> bool:
        return any(map(_is_label, self.outputs.values()))

    def _dialogue(self, call: Call) -> Dialogue:
        read: dict[str, Any] = {}
        remarks = {}
        for name, step in _steps(call.signature, self.embedder).items():
            own = replace(call, signature=step.signature, inputs=call.inputs | read, demos=[])
            if isinstance(step, Classify):  # A row's options are for another output.
                own = replace(own, inputs=own.inputs | {"choices": None}, demos=call.demos)
            outputs = yield from step._dialogue(own)
            read |= outputs.read
            remarks[name] = outputs.remarks

        def joined(remark: str) -> str:
            return "\n\n".join(filter(None, (each.get(remark) for each in remarks.values())))

        confidences = {name: each.get("confidence") for name, each in remarks.items()}
        scored = [each for each in confidences.values() if each is not None]
        is_scored = len(scored) == len(confidences)
        return call.template.result(
            read,
            **{remark: joined(remark) for remark in (RATIONALE, "reply")},
            confidences=confidences if is_scored else None,
            confidence=round(math.prod(scored), 4) if is_scored else None,
            cut_off=any(each.get("cut_off") for each in remarks.values()),
        )


def _is_label(declared: AnswerType) -> bool:
    return isinstance(label_type(declared), Label)


def _make_steps(signature: Signature, embedder: str) -> dict[str, Classify | CoT]:
    template, steps = template_of(signature), dict[str, Classify | CoT]()
    instruction = None if signature.instructions == ByField.INSTRUCTIONS else signature.instructions
    inputs: dict[str, Any] = dict(template.inputs)
    for name, declared in template.outputs.items():
        field = signature.fields[name]
        alone = dspy.make_signature(inputs | {name: field}, instruction)
        is_label = _is_label(declared)
        steps[name] = Classify(alone, embedder=embedder, nearness=_NEARNESS) if is_label else CoT(alone)
        inputs[name] = Any, dspy.InputField(default=None, desc=description(field))
    return steps


_steps: Callable[[Any, str], dict[str, Classify | CoT]] = lru_cache(maxsize=256)(_make_steps)
