"""Moved to `selectors.stacking`."""

from cotkit.selectors.stacking import rows_to_mark

__all__ = ["rows_to_mark"]
