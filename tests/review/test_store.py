"""A mark is a fact about a row: it outlives its sheet, its method and any change of the file."""

import json
import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date
from pathlib import Path
from subprocess import PIPE, Popen

import numpy as np
import pytest

from cotkit.data import load_task
from cotkit.experiments import manual_demos
from cotkit.records import RunFolder, row_key
from cotkit.records.marks import MarkStore, read_marks
from cotkit.review.comparison import compare
from cotkit.review.labelled_data import carry_marks
from cotkit.review.parsing import RIGHT, WRONG
from cotkit.review.review import review
from tests.report import runs
from tests.review.marking_sheets import MarkingById, lines_of, mark, row_of, save
from tests.review.test_comparison import bare, wrong_at
from tests.review.test_marks import refused, workbook
from tests.review.test_reviewing import RUN, SHEET, STORED, answers, by_half, started


def marking(folder, at=-1):
    return MarkingById(folder, folder.manifest.cells[at])


def check(folder, row, at=-1):
    return read_marks(folder, folder.manifest.cells[at]).check(row)


def refile(folder, rows):
    """Leave a cell as a run does whose file now has these rows."""
    cell, keys = folder.manifest.cells[-1], set(map(row_key, rows))
    for row in folder.rows(cell):
        if row_key(row) not in keys:
            folder.removed_rows(cell).append(row)
    folder.rows(cell).path.unlink()
    folder.manifest.cells[-1] = replace(cell, n=len(rows))
    folder.save()
    runs.write_rows(RunFolder.open(folder.path), cell, [row | {"id": at} for at, row in enumerate(rows)])
    return RunFolder.open(folder.path)


TEXT, BOOKING = {"kind": "text"}, runs.cell_of(runs.BOOKING)


def said(answer):
    return runs.question(0, None, answer=answer)


def booked(name, guests):
    return runs.booking(0, {"name": name, "guests": guests})


# The cell, the answer that was marked, the mark, another method's answer, and whether that is right.
ANOTHER_ANSWER = {
    "y, and the same": ({}, said(2), RIGHT, said(2), True),
    "y, and another": ({}, said(2), RIGHT, said(3), False),
    "corrected, and now right": ({}, said(3), 2, said(2.0), True),
    "corrected, and wrong in a new way": ({}, said(3), 2, said(4), False),
    "a bare n, and the same": ({}, said(3), WRONG, said(3), False),
    "a bare n, and another": ({}, said(3), WRONG, said(2), None),
    "y on text, and the same": (TEXT, said("red"), RIGHT, said("Red."), True),
    "y on text, and other words": (TEXT, said("red"), RIGHT, said("crimson"), None),
    "corrected text": (TEXT, said("red"), "blue", said("green"), False),
    "y, and only the text differs": (BOOKING, booked("Ann", 2), RIGHT, booked("Annie", 2), None),
    "y, and the number differs": (BOOKING, booked("Ann", 2), RIGHT, booked("Annie", 3), False),
    "y on no text, and some": (BOOKING, booked(None, 2), RIGHT, booked("Ann", 2), False),
}


@pytest.mark.parametrize(
    ("cell", "row", "given", "other", "right"), ANOTHER_ANSWER.values(), ids=ANOTHER_ANSWER
)
def test_a_row_is_asked_again_only_if_no_mark_tells(cell, row, given, other, right):
    first = marking(runs.add(RUN, {"first": [row]}, **cell))
    first.mark(dict.fromkeys(first.draw(), given))
    folder = runs.add(RUN, {"second": [other]}, **cell)
    done = review(folder)
    assert (done.method, done.accuracy, len(lines_of(done.sheet))) == ("second", right, right is None)
    assert review(folder, cell="first").checked == 1


def test_rows_whose_answers_changed_are_not_dropped_from_the_estimate():
    folder = started(answers(40))
    mark(SHEET, lambda at: "y" if at < 30 else "n")
    folder = runs.add(RUN, {"other": [*answers(40)[:30], *answers(40, answer=0)[30:]]})
    done = review(folder)
    assert (done.checked, done.right, done.added, done.low, done.high) == (30, 30, 10, 0.75, 1)
    mark(done.sheet, lambda at: "n")
    assert review(folder).accuracy == 0.75


def test_another_task_with_the_same_inputs_has_marks_of_its_own():
    marking(runs.add(RUN, {"m": answers(1)})).mark({0: 9})
    assert check(runs.add(RUN, {"m": answers(1)}, task="products"), answers(1)[0]) is None


CHANGES = {
    "sorted": lambda rows: rows[::-1],
    "grown at the top": lambda rows: [*answers(100, question="And {}?"), *rows],
    "cut": lambda rows: rows[1::2],
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_sheet_is_taken_in_whole_after_the_file_has_changed(change):
    folder = refile(started(), change(answers()))
    mark(SHEET, lambda at: {"correction": 1000 + at})
    marked = [row_of(line) for line in lines_of(SHEET)]
    review(folder)
    assert [check(folder, answers()[at]) for at in marked] == [
        (False, {"answer": 1000 + at}) for at in marked
    ]


def test_no_threshold_is_forecast_before_the_fresh_checks():
    folder = started()
    mark(SHEET, lambda _: {"right": "y"})
    assert review(folder).threshold is not None
    grown = review(refile(folder, [*answers(100, question="And {}?"), *answers()]))
    assert (grown.threshold, grown.more_checks) == (None, grown.fresh_checks)


def test_new_rows_get_their_share_of_fresh_checks():
    folder = started()
    mark(SHEET, by_half)
    folder = refile(folder, [*answers(100, question="And {}?"), *answers()[::-1]])
    grown = review(folder)
    assert (grown.checked, grown.added, grown.fresh_checks, grown.low < 1 / 3) == (60, 30, 30, True)
    assert "The new rows need 30 fresh checks." in grown.notes
    fresh = marking(folder).draw()
    assert (len(fresh), max(fresh) < 100) == (30, True)
    marking(folder).mark(dict.fromkeys(fresh, WRONG))
    done = review(folder)
    assert (done.checked, done.fresh_checks, done.added, round(done.accuracy, 1)) == (90, 0, 0, 0.3)


def test_the_sheets_of_an_earlier_release_are_taken_in_after_the_file_has_changed():
    shutil.copytree(STORED / "absent", ".", dirs_exist_ok=True)
    a, b = (RunFolder.open(Path(name)) for name in ("reviewed", "hasty"))
    a, b = (refile(each, list(each.rows(each.manifest.cells[0]))[:1:-1]) for each in (a, b))
    done = review(a)
    assert (done.checked, done.right, done.rows, len(done.labels.read_text().splitlines())) == (4, 1, 6, 5)
    assert not any("rename it" in note for note in review(b).notes)
    found = compare(a, b)
    assert (found.judged, found.gained, found.lost, len(read_marks(b, b.manifest.cells[0]))) == (3, 1, 2, 4)


def test_the_later_mark_counts():
    folder, [row] = started(answers(1)), answers(1)

    def best():
        review(folder)
        return (found := check(folder, row)) and (found.outputs or {}).get("answer", "wrong")

    mark(SHEET, lambda at: {"correction": 5})
    marking(folder).mark({0: 6})
    assert best() == 6, "The sheet was never read, but was there first."
    workbook(RUN / "review.xlsx", marks=lines_of(SHEET))
    assert best() == 6, "A copy says nothing new."
    (RUN / "review.xlsx").unlink()
    mark(SHEET, lambda at: {"correction": 7})
    assert best() == 7
    marking(folder).mark({0: WRONG})
    assert best() == "wrong"
    marking(folder).mark({0: RIGHT})
    mark(SHEET, lambda at: {"correction": ""})
    assert best() == 2


def test_a_cleared_line_takes_its_mark_back_and_a_deleted_one_does_not():
    folder = started(answers(4))
    mark(SHEET, lambda at: "y")
    review(folder)
    save(SHEET, [lines_of(SHEET)[0] | {"right": ""}])
    assert review(folder).checked == 3
    SHEET.unlink()
    assert (review(folder).checked, len(lines_of(SHEET))) == (3, 1)


def copies(texts, each):
    return [runs.question(at % texts, None) | {"id": at} for at in range(texts * each)]


def test_copies_are_asked_once_and_only_the_drawn_ones_are_checks():
    folder = started(copies(5, 100))
    assert len(lines_of(SHEET)) == 5
    mark(SHEET, lambda at: {"correction": 0} if at % 5 == 0 else "y")
    done = review(folder)
    assert (done.checked, done.low < 0.8 < done.high, done.high - done.low > 0.15) == (60, True, True)
    assert all(check(folder, row) for row in copies(5, 100))
    assert len(manual_demos.from_file(RUN, load_task([{"question": "What is 1 plus 1?", "answer": 2}]))) == 5


def test_for_one_who_stops_early_a_common_text_counts_no_more_than_its_share():
    folder = started([*copies(1, 500), *runs.unlabelled(1000)[500:]])
    lines = lines_of(SHEET)
    save(SHEET, [line | {"right": "ny"[row_of(line) < 500] * (at < 11)} for at, line in enumerate(lines)])
    done, drawn_copies = review(folder), 61 - len(lines)
    assert (done.checked - done.right, done.right < drawn_copies * 2 / 3) == (10, True)


def test_copies_that_disagree_at_one_time_are_named():
    folder = started(copies(2, 2))
    refused(lambda: marking(folder).mark({1: 3, 0: 5, 2: 6}), "row 1 and row 3 say different things")
    marking(folder).mark({0: 5, 2: WRONG})
    assert check(folder, copies(2, 2)[2]) == (False, {"answer": 5})


@pytest.mark.parametrize(("is_drawn_first", "at_a_time"), [(False, 100), (True, 100), (True, 1)])
def test_rows_that_were_picked_by_hand_speak_for_no_others(is_drawn_first, at_a_time):
    folder = started() if is_drawn_first else runs.add(RUN, {"m": answers()})
    by_hand = marking(folder)
    for start in range(100, 200, 10 if at_a_time == 1 else 100):
        by_hand.mark(dict.fromkeys(range(start, start + at_a_time), 0))
    assert (review(folder).checked, review(folder).accuracy) == (0, None)
    rest = marking(folder).draw()
    assert not any(check(folder, answers()[at]) for at in rest)
    marking(folder).mark({at: RIGHT if at < 100 else WRONG for at in rest})
    assert (review(folder).checked, review(folder).accuracy) == (60, 0.5)


def singly(ids):
    return [[at] for at in ids]


# The calls after 20 marks on a sample of 60, made of its rest and of other rows, and the checks then.
CALLS = {
    "picked one at a time": (
        lambda rest, others: singly([others[0], rest[0], rest[30], others[1], rest[9]]),
        20,
    ),
    "picked, with the very next row": (lambda rest, others: [[rest[0], rest[9], *others]], 20),
    "in turn, and some skipped": (lambda rest, others: singly(rest[2:12]), 30),
    "from the end": (lambda rest, others: [rest[-10:]], 30),
    "the next ones, with picked ones": (lambda rest, others: [[*rest[:10], rest[20], *others]], 30),
    "in turn, after a pick": (lambda rest, others: singly([others[0], *rest[:10]]), 30),
}


@pytest.mark.parametrize(("calls", "checked"), CALLS.values(), ids=CALLS)
def test_picks_from_python_are_no_checks_though_they_hit_the_open_sample(calls, checked):
    by_hand = marking(folder := runs.add(RUN, {"m": answers()}))
    drawn = by_hand.draw()
    others = sorted({*range(200)} - {*drawn})[:30]
    for ids in (drawn[:20], [drawn[19], others.pop()], drawn[:10], *calls(drawn[20:], others)):
        by_hand.mark(dict.fromkeys(ids, WRONG))
    assert review(folder).checked == checked


def test_python_gets_as_many_rows_as_it_asks_for_and_the_sheet_drops_those_that_it_marks():
    by_hand, sizes = marking(folder := started()), []
    for rows in (10, 60, 20):
        ids = by_hand.draw(rows)
        by_hand.mark(dict.fromkeys(ids, RIGHT))
        sizes.append((len(ids), review(folder).checked, len(lines_of(SHEET))))
    assert sizes == [(10, 10, 50), (50, 60, 0), (20, 80, 0)]
    assert by_hand.draw() == by_hand.draw(80, in_all=True) == []


def test_a_saved_sheet_keeps_the_lines_of_rows_that_were_marked_elsewhere():
    folder = started(answers(3))
    mark(SHEET, lambda at: "y" * (at == 0))
    marking(folder).mark({1: RIGHT})
    assert "no mark is needed: 1 row" in repr(review(folder))
    assert len(lines_of(SHEET)) == 3


def test_drawn_rows_that_python_leaves_unmarked_are_said_to_be_blank():
    folder = runs.add(RUN, {"m": answers()})
    marking(folder).mark(dict.fromkeys(marking(folder).draw()[:20], RIGHT))
    assert "Left blank: 40" in repr(review(folder))


TICKET = runs.ticket(0), runs.TICKET_CELL
GIVEN = {
    "NumPy's number": ((said(2), {}), np.int64(5), {"answer": 5}),
    "a number in words of a sheet": ((said(2), {}), "1,200", {"answer": 1200}),
    "a label in another case": ((said("a_b"), runs.label_cell(["a_b", "c_d"])), "C D", {"answer": "c_d"}),
    "a date": (TICKET, {"due": date(2025, 1, 2)}, {"due": "2025-01-02", "status": "open"}),
    "an array": (TICKET, {"tags": np.array(["bug"])}, {"tags": ["bug"]}),
    "absent": ((booked("Ann", 2), BOOKING), {"guests": float("nan")}, {"name": "Ann", "guests": None}),
    "no number": ((said(2), {}), "many", "row 1: 'many'"),
    "no value": ((said(2), {}), None, "row 1: None"),
    "no label": ((said("a"), runs.label_cell(["a", "b"])), "c", "one of: a, b"),
    "no such output": (TICKET, {"state": "open"}, "of: status, due, tags"),
    "no output named": (TICKET, "closed", "of: status, due, tags"),
}


@pytest.mark.parametrize(("run", "given", "expected"), GIVEN.values(), ids=GIVEN)
def test_values_from_python_are_typed_or_refused(run, given, expected):
    row, cell = run
    other = row | {"id": 1, "question": "Another?"}
    folder = started([row, other], **cell)
    if isinstance(expected, str):
        refused(lambda: marking(folder).mark({1: RIGHT, 0: given}), expected)
    else:
        marking(folder).mark({0: given})
        assert check(folder, row).outputs.items() >= expected.items()


def test_corrections_of_one_output_after_another_add_up():
    folder = runs.add(RUN, {"m": [booked("Ann", 2)]}, **BOOKING)
    marking(folder).mark({0: {"name": "Bo"}})
    marking(folder).mark({0: {"guests": 3}})
    assert check(folder, booked("Ann", 2)) == (False, {"name": "Bo", "guests": 3})


def taught(path, rows, teacher):
    """Add a cell whose demos are the labels of the folder `teacher`."""
    task = load_task([{"question": "What is 1 plus 1?", "answer": 2}])
    demos = [dict(each.items()) for each in manual_demos.from_file(teacher, task, reasoned=False)]
    folder = runs.add(path, {"manual": rows}, inputs=("question",), settings={"demos_digest": "1"})
    folder.program(folder.manifest.cells[-1]).write_text(json.dumps({"demos": demos}))
    return folder


def test_a_mark_that_taught_and_its_copies_are_in_no_verdict():
    rows = copies(100, 2)
    first = marking(runs.add(RUN, {"m": rows}))
    shown = {at % 100 for at in first.draw(40) if at % 2}
    first.mark({at: 0 if at % 2 else WRONG for at in first.draw()})
    folder = taught(RUN, [row | {"answer": 0} if row["id"] % 100 in shown else row for row in rows], RUN)
    done = review(folder)
    assert (done.rows, done.checked) == (200 - 2 * len(shown), 0), "What did not teach is no fair sample."
    assert shown.isdisjoint(row_of(line) % 100 for line in lines_of(done.sheet))
    found = compare(folder, folder, cell_a="m", cell_b="manual")
    assert (found.paired, found.disagreements, found.gained) == (done.rows, 0, 0)


def test_a_run_that_marks_teach_has_them_too():
    marking(first := runs.add(RUN, {"m": answers(3)})).mark({0: 9, 1: WRONG})
    folder = taught(Path("new"), answers(3), RUN)
    for given in (WRONG, 8):
        marking(first).mark({1: given})
        carry_marks(RUN, folder, folder.manifest.cells[0])
    assert [check(folder, row) for row in answers(3)] == [
        (False, {"answer": 9}),
        (False, {"answer": 8}),
        None,
    ]
    assert len(MarkStore(folder).read()) == len(MarkStore(first).read())


def pair_of_runs(wrong_a, wrong_b, n):
    a = runs.add(Path("a"), {"m": bare(wrong_at(wrong_a, n))})
    return a, runs.add(Path("b"), {"m": bare(wrong_at(wrong_b, n))})


def test_a_comparison_asks_only_what_neither_folder_knows():
    a, b = pair_of_runs({0, 1, 2}, {3, 4, 5}, 10)
    marking(a).mark({0: 2, 1: WRONG, 3: RIGHT, 5: 0})
    marking(b).mark({4: 6, 5: 7})
    found = compare(a, b)
    assert (found.judged, found.gained, found.lost, found.verdict) == (4, 1, 3, None)
    assert sorted(map(row_of, lines_of(found.sheet))) == [1, 2]
    assert "The folders' marks disagree on B's row 6. The later mark is used." in found.notes
    mark(found.sheet, lambda at: "B")
    assert (compare(a, b).difference, compare(a, b).undecided) == (0, None)
    assert check(b, bare(wrong_at((), 10))[1]) == (True, {"answer": 3})


def test_a_review_takes_in_a_comparison_and_names_it_if_their_sheets_disagree():
    a, b = pair_of_runs({0}, {1}, 2)
    sheet, own, rows = compare(a, b).sheet, review(b).sheet, bare(wrong_at({1}, 2))
    mark(sheet, lambda at: "A" * at)
    mark(own, lambda at: "y" * at)
    refused(lambda: review(b), "review.csv, row . and .*compare-a-.* say different things")
    mark(own, lambda at: "")
    review(b)
    assert [check(b, row) for row in rows] == [None, (False, {"answer": 3})]


@pytest.mark.parametrize(("is_random", "verdict"), [(True, "worse"), (False, None)])
def test_only_random_marks_speak_for_the_other_disagreements(is_random, verdict):
    a, b = pair_of_runs((), range(0, 400, 2), 400)
    marking(a).mark({at: at + 2 for at in (marking(a).draw() if is_random else range(60))})
    found = compare(a, b)
    assert (found.verdict, found.judged > 20, found.undecided is None) == (verdict, True, is_random)


def test_marks_on_a_comparison_do_not_speak_for_rows_that_came_later():
    a, b = pair_of_runs(range(0, 120, 2), range(1, 120, 2), 120)
    sheet = compare(a, b).sheet
    save(
        sheet,
        [
            line | {"correction": row_of(line) + 2} if at < 60 else line
            for at, line in enumerate(lines_of(sheet))
        ],
    )
    assert compare(a, b).undecided is None
    a = refile(a, bare(wrong_at(range(0, 120, 2), 200)))
    b = refile(b, bare(wrong_at([*range(1, 120, 2), *range(120, 200)], 200)))
    assert "Mark the first 40 of those" in compare(a, b).undecided
    save(sheet, [line | {"right": "A" * (120 <= at < 160)} for at, line in enumerate(lines_of(sheet))])
    assert (compare(a, b).verdict, compare(a, b).undecided) == ("worse", None)


def test_a_torn_line_costs_no_other_mark_and_a_damaged_one_is_named():
    folder = runs.add(RUN, {"m": answers(3)})
    marking(folder).mark({0: 7, 1: 7})
    path = MarkStore(folder).path
    path.write_bytes(path.read_bytes()[:-20])
    marking(folder).mark({2: 7})
    assert [bool(check(folder, row)) for row in answers(3)] == [True, False, True]
    for line, cause in (('{"format": 1}', "Line 1 of .* is no mark"), ('{"format": 2}', "Upgrade cotkit")):
        path.write_text(line)
        refused(lambda: review(folder), cause)


MARKER = """
from pathlib import Path
from cotkit.records import RunFolder
from cotkit.review.marking import GivenMark, Marking
folder = RunFolder.open(Path("run"))
marking = Marking(folder, folder.manifest.cells[0])
for at in range(100, 200):
    marking.mark([GivenMark("", marking.rows[at], 0)])
    print(at, flush=True)
"""


def test_neither_a_kill_nor_others_at_work_lose_a_mark():
    folder = started()
    mark(SHEET, lambda at: "y" if at < 50 else "")
    with Popen([sys.executable, "-c", MARKER], stdout=PIPE, text=True) as other:
        told = [other.stdout.readline()]
        with ThreadPoolExecutor(3) as pool, RunFolder.writing(RUN, "a long run"):
            work = [pool.submit(marking(RunFolder.open(RUN)).mark, {at: 0}) for at in range(50, 56)]
            work += [pool.submit(review, RunFolder.open(RUN)) for _ in range(2)]
            assert [each.exception() for each in work] == [None] * 8
        os.kill(other.pid, signal.SIGKILL)
        told += other.stdout.readlines()
    marked = [*map(int, told), *range(50, 56), *(row_of(line) for line in lines_of(SHEET) if line["right"])]
    assert all(check(folder, answers()[at]) for at in marked)
    assert review(folder).checked > 0


def test_verdicts_have_the_fields_of_their_json_and_show_text_as_text():
    hostile = [row | {"question": f"<script>{row['id']}</script>"} for row in wrong_at(range(9), 20)]
    a = runs.add(Path("a"), {"<img src=x>": hostile, "m": hostile})
    b = runs.add(Path("b"), {"m": [row | {"answer": row["gold"]} for row in hostile]})
    marking(a).mark(dict.fromkeys(marking(a).draw(), RIGHT))
    for found, text in ((review(a), "&lt;img src=x&gt;"), (compare(a, b), "&lt;script&gt;0")):
        assert all(
            getattr(found, name) == each for name, each in found.to_dict().items() if "_rows" not in name
        )
        shown = found._repr_html_()
        assert (text in shown, "<script" in shown, "<img" in shown) == (True, False, False)
        assert repr(found).splitlines()[0] in shown
