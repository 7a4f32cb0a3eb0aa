"""Serve `dspy.streamify`. Its listeners look for a field between tags, which plain text does not have."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any

import dspy
from dspy.streaming import StatusMessage, StreamResponse

from cotkit.answers import as_json
from cotkit.programs.signatures import RATIONALE


class Audience:
    """Whoever follows one call of a predictor. Only the reply that is its rationale is streamed."""

    def __init__(self, signature: Any) -> None:
        self.stream = dspy.settings.send_stream
        listeners = (dspy.settings.stream_listeners or []) if self.stream else []
        self._listeners = [each for each in listeners if each.predict is dspy.settings.caller_predict]
        self._awaits_rationale = RATIONALE in signature.output_fields
        self._heard = ""

    def following(self) -> AbstractContextManager[None]:
        """Return the context for the next request."""
        is_rationale, self._awaits_rationale = self._awaits_rationale, False
        stream = self if self._listeners else self.stream
        return dspy.context(send_stream=stream if is_rationale else None)

    async def send(self, chunk: Any) -> None:
        """Stand in for DSPy's stream, and hand the listeners each piece as part of their field."""
        if isinstance(chunk, StatusMessage):
            await self.stream.send(chunk)
            return
        delta = chunk.choices[0].delta
        if text := delta.get("content") or delta.get("reasoning_content"):
            self._heard += text
            for response in self._responses({RATIONALE: text}, is_last=False):
                await self.stream.send(response)

    def endings(self, outputs: Mapping[str, Any]) -> list[StreamResponse]:
        """Return each listener's last chunk. For a field that was not streamed, that is all of it."""
        return list(self._responses({**outputs, RATIONALE: ""} if self._heard else outputs, is_last=True))

    def _responses(self, values: Mapping[str, Any], *, is_last: bool) -> Iterator[StreamResponse]:
        for listener in self._listeners:
            if (value := values.get(listener.signature_field_name)) is not None:
                listener.stream_start = True
                text = str(as_json(value))
                yield StreamResponse(listener.predict_name, listener.signature_field_name, text, is_last)
