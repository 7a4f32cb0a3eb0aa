import json
import shutil
from pathlib import Path

import pytest

from tests.experiments.reading_runs import answers_in, rows_of
from tests.stored.absent_replies import booking

BOOKINGS = Path(__file__).parents[1] / "stored" / "absent" / "bookings.csv"
SIGNATURE = "message -> name: str | None, guests: int | None"


@pytest.fixture
def run(cli, serve):
    shutil.copy(BOOKINGS, ".")
    url = serve(booking).url
    return lambda method, signature=SIGNATURE: cli(
        f"run bookings.csv --method {method} --url {url} --out run --json --signature", signature
    )


@pytest.mark.parametrize("method", ["zero-shot", "direct", "self-consistency"])
def test_a_blank_gold_is_absent_and_a_right_null_is_an_answer(run, method):
    [result] = run(method).json
    assert (result["graded"], result["score"], result["unanswered"]) == (8, 4 / 8, 2)
    assert [row["correct"] for row in rows_of(method)] == [True] * 4 + [False] * 4
    assert [row["status"] for row in answers_in()][3:6] == ["answered", "answered", "no_answer"]


def test_an_output_that_becomes_optional_needs_a_new_folder(run):
    run("zero-shot", "message -> name: str | None, guests: int")
    assert "the output guests changed" in run("zero-shot").err


def test_absent_is_a_label_of_the_confusion_matrix(cli, serve):
    rows = [{"text": "a", "level": None}, {"text": "b", "level": None}, {"text": "c", "level": "low"}]
    Path("levels.jsonl").write_text("\n".join(map(json.dumps, rows)))
    url = serve(lambda body: "Hm.\nlevel: null").url
    [result] = cli(
        f"run levels.jsonl --url {url} --json --signature", "text -> level: Literal['low', 'high', None]"
    ).json
    null = result["labels"]["level"]["null"]
    assert (result["score"], null["recall"], null["precision"]) == (2 / 3, 1, 2 / 3)
