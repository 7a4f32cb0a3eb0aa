"""DIR/answers.*, from the command line."""

import json
import shutil
from datetime import datetime
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import cotkit
from cotkit.records import answers_file
from cotkit.review.sheets import Sheet
from tests.experiments.routing import TEXTS, router
from tests.fake_vllm import Refuses

FINAL = Path("routed/answers.csv")


@pytest.fixture
def run(cli, server):
    server.reply = lambda body: Refuses(400) if "Fail" in str(body) else router(body)
    Path("in.csv").write_text("id,text\n" + "".join(f'00{at},"{text}"\n' for at, text in enumerate(TEXTS)))
    options = f"--choices billing,sales,shipping --url {server.url} --no-cache"
    return lambda more="in.csv", out="routed": cli(f"run {more} {options} --out {out}")


def read(path=FINAL, **options):
    return pd.read_csv(path, dtype=str, keep_default_na=False, **options)


def mark_the_sheet(cli, marks):
    cli("review routed")
    sheet = read("routed/review.csv")
    for text, cells in marks.items():
        sheet.loc[sheet.question == text, ["right", "correction"]] = cells
    sheet.to_csv("routed/review.csv", index=False)


def test_every_row_is_there_in_its_place(run):
    Path("in.csv").write_text(
        f"id;text;sum\n1;{TEXTS[0]};1,5\n;;\n3;;\n4;Fail on this one now.;\n5;=Quote;\n"
    )
    assert "Answers: " + str(FINAL.absolute()) in run().err
    table = read(sep=";")
    assert table.pop("confidence")[0].startswith("0,")
    assert table.to_numpy().tolist() == [
        ["1", TEXTS[0], "1,5", "billing", "answered", "model"],
        ["", "", "", "", "skipped", ""],
        ["3", "", "", "", "skipped", ""],
        ["4", "Fail on this one now.", "", "", "failed", ""],
        ["5", "'=Quote", "", "sales", "answered", "model"],
    ]


# A file's name and its text; then whether each row of the final table has an answer.
BLANKS = {
    "empty cells at the end": ("t.csv", "id,text\n1,Refund it\n,\n\n", [True, False]),
    "a lone column": ("t.csv", 'text\nRefund it\n\nQuote it\n""\n\n', [True, False, True, False]),
    "empty lines": ("t.csv", "Week 3\n\nid,text\n\n1,Refund it\n\n,\n2,Quote it\n\n", [True, False, True]),
    "doubled line ends": ("t.csv", "id,text\r\r\n1,Refund it\r\r\n2,Quote it\r\r\n", [True, True]),
    "an empty record": ("t.jsonl", '{"text": "Refund it"}\n\n{"text": null}\n\n', [True, False]),
}


@pytest.mark.parametrize(("name", "text", "answered"), BLANKS.values(), ids=BLANKS)
def test_a_blank_row_is_a_row_and_an_empty_line_is_none(run, name, text, answered):
    Path(name).write_bytes(text.encode())
    run(f"{name} --input text")
    assert cotkit.Run("routed").table.answer.notna().tolist() == answered


def test_rows_beyond_the_limit_are_there_unasked(run):
    run("in.csv --limit 1")
    assert sorted(read().status) == ["answered", "unasked", "unasked", "unasked"]


@pytest.mark.parametrize("command", ["review routed", "report routed", "compare routed other", None])
def test_each_command_brings_the_marks_in(run, cli, command):
    run()
    if command and "other" in command:
        run("in.csv --method direct", out="other")
    mark_the_sheet(cli, {TEXTS[0]: ["y", ""], TEXTS[1]: ["n", ""], TEXTS[2]: ["n", "shipping"]})
    if command:
        Path("in.csv").unlink()
    assert (cli(command) if command else run()).status == 0
    assert read()[["id", "answer", "status", "source"]].to_numpy().tolist() == [
        ["000", "billing", "answered", "mark"],
        ["001", "", "wrong", ""],
        ["002", "shipping", "answered", "mark"],
        ["003", "billing", "answered", "model"],
    ]


def test_a_slip_in_the_sheet_does_not_stop_a_run(run, cli):
    run()
    mark_the_sheet(cli, {TEXTS[0]: ["perhaps", ""]})
    outcome = run()
    assert (outcome.status, "perhaps" in outcome.err, set(read().source)) == (0, True, {"model"})


def test_edits_are_kept_and_said_to_be_no_marks(run):
    run()
    FINAL.write_bytes(edited := FINAL.read_bytes().replace(b"sales", b"shipping"))
    assert "not marks, so no review counts them. There are no new results" in run().err
    cotkit.Run("routed").mark({0: "sales"})
    assert "New results are in answers-2.csv" in run().err
    assert (FINAL.read_bytes(), read("routed/answers-2.csv").answer[0]) == (edited, "sales")
    FINAL.unlink()
    run()
    assert list(Path("routed").glob("answers*")) == [FINAL]


@pytest.mark.parametrize("saves", [1, 2], ids=["before the file is in place", "after"])
def test_a_kill_leaves_no_file_that_looks_edited(run, monkeypatch, saves):
    def killed(record):
        left = iter(range(saves - 1))
        return record._replace(save=lambda: (next(left), record.save()))

    run()
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(
            "cotkit.experiments.final_table.WrittenFiles",
            lambda *parts: killed(answers_file.WrittenFiles(*parts)),
        )
        cotkit.Run("routed").mark({0: "sales"})
    cotkit.Run("routed").mark({1: "billing"})
    assert (list(Path("routed").glob("answers*")), read().answer[:2].tolist()) == (
        [FINAL],
        ["sales", "billing"],
    )


def test_a_review_reads_its_sheet_once(run, cli, monkeypatch):
    run()
    mark_the_sheet(cli, {TEXTS[2]: ["n", "shipping"]})
    stems, real = [], Sheet.read
    monkeypatch.setattr(Sheet, "read", lambda sheet: stems.append(sheet.stem) or real(sheet))
    cli("review routed")
    assert (stems, read().answer[2]) == (["review"], "shipping")


def test_it_follows_the_latest_run_and_says_so(run):
    for methods, followed in (("classify,direct", "direct"), ("classify", "classify")):
        assert f"has the answers of {followed}," in run(f"in.csv --method {methods}").err
    Path("more.jsonl").write_text(json.dumps({"text": TEXTS[0], "about": {"tags": [1]}}))
    assert "has the answers of classify,more," in run("more.jsonl").err
    [final] = Path("routed").glob("answers*")
    assert json.loads(final.read_text())["about"] == {"tags": [1]}


def test_a_workbook_keeps_its_values(run):
    book = openpyxl.Workbook()
    for row in (["text", "day", "share"], [TEXTS[0], datetime(2024, 2, 1), 0.25]):
        book.active.append(row)
    book.active["C2"].number_format = "0%"
    book.save("in.xlsx")
    run("in.xlsx")
    cotkit.Run("routed").mark({0: "sales"})
    _, row = openpyxl.load_workbook("routed/answers.xlsx").active.values
    assert row == (TEXTS[0], datetime(2024, 2, 1), 0.25, "sales", 1, "answered", "mark")


def test_a_benchmark_has_no_file_but_a_table(cli, server):
    assert cli(f"run sample --method direct --limit 2 --url {server.url} --out run").status == 0
    assert (list(Path("run").glob("answers*")), len(cotkit.Run("run").table)) == ([], 2)


CELL_FILES = {
    "untouched": (lambda rows: rows, ["id", "text"]),
    "corrected": (lambda rows: rows.assign(answer="sales"), ["id", "text"]),
    "sorted": (lambda rows: rows[::-1], ["question"]),
}


@pytest.mark.parametrize(("edit", "own"), CELL_FILES.values(), ids=CELL_FILES)
def test_with_no_copy_the_users_columns_come_from_the_cells_file(run, edit, own):
    run()
    shutil.rmtree("routed/tables")
    [path] = Path("routed").glob("cells/*/answers.csv")
    edit(read(path)).to_csv(path, index=False)
    table = cotkit.Run("routed").table
    assert (list(table.columns[:-4]), table[own[-1]].tolist(), table.answer[0]) == (own, TEXTS, "billing")
