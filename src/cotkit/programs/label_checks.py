"""These have moved to `classify`."""

from cotkit.programs.classify import MOST_ALL_CHECKED, SELF_LABELLED

__all__ = ["MOST_ALL_CHECKED", "SELF_LABELLED"]
