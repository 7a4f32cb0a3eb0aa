"""`least_sure` is in `marking`."""

from cotkit.review.marking import least_sure

__all__ = ["least_sure"]
