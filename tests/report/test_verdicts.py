"""The words beside an interval never contradict it."""

from itertools import product
from pathlib import Path

import pytest

from cotkit.metrics.stats import mcnemar
from cotkit.report import read_results, write_report
from tests.report import runs


@pytest.mark.parametrize("others", [0, 10, 1000])
def test_only_an_interval_that_holds_0_is_within_noise(others):
    for gained, lost in product(range(1, 25), range(12)):
        found = mcnemar(gained, lost, gained + lost + others)
        assert (found.verdict == "within noise") == (found.low <= 0 <= found.high), (gained, lost)
        assert (found.verdict in ("better", "worse")) == (found.p < 0.05)


@pytest.mark.parametrize("rights", [{"a": 50, "b": 56, "c": 56}, {"a": 56, "b": 50, "c": 50}])
def test_a_gap_that_the_correction_takes_away_is_unproven_everywhere(rights, undrawn):
    folder = runs.add(Path("run"), {method: runs.questions(right, 100) for method, right in rights.items()})
    page = write_report(folder, read_results(folder)).read_text(encoding="utf-8").partition("<body")[2]
    exports = [Path(f"run/results.{suffix}").read_text(encoding="utf-8") for suffix in ("csv", "md", "tex")]
    for text in (runs.printed(folder), page.rpartition("Intervals are 95%")[0], *exports):
        assert ("unproven" in text, "within noise" in text.lower()) == (True, False)
