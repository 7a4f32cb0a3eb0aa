"""Under an optional output, an empty gold says that there is none."""

import csv
import json
from typing import Literal

import pytest

from cotkit.answers import answer_type
from cotkit.data import load_task, write_answers
from cotkit.data.formats.cells import Fault
from cotkit.data.values import typed_values
from tests.data.helpers import parquet, xlsx

BOOKING = "message -> name: str | None, guests: int | None"
CSV = "message,name,guests\nAnn here,Ann,\nFor two,null,2\nHello,,N/A\n"
ROWS = [{"message": "Ann here", "name": "Ann"}, {"message": "For two", "guests": 2}, {"message": "Hello"}]
GOLDS = [{"name": "Ann", "guests": None}, {"name": None, "guests": 2}, {"name": None, "guests": None}]
COLUMNS = {name: [row.get(name) for row in ROWS] for name in ("message", "name", "guests")}


def golds(task):
    return [dict(example.labels()) for example in task.examples]


FILES = {
    "b.csv": CSV,
    "left-out.jsonl": "\n".join(map(json.dumps, ROWS)),
    "nulls.json": json.dumps([row | gold for row, gold in zip(ROWS, GOLDS, strict=True)]),
    "b.xlsx": xlsx(list(COLUMNS), *zip(*COLUMNS.values(), strict=True)),
    "b.parquet": parquet(**COLUMNS),
}


@pytest.mark.parametrize("name", FILES)
def test_an_empty_gold_is_absent_and_the_run_says_so(load, name):
    task = load(name, FILES[name], signature=BOOKING)
    assert golds(task) == GOLDS
    assert task.understood[-2:] == [
        "An empty or null gold means that there is none: name in 2, guests in 2 of the 3 rows.",
        "Every gold is absent in 1 of them. Take out any that are only not labelled yet.",
    ]


# The signature's outputs, the cells of name and guests in each row, and the golds of the last row.
LAST_ROWS = {
    "an empty column": ("name: str | None, guests: int | None", ["Ann,", ","], {"name": None}),
    "no column": ("name: str | None, time: str | None", ["Ann,", ","], {"name": None}),
    "a column of nulls": ("guests: int | None", [",null", ",-"], {"guests": None}),
    "a required one": ("name: str | None, guests: int", ["Ann,1", ",2"], {"name": None, "guests": 2}),
    "not labelled": ("name: str | None, guests: int", ["Ann,1", ","], {}),
    "partly labelled": ("name: str, guests: int | None", ["Ann,1", "Bo,"], {"name": "Bo", "guests": None}),
    "a required one with no golds": ("name: str | None, guests: int", ["Ann,", ","], {"name": None}),
    "a bad gold": ("guests: int | None", [",1", ",2", ",lots"], {}),
    "in doubt": ("name: str | None", ["Ann,", "Bo,", "?,"], {}),
    "hidden": ("guests: int | None", [",-1", ",-1"], {}),
    "a label called none": ("name: Literal['none', 'Ann'] | None", ["Ann,", "None,"], {"name": "none"}),
    "None among the labels": ("name: Literal['Bo', 'Ann', None]", ["Ann,", "None,"], {"name": None}),
}


@pytest.mark.parametrize(("outputs", "rows", "expected"), LAST_ROWS.values(), ids=LAST_ROWS)
def test_no_gold_is_not_an_absent_one(load, outputs, rows, expected):
    content = "message,name,guests\n" + "".join(f"Hi,{row}\n" for row in rows)
    assert golds(load("b.csv", content, signature=f"message -> {outputs}"))[-1] == expected


@pytest.mark.parametrize("annotation", [str, int, bool, list[str], Literal["low", "high"]], ids=str)
def test_each_word_for_none_under_each_type(annotation):
    *values, doubt = typed_values(
        ["null", "None", "N/A", "-", "not stated", "?"], answer_type(annotation | None), ","
    )
    assert values == [None] * 5 and isinstance(doubt, Fault)


def test_elsewhere_those_words_are_texts():
    rows = [{"note": "none", "name": "null", "first": "Nan"}]
    [example] = load_task(rows, signature="note: str | None -> name: str, first: str | None").examples
    assert dict(example) == rows[0]


def test_labels_keep_an_output_optional():
    rows = [{"text": "Late.", "team": "post"}, {"text": "Hello."}]
    task = load_task(rows, signature="text -> team: str | None", choices="post,till")
    assert golds(task) == [{"team": "post"}, {"team": None}]


@pytest.mark.parametrize(
    ("name", "digest"), [("b.csv", "2a427f19cf8b1881"), ("nulls.json", "eef41761d7687884")]
)
def test_stored_runs_still_know_their_data(load, name, digest):
    assert load(name, FILES[name], signature=BOOKING).digest.startswith(digest)


def test_an_absent_answer_is_an_empty_cell_or_null(tmp_path):
    task = load_task([{"message": "Hello"}], signature=BOOKING)
    for suffix in ("csv", "jsonl"):
        write_answers(task, {0: GOLDS[2]}, tmp_path / f"a.{suffix}")
    assert list(csv.reader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines()))[1] == ["Hello", "", ""]
    assert json.loads((tmp_path / "a.jsonl").read_text()) == {"message": "Hello"} | GOLDS[2]
