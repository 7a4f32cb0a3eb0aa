"""A task's signature, from the user's file to the answers file."""

import json
import re
import sys
from pathlib import Path

import pytest

import cotkit
from tests.experiments.reading_runs import answers_in
from tests.questions import write_csv

TEAMS = [f"team_{n}" for n in range(1, 41)]
TICKETS = [
    {
        "ID": f"T{n}",
        "Subject": f"Fault {n}",
        "Body": f"It is for desk {n}.",
        "Fixed by": "secret",
        "Label": team,
    }
    for n, team in enumerate(TEAMS[:18], 1)
]
ORDERS = [
    {
        "policy": "Half back.",
        "order": f"Paid {n * 10}.",
        "amount": n * 5,
        "approved": n != 2,
        "status": "open",
    }
    for n in range(1, 7)
]
REFUND = '''
import enum, dspy

class Status(enum.Enum):
    OPEN = "open"
    SHUT = "shut"

class Refund(dspy.Signature):
    """Apply the policy to the order."""

    policy: str = dspy.InputField()
    order: str = dspy.InputField()
    amount: float = dspy.OutputField()
    approved: bool = dspy.OutputField()
    status: Status = dspy.OutputField()
'''


def last_row(body):
    return [message["content"] for message in body["messages"] if message["role"] == "user"][-1]


def router(body):
    desk = re.search(r"desk (\d+)", last_row(body))[1]
    return (
        f" Team {desk}." if body.get("continue_final_message") else f"It names desk {desk}. That decides it."
    )


def clerk(body):
    """Halve the price, and approve everything."""
    half = int(re.search(r"Paid (\d+)", last_row(body))[1]) // 2
    if not body.get("continue_final_message"):
        return f"Half is due. {2 * half} / 2 = {half}."
    cue = body["messages"][-1]["content"].splitlines()[-1].lower()
    return f" {half}" if "amount" in cue else " Yes" if "approved" in cue else " Open"


@pytest.fixture
def routing(server):
    server.reply = router
    Path("teams.txt").write_text("\n".join(f"{team}: the people at desk {team[5:]}" for team in TEAMS))
    options = f"--input subject,body --choices teams.txt --url {server.url} --instruction Route."
    return f"{write_csv('tickets.csv', TICKETS)} {options}"


@pytest.fixture
def refunds(server):
    server.reply = clerk
    Path("shop.py").write_text(REFUND)
    yield f"{write_csv('orders.csv', ORDERS)} --signature shop:Refund --url {server.url}"
    sys.modules.pop("shop", None)


def test_tickets_are_routed_to_one_of_forty_teams(cli, server, routing):
    outcome = cli(f"run {routing} --method pa-cot-plus --k 2 --out run --json")
    assert [(result["method"], result["score"]) for result in outcome.json] == [("pa-cot-plus", 1)]
    assert [(row["answer"], bool(row["rationale"])) for row in answers_in()] == [
        (team, True) for team in TEAMS[:18]
    ]
    sent = json.dumps(server.requests)
    assert all(words in sent for words in ("Route.", "Fault 7", "team_40", "the people at desk 40"))
    assert "secret" not in sent
    assert all(column in outcome.err for column in ("Subject", "Body", "Label", "Fixed by"))


def test_a_selected_program_brings_its_task_to_new_rows(cli, server, routing):
    assert cli(f"select {routing} --k 2 --out router.json").status == 0
    new = write_csv("new.csv", [{"body": "It is for desk 33.", "subject": "New"}])
    assert cli(f"run {new} --program router.json --url {server.url} --out run").status == 0
    assert answers_in()[0]["answer"] == "team_33"


METHODS = "zero-shot,direct,pa-cot,auto-cot,pa-cot-plus,pa-cot-vote,self-consistency"


def test_every_sort_of_method_is_graded_field_by_field(cli, refunds, reported):
    results = cli(f"run {refunds} --method {METHODS} --k 2 --out run --json").json
    assert [(result["unanswered"], result["score"]) for result in results] == [(0, 5 / 6)] * 7
    assert "approved" in Path("run/report.html").read_text(encoding="utf-8")


def test_the_answers_file_has_a_column_for_each_output(cli, refunds):
    cli(f"run {refunds} --out run")
    row = answers_in()[1]
    assert (float(row["cotkit_amount"]), row["cotkit_approved"].lower(), row["cotkit_status"]) == (
        10,
        "true",
        "open",
    )


def test_a_typed_run_carries_on_with_the_demos_that_it_had(cli, server, refunds):
    line = f"run {refunds} --method pa-cot --k 2 --no-cache --out run"
    cli(line)
    first = {str(body["messages"]) for body in server.requests}
    for stage in (["rows.jsonl"], ["rows.jsonl", "program.json", "demos.json"]):
        for name in stage:
            next(Path("run/cells").glob(f"*/{name}")).unlink()
        server.requests.clear()
        assert cli(line).status == 0
        assert set() < {str(body["messages"]) for body in server.requests} < first


def test_a_signature_as_a_string_in_a_spec(server):
    server.reply = clerk
    task = {"name": ORDERS, "signature": "order -> amount: int", "instruction": "Halve it."}
    [result] = cotkit.run({"tasks": [task], "url": server.url})
    assert (result.score, server.requests[0]["messages"][0]["content"].startswith("Halve it.")) == (1, True)


BAD = {
    "a missing input": (["--input", "order,customer"], "'customer'"),
    "a signature's missing input": (["--signature", "order, receipt -> amount: float"], "receipt"),
    "an unknown type": (["--signature", "order -> amount: Money"], "Money"),
    "a type that cannot be read": (["--signature", "order -> amount: bytes"], "bytes"),
    "no output": (["--signature", "order ->"], "output"),
    "no such class": (["--signature", "shop:Refunds"], "Refunds"),
    "no signature": (["--signature", "shop:Status"], "no signature"),
    "no file of labels": (["--input", "order", "--choices", "teems.txt"], "teems.txt"),
}


@pytest.mark.parametrize(("options", "named"), BAD.values(), ids=BAD)
def test_a_bad_task_is_named_before_any_request(cli, server, refunds, options, named):
    outcome = cli(f"run orders.csv --url {server.url}", *options)
    assert (outcome.status, named in outcome.err, server.requests) == (2, True, [])
