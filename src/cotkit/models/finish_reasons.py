"""A reply is a result only if the model finished it, or it reached the token limit that we set."""

import math
from collections.abc import Callable
from typing import Any

from dspy.lm15 import Request, Response

from cotkit.errors import ContextError
from cotkit.models.retries import TransientError

# OpenAI's reasons for a whole reply, and what other servers call them.
_FINISHED = ("stop", "tool_calls", "function_call", "eos", "eos_token", "stop_sequence", "end_turn")


def check_finished(
    request: Request, response: Response, context_length: int | None, counts_exactly: Callable[[], bool]
) -> None:
    """Raise unless `response` is a result. `counts_exactly` says if the server's counts are true."""
    if response.provider_data is not None:
        check_reason(_reason(response.provider_data))
    if response.finish_reason != "length":
        return
    read, written = response.usage.input_tokens or 0, response.usage.output_tokens
    if written is None or written >= (request.config.max_tokens or math.inf):
        return
    if context_length and read + written >= context_length:
        raise ContextError(
            f"The reply filled the model's context of {context_length:,} tokens, of which the prompt took "
            f"{read:,}. Use fewer demos (--k), a shorter question or a lower --max-tokens."
        )
    if counts_exactly():
        raise TransientError(f"the server cut the reply off at {written} tokens, by a limit of its own")


def check_reason(reason: Any) -> None:
    """Raise unless a server's own word for an ending means that the reply is whole, or reached a limit."""
    if reason not in (*_FINISHED, "length"):
        raise TransientError(f"the reply was left unfinished, with finish_reason {reason!r:.40}")


def _reason(body: dict[str, Any]) -> Any:
    """DSPy reads an unknown reason as "stop", and a body with no choices as an empty reply."""
    match body.get("choices"):
        case [{"message": dict(message)} as choice] if message:
            if isinstance(message.get("content"), str | list | None):
                return choice.get("finish_reason")
    raise TransientError("the reply is not a chat completion")
