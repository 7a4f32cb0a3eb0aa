"""Scores come from the stored answers, and one folder gives one comparison."""

import csv
import io

import pytest

from cotkit.metrics import wilson
from cotkit.report import read_results
from cotkit.report.exports import export_files
from cotkit.report.notes import all_notes
from tests.report.runs import TICKET_CELL, add, printed, question, questions, ticket

TWICE = "Which? Answer Choices: (A) 12 (B) 15 (C) 12"
REGRADED = {
    "right, once marked wrong": ("number", {"answer": 1000, "gold": 1000.0, "correct": False}, 1),
    "wrong, once marked right": ("number", {"answer": 7, "gold": 8, "correct": True}, 0),
    "one of several golds": ("text", {"answer": "Rome", "gold": ["Roma", "rome"], "correct": False}, 1),
    "options in the question alone": ("choice", {"question": TWICE, "answer": "C", "gold": "A"}, 1),
    "options of its own": ("choice", {"choices": ["x", "y", "x"], "answer": "C", "gold": "A"}, 1),
}


@pytest.mark.parametrize(("kind", "row", "score"), REGRADED.values(), ids=REGRADED)
def test_stored_answers_are_graded_by_todays_grader(tmp_path, kind, row, score):
    [result] = read_results(add(tmp_path, {"a": [question(0, False) | row]}, kind=kind))
    assert (result.score, result.fields) == (score, {})


def test_a_row_is_right_when_all_its_graded_fields_are(tmp_path):
    rows = [ticket(0), ticket(1, due=None), ticket(2, {"status": "open"}, tags=[]), ticket(3, {})]
    folder = add(tmp_path, {"a": rows}, **TICKET_CELL)
    [result] = read_results(folder)
    assert (result.graded, result.score) == (3, 2 / 3)
    counts = [
        ("status", 3, 3, (3, 1, 1, 1)),
        ("due", 1, 2, (2, 1, 1 / 2, 2 / 3)),
        ("tags", 2, 2, (4, 1, 1, 1)),
    ]
    assert result.to_dict()["fields"] == {
        name: vars(wilson(right, graded))
        | dict(zip(("graded", "golds", "precision", "recall", "f1"), (graded, *figures), strict=True))
        for name, right, graded, figures in counts
    }
    assert "field by field: status 100.0% [43.9, 100.0]; due 50.0% [9.5, 90.5]; tags" in printed(folder)
    [row] = csv.DictReader(io.StringIO(export_files([result])["results.csv"].decode()))
    assert row["field.due.accuracy"] == "0.5"


@pytest.mark.parametrize("baseline", [None, "b"])
def test_a_share_of_the_folder_has_the_figures_of_the_whole(tmp_path, baseline):
    folder = add(tmp_path, {"a": questions(10, 40), "b": questions(18, 40), "c": questions(25, 40)})
    folder.manifest.baseline = baseline
    [alone] = read_results(folder, folder.manifest.cells[2:])
    assert alone == read_results(folder)[2]
    assert alone.baseline == (baseline or "a")
    assert f"The baseline is {alone.baseline}, which" in " ".join(all_notes([alone]))
