"""Language models and embedders."""

from cotkit.models.backend import TEMPLATE_OPTIONS, check_options
from cotkit.models.cost import Cost, metered
from cotkit.models.encoders import DEFAULT_EMBEDDER, cosine, embed, embedder_identity
from cotkit.models.fallbacks import PrefillError
from cotkit.models.identity import differences
from cotkit.models.lm import DEFAULT_MODEL, LM
from cotkit.models.server import redacted_url

__all__ = [
    "DEFAULT_EMBEDDER",
    "DEFAULT_MODEL",
    "LM",
    "TEMPLATE_OPTIONS",
    "Cost",
    "PrefillError",
    "check_options",
    "cosine",
    "differences",
    "embed",
    "embedder_identity",
    "metered",
    "redacted_url",
]
