"""One bad row is reported and left. It keeps its place in the answers file."""

import csv
import json

import pytest

from cotkit.data import write_answers
from tests.data.helpers import answers, xlsx

GOOD = "question,answer\nOne?,1\nTwo?,2\n"
JSONL = '{"question": "One?", "answer": 1}\n{"question": "Two?", "answer": 2}\n'
GRID = [["question", "answer"], ["One?", 1], ["Two?", 2]]

UNANSWERED = {
    "empty question": ("q.csv", f"{GOOD},3\n", "row 4, column 'question': the cell is empty"),
    "unquoted comma": ("q.csv", f"{GOOD}Three, or not?,3\n", "row 4: it has 3 cells"),
    "unclosed quotation mark": ("q.csv", f'{GOOD}"Three?,3\n', "row 4: a quoted cell is not closed"),
    "text after a quotation": ("q.csv", GOOD.replace("Two", '"Cat" is?,3\nTwo'), "row 3: a quoted cell"),
    "total": ("q.csv", f"{GOOD}Total,3\n", "row 4, column 'question': 'Total' sums up"),
    "two rows of sums": ("q.csv", f"{GOOD}GRAND TOTAL:,3\nAverage,1.5\n", "'GRAND TOTAL:' sums up"),
    "total beside a count": (
        "q.csv",
        "id,question,answer\n1,One?,1\n2,Two?,2\nTotal,2,3\n",
        "'Total' sums up",
    ),
    "error in a workbook": ("q.xlsx", xlsx(*GRID, ["#REF!", 3]), "'#REF!' has no value"),
    "broken line": ("q.jsonl", JSONL + "{'question': 1}\n", "line 3: it is not valid JSON"),
    "line cut short": ("q.jsonl", '{"question": "Wh\n' + JSONL, "line 1: it is not valid JSON"),
    "not a record": ("q.jsonl", JSONL + "3\n", "line 3: 3 is not a row"),
    "nested question": ("q.jsonl", JSONL + '{"question": {"en": "Why?"}}', "--input question.KEY"),
}


@pytest.mark.parametrize(("name", "content", "message"), UNANSWERED.values(), ids=UNANSWERED)
def test_a_row_that_cannot_be_asked_is_left(load, caplog, name, content, message):
    task = load(name, content)
    assert (task.kind, answers(task)) == ("number", [1, 2])
    assert message in caplog.text
    assert task.understood[-1].startswith("Left unanswered: ")


@pytest.mark.parametrize("last", ["Total of 1 and 2?,3", "Three?,3,Average"])
def test_a_question_is_no_total(load, last):
    assert answers(load("q.csv", f"question,answer,level\nOne?,1\nTwo?,2\n{last}\n")) == [1, 2, 3]


UNGRADED = {
    "a note among numbers": (["1", "2", "see note"], {}, [1, 2], "'see note' is not a number"),
    "a remark with a number": (["1", "2", "about 3"], {}, [1, 2], "'about 3' is not a number"),
    "a spreadsheet's error": (["1", "2", "#DIV/0!"], {}, [1, 2], "'#DIV/0!' is not a number"),
    "both decimal marks": (["2.5", "2,5", "1,250"], {}, [2.5, 2.5], "'1,250' could mean 1.25 or 1250"),
    "a slip among yes and no": (["yes", "no", "yse"], {}, ["yes", "no"], "'yse' is not yes or no"),
    "past the last option": (["A", "B", "E"], {"choices": ["oak", "elm"]}, ["A", "B"], "'E' is none of the"),
    "past the last position": ([0, 1, 7], {"choices": ["oak", "elm"]}, ["A", "B"], "'7' is none of the"),
    "an object": ([1, 2, {"en": 3}], {}, [1, 2], "--column answer=NAME.KEY"),
}


@pytest.mark.parametrize(("golds", "other", "good", "message"), UNGRADED.values(), ids=UNGRADED)
def test_a_row_with_a_bad_gold_is_asked_and_not_graded(load, caplog, golds, other, good, message):
    task = load("q.json", json.dumps([{"question": "Which?", "answer": gold, **other} for gold in golds]))
    assert answers(task) == [*good, None]
    assert "item 3, column 'answer': " in caplog.text
    assert message in caplog.text
    assert task.understood[-1] == "Left ungraded: item 3."


def test_a_row_with_bad_options_is_left(load, caplog):
    task = load("q.csv", "question,A,B,C,answer\nOne?,oak,,elm,A\nTwo?,oak,elm,,B\n")
    assert answers(task) == ["B"]
    assert "row 2, column 'A': an option is empty" in caplog.text


def test_many_bad_rows_are_counted_and_not_listed(load, caplog):
    task = load("q.csv", GOOD + ",3\n" * 25)
    assert len(caplog.records) == 10
    assert task.understood[-1].endswith("row 13 and 15 more.")


def test_rows_that_were_left_keep_their_place(load, tmp_path):
    task = load("q.csv", "question,n\nOne?,1\n,2\nThree?,3\nTotal,6\n")
    write_answers(task, {0: {"answer": "a"}, 1: {"answer": "c"}}, tmp_path / "a.csv")
    rows = list(csv.reader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines()))
    assert rows[1:] == [["One?", "1", "a"], ["", "2", ""], ["Three?", "3", "c"], ["Total", "6", ""]]


TICKETS = "text,label\nLate,post\nCharged,bill\n"
# What follows the sound rows, and the texts that it gives.
QUOTED = {
    "stray marks among numbers": (GOOD, '"Three?,3\nFour?,4\nA 5",5', ['"Three?', "Four?", 'A 5"']),
    "stray marks among labels": (TICKETS, '"Lost,post\r\n\r\nTwice",bill', ['"Lost', 'Twice"']),
    "a letter": (TICKETS, '"Dear Bob,\nit is late",post', ["Dear Bob,\nit is late"]),
    "a label in a sentence": (TICKETS, '"Late, post\nit",post', ["Late, post\nit"]),
    "a date": (GOOD, '"May 3, 2024\nWhich day?",3', ["May 3, 2024\nWhich day?"]),
    "thousands": (GOOD, '"I had 1,250\nHow many?",3', ["I had 1,250\nHow many?"]),
    "a formula": (GOOD, '"f(1,2)\nis what?",3', ["f(1,2)\nis what?"]),
    "a table in a cell": (GOOD, '"x,y\n1,2\nSum?",3', ["x,y\n1,2\nSum?"]),
}


@pytest.mark.parametrize(("sound", "rest", "texts"), QUOTED.values(), ids=QUOTED)
def test_stray_quotation_marks_join_no_rows(load, sound, rest, texts):
    task = load("q.csv", sound + rest)
    assert [example.question for example in task.examples[2:]] == texts
    assert ("stray quotation marks" in task.understood[0]) == (len(texts) > 1)


GAPS = {
    "q.csv": "Quiz,\nquestion,answer\nOne?,1\n,\nThree?,3\n",
    "q.txt": "One?\n\nThree?\n",
    "headed.txt": "question\nOne?\n\nThree?\n",
    "q.jsonl": '{"question": "One?"}\n\n{"question": ""}\n{"question": "Three?"}\n',
}


@pytest.mark.parametrize("name", GAPS)
def test_an_empty_row_counts_among_the_positions(load, name):
    assert load(name, GAPS[name]).table.positions == [0, 2]
