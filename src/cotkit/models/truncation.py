"""Notice a server that drops the start of a long prompt without a word, as Ollama does.

It states no context length. But once it drops the start, a longer start leaves its count of tokens as it was.
"""

import threading
from collections.abc import Callable
from dataclasses import replace

from dspy.lm15 import Message, Request, TextPart

from cotkit.errors import ContextError
from cotkit.models.request_options import with_options

PADDING = "These words make the prompt longer. "
_FITS_ANY_CONTEXT = 256


class TruncationCheck:
    """`tokens_read` sends a request, and returns the server's count of its prompt's tokens."""

    def __init__(self, tokens_read: Callable[[Request], int | None]) -> None:
        self._tokens_read = tokens_read
        self._longest_read_whole = 0
        self._lock = threading.Lock()

    def check(self, request: Request, counted: int | None) -> None:
        """Raise if only part of the prompt was read. It costs a request when that is the longest so far."""
        text = " ".join(message.text or "" for message in request.messages)
        size = len(f"{request.system}{text}".encode())
        if (
            not counted
            or len(text.split()) <= counted < _FITS_ANY_CONTEXT
            or size <= self._longest_read_whole
        ):
            return
        with self._lock:
            if size > self._longest_read_whole and self._count_is_stuck(request, counted):
                raise ContextError(
                    f"The server read only {counted:,} tokens of the prompt, and dropped its start. "
                    "Raise its context length (OLLAMA_CONTEXT_LENGTH), or use fewer demos (--k)."
                )
            self._longest_read_whole = max(size, self._longest_read_whole)

    def _count_is_stuck(self, request: Request, counted: int) -> bool:
        request = with_options(request, max_tokens=1)
        first, *later = request.messages
        start = (TextPart(PADDING + first.text),) if first.text else (TextPart(PADDING), *first.parts)
        padded = replace(request, messages=(replace(first, parts=start), *later))
        short = replace(request, messages=(Message.user(PADDING),), system=None)
        # A server that reports one count for every prompt tells nothing by it.
        return self._tokens_read(padded) == counted and self._tokens_read(short) != counted
