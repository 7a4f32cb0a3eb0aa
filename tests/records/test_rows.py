import json

import pytest

from cotkit.answers import ANY, Outputs, answer_type, type_of_kind
from cotkit.models import Cost
from cotkit.records import RowLog, make_demo, make_row, row_golds, row_inputs, row_outputs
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


def test_rows_are_dropped_by_id(tmp_path):
    log = RowLog(tmp_path / "rows.jsonl")
    for at in (2, 0, 1):
        log.append(make_row(at, {}, Outputs(NUMBER), {}, (), Cost(), "empty"))
    log.tidy(drop=[1])
    assert [row["id"] for row in log] == [0, 2]
