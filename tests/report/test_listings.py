import pytest

from cotkit.answers import type_of_kind
from cotkit.report import read_results
from cotkit.report.listings import disagreements, outcomes
from tests.report.runs import TICKET, add, failed, questions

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


def compared(kind, ours, theirs):
    sides = (
        {at: ({"answer": answer}, right) for at, (answer, right) in side.items()} for side in (ours, theirs)
    )
    return disagreements(*sides, {"answer": type_of_kind(kind)})


@pytest.mark.parametrize(("kind", "ours", "theirs", "summary"), CASES.values(), ids=CASES)
def test_what_counts_as_a_disagreement(kind, ours, theirs, summary):
    assert compared(kind, {0: ours}, {0: theirs}).summary == summary


@pytest.mark.parametrize(("tags", "total"), [(["bill", "bug"], 0), (["bug"], 1), (None, 1)])
def test_any_field_can_disagree(tags, total):
    outputs = {"status": "open", "due": None, "tags": ["bug", "bill"]}
    assert disagreements({0: (outputs | {"tags": tags}, None)}, {0: (outputs, None)}, TICKET).total == total


def test_a_failure_is_no_disagreement(tmp_path):
    folder = add(tmp_path, {"broken": [failed(0)], "sound": questions(1, 1)})
    broken, sound = (outcomes(result, folder.rows(result.cell)) for result in read_results(folder))
    types = folder.manifest.cells[0].types
    assert disagreements(broken, sound, types).total == disagreements(sound, broken, types).total == 0


def test_one_loss_shows_among_many_gains():
    ours = {at: (at, at != 9) for at in range(10)}
    theirs = {at: (-1, at == 9) for at in range(10)}
    assert compared("number", ours, theirs).widest(3) == [0, 9, 1]


def test_the_widest_gaps_come_first():
    ours = {0: (1.0, None), 1: (4.0, None), 2: (2.0, None)}
    assert compared("similarity", ours, dict.fromkeys(ours, (0.0, None))).widest(2) == [1, 2]
