"""Draw rows for a person to check, and tell from their marks how right all the rows are."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from cotkit.metrics.intervals import Estimate, Floats
from cotkit.metrics.paired import ALPHA

Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]

# More bands gain little, and leave too few of 60 checks in each to tell its variance.
_BANDS = 4
# A band with no error among its few checks may still have some, so it borrows this many from the rest.
_BORROWED_CHECKS = 3
# With none, Jeffreys' interval misses in up to 8% of samples; with a half, it is needlessly wide.
_CONTINUITY = 1 / 3


class Population:
    """A run's answers, in strata that are each sampled at random, and in proportion to their size.

    Args:
        confidences: One for each answer; None where it has none.
        arrivals: For each answer, the number of the draw that it was first there for. Those that came late
            had fewer chances to be drawn, so they have strata of their own.
        unanswered: How many further rows have no answer. They are wrong, and need no check.
    """

    def __init__(
        self, confidences: Sequence[float | None], arrivals: Sequence[int] | None = None, unanswered: int = 0
    ) -> None:
        self.confidences = np.array([-np.inf if each is None else each for each in confidences], dtype=float)
        self.unanswered = unanswered
        arrived = np.zeros(len(confidences), dtype=int) if arrivals is None else np.array(arrivals)
        labels = arrived * _BANDS
        for arrival in np.unique(arrived):
            own = arrived == arrival
            labels[own] += _bands(self.confidences[own], max(1, round(_BANDS * own.mean())))
        _, self.strata, self.sizes = np.unique(labels, return_inverse=True, return_counts=True)

    def draw(self, size: int, rng: np.random.Generator, drawn: Sequence[int] = ()) -> Ints:
        """Return the answers that bring a sample up to `size`. Its first few are a fair sample too.

        >>> population = Population([0.9] * 30 + [0.2] * 10)
        >>> sorted(population.confidences[population.draw(4, np.random.default_rng(0))].tolist())
        [0.2, 0.9, 0.9, 0.9]
        """
        lots, within_turn = rng.random((2, len(self.strata)))
        lots[list(drawn)] = -1
        queue = np.argsort(2 * self.strata + (lots + 1) / 2)
        strata = self.strata[queue]
        turns = np.arange(len(queue)) - (np.cumsum(self.sizes) - self.sizes)[strata]
        # A fixed order within a turn would give every fourth row of a sheet to one band.
        queue = queue[np.argsort((turns + within_turn[queue]) / self.sizes[strata])]
        return queue[lots[queue] >= 0][: max(0, size - len(drawn))]

    def checks_by_stratum(self, checked: Ints) -> Ints:
        return np.bincount(self.strata[checked], minlength=len(self.sizes))

    def accuracy(self, checked: Ints, right: Bools) -> Estimate:
        """Return the share of all rows that are right, from the marks of one answer or more.

        The interval is a beta one on the effective sample size, after Korn and Graubard (1998).
        A stratum with no mark could be all right or all wrong.
        """
        checks, hits = self.checks_by_stratum(checked), self.checks_by_stratum(checked[right])
        seen = checks > 0
        sizes, checks, hits = self.sizes[seen], checks[seen], hits[seen]
        known, unknown, rows = sizes.sum(), self.sizes[~seen].sum(), len(self.strata) + self.unanswered
        weights = sizes / known
        share = weights @ (hits / checks)

        worth = 1 / (weights**2 @ (1 / checks))  # The number of checks, if each stratum has its share.
        overall = (share * worth + 0.5) / (worth + 1)
        rates = (hits + _BORROWED_CHECKS * overall) / (checks + _BORROWED_CHECKS)
        left = (sizes - checks) / np.maximum(sizes - 1, 1)
        variance, mean = weights**2 @ (left * rates * (1 - rates) / checks), weights @ rates
        low = high = share
        if variance:
            effective, step = mean * (1 - mean) / variance, _CONTINUITY / worth
            low, high = _least(share, step, effective), 1 - _least(1 - share, step, effective)

        # No interval may contradict the marks themselves.
        low = max(low * known, hits.sum()) / rows
        high = min(high * known + unknown, len(self.strata) - (~right).sum()) / rows
        value = np.clip(share * len(self.strata) / rows, low, high)
        return Estimate(*(round(float(each), 12) for each in (value, low, high)))


def _bands(confidences: Floats, count: int) -> Ints:
    """Number the answers by bands of about equal size, which part no equal confidences."""
    levels, sizes = np.unique(confidences, return_counts=True)
    below = np.cumsum(sizes) - sizes
    cuts = [int(np.abs(below - len(confidences) * step / count).argmin()) for step in range(1, count)]
    least = len(confidences) / count / 2
    kept = [
        cut
        for before, cut in pairwise([0, *cuts])
        if min(below[cut] - below[before], len(confidences) - below[cut]) >= least
    ]
    return np.searchsorted(levels[kept], confidences, side="right")


def _least(share: float, step: float, size: float) -> float:
    """Return the lower end of Jeffreys' interval. With no miss at all, that of the exact one is safer."""
    from scipy.special import betaincinv

    hits = (share - step) * size
    if hits <= 0:
        return 0.0
    return min(betaincinv(hits + 0.5, size - hits + 0.5, ALPHA / 2), (ALPHA / 2) ** (1 / size))
