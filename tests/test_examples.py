"""The examples run as they stand, against a loopback server."""

import csv
import runpy
import sys
from pathlib import Path

import dspy
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def script(server, lm, monkeypatch, capsys):
    """Return a function that runs an example, and returns what it prints."""
    # The `lm` fixture has set the model, and this would outlive the test.
    monkeypatch.setattr(dspy, "configure", lambda lm: None)

    def run(name):
        monkeypatch.setattr(sys, "argv", [name, server.url])
        runpy.run_path(str(EXAMPLES / name))
        return capsys.readouterr().out.strip().splitlines()

    return run


def test_answer_a_spreadsheet(script):
    assert script("answer_a_spreadsheet.py")[-1] == "25 1.0"
    [answers] = Path().glob("cotkit-runs/*/cells/*/answers.csv")
    rows = answers.read_text(encoding="utf-8-sig").splitlines()
    assert (len(rows), rows[1][:3], "confidence" in rows[0]) == (13, "007", True)


def test_pipeline(script):
    assert script("pipeline.py")[0] == "3 demos"


def test_own_factors(script):
    rows = list(csv.DictReader(script("own_factors.py")))
    assert rows[0].keys() >= {"product", "fault", "embedding", "score"}
    assert float(rows[2]["score"]) > float(rows[3]["score"])


def test_own_pattern(cli, server):
    results = cli("run --json --url", server.url, EXAMPLES / "own_pattern.toml").json
    assert [result["method"] for result in results] == ["zero-shot", "pa-cot", "by size of numbers"]
    assert any("numbers of up to" in path.read_text() for path in Path().rglob("demos.json"))


def test_two_models(cli, serve):
    spec = (EXAMPLES / "two_models.toml").read_text().replace("limit = 40", "limit = 3")
    for port in (8000, 8001):
        spec = spec.replace(f"http://localhost:{port}/v1", serve(models=[f"org/{port}"]).url)
    Path("study.toml").write_text(spec)
    results = cli("run study.toml --pool-size 12 --json").json
    assert [result["model"] for result in results] == ["org/8000"] * 4 + ["org/8001"] * 4
