import random

import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from cotkit import metrics
from cotkit.metrics.stats import roc_auc


@pytest.mark.parametrize(("right", "n"), [(0, 10), (1, 1), (30, 40), (81, 263), (1319, 1319)])
def test_wilson_agrees_with_statsmodels(right, n):
    estimate = metrics.wilson(right, n)
    assert (estimate.low, estimate.high) == pytest.approx(proportion_confint(right, n, method="wilson"))


@pytest.mark.parametrize(("rows", "lead", "digits"), [(12, 1, 0), (500, 0.5, 3), (9, 99, 1), (9, -99, 1)])
def test_the_area_agrees_with_scipy_and_its_ends_solve_newcombes_equation(rows, lead, digits):
    rng = random.Random(rows)
    right = [at % 3 > 0 for at in range(rows)]
    scores = [round(rng.gauss(lead * each, 1), digits) for each in right]
    hits, misses = ([s for s, each in zip(scores, right, strict=True) if each == side] for side in (1, 0))
    pairs, area = len(hits) * len(misses), roc_auc(scores, right)
    assert area.value == stats.mannwhitneyu(hits, misses).statistic / pairs
    assert 0 <= area.low <= area.value <= area.high <= 1
    assert area.high - area.low > 0.05
    for end in (area.low, area.high):
        variance = end * (1 - end) * (1 + (rows / 2 - 1) * ((1 - end) / (2 - end) + end / (1 + end))) / pairs
        assert abs(end - area.value) == pytest.approx(stats.norm.ppf(0.975) * variance**0.5)


def paired(both, only_ours, only_theirs, neither):
    ours = [True] * (both + only_ours) + [False] * (only_theirs + neither)
    theirs = [True] * both + [False] * only_ours + [True] * only_theirs + [False] * neither
    return metrics.accuracy_difference(ours, theirs)


@pytest.mark.parametrize(
    "table",
    [(1, 1, 7, 12), (50, 20, 5, 25), (10, 3, 3, 10), (5, 0, 0, 5), (0, 9, 0, 0), (0, 30300, 29700, 0)],
)
def test_mcnemar_agrees_with_statsmodels(table):
    assert paired(*table).p == pytest.approx(mcnemar([table[:2], table[2:]], exact=True).pvalue)


def test_the_paired_interval_agrees_with_a_published_example():
    # Fagerland, Lydersen and Laake (2014), airway hyper-responsiveness in 21 children: Bonett-Price.
    difference = paired(1, 1, 7, 12)
    assert (difference.value, difference.low, difference.high) == pytest.approx(
        (-0.286, -0.508, -0.013), abs=1e-3
    )
    assert difference.verdict == "unproven"


@pytest.mark.parametrize("seed", range(5))
def test_holm_agrees_with_statsmodels(seed):
    rng = random.Random(seed)
    p_values = [rng.random() ** 3 for _ in range(seed + 1)]
    assert metrics.holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


def noisy(gold, spread, seed):
    rng = random.Random(seed)
    return [value + rng.gauss(0, spread) for value in gold]


GOLD = noisy([0] * 300, 1, seed=0)


def test_correlations_keep_their_sign_and_agree_with_scipy():
    predicted = [-value for value in noisy(GOLD, 1, seed=1)]
    theirs = stats.pearsonr(predicted, GOLD)
    ours = metrics.correlation(predicted, GOLD)
    assert ours.value == pytest.approx(theirs.statistic)
    assert (ours.low, ours.high) == pytest.approx(theirs.confidence_interval(), abs=0.015)
    ranked = metrics.correlation([round(value) for value in predicted], GOLD, ranks=True)
    assert ranked.value == pytest.approx(
        stats.spearmanr([round(value) for value in predicted], GOLD).statistic
    )


def test_the_paired_bootstrap_agrees_with_scipy():
    good, poor = noisy(GOLD, 0.5, seed=1), noisy(GOLD, 1, seed=2)
    theirs = stats.bootstrap(
        (good, poor, GOLD),
        lambda x, y, gold, axis: (
            stats.pearsonr(x, gold, axis=axis)[0] - stats.pearsonr(y, gold, axis=axis)[0]
        ),
        paired=True,
        method="percentile",
        n_resamples=2000,
        rng=1,
    )
    ours = metrics.correlation_difference(good, poor, GOLD)
    assert (ours.low, ours.high) == pytest.approx(theirs.confidence_interval, abs=0.01)
    assert ours.verdict == "better"
    assert metrics.correlation_difference(good, good, GOLD).verdict == "within noise"


def test_constant_predictions_have_no_correlation():
    assert metrics.correlation([3, 3, 3], [1, 2, 3]) is None
    assert metrics.why_undefined([3, 3, 3], [1, 2, 3]) == "every prediction is 3"


@pytest.mark.parametrize("ranks", [False, True])
def test_two_odd_predictions_among_constant_ones_are_no_evidence(ranks):
    estimate = metrics.correlation([2] * 98 + [3] * 2, [*range(98), 70, 80], ranks=ranks)
    assert estimate.low == 0 < estimate.value
