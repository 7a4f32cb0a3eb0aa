"""An option of a request is applied, or refused. None is dropped."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import fields, replace
from difflib import get_close_matches
from typing import Any

from dspy.lm15 import Config, Request

from cotkit.errors import InputError
from cotkit.files import digest
from cotkit.models.backend import Source

# DSPy refuses vLLM's `chat_template_kwargs` as an option, so they travel to the engine under this name.
TEMPLATE_OPTIONS = "template_options"
CONTINUE = "continue_final_message"
_UNCHECKED = "extra_body"

# vLLM takes any of these that a request leaves out from the model's generation_config.json.
_NEUTRAL_SAMPLING = {
    "temperature": 1.0,
    "top_p": 1.0,
    "top_k": -1,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
}

_EVERYWHERE = {
    *("max_tokens", "temperature", "top_p", "stop", "seed", "presence_penalty", "frequency_penalty"),
    *("logprobs", "cache"),
}
_EMBEDDED = _EVERYWHERE | {
    *("top_k", "min_p", "repetition_penalty", "chat_template_kwargs", CONTINUE, "add_generation_prompt"),
}
_OPENAI = _EVERYWHERE | {
    *(
        "response_format",
        "tool_choice",
        "reasoning",
        "logit_bias",
        "probabilities",
        "prediction",
        "verbosity",
    ),
    *("service_tier", "user_id", "store", "metadata", "moderation", "provider", _UNCHECKED),
}
_LLAMA_CPP = _OPENAI | (_EMBEDDED - {"repetition_penalty"})
# vLLM ignores a field that it does not know. These are from its ChatCompletionRequest, at 0.36.
_VLLM = _OPENAI | _EMBEDDED | {
    *("structured_outputs", "allowed_token_ids", "bad_words", "logprob_token_ids", "prompt_logprobs"),
    *("min_tokens", "ignore_eos", "stop_token_ids", "include_stop_str_in_output", "repetition_detection"),
    *("use_beam_search", "length_penalty", "thinking_token_budget", "include_reasoning", "echo"),
    *("skip_special_tokens", "spaces_between_special_tokens", "add_special_tokens", "chat_template"),
    *("truncate_prompt_tokens", "truncation_side", "documents", "mm_processor_kwargs", "media_io_kwargs"),
    *("priority", "cache_salt", "return_token_ids", "return_tokens_as_token_ids", "vllm_xargs"),
}  # fmt: skip
_TAKEN = {"embedded": _EMBEDDED, "vllm": _VLLM, "llamacpp": _LLAMA_CPP, "openai": _OPENAI}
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
        if name not in (known := _VLLM | _OF_DSPY):
            close = get_close_matches(name, sorted(known), n=1)
            remedy = f"Did you mean {close[0]!r}?" if close else f"A server's own fields go in {_UNCHECKED}."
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
    extensions |= extensions.pop(_UNCHECKED, {})
    seed = config.seed
    if seed is not None and rollout is not None and config.temperature != 0:
        seed = int(digest([seed, rollout])[:7], 16)  # One seed would make every sample the same.
    return replace(request, config=replace(config, seed=seed, top_k=None, extensions=extensions or None))


def with_all_sampling(request: Request, source: Source) -> Request:
    """Return a prepared request that leaves vLLM no sampling field to fill."""
    if source.dialect != "vllm":
        return request
    given = options_of(request)
    unset = {name: value for name, value in _NEUTRAL_SAMPLING.items() if name not in given}
    return with_options(request, extensions=unset | (request.config.extensions or {}))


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
        if name in _TAKEN[source.dialect]:
            continue
        check_options([name])
        option = "`thinking` or chat_template_kwargs" if name == "chat_template_kwargs" else repr(name)
        raise InputError(
            f"{source.url} is not vLLM, and may ignore {option}. "
            f"Leave it out, or put the server's own field in connect({_UNCHECKED}=...)."
            if source.url
            else f"The embedded model cannot apply {option}. Leave it out, or serve the model with vLLM."
        )
