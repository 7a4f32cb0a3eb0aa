"""`SimilarityMetric` is in `grading`."""

from cotkit.metrics.grading import SimilarityMetric as SimilarityMetric
