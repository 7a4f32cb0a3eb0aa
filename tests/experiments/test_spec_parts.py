"""A part of a spec runs as it would in the whole, and a selector of the user's joins its table."""

import sys
from pathlib import Path

import pytest

import cotkit
from cotkit.experiments.dry_run import make_dry_run
from cotkit.experiments.spec import ModelEntry, read_spec
from cotkit.records import RunFolder
from cotkit.selectors import Baseline
from tests.questions import sums, write_csv

STUDY = """
tasks = [{ name = "sums.csv", limit = 3 }, { name = "sample", label = "bundled", k = 3 }, "sample-pairs"]
methods = ["zero-shot", { name = "random", label = "random, few" }, "auto", "sts-standard", "embedding"]
limit = 2
pool_size = 6
k = 2
"""
MINE = """
from cotkit.selectors import Choice, Selection, Selector

class Shortest(Selector):
    def select(self, traces, predictor):
        ranked = sorted(traces, key=lambda trace: len(trace.rationale))
        return Selection([Choice(trace, note=f"seed {self.seed}") for trace in ranked[: self.k]])

class Single(Shortest):
    def __init__(self):
        super().__init__(k=1)

class Broken(Selector):
    def select(self, traces, predictor):
        return traces[99]
"""


@pytest.fixture(autouse=True)
def study(server):
    Path("study").mkdir()
    write_csv("study/sums.csv", sums(20))
    Path("study/mine.py").write_text(MINE)
    Path("study/grid.toml").write_text(f'{STUDY}url = "{server.url}"')
    yield
    sys.modules.pop("mine", None)


# The options, and the task, method and number of rows of each cell that they pick.
PARTS = {
    "a task by its file's stem": ({"tasks": "sums", "methods": "zero-shot"}, [("sums", "zero-shot", 3)]),
    "a task by its path": ({"task": "study/sums.csv", "method": "Zero_Shot"}, [("sums", "zero-shot", 3)]),
    "labels": ({"tasks": "bundled", "methods": "random, few"}, [("bundled", "random, few", 2)]),
    "the names behind labels": ({"tasks": "sample", "methods": "random"}, [("bundled", "random, few", 2)]),
    "auto keeps its label": ({"tasks": "sums", "methods": "auto"}, [("sums", "auto", 3)]),
    "a method finds its tasks": ({"methods": "embedding"}, [("sample-pairs", "embedding", 2)]),
    "a task finds its methods": (
        {"tasks": "sample-pairs"},
        [("sample-pairs", method, 2) for method in ("auto", "sts-standard", "embedding")],
    ),
    "options outrank an entry": (
        {"tasks": "sums", "methods": "direct,random", "limit": 1},
        [("sums", "direct", 1), ("sums", "random, few", 1)],
    ),
    "an option for the others": ({"tasks": "sums", "methods": "direct", "k": 4}, [("sums", "direct", 3)]),
    "another task": ({"tasks": "other.csv", "methods": "zero-shot"}, [("other", "zero-shot", 2)]),
}


@pytest.mark.parametrize(("options", "cells"), PARTS.values(), ids=PARTS)
def test_a_part_keeps_its_settings_and_label(options, cells):
    write_csv("other.csv", sums(5))
    spec = read_spec("study/grid.toml").overridden(teacher="org/big", baseline="sts-standard")
    planned = make_dry_run(spec.with_options(**options))
    assert [(cell.task, cell.method, cell.n) for cell in planned.cells] == cells
    assert planned.folder == str(Path("cotkit-runs/grid"))


def test_parts_in_any_order_fill_the_table_of_the_whole(cli, server):
    for part in (
        ["bundled", "--method", "random, few"],
        ["--method", "embedding"],
        ["--method", "zero-shot"],
    ):
        assert cli("run study/grid.toml", *part).status == 0
    folder = RunFolder.open(Path("cotkit-runs/grid"))
    assert (folder.manifest.baseline, {cell.model for cell in folder.manifest.cells}) == (
        "zero-shot",
        {"org/fake"},
    )
    results = cotkit.run("study/grid.toml", methods=["zero-shot", "random", "embedding"])
    assert [(each.task, each.method) for each in results if not each.reused] == [("sums", "random, few")]
    assert [len(each.compilation.demos) for each in results if each.compilation] == [2, 3]


def test_a_part_of_a_spec_with_no_name_goes_to_the_folder_of_the_whole(server):
    spec = {"tasks": ["sample", "study/sums.csv"], "methods": "direct", "limit": 1, "url": server.url}
    assert cotkit.run(spec, tasks="sums").folder == cotkit.run(spec).folder
    assert cotkit.run(spec, name="mine").folder == Path("cotkit-runs/mine")


def test_options_leave_a_connected_model_connected(lm):
    spec = cotkit.Spec(tasks="sample", methods="direct", models=ModelEntry.of(lm, temperature=1))
    [entry] = spec.with_options(methods="direct", temperature=0).models
    assert (entry.lm, entry.temperature) == (lm, 0)


def test_a_task_of_a_paper_needs_none_of_the_others():
    spec = read_spec("pa-cot-main").with_options(tasks="aqua", methods="pa-cot")
    assert [(entry.name, entry.k) for entry in spec.tasks] == [("aqua", 4)]
    assert make_dry_run(read_spec("pa-cot-main").with_options(tasks="sample")).cells[0].task == "sample"


def test_an_own_selector_shares_the_pool_and_the_rows(cli, server):
    line = "run study/grid.toml bundled --seed 5 --no-cache --method"
    cli(line, "zero-shot,random")
    asked = len(server.requests)
    results = cli(line, "mine:Shortest,mine:Single", "--baseline", "random, few", "--json").json
    assert [(each["method"], each["baseline"], each["difference"]["n"]) for each in results] == [
        ("Shortest", "random, few", 2),
        ("Single", "random, few", 2),
    ]
    assert len(server.requests) == asked + 2 * 2
    folder = RunFolder.open(Path("cotkit-runs/grid"))
    _, _, shortest, single = folder.manifest.cells
    assert [demo.note for demo in folder.compilation(shortest).demos] == ["seed 5"] * 3
    assert (len(folder.compilation(single).demos), len(folder.manifest.pools)) == (1, 1)
    assert "k was 3, now 2" in cli(line, "mine:Shortest", "--k", 2).err


def test_an_instance_of_a_selector_keeps_its_own_settings():
    ours, own = cotkit.run("study/grid.toml", tasks="sums", methods=["random", Baseline("simple", k=1)])
    assert (own.method, own.cell.pool, len(own.compilation.demos)) == ("Baseline", ours.cell.pool, 1)


REFUSED = {
    "a misspelt task": ("sampel", "Did you mean 'sample'"),
    "a method that does not fit the task": ("sums --method embedding", "needs sentence pairs"),
    "a second spec": ("demo", "both specs"),
    "a baseline": ("--baseline zero-shoot", "Did you mean 'zero-shot'"),
    "labels that are of no use": ("--method zero-shot --labels", "No method here can use labels"),
    "a selector that is not there": ("sums --method mine:Longest", "Cannot import mine:Longest"),
    "a selector that fails": ("sums --method mine:Broken", "compile Broken: IndexError"),
}


@pytest.mark.parametrize(("line", "message"), REFUSED.values(), ids=REFUSED)
def test_a_wrong_part_is_bad_input(cli, line, message):
    outcome = cli(f"run study/grid.toml {line}")
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err
