import csv
import json
import shutil
from pathlib import Path

import openpyxl
import pytest

from cotkit import load_task
from cotkit.data import write_answers
from cotkit.records import RunFolder, migrations, write_answers_file
from tests.report.runs import TICKET_CELL, add, failed, question, questions, ticket, write_rows

FIRST_FORMAT = Path(__file__).parents[1] / "stored" / "v1"
SO = {"rationale": "So."}


def task_of(suffix=".csv"):
    Path("sums.csv").write_text("question\nAdd 0 and 2.\nAdd 1 and 2.\n")
    if suffix == ".xlsx":
        book = openpyxl.Workbook()
        for line in Path("sums.csv").read_text().splitlines():
            book.active.append([line])
        book.save("sums.xlsx")
    return load_task(f"sums{suffix}")


def carried_on(task, cell, folder):
    with migrations.carrying_on(folder, cell, task):
        pass  # No row is missing.
    return write_answers_file(task, cell, folder)


def written(task):
    folder = RunFolder.open(Path("run"))
    return carried_on(task, folder.manifest.cells[0], folder)


def retry(folder):
    cell = folder.manifest.cells[0]
    write_rows(folder, cell, [question(0, True)])
    folder.rows(cell).tidy()


# The rows and their cell; then the new columns of the last row.
COLUMNS = {
    "a failed row first": (
        ([failed(0), question(1, None, confidence=0.5, **SO)], {}),
        {"answer": "3", "confidence": "0.5", **SO, "status": "answered"},
    ),
    "a letter": (
        ([question(0, None, answer="B", choices=["oak", "iron"], **SO)], {"kind": "choice"}),
        {"answer": "B", "answer_text": "iron", "confidence": "", **SO, "status": "answered"},
    ),
    "factors": (
        ([question(0, None, factors={"score": 1.5}, **SO)], {"kind": "similarity"}),
        {"score": "2", "cotkit_score": "1.5", "confidence": "", **SO, "status": "answered"},
    ),
    "typed outputs, one with a name of ours": (
        ([ticket(0) | SO], TICKET_CELL),
        {"status": "open", "due": "2024-03-01", "tags": '["bill", "bug"]', "confidence": ""}
        | {**SO, "cotkit_status": "answered"},
    ),
}


@pytest.mark.parametrize(("stored", "columns"), COLUMNS.values(), ids=COLUMNS)
def test_columns(stored, columns):
    rows, cell = stored
    add(Path("run"), {"a": rows}, **cell)
    *_, last = csv.DictReader(written(task_of()).path.read_text(encoding="utf-8-sig").splitlines())
    assert list(last.items())[1:] == list(columns.items())


def as_format_1(folder, task, suffix):
    answers = {
        row["id"]: {"answer": row["answer"], "status": row["status"]}
        for row in [failed(0), question(1, True)]
    }
    write_answers(task, answers, path := folder.file(folder.manifest.cells[0], f"answers{suffix}"))
    folder.manifest_file.write_text(json.dumps(json.loads(folder.manifest_file.read_text()) | {"format": 1}))
    RunFolder.open(folder.path).save()
    return path


def edit(path):
    if path.suffix == ".csv":
        return path.write_bytes(path.read_bytes().replace(b"answered", b"checked"))
    book = openpyxl.load_workbook(path)
    book.active["B2"] = 5
    return book.save(path)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("first_format", [False, True], ids=["format 2", "format 1"])
@pytest.mark.parametrize(
    ("edited", "new", "stem"),
    [(False, True, "answers"), (True, False, "answers"), (True, True, "answers-2")],
    ids=["untouched", "edited", "edited, with new results"],
)
def test_only_an_untouched_file_is_written_again(suffix, first_format, edited, new, stem):
    task, folder = task_of(suffix), add(Path("run"), {"a": [failed(0), question(1, True)]})
    path = as_format_1(folder, task, suffix) if first_format else written(task).path
    if edited:
        edit(path)
    if new:
        retry(folder)
    before = path.read_bytes()
    for _ in range(2):
        latest, notice = written(task)
        assert (latest.stem, bool(notice), path.read_bytes() == before) == (stem, edited, edited)


def test_a_file_that_cotkit_did_not_write_is_kept():
    folder = add(Path("run"), {"a": questions(2, 2)})
    folder.file(folder.manifest.cells[0], "answers.csv").write_text("the user's")
    assert written(task_of()).path.name == "answers-2.csv"


def test_the_first_releases_own_files_are_known_to_be_untouched():
    shutil.copytree(FIRST_FORMAT, ".", dirs_exist_ok=True)
    folder = RunFolder.open(Path("run"))
    for cell in folder.manifest.cells:
        path, notice = carried_on(load_task("sums.csv"), cell, folder)
        assert (notice, "rationale" in path.read_text(encoding="utf-8")) == (None, True)
