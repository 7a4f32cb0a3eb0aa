"""What `run_rows` does for every caller, and when failures end a run of scored rows."""

import threading
from contextlib import nullcontext

import pytest

from cotkit.errors import InputError, ModelError, OutageError
from cotkit.execution.rows import StopAfterFailures, run_rows

# Each row's fate (x fails, o meets an outage), those asked before, and the rows kept at a limit of 2.
RUNS = {
    "two in a row": (".xx.", (), 3),
    "an outage counts as a failure": ("ox..", (), 2),
    "a success starts the count again": ("x.x.", (), 4),
    "a retry that fails does not count": ("xxx.", (1, 2), 4),
    "nor does it start the count again": ("xxx.", (1,), 3),
}


@pytest.mark.parametrize(("fates", "asked_before", "count"), RUNS.values(), ids=RUNS)
def test_failures_in_a_row_stop_the_run_once_they_are_kept(fates, asked_before, count):
    def work(position):
        if fates[position] != ".":
            raise {"x": KeyError, "o": OutageError}[fates[position]](position)

    kept = []
    stopped = pytest.raises(ModelError, match=f"2 rows failed in a row. The last: KeyError: {count - 1} Mend")
    with stopped if count < len(fates) else nullcontext():
        run_rows(work, range(4), kept.append, concurrency=1, policy=StopAfterFailures(2, asked_before))
    assert [each.error is None for each in kept] == [fate == "." for fate in fates[:count]]


def test_an_error_that_every_row_would_meet_is_raised():
    def work(position):
        raise InputError("No such field.")

    with pytest.raises(InputError, match="No such field"):
        run_rows(work, range(3), pytest.fail, concurrency=2, policy=StopAfterFailures(9))


def test_rows_that_go_alone_are_worked_on_first_and_in_the_callers_thread():
    kept = []
    policy = StopAfterFailures(1)
    run_rows(lambda _: threading.get_ident(), range(4), kept.append, concurrency=2, policy=policy, alone=2)
    assert [each.outcome == threading.get_ident() for each in kept] == [True, True, False, False]
    assert [each.position for each in kept[:2]] == [0, 1]
