"""DSPy metrics, and the intervals and paired tests that say how far to trust them."""

from cotkit.metrics.grading import answer_match
from cotkit.metrics.intervals import Estimate, correlation, why_undefined, wilson
from cotkit.metrics.paired import (
    AccuracyDifference,
    Difference,
    accuracy_difference,
    correlation_difference,
    holm,
)
from cotkit.metrics.similarity import SimilarityMetric

__all__ = [
    "AccuracyDifference",
    "Difference",
    "Estimate",
    "SimilarityMetric",
    "accuracy_difference",
    "answer_match",
    "correlation",
    "correlation_difference",
    "holm",
    "why_undefined",
    "wilson",
]
