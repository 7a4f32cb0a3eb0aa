"""Draw answers for a person to check, and estimate from their marks how right the rest are.

`Population` draws a stratified sample, and gives the accuracy of all rows with its interval.
`ThresholdSearch` finds the confidence from which answers can be trusted.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cotkit.metrics.stats import ALPHA, Estimate, Floats
from cotkit.records.reviews import MOST_MORE_CHECKS

Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]

# More bands gain little, and leave too few of 60 checks in each to tell its variance.
_BANDS = 4
# A band with no error among its few checks may still have some, so it borrows this many from the rest.
_BORROWED_CHECKS = 3
# With none, Jeffreys' interval misses in up to 8% of samples; with a half, it is needlessly wide.
_CONTINUITY = 1 / 3

_LEVELS = 100
# Kept for a test of all the answers at once, which passes where the confidence merely fails to rank them.
_RISK_FOR_ALL = ALPHA / 10
# A sequence can pass with an error only if it starts with this many checks for each error that is tolerated.
_CHECKS_TO_SPARE_AN_ERROR = 4.6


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
            low, high = _lower_bound(share, step, effective), 1 - _lower_bound(1 - share, step, effective)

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


def _lower_bound(share: float, step: float, size: float) -> float:
    """Return the lower end of Jeffreys' interval. With no miss at all, that of the exact one is safer."""
    from scipy.special import betaincinv

    hits = (share - step) * size
    if hits <= 0:
        return 0.0
    return min(betaincinv(hits + 0.5, size - hits + 0.5, ALPHA / 2), (ALPHA / 2) ** (1 / size))


class Threshold(NamedTuple):
    confidence: float
    rows: int  # Those with at least that confidence.


class ThresholdSearch:
    """Find the confidence from which answers reach a wanted accuracy, wrongly in at most one sample in 20.

    The candidates are `levels`: one for each hundredth of the answers, as far as ties allow. They are tested
    from the strictest down, each by an exact test, until one fails. Such a fixed sequence spends its risk
    once, however many it tests (Angelopoulos et al., "Learn then Test").
    """

    def __init__(self, population: Population, wanted: float) -> None:
        self._population, self._wanted = population, wanted
        ranked = np.sort(population.confidences[np.isfinite(population.confidences)])
        percentiles = ranked[np.arange(_LEVELS) * len(ranked) // _LEVELS] if len(ranked) else ranked
        self.levels = np.unique(percentiles)[::-1]
        self._first_level = np.searchsorted(-self.levels, -population.confidences)
        by_stratum = np.zeros((len(self.levels) + 1, len(population.sizes)), dtype=int)
        np.add.at(by_stratum, (self._first_level, population.strata), 1)
        self._rows_by_stratum = by_stratum[:-1].cumsum(axis=0)
        self._rows = self._rows_by_stratum.sum(axis=1)
        self._tolerated = np.floor((1 - wanted) * self._rows + 1e-9).astype(int)

    def lowest(self, checked: Ints, right: Bools) -> Threshold | None:
        """Return the lowest threshold that the marks bear out."""
        checks = self._population.checks_by_stratum(checked)
        unknown = self._rows_by_stratum @ (checks == 0)
        passed = self._passed(*self._evidence(checked, right), unknown, self._totals(checked[right]))
        return None if passed is None else Threshold(self._rounded(passed), int(self._rows[passed]))

    def more_checks(self, checked: Ints, right: Bools) -> int | None:
        """Return about how many more checks would give a threshold, if they went as these did."""
        checks, errors = self._evidence(checked, right)
        rates = (errors + 0.5) / (checks + 1)
        answers = len(self._population.strata)
        most, more = min(answers - len(checked), MOST_MORE_CHECKS), 0
        while more < most and (rates < 1 - self._wanted).any():
            more = min(most, more + max(1, more // 8))
            added = np.round((self._rows - checks) * more / (answers - len(checked))).astype(int)
            then, wrong = checks + added, errors + np.round(added * rates).astype(int)
            if self._passed(then, wrong, np.zeros_like(then), then - wrong) is not None:
                return more
        return None

    def _evidence(self, checked: Ints, right: Bools) -> tuple[Ints, Ints]:
        """Return the checks and errors at each level, as the counts of an evenly drawn sample.

        Blanks and late rows leave some strata with fewer checks than their share, and the sample is then
        worth less (Kish's effective size). Errors are rounded up, unless that is by a hair.
        """
        strata = self._population.strata[checked]
        weights = self._population.sizes[strata] / self._population.checks_by_stratum(checked)[strata]
        scale = self._totals(checked, weights) / np.maximum(self._totals(checked, weights**2), 1)
        checks = np.round(self._totals(checked, weights) * scale)
        errors = np.ceil(self._totals(checked, weights * ~right) * scale - 0.25)
        return checks.astype(int), errors.astype(int)

    def _totals(self, answers: Ints, weights: Floats | None = None) -> Floats:
        return np.bincount(self._first_level[answers], weights, len(self.levels) + 1)[:-1].cumsum()

    def _passed(self, checks: Ints, errors: Ints, unknown: Ints, known_right: Floats | Ints) -> int | None:
        """Return the last level that passes. The `unknown` rows, of strata with no mark, count as wrong."""
        if not len(self.levels):
            return None
        cases = np.stack([self._rows - unknown, self._tolerated + 1 - unknown, checks], axis=1).tolist()
        shares = self._shares(int(checks[-1]))
        # A large sample has mostly been looked at before, and has power to spare, so it spends less in all.
        risk_of_a_start = (ALPHA - _RISK_FOR_ALL) / len(shares) ** 2

        # The few surest rows may all be checked by chance, and a threshold for those alone is of no use.
        telling = (checks >= round(1 / (1 - self._wanted))) | (checks[-1] == self._rows[-1])
        allowed = np.where(telling, [_most_errors(*case, risk_of_a_start) for case in cases], -1)

        # Each step may stop the sequence, so a level is one only if it allows more errors than any before,
        # or ends a share of the checks.
        last = len(cases) - 1
        rises = [*np.flatnonzero(np.diff(np.maximum.accumulate(allowed), prepend=-1)).tolist(), last]
        starts = Counter(max((at for at in rises if checks[at] <= each), default=rises[0]) for each in shares)
        ends = (np.flatnonzero((checks <= each) & (allowed >= 0))[-1:].tolist() for each in shares)
        steps = sorted(set(rises).union(*ends))

        certain = telling & (self._rows - known_right <= self._tolerated)
        passed, held = np.flatnonzero(certain).tolist(), 0
        for at in steps:
            held += starts[at]
            risk = held * risk_of_a_start + (at == last) * _RISK_FOR_ALL
            if errors[at] <= _most_errors(*cases[at], risk):
                passed.append(at)
            else:
                held = 0
        return max(passed, default=None)

    def _shares(self, checks: int) -> list[float]:
        """Say how many checks a sequence may start with: half of them, and a quarter and so on if many."""
        shares = [(checks + 1) / 2]
        while shares[-1] / 2 * (1 - self._wanted) >= _CHECKS_TO_SPARE_AN_ERROR:
            shares.append(shares[-1] / 2)
        return shares

    def _rounded(self, at: int) -> float:
        """Return the shortest number that takes in the same answers as a level."""
        level, confidences = float(self.levels[at]), self._population.confidences
        below = confidences[confidences < level].max(initial=-np.inf)
        floors = (math.floor(level * 10**digits + 1e-6) / 10**digits for digits in range(2, 16))
        return next((each for each in floors if below < each <= level), level)


@lru_cache(maxsize=2**16)
def _most_errors(rows: int, wrong: int, checks: int, risk: float) -> int:
    """Return the most errors among the checks that still rule out `wrong` of the rows, or -1.

    >>> [_most_errors(10**6, 10**5, checks, 0.05) for checks in (28, 29, 45, 46)]
    [-1, 0, 0, 1]
    """
    if min(wrong, checks, risk) <= 0 or max(wrong, checks) > rows:
        return -1
    errors = np.arange(checks * wrong // rows + 1)  # Up to the mean.
    ways = _log_choose(wrong, errors) + _log_choose(rows - wrong, checks - errors)
    return int((np.exp(ways - _log_choose(rows, checks)).cumsum() <= risk).sum()) - 1


def _log_choose(total: int, chosen: int | Ints) -> Floats:
    """`scipy.stats.hypergeom` would take longer to import than a review takes."""
    from scipy.special import betaln

    return -np.log(total + 1) - betaln(total - chosen + 1, chosen + 1)
