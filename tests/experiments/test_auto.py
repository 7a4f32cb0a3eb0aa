"""`auto` takes a method by the signature and the inputs, says so, and keeps to it in a folder."""

import json
from pathlib import Path

import pytest

import cotkit
from cotkit.experiments import auto
from cotkit.experiments.dry_run import make_dry_run
from cotkit.records import AutoChoice
from tests.questions import questions, sums, write_csv
from tests.shared import shared

NAMES = [first + last for first in ("Al", "Bo", "Cy", "Di") for last in ("na", "ra", "ko", "mi", "lu")]


def rows(question, **others):
    return [{"question": question.format(name)} | others for name in NAMES]


SUM = "{} has 12 pens and gives away 5. How many are left?"
STORY = "A coin is heads up. {} flips it. Max does not flip it. Is it still heads up?"
PASSAGE = "The town lies by a river. It has a mill. It has a fair. Its people are proud of both."
CLAIM = "question -> kind: Literal['pens', 'ink'], left: int"
TASKS = {
    "labels": ({"name": rows("Refund order 7 of 12 for {}."), "choices": "billing,sales"}, "classify-plus"),
    "labels, for few rows": (
        {"name": rows("Refund {}."), "choices": "billing,sales", "limit": 15},
        "classify",
    ),
    "labels, for many rows": ({"name": rows("Refund {}.") * 10, "choices": "a,b"}, "classify-cascade"),
    "labels, with a budget": (
        {"name": rows("Refund {}."), "choices": "a,b", "budget": 5},
        "classify-cascade",
    ),
    "options in words": ({"name": rows("Where does {} sleep?", choices=["bed", "sea"])}, "classify-plus"),
    "options, for few rows": ({"name": rows("Where is {}?", choices=["bed", "sea"])[:15]}, "classify"),
    "options that are amounts": ({"name": rows(SUM, choices=["7", "17", "none"])}, "pa-cot-plus"),
    "options that are dates": (
        {"name": rows("It is May 3, 2021. When did {} leave?", choices=["05/02/2021", "05/04/2021"])},
        "zero-shot",
    ),
    "yes or no of a passage": (
        {"name": rows("Is {} mayor?", passage=PASSAGE), "kind": "yes_no"},
        "classify-plus",
    ),
    "yes or no of a long text": (
        {"name": rows(f"{{}} wrote. {PASSAGE}"), "kind": "yes_no", "instruction": "Is it praise?"},
        "classify-plus",
    ),
    "yes or no of a puzzle": ({"name": rows(STORY), "kind": "yes_no"}, "zero-shot"),
    "yes or no of a sum": ({"name": rows("Is {} right that 7 * 8 > 50?"), "kind": "yes_no"}, "zero-shot"),
    "numbers": ({"name": sums(16)}, "pa-cot-plus"),
    "word problems with no golds": ({"name": rows(SUM)}, "pa-cot-plus"),
    "too few": ({"name": sums(15)}, "zero-shot"),
    "too few asked for": ({"name": sums(40), "limit": 15}, "zero-shot"),
    "many rows, but few questions": ({"name": sums(5) * 6}, "zero-shot"),
    "other questions with no golds": ({"name": rows("What did {} write in 1984?")}, "zero-shot"),
    "free text": ({"name": rows("Who is {}?", answer="a poet")}, "zero-shot"),
    "a record with a sum": (
        {"name": rows(SUM), "signature": "question -> left: int, ok: bool"},
        "pa-cot-plus",
    ),
    "a label and a sum": ({"name": rows(SUM), "signature": CLAIM}, "by-field"),
    "a label and a sum, for few rows": ({"name": rows(SUM)[:3], "signature": CLAIM}, "by-field"),
    "a label and a sum, with a teacher": (
        {"name": rows(SUM), "signature": CLAIM, "teacher": "big"},
        "pa-cot-plus",
    ),
    "a label and a sum that cannot go by field": (
        {"name": rows(SUM), "signature": CLAIM.replace("kind", "config")},
        "pa-cot-plus",
    ),
    "a label and a rating": ({"name": rows("Who is {}?"), "signature": CLAIM}, "zero-shot"),
    "a record in words": (
        {"name": rows("Who is {}?"), "signature": "question -> job, old: bool"},
        "zero-shot",
    ),
    "pairs": ({"name": "sample-pairs"}, "sts-plus"),
    "a teacher needs a pool": ({"name": rows("Who is {}?"), "teacher": "big"}, "pa-cot-plus"),
}


def taken(task, **settings):
    [cell] = make_dry_run(cotkit.Spec(tasks=[task], **settings)).cells
    assert cell.method == cell.auto.method
    return cell.method


@pytest.mark.parametrize(("task", "method"), TASKS.values(), ids=TASKS)
def test_what_auto_takes(task, method):
    assert taken(task) == method


BENCHMARKS = {"aqua": "pa-cot-plus", "coin": "zero-shot", "date": "zero-shot", "tracking": "zero-shot"}


@pytest.mark.parametrize("name", BENCHMARKS)
def test_what_auto_takes_on_benchmarks(name):
    split = "dev" if name == "aqua" else "even"
    assert taken({"name": name, "split": split}, data_dir=shared("data/benchmarks")) == BENCHMARKS[name]


def test_a_dry_run_and_a_run_say_what_was_taken_and_the_folder_records_it(cli, server):
    line = f"run {write_csv('sums.csv', sums(3))} --url {server.url} --out run"
    said = "auto takes zero-shot, as fewer than 16 rows"
    assert (said in cli(line, "--dry-run").err, said in cli(line).err) == (True, True)
    [cell] = json.loads(Path("run/run.json").read_text())["cells"]
    assert (cell["method"], cell["auto"]["method"]) == ("zero-shot", "zero-shot")


def test_beside_other_methods_it_has_one_name_on_every_task(server):
    tasks = [{"name": sums(3), "label": "few"}, {"name": sums(16), "label": "many"}]
    results = cotkit.run({"tasks": tasks, "methods": ["zero-shot", "auto"], "url": server.url, "k": 2})
    assert [(result.method, result.cell.settings["name"], result.score) for result in results] == [
        ("zero-shot", "zero-shot", 1),
        ("auto", "zero-shot", 1),
        ("zero-shot", "zero-shot", 1),
        ("auto", "pa-cot-plus", 1),
    ]


def test_a_folder_keeps_what_it_took_when_the_rule_changes(server, monkeypatch):
    spec = {"tasks": [{"name": questions(3)}], "url": server.url, "out": "run", "cache": False}
    cotkit.run(spec)
    monkeypatch.setattr(
        auto, "choose_method", lambda *_, **__: AutoChoice("direct", "a later release knows better")
    )
    assert ([result.method for result in cotkit.run(spec)], len(server.requests)) == (["zero-shot"], 3)
    assert [cotkit.run(spec | change)[0].method for change in ({"limit": 2}, {"out": "new"})] == [
        "direct"
    ] * 2


def test_a_method_that_was_named_in_a_new_folder_is_not_the_former_default(server):
    spec = {"tasks": [{"name": rows("Who is {}?")}], "url": server.url, "out": "run", "k": 2}
    cotkit.run(spec | {"methods": "pa-cot-plus"})
    assert [result.method for result in cotkit.run(spec)] == ["zero-shot"]
