"""Labels filter a pool when the user asks for that, and only then."""

from pathlib import Path

import dspy
import pytest

import cotkit
from tests.fake_vllm import asked, solver
from tests.questions import sums, write_csv

ROWS = sums(24)
FOOLED = {row["question"] for row in ROWS[::2]}


@pytest.fixture
def server(serve):
    """A model that is sure of a wrong answer to every other question."""
    return serve(lambda body: "Hm. The answer is -1." if asked(body) in FOOLED else solver(body))


def wrong_demos(demos):
    return sum(demo["answer"] == -1 for demo in demos)


def test_a_metric_rules_out_wrong_traces_and_spares_those_with_no_label(lm, caplog):
    items = [*ROWS[:20], {"question": ROWS[20]["question"], "answer": None}, ROWS[22]["question"]]
    cotkit.Pool.draw(cotkit.CoT(), items, metric=cotkit.answer_match).save("pool.json")
    compiled = cotkit.PACoTPlus(12).compile(cotkit.CoT(), trainset=cotkit.Pool.load("pool.json"))
    assert (len(compiled.demos), wrong_demos(compiled.demos)) == (12, 2)
    assert "10 with a wrong answer" in caplog.text


class Hinted(dspy.Module):
    def __init__(self):
        self.solve = cotkit.CoT("question -> total: int")

    def forward(self, question, hint="", answer="", total=""):
        return self.solve(question=f"{question} {hint}{answer}{total}")


GOLDEN = {"question": "Add 1 and 2.", "hint": "Hint", "answer": "Answer", "total": "Total"}
SHOWN = {
    "a dict": (GOLDEN, "Hint"),
    "no input marked": (dspy.Example(GOLDEN), "Hint"),
    "marked inputs alone": (dspy.Example(GOLDEN).with_inputs("question"), ""),
    "a label that is marked": (dspy.Example(GOLDEN).with_inputs("question", "answer"), "Answer"),
}


@pytest.mark.parametrize(("item", "shown"), SHOWN.values(), ids=SHOWN)
def test_a_label_fills_no_optional_input_unasked(lm, item, shown):
    [trace] = cotkit.Pool.draw(Hinted(), [item]).traces["solve"]
    assert trace.question == f"Add 1 and 2. {shown}"


@pytest.mark.parametrize("ready", [False, True], ids=["questions", "a ready pool"])
def test_select_filters_only_with_the_flag(cli, server, ready):
    reasoned = [
        row | {"rationale": f"The answer is {-1 if row['question'] in FOOLED else row['answer']}."}
        for row in ROWS
    ]
    line = f"select {write_csv('sums.csv', reasoned if ready else ROWS)} --url {server.url} --json"
    assert wrong_demos(cli(line, "--method", "pa-cot-plus").json) > 0
    filtered = cli(line, "--method", "pa-cot-plus", "--labels").json
    assert (len(filtered), wrong_demos(filtered)) == (8, 0)


@pytest.mark.parametrize("program", [{}, {"program": "cotkit:CoT"}], ids=["built in", "the user's"])
def test_a_run_shows_labels_to_no_published_method_and_says_who_saw_them(server, program):
    methods = ["pa-cot", {"name": "pa-cot-plus"} | program]
    spec = {"tasks": [write_csv("sums.csv", ROWS)], "url": server.url, "limit": 4, "methods": methods}
    published, filtered = cotkit.run(spec | {"labels": True, "out": "run"})
    assert not all(demo.correct for demo in published.compilation.demos)
    assert [(demo.correct, demo.scored) for demo in filtered.compilation.demos] == [(True, False)] * 8
    assert "labels were shown to pa-cot-plus." in Path("run/results.md").read_text()


def test_a_few_labelled_rows_among_many_all_reach_the_pool(cli, server):
    rows = [row if at < 8 else row | {"answer": ""} for at, row in enumerate(ROWS)]
    line = f"select {write_csv('sums.csv', rows)} --url {server.url} --pool-size 8 --k 4 --json"
    demos = cli(line, "--method", "pa-cot-plus", "--labels").json
    assert {demo["question"] for demo in demos} == {row["question"] for row in ROWS[1:8:2]}


REFUSED = {
    "every row is scored": (ROWS, "", "Set --limit"),
    "no labels": ([{"question": row["question"]} for row in ROWS], "--limit 16", "has no labels"),
    "no method that takes them": (ROWS, "--limit 16 --method pa-cot", "No method here can use labels"),
}


@pytest.mark.parametrize(("rows", "options", "message"), REFUSED.values(), ids=REFUSED)
def test_labels_that_cannot_be_used_are_refused_before_any_request(cli, server, rows, options, message):
    outcome = cli(f"run {write_csv('sums.csv', rows)} --url {server.url} --labels {options}")
    assert (outcome.status, server.requests) == (2, [])
    assert message in outcome.err
