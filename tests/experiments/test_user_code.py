"""The user's code on disk is what runs, and what is recorded."""

import sys
from pathlib import Path

import dspy
import pytest

import cotkit
from tests.experiments.reading_runs import rows_of
from tests.fake_vllm import tagged
from tests.questions import sums, write_csv

SAYING = """
import dspy
from helper import WORD

class Say(dspy.Module):
    def forward(self, question):
        return dspy.Prediction(answer=WORD + {own})
"""


@pytest.fixture(autouse=True)
def forgotten():
    yield
    for name in ("mine", "helper"):
        sys.modules.pop(name, None)


def study(folder, *, own=0, helper=3):
    """Write a spec whose program always says `own + helper`. The right answer is 3."""
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "mine.py").write_text(SAYING.format(own=own))
    Path(folder, "helper.py").write_text(f"WORD = {helper}")
    return {"tasks": [{"name": sums(1)}], "methods": [{"program": "mine:Say"}], "base": folder, "out": "run"}


def test_two_specs_each_run_their_own_modules():
    assert [cotkit.run(spec)[0].score for spec in (study("a"), study("b", own=1), study("c", helper=4))] == [
        1,
        0,
        0,
    ]


@pytest.mark.parametrize(("edit", "file"), [({"own": 1}, "program"), ({"helper": 4}, "helper.py")])
def test_an_edit_is_refused_in_the_old_folder_and_runs_in_a_new_one(edit, file):
    assert cotkit.run(study("a"))[0].score == 1
    edited = study("a", **edit)
    with pytest.raises(cotkit.InputError, match=f"{file} changed.*--out"):
        cotkit.run(edited)
    assert cotkit.run(edited | {"out": "new"})[0].score == 0


def test_a_class_that_a_notebook_defines_again_is_another_program():
    def spec(word):
        cell = {"__name__": "__main__"}
        exec(SAYING.replace("from helper import WORD", f"WORD = {word}").format(own=0), cell)
        return {"tasks": [{"name": sums(1)}], "methods": [{"program": cell["Say"]}], "out": "run"}

    assert [cotkit.run(spec(3))[0].score for _ in range(2)] == [1, 1]
    with pytest.raises(cotkit.InputError, match="Say changed"):
        cotkit.run(spec(4))


def test_a_dry_run_counts_the_pool_of_an_own_program(cli, server):
    server.reply = tagged
    Path("study.toml").write_text(
        f"tasks = '{write_csv('sums.csv', sums(20))}'\nlimit = 2\npool_size = 5\nk = 2\ncache = false\n"
        "methods = ['random', 'cot-simple',\n"
        "{ name = 'random', label = 'own', program = 'dspy:ChainOfThought' }]"
    )
    line = f"run study.toml --url {server.url} --json"
    cells = cli(line, "--dry-run").json["cells"]
    assert [cell["pool"] for cell in cells] == [5, 0, 5]
    assert [result["score"] for result in cli(line).json] == [1, 1, 1]
    assert len(server.requests) == sum(cell["fewest_requests"] for cell in cells)


def test_a_programs_own_name_for_the_answer_is_not_taken_for_a_remark():
    class Total(dspy.Module):
        def forward(self, question):
            return dspy.Prediction(total=3, confidence=1, cut_off=False)

    [result] = cotkit.run({"tasks": [{"name": sums(1)}], "methods": [{"program": Total}], "out": "run"})
    assert (result.score, rows_of("Total")[0]["confidence"]) == (1, 1)


def test_an_instruction_that_a_program_cannot_take_is_refused(server):
    methods = [{"program": dspy.Predict("question -> answer")}]
    with pytest.raises(cotkit.InputError, match="cannot take the instruction"):
        cotkit.run(
            {"tasks": [{"name": sums(2)}], "methods": methods, "instruction": "Add.", "url": server.url}
        )


def test_a_programs_own_model_that_refuses_its_key_stops_the_run(serve, server):
    program = dspy.Predict("question -> answer")
    program.set_lm(
        dspy.LM("hosted_vllm/org/fake", api_base=serve(key="right").url, api_key="wrong", cache=False)
    )
    with pytest.raises(cotkit.ModelError, match="Check the LM"):
        cotkit.run({"tasks": [{"name": sums(2)}], "methods": [{"program": program}], "url": server.url})
