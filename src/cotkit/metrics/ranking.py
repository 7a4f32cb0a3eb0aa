"""How well a confidence tells right answers from wrong ones."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from cotkit.metrics.intervals import Estimate
from cotkit.metrics.paired import ALPHA


def roc_area(confidences: Sequence[float], right: Sequence[bool]) -> Estimate | None:
    """Return the chance that a right answer is more confident than a wrong one; None unless both occur.

    A tie counts half. The interval is Newcombe's (2006) score interval. Unlike a bootstrap, it takes no
    longer for many rows, and does not shrink to a point when a few rows happen to be in perfect order.

    >>> area = roc_area([0.9, 0.8, 0.5, 0.5], [True, True, True, False])
    >>> round(area.value, 3), area.low < 0.5 < area.high
    (0.833, True)
    """
    from scipy.optimize import brentq
    from scipy.stats import mannwhitneyu

    scores, hits = np.asarray(confidences, dtype=float), np.asarray(right, dtype=bool)
    pairs = int(hits.sum()) * int((~hits).sum())
    if not pairs:
        return None
    area = float(mannwhitneyu(scores[hits], scores[~hits], method="asymptotic").statistic) / pairs
    z = NormalDist().inv_cdf(1 - ALPHA / 2)

    def beyond(truth: float) -> float:
        shape = (1 - truth) / (2 - truth) + truth / (1 + truth)
        variance = truth * (1 - truth) * (1 + (len(hits) / 2 - 1) * shape) / pairs
        return (area - truth) ** 2 - z**2 * variance

    inside = min(max(area, 1e-12), 1 - 1e-12)
    return Estimate(
        area, brentq(beyond, 0, inside) if area else 0.0, brentq(beyond, inside, 1) if area < 1 else 1.0
    )
