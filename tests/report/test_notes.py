import pytest

from cotkit.report import read_results
from cotkit.report.notes import all_notes
from tests.report.runs import (
    add,
    compilation,
    constant,
    failed,
    pairs,
    question,
    questions,
    unanswered,
    unlabelled,
)

CASES = {
    "a clean run needs none": ({"a": questions(50, 100), "b": questions(70, 100)}, None),
    "a small sample": ({"a": questions(5, 40)}, "A sample as small as 40 rows proves little"),
    "few labels among many rows": ({"a": [*questions(2, 5), *unlabelled(200)[5:]]}, "as small as 5 rows"),
    "no labels, so no sample to doubt": ({"a": unlabelled(5)}, None),
    "failures": (
        {"a": [*questions(50, 100), failed(100, "first\nline"), failed(101)]},
        "2 rows failed; repeat the run to retry. The first error, in a: first line",
    ),
    "constant predictions": ({"a": constant(pairs(10, 1))}, "undefined for a: every prediction is 3."),
    "no pair answered": ({"a": [unanswered(row) for row in pairs(10, 1)]}, "undefined for a: only 0 pairs"),
    "pairs left out": (
        {"a": [*pairs(101, 1)[:100], unanswered(pairs(101, 1)[100])]},
        "are not in the correlation of a.",
    ),
    "annotators": ({"a": pairs(100, 1, annotators=2)}, "a: r against each annotator is 0."),
    "cached replies": (
        {"a": [*questions(50, 100), question(100, True, cached_requests=1)]},
        "1 of 101 replies came from the cache",
    ),
    "only cached replies": ({"a": questions(50, 100, cached_requests=1)}, "The model was asked nothing"),
    "all cut off": ({"a": questions(50, 100, cut_off=True)}, "All replies of a were cut off"),
    "most cut off": ({"a": [*questions(50, 100, cut_off=True), question(100, True)]}, "Most replies of a"),
    "one cut off": ({"a": [*questions(50, 100), question(100, True, cut_off=True)]}, None),
    "an interval that the test does not back": (
        {"a": questions(50, 100), "b": questions(56, 100), "c": questions(51, 100)},
        "unproven where its interval leaves out 0",
    ),
}


@pytest.mark.parametrize(("methods", "expected"), CASES.values(), ids=CASES)
def test_a_note_appears_only_where_it_applies(tmp_path, methods, expected):
    notes = all_notes(read_results(add(tmp_path, methods)))
    assert [expected in note for note in notes] == ([True] if expected else [])


def test_seeds_give_a_mean_and_a_spread(tmp_path):
    for seed, right in enumerate([40, 50, 60]):
        folder = add(tmp_path, {"a": questions(right, 100)}, seed=seed)
    assert all_notes(read_results(folder)) == ["a: mean 50.0%, standard deviation 10.0 over 3 seeds."]


POOLS = {
    "shared": ("one", "one", "64 requests, 7,000 tokens and 30.0 s"),
    "one each": ("one", "two", "128 requests, 14,000 tokens and 60.0 s"),
    "unnamed": (None, None, "128 requests, 14,000 tokens and 60.0 s"),
}


@pytest.mark.parametrize(("first", "second", "spent"), POOLS.values(), ids=POOLS)
def test_each_pool_is_counted_once(tmp_path, first, second, spent):
    compilations = {"a": compilation(first), "b": compilation(second)}
    folder = add(tmp_path, dict.fromkeys("ab", questions(50, 100)), compilations)
    assert all_notes(read_results(folder)) == [
        f"Apart from the table, answering the pool took {spent}.",
        "Apart from the table, selecting demos took 3.0 s.",
    ]


def test_demos_that_are_also_scored_are_owned_up_to(tmp_path):
    folder = add(tmp_path, {"a": questions(50, 100)}, {"a": compilation(scored=True)})
    assert "Some demos are also scored questions: 1 of 2 in a." in all_notes(read_results(folder))
