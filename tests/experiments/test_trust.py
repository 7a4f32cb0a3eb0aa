"""A fault is never a result, and an old result is never a new one."""

import json
from pathlib import Path

import pytest

import cotkit
from tests.experiments.reading_runs import answers_in, rows_of
from tests.fake_vllm import Refuses, Says, asked, solver
from tests.questions import questions, sums, write_csv


@pytest.fixture
def spec(server):
    data = write_csv("sums.csv", sums(30))
    return {"tasks": data, "url": server.url, "limit": 4, "pool_size": 12, "k": 2, "retries": 0, "out": "run"}


def demos_and_score(spec):
    [result] = cotkit.run(spec)
    return result.compilation.demos, result.score


OUTAGES = {
    "the pool": lambda body: len(body["messages"]) == 1 and len(asked(body)) % 2,
    "confirmation": lambda body: "beekeeper" in str(body),
    "the trial": lambda body: len(body["messages"]) == 5,
}


@pytest.mark.parametrize("falls_on", OUTAGES.values(), ids=OUTAGES)
def test_a_run_that_met_an_outage_twice_ends_as_one_that_met_none(server, spec, falls_on):
    spec |= {"methods": "pa-cot-plus", "cache": False}
    undisturbed = demos_and_score(spec | {"out": "calm"})
    server.reply = lambda body: Says("The answer is 1", "abort") if falls_on(body) else solver(body)
    for _ in range(2):
        with pytest.raises(cotkit.Error, match="outage"):
            cotkit.run(spec)
    server.reply = solver
    assert demos_and_score(spec) == undisturbed
    assert len(undisturbed[0]) == 2


def test_an_outage_does_not_decide_the_demos_of_dspys_own_optimizer(server, spec):
    spec |= {"methods": [{"teleprompter": "dspy:BootstrapFewShot"}], "labels": True}
    server.reply = lambda body: Refuses(503) if len(server.requests) == 1 else solver(body)
    with pytest.raises(cotkit.Error, match="outage"):
        cotkit.run(spec)
    assert cotkit.run(spec)[0].score == 1


def test_one_question_that_always_breaks_the_server_is_left_out_at_last(server, spec):
    spec |= {"methods": "random", "pool_size": 26}
    server.reply = lambda body: Refuses(500) if asked(body) == server.questions[0] else solver(body)
    for _ in range(3):
        with pytest.raises(cotkit.Error, match="outage"):
            cotkit.run(spec)
    assert cotkit.run(spec)[0].score == 1


def test_other_weights_between_runs_are_refused_for_old_methods_and_new(server, spec):
    assert cotkit.run(spec | {"methods": "zero-shot"})[0].score == 1
    server.weights, server.reply = "other", lambda body: "The answer is 0."
    for method in ("zero-shot", "direct"):
        with pytest.raises(cotkit.InputError, match=r"weights.*--out"):
            cotkit.run(spec | {"methods": method})
    assert cotkit.run(spec | {"methods": "zero-shot", "out": "new"})[0].score == 0


@pytest.mark.parametrize("method", ["zero-shot", "random"])
def test_other_weights_within_a_run_leave_nothing_mixed(server, spec, method):
    def swapping(body):
        if len(server.requests) == 2:
            server.weights, server.reply = "other", lambda body: "So 1 - 1 = 0. The answer is 0."
        return solver(body)

    server.reply = swapping
    spec |= {"methods": method, "concurrency": 1}
    with pytest.raises(cotkit.ModelError, match="weights"):
        cotkit.run(spec)
    [result] = cotkit.run(spec)
    demos = result.compilation.demos if result.compilation else []
    assert {row["answer"] for row in rows_of(method)} | {demo.answer for demo in demos} == {0}


def test_with_no_labels_each_reply_tells_its_own_kind(cli, server):
    rows = [{"question": each} for each in (*questions(8), "Which mission landed first?")]
    server.reply = lambda body: "The answer is Apollo 11." if "mission" in asked(body) else solver(body)
    server.delay = 0.05
    [result] = cli(f"run {write_csv('mine.csv', rows)} --url {server.url} --out run --json").json
    assert [row["answer"] for row in answers_in()[-2:]] == [str(sums(8)[-1]["answer"]), "Apollo 11"]
    assert (result["cached_requests"], result["seconds"] > 0, len(server.requests)) == (0, True, 9)


def test_the_terminal_and_the_report_have_one_baseline(cli, server):
    line = f"run {write_csv('sums.csv', sums(30))} --url {server.url} --limit 16 --k 2 --out run --json"
    cli(line)
    told = cli(line, "--method", "zero-shot,random").json
    assert [result["baseline"] for result in told] == [None, "zero-shot"]
    assert cli(line, "--method", "direct").json[0]["baseline"] == "zero-shot"
    assert json.loads(Path("run/run.json").read_text())["baseline"] == "zero-shot"


def test_edited_answers_outlive_a_repeat(cli, server):
    line = f"run {write_csv('sums.csv', sums(3))} --url {server.url} --out run"
    cli(line)
    [path] = Path("run").glob("cells/*/answers.csv")
    path.write_bytes(edited := path.read_bytes() + b"my note\r\n")
    assert ("edits" in cli(line).err, path.read_bytes()) == (True, edited)


@pytest.mark.parametrize("url", ["http://me:hunter2@127.0.0.1:9/v1", "http://127.0.0.1:9/v1?key=hunter2"])
@pytest.mark.parametrize("more", ["", "--dry-run", "--dry-run --json"])
def test_a_secret_in_the_url_is_never_printed(cli, url, more):
    outcome = cli(f"run sample --limit 2 --url {url} {more}")
    assert "hunter2" not in outcome.out + outcome.err


@pytest.mark.parametrize("more", ["", "--json"])
def test_a_run_whose_every_reply_is_cut_off_fails_with_a_hint(cli, server, more):
    server.reply = lambda body: Says("We start with " * body["max_tokens"], "length")
    outcome = cli(f"run sample --limit 2 --max-tokens 4 --url {server.url} {more}")
    assert (outcome.status, "--max-tokens" in outcome.out + outcome.err) == (1, True)
