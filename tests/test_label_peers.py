"""benchmarks/label_peers.py skews a task as it says, and takes the mean over tasks."""

from benchmarks.label_peers import Duel, skew, table
from cotkit.data import load_task


def test_a_skewed_task_has_a_pool_of_other_rows_with_the_same_share():
    rows = [{"text": f"Row {at}", "label": "aabc"[at % 4]} for at in range(204)]
    task = skew(load_task(rows, choices=["a", "b", "c"]), 40)
    shares = [(sum(row.answer == "a" for row in split), len(split)) for split in (task.examples, task.train)]
    assert shares == [(34, 40), (68, 80)]
    assert len({row.question for row in task.examples + task.train}) == 120


def test_the_last_row_pairs_all_the_tasks():
    duels = [Duel("one", [True] * 4, [False] * 4), Duel("two", [True, False] * 2, [True] * 4)]
    assert [row[4].split()[0] for row in list(table(duels))[2:]] == ["+100.0", "-50.0", "+25.0"]
