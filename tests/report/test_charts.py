import pytest

from cotkit.report import charts, read_results
from tests.report.runs import TICKET_CELL, add, failed, pairs, question, questions, ticket


def stats_of(path, rows, **cell):
    folder = add(path, {"a": rows}, **cell)
    return charts.reply_stats(folder, read_results(folder))


def test_a_reply_counts_once_under_each_operator(tmp_path):
    rows = [question(0, True, rationale="1 + 2 + 3 × 4"), question(1, False, rationale="- boxes: 1 + 2")]
    assert stats_of(tmp_path, rows).operators == {("+", True): 1, ("*", True): 1, ("+", False): 1}


def test_a_failed_row_has_no_length(tmp_path):
    assert stats_of(tmp_path, [question(0, True, rationale="one two\nthree"), failed(1)]).words == {3: 1}


def test_unlabelled_answers_are_counted_field_by_field(tmp_path):
    rows = [ticket(0, {}), ticket(1, {}, due=None, tags=[])]
    assert stats_of(tmp_path, rows, **TICKET_CELL).answers == {
        "status: open": 2,
        "due: 2024-03-01": 1,
        "tags: [bill, bug]": 1,
        "tags: []": 1,
    }


CURVES = {
    "equal confidences enter together": (
        [
            question(0, False, confidence=0.5),
            question(1, True, confidence=1),
            question(2, True, confidence=0.5),
        ],
        [(1 / 3, 1), (1, 2 / 3)],
    ),
    "a failed row is kept last": ([failed(0), question(1, True, confidence=0)], [(0.5, 1), (1, 0.5)]),
    "no confidence, no curve": (questions(1, 2), []),
}


@pytest.mark.parametrize(("rows", "curve"), CURVES.values(), ids=CURVES)
def test_accuracy_by_share_kept(tmp_path, rows, curve):
    assert stats_of(tmp_path, rows).accuracy_by_share_kept() == curve


def test_many_pairs_are_thinned_evenly(tmp_path, monkeypatch):
    monkeypatch.setattr(charts, "MOST_POINTS", 20)
    points = stats_of(tmp_path, pairs(23, 0)).points
    golds = [gold for gold, _ in points]
    assert len(points) <= 20
    assert (min(golds), max(golds)) == pytest.approx((0, 4), abs=0.01)
