"""The answers file: the input's rows and columns as they were, and then ours."""

import csv
import json
from datetime import datetime

import openpyxl
import pytest

from cotkit.data import answers_suffix, as_spreadsheet_text, load_task, write_answers
from cotkit.errors import InputError
from tests.data.helpers import parquet, saved, xlsx

SUFFIXES = [".csv", ".tsv", ".jsonl", ".xlsx"]


def read_back(path, separator=","):
    """Return a file's header and rows, by readers other than ours."""
    if path.suffix == ".xlsx":
        return [list(row) for row in openpyxl.load_workbook(path).active.values]
    if path.suffix == ".jsonl":
        rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
        return [list(rows[0]), *(list(row.values()) for row in rows)]
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter="\t" if path.suffix == ".tsv" else separator))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_rows_come_back_untouched_and_in_order(load, tmp_path, suffix):
    task = load("q.csv", 'ID,Question,note\n007, Why? ,"Zoë, ""Z""\nand\tme"\n1.50,How?,NA\n1e5,When?,TRUE\n')
    path = tmp_path / "new" / f"answers{suffix}"
    write_answers(task, {2: {"answer": "c"}, 0: {"answer": "a"}, 1: {"answer": "008"}}, path)
    assert read_back(path) == [
        ["ID", "Question", "note", "answer"],
        ["007", " Why? ", 'Zoë, "Z"\nand\tme', "a"],
        ["1.50", "How?", "NA", "008"],
        ["1e5", "When?", "TRUE", "c"],
    ]
    assert load_task(path).examples[1].question == "How?"


NEAREST = {
    "q.csv": ("question,id\nWhy?,1", ".csv"),
    "q.tsv": ("question\tid\nWhy?\t1", ".tsv"),
    "q.txt": ("Why?", ".csv"),
    "q.json": ('["Why?"]', ".jsonl"),
    "q.parquet": (parquet(question=["Why?"]), ".jsonl"),
    "q.xlsx": (xlsx(["question"], ["Why?"]), ".xlsx"),
}


@pytest.mark.parametrize("name", NEAREST)
def test_the_format_follows_the_input(load, name):
    content, suffix = NEAREST[name]
    assert answers_suffix(load(name, content)) == suffix


CSV_ANSWERS = {
    "a taken name": (
        "question,Answer\nWhy?,3",
        ",",
        [["question", "Answer", "cotkit_answer"], ["Why?", "3", "2.5"]],
    ),
    "blank and repeated headings": (
        ",question,x,x\n0,Why?,a,b",
        ",",
        [["", "question", "x", "x", "answer"], ["0", "Why?", "a", "b", "2.5"]],
    ),
    "a short row": ("question,x\nWhy?", ",", [["question", "x", "answer"], ["Why?", "", "2.5"]]),
    "decimal commas": ("question;x\nWhy?;1,5", ";", [["question", "x", "answer"], ["Why?", "1,5", "2,5"]]),
    "decimal points": ("question;x\nWhy?;1.5", ";", [["question", "x", "answer"], ["Why?", "1.5", "2.5"]]),
}


@pytest.mark.parametrize(("content", "separator", "expected"), CSV_ANSWERS.values(), ids=CSV_ANSWERS)
def test_csv_keeps_the_habits_of_the_input(load, tmp_path, content, separator, expected):
    write_answers(load("q.csv", content), {0: {"answer": 2.5}}, tmp_path / "a.csv")
    assert read_back(tmp_path / "a.csv", separator) == expected


def test_a_built_in_task_gives_only_its_answered_rows(tmp_path):
    task = load_task("sample")
    write_answers(task, {3: {"answer": None}}, tmp_path / "a.csv")
    expected = [["question", "answer", "cotkit_answer"], [task.examples[3].question, "9", ""]]
    assert read_back(tmp_path / "a.csv") == expected


FORMULAS = ["=1+1", "+SUM(A1)", "-1+1", "@A1", " =1+1", "＝1+1"]


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_formulas_stay_text(tmp_path, suffix, formula):
    path = tmp_path / f"a{suffix}"
    write_answers(load_task([{"question": "Why?", formula: formula}]), {0: {"answer": formula}}, path)
    text = f"'{formula}" if suffix in (".csv", ".tsv") else formula
    assert read_back(path) == [["question", text, "answer"], ["Why?", text, text]]
    if suffix == ".xlsx":
        assert {cell.data_type for row in openpyxl.load_workbook(path).active for cell in row} == {"s"}


@pytest.mark.parametrize(
    "cell", ["-5", "+1.5e3", "-$1,250.50", "-", "a=b", "+49 30 1234", "+1 (202) 555-0143"]
)
def test_harmless_cells_get_no_apostrophe(cell):
    assert as_spreadsheet_text(cell) == cell


def test_a_workbook_keeps_its_values(load, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["id", "question", "day", "done", "weight"])
    book.active.append([7, "Why?", datetime(2024, 2, 1), True, 1.5])
    book.active["A2"].number_format = "000"
    write_answers(load("q.xlsx", saved(book)), {0: {"answer": 4}}, tmp_path / "a.xlsx")
    assert read_back(tmp_path / "a.xlsx")[1] == ["007", "Why?", datetime(2024, 2, 1), True, 1.5, 4]


def test_a_percentage_goes_back_as_the_number_that_it_was(load, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["question", "share"])
    book.active.append(["Why?", 0.25])
    book.active["B2"].number_format = "0.0%"
    write_answers(load("q.xlsx", saved(book)), {0: {"answer": 4}}, tmp_path / "a.xlsx")
    cell = openpyxl.load_workbook(tmp_path / "a.xlsx").active["B2"]
    assert (cell.value, cell.number_format) == (0.25, "0.0%")


AWKWARD = {
    "more digits than Excel keeps": (".xlsx", 12345678901234567, "12345678901234567"),
    "control character": (".xlsx", "a\x07b", "a\ufffdb"),
    "longer than Excel's cell": (".xlsx", "a" * 40_000, "a" * 32_766 + "…"),
    "NaN": (".jsonl", {"scores": [float("nan"), 1]}, {"scores": [None, 1]}),
    "half a character": (".csv", "a\ud83d", "a?"),
    "list": (".csv", ["é", 1], '["é", 1]'),
}


@pytest.mark.parametrize(("suffix", "answer", "expected"), AWKWARD.values(), ids=AWKWARD)
def test_values_that_a_format_cannot_hold(tmp_path, caplog, suffix, answer, expected):
    write_answers(load_task(["Why?"]), {0: {"answer": answer}}, tmp_path / f"a{suffix}")
    assert read_back(tmp_path / f"a{suffix}")[1] == ["Why?", expected]
    assert ("is cut" in caplog.text) == (len(str(answer)) > 32_767)


REFUSED = {
    "unknown suffix": ("a.pdf", 0, "End its name with one of"),
    "no such example": ("a.csv", 1, "has 1 examples"),
    "a folder in the way": ("folder.csv", 0, "Cannot write .*folder.csv"),
}


@pytest.mark.parametrize(("name", "position", "message"), REFUSED.values(), ids=REFUSED)
def test_a_refusal_leaves_no_file(tmp_path, name, position, message):
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(InputError, match=message):
        write_answers(load_task(["Why?"]), {position: {"answer": 4}}, tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["folder.csv"]


def test_a_full_disk_leaves_the_earlier_file_whole(tmp_path, monkeypatch):
    def full(_descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "a.csv"
    path.write_text("earlier")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(InputError, match="No space left on device"):
        write_answers(load_task(["Why?"]), {0: {"answer": 4}}, path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]
