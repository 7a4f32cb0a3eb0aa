"""Hand DSPy a reply as a stream of events, while another thread gets it in the usual way."""

import threading
from collections.abc import Callable, Iterator
from contextvars import copy_context
from dataclasses import replace
from queue import SimpleQueue
from typing import Any

from dspy import lm15

from cotkit.models.backend import Piece

Show = Callable[[Piece], None]


class _UnheardError(Exception):
    """Nobody listens any more."""


class EventStream:
    """`answer` returns the reply, after it has shown each piece. From the cache it shows none."""

    def __init__(self, answer: Callable[[Show], lm15.Response]) -> None:
        self._arrived: SimpleQueue[Piece | lm15.Response | BaseException] = SimpleQueue()
        self._closed = False
        threading.Thread(target=copy_context().run, args=(self._run, answer), daemon=True).start()

    def __iter__(self) -> Iterator[Any]:
        yield lm15.StreamStartEvent()
        shown = False
        while isinstance(arrived := self._arrived.get(), Piece):
            shown = True
            yield lm15.StreamDeltaEvent(
                lm15.TextDelta(arrived) if isinstance(arrived, str) else lm15.ThinkingDelta(arrived.text)
            )
        if isinstance(arrived, BaseException):
            raise arrived
        if shown:  # What is left is the log-probabilities, which go with a text, and any calls of tools.
            arrived = replace(
                arrived, message=lm15.Message.assistant([lm15.TextPart(""), *arrived.tool_calls])
            )
        yield from (event for event in lm15.response_to_events(arrived) if event.type != "start")

    def close(self) -> None:
        """End the request at its next piece."""
        self._closed = True

    def _run(self, answer: Callable[[Show], lm15.Response]) -> None:
        try:
            self._arrived.put(answer(self._show))
        except BaseException as error:
            self._arrived.put(error)

    def _show(self, piece: Piece) -> None:
        if self._closed:
            raise _UnheardError
        self._arrived.put(piece)
