"""What the report says of a closed choice, of a confidence, and of what `auto` and a teacher did."""

import csv
import io
import json
import random
import re
from dataclasses import replace
from typing import Literal

import pytest
from sklearn.metrics import f1_score, precision_score, recall_score, roc_auc_score
from sklearn.preprocessing import MultiLabelBinarizer

from cotkit.answers import answer_type
from cotkit.experiments.tracking.tracker import label_metrics
from cotkit.records import AutoChoice
from cotkit.records.reviews import Findings
from cotkit.report import one_answer_warnings, read_results
from cotkit.report.exports import export_files, flat_figures
from cotkit.report.notes import all_notes
from cotkit.report.tables import confusion_table
from tests.report.reading import page_of
from tests.report.runs import (
    TICKET_CELL,
    add,
    booking,
    cell_of,
    compilation,
    label_cell,
    labelled,
    printed,
    ticket,
    unlabelled,
)

TEAMS = ["bill", "post", "tech"]
ROUTED = labelled(
    ["bill", "bill", "bill", "post", ["tech", "post"], "tech", None],
    ["bill", "post", None, "post", "post", "post", "bill"],
)


def guesses(labels, n):
    rng = random.Random(0)
    golds = rng.choices(labels, k=n)
    return golds, [gold if rng.random() < 0.6 else rng.choice(labels) for gold in golds]


def test_the_figures_are_scikit_learns(tmp_path):
    names = [f"intent {number}" for number in range(77)]
    golds, answers = guesses(names, 100)
    rows = [row | {"confidence": row["id"] % 7 / 7} for row in labelled(golds, answers)]
    [result] = read_results(add(tmp_path, {"a": rows}, **label_cell(names)))
    figures = json.loads(json.dumps(result.to_dict()))
    assert figures["macro_f1"] == pytest.approx(f1_score(golds, answers, average="macro"))
    for part, score in (("precision", precision_score), ("recall", recall_score)):
        theirs = score(golds, answers, labels=names, average=None, zero_division=0)
        assert [figures["labels"]["answer"][name][part] or 0 for name in names] == pytest.approx(theirs)
    area = roc_auc_score([row["gold"] == row["answer"] for row in rows], [row["confidence"] for row in rows])
    assert flat_figures(result)["confidence_auc"] == pytest.approx(area)
    assert result.confidence_auc.low < area < result.confidence_auc.high


@pytest.mark.usefixtures("undrawn")
def test_a_few_labels_are_shown_whole_everywhere(tmp_path):
    folder = add(tmp_path, {"a": ROUTED}, **label_cell(TEAMS))
    page, terminal = page_of(folder), [line.split() for line in printed(folder).splitlines()]
    matrix = [["bill", "1", "1", "-", "1"], ["post", "-", "2", "-", "-"], ["tech", "-", "1", "-", "-"]]
    scores = [["bill", "3", "100.0%", "33.3%", "50.0%"], ["post", "2", "50.0%", "100.0%", "66.7%"]]
    assert page.one("table", "gold").rows() == [["gold \\ answer", *TEAMS, "(no answer)"], *matrix]
    assert page.one("table", "label").rows()[1:] == [["tech", "1", "", "0.0%", "0.0%"], *scores]
    assert all(row in terminal for row in [*matrix, *scores, ["a:", "macro-F1", "38.9%."]])
    exports = {name: (tmp_path / f"results.{name}.csv").read_text() for name in ("labels", "confusion")}
    assert "a,0,answer,post,4,0.6666666666666666,2,0.5,1.0," in exports["labels"]
    assert "a,0,answer,bill,,1" in exports["confusion"]


def tagged(path, annotation, golds, answers):
    """An ellipsis is no gold, or no answer."""
    types = {"tags": answer_type(annotation)}
    rows = [
        booking(at, *({} if each is ... else {"tags": each} for each in pair), types)
        for at, pair in enumerate(zip(answers, golds, strict=True))
    ]
    return add(path, {"a": rows}, **cell_of(types))


@pytest.mark.usefixtures("undrawn")
def test_lists_of_labels_have_scikit_learns_figures(tmp_path):
    rng = random.Random(0)
    golds, answers = ([rng.sample(TEAMS, rng.randrange(3)) for _ in range(50)] for _ in "ga")
    folder = tagged(tmp_path, list[Literal[tuple(TEAMS)]], [*golds, ["post"], ...], [*answers, ..., ["bill"]])
    [result] = read_results(folder)
    figures = json.loads(json.dumps(result.to_dict()))
    theirs = [MultiLabelBinarizer().fit_transform(each) for each in ([*golds, ["post"]], [*answers, []])]
    for part, score in (("precision", precision_score), ("recall", recall_score), ("f1", f1_score)):
        assert [figures["labels"]["tags"][name][part] for name in TEAMS] == pytest.approx(
            score(*theirs, average=None)
        )
    for mean in ("micro", "macro"):
        assert figures[f"{mean}_f1"] == pytest.approx(f1_score(*theirs, average=mean))
    assert figures["labels"]["tags"]["bill"]["share"] == (1 + sum("bill" in each for each in answers)) / 51
    page, said = page_of(folder), f"micro-F1 {100 * result.micro_f1:.1f}%"
    assert (said in page.text, said in printed(folder), "Confusion" in page.text) == (True, True, False)
    assert {row[0] for row in page.one("table", "label").rows()[1:]} == set(TEAMS)


def test_none_of_the_labels_is_scored_as_one_more(tmp_path):
    golds, answers = [None, None, None, "bill", "post"], [None, "bill", ..., None, "post"]
    folder = tagged(tmp_path, Literal["bill", "post"] | None, golds, answers)
    assert ["null", "3", "50.0%", "33.3%", "40.0%"] in [line.split() for line in printed(folder).splitlines()]


# The type, the golds and the answers; then the values in the golds, the precision and the recall.
VALUES = {
    "a right absence is nothing": (str | None, ["Ann", None], ["ann", None], (1, 1, 1)),
    "invented": (str | None, ["Ann", None], ["Ann", "John"], (1, 1 / 2, 1)),
    "missed or unread": (int | None, [1, 2, 3, None], [1, None, ..., ...], (3, 1, 1 / 3)),
    "wrong is both": (int | None, [1, 2], [1, 3], (2, 1 / 2, 1 / 2)),
    "no gold": (int | None, [1, ...], [1, 3], (1, 1, 1)),
    "several golds are one value": (str | None, [["Al", "Ann"], ["Bo", "Bob"]], ["Ann", None], (2, 1, 1 / 2)),
    "nothing anywhere": (str | None, [None], [None], (0, None, None)),
    "items in any order": (list[str], [["Al", "Bo", "Cy"]], [["bo", "Al"]], (3, 1, 2 / 3)),
    "an item matches once": (list[int], [[1, 2], []], [[1, 1], [3]], (2, 1 / 3, 1 / 2)),
    "the first of several lists": (list[int], [[[1, 2], [3]]], [[1]], (2, 1, 1 / 2)),
    "lists in a list": (list[list[int]], [[[1, 2], [3]]], [[[3], [4]]], (2, 1 / 2, 1 / 2)),
}


@pytest.mark.parametrize(("annotation", "golds", "answers", "figures"), VALUES.values(), ids=VALUES)
def test_a_field_is_scored_by_its_values(tmp_path, annotation, golds, answers, figures):
    score = read_results(tagged(tmp_path, annotation, golds, answers))[0].fields["tags"]
    assert (score.golds, score.precision, score.recall) == figures


def test_micro_f1_is_over_the_values_of_all_fields(tmp_path):
    rows = [ticket(0, due=None, tags=["bug"]), ticket(1, status="closed")]
    folder = add(tmp_path, {"a": rows}, **TICKET_CELL)
    figures = flat_figures(read_results(folder)[0])
    assert (figures["micro_f1"], figures["field.tags.recall"]) == (2 * 5 / (6 + 8), 3 / 4)
    assert ["due", "2", "100.0%", "50.0%", "66.7%"] in [line.split() for line in printed(folder).splitlines()]


def test_a_thousand_labels_fit_and_no_row_is_lost(tmp_path):
    names = [f"product {number}" for number in range(1000)]
    golds, answers = guesses(names, 1000)
    rows = labelled([*golds, *[names[7]] * 9], [*answers, *[names[900]] * 9])
    folder = add(tmp_path, {"a": rows}, **label_cell(names))
    [result] = read_results(folder)
    matrix = confusion_table(result.labels["answer"], 12)
    assert (matrix.rows[0][0], matrix.rows[0][2], len(matrix.rows)) == ("1. product 7", "9", 13)
    assert sum(int(cell) for row in matrix.rows for cell in row[1:] if cell != "-") == 1009
    assert len(printed(folder).splitlines()) < 30
    assert export_files([result])["results.labels.csv"].count(b"\n") == 1001
    assert label_metrics(result) == {}


@pytest.mark.usefixtures("undrawn")
def test_without_golds_the_shares_are_shown(tmp_path):
    folder = add(tmp_path, {"a": labelled([None] * 20, ["post"] * 19 + ["bill"])}, **label_cell(TEAMS))
    page, shares = page_of(folder), [["post", "19", "95.0%"], ["bill", "1", "5.0%"], ["tech", "0", "0.0%"]]
    assert page.one("table", "label").rows()[1:] == shares
    assert [line.split() for line in printed(folder).splitlines()[-3:]] == shares
    assert "nearly all rows (95.0%) got one answer, 'post'" in page.text
    assert "F1" not in page.text


# The kind, the golds, the answers, and whether to warn.
ONE_ANSWER = {
    "all alike": ("yes_no", [None] * 10, ["no"] * 10, True),
    "always the first option": ("choice", [None] * 10, ["A"] * 10, True),
    "the golds differ": ("yes_no", ["yes", "no"] * 5, ["no"] * 10, True),
    "the golds agree": ("yes_no", ["no"] * 9 + ["yes"], ["no"] * 10, False),
    "one label at 85%": ("yes_no", [None] * 20, ["no"] * 17 + ["yes"] * 3, False),
    "too few to tell": ("yes_no", [None] * 10, ["no"] * 3 + [None] * 7, False),
    "no closed choice": ("number", [None] * 10, [4] * 10, False),
}


@pytest.mark.parametrize(("kind", "golds", "answers", "warned"), ONE_ANSWER.values(), ids=ONE_ANSWER)
def test_one_answer_for_nearly_all_is_warned_of(tmp_path, kind, golds, answers, warned):
    results = read_results(add(tmp_path, {"a": labelled(golds, answers)}, kind=kind))
    assert any(one_answer_warnings(results)) == warned


def test_a_label_among_several_outputs_has_its_own_figures(tmp_path):
    [result] = read_results(add(tmp_path, {"a": [ticket(0), ticket(1, status="closed")]}, **TICKET_CELL))
    assert (result.macro_f1, flat_figures(result)["field.status.macro_f1"]) == (None, pytest.approx(1 / 3))


def test_any_label_stays_text_and_names_a_metric(tmp_path):
    names = ["C++", "C#", "=1+1", "../x", "a" * 300, "\x1b[2J"]
    folder = add(tmp_path, {"a": labelled(names, names)}, **label_cell(names))
    [result] = read_results(folder)
    assert len(label_metrics(result)) == 3 * len(names)
    assert all(re.fullmatch(r"[\w. -]{1,250}", name) for name in label_metrics(result))
    rows = csv.DictReader(io.StringIO(export_files([result])["results.labels.csv"].decode()))
    assert [row["label"] for row in rows][2] == "'=1+1"
    assert "\x1b" not in printed(folder)


def test_auto_and_a_teacher_are_named(tmp_path):
    taught = {"classify": replace(compilation(), teacher="org/large")}
    folder = add(
        tmp_path, {"classify": ROUTED}, taught, auto=AutoChoice("classify", "it has labels"), kind="text"
    )
    results = read_results(folder)
    notes = " ".join(all_notes(results))
    assert "auto took classify: it has labels." in notes
    assert "the pool with the teacher org/large took 64 requests" in notes
    figures = results[0].to_dict()
    assert (figures["auto"]["reason"], figures["teacher"]) == ("it has labels", "org/large")


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize("methods", [["a"], ["a", "b"]])
def test_a_review_is_shown_everywhere(tmp_path, monkeypatch, methods):
    counts = {"checked": 20, "right": 16, "blank": 0, "rows": 99, "unanswered": 0}
    review = Findings(accuracy=0.8, low=0.6, high=0.9, wanted=0.9, has_confidence=False, **counts)
    monkeypatch.setattr(
        "cotkit.report.results.review_of", lambda _, cell: review if cell.method == "a" else None
    )
    folder, said = (
        add(tmp_path, dict.fromkeys(methods, unlabelled(99))),
        "About 80.0% of the 99 rows are right",
    )
    assert page_of(folder).text.count(said) == printed(folder).count(said) == 1
    result = read_results(folder)[0]
    assert flat_figures(result)["review_low"] == result.to_dict()["review"]["low"] == 0.6
