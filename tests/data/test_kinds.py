"""The kind of answer, and how labels and options of each kind are read."""

import json
import re

import dspy
import pytest

from cotkit.data import load_task
from cotkit.errors import InputError
from cotkit.metrics import answer_match
from tests.data.helpers import answers, fields, parquet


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
