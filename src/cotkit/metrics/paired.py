"""Compare two methods on the same rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

from cotkit.metrics.intervals import Estimate, bootstrap, pearson, why_undefined

ALPHA = 0.05


@dataclass(frozen=True)
class Difference(Estimate):
    """A method's score minus the baseline's over `n` shared rows, with a two-sided p-value."""

    p: float
    n: int

    @property
    def is_significant(self) -> bool:
        return self.p < ALPHA

    @property
    def verdict(self) -> str:
        """The test is exact and may be corrected, so it can fail where the interval leaves out 0.

        >>> [Difference(0.05, low, 0.1, p, 100).verdict for low, p in ((0.01, 0.02), (0.01, 0.06), (0, 0.06))]
        ['better', 'unproven', 'within noise']
        """
        if self.is_significant:
            return "better" if self.value > 0 else "worse"
        return "within noise" if self.low <= 0 <= self.high else "unproven"


@dataclass(frozen=True)
class AccuracyDifference(Difference):
    gained: int  # Rows that only the method got right.
    lost: int


def accuracy_difference(method: Sequence[bool], baseline: Sequence[bool]) -> AccuracyDifference:
    """Compare two methods by whether each got each row right."""
    gained = sum(ours and not theirs for ours, theirs in zip(method, baseline, strict=True))
    return net_gain(gained, gained - (sum(method) - sum(baseline)), len(method))


def net_gain(gained: int, lost: int, n: int) -> AccuracyDifference:
    """Compare by McNemar's exact test, with Bonett and Price's (2012) interval for paired shares.

    scipy and statsmodels have intervals only for independent shares, which are far too wide here.
    """
    from scipy.stats import binomtest

    p = float(binomtest(gained, gained + lost).pvalue) if gained + lost else 1.0
    gain, loss = (gained + 1) / (n + 2), (lost + 1) / (n + 2)
    margin = NormalDist().inv_cdf(1 - ALPHA / 2) * math.sqrt((gain + loss - (gain - loss) ** 2) / (n + 2))
    low, high = max(gain - loss - margin, -1), min(gain - loss + margin, 1)
    return AccuracyDifference((gained - lost) / n, low, high, p, n, gained, lost)


def correlation_difference(
    method: Sequence[float], baseline: Sequence[float], gold: Sequence[float]
) -> Difference | None:
    """Compare Pearson's r by a paired bootstrap. None means that one of the two is undefined."""
    if why_undefined(method, gold) or why_undefined(baseline, gold):
        return None
    estimate, resampled = bootstrap(
        lambda x, y, truth: pearson(x, truth) - pearson(y, truth), method, baseline, gold
    )
    rarer_side = int(min((resampled <= 0).sum(), (resampled >= 0).sum()))
    p = min(1.0, 2 * (rarer_side + 1) / (len(resampled) + 1))
    return Difference(**vars(estimate), p=p, n=len(gold))


def holm(p_values: Sequence[float]) -> list[float]:
    """Correct p-values for the number of comparisons, by Holm's step-down method.

    >>> holm([0.01, 0.04, 0.03])
    [0.03, 0.06, 0.06]
    """
    from statsmodels.stats.multitest import multipletests

    # It collects garbage on every call, which is too slow to spend on nothing.
    return multipletests(p_values, method="holm")[1].tolist() if len(p_values) > 1 else list(p_values)
