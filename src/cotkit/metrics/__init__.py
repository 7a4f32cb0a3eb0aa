"""DSPy metrics, and the intervals and paired tests that say how far to trust them."""

from cotkit.metrics.grading import SimilarityMetric, answer_match
from cotkit.metrics.stats import (
    AccuracyDifference,
    Difference,
    Estimate,
    accuracy_difference,
    correlation,
    correlation_difference,
    holm,
    why_undefined,
    wilson,
)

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
