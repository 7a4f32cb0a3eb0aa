"""Moved to `selectors.pa_cot_plus`."""

from cotkit.selectors.pa_cot_plus import DEFAULT_HELD_OUT

__all__ = ["DEFAULT_HELD_OUT"]
