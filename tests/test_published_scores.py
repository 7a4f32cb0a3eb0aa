"""benchmarks/scores.py keeps the first score of a cell, and pairs only scores on the same rows."""

from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks import scores
from tests.fake_vllm import Says
from tests.questions import sums, write_csv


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
