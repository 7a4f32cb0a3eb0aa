"""This has moved to `sts`."""

from cotkit.programs.sts import EMBEDDING

__all__ = ["EMBEDDING"]
