"""Let a run use an LM that its caller has made, even one that knows nothing of cotkit."""

from typing import Any

import dspy
from dspy.clients.requests import generation_options
from dspy.lm15 import Response

from cotkit.errors import InputError
from cotkit.experiments.spec import ModelEntry, Settings
from cotkit.models import LM, Cost
from cotkit.models.backend import Backend
from cotkit.models.cost import charge
from cotkit.models.dialects import Dialect

_SETTLED_ON_CONNECTING = ("url", "thinking", "dtype", "device", "timeout", "retries")


def borrowed_model(lm: dspy.BaseLM, options: dict[str, Any]) -> ModelEntry:
    """Return the entry for `lm`. It keeps its own sampling and cache, unless `options` say otherwise."""
    if settled := [name for name in _SETTLED_ON_CONNECTING if name in options]:
        raise InputError(
            f"{lm.model} is connected already, so {settled[0]}= cannot apply to it. "
            "Give that to cotkit.connect, or name a model here with model= or url=."
        )
    own = {name: lm.kwargs.get(name) for name in ("temperature", "max_tokens")} | {"cache": lm.cache}
    settings = {
        name: value
        for name, value in own.items()
        if name not in options and value not in (None, Settings.model_fields[name].default)
    }
    if not isinstance(lm, LM):
        # A copy of its own class keeps whatever DSPy's adapters ask of it.
        lm = lm.copy()
        lm.__class__ = type(type(lm).__name__, (_PlainLM, type(lm)), {})
    return ModelEntry.of(lm, **settings)


class _PlainLM(dspy.BaseLM):
    """What a run asks of cotkit's `LM`, for any other. Its weights are known by their name alone."""

    gives_logprobs = True
    outages = 0  # Each borrowed LM has a class of its own, so that its copies share the count.

    @property
    def backend(self) -> Backend:
        return Backend(self.model, Dialect())

    source = backend

    def identity(self, concurrency: int = 1) -> dict[str, Any]:
        # Any option but a number may hold a key.
        sampling = {
            name: each for name, each in generation_options(self).items() if isinstance(each, int | float)
        }
        return {"weights": self.model, "sampling": sampling}

    def verify(self) -> None:
        """There is no probe."""

    def copy(self, **options: Any) -> Any:
        if "max_completion_tokens" in self.kwargs:  # A reasoning model, which takes only its own sampling.
            options = {
                name: each for name, each in options.items() if name not in ("temperature", "max_tokens")
            }
        return super().copy(**options)

    def __call__(self, *prompt: Any, **options: Any) -> Any:
        try:
            reply = super().__call__(*prompt, **options)
        except dspy.LMError as error:
            if dspy.is_retryable_lm_error(error):
                type(self).outages += 1
            raise
        usage = reply.usage if isinstance(reply, Response) else None
        tokens = (usage.input_tokens or 0, usage.output_tokens or 0) if usage else (0, 0)
        charge(Cost(1, 0, *tokens))
        return reply
