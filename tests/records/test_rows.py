import json
from datetime import date

import pytest

from cotkit.answers import ANY, Outputs, answer_type, type_of_kind
from cotkit.data.task import make_example
from cotkit.models import Cost
from cotkit.records import (
    RowLog,
    example_row_key,
    make_demo,
    make_row,
    row_golds,
    row_inputs,
    row_key,
    row_outputs,
)
from tests.report.runs import TICKET, TICKET_GOLDS

NUMBER, SCORE = {"answer": type_of_kind("number")}, {"score": type_of_kind("similarity")}
# Inputs, outputs, golds and types; then the row's keys beside its id, status and cost.
LAYOUTS = {
    "a question": (
        ({"question": "Sum?"}, {"answer": 0}, {"answer": 0.0}, NUMBER),
        {"question": "Sum?", "answer": 0, "gold": 0, "correct": True},
    ),
    "a pair": (
        ({"sentence1": "a", "sentence2": "b"}, {"score": 1.5}, {"score": 2}, SCORE),
        {"sentence1": "a", "sentence2": "b", "answer": 1.5, "gold": 2},
    ),
    "inputs named like a row's keys": (
        (
            {"id": "x", "status": "\ud83d", "question": "Paid?"},
            {"paid": False},
            {},
            {"paid": answer_type(bool)},
        ),
        {"question": "Paid?", "inputs": {"id": "x", "status": "\ud83d"}, "answer": False},
    ),
    "one output that is an object": (
        ({"question": "Who?"}, {"answer": {"answer": 1}}, {}, {"answer": ANY}),
        {"question": "Who?", "answer": {"answer": 1}},
    ),
    "several outputs": (
        ({"text": "t"}, {"status": "open", "due": None, "tags": []}, {"status": "closed"}, TICKET),
        {
            "inputs": {"text": "t"},
            "answer": {"status": "open", "due": None, "tags": []},
            "gold": {"status": "closed", "due": None, "tags": None},
            "correct": False,
        },
    ),
    "none of several read": (({}, dict.fromkeys(TICKET), {}, TICKET), {"answer": None}),
}


@pytest.mark.parametrize(("fields", "keys"), LAYOUTS.values(), ids=LAYOUTS)
def test_fields_go_into_a_row_and_come_back(fields, keys):
    inputs, outputs, golds, types = fields
    row = json.loads(
        json.dumps(
            make_row(
                3, inputs, Outputs.of(types, outputs), golds, (), Cost(), "answered", reply="", cut_off=False
            )
        )
    )
    assert row == {"id": 3, "status": "answered", **keys, **vars(Cost())}
    assert (row_inputs(row), row_outputs(row, types).values, row_golds(row, types)) == (
        inputs,
        outputs,
        golds,
    )


def test_a_demo_shows_and_grades_all_its_fields():
    outputs = TICKET_GOLDS | {"tags": ["bug"]}
    demo = make_demo({"subject": "Late", "id": 7}, "So.", outputs, TICKET_GOLDS, TICKET, cluster=1)
    assert (demo.question, demo.answer["due"], demo.correct) == ("subject: Late\nid: 7", "2024-03-01", False)


def test_a_log_gives_back_what_it_was_given(tmp_path):
    inputs = {"text": "\ud83d é", "large": 10**30, "small": 1e-320, "third": 1 / 3, "endless": float("inf")}
    rows = [
        make_row(0, each, Outputs(NUMBER), {}, (), Cost(), "empty")
        for each in (inputs, inputs | {"text": ""})
    ]
    (log := RowLog(tmp_path / "rows.jsonl")).write(rows)
    assert list(log) == rows


def test_rows_are_dropped_by_id(tmp_path):
    log = RowLog(tmp_path / "rows.jsonl")
    for at in (2, 0, 1):
        log.append(make_row(at, {}, Outputs(NUMBER), {}, (), Cost(), "empty"))
    log.tidy(drop=[1])
    assert [row["id"] for row in log] == [0, 2]


LISTED = "Which is a metal?\nA. iron\nB. oak"
# Two rows, each as its inputs and its own options, and whether they have one key.
KEYS = {
    "a copy": (({"question": "Sum?"}, ()), ({"question": "Sum?"}, ()), True),
    "columns in another order": (({"a": "x", "question": "y"}, ()), ({"question": "y", "a": "x"}, ()), True),
    "typed inputs": (
        ({"due": date(2024, 3, 1), "n": {1: (2,)}}, ()),
        ({"due": "2024-03-01", "n": {"1": [2]}}, ()),
        True,
    ),
    "options that format 1 left in the question": (
        ({"question": LISTED}, ["iron", "oak"]),
        ({"question": LISTED}, ()),
        True,
    ),
    "another case": (({"question": "Sum?"}, ()), ({"question": "sum?"}, ()), False),
    "text moved between inputs": (({"a": "x\ny", "b": ""}, ()), ({"a": "x", "b": "y"}, ()), False),
    "options in another order": (
        ({"question": "cat or dog?"}, ["cat", "dog"]),
        ({"question": "cat or dog?"}, ["dog", "cat"]),
        False,
    ),
    "half a character": (({"text": "\ud83d"}, ()), ({"text": "\ud83e"}, ()), False),
}


@pytest.mark.parametrize(("first", "second", "same"), KEYS.values(), ids=KEYS)
def test_a_key_names_a_row_by_its_inputs_and_options(first, second, same):
    keys = []
    for at, (inputs, choices) in enumerate([first, second]):
        row = make_row(at, inputs, Outputs(NUMBER), {"answer": at}, choices, Cost(), "empty")
        keys.append(row_key(json.loads(json.dumps(row))))
        assert keys[-1] == example_row_key(make_example(inputs, choices=choices or None, answer=7))
    assert (keys[0] == keys[1]) == same


def test_a_stored_key_never_changes():
    assert example_row_key(make_example({"question": "Sum?"})) == "f96e119cd1bb5dcb6dd4"
