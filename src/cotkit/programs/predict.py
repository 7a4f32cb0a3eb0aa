"""The base of cotkit's programs: a `dspy.Predict` that speaks plain text."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, Self

import dspy
from dspy.clients.requests import CLIENT_KEYS

from cotkit import decisions
from cotkit.answers import AnswerType, Outputs, as_json
from cotkit.errors import InputError
from cotkit.models import LM, check_options
from cotkit.programs.adapter import Call, Dialogue, PlainAdapter, count_tokens, refine_advice
from cotkit.programs.module_outputs import attach_outputs
from cotkit.programs.saving import SavedModule, part
from cotkit.programs.signatures import Signature, distinct, is_missing, is_required_input, picklable

logger = logging.getLogger(__name__)


class PlainPredict(SavedModule, dspy.Predict):
    """A predictor that brings its own adapter, whichever one is configured around it.

    Being a `Predict` itself, not a module around one, it keeps its demos in a parent's saved state
    even after an optimizer has marked it as compiled.
    """

    # The papers' prompts have no instructions, so these are not sent. A user's or an optimizer's are.
    INSTRUCTIONS: ClassVar[str]

    def __init__(
        self,
        signature: type[dspy.Signature],
        *,
        instructions: str | None = None,
        callbacks: list[Any] | None = None,
        **config: Any,
    ) -> None:
        if not isinstance(instructions, str | None):
            raise InputError(f"instructions={instructions!r} is no text. Give a string.")
        check_options(config)
        signature = signature.with_instructions(instructions) if instructions else signature
        super().__init__(distinct(signature), callbacks, **config)

    @property
    def signature(self) -> Signature:
        return self.__dict__["signature"]

    @signature.setter
    def signature(self, signature: Signature) -> None:
        self.__dict__["signature"] = picklable(signature)

    @property
    def outputs(self) -> dict[str, AnswerType]:
        raise NotImplementedError

    @property
    def requests(self) -> tuple[int, int]:
        """The fewest and the most requests that one call makes."""
        return 1, 1

    def __call__(self, *positional: Any, **inputs: Any) -> dspy.Prediction:
        return super().__call__(**self._named(positional, inputs))

    async def acall(self, *positional: Any, **inputs: Any) -> dspy.Prediction:
        return await super().acall(**self._named(positional, inputs))

    def forward(self, **inputs: Any) -> dspy.Prediction:
        with dspy.context(adapter=(adapter := self._adapter(inputs))):
            return attach_outputs(dspy.Predict.forward(self, **inputs), adapter.outputs[0])

    async def aforward(self, **inputs: Any) -> dspy.Prediction:
        with dspy.context(adapter=(adapter := self._adapter(inputs))):
            return attach_outputs(await dspy.Predict.aforward(self, **inputs), adapter.outputs[0])

    def prompt(self, *positional: Any, **inputs: Any) -> str:
        """Return the first request for these inputs as text, without asking a model."""
        inputs = self._named(positional, inputs)
        return format_prompt(self._adapter(inputs).format(self.signature, self.demos, inputs))

    def prompt_tokens(self, lm: LM, /, **inputs: Any) -> int | None:
        """Return the length of the first request for these inputs, or None if the server cannot count."""
        call = Call(self.signature, self.demos, inputs, self.config, lm)
        return count_tokens(call, next(self._dialogue(call)))

    def dump_state(self, json_mode: bool = True) -> dict[str, Any]:
        state = super().dump_state(json_mode)
        config = {name: value for name, value in self.config.items() if name not in CLIENT_KEYS}
        demos = as_json(state["demos"]) if json_mode else state["demos"]
        return state | {"demos": demos, "config": config, "lm": None}

    def _dialogue(self, call: Call) -> Dialogue:
        raise NotImplementedError

    def _named(self, positional: Sequence[Any], inputs: dict[str, Any]) -> dict[str, Any]:
        if not positional:
            return inputs
        needed = _needed_inputs(self.signature)
        if len(positional) != 1 or len(needed) != 1 or needed[0] in inputs:
            raise InputError(f"{type(self).__name__} takes {', '.join(needed)}. Pass each once, by name.")
        return {needed[0]: positional[0]} | inputs

    def _adapter(self, inputs: dict[str, Any]) -> PlainAdapter:
        for name in _needed_inputs(self.signature):
            if name not in inputs:
                raise InputError(
                    f"{type(self).__name__} needs the argument {name}=..., and got {list(inputs)}."
                )
            if is_missing(inputs[name]):
                raise InputError(
                    f"{name} is {inputs[name]}, a missing value, so there is nothing to answer. "
                    "Leave that row out, or declare the input as optional."
                )
        check_options(inputs.get("config", {}))
        return PlainAdapter(self._typed_dialogue, refine_advice(self.signature))

    def _typed_dialogue(self, call: Call) -> Dialogue:
        return with_decision_types(self, (yield from self._dialogue(call)))

    def _instruction(self, call: Call) -> str:
        """Return the user's or an optimizer's instructions, and nothing for the program's own."""
        return "" if call.signature.instructions == self.INSTRUCTIONS else call.signature.instructions

    def _complete_demos(
        self, call: Call, labels: Sequence[str], is_complete: Callable[[Mapping[str, Any]], bool]
    ) -> list[Any]:
        """Return the demos that can be shown; optimizers also add some that have only their `labels`."""
        inputs = _needed_inputs(call.signature)
        for number, demo in enumerate(call.demos, 1):
            needed = inputs if any(name in demo for name in labels) else [*inputs, *labels]
            if missing := [name for name in needed if name not in demo]:
                raise InputError(
                    f"Demo {number} has the fields {list(demo.keys())} and lacks {missing[0]!r}, "
                    f"which {type(self).__name__} needs. Rename its fields."
                )
        complete = list(filter(is_complete, call.demos))
        if left_out := len(call.demos) - len(complete):
            outputs = ", ".join(call.signature.output_fields)
            warn_once(f"Left out {left_out} of {len(call.demos)} demos that lack one of: {outputs}.")
        return complete

    @classmethod
    def _build(cls, settings: dict[str, Any], state: dict[str, Any], like: Any) -> Self:
        program = cls(**settings)
        check_options(part(state, "config"))
        program.config = dict(state["config"])
        program.signature = program.signature.load_state(part(state, "signature"))
        program.demos = [dspy.Example(dict(demo)) for demo in part(state, "demos")]
        decisions.load_tuning(program, state)
        return program


def with_decision_types(program: dspy.Module, outputs: Outputs) -> Outputs:
    """Return the outputs with each label in its declared type, where that is one of DSPy's decisions."""
    read, remarks = dict(outputs.read), dict(outputs.remarks)
    probabilities = remarks.get("probabilities")
    for name, decision in decisions.decisions_of(program).items():
        if name in read and probabilities:
            read[name] = decisions.decided(program, decision.evidence(read[name], probabilities))
            if "confidence" in remarks:
                remarks["confidence"] = probabilities[decisions.plain_value(read[name])]
        elif name in read:
            read[name] = decisions.stated(
                program.signature.fields[name], read[name], remarks.get("confidence")
            )
    return Outputs(outputs.types, read, remarks)


def format_prompt(prompt: Any) -> str:
    """Return a prompt's or a request's messages as text, each under its role."""
    system = [f"[system]\n{prompt.system}"] if prompt.system else []
    return "\n\n".join(system + [f"[{message.role}]\n{message.text}" for message in prompt.messages])


@cache
def warn_once(message: str) -> None:
    logger.warning(message)


def _needed_inputs(signature: type[dspy.Signature]) -> list[str]:
    return [name for name, field in signature.input_fields.items() if is_required_input(field)]
