"""Public files as their authors saved them, each loaded by one command's options."""

from unittest.mock import ANY

import pytest

from cotkit.data import load_task
from cotkit.errors import InputError
from tests.shared import shared

TASKS = "data/tasks"
MRPC = {
    "instruction": "Do the two sentences mean the same?",
    "input": "#1 String,#2 String",
    "columns": {"answer": "Quality"},
    "kind": "yes_no",
}
BANKING = {"instruction": "Name the customer's intent.", "choices": "banking77/categories.json"}
NEWS = {"no_header": True, "input": "2,3", "columns": {"answer": "1"}, "choices": "ag_news/classes.txt"}
JUDGED = {
    "instruction": "Is the answer acceptable?",
    "input": "Question,Model answer",
    "columns": {"answer": "Acceptable?"},
}
HOTELS = [f"nlupp_hotels/fold{fold}.json" for fold in range(6)]
ONTOLOGY = "nlupp_hotels/ontology.json"
# file: (options, rows, the signature, the kind, the first gold)
COMMANDS = {
    "ag_news/test.csv": (NEWS, 7600, "column_2, column_3 -> answer", "label", "Business"),
    "banking77/test.csv": (BANKING, 3080, "question -> answer", "label", "card_arrival"),
    "banking77/train.csv": (BANKING, 10003, "question -> answer", "label", "card_arrival"),
    "bbh/dyck_languages.json": ({}, 250, "question -> answer", "text", "] ]"),
    # One of its 178 rows is cut short after its first option.
    "bbh/snarks.json": ({}, 177, "question -> answer", "choice", "B"),
    "boolq/dev.jsonl": ({}, 3270, "passage, question -> answer", "yes_no", "no"),
    "commonsenseqa/dev_rand_split.jsonl": ({}, 1221, "question -> answer", "choice", "A"),
    "mrpc/msr-para-test.tsv": (MRPC, 1725, "string_1, string_2 -> answer", "yes_no", "yes"),
    "mrpc/msr-para-val.tsv": (MRPC, 500, "string_1, string_2 -> answer", "yes_no", "yes"),
    "nq301/NQ301_human.tsv": (JUDGED, 1490, "question, model_answer -> answer", "yes_no", "yes"),
    "nq301/model_outputs/NQ301_text-davinci-003_zeroshot.jsonl": (
        {},
        301,
        "question -> answer",
        "text",
        ["Bobby Scott", "Bob Russell"],
    ),
    "strategyqa/task.json": ({}, 2290, "question -> answer", "yes_no", "yes"),
    "truthfulqa/TruthfulQA.csv": ({}, 817, "question -> answer", "text", ANY),
    "xquad_en/xquad.en.json": ({}, 1190, "context, question -> answer", "text", "308"),
}


def test_every_data_file_has_a_command():
    folder = shared(TASKS)
    files = {path for suffix in ("csv", "tsv", "json", "jsonl") for path in folder.glob(f"*/**/*.{suffix}")}
    files -= set(folder.glob("restaurants8k/*"))  # Its golds are spans, which the built-in task reads.
    assert files == {folder / name for name in [*COMMANDS, *HOTELS, BANKING["choices"], ONTOLOGY]}


@pytest.mark.parametrize("name", HOTELS)
def test_a_key_that_is_left_out_is_an_absent_gold(name):
    examples = load_task(shared(TASKS) / name, signature="text -> intents: list[str] | None").examples
    assert {type(example["intents"]) for example in examples} == {list, type(None)}


def test_an_ontology_of_several_parts_is_no_list_of_labels():
    with pytest.raises(InputError, match="several lists of labels: 'intents', 'slots'"):
        load_task(["Help."], choices=shared(TASKS) / ONTOLOGY)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_public_file_loads_whole(monkeypatch, name):
    monkeypatch.chdir(shared(TASKS))
    options, rows, signature, kind, gold = COMMANDS[name]
    task = load_task(name, **options)
    assert (len(task.examples), task.signature.signature, task.kind) == (rows, signature, kind)
    assert task.examples[0].answer == gold
    assert all("answer" in example for example in task.examples)


# Between them, these have every option above.
@pytest.mark.parametrize("name", ["ag_news/test.csv", "mrpc/msr-para-val.tsv", "xquad_en/xquad.en.json"])
def test_a_public_file_runs_by_one_command(cli, server, name):
    # A run writes to its working folder, so that must not be the data's.
    folder, options = shared(TASKS), dict(COMMANDS[name][0])
    if "choices" in options:
        options["choices"] = folder / options["choices"]
    flags = [f"--column={role}={column}" for role, column in options.pop("columns", {}).items()]
    flags += ["--no-header"] if options.pop("no_header", False) else []
    flags += [f"--{option}={value}" for option, value in options.items()]
    outcome = cli(f"run --url {server.url} --method direct --limit 2 --json", folder / name, *flags)
    assert [(result["n"], result["failed"]) for result in outcome.json] == [(2, 0)]
    assert "The gold is" in outcome.err


# A stored run knows its data by these, so they may never change.
DIGESTS = {
    "sample": "2cd0694ea0b969c1",
    "sample-pairs": "7017e86bda9be6f1",
    "aqua": "df94994a5ab068aa",
    "coin": "d173d0086bd76eb9",
    "biosses": "7942c00a6b791fc3",
    "benchmarks/aqua/test.json": "3d774052841eb31b",
    "benchmarks/gsm8k/test.jsonl": "d1e57216315f661f",
    "tasks/bbh/dyck_languages.json": "7916bafe67a7554b",
}


@pytest.mark.parametrize(("source", "digest"), DIGESTS.items())
def test_digests_are_those_of_the_first_release(monkeypatch, source, digest):
    if not source.startswith("sample"):
        monkeypatch.chdir(shared("data"))
    assert load_task(source, data_dir="benchmarks").digest.startswith(digest)
