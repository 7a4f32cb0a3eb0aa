"""Nothing is lost or doubled, with real processes and real HTTP."""

import json
import os
import random
import resource
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import cotkit
from tests.experiments import untracked
from tests.fake_vllm import DROP, Refuses, asked, solver
from tests.questions import questions, sums, write_csv


@pytest.fixture
def without_method(server):
    return f"run {write_csv('sums.csv', sums(20))} --url {server.url} --no-cache --out run --json"


@pytest.fixture
def line(without_method):
    return f"{without_method} --method zero-shot"


def zero_shot(server, rows, **settings):
    return {"tasks": write_csv("sums.csv", sums(rows)), "methods": "zero-shot", "url": server.url, **settings}


SHORTENED = f"""
import runpy
runpy.run_path({untracked.__file__!r})["shorten"](setattr)
runpy.run_module("cotkit", run_name="__main__")
"""


def start(line, *, whole=False, **options):
    command = [sys.executable, *(["-m", "cotkit"] if whole else ["-c", SHORTENED]), *line.split()]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def log():
    return next(Path("run").glob("cells/*/rows.jsonl"), None)


def wait_for_rows(count, process):
    while not (log() and log().read_bytes().count(b"\n") >= count):
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)


def ids():
    return [json.loads(line)["id"] for line in log().read_text().splitlines()]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill -9"])
def test_a_run_stopped_after_12_rows_asks_for_the_other_8(cli, server, line, stop):
    release = threading.Event()
    server.reply = lambda body: solver(body) if asked(body) in questions(12) or release.wait() else None
    process = start(
        line, whole=stop == signal.SIGINT, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    wait_for_rows(12, process)
    assert "Another process is writing" in cli(line).err
    process.send_signal(stop)
    # It ends while eight replies are still awaited.
    assert "Traceback" not in process.communicate(timeout=60)[1]
    release.set()

    server.requests.clear()
    [result] = cli(line).json
    assert sorted(server.questions) == sorted(questions(20)[12:])
    assert (result["n"], result["score"], result["requests"], ids()) == (20, 1, 20, list(range(20)))


def test_a_torn_last_line(cli, server, line):
    cli(line)
    log().write_bytes(log().read_bytes()[:-25])
    assert cli(line).json[0]["score"] == 1
    assert (server.questions[20:], ids()) == (questions(20)[19:], list(range(20)))


def test_a_full_disk(cli, server, line, monkeypatch):
    server.reply = lambda body: "Hm. " * 500 + solver(body)
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path('full.db').resolve()}")
        process = start(
            line, whole=True, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        )
        errors = process.communicate()[1]
    assert (process.returncode, "File too large" in errors, "Traceback" in errors) == (1, True, False)
    kept = log().read_bytes().count(b"\n")
    server.requests.clear()
    assert cli(line).json[0]["score"] == 1
    assert 0 < len(server.requests) == 20 - kept < 20


CHANGES = {
    "--temperature 0.5": "temperature was 0.0, now 0.5",
    "--limit 5": "rows was 20, now 5",
    "--kind text": "kind was number, now text",
}


@pytest.mark.parametrize("change", CHANGES)
def test_changed_settings_are_refused(cli, server, line, change):
    cli(line)
    before = log().read_bytes()
    outcome = cli(f"{line} {change}")
    assert (outcome.status, log().read_bytes(), len(server.requests)) == (2, before, 20)
    assert CHANGES[change] in outcome.err


def test_another_method_or_seed_reuses_what_is_there(cli, server, without_method):
    line = f"{without_method} --limit 5 --pool-size 6 --k 2"
    cli(line, "--method", "random")
    cli(line, "--method", "random,cot-simple")
    assert len(server.requests) == 6 + 5 + 5
    assert len(cli(line, "--method", "random", "--seed", "0,1").json) == 2
    assert len(server.requests) == 16 + 6 + 5


def test_the_remaining_rows_get_the_demos_of_the_first(cli, server, without_method):
    line = f"{without_method} --method random --limit 5 --pool-size 6 --k 2"
    cli(line)
    log().write_text("".join(log().read_text().splitlines(keepends=True)[:3]))
    next(Path("run/pools").iterdir()).unlink()
    cli(line)
    assert len(server.requests) == 6 + 5 + 2
    assert len({str(body["messages"][:-1]) for body in server.requests[6:]}) == 1


def test_a_row_that_times_out_is_kept_in_the_count_and_retried(server):
    slow = questions(20)[7]
    server.reply = lambda body: solver(body) if asked(body) != slow or time.sleep(3) else ""
    spec = zero_shot(server, 20, timeout=1.5, retries=0, out="run")
    [result] = cotkit.run(spec)
    row = json.loads(log().read_text().splitlines()[7])
    assert (result.n, result.failed, result.score, row["question"]) == (20, 1, 0.95, slow)
    assert "timed out" in row["error"]
    server.reply = solver
    assert (cotkit.run(spec)[0].score, server.questions[20:]) == (1, [slow])


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(DROP, "failed in a row"), (Refuses(401), "refused the key"), (Refuses(404), "HTTP 404")],
    ids=["down", "key", "model"],
)
def test_a_lasting_fault_stops_the_run_early(server, fault, cause):
    server.reply = lambda body: solver(body) if len(server.requests) < 10 else fault
    spec = zero_shot(server, 200, retries=0, concurrency=4)
    with pytest.raises(cotkit.ModelError, match=cause):
        cotkit.run(spec)
    assert len(server.requests) < 30
    server.reply = solver
    assert cotkit.run(spec)[0].score == 1


def test_an_outage_during_the_pool_does_not_decide_the_demos(cli, server, without_method):
    line = f"{without_method} --method random --limit 5 --pool-size 10 --k 2"
    server.reply = lambda body: Refuses(400) if server.requests.index(body) > 6 else solver(body)
    stopped = cli(line)
    assert (stopped.status, "3 of the pool's 10" in stopped.err) == (1, True)
    server.reply = solver
    assert (cli(line).status, len(server.requests)) == (0, 10 + 3 + 5)


def test_rows_that_always_fail_do_not_look_like_an_outage(server):
    bad = questions(30)[::3]
    server.reply = lambda body: Refuses(400) if asked(body) in bad else solver(body)
    spec = zero_shot(server, 30, concurrency=1)
    assert [cotkit.run(spec)[0].failed for _ in range(2)] == [10, 10]


@pytest.mark.parametrize(("rows", "kills"), [(400, 2), (10_000, 20)])
def test_kills_and_faults_change_no_score(cli, serve, rows, kills):
    if rows > 400 and not os.environ.get("COTKIT_TEST_STRESS"):
        pytest.skip("set COTKIT_TEST_STRESS=1; it takes some minutes")
    rng = random.Random(0)

    def fallible(body):
        return "Answer: 0" if len(asked(body)) % 3 == 0 else solver(body)

    def faulty(body):
        return (
            rng.choice([Refuses(429), Refuses(500), Refuses(503), DROP])
            if rng.random() < 0.1
            else fallible(body)
        )

    run = f"run {write_csv('sums.csv', sums(rows))} --method zero-shot"
    [calm] = cli(f"{run} --url {serve(fallible).url} --out calm --no-cache --json").json
    line = f"{run} --url {serve(faulty).url} --out run --json"
    for kill in range(1, kills + 1):
        process = start(line)
        wait_for_rows(kill * rows // (kills + 2), process)
        process.kill()
        process.communicate()
    # One row in 100,000 fails five times running, and is then retried by the next run.
    cli(line)
    [stormy] = cli(line).json
    assert ids() == list(range(rows))
    assert 0 < calm["score"] < 1
    same = ("n", "failed", "score", "low", "high", "requests", "prompt_tokens", "completion_tokens")
    assert [stormy[name] for name in same] == [calm[name] for name in same]
