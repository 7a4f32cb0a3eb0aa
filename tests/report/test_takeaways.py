import pytest

from cotkit.report import read_results
from cotkit.report.aggregates import group_by_task
from cotkit.report.page import takeaway
from tests.report.runs import add, constant, failed, pairs, questions, unanswered, unlabelled

BASE = questions(20, 40)

# Each case lists its seeds, then the headline and the tone.
CASES = {
    "a clear gain": (
        [{"a": BASE, "b": questions(32, 40)}],
        "b leads, and beats a by more than noise",
        "clear",
    ),
    "a small gain": (
        [{"a": BASE, "b": questions(22, 40)}],
        "b leads, but its gap to a is within noise",
        "unclear",
    ),
    "a clear loss": ([{"a": BASE, "b": questions(5, 40)}], "No method beats the baseline, a", "clear"),
    "a tie": ([{"a": BASE, "b": BASE}], "No method beats the baseline, a", "unclear"),
    "seeds that differ": (
        [{"a": BASE, "b": questions(32, 40)}, {"a": BASE, "b": questions(21, 40)}],
        "b leads, and beats a by more than noise in 1 of 2 seeds",
        "unclear",
    ),
    "a lead on the mean that no seed backs": (
        [{"a": BASE, "b": questions(right, 40)} for right in (25, 25, 13)],
        "b leads, but does not beat a on the same rows",
        "unclear",
    ),
    "a gain that may come from failures": (
        [{"a": [*BASE[:10], *map(failed, range(10, 40))], "b": BASE}],
        "b leads, and beats a by more than noise",
        "unclear",
    ),
    "one method": ([{"a": BASE}], "a scores 50.0%", "plain"),
    "a baseline with no correlation": (
        [{"a": constant(pairs(10, 0)), "b": pairs(10, 0)}],
        "b scores r = 1.000",
        "plain",
    ),
    "no correlation": ([{"a": constant(pairs(10, 0))}], "No method has a defined correlation", "plain"),
    "no labels": ([{"a": unlabelled(3)}], "a answered 3 of 3 rows", "plain"),
    "no labels, two methods": (
        [{"a": unlabelled(3), "b": [*unlabelled(2), unanswered(unlabelled(3)[2])]}],
        "Each method answered at least 2 of 3 rows",
        "plain",
    ),
}


@pytest.mark.parametrize(("seeds", "headline", "tone"), CASES.values(), ids=CASES)
def test_the_headline_claims_no_more_than_the_test(tmp_path, seeds, headline, tone):
    for seed, methods in enumerate(seeds):
        folder = add(tmp_path, methods, seed=seed)
    (group,) = group_by_task(read_results(folder))
    found = takeaway(group)
    assert (found.headline, found.tone) == (headline, tone)


def test_the_evidence_gives_the_paired_difference(tmp_path):
    (group,) = group_by_task(read_results(add(tmp_path, {"a": BASE, "b": questions(30, 40)})))
    assert takeaway(group).evidence == (
        "It scores 75.0%, +25.0 points against a on the same 40 rows (95% interval [+9.3, +38.3], p = 0.002)."
    )
