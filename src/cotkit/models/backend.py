"""What a served and an embedded model have in common."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from dspy.lm15 import Request, Response


@dataclass(frozen=True)
class Source:
    """Where replies come from."""

    name: str
    weights: str  # What they are called. `LM.identity` says what they are.
    url: str | None = None
    vllm_options: bool = True  # Whether it continues a message and takes options for its chat template.

    def applies(self, constraint: Mapping[str, Any]) -> bool:
        """Say whether a reply can be held to these `structured_outputs`. Embedded, only to a choice."""
        return self.vllm_options and (self.url is not None or list(constraint) == ["choice"])


class Engine(Protocol):
    """A source of replies. Its methods block, try once, and are called from many threads at once."""

    @property
    def context_length(self) -> int | None: ...

    def complete(self, request: Request) -> Response: ...

    def count_tokens(self, request: Request) -> int | None: ...

    def prompt_ending(self, request: Request) -> str:
        """Return the last few tokens of the prompt as its template writes them, where that can be seen."""

    def describe(self) -> dict[str, Any]:
        """Return what can be known of the weights without a reply from them."""

    def load(self) -> None: ...

    def close(self) -> None: ...
