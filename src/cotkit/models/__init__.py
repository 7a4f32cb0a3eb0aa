"""Language models and embedders."""

from cotkit.models.connection import DEFAULT_MODEL, connect
from cotkit.models.cost import Cost, metered
from cotkit.models.embedder import DEFAULT_EMBEDDER, embed
from cotkit.models.lm import LM

__all__ = ["DEFAULT_EMBEDDER", "DEFAULT_MODEL", "LM", "Cost", "connect", "embed", "metered"]
