"""Scores with their 95% intervals, and paired tests of two methods on the same rows.

`scipy.stats` takes longer to import than a short run takes to score, so only correlations wait for it.
The tests hold the formulas here to scipy's and statsmodels' results.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

ALPHA = 0.05
_Z = NormalDist().inv_cdf(1 - ALPHA / 2)
_RESAMPLES = 2000
_MIN_PAIRS = 3
_VALUES_PER_BATCH = 1_000_000


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    @staticmethod
    def of(value: float | None, low: float | None, high: float | None) -> "Estimate | None":
        return None if value is None or low is None or high is None else Estimate(value, low, high)


def wilson(right: int, n: int) -> Estimate:
    """Return the share `right / n` with Wilson's interval, which stays sound at small n and near 0 or 1.

    >>> accuracy = wilson(30, 40)
    >>> accuracy.value, round(accuracy.low, 3), round(accuracy.high, 3)
    (0.75, 0.598, 0.858)
    """
    centre = (right + _Z**2 / 2) / (n + _Z**2)
    margin = _Z * math.sqrt(right * (n - right) / n + _Z**2 / 4) / (n + _Z**2)
    return Estimate(right / n, centre - margin if right else 0.0, centre + margin if right < n else 1.0)


def roc_auc(confidences: Sequence[float], right: Sequence[bool]) -> Estimate | None:
    """Return the chance that a right answer is more confident than a wrong one; None unless both occur.

    A tie counts half. The interval is Newcombe's (2006) score interval. Unlike a bootstrap, it takes no
    longer for many rows, and does not shrink to a point when a few rows happen to be in perfect order.

    >>> area = roc_auc([0.9, 0.8, 0.5, 0.5], [True, True, True, False])
    >>> round(area.value, 3), area.low < 0.5 < area.high
    (0.833, True)
    """
    scores, hits = np.asarray(confidences, dtype=float), np.asarray(right, dtype=bool)
    pairs = int(hits.sum()) * int((~hits).sum())
    if not pairs:
        return None
    wrong = np.sort(scores[~hits])
    below, up_to = (int(wrong.searchsorted(scores[hits], side).sum()) for side in ("left", "right"))
    area = (below + up_to) / 2 / pairs

    def is_plausible(truth: float) -> bool:
        shape = (1 - truth) / (2 - truth) + truth / (1 + truth)
        variance = truth * (1 - truth) * (1 + (len(hits) / 2 - 1) * shape) / pairs
        return (area - truth) ** 2 <= _Z**2 * variance

    def end(inside: float, outside: float) -> float:
        while (middle := (inside + outside) / 2) not in (inside, outside):
            inside, outside = (middle, outside) if is_plausible(middle) else (inside, middle)
        return inside

    return Estimate(area, end(area, 0), end(area, 1))


def why_undefined(predicted: Sequence[float], gold: Sequence[float]) -> str | None:
    """Return the reason why these scores have no correlation, or None when they have one."""
    if len(predicted) < _MIN_PAIRS:
        return f"only {len(predicted)} pairs have both a prediction and a gold score"
    if min(predicted) == max(predicted):
        return f"every prediction is {predicted[0]:g}"
    if min(gold) == max(gold):
        return f"every gold score is {gold[0]:g}"
    return None


def correlation(predicted: Sequence[float], gold: Sequence[float], *, ranks: bool = False) -> Estimate | None:
    """Return Pearson's r, or Spearman's with `ranks`, with a percentile bootstrap interval.

    The sign is kept. None means that it is undefined, and `why_undefined` says why.
    """
    if why_undefined(predicted, gold):
        return None
    if not ranks:
        return bootstrap(pearson, predicted, gold)[0]
    return bootstrap(_spearman, *(np.unique(each, return_inverse=True)[1] for each in (predicted, gold)))[0]


def pearson(x: Floats, y: Floats) -> Floats:
    """Correlate along the last axis.

    A constant row gives 0. Leaving such resamples out would make two odd predictions look like evidence.
    """
    from scipy import stats

    with warnings.catch_warnings(action="ignore", category=stats.DegenerateDataWarning):
        return np.nan_to_num(stats.pearsonr(x, y, axis=-1).statistic)


def _spearman(*places: Floats) -> Floats:
    """Each value is given as its place among the distinct ones, so that a resample is ranked by counting."""

    def ranked(row: NDArray[np.intp]) -> Floats:
        counts = np.bincount(row)
        return (counts.cumsum() - counts / 2)[row]

    return pearson(*(np.apply_along_axis(ranked, -1, each.astype(np.intp)) for each in places))


def bootstrap(statistic: Callable[..., Floats], *columns: ArrayLike) -> tuple[Estimate, Floats]:
    """Return the statistic with its percentile interval, and its values on resamples of the rows."""
    from scipy import stats

    data = np.array(columns, dtype=float)
    found = stats.bootstrap(
        data,
        lambda *resampled, axis: statistic(*resampled),
        paired=True,
        method="percentile",
        n_resamples=_RESAMPLES,
        batch=max(1, _VALUES_PER_BATCH // data.shape[1]),
        rng=np.random.default_rng(0),  # The same rows always give the same interval.
    )
    return Estimate(*map(float, (statistic(*data), *found.confidence_interval))), found.bootstrap_distribution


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
    return mcnemar(gained, gained - (sum(method) - sum(baseline)), len(method))


def mcnemar(gained: int, lost: int, n: int) -> AccuracyDifference:
    """Compare by McNemar's exact test, with Bonett and Price's (2012) interval for paired shares.

    scipy and statsmodels have intervals only for independent shares, which are far too wide here.
    """
    from scipy.special import bdtr

    p = min(1.0, 2 * float(bdtr(min(gained, lost), gained + lost, 0.5)))
    gain, loss = (gained + 1) / (n + 2), (lost + 1) / (n + 2)
    margin = _Z * math.sqrt((gain + loss - (gain - loss) ** 2) / (n + 2))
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
    if len(p_values) < 2:  # statsmodels collects garbage on every call, too slow to spend on nothing.
        return list(p_values)
    from statsmodels.stats.multitest import multipletests

    return multipletests(p_values, method="holm")[1].tolist()
