"""Each cell that a person fills or changes is used as they meant, or stops the command."""

import json
from pathlib import Path
from typing import Literal

import openpyxl
import pytest

from cotkit.answers import answer_type
from cotkit.data import load_task
from cotkit.errors import InputError
from cotkit.experiments import manual_demos
from cotkit.review.comparison import compare
from cotkit.review.review import review
from tests.report import runs
from tests.review.marking_sheets import lines_of, mark, row_of, save
from tests.review.test_reviewing import CHOICE, RUN, SHEET, SUM, TICKETS, answers, by_half, findings, started

DOUBTFUL = RUN / "review-doubtful.csv"
WORDS = [runs.question(0, None, answer="red")], {"kind": "text"}
BOOKED = [runs.booking(0, {"name": "Ann", "guests": 2})], runs.cell_of(runs.BOOKING)
GUESTS = {"guests": runs.BOOKING["guests"]}
COUNTED = [runs.booking(0, {"guests": 2}, types=GUESTS)], runs.cell_of(GUESTS)
LEVEL = {"level": answer_type(Literal["none", "high"] | None)}
LEVELLED = [runs.booking(0, {"level": "high"}, types=LEVEL)], runs.cell_of(LEVEL)
TAGS = {"tags": answer_type(list[str])}
TAGGED = [runs.booking(0, {"tags": ["a"]}, types=TAGS)], runs.cell_of(TAGS)
NOBODY = [runs.booking(0, {"name": None, "guests": None})], BOOKED[1]
HALF_READ = [runs.booking(0, {"name": None})], BOOKED[1]


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refused(act, said):
    before = files()
    with pytest.raises(InputError, match=said) as raised:
        act()
    assert files() == before
    return str(raised.value)


def labels_of(done):
    return [json.loads(line) for line in done.labels.read_text().splitlines()] if done.labels else []


def workbook(path, **tabs):
    book = openpyxl.Workbook()
    for title, lines in tabs.items():
        tab = book.create_sheet(title)
        for row in (lines[0], *(line.values() for line in lines)):
            tab.append(list(row))
    book.save(path)


USED = {
    "mended, and marked y": (SUM, {"answer": "8", "right": "y"}, False, {"answer": 8}),
    "mended, and marked n": (SUM, {"answer": "8", "right": "n"}, False, {"answer": 8}),
    "mended alone": (SUM, {"answer": "8"}, False, {"answer": 8}),
    "mended and corrected alike": (
        SUM,
        {"answer": "8", "correction": "8", "right": "y"},
        False,
        {"answer": 8},
    ),
    "mended in a second column": (SUM, {"Answer": "8", "right": "y"}, False, {"answer": 8}),
    "an option's words mended": (CHOICE, {"answer_text": "blue", "right": "y"}, False, {"answer": "B"}),
    "one field mended": (TICKETS, {"status": "closed", "right": "y"}, False, {"status": "closed"}),
    "a date in other words": (TICKETS, {"due": "1 March 2024", "right": "y"}, True, {"due": "2024-03-01"}),
    "a note beside a mark": (SUM, {"note": "8?", "right": "y"}, True, {"answer": 7}),
    "an invented value cleared": (BOOKED, {"guests": "", "right": "y"}, False, {"guests": None}),
    **{
        f"guests: {word}": (BOOKED, {"correction": f"guests: {word}"}, False, {"name": "Ann", "guests": None})
        for word in ("null", "none", "N/A", "-")
    },
    "name: null": (BOOKED, {"correction": "name: null"}, False, {"name": None, "guests": 2}),
    "null in JSON": (BOOKED, {"correction": '{"name": null}'}, False, {"name": None}),
    "the one output is absent": (COUNTED, {"correction": "-"}, False, {"guests": None}),
    "the one output, by name": (
        COUNTED,
        {"right": "n", "correction": "guests: null"},
        False,
        {"guests": None},
    ),
    "a dash beside y": (COUNTED, {"right": "y", "correction": "-"}, True, {"guests": 2}),
    "not known is not absent": (COUNTED, {"right": "n", "correction": "?"}, False, None),
    "a label called none": (LEVELLED, {"correction": "none"}, False, {"level": "none"}),
    "a list": (TAGGED, {"correction": "b; c"}, False, {"tags": ["b", "c"]}),
    "rightly all null": (NOBODY, {"right": "y"}, True, {"name": None, "guests": None}),
    "null confirmed": (NOBODY, {"correction": "name: none"}, True, {"name": None}),
    "null corrected": (NOBODY, {"correction": "guests: 3"}, False, {"name": None, "guests": 3}),
    "unread is not absent": (HALF_READ, {"correction": "guests: null"}, False, {"guests": None}),
    "unread is no label": (HALF_READ, {"correction": "name: Bo"}, False, None),
}


@pytest.mark.parametrize(("run", "cells", "is_right", "label"), USED.values(), ids=USED)
def test_a_cell_is_used_as_it_was_meant(run, cells, is_right, label):
    folder = started(run[0], **run[1])
    mark(SHEET, lambda at: cells)
    done = review(folder)
    assert (done.checked, done.accuracy) == (1, is_right)
    assert [{name: each[name] for name in label} for each in labels_of(done)] == ([label] if label else [])


NAMED = {
    "a remark": (SUM, {"correction": "too low"}, "'correction': 'too low'"),
    "a remark beside a mark": (SUM, {"right": "n", "correction": "too low"}, "'too low'"),
    "a doubt": (WORDS, {"correction": "?"}, r"'\?'"),
    "a mark under correction": (WORDS, {"correction": "ok"}, "'ok'"),
    "right, yet corrected": (SUM, {"right": "y", "correction": "8"}, "say different things"),
    "wrong, yet the same": (SUM, {"right": "n", "correction": "7"}, "say different things"),
    "mended one way, corrected another": (SUM, {"answer": "8", "correction": "9"}, "say different things"),
    "a letter and other words": (CHOICE, {"answer": "B", "answer_text": "green"}, "'green'"),
    "no field named": (TICKETS, {"correction": "closed"}, "status: <one of"),
    "a field misspelt": (BOOKED, {"correction": "name: Bo; gests: 3"}, "gests"),
    "no semicolon": (BOOKED, {"correction": "name: Bo guests: 3"}, "Bo guests"),
    "a field twice": (BOOKED, {"correction": "guests: 3; guests: 4"}, "guests: 4"),
    "null where there must be a value": (WORDS, {"correction": "null"}, "'null'"),
    "a mend that is no value": (SUM, {"answer": "7 or 8", "right": "y"}, "'answer': '7 or 8'"),
    "a needed answer cleared": (SUM, {"answer": "", "right": "y"}, "'answer': ''"),
    "a mend with no input": (SUM, {"question": "", "answer": "8"}, "'answer': '8', for '7'"),
    "an input changed": (SUM, {"question": "What is 5 plus 3?", "right": "n"}, "'question'"),
    "a note alone": (SUM, {"fix": "8"}, "'fix': '8'"),
    "a note under no heading": (SUM, {"": "8"}, "'column 6': '8'"),
    "no ref": (SUM, {"ref": "", "right": "y"}, "'ref': ''"),
    "a damaged ref": (SUM, {"ref": "r6-00000000", "right": "y"}, "'r6-00000000', for 'r6-"),
}


@pytest.mark.parametrize(("run", "cells", "said"), NAMED.values(), ids=NAMED)
def test_a_cell_that_is_not_understood_is_named(run, cells, said):
    folder = started(run[0], **run[1])
    mark(SHEET, lambda at: cells)
    assert "review.csv, row 2" in refused(lambda: review(folder, rows=80), said)


def test_the_sheet_tells_absent_from_unread():
    started(
        [*HALF_READ[0], runs.booking(1, {"name": None, "guests": None}), runs.booking(2, {})], **BOOKED[1]
    )
    shown = {row_of(line): (line["name"], line["guests"]) for line in lines_of(SHEET)}
    assert shown == {0: ("null", "no answer"), 1: ("null", "null")}


def test_outputs_that_are_absent_come_back_as_demos():
    task = load_task([{"message": "Hello."}], signature="message -> name: str | None, guests: int | None")
    folder = started([*BOOKED[0], runs.booking(1, {"name": None, "guests": None})], **BOOKED[1])
    mark(SHEET, lambda at: "y" if at else {"correction": "name: null"})
    review(folder)
    demos = [manual_demos.as_demo(each, task) for each in manual_demos.from_file(RUN, task)]
    assert [(each["name"], each["guests"]) for each in demos] == [(None, 2), (None, None)]


def test_answers_mended_in_place_give_the_true_accuracy_even_under_another_heading():
    folder = started(answers(20))
    mark(SHEET, lambda at: {"right": "y"} | ({"answer": 99} if at < 3 else {}))
    for heading in ("answer", "Antwort"):
        save(
            SHEET,
            [{name.replace("answer", heading): each for name, each in e.items()} for e in lines_of(SHEET)],
        )
        done = review(folder)
        assert (done.accuracy, [each["answer"] for each in labels_of(done)].count(99)) == (0.85, 3)
        assert "3 rows" in done.notes[0]


def test_a_day_and_month_that_were_swapped_stand_out_among_a_spreadsheets_dates():
    folder = started([runs.ticket(at, {}) for at in range(4)], **TICKETS[1])
    mark(SHEET, lambda at: {"due": "01.03.2024", "right": "y"})
    assert review(folder).accuracy == 1
    mark(SHEET, lambda at: {"due": "03.01.2024"} if at == 0 else {})
    refused(lambda: review(folder), "'due': '03.01.2024'")


def test_a_sheet_sorted_without_its_refs_is_refused():
    folder, lines = started(), lines_of(SHEET)
    moved = sorted((line | {"right": by_half(row_of(line))} for line in lines), key=row_of)
    save(SHEET, [line | {"ref": other["ref"]} for line, other in zip(moved, lines, strict=True)])
    refused(lambda: review(folder), "undo the sort")


@pytest.mark.parametrize("kept", ["ref right", "ref question right", "ref answer right correction"])
def test_columns_may_be_deleted(kept):
    folder = started()
    mark(SHEET, by_half)
    save(SHEET, [{name: line[name] for name in kept.split()} for line in lines_of(SHEET)])
    assert review(folder).accuracy == 0.5


@pytest.mark.parametrize("marks", ["x x n ok", "x x x ok", "x ok ok n", "+ + - n"])
def test_a_cross_that_may_be_a_tick_is_refused(marks):
    folder = started(answers(4))
    mark(SHEET, marks.split().__getitem__)
    refused(lambda: review(folder), "Cannot read these marks")


def test_a_renamed_correction_is_refused_until_it_has_its_name_back():
    folder = started(answers(4))
    mark(SHEET, lambda at: "y" if at else {"correction": "9"})
    written = SHEET.read_bytes()
    SHEET.write_bytes(written.replace(b"correction", b"should be"))
    refused(lambda: review(folder), "(?s)name it 'correction'.*'should be': '9'")
    SHEET.write_bytes(written)
    assert review(folder).accuracy == 0.75


@pytest.fixture
def doubted():
    """A review of 100 rows, with a correction in each doubtful row that was not drawn."""
    folder = started()
    review(folder, rows=100)
    mark(SHEET, by_half)
    done, drawn = review(folder), {row_of(line) for line in lines_of(SHEET)}
    return folder, done, [e | {"correction": "1" * (row_of(e) not in drawn)} for e in lines_of(DOUBTFUL)]


def corrections(done):
    return [each["answer"] for each in labels_of(done)].count(1)


def test_a_doubtful_sheet_with_macros_is_read(doubted):
    folder, _, lines = doubted
    workbook(DOUBTFUL.with_suffix(".xlsm"), marks=lines)
    assert corrections(review(folder)) == sum(bool(line["correction"]) for line in lines) > 0


def test_marks_outlive_the_record_of_their_review(doubted):
    folder, first, lines = doubted
    save(DOUBTFUL, lines)
    folder.file(folder.manifest.cells[0], "review.json").unlink()
    done = review(folder)
    assert (findings(done), done.added) == (findings(first), 0)
    assert corrections(done) == sum(bool(line["correction"]) for line in lines)


def test_a_sheet_with_no_record_does_not_speak_for_rows_that_came_later():
    folder = started(answers()[:100], n=200)
    [cell] = folder.manifest.cells
    mark(SHEET, by_half)
    folder.file(cell, "review.json").unlink()
    runs.write_rows(folder, cell, answers()[100:])
    done = review(folder)
    assert (done.checked, done.added, done.low < 0.5) == (60, 60, True)


def test_a_doubtful_sheet_with_damaged_refs_is_named(doubted):
    folder, _, lines = doubted
    save(DOUBTFUL, [line | {"ref": line["ref"][:-2]} for line in lines])
    assert "review-doubtful.csv, row" in refused(lambda: review(folder), "belong to no answer")


def test_a_doubtful_sheet_is_later_than_the_review_unless_both_have_changed(doubted):
    folder, first, lines = doubted
    at = next(row_of(line) for line in lines if not line["correction"] and row_of(line) >= 100)
    save(DOUBTFUL, [line | {"right": "y"} for line in lines if row_of(line) == at])
    marked = SHEET.read_bytes()
    mark(SHEET, lambda each: {"correction": 1} if each == at else {})
    refused(lambda: review(folder), "review.csv, row .* and .*review-doubtful.csv, row")
    SHEET.write_bytes(marked)
    assert review(folder).right == first.right + 1


def test_a_copy_that_is_not_read_is_named():
    folder = started(answers(4))
    (RUN / "review (1).csv").write_bytes(SHEET.read_bytes())
    assert "review (1).csv is not read" in review(folder).notes[0]
    (RUN / "review-doubtful.ods").write_bytes(b"PK")
    refused(lambda: review(folder), "review-doubtful.ods cannot be read")


@pytest.mark.parametrize("name", ["review-doubtful (1).csv", "Copy of review-doubtful.csv"])
def test_a_copy_of_the_doubtful_sheet_is_named(doubted, name):
    folder, _, lines = doubted
    save(RUN / name, lines)
    [note] = review(folder).notes
    assert note.endswith(f"{name} is not read. If it holds your marks, rename it review-doubtful.csv.")


def test_a_copy_of_a_second_cells_sheet_is_named():
    folder = runs.add(RUN, {"zero-shot": answers(5), "pa-cot": answers(5)})
    _, second = review(folder), review(folder, cell="zero-shot").sheet
    second.with_stem(f"{second.stem} (1)").write_bytes(second.read_bytes())
    assert "(1).csv is not read" in review(folder, cell="zero-shot").notes[-1]


@pytest.mark.parametrize("fault", ["one sheet", "2 columns 'right'"])
def test_a_workbook_gets_a_remedy_that_works(fault):
    folder, path = started(answers(4)), SHEET.with_suffix(".xlsx")
    lines = [line | {"right": "y"} for line in lines_of(SHEET)]
    tabs = {"a": lines, "b": lines} if fault == "one sheet" else {"a": [e | {"Right": ""} for e in lines]}
    workbook(path, **tabs)
    assert "--" not in refused(lambda: review(folder), fault)
    workbook(path, a=lines, notes=[{"To do": "ask Ann"}])
    assert review(folder).checked == 4


def test_edits_to_the_labels_are_not_overwritten():
    folder = started(answers(4))
    mark(SHEET, lambda at: "y")
    labels = review(folder).labels
    labels.write_text(labels.read_text().replace('"answer": 2', '"answer": 20'))
    refused(lambda: review(folder), "was edited")
    labels.rename("mine.jsonl")
    assert len(labels_of(review(folder))) == 4


def compared(a, b, cell, cells):
    folders = [runs.add(Path(name), {"m": [row]}, **cell) for name, row in (("a", a), ("b", b))]
    mark(compare(*folders).sheet, lambda at: cells)
    return folders


def two(one, other, cell, **more):
    return runs.question(0, None, answer=one, **more), runs.question(0, None, answer=other, **more), cell


TEAMS = two("billing", "sales", runs.label_cell(["billing", "sales", "tech"]))
TEXTS = two("red", "blue", {"kind": "text"})
OPTIONS = two("B", "A", {"kind": "choice"}, choices=["red", "blue"])
PARTIES = runs.booking(0, {"name": "Ann", "guests": None}), BOOKED[0][0], BOOKED[1]
STRANGERS = runs.booking(0, {"name": "Bo", "guests": 3}), BOOKED[0][0], BOOKED[1]
UNREAD = runs.booking(0, {"name": None, "guests": None}), runs.booking(0, {}), BOOKED[1]
SIDES = {
    "a third label": (TEAMS, {"correction": "tech"}, (0, 0)),
    "B's label": (TEAMS, {"correction": "Sales"}, (1, 0)),
    "an option's words": (OPTIONS, {"correction": "blue"}, (0, 1)),
    "other words, and a mark": (TEXTS, {"correction": "crimson", "right": "A"}, (0, 1)),
    "absent": (PARTIES, {"correction": "guests: none"}, (0, 1)),
    "absent against unread": (UNREAD, {"correction": "name: null; guests: null"}, (0, 1)),
    "no label": (TEAMS, {"correction": "billing team"}, None),
    "a doubt": (TEAMS, {"correction": "?"}, None),
    "a side": (TEAMS, {"correction": "A"}, None),
    "a side or an option": (OPTIONS, {"correction": "A"}, None),
    "a side or a text": (TEXTS, {"correction": "A"}, None),
    "other words": (TEXTS, {"correction": "crimson"}, None),
    "one of two differences": (STRANGERS, {"correction": "guests: 3"}, None),
    "against its mark": (TEAMS, {"correction": "sales", "right": "A"}, None),
    "an answer changed": (TEAMS, {"B: answer": "billing", "right": "both"}, None),
    "a note alone": (TEAMS, {"winner": "A"}, None),
}


@pytest.mark.parametrize(("rows", "cells", "changes"), SIDES.values(), ids=SIDES)
def test_a_comparison_counts_only_what_it_understands(rows, cells, changes):
    folders = compared(*rows, cells)
    if changes is None:
        refused(lambda: compare(*folders), r"\.csv, row 2, column")
    else:
        found = compare(*folders)
        assert (found.judged, found.gained, found.lost) == (1, *changes)
