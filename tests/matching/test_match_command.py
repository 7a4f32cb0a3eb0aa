"""`cotkit match` with the real encoders and a real MLflow store."""

import csv
import json
import shutil
from pathlib import Path

import mlflow
import openpyxl
import pytest

from cotkit.errors import InputError
from cotkit.matching import Matcher, candidates, matcher, read_sides
from cotkit.programs.sts_plus import STSPlus
from cotkit.records import RunFolder
from cotkit.records.match_folder import StoredWork

CAN, CANNOT, ABLE = (
    "I can log in to my account.",
    "I cannot log in to my account.",
    "I am able to log in to my account.",
)
PARCEL = "Where is my parcel?"


def read(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_two_files(cli, store):
    Path("a.csv").write_text(f"id,body\n=1+1,{CAN}\n,\n3,\n4,{PARCEL}\n5,{CANNOT}\n")
    Path("b.txt").write_text(f"{CANNOT}\n\n{ABLE}\n")
    outcome = cli("match a.csv b.txt --out m --json")
    assert [(pair["left"], pair["right"]) for pair in outcome.json] == [(0, 2), (4, 0)]
    assert "Comparing 'body' in 3 rows of a.csv" in outcome.err
    assert read("m/matches.csv")[0] == {name: str(value) for name, value in outcome.json[0].items()} | {
        "left_id": "'=1+1",
        "left_body": CAN,
        "right_question": ABLE,
    }

    assert cli("match a.csv b.txt --out m --json").json == outcome.json
    client, folder = mlflow.MlflowClient(store), json.loads(Path("m/run.json").read_text())["id"]
    ours = f"tags.`cotkit.folder_id` = '{folder}' and params.top = '3'"
    [run] = client.search_runs([client.get_experiment_by_name("cotkit").experiment_id], ours)
    assert (run.info.status, run.data.metrics["pairs"]) == ("FINISHED", 2)
    assert "matches.csv" in [file.path for file in client.list_artifacts(run.info.run_id)]


def test_groups_and_edits(cli):
    Path("a.csv").write_text(f"Group,text\nx,{CAN}\ny,{CANNOT}\nz,{ABLE}\nw,{CAN}\n")
    assert "3 of 4, in 1 group" in cli("match a.csv --out m").out
    assert [(row["cotkit_group"], row["row"], row["Group"]) for row in read("m/groups.csv")] == [
        ("0", "0", "x"),
        ("0", "2", "z"),
        ("0", "3", "w"),
    ]
    Path("m/matches.csv").write_text("mine")
    assert "edits to m/matches.csv are kept" in cli("match a.csv --out m --top 1").err
    assert (Path("m/matches.csv").read_text(), len(read("m/matches-2.csv"))) == ("mine", 2)

    Path("a.csv").write_text(f"text\n{CAN}\n")
    refused = cli("match a.csv --out m")
    assert (refused.status, "of the left texts" in refused.err) == (2, True)


def test_a_stopped_match_repeats_no_work(cli, monkeypatch):
    Path("a.txt").write_text(f"{CAN}\n{CANNOT}\n{ABLE}\n")
    scored, scores = [], STSPlus.scores

    def stopping_once(self, pairs):
        scored.extend(pairs)
        if len(scored) == 2:
            raise KeyboardInterrupt
        return scores(self, pairs)

    monkeypatch.setattr(matcher, "_PAIRS_A_BATCH", 1)
    monkeypatch.setattr(STSPlus, "scores", stopping_once)
    assert cli("match a.txt").status == 130
    [log] = Path("cotkit-runs").glob("*/work/scores.jsonl")
    log.write_text(log.read_text() + "\n[[0, 2, 0.")
    monkeypatch.delattr(candidates, "embed")
    assert [(pair["left"], pair["right"]) for pair in cli("match a.txt --json").json] == [(0, 2)]
    assert (len(scored), len(set(scored))) == (4, 3)


def test_a_folder_of_format_1_carries_on(monkeypatch):
    folder = RunFolder.open(Path(shutil.copytree(Path(__file__).with_name("stored-v1"), "m")))
    monkeypatch.delattr(candidates, "embed")
    stored = Matcher(dict(enumerate([CAN, CANNOT, ABLE])), scorer=lambda **_: pytest.fail(), threshold=3)
    stored.work = StoredWork(folder, json.loads(Path("m/match.json").read_text())["made_by"])
    assert stored.groups() == [[0, 2]]


FILES = {
    "lines": ("a.txt", "\nOne, and more\nTwo\n", {}, {1: "One, and more", 2: "Two"}),
    "lines like answers": ("a.txt", "Q: Why?\nA: So.\n", {}, {0: "Q: Why?", 1: "A: So."}),
    "one column": ("a.csv", 'title\n\n""\nOne\n', {}, {2: "One"}),
    "a title": ("a.csv", "Export\n\nid;text\n1;N/A\n;\n2; One  more\n", {}, {2: "One more"}),
    "an id and a notice": (
        "a.csv",
        "ref,note,title\nabcdefabcdef,Do not reply,It is late\nfedcbafedcba,Do not reply,It is lost\n",
        {},
        {0: "It is late", 1: "It is lost"},
    ),
    "no header": ("a.tsv", "7\tOne more\n8\tTwo\n", {"no_header": True}, {0: "One more", 1: "Two"}),
    "a row with too many cells": ("a.csv", "id,text\n1,One\n2,a,b\n3,Two\n", {}, {0: "One", 2: "Two"}),
    "empty records": ("a.jsonl", '{"text": ""}\n{}\n{\n"text": "One"\n}\n', {}, {2: "One"}),
    "a JSON list": ("a.json", '[null, "", "One"]', {}, {2: "One"}),
}


@pytest.mark.parametrize(("name", "content", "options", "texts"), FILES.values(), ids=FILES)
def test_row_numbers(name, content, options, texts):
    Path(name).write_text(content)
    assert read_sides(name, None, options, {})[0].texts == texts


def test_a_first_row_of_data_is_not_lost_as_a_header():
    Path("a.csv").write_text(f"1,{CAN}\n2,{CANNOT}\n")
    with pytest.raises(InputError, match="pass --no-header"):
        read_sides("a.csv", None, {}, {})


def test_two_sheets_of_a_workbook():
    book = openpyxl.Workbook()
    for name, rows in {"new": [["body"], [], ["One"]], "old": [["title"], ["Two"]]}.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("a.xlsx")
    left, right = read_sides("a.xlsx", "a.xlsx", {"split": "new", "input": "body"}, {"split": "old"})
    assert (left.texts, right.texts) == ({1: "One"}, {0: "Two"})
