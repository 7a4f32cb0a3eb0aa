"""The kind of answer, and how labels and options of each kind are read, absent ones too."""

import csv
import json
import re
from typing import Literal

import dspy
import pydantic
import pytest

from cotkit.answers import answer_type
from cotkit.data import load_task, write_answers
from cotkit.data.formats.cells import Fault
from cotkit.data.values import typed_values
from cotkit.errors import InputError
from cotkit.metrics import answer_match
from tests.data.helpers import answers, fields, parquet, xlsx


def labelled(labels, kind=None, **other):
    return load_task([{"question": "Which?", "answer": label, **other} for label in labels], kind=kind)


KINDS = {
    "numbers": (["1", 2.0, "2.5"], None, "number", [1, 2, 2.5]),
    "missing labels": (["3", "", "N/A", "-", None, float("nan")], None, "number", [3, *[None] * 5]),
    "worked answer": (["9 * 2 = <<9*2=18>>18\n#### 18"], None, "number", [18]),
    "yes and no": (["Yes", "NO.", "y"], None, "yes_no", ["yes", "no", "yes"]),
    "truth values": ([True, "FALSE", "WAHR"], None, "yes_no", ["yes", "no", "yes"]),
    "ones and zeros are numbers": ([1, 0], None, "number", [1, 0]),
    "ones and zeros as yes and no": ([1, 0], "Yes/No", "yes_no", ["yes", "no"]),
    "text": (["Oslo", "1984", "None", "n/a"], None, "text", ["Oslo", "1984", "None", None]),
    "numbers as text": (["007"], "text", "text", ["007"]),
    "a leading zero: a code or a number": (["02134", "90210", "0"], None, None, [["02134", 2134], 90210, 0]),
    "a leading zero, kind set": (["025"], "number", "number", [25]),
    "a leading zero among words": (["Oslo", "Lima", "007"], None, "text", ["Oslo", "Lima", "007"]),
    "units": (["12 km/h", "5 apples", "-3°C"], "number", "number", [12, 5, -3]),
    "no labels": ([None], None, None, [None]),
    "no labels, kind set": ([None], "number", "number", [None]),
}


@pytest.mark.parametrize(("labels", "asked", "kind", "expected"), KINDS.values(), ids=KINDS)
def test_kind_and_labels(labels, asked, kind, expected):
    task = labelled(labels, asked)
    assert (task.kind, answers(task)) == (kind, expected)


@pytest.mark.parametrize(
    ("said", "answer", "right"), [("02134", "02134", True), ("2134", 2134, True), ("02135", "02135", False)]
)
def test_an_answer_keeps_its_leading_zero_when_the_golds_have_them(said, answer, right):
    task = labelled(["02134", "90210"])
    read = task.outputs["answer"].read(f"The answer is {said}.")
    assert (read, answer_match(task.examples[0], dspy.Prediction(answer=read))) == (answer, right)


NUMBERS = {
    "thousands": (["1,250", "1,250,000.5"], [1250, 1250000.5]),
    "a point is decimal by default": (["1.250"], [1.25]),
    "another cell shows a decimal comma": (["1,250", "2,5"], [1.25, 2.5]),
    "points as thousands": (["1.250", "1.250,75"], [1250, 1250.75]),
    "spaces and apostrophes": (["1\u202f250", "1'250"], [1250, 1250]),
    "Indian groups": (["12,50,000"], [1250000]),
    "currency": (["$1,250.50", "-€3", "4 EUR"], [1250.5, -3, 4]),
    "minus signs": (["−7", "(7)", "7-"], [-7, -7, -7]),
    "percentage": (["15%"], [15]),
    "fractions": (["3/4", "1 1/2", "1½"], [0.75, 1.5, 1.5]),
    "exponent": (["1.5E+03", 1e-07], [1500, 1e-07]),
    "beyond a float": (["12345678901234567891"], [12345678901234567891]),
    "a stored number has no spelling": ([1.125, "2,5"], [1.125, 2.5]),
}


@pytest.mark.parametrize(("labels", "expected"), NUMBERS.values(), ids=NUMBERS)
def test_number_spellings(labels, expected):
    assert answers(labelled(labels)) == expected


def test_a_lone_group_is_ambiguous_beside_semicolons(load):
    with pytest.raises(InputError, match=r"row 2, column 'answer': '1,250' could mean 1\.25 or 1250"):
        load("q.csv", "question;answer\nHow many?;1,250\n")


BAD_LABELS = {
    "a multiplier is no unit": (["5 million"], "number", "is not a number"),
    "a power is no digit": (["10²"], "number", "is not a number"),
    "division by zero": (["1/0"], "number", "is not a number"),
    "infinity": ([float("inf")], "number", "is not a number"),
    "neither yes nor no": (["maybe"], "yes_no", "item 1, column 'answer': 'maybe' is not yes or no"),
    "choice without options": (["A"], "choice", "the question has no options"),
    "unknown kind": (["1"], "numbr", "Did you mean 'number'?"),
}


@pytest.mark.parametrize(("labels", "kind", "message"), BAD_LABELS.values(), ids=BAD_LABELS)
def test_a_column_of_bad_labels_is_refused(labels, kind, message):
    with pytest.raises(InputError, match=re.escape(message)):
        labelled(labels, kind)


METALS = ["oak", "iron", "wool"]
CHOICE = {"question": "Which? Answer Choices: (A) oak (B) iron (C) wool", "choices": METALS, "answer": "B"}
OPTIONS = {
    "list": {"choices": METALS},
    "lettered list": {"options": ["A) oak", "B) iron", "C) wool"]},
    "JSON in a cell": {"choices": json.dumps(METALS)},
    "as pandas prints a list": {"choices": "['oak', 'iron', 'wool']"},
    "as NumPy prints an array": {"choices": "['oak' 'iron' 'wool']"},
    "bars": {"choices": "oak | iron | wool"},
    "commas": {"choices": "oak, iron, wool"},
    "lettered text": {"choices": "(a) oak (b) iron (c) wool"},
    "by letter": {"choices": {"B": "iron", "A": "oak", "C": "wool"}},
    "as in ARC": {"choices": {"text": METALS, "label": ["A", "B", "C"]}},
    "records": {"choices": [{"text": text, "label": "x"} for text in METALS]},
    "a column each": {"A": "oak", "B": "iron", "C": "wool", "D": ""},
    "numbered columns": {"Option 1": "oak", "Option 2": "iron", "Option 3": "wool"},
    "already in the question": {"question": CHOICE["question"]},
    "in both": {"question": CHOICE["question"], "choices": METALS},
}


@pytest.mark.parametrize("row", OPTIONS.values(), ids=OPTIONS)
def test_layouts_of_options(load, row):
    task = load("q.json", json.dumps({"question": "Which?", "answer": "B"} | row))
    assert (task.kind, fields(task)) == ("choice", [CHOICE])


def test_options_in_named_columns(load):
    task = load("q.csv", "question,x,y,z,answer\nWhich?,oak,iron,wool,B", columns={"choices": "x, y, z"})
    assert fields(task) == [CHOICE]


def test_options_in_parquet(load):
    content = parquet(question=["Which?"], choices=[{"text": METALS}], answer=["B"])
    assert fields(load("q.parquet", content)) == [CHOICE]


def test_options_give_the_kind_without_labels():
    assert load_task(["Which?\nA. oak\nB. iron"]).kind == "choice"


LETTERS = {
    "letters": (["b", "(C)", "A) oak", ""], METALS, ["B", "C", "A", None]),
    "texts": (["Iron.", "oak"], METALS, ["B", "A"]),
    "letters and texts": (["C", "oak"], METALS, ["C", "A"]),
    "from zero": ([0, 2], METALS, ["A", "C"]),
    "from one": ([1, 3], METALS, ["A", "C"]),
    "numbers by value": ([1000, "2.50"], ["2.5", "1,000"], ["B", "A"]),
    "a position that is an option by chance": ([0, 2], ["2", "7", "9"], ["A", "C"]),
    "None as an option": (["None"], ["Some", "None"], ["B"]),
}


@pytest.mark.parametrize(("labels", "options", "expected"), LETTERS.values(), ids=LETTERS)
def test_labels_become_letters(labels, options, expected):
    assert answers(labelled(labels, choices=options)) == expected


BAD_CHOICES = {
    "from zero or one": ([1, 2], METALS, "could count from 0 or from 1"),
    "past the last letter": (["D"], METALS, "'D' is none of the options"),
    "letter and text disagree": (["A) iron"], METALS, "is none of the options"),
    "a gap": (["A"], ["oak", "", "wool"], "an option is empty"),
    "one option": (["A"], "oak", "2 to 26 options, not 1"),
    "more options than letters": (["A"], list(range(27)), "2 to 26 options, not 27"),
    "code is not run": (["A"], "[__import__('os').getcwd()]", "2 to 26 options, not 1"),
}


@pytest.mark.parametrize(("labels", "options", "message"), BAD_CHOICES.values(), ids=BAD_CHOICES)
def test_a_bad_choice_is_named(labels, options, message):
    with pytest.raises(InputError, match=message):
        labelled(labels, choices=options)


# Under an optional output, an empty gold says that there is none.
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


class Part(pydantic.BaseModel):
    size: int


@pytest.mark.parametrize(("declared", "cell"), [("list[str]", '["a"]'), ("Part", '{"size": 1}')])
def test_rows_with_equal_cells_share_no_value_that_a_program_could_change(declared, cell):
    rows = [{"given": cell, "wanted": cell}] * 2
    first, second = load_task(rows, signature=f"given: {declared} -> wanted: {declared}").examples
    assert first == second
    assert first.given is not second.given
    assert first.wanted is not second.wanted
