"""benchmarks/scores.py keeps the first score of a cell, and the manual's tables are what it prints."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks import scores
from tests.fake_vllm import Says
from tests.questions import sums, write_csv

RESULTS = Path(__file__).parents[1] / "docs" / "results.md"


def table_rows(text):
    return set(re.findall(r"^\| (?!Task|---).*(?:\|.*){9}$", text, re.MULTILINE))


def test_the_manual_prints_the_recorded_scores_and_leaves_none_out(capsys):
    scores.main([])
    scores.main(["--against", "pa-cot-plus", "--tasks", "gsm8k", "svamp"])
    printed = table_rows(capsys.readouterr().out)
    published = table_rows(RESULTS.read_text(encoding="utf-8"))
    assert published <= printed
    assert {tuple(row.split("|")[1:5]) for row in printed if "numeric tasks" not in row} <= {
        tuple(row.split("|")[1:5]) for row in published
    }


def test_the_first_score_of_a_cell_stands(cli, server):
    data = write_csv("sums.csv", sums(4))
    cli(f"run {data} --url {server.url} --method zero-shot --out first")
    server.reply = lambda body: Says("The answer is -1.")
    again = cli(f"run {data} --url {server.url} --method zero-shot,direct --out second --no-cache --json")
    assert [result["score"] for result in again.json] == [0, 0]

    kept = Path("scores.jsonl")
    kept.touch()
    scores.add_scores(kept, [Path("first")])
    scores.add_scores(kept, [Path("second")])
    assert [(score.method, score.right) for score in scores.read_scores(kept)] == [
        ("zero-shot", "1111"),
        ("direct", "0000"),
    ]


def test_scores_on_other_rows_are_not_paired():
    baseline = scores.Score("model", "task", "zero-shot", "number", "float32", "abc", 40, 0, 0, 0, "1100")
    others = [replace(baseline, method="same rows"), replace(baseline, method="other rows", rows="xyz")]
    assert [line[1] for line in scores.table([baseline, *others], "zero-shot")] == ["zero-shot", "same rows"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--tasks gsm8k swamp", "swamp has no score. Choose --tasks from: addsub, "),
        ("--against zero-shoot", "zero-shoot has no score here. Choose --against from: "),
        ("--against self-consistency --tasks coin", "from: auto-cot; pa-cot; "),
    ],
)
def test_a_name_with_no_score_is_refused(line, message, capsys):
    with pytest.raises(SystemExit):
        scores.main(line.split())
    assert message in capsys.readouterr().err
