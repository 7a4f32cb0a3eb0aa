"""Sheets that were marked under an earlier release mean what they meant."""

import json
import shutil
from pathlib import Path

import pytest

from cotkit.data import load_task
from cotkit.experiments import manual_demos
from cotkit.records import RunFolder
from cotkit.review.review import review

LABELS = Path("reviewed/review-labels.jsonl")


@pytest.fixture(autouse=True)
def stored():
    shutil.copytree(Path(__file__).with_name("absent"), ".", dirs_exist_ok=True)


def outputs_in(path):
    lines = map(json.loads, path.read_text().splitlines())
    return [(line["message"], line["name"], line["guests"]) for line in lines]


def test_a_marked_review_finds_what_it_found():
    marked, labels = Path("reviewed/review.csv").read_bytes(), outputs_in(LABELS)
    LABELS.unlink()
    done = review(RunFolder.open(Path("reviewed")))
    found = done
    assert (found.checked, found.right, found.rows, found.accuracy, done.notes) == (6, 3, 8, 0.375, [])
    assert outputs_in(LABELS) == labels
    assert done.sheet.read_bytes().startswith(marked)


def test_a_marked_comparison_finds_what_it_found(cli):
    found = cli("compare reviewed hasty --json --fail-if-worse").json
    assert [found[name] for name in ("disagreements", "judged", "gained", "lost", "p")] == [4, 4, 1, 3, 0.625]
    assert (found["difference"], found["verdict"]) == (-0.25, "within noise")


def test_a_stored_output_may_be_corrected_to_absent():
    sheet = Path("reviewed/review.csv")
    sheet.write_bytes(sheet.read_bytes().replace(b"n,,made up", b"n,guests: null,made up"))
    review(RunFolder.open(Path("reviewed")))
    assert ("Do you have parking?", None, None) in outputs_in(LABELS)


def test_stored_marks_need_no_sheet_and_the_old_sheet_undoes_none():
    shutil.copytree(Path(__file__).with_name("review-2"), "reviewed", dirs_exist_ok=True)
    LABELS.unlink()
    for _ in ("with the sheet", "without"):
        done = review(RunFolder.open(Path("reviewed")))
        assert (done.checked, done.right, done.added) == (6, 3, 0)
        assert ("Do you have parking?", None, None) in outputs_in(LABELS)
        done.sheet.unlink()


def test_labels_whose_sheet_is_gone_are_still_demos():
    Path("reviewed/review.csv").unlink()
    task = load_task([{"message": "Hello."}], signature="message -> name: str | None, guests: int | None")
    assert len(manual_demos.from_file(Path("reviewed"), task)) == 5
