"""Accuracy and correlation, each with its 95% interval."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

RESAMPLES = 2000
MIN_PAIRS = 3
_VALUES_PER_BATCH = 1_000_000


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


def wilson(right: int, n: int) -> Estimate:
    """Return the share `right / n` with Wilson's interval, which stays sound at small n and near 0 or 1.

    >>> accuracy = wilson(30, 40)
    >>> accuracy.value, round(accuracy.low, 3), round(accuracy.high, 3)
    (0.75, 0.598, 0.858)
    """
    from scipy.stats import binomtest

    interval = binomtest(right, n).proportion_ci(method="wilson")
    return Estimate(right / n, float(interval.low), float(interval.high))


def why_undefined(predicted: Sequence[float], gold: Sequence[float]) -> str | None:
    """Return the reason why these scores have no correlation, or None when they have one."""
    if len(predicted) < MIN_PAIRS:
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
        n_resamples=RESAMPLES,
        batch=max(1, _VALUES_PER_BATCH // data.shape[1]),
        rng=np.random.default_rng(0),  # The same rows always give the same interval.
    )
    return Estimate(*map(float, (statistic(*data), *found.confidence_interval))), found.bootstrap_distribution
