"""What a served and an embedded model have in common."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, runtime_checkable

from dspy.lm15 import Request, Response, ThinkingPart

from cotkit.models.dialects import CONTINUE, Dialect

Chunk: TypeAlias = str | ThinkingPart  # Of a reply that is being written.
OnChunk = Callable[[Chunk], None]


@dataclass(frozen=True)
class Source:
    """Where replies come from, and what may be asked there."""

    name: str
    _weights: str | Callable[[], str]  # An embedded model's type is settled only when it loads.
    url: str | None
    dialect: Dialect

    @property
    def weights(self) -> str:
        """What they are called. `LM.identity` says what they are."""
        return self._weights if isinstance(self._weights, str) else self._weights()

    @property
    def continues(self) -> bool:
        """Whether it continues a message, and takes options for its chat template."""
        return CONTINUE in self.dialect.options

    def applies(self, constraint: Mapping[str, Any]) -> bool:
        """Say whether a reply can be held to these `structured_outputs`."""
        return self.dialect.applies(constraint)


class ScoredRequest(Request):
    """Its log-probabilities serve only for a confidence, so each may come as a `compact_logprob`."""


class Backend(Protocol):
    """A server or the embedded model. Its methods block, try once, and are called from many threads."""

    source: Source

    @property
    def context_length(self) -> int | None: ...

    def complete(self, request: Request) -> Response: ...

    def stream(self, request: Request, on_chunk: OnChunk) -> Response:
        """Pass on the reply as it is written, and return the whole of it. `on_chunk` may raise, to end it."""

    def count_tokens(self, request: Request) -> int | None: ...

    def prompt_ending(self, request: Request) -> str:
        """Return the last few tokens of the prompt as its template writes them, where that can be seen."""

    def describe(self) -> dict[str, Any]:
        """Return what can be known of the weights without a reply from them."""

    def load(self) -> None: ...

    def close(self) -> None: ...


@runtime_checkable
class RemoteTemplate(Protocol):
    """A backend whose chat template is out of our hands."""

    def prompt_text(self, request: Request) -> str:
        """Return the prompt as the template writes it, where that can be seen."""

    def complete_text(self, prompt: str, max_tokens: int) -> Response | None:
        """Return the greedy reply to a prompt that no template has touched."""
