import pytest

from cotkit.report.page.disagreements import disagreements, outcomes
from tests.report.runs import failed, questions

# The kind, then the method's and the baseline's answer and whether it is right.
CASES = {
    "gained": ("number", (1, True), (2, False), "1 gained"),
    "lost by not answering": ("number", (None, False), (1, True), "1 lost"),
    "both right, written differently": ("number", (0.67, True), (0.667, True), ""),
    "the same mistake": ("number", (2.0, False), (2, False), ""),
    "different mistakes": ("choice", ("A", False), ("B", False), "1 wrong in different ways"),
    "neither answered": ("number", (None, False), (None, False), ""),
    "no labels": ("text", ("Paris", None), ("Rome", None), "1 answered differently"),
    "no labels, another case": ("text", ("Paris", None), ("paris", None), ""),
    "near scores": ("similarity", (2.0, None), (2.5, None), ""),
    "far scores": ("similarity", (0.0, None), (2.5, None), "1 differ by more than 0.5"),
    "one score": ("similarity", (None, None), (2.5, None), "1 scored by one alone"),
}


@pytest.mark.parametrize(("kind", "ours", "theirs", "summary"), CASES.values(), ids=CASES)
def test_what_counts_as_a_disagreement(kind, ours, theirs, summary):
    assert disagreements({0: ours}, {0: theirs}, kind).summary == summary


def test_a_failure_is_no_disagreement():
    broken, sound = outcomes([failed(0)]), outcomes(questions(1, 1))
    assert disagreements(broken, sound, "number").total == disagreements(sound, broken, "number").total == 0


def test_one_loss_shows_among_many_gains():
    ours = {at: (at, at != 9) for at in range(10)}
    theirs = {at: (-1, at == 9) for at in range(10)}
    assert disagreements(ours, theirs, "number").widest(3) == [0, 9, 1]


def test_the_widest_gaps_come_first():
    ours = {0: (1.0, None), 1: (4.0, None), 2: (2.0, None)}
    assert disagreements(ours, dict.fromkeys(ours, (0.0, None)), "similarity").widest(2) == [1, 2]
