"""What a release stored opens whole in every later one. Never rewrite these files; add a folder."""

import shutil
from pathlib import Path

import pytest

import cotkit


@pytest.fixture(autouse=True)
def stored():
    shutil.copytree(Path(__file__).with_name("v1"), ".", dirs_exist_ok=True)


def test_a_spec_carries_on_in_its_run_folder(cli, server):
    [rows] = Path("run").glob("cells/*_vote_*/rows.jsonl")
    rows.write_text("".join(rows.read_text().splitlines(keepends=True)[:-1]))
    results = cli(f"run study.toml --url {server.url} --json").json
    assert [(r["method"], r["n"], r["score"], r["requests"]) for r in results] == [
        ("zero-shot", 3, 1, 3),
        ("pa-cot", 3, 1, 3),
        ("vote", 3, 1, 6),
    ]
    assert len(server.requests) == 2


def test_a_run_folder_is_reported(cli):
    assert "pa-cot" in cli("report run").out
    assert "We start with" in Path("run/report.html").read_text(encoding="utf-8")


def test_a_pool_gives_the_demos_that_it_gave():
    compiled = cotkit.PACoT(2).compile(cotkit.CoT("number"), trainset=cotkit.Pool.load("pool.json"))
    assert len(compiled.demos) == 2
    assert cotkit.explain(compiled) == cotkit.explain(cotkit.load("solver.json"))


def test_saved_programs_answer(lm):
    assert cotkit.load("solver.json")(question="Add 20 and 3.").answer == 23
    scorer = cotkit.load("scorer.json")
    assert scorer.weights == {"theme": 1, "tone": 2}
    assert scorer(sentence1="A dog runs.", sentence2="A dog runs.").score == pytest.approx(4, abs=0.01)
