"""A method's rows, pooled over tasks."""

import pytest

from cotkit.metrics import accuracy_difference
from cotkit.report import read_results, write_report
from cotkit.report.aggregates import totals_over_tasks
from cotkit.report.notes import all_notes
from tests.report.runs import add, pairs, question, questions, unlabelled


def of(task, rows):
    return [row | {"question": f"{task}: {row['question']}"} for row in rows]


@pytest.mark.usefixtures("undrawn")
def test_small_gains_on_each_task_add_up_to_one_beyond_noise(tmp_path):
    for task in ("sums", "more sums"):
        a, b = questions(20, 40), questions(24, 40, completion_tokens=5)
        folder = add(tmp_path, {"a": of(task, a), "b": of(task, b)}, task=task)
    results = read_results(folder)
    assert {result.difference.verdict for result in results if result.difference} == {"within noise"}
    assert all_notes(results)[0] == (
        "b over sums and more sums: 60.0% [49.0, 70.0] of 80, +10.0 [+2.5, +17.0] "
        "against a at 50.0% [39.3, 60.7] (better), for 0.25 times the generated tokens."
    )
    page = write_report(folder, results).read_text()
    assert all(f"<td>{figure}</td>" in page for figure in ("50.0% [39.3, 60.7]", "+10.0 [+2.5, +17.0]"))


def test_a_total_is_the_paired_test_of_all_the_rows(tmp_path):
    ours = {"long": [at % 3 > 0 for at in range(50)], "short": [at % 4 == 0 for at in range(9)]}
    for task, grades in ours.items():
        rows = [question(at, right) for at, right in enumerate(grades)]
        folder = add(tmp_path, {"a": of(task, questions(7, len(rows))), "b": of(task, rows)}, task=task)
    [total] = totals_over_tasks(read_results(folder))
    theirs = [at < 7 for grades in ours.values() for at in range(len(grades))]
    assert total.difference == accuracy_difference([*ours["long"], *ours["short"]], theirs)
    assert (total.accuracy.value, total.baseline_accuracy.value) == (36 / 59, 14 / 59)


@pytest.mark.parametrize(
    ("again", "n"),
    [
        ({"question": "Add 1,000 and 2.5. What is it?"}, 1),
        ({"question": "add 1000 and 2.5 what is it ?"}, 1),
        ({"question": "Add 1,000 and 25. What is it?"}, 2),
        ({"question": "Add 1,000 and -2.5. What is it?"}, 2),
        ({"question": "Add 1,000 and 2.5. What is it?", "choices": ["1", "2"]}, 2),
    ],
)
def test_a_question_that_tasks_share_counts_in_the_first_alone(tmp_path, again, n):
    first = {"question": "Add 1,000 and 2.5. What is it?"}
    add(tmp_path, {"a": questions(0, 1, **first), "b": questions(1, 1, **first)})
    folder = add(tmp_path, {"a": questions(1, 1, **again), "b": questions(0, 1, **again)}, task="other")
    [total] = totals_over_tasks(read_results(folder))
    assert (total.difference.n, total.difference.gained, total.accuracy.value) == (n, 1, 1 / n)


APART = {
    "another kind of answer": (questions(2, 5), {"kind": "choice"}),
    "another seed": (questions(2, 5), {"seed": 1}),
    "another model": (questions(2, 5), {"model": "org/other"}),
    "no labels": (unlabelled(5), {}),
}


@pytest.mark.parametrize(("rows", "cell"), APART.values(), ids=APART)
def test_what_is_not_pooled(tmp_path, rows, cell):
    add(tmp_path, {"a": questions(1, 5), "b": questions(3, 5)})
    assert totals_over_tasks(read_results(add(tmp_path, {"a": rows, "b": rows}, task="other", **cell))) == []


def test_correlations_are_not_pooled(tmp_path):
    for task in ("pairs", "more pairs"):
        folder = add(tmp_path, {"a": pairs(9, 1), "b": pairs(9, 2)}, task=task)
    assert totals_over_tasks(read_results(folder)) == []
