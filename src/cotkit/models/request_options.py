"""An option of a request is applied, or refused. None is dropped. `dialects` says who takes which."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import fields, replace
from difflib import get_close_matches
from typing import Any

from dspy.lm15 import Config, Request

from cotkit.errors import InputError
from cotkit.files import digest
from cotkit.models.backend import Source
from cotkit.models.dialects import EXTRA_BODY, KNOWN_OPTIONS, Dialect

# DSPy refuses vLLM's `chat_template_kwargs` as an option, so they travel to the backend under this name.
TEMPLATE_OPTIONS = "template_options"
# DSPy acts on these itself, or renames them, on the way to a request.
_OF_DSPY = {
    *("n", "num_generations", "rollout_id", "max_completion_tokens", "top_logprobs", "reasoning_effort"),
    *("tools", "parallel_tool_calls", "user", "prompt_cache", TEMPLATE_OPTIONS),
}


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


def prepared(request: Request, source: Source, rollout: Any = None) -> Request:
    """Return `request` in the form that reaches the model whole, or refuse an option that would not."""
    config, extensions = request.config, dict(request.config.extensions or {})
    if TEMPLATE_OPTIONS in extensions:
        extensions["chat_template_kwargs"] = extensions.pop(TEMPLATE_OPTIONS)
    if config.top_k is not None:  # DSPy would leave it out.
        extensions["top_k"] = config.top_k
    names = {name for name, _ in _set_fields(config)} | extensions.keys()
    if source.applies(extensions.get("structured_outputs", {})):
        names.discard("structured_outputs")
    _check_taken(sorted(names), source)
    extensions |= extensions.pop(EXTRA_BODY, {})
    seed = config.seed
    if seed is not None and rollout is not None and config.temperature != 0:
        seed = int(digest([seed, rollout])[:7], 16)  # One seed would make every sample the same.
    return replace(request, config=replace(config, seed=seed, top_k=None, extensions=extensions or None))


def with_all_sampling(request: Request, dialect: Dialect) -> Request:
    """Return a prepared request that leaves the server no sampling field to fill."""
    given = options_of(request)
    unset = {name: value for name, value in dialect.neutral_sampling.items() if name not in given}
    return with_options(request, extensions=unset | (request.config.extensions or {})) if unset else request


def options_of(request: Request) -> dict[str, Any]:
    return dict(_set_fields(request.config)) | (request.config.extensions or {})


def with_options(request: Request, **changes: Any) -> Request:
    return replace(request, config=replace(request.config, **changes))


def _set_fields(config: Config) -> Iterator[tuple[str, Any]]:
    for field in fields(config):
        if field.name != "extensions" and (value := getattr(config, field.name)) != field.default:
            yield field.name, value


def _check_taken(names: Collection[str], source: Source) -> None:
    for name in names:
        if name in source.dialect.options:
            continue
        check_options([name])
        option = "`thinking` or chat_template_kwargs" if name == "chat_template_kwargs" else repr(name)
        raise InputError(
            f"{source.url} is not vLLM, and may ignore {option}. "
            f"Leave it out, or put the server's own field in connect({EXTRA_BODY}=...)."
            if source.url
            else f"The embedded model cannot apply {option}. Leave it out, or serve the model with vLLM."
        )
