"""Where a user sends the progress of a compile. The phases themselves are in `cotkit.execution.phases`."""

from cotkit.execution.phases import reporting

__all__ = ["reporting"]
