import json
import shutil
from dataclasses import fields
from pathlib import Path

import mlflow
import openpyxl
import pytest

from cotkit.data import load_task
from cotkit.errors import InputError
from cotkit.experiments import manual_demos
from cotkit.records import RunFolder
from cotkit.records.reviews import Findings, review_findings
from cotkit.report import review_sentences
from cotkit.report.results import review_of
from cotkit.review.review import review
from tests.report import runs
from tests.review.marking_sheets import lines_of, mark, row_of, save

RUN, SHEET = Path("run"), Path("run/review.csv")
STORED = Path(__file__).parents[1] / "stored"


def answers(n=200, question="What is {} plus 2?", **more):
    """The first half is the surer, and right."""
    return [
        runs.question(at, None, question=question.format(at), confidence=1 - at / n, **more)
        for at in range(n)
    ]


def findings(done):
    return {each.name: getattr(done, each.name) for each in fields(Findings)}


def by_half(at):
    return "y" if at < 100 else "n"


def started(rows=None, **cell):
    folder = runs.add(RUN, {"zero-shot": rows or answers()}, **cell)
    review(folder, seed=1)
    return folder


def test_the_sheet_shows_no_gold_and_runs_no_formula():
    started([runs.question(at, False, question=f"=cmd({at})", answer="@x", gold=987654) for at in range(70)])
    lines = lines_of(SHEET)
    assert len(lines) == 60
    assert lines[0] | {"ref": ""} == {
        "ref": "",
        "question": f"'=cmd({row_of(lines[0])})",
        "answer": "'@x",
        "right": "",
        "correction": "",
    }


def test_marks_give_an_accuracy_a_threshold_and_the_rows_below_it():
    folder = started()
    mark(SHEET, by_half)
    done = review(folder)
    found = done
    assert (found.checked, found.accuracy) == (60, 0.5)
    assert 0.4 < found.low < 0.5 < found.high < 0.6
    below = [row_of(line) for line in lines_of(done.doubtful)]
    assert below == [row["id"] for row in answers()[::-1] if row["confidence"] < found.threshold]
    known = {row_of(line): line.get("already marked as", "") for line in lines_of(done.doubtful)}
    confirmed = {row_of(line) for line in lines_of(SHEET) if line["right"] == "y"}
    assert known == {at: str(at + 2) if at in confirmed else "" for at in below}
    assert 70 <= found.covered == 200 - len(below) <= 111


def as_workbook(lines):
    book = openpyxl.Workbook()
    for row in (lines[0], *((line | {"right": line["right"] == "y"}).values() for line in lines)):
        book.active.append(list(row))
    book.save(RUN / "review.xlsx")


SAVED = {
    "semicolons in cp1252": lambda lines: save(SHEET, lines, separator=";", encoding="cp1252"),
    "tabs in UTF-16": lambda lines: save(SHEET, lines, separator="\t", encoding="utf-16"),
    "sorted": lambda lines: save(SHEET, sorted(lines, key=lambda line: line["right"])),
    "moved and added columns": lambda lines: save(
        SHEET, [{"Note": "a, b", **dict(reversed(e.items()))} for e in lines]
    ),
    "capitals": lambda lines: save(SHEET, [{name.title(): cell for name, cell in e.items()} for e in lines]),
    "a title": lambda lines: save(SHEET, lines, above="My checks\r\n\r\n"),
    "no last line end": lambda lines: (save(SHEET, lines), SHEET.write_bytes(SHEET.read_bytes().rstrip())),
    "a workbook beside it": as_workbook,
}


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_a_sheet_is_read_and_added_to_however_it_was_saved(saved):
    folder = started(answers(question="Is the café's crème brûlée dear at {}?"))
    saved([line | {"right": by_half(row_of(line))} for line in lines_of(SHEET)])
    before = SHEET.read_bytes()
    assert (review(folder).accuracy, SHEET.read_bytes()) == (0.5, before)
    assert review(folder, rows=80).added == 20
    assert SHEET.read_bytes().startswith(before)
    again = review(folder, rows=10)
    assert (again.checked, again.blank, again.added, again.notes) == (60, 20, 0, [])


def test_new_rows_that_the_encoding_cannot_hold_lose_nothing():
    folder = started(answers(question="Is the café's crème brûlée dear at {}? 好"))
    lines = [line | {"question": line["question"][:-1], "right": "y"} for line in lines_of(SHEET)]
    save(SHEET, lines, encoding="cp1252")
    review(folder, rows=61)
    assert (lines_of(SHEET)[:60], lines_of(SHEET)[60]["question"][-1]) == (lines, "好")


MARKS = "y/n Yes/No. TRUE/FALSE 1/0 1,0/0.00 ✓/✗ ✔️/❌ 👍🏽/👎 WAHR/FALSCH"
MARKS += " ИСТИНА/ЛОЖЬ DOĞRU/YANLIŞ Sí/Não ok/x +/- はい/いいえ"


@pytest.mark.parametrize("pair", MARKS.split())
def test_marks(pair):
    folder = started(answers(4))
    mark(SHEET, lambda at: pair.split("/")[at == 0])
    found = review(folder)
    assert (found.accuracy, found.low, found.high) == (0.75, 0.75, 0.75)


@pytest.mark.parametrize("odd", ["maybe", "x", "0.5", "-"])
def test_an_unreadable_mark_is_named_with_its_row(odd):
    folder, lines = started(), lines_of(SHEET)
    save(SHEET, [*lines[:2], lines[2] | {"right": odd}, *lines[3:]])
    before = SHEET.read_bytes()
    with pytest.raises(InputError, match=f"review.csv, row 4: '{odd}'"):
        review(folder, rows=100)
    assert SHEET.read_bytes() == before


def test_copies_that_disagree_and_a_lost_column_are_refused():
    folder = started()
    mark(SHEET, lambda at: "y")
    as_workbook([line | {"right": "n"} for line in lines_of(SHEET)])
    with pytest.raises(InputError, match=r"review.csv, row 2 and .*review.xlsx, row 2 say different things"):
        review(folder)
    SHEET.write_text("question,right\nWhy?,y\n")
    with pytest.raises(InputError, match="no column 'ref'"):
        review(folder)


def test_blank_and_deleted_rows_are_counted_and_stated():
    folder, lines = started(), lines_of(SHEET)
    save(SHEET, [line | {"right": "y" * (at % 2)} for at, line in enumerate(lines[:40])])
    done = review(folder)
    assert (done.checked, done.blank, done.added) == (20, 40, 0)
    assert "Left blank: 40" in review_sentences(done)[1]
    assert done.if_blanks_wrong == pytest.approx(1 / 3)
    assert "20 rows" in done.notes[0]
    assert review(folder, rows=61).added == 21


def test_rows_with_no_answer_are_wrong_with_no_check():
    folder = started([*answers(8), runs.failed(8), runs.unanswered(runs.question(9, None))])
    mark(SHEET, lambda at: "y")
    done = review(folder)
    assert (done.checked, done.accuracy, done.covered) == (8, 0.8, 8)
    assert [row_of(line) for line in lines_of(done.doubtful)] == [8, 9]


def test_a_run_that_grows_gets_checks_of_its_new_rows():
    folder = started(answers()[:100], n=200)
    mark(SHEET, by_half)
    assert "100 of its 200 rows" in review(folder).notes[0]
    runs.write_rows(folder, folder.manifest.cells[0], answers()[100:])
    assert review_findings(folder, folder.manifest.cells[0]) is None
    grown = review(folder)
    assert (grown.added, grown.low < 0.5) == (60, True)
    mark(SHEET, by_half)
    assert review(folder).accuracy == 0.5


def test_a_mark_on_an_answer_that_the_folder_has_lost_is_not_counted():
    folder = started(answers(10))
    mark(SHEET, lambda at: "y")
    [cell] = folder.manifest.cells
    runs.write_rows(folder, cell, [runs.question(3, None, answer=-1)])
    folder.rows(cell).tidy()
    done = review(folder)
    assert (done.checked, done.added, lines_of(SHEET)[-1]["answer"]) == (9, 1, "-1")
    assert "the answer has since changed: 1 row" in done.notes[0]


TICKETS = [runs.ticket(0)], runs.TICKET_CELL
SUM = [runs.question(5, None)], {}
CHOICE = [runs.question(0, None, answer="A", choices=["red", "blue"])], {"kind": "choice"}
PAIR = [runs.pairs(2, 0)[1] | {"id": 0, "answer": 10 / 3}], {}
CORRECTIONS = {
    "another answer": (SUM, "", "1,200", False, {"answer": 1200}),
    "the same answer": (SUM, "", "7.0", True, {"answer": 7}),
    "a decimal comma": (SUM, "n", "2,5", False, {"answer": 2.5}),
    "wrong, and no idea": (SUM, "n", "?", False, None),
    "nothing to correct": (SUM, "y", "-", True, {"answer": 7}),
    "the one output by name": (SUM, "", "Answer: 8", False, {"answer": 8}),
    "an option's words": (CHOICE, "", "blue", False, {"answer": "B"}),
    "a score as it is shown": (PAIR, "", "3.3333", True, {"score": 10 / 3}),
    "one field of several": (TICKETS, "", "Status: Closed", False, {"status": "closed", "due": "2024-03-01"}),
    "fields as JSON": (TICKETS, "", '{"tags": ["bug", "bill"]}', True, {"status": "open"}),
}


@pytest.mark.parametrize(
    ("run", "right", "correction", "is_right", "label"), CORRECTIONS.values(), ids=CORRECTIONS
)
def test_corrections(run, right, correction, is_right, label):
    folder = started(run[0], **run[1])
    mark(SHEET, lambda at: {"right": right, "correction": correction})
    done = review(folder)
    assert done.accuracy == is_right
    assert json.loads(done.labels.read_text()).items() >= label.items() if label else done.labels is None


def test_work_on_the_doubtful_rows_is_kept_and_gives_labels_alone():
    folder = started()
    mark(SHEET, by_half)
    first, drawn = review(folder), {row_of(line) for line in lines_of(SHEET)}
    mark(first.doubtful, lambda at: {} if at in drawn else {"correction": "1"})
    worked, again = first.doubtful.read_bytes(), review(folder)
    assert (findings(again), again.doubtful) == (findings(first), first.doubtful)
    assert len(again.labels.read_text().splitlines()) > 90
    assert review(folder, wanted=0.6).doubtful.name == "review-doubtful-2.csv"
    assert first.doubtful.read_bytes() == worked


def test_each_of_several_cells_has_a_sheet_of_its_own():
    folder = runs.add(RUN, {"zero-shot": answers(5), "pa-cot": answers(5, answer=0)})
    first, other = review(folder), review(folder, cell="zero-shot")
    assert (first.method, first.sheet, other.method) == ("pa-cot", SHEET, "zero-shot")
    assert other.sheet != SHEET
    assert review(runs.add(RUN, {"direct": answers(5)})).method == "direct"
    with pytest.raises(InputError, match="Choose from: zero-shot; pa-cot"):
        review(folder, cell="vote")


@pytest.mark.parametrize("stored", ["v1/run", "v1/unlabelled", "v2/run"])
def test_stored_folders_are_reviewed_and_left_in_their_format(stored):
    shutil.copytree(STORED / stored, RUN)
    manifest = (RUN / "run.json").read_bytes()
    review(RunFolder.open(RUN))
    mark(SHEET, lambda at: "y")
    assert review(RunFolder.open(RUN)).accuracy == 1
    assert (RUN / "run.json").read_bytes() == manifest


def test_a_stored_review_carries_on():
    for stored in ("v2/run", "review"):
        shutil.copytree(STORED / stored, RUN, dirs_exist_ok=True)
    folder = RunFolder.open(RUN)
    kept = review_of(folder, folder.manifest.cells[-1])
    done = review(folder)
    assert (kept.checked, kept.accuracy) == (done.checked, done.accuracy) == (1, 0.0)
    assert (done.added, review(folder, rows=2).added) == (0, 1)


def test_a_damaged_record_stops_a_review_and_no_report():
    folder = started(answers(3))
    [cell] = folder.manifest.cells
    folder.file(cell, "review.json").write_text('{"format": 1, "name": "../elsewhere"}')
    assert review_of(folder, cell) is None
    with pytest.raises(InputError, match="is damaged"):
        review(folder)


@pytest.mark.parametrize("given", [RUN, SHEET, RUN / "review-labels.jsonl"])
def test_checked_rows_are_demos_and_no_wrong_answer_is(given):
    folder, task = started(answers(3)), load_task([{"question": "What is 1 plus 1?", "answer": 2}])
    with pytest.raises(InputError, match="no checked rows yet"):
        manual_demos.from_file(given, task)
    mark(SHEET, [{"right": "y"}, {"correction": "40"}, {"right": "n"}].__getitem__)
    review(folder)
    demos = [(each.answer, each.rationale) for each in manual_demos.from_file(given, task)]
    assert demos == [(40, "The answer is 40."), (2, "We add them. 0 + 2 = 2.")]


TASKS = {
    "labels": (
        {"subject": "- late", "body": "=2"},
        {"input": "subject,body", "choices": "post,bank"},
        "post",
        "Bank",
    ),
    "options": ({"question": "Sky?", "choices": ["red", "blue"]}, {}, "A", "blue"),
    "typed": (
        {"order": "Paid 10."},
        {"signature": "order -> due: float, ok: bool"},
        {"due": 5, "ok": True},
        "ok: no",
    ),
}


@pytest.mark.parametrize(("record", "options", "answer", "correction"), TASKS.values(), ids=TASKS)
def test_a_correction_of_any_task_is_a_demo_of_it(record, options, answer, correction):
    task = load_task([record], **options)
    [example], outputs = task.examples, {name: each.dump() for name, each in task.outputs.items()}
    row = {"id": 0, "inputs": dict(example.inputs()), "status": "answered", "answer": answer} | runs.COST
    folder = started([row | {"choices": example.get("choices", [])}], outputs=outputs)
    mark(SHEET, lambda at: {"correction": correction})
    review(folder)
    [demo] = manual_demos.from_file(RUN, task, reasoned=False)
    assert dict(demo.inputs()) == dict(example.inputs())
    assert [demo[name] for name in outputs] in (["bank"], ["B"], [5, False])


def test_the_command_fills_the_terminal_the_page_and_mlflow(cli):
    runs.add(RUN, {"zero-shot": answers()}, settings={"data_digest": "0" * 64})
    assert (
        cli("review run --json --seed 1").json.items()
        >= {"checked": 0, "accuracy": None, "threshold": None}.items()
    )
    mark(SHEET, by_half)
    said = cli("review run --accuracy 85%").out
    assert "About 50.0% of the 200 rows are right" in said
    assert "at least 85% right" in said
    assert said.splitlines()[0].rstrip(".") in (RUN / "report.html").read_text(encoding="utf-8")
    ours = f"tags.`cotkit.folder_id` = '{RunFolder.open(RUN).manifest.id}' and metrics.review_checked = 60"
    [logged] = mlflow.search_runs(filter_string=ours, search_all_experiments=True, output_format="list")
    assert logged.data.metrics["review_accuracy"] == 0.5
    assert 0.5 < logged.data.metrics["review_threshold"] < 0.7


@pytest.mark.parametrize("line", ["review nowhere", "review run --accuracy 100", "review run --rows 0"])
def test_bad_arguments(cli, line):
    runs.add(RUN, {"zero-shot": answers(3)})
    assert (cli(line).status, SHEET.exists(), Path("nowhere").exists()) == (2, False, False)
