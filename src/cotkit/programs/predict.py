"""The base of cotkit's programs: a `dspy.Predict` that speaks plain text."""

import logging
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, ClassVar, Self

import dspy
from dspy.adapters import Prompt
from dspy.lm15 import Message

from cotkit.errors import InputError
from cotkit.models import LM
from cotkit.programs.dialogue import Dialogue, PlainAdapter, request_for
from cotkit.programs.saving import Saved, part

_SAVED_OPTIONS = ("temperature", "max_tokens", "top_p", "stop", "seed")

logger = logging.getLogger(__name__)


class PlainPredict(Saved, dspy.Predict):
    """A predictor that brings its own adapter, whichever one is configured around it.

    Being a `Predict` itself, not a module around one, it keeps its demos in a parent's saved state
    even after an optimizer has marked it as compiled.
    """

    SIGNATURE: ClassVar[type[dspy.Signature]]

    def __init__(self, **config: Any) -> None:
        super().__init__(self.SIGNATURE, **config)

    def forward(self, **inputs: Any) -> dspy.Prediction:
        with dspy.context(adapter=self._adapter(inputs)):
            return dspy.Predict.forward(self, **inputs)

    async def aforward(self, **inputs: Any) -> dspy.Prediction:
        with dspy.context(adapter=self._adapter(inputs)):
            return await dspy.Predict.aforward(self, **inputs)

    def prompt(self, **inputs: Any) -> str:
        """Return the first request for these inputs as text, without asking a model."""
        return show_prompt(self._adapter(inputs).format(self.signature, self.demos, inputs))

    def prompt_tokens(self, lm: LM, **inputs: Any) -> int | None:
        """Return the length of the first request for these inputs, or None if the server cannot count."""
        ask = next(self._dialogue(self.signature, self.demos, inputs))
        return lm.count_tokens(request_for(lm, ask, self.config))

    def dump_state(self, json_mode: bool = True) -> dict[str, Any]:
        config = {name: self.config[name] for name in _SAVED_OPTIONS if name in self.config}
        return super().dump_state(json_mode) | {"config": config, "lm": None}

    def _dialogue(
        self, signature: type[dspy.Signature], demos: list[Any], inputs: dict[str, Any]
    ) -> Dialogue:
        raise NotImplementedError

    def _adapter(self, inputs: dict[str, Any]) -> PlainAdapter:
        if missing := [name for name in self._required_inputs() if inputs.get(name) is None]:
            raise InputError(
                f"{type(self).__name__} needs the argument {missing[0]}=..., and got {list(inputs)}."
            )
        return PlainAdapter(self._dialogue)

    def _chat(
        self, signature: type[dspy.Signature], turns: Iterable[tuple[str, str]], question: str
    ) -> Prompt:
        """Lay out demos as turns before the question, so that all requests share them as a prefix."""
        messages = [
            message for asked, said in turns for message in (Message.user(asked), Message.assistant(said))
        ]
        # The papers' prompts have no instructions. Those that a user or an optimizer has set are sent.
        changed = signature.instructions != self.SIGNATURE.instructions
        return Prompt((*messages, Message.user(question)), signature.instructions if changed else None)

    def _complete_demos(self, demos: Sequence[Any], needed: str, *, label: str) -> list[Any]:
        """Return the demos that have the field `needed`; optimizers also add some with only a `label`."""
        for number, demo in enumerate(demos, 1):
            if missing := [name for name in (*self._required_inputs(), label) if name not in demo]:
                raise InputError(
                    f"Demo {number} has the fields {list(demo.keys())} and lacks {missing[0]!r}, "
                    f"which {type(self).__name__} needs. Rename its fields."
                )
        complete = [demo for demo in demos if demo.get(needed) not in (None, "") and demo[label] is not None]
        if len(complete) < len(demos):
            _warn_once(
                f"Left out {len(demos) - len(complete)} of {len(demos)} demos with no {needed} or {label}."
            )
        return complete

    @classmethod
    @cache
    def _required_inputs(cls) -> list[str]:
        return [name for name, field in cls.SIGNATURE.input_fields.items() if field.is_required()]

    @classmethod
    def _build(cls, settings: dict[str, Any], state: dict[str, Any], like: Any) -> Self:
        config = {name: value for name, value in part(state, "config").items() if name in _SAVED_OPTIONS}
        program = cls(**settings, **config)
        program.signature = program.signature.load_state(part(state, "signature"))
        program.demos = [dspy.Example(**demo) for demo in part(state, "demos")]
        return program


def show_prompt(prompt: Any) -> str:
    """Return a prompt's or a request's messages as text, each under its role."""
    system = [f"[system]\n{prompt.system}"] if prompt.system else []
    return "\n\n".join(system + [f"[{message.role}]\n{message.text}" for message in prompt.messages])


@cache
def _warn_once(message: str) -> None:
    logger.warning(message)
