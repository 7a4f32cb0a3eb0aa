"""What a served and an embedded model have in common, and the form in which they take a request.

An option of a request is applied, or refused. None is dropped. `dialects` says which backend takes which.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, replace
from difflib import get_close_matches
from typing import Any, TypeAlias

from dspy.lm15 import Config, Request, Response, ThinkingPart

from cotkit.errors import InputError
from cotkit.files import digest
from cotkit.models.dialects import CONTINUE, EXTRA_BODY, KNOWN_OPTIONS, Dialect

# DSPy refuses vLLM's `chat_template_kwargs` as an option, so they travel to the backend under this name.
TEMPLATE_OPTIONS = "template_options"
# DSPy acts on these itself, or renames them, on the way to a request.
_OF_DSPY = {
    *("n", "num_generations", "rollout_id", "max_completion_tokens", "top_logprobs", "reasoning_effort"),
    *("tools", "parallel_tool_calls", "user", "prompt_cache", TEMPLATE_OPTIONS),
}

Identity = dict[str, Any]  # What makes a model's replies, as JSON.
Chunk: TypeAlias = str | ThinkingPart  # Of a reply that is being written.
OnChunk = Callable[[Chunk], None]


class ScoredRequest(Request):
    """Its log-probabilities serve only for a confidence, so each may come as a `compact_logprob`."""


class Backend:
    """A server or the embedded model. Its methods block, try once, and are called from many threads."""

    context_length: int | None = None

    def __init__(self, name: str, dialect: Dialect, url: str | None = None) -> None:
        self.name = name
        self.weights = name  # What they are called. `LM.identity` says what they are.
        self.dialect = dialect
        self.url = url

    @property
    def continues(self) -> bool:
        """Whether it continues a message, and takes options for its chat template."""
        return CONTINUE in self.dialect.options

    def applies(self, constraint: Mapping[str, Any]) -> bool:
        """Say whether a reply can be held to these `structured_outputs`."""
        return self.dialect.applies(constraint)

    def prepared(self, request: Request, rollout: Any = None) -> Request:
        """Return `request` in the form that reaches the model whole, or refuse an option that would not."""
        config, extensions = request.config, dict(request.config.extensions or {})
        if TEMPLATE_OPTIONS in extensions:
            extensions["chat_template_kwargs"] = extensions.pop(TEMPLATE_OPTIONS)
        if config.top_k is not None:  # DSPy would leave it out.
            extensions["top_k"] = config.top_k
        unsupported = (_set_fields(config).keys() | extensions.keys()) - self.dialect.options
        if self.applies(extensions.get("structured_outputs", {})):
            unsupported.discard("structured_outputs")
        if unsupported:
            raise self._unsupported_error(min(unsupported))
        extensions |= extensions.pop(EXTRA_BODY, {})
        seed = config.seed
        if seed is not None and rollout is not None and config.temperature != 0:
            seed = int(digest([seed, rollout])[:7], 16)  # One seed would make every sample the same.
        return with_options(request, seed=seed, top_k=None, extensions=extensions or None)

    def with_all_sampling(self, request: Request) -> Request:
        """Return a prepared request that leaves the server no sampling field to fill."""
        given = options_of(request)
        unset = {name: value for name, value in self.dialect.neutral_sampling.items() if name not in given}
        if not unset:
            return request
        return with_options(request, extensions=unset | (request.config.extensions or {}))

    def complete(self, request: Request) -> Response:
        raise NotImplementedError

    def stream(self, request: Request, on_chunk: OnChunk) -> Response:
        """Pass on the reply as it is written, and return the whole of it. `on_chunk` may raise, to end it."""
        raise NotImplementedError

    def describe(self) -> Identity:
        """Return what can be known of the weights without a reply from them."""
        raise NotImplementedError

    def count_tokens(self, request: Request) -> int | None:
        raise NotImplementedError

    def prompt_ending(self, request: Request) -> str:
        """Return the last few tokens of the prompt as its template writes them, where that can be seen."""
        raise NotImplementedError

    def prompt_text(self, request: Request) -> str:
        """Return the prompt as a server's template writes it, where that can be seen."""
        return ""

    def complete_text(self, prompt: str, max_tokens: int) -> Response | None:
        """Return a server's greedy reply to a prompt that no template has touched, if it gives one."""
        return None

    def check_finish_reason(self, response: Response) -> None:
        """Raise unless the model finished the reply, or reached a token limit."""

    def load(self) -> None:
        """Load the weights, if they are this process's to load."""

    def close(self) -> None:
        """Free the weights or the connections."""

    def _unsupported_error(self, name: str) -> InputError:
        check_options([name])
        option = "`thinking` or chat_template_kwargs" if name == "chat_template_kwargs" else repr(name)
        return InputError(
            f"{self.url} is not vLLM, and may ignore {option}. "
            f"Leave it out, or put the server's own field in connect({EXTRA_BODY}=...)."
            if self.url
            else f"The embedded model cannot apply {option}. Leave it out, or serve the model with vLLM."
        )


def check_options(names: Iterable[str]) -> None:
    """Refuse an option that no model takes.

    >>> check_options({"temprature": 0.5})
    Traceback (most recent call last):
    cotkit.errors.InputError: Unknown option 'temprature'. Did you mean 'temperature'?
    """
    for name in names:
        if name not in (known := KNOWN_OPTIONS | _OF_DSPY):
            close = get_close_matches(name, sorted(known), n=1)
            remedy = f"Did you mean {close[0]!r}?" if close else f"A server's own fields go in {EXTRA_BODY}."
            raise InputError(f"Unknown option {name!r}. {remedy}")


def options_of(request: Request) -> dict[str, Any]:
    return _set_fields(request.config) | (request.config.extensions or {})


def with_options(request: Request, **changes: Any) -> Request:
    return replace(request, config=replace(request.config, **changes))


def _set_fields(config: Config) -> dict[str, Any]:
    return {
        field.name: value
        for field in fields(config)
        if field.name != "extensions" and (value := getattr(config, field.name)) != field.default
    }
