"""The settings that decide replies, in the groups that methods take them in.

A method's settings are recorded with its rows, and may not change within a run folder.
"""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from cotkit.models import DEFAULT_EMBEDDER
from cotkit.models.connection import DEFAULT_MAX_TOKENS
from cotkit.models.cross_encoders import DEFAULT_CROSS_ENCODER, DEFAULT_ENTAILER
from cotkit.programs.cot import Layout
from cotkit.selectors.selector import DEFAULT_K
from cotkit.selectors.trial import HELD_OUT


def _no_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    return value


Whole = Annotated[int, BeforeValidator(_no_flag), Field(ge=0)]
Count = Annotated[int, BeforeValidator(_no_flag), Field(ge=1)]
Amount = Annotated[float, BeforeValidator(_no_flag), Field(ge=0, allow_inf_nan=False)]


class Group(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Sampling(Group):
    temperature: Amount = 0.0
    max_tokens: Count = DEFAULT_MAX_TOKENS


class Embedding(Group):
    embedder: str = DEFAULT_EMBEDDER


class Reasoning(Sampling):
    layout: Layout = "turns"
    always_ask: bool = False


class OwnDemos(Group):
    demos: Path | None = None


class Manual(OwnDemos, Reasoning):
    pass


class Resampling(Reasoning):
    samples: Count = 5


class Pooling(Group):
    pool_size: Count = 128
    protocol: Literal["disjoint", "paper"] = "disjoint"


class Selecting(Pooling, Reasoning):
    k: Count = DEFAULT_K


class Clustering(Embedding, Selecting):
    pass


class Patterns(Clustering):
    keywords: list[str] | None = None
    pattern: Any = None


class Vetting(Group):
    demo_tokens: Count | None = None
    labels: bool = False


class Confirming(Vetting, Patterns):
    pass


class Trying(Confirming):
    held_out: Whole = HELD_OUT


class Voting(Confirming):
    sums: bool = True


class Classifying(OwnDemos, Embedding):
    pass


class SelfLabelling(Vetting, Embedding, Pooling):
    """Unless they are named, the pool's size and the number of demos follow from the labels."""

    pool_size: Count | None = None  # type: ignore[assignment]
    k: Count | None = None


class Encoders(Embedding):
    cross_encoder: str = DEFAULT_CROSS_ENCODER
    entailer: str = DEFAULT_ENTAILER


class Explaining(Encoders):
    explain: bool = False


class Factors(Group):
    factors: list[str] | dict[str, str] | None = None
    weights: dict[str, Amount] | None = None


class WrittenFactors(Factors, Sampling):
    pass


class FusedFactors(Factors, Embedding):
    pass
