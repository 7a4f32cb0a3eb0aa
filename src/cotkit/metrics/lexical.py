"""`words` is in `meaning`."""

from cotkit.metrics.meaning import words as words
