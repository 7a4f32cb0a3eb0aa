import sys
from pathlib import Path

import pytest

import cotkit
from cotkit.experiments.spec import SHIPPED, read_spec
from tests.fake_vllm import solver, tagged
from tests.questions import sums, write_csv
from tests.shared import shared

SPEC = """\
# Größe
tasks = ["sample", { name = "sums.csv", limit = 3 }]
methods = ["zero-shot", { name = "random", label = "two", k = 2 }]
seeds = [0, 1]
limit = 5
pool_size = 6
temperature = 0.5
"""


def written(text, name="spec.toml", encoding="utf-8"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text.encode(encoding))
    return name


def test_a_grid_with_settings_for_each_entry_and_paths_beside_the_spec(server, reported):
    spec = written(f'{SPEC}url = "{server.url}"', "study/grid.toml")
    write_csv("study/sums.csv", sums(20))
    results = cotkit.run(spec)
    assert [(r.task, r.seed, r.method, r.n) for r in results] == [
        (task, seed, method, n)
        for task, n in (("sample", 5), ("sums", 3))
        for seed in (0, 1)
        for method in ("zero-shot", "two")
    ]
    assert {len(body["messages"]) for body in server.requests} == {1, 5}
    assert results.report == Path("cotkit-runs/grid/report.html")


def test_options_outrank_the_spec_and_a_dry_run_asks_nothing(cli, server):
    write_csv("sums.csv", sums(20))
    line = f"run {written(SPEC)} --url {server.url} --limit 2 --seed 7 --dry-run"
    plan = cli(line, "--json").json
    assert [(cell["n"], cell["seed"], cell["fewest_requests"]) for cell in plan["cells"]] == [
        (2, 7, 2),
        (2, 7, 8),
    ] * 2
    shown = cli(line).out
    assert "In all 20 to 40 requests" in shown
    assert plan["prompt"].endswith("A: Let's think step by step.")
    assert plan["prompt"] in shown
    assert (server.requests, Path("cotkit-runs").exists()) == ([], False)


@pytest.mark.parametrize("always_ask", ["false", "true"])
def test_a_dry_run_brackets_the_requests_that_are_made(cli, server, always_ask):
    spec = f'tasks = "sample"\nlimit = 3\npool_size = 6\nk = 2\ncache = false\nalways_ask = {always_ask}'
    line = (
        f"run {written(spec)} --url {server.url} --method direct,pa-cot-vote,self-consistency,random --json"
    )
    cells = cli(line, "--dry-run").json["cells"]
    fewest, most = (sum(cell[name] for cell in cells) for name in ("fewest_requests", "most_requests"))
    cli(line)
    assert fewest < len(server.requests) < most


SAVED = {
    "Windows line ends and a byte-order mark": (SPEC.replace("\n", "\r\n"), "utf-8-sig"),
    "UTF-16": (SPEC, "utf-16"),
    "a Windows code page": (SPEC, "cp1252"),
    "old Mac line ends": (SPEC.replace("\n", "\r"), "utf-8"),
    "keys spelt as options": (SPEC.replace("pool_size", "Pool-Size").replace("seeds", "seed"), "utf-8"),
    "numbers in quotes": (SPEC.replace("= 5", '= "5"'), "utf-8"),
}


@pytest.mark.parametrize(("text", "encoding"), SAVED.values(), ids=SAVED)
def test_a_spec_as_people_save_it(text, encoding):
    assert read_spec(written(text, encoding=encoding)) == read_spec(written(SPEC))


FAULTS = {
    "a misspelt key": ("tasks = ['sample']\ntemprature = 1", "Did you mean 'temperature'"),
    "a misspelt key in an entry": (
        "tasks = [{ name = 'sample', limt = 1 }]",
        "tasks, entry 1.*Did you mean 'limit'",
    ),
    "a key under the wrong table": ("[[tasks]]\nname = 'sample'\nseeds = [1]", "Put it at the top"),
    "no tasks": ("limit = 1", "tasks is missing"),
    "an empty file": ("", "tasks is missing"),
    "a flag for a number": ("tasks = ['sample']\nk = true", "k is True"),
    "a decimal comma": ("tasks = ['sample']\ntemperature = 0,4", "line 3.*decimals with a point"),
    "curly quotes": ("tasks = [“sample”]", "straight quotes"),
    "a newer format": ("tasks = ['sample']\nformat = 2", "Upgrade cotkit"),
    "too deep": ("tasks = " + "[" * 5000 + "]" * 5000, "nested|recursion"),
    "too large": ("#" * 1_000_001, "over the limit"),
    "the last method": (
        "tasks = ['sample']\nmethods = ['zero-shot', 'auto-cott']",
        "Did you mean 'auto-cot'",
    ),
    "a factor": ("tasks = ['sample-pairs']\nmethods = [{ name = 'cot-sts', factors = ['them'] }]", "'theme'"),
    "a baseline": ("tasks = ['sample']\nbaseline = 'pa-cot'", "Unknown baseline"),
    "code that is not there": (
        "tasks = ['sample']\nmethods = [{ program = 'nowhere:Solver' }]",
        "Cannot import",
    ),
}


@pytest.mark.parametrize(("text", "message"), FAULTS.values(), ids=FAULTS)
def test_the_whole_spec_is_checked_first(server, text, message):
    with pytest.raises(cotkit.InputError, match=message):
        cotkit.run(written(f"url = '{server.url}'\n{text}"))
    assert server.requests == []


@pytest.mark.parametrize("name", SHIPPED)
def test_the_papers_experiments_lay_out(cli, name):
    for folder in [*shared("data/benchmarks").glob("*/"), *shared("data/tasks").glob("*/")]:
        Path(folder.name).symlink_to(folder)
    plan = cli(f"run {name} --limit 3 --dry-run --json --data-dir .").json
    assert {cell["n"] for cell in plan["cells"]} == {3}


def test_a_papers_experiment_keeps_its_protocol_on_another_model(cli, server):
    line = f"run pa-cot-heuristic --url {server.url} --limit 9 --pool-size 9 --json --data-dir"
    results = cli(line, shared("data/benchmarks")).json
    assert [(result["requests"], result["scored_demos"]) for result in results] == [(18, 8)] * 6
    assert {
        body["temperature"] for body in server.requests if "Therefore" not in body["messages"][-1]["content"]
    } == {0.4}


def test_the_peers_answer_the_same_rows(server):
    server.reply = tagged
    spec = read_spec("beyond-the-paper-peers").overridden(
        tasks=[{"name": sums(30)}], limit=3, pool_size=12, url=server.url
    )
    assert [(result.n, result.score) for result in cotkit.run(spec)] == [(3, 1)] * 7


OWN_CODE = """
import dspy, cotkit

class Twice(dspy.Module):
    def __init__(self):
        self.solve = cotkit.CoT("number")

    def forward(self, problem):
        return dspy.Prediction(result=f"It is {self.solve(question=problem).answer}.")

class Peek(dspy.teleprompt.Teleprompter):
    def compile(self, student, *, trainset):
        student = student.deepcopy()
        student.demos = [dspy.Example(question="Seen", rationale=str(sorted(trainset[0].keys())), answer=0)]
        return student

def length(rationale):
    return "long" if len(rationale) > 50 else "short"
"""
OWN_METHODS = """
tasks = ["sums.csv"]
limit = 4
pool_size = 8
k = 2
methods = [
    { program = "mine:Twice" },
    { name = "pa-cot", label = "twice with demos", program = "mine:Twice" },
    { name = "pa-cot", pattern = "mine:length" },
    { teleprompter = "mine:Peek" },
    { teleprompter = "dspy:BootstrapFewShot", labels = true },
]
"""


def test_users_own_programs_teleprompters_and_patterns(server, monkeypatch):
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    written(OWN_CODE, "mine.py")
    write_csv("sums.csv", sums(20))
    spec = written(f'{OWN_METHODS}url = "{server.url}"')
    plain, compiled, patterned, peek, bootstrapped = results = cotkit.run(spec)
    assert [result.score for result in results] == [1] * 5
    assert (plain.method, len(compiled.compilation.demos)) == ("Twice", 2)
    assert {demo.pattern for demo in patterned.compilation.demos} == {"long", "short"}
    assert peek.compilation.demos[0].rationale == "['question']"
    assert [demo.correct and not demo.scored for demo in bootstrapped.compilation.demos] == [True] * 4

    written(OWN_CODE.replace("It is", "So"), "mine.py")
    with pytest.raises(cotkit.InputError, match="the program changed"):
        cotkit.run(spec)


def test_each_model_answers_its_own_rows_in_order_within_its_concurrency(serve):
    good, bad = (
        serve(solver, models=["good"], delay=0.03),
        serve(lambda body: "Answer: 0", models=["bad"], delay=0.03),
    )
    models = [{"url": good.url}, {"url": bad.url}]
    spec = cotkit.Spec(tasks=[{"name": sums(20)}], methods="zero-shot", models=models, concurrency=4)
    results = cotkit.run(spec, quiet=True)
    assert [(result.model, result.score) for result in results] == [("good", 1), ("bad", 0)]
    assert [(len(server.requests), server.most_in_flight) for server in (good, bad)] == [(20, 4)] * 2
    assert [line.split(",")[0] for line in results.answers[0].read_text().splitlines()[1:]] == [
        row["question"] for row in sums(20)
    ]
