"""Rows are sorted into labels, from the user's file to the answers file."""

from pathlib import Path

import pytest

from tests.experiments.reading_runs import answers_in, read_csv, rows_of
from tests.programs.label_model import LabelModel
from tests.questions import write_csv

TICKETS = [
    {"text": f"{topic} {n}, please.", "label": team}
    for n in range(12)
    for topic, team in (("Refund order", "billing"), ("Quote for lot", "sales"))
]


def chances(body):
    last = [message["content"] for message in body["messages"] if message["role"] == "user"][-1]
    billing = 0.9 if "Refund" in last else 0.2
    return {" billing": billing, " sales": 1 - billing}


@pytest.fixture
def line(server):
    server.reply = LabelModel(chances)
    return f"run {write_csv('tickets.csv', TICKETS)} --choices billing,sales --url {server.url} --no-cache"


def test_by_default_labels_get_demos_and_a_confidence(cli, server, line, reported):
    [planned] = cli(line, "--dry-run", "--json").json["cells"]
    outcome = cli(line, "--out", "run")
    assert planned["fewest_requests"] <= len(server.requests) <= planned["most_requests"]
    assert all(words in outcome.out for words in ("100.0", "Demos of classify-plus", "0.90", "0.80"))
    assert [(row["answer"], round(float(row["confidence"]), 2)) for row in answers_in()[:2]] == [
        ("billing", 0.9),
        ("sales", 0.8),
    ]
    assert rows_of("classify-plus")[0]["probabilities"] == pytest.approx(
        {"billing": 0.9, "sales": 0.1}, abs=0.01
    )


def test_a_stored_pool_and_a_stored_program_give_the_same_prompts(cli, server, line):
    line += " --limit 16 --out run"
    cli(line)
    first = sorted(str(body["messages"]) for body in server.requests[-16:])
    for stage in (["rows.jsonl"], ["rows.jsonl", "program.json", "demos.json"]):
        for name in stage:
            next(Path("run/cells").glob(f"*/{name}")).unlink()
        server.requests.clear()
        cli(line)
        assert sorted(str(body["messages"]) for body in server.requests) == first


def test_a_server_with_no_log_probabilities_is_named(cli, server, line):
    server.reply = LabelModel(chances, listed=0)
    outcome = cli(line, "--out", "run", "--json")
    assert (outcome.json[0]["score"], outcome.err.count("gives no log-probabilities")) == (1, 1)
    assert {row["confidence"] for row in answers_in()} == {""}


def test_corrections_serve_a_later_run_as_demos_and_as_labels(cli, server, line):
    cli(line, "--method", "classify", "--out", "run")
    cli("review run --rows 4")
    sheet = Path("run/review.csv")
    marked = [
        row | {"right": "no", "correction": "sales"} if row["answer"] == "billing" else row | {"right": "y"}
        for row in read_csv(sheet)
    ]
    write_csv(sheet, marked)
    cli("review run")

    [result] = cli(line, "--demos", "run", "--json").json
    shown = [
        message["content"] for message in server.requests[-1]["messages"] if message["role"] == "assistant"
    ]
    assert (result["method"], shown[:-1]) == ("classify", ["Label: sales"] * 4)
    [graded] = cli(line.replace("tickets.csv", "run/review-labels.jsonl"), "--json").json
    assert graded["score"] == sum(row["right"] == "y" for row in marked) / 4 < 1


def test_select_saves_a_classifier_that_run_applies(cli, server, line):
    demos = cli(
        line.replace("run", "select", 1), "--method", "auto", "--limit", 4, "--out", "router.json", "--json"
    ).json
    assert {demo["answer"] for demo in demos} == {"billing", "sales"}
    [result] = cli(f"run tickets.csv --program router.json --url {server.url} --json").json
    assert result["score"] == 1


def test_half_a_pool_is_asked_for_a_long_list_of_labels(cli, server):
    server.reply = LabelModel(chances)
    labels = ",".join(
        ["billing", "sales", *(f"team {letter}{n}" for letter in "abcdefghij" for n in range(3))]
    )
    tickets = write_csv("tickets.csv", [{"text": f"Refund order {n}."} for n in range(150)])
    line = [
        "run",
        tickets,
        "--choices",
        labels,
        "--limit",
        16,
        "--url",
        server.url,
        "--no-cache",
        "--out",
        "run",
    ]
    assert cli("", *line).status == 0
    [pool] = Path("run/pools").iterdir()
    drawn = pool.read_bytes()
    for name in ("program.json", "demos.json"):
        next(Path("run/cells").glob(f"*/{name}")).unlink()
    assert (cli("", *line).status, drawn.count(b"\n"), pool.read_bytes()) == (0, 100, drawn)
