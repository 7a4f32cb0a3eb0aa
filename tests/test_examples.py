"""The examples run as they stand on a loopback server, and the quicker ones with a real small model too."""

import csv
import json
import runpy
import shutil
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import cotkit
from cotkit.experiments import runner
from cotkit.experiments.spec import read_spec
from tests.models.embedded.helpers import SMALL
from tests.programs.label_model import LabelModel

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def script(server, no_global_model, monkeypatch, capsys):
    """Return a function that runs an example, and returns what it prints."""

    def run(name, arguments=(server.url,)):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / name))
        return capsys.readouterr().out.strip().splitlines()

    return run


def test_answer_a_spreadsheet(script):
    assert script("answer_a_spreadsheet.py")[-1] == "25 1.0"
    [answers] = Path().glob("cotkit-runs/*/cells/*/answers.csv")
    rows = answers.read_text(encoding="utf-8-sig").splitlines()
    assert (len(rows), rows[1][:3], "confidence" in rows[0]) == (61, "007", True)


def test_the_notebook(server, monkeypatch):
    server.reply = LabelModel({" billing": 0.7, " shipping": 0.2, " sales": 0.1})
    monkeypatch.setenv("COTKIT_URL", server.url)
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(Path("jupyter").absolute()))
    for name in ("inbox.csv", "teams.txt"):
        shutil.copy(EXAMPLES / name, name)
    notebook = nbformat.read(EXAMPLES / "route_tickets.ipynb", as_version=4)
    NotebookClient(notebook).execute()
    applied, _, reviewed, _, compared = (
        "".join(output.get("data", {}).get("text/html", "") for output in cell.outputs)
        for cell in notebook.cells
        if cell.cell_type == "code"
    )
    assert all(words in applied for words in ('<progress value="20" max="20">', "20 answered by the model"))
    assert ("95.0%" in reviewed, "agree on all 21 rows" in compared) == (True, True)
    rows = list(csv.DictReader(Path("routed/answers.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert (rows[2]["ticket"], rows[2]["answer"]) == ("T-3", "sales")
    assert [row["source"] for row in rows] == ["mark"] * 20 + ["model"]


def test_pipeline(script):
    assert script("pipeline.py")[0] == "3 demos"


def test_typed_program(script, server):
    server.reply = lambda body: "Half of 40 is 20.\ndesk: returns\namount: 20\napproved: yes"
    assert script("typed_program.py")[-2:] == ["Desk.returns 20.0 True", "2 demos"]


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


@pytest.fixture
def small_run(monkeypatch):
    """Make the small model the default, and cut every run down to a few short replies."""
    # In float32 the replies, and so which of them are cut off, are the same on every CPU.
    options = {"max_tokens": 160, "dtype": "float32"}
    lm = cotkit.connect(SMALL, **options)
    monkeypatch.setattr(cotkit, "connect", lambda url: lm, raising=False)
    few = {"models": [SMALL], "limit": 2, "pool_size": 6, "k": 1, **options}

    def run(spec):
        spec = cotkit.Spec(**spec) if isinstance(spec, dict) else read_spec(spec)
        return runner.run(spec.overridden(**few))

    monkeypatch.setattr(cotkit, "run", run, raising=False)
    yield run
    lm.backend.close()


def test_a_real_model_runs_the_pipeline_and_routes_to_a_solver(script, small_run, monkeypatch):
    """One test, so that the second example has the replies of its pool from the cache."""
    few = cotkit.load_task(
        [{"question": f"Ann has {n} pens and buys 2. How many now?", "answer": n + 2} for n in range(3, 10)]
    )
    monkeypatch.setattr(cotkit, "load_task", lambda name: few, raising=False)
    assert script("pipeline.py", ())[0] == "3 demos"
    demos = json.loads(Path("pipeline.json").read_text())["solve"]["demos"]
    assert all(demo["rationale"] and isinstance(demo["answer"], int | float) for demo in demos)

    problem, fact = (line.split(maxsplit=2) for line in script("route_to_a_solver.py", ())[-2:])
    assert (problem[0], problem[2].isdigit(), fact[0], "Paris" in fact[2]) == (
        "arithmetic",
        True,
        "trivia",
        True,
    )
    assert 0 < float(fact[1]) < float(problem[1]) <= 1


def test_a_real_model_scores_own_factors(script, small_run):
    scores = [float(row["fault"]) for row in csv.DictReader(script("own_factors.py", ())) if row["fault"]]
    assert [0 < score < 4 for score in scores] == [True, True]


def test_a_real_model_runs_own_pattern(small_run):
    assert [(result.n, result.failed) for result in small_run(EXAMPLES / "own_pattern.toml")] == [(2, 0)] * 3
