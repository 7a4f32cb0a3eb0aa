"""A stronger model writes the pool, and the small one answers."""

import json
from pathlib import Path

import pytest

from tests.fake_vllm import solver
from tests.questions import sums, write_csv


@pytest.fixture
def teacher(serve):
    return serve(lambda body: f"Wisely. {solver(body)}", models=["org/big"])


@pytest.fixture
def line(server):
    data = write_csv("sums.csv", sums(20))
    return f"run {data} --url {server.url} --limit 4 --pool-size 6 --k 2 --no-cache --out run"


def test_each_model_does_its_part_with_its_own_key(cli, server, teacher, line, monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", "small-secret")
    monkeypatch.setenv("TEACHER_API_KEY", "big-secret")
    line += f" --method zero-shot,random,cot-simple --teacher-url {teacher.url}"
    _, taught, _ = cli(line, "--json").json
    assert (len(teacher.requests), len(server.requests)) == (6, 12)
    assert (taught["teacher"], taught["pool"]["requests"], taught["requests"]) == ("org/big", 6, 4)
    assert str(server.requests[-1]).count("Wisely.") == 2
    assert (set(teacher.keys), set(server.keys)) == ({"Bearer big-secret"}, {"Bearer small-secret"})
    assert not any(b"-secret" in file.read_bytes() for file in Path("run").rglob("*") if file.is_file())
    assert ("org/big" in cli(line).out, len(teacher.requests)) == (True, 6)


def test_a_teacher_with_no_key_is_not_sent_the_students(cli, teacher, line, monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", "small-secret")
    teacher.key = "big-secret"
    outcome = cli(f"{line} --method random --teacher-url {teacher.url}")
    assert (outcome.status, "TEACHER_API_KEY" in outcome.err, "secret" in str(teacher.keys)) == (
        2,
        True,
        False,
    )


def test_a_teacher_on_the_students_server(cli, server, line):
    server.models = ("small", "big")
    cli(f"{line} --method random --model small --teacher big")
    assert [body["model"] for body in server.requests] == ["big"] * 6 + ["small"] * 4


def test_a_pool_is_never_mixed_with_that_of_other_weights(cli, server, teacher, line):
    taught = f"--teacher-url {teacher.url}"
    cli(f"{line} --method random {taught}")
    assert "teacher was org/big, now None" in cli(f"{line} --method random").err
    assert (cli(f"{line} --method cot-simple").status, len(server.requests)) == (0, 4 + 6 + 4)
    teacher.weights = "other"
    for method in ("random", "cot-complex"):
        assert "other weights" in cli(f"{line} --method {method} {taught}").err


def test_select_takes_a_teacher(cli, server, teacher):
    line = f"select {write_csv('sums.csv', sums(6))} --url {server.url} --teacher-url {teacher.url} --k 2"
    assert [demo["rationale"][:7] for demo in cli(line, "--json").json] == ["Wisely."] * 2
    assert "org/big" not in json.dumps(server.requests)
