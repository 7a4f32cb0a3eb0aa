"""A round of improving is a result of its own, and a mark that taught is never scored."""

import json

import pytest

from cotkit.report import canvas, charts, read_results
from cotkit.report.aggregates import group_by_task
from tests.report.reading import page_of
from tests.report.runs import add, add_round, printed, questions, unlabelled


@pytest.mark.usefixtures("undrawn")
def test_the_rows_that_taught_are_in_no_score(tmp_path):
    add(tmp_path, {"a": questions(2, 10)})
    folder = add_round(tmp_path, questions(7, 10), 4, 15)
    _, result = read_results(folder)
    assert (result.graded, result.score, result.difference.n, result.difference.gained) == (6, 0.5, 6, 3)
    assert "Rows whose marks taught are not in the score of a-round-1." in printed(folder)
    assert page_of(folder).one("summary", "a-round-1 against").text.endswith(" 3 gained")
    assert page_of(add_round(tmp_path, questions(7, 10), 10, 15)).one("p", "a-round-1 leads")
    assert result.round.taught[0] not in json.dumps(result.to_dict())


@pytest.mark.usefixtures("undrawn")
def test_the_page_leads_with_the_latest_round(tmp_path):
    add(tmp_path, {"a": unlabelled(9)})
    add_round(tmp_path, unlabelled(9), 4, 8)
    folder = add_round(tmp_path, unlabelled(9), 6, 15)
    page = page_of(folder)
    assert page.one("p", "With 6 marks").text == "With 6 marks, the accuracy went from 50.0% to 75.0%"
    assert page.one("table", "round").rows()[1:] == [
        ["a-round-1", "worse, so not adopted", "4", "20", "50.0% [29.9, 70.1]", "40.0% [21.9, 61.3]"],
        ["a-round-2", "adopted", "6", "20", "50.0% [29.9, 70.1]", "75.0% [53.1, 88.8]"],
    ]
    assert "a-round-1: Learning from 4 marks did not help" in printed(folder)


def test_the_plot_has_every_round_that_was_measured(tmp_path, monkeypatch):
    add(tmp_path, {"a": unlabelled(9)})
    add_round(tmp_path, unlabelled(9), 2, 10, checked=0, before=None, after=None)
    add_round(tmp_path, unlabelled(9), 4, 12)
    folder = add_round(tmp_path, unlabelled(9), 6, 15)
    assert "None was drawn at random" in printed(folder)
    monkeypatch.setattr(canvas, "chart", lambda axes, *words: axes)
    [group] = group_by_task(read_results(folder)[::3])  # As if the data had grown since the earlier rounds.
    [line] = charts.learning_curves(folder, group, {"a": "blue"}).lines
    assert line.get_xydata().tolist() == [[0, 50], [4, 60], [6, 75]]
