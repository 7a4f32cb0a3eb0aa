"""What a served and an embedded model have in common."""

from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias

from dspy.lm15 import Request, Response, ThinkingPart

from cotkit.models.dialects import as_grammar

# Which fields a model takes. Any server that is not known is held to OpenAI's.
Dialect = Literal["embedded", "vllm", "llamacpp", "openai"]
Piece: TypeAlias = str | ThinkingPart  # Of a reply that is being written.


@dataclass(frozen=True)
class Source:
    """Where replies come from."""

    name: str
    called: str | Callable[[], str]  # An embedded model's type is settled only when it loads.
    url: str | None = None
    dialect: Dialect = "embedded"

    @property
    def weights(self) -> str:
        """What they are called. `LM.identity` says what they are."""
        return self.called if isinstance(self.called, str) else self.called()

    @property
    def continues(self) -> bool:
        """Whether it continues a message, and takes options for its chat template."""
        return self.dialect != "openai"

    def applies(self, constraint: Mapping[str, Any]) -> bool:
        """Say whether a reply can be held to these `structured_outputs`."""
        if self.dialect == "llamacpp":
            return as_grammar(constraint) is not None
        if self.dialect == "embedded":
            return list(constraint) in (["choice"], ["regex"], ["json"], ["grammar"])
        return self.dialect == "vllm"


class Backend(Protocol):
    """A source of replies. Its methods block, try once, and are called from many threads at once."""

    @property
    def context_length(self) -> int | None: ...

    def complete(self, request: Request) -> Response: ...

    def pieces(self, request: Request) -> Generator[Piece, None, Response]:
        """Yield the reply as it is written, and return the whole of it."""

    def count_tokens(self, request: Request) -> int | None: ...

    def prompt_ending(self, request: Request) -> str:
        """Return the last few tokens of the prompt as its template writes them, where that can be seen."""

    def describe(self) -> dict[str, Any]:
        """Return what can be known of the weights without a reply from them."""

    def load(self) -> None: ...

    def close(self) -> None: ...
