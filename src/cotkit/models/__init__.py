"""Language models and embedders."""

from cotkit.models.addresses import shown_url
from cotkit.models.concessions import PrefillError
from cotkit.models.connection import DEFAULT_MODEL, connect
from cotkit.models.cost import Cost, metered
from cotkit.models.embedder import DEFAULT_EMBEDDER, cosine, embed
from cotkit.models.embedder_files import embedder_identity
from cotkit.models.identity import differences
from cotkit.models.lm import LM
from cotkit.models.request_options import TEMPLATE_OPTIONS, check_options

__all__ = [
    "DEFAULT_EMBEDDER",
    "DEFAULT_MODEL",
    "LM",
    "TEMPLATE_OPTIONS",
    "Cost",
    "PrefillError",
    "check_options",
    "connect",
    "cosine",
    "differences",
    "embed",
    "embedder_identity",
    "metered",
    "shown_url",
]
