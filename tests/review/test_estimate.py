"""Quick, seeded forms of benchmarks/reviews.py, and the samples that are not drawn evenly."""

import numpy as np
import pytest

from benchmarks.reviews import follow, gate_fails, simulate, stories, synthetic
from cotkit.review import sample
from cotkit.review.estimate import Population, ThresholdSearch

HALVES = (300, 0.97), (300, 0.55)


@pytest.mark.parametrize("tied", [False, True])
def test_a_hundred_checks_mostly_find_the_confident_half(tied):
    found = simulate(synthetic("", *HALVES, tied=tied), [100], 400)
    assert (found.held >= 0.94, found.given >= 0.5, found.broken <= 0.06) == (True, True, True), found


def test_the_confidence_narrows_the_interval():
    found = simulate(synthetic("", *HALVES), [60], 300)
    assert found.held >= 0.94
    assert found.width < 0.95 * found.plain_width


@pytest.mark.parametrize("checks", [60, 250])
def test_a_run_just_short_seldom_gets_a_threshold(checks):
    assert simulate(synthetic("", (1000, 0.899), tied=True), [checks], 500).given <= 0.06


STORIES = stories((300, 0.6))  # The confidence tells nothing, so no band makes up for a biased sample.


def is_sound(name):
    """95% and 5%, less the noise of so few reviews. The mean of the estimates is far less noisy."""
    found = follow(STORIES[name], 40)
    # Where changed answers wait for a mark, the estimate is the middle of all that they allow.
    is_centred = abs(found.bias) < 0.05 or "before the changed ones" in name
    return found.held >= 0.85 and found.broken <= 0.125 and is_centred


@pytest.mark.parametrize("name", STORIES)
def test_the_promises_hold_with_copies_growth_and_changed_answers(name):
    assert is_sound(name)


def every_marked_row(drawn):
    return [each for each in drawn if each.right is not None]


def no_copy(drawn):
    return [each for each in drawn if each.is_own]


@pytest.mark.parametrize(
    ("counted", "name"),
    [
        (every_marked_row, "errors corrected by hand first, and 30 rows marked"),
        (every_marked_row, "one wrong text is 30% of the rows, and 15 rows are marked"),
        (every_marked_row, "the same, before the changed ones are marked"),
        (no_copy, "one wrong text is 30% of the rows, and 15 rows are marked"),
    ],
)
def test_the_simulation_notices_a_biased_count(monkeypatch, counted, name):
    monkeypatch.setattr(sample, "counted_rows", counted)
    assert not is_sound(name)


def test_the_gate():
    assert gate_fails(0, 500) <= 0.06
    assert gate_fails(0.1, 500) >= 0.9


def uneven(kind, rng):
    """Return a run, and a sample in which its good rows have more than their share."""
    run = synthetic("", (150, 0.99), (450, 0.7))
    if kind == "late rows":
        early = Population(run.confidences[:150]).draw(60, rng)
        population = Population([0.5] * 600, [0] * 150 + [1] * 450)
        return run, population, np.concatenate([early, population.draw(100, rng, early)])
    population = Population(run.confidences)
    drawn = population.draw(200, rng)
    return run, population, drawn[(drawn < 150) | (rng.random(200) < 0.2)]


@pytest.mark.parametrize("kind", ["late rows", "blanks among the doubtful"])
def test_an_uneven_sample_is_weighed(kind):
    rng, held, broken, estimates = np.random.default_rng(0), [], [], []
    for _ in range(200):
        run, population, checked = uneven(kind, rng)
        found = population.accuracy(checked, run.right[checked])
        threshold = ThresholdSearch(population, 0.8).lowest(checked, run.right[checked])
        held.append(found.low <= run.accuracy <= found.high)
        broken.append(bool(threshold) and run.right[: threshold.rows].mean() < 0.8)
        estimates.append(found.value)
    assert np.mean(estimates) == pytest.approx(run.accuracy, abs=0.015)
    assert np.mean(held) >= 0.91  # 94%, less the noise of so few samples.
    assert np.mean(broken) <= 0.06


def test_asking_for_more_draws_what_asking_at_once_would():
    population = Population(np.linspace(0, 1, 200).tolist())
    first = population.draw(60, np.random.default_rng(1))
    more = population.draw(100, np.random.default_rng(1), first)
    assert {*first, *more} == {*population.draw(100, np.random.default_rng(1))}
    assert population.checks_by_stratum(first[:20]).tolist() == [5, 5, 5, 5]


def test_rows_with_no_mark_near_them_could_be_anything():
    population, checked = Population([1.0] * 100 + [0.5] * 100), np.arange(100)
    found = population.accuracy(checked, np.ones(100, dtype=bool))
    assert (found.low, found.high) == (0.5, 1)
    assert ThresholdSearch(population, 0.9).lowest(checked, np.ones(100, dtype=bool)) == (1.0, 100)


THRESHOLDS = {
    "29 checks with no error": ([0.8] * 10_000, 29, lambda at: True, (0.8, 10_000)),
    "28 are too few": ([0.8] * 10_000, 28, lambda at: True, None),
    "ties stay together": ([1.0] * 500 + [2 / 3] * 500, 60, lambda at: at < 500, (1.0, 500)),
    "a short number": ([0.98765] * 500 + [0.9812] * 500, 60, lambda at: at < 500, (0.987, 500)),
    "a small share, with many checks": ([1.0] * 200 + [0.5] * 800, 300, lambda at: at < 200, (1.0, 200)),
    "rows with no confidence are below": ([0.7] * 600 + [None] * 400, 60, lambda at: True, (0.7, 600)),
    "checked whole, past an early error": (
        [0.9] * 2 + [0.8] * 8 + [0.1],
        11,
        lambda at: 0 < at < 10,
        (0.8, 10),
    ),
    "a few sure rows are too few": ([1.0] * 2 + [0.5] * 62, 62, lambda at: at < 2, None),
    "no confidence": ([None] * 100, 60, lambda at: True, None),
}


@pytest.mark.parametrize(
    ("confidences", "checks", "is_right", "expected"), THRESHOLDS.values(), ids=THRESHOLDS
)
def test_threshold(confidences, checks, is_right, expected):
    population = Population(confidences)
    checked = population.draw(checks, np.random.default_rng(0))
    assert ThresholdSearch(population, 0.9).lowest(checked, np.array([*map(is_right, checked)])) == expected


@pytest.mark.parametrize(("checks", "errors", "expected"), [(20, 0, 9), (40, 1, 6), (60, 20, None)])
def test_more_checks(checks, errors, expected):
    thresholds = ThresholdSearch(Population([1.0] * 10_000), 0.9)
    assert thresholds.more_checks(np.arange(checks), np.arange(checks) >= errors) == expected
