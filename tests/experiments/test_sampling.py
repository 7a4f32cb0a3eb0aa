import pytest

import cotkit
from cotkit.data import Task
from cotkit.experiments.sampling import pool_examples, scored_positions
from tests.questions import questions

TASK = cotkit.load_task(questions(20))


def texts(examples):
    return {example.question for example in examples}


def scored(task, limit, seed=0):
    return texts(task.examples[at] for at in scored_positions(task, limit, seed))


def test_the_sample_follows_the_seed_and_not_the_files_order():
    assert scored(TASK, 5) == scored(cotkit.load_task(questions(20)[::-1]), 5) != scored(TASK, 5, seed=1)
    assert scored(TASK, 5) < scored(TASK, 9) < scored(TASK, None) == scored(TASK, 99)


def test_a_seed_draws_the_rows_that_it_drew_in_earlier_releases():
    rows = [{"question": f"Ann has {n},000 pens. Bo has 2.5 times as many. How many?"} for n in range(1, 21)]
    assert scored_positions(cotkit.load_task(rows), 5, seed=0) == [1, 8, 10, 11, 15]


# The limit, the pool's size and options; then how many it has, and how many of them are scored.
POOLS = {
    "enough other rows": (5, 10, {}, 10, 0),
    "topped up": (15, 10, {}, 10, 5),
    "no limit": (None, 10, {}, 10, 10),
    "fewer rows than asked for": (5, 99, {}, 20, 5),
    "never topped up": (15, 10, {"top_up": False}, 5, 0),
    "the paper's: every scored question": (15, 10, {"paper": True}, 15, 15),
    "the paper's, made up to size": (3, 10, {"paper": True}, 10, 3),
}


@pytest.mark.parametrize(("limit", "size", "options", "count", "also_scored"), POOLS.values(), ids=POOLS)
def test_pools(limit, size, options, count, also_scored):
    pool = texts(pool_examples(TASK, scored_positions(TASK, limit, 0), size, 0, **options))
    assert (len(pool), len(pool & scored(TASK, limit))) == (count, also_scored)


def test_the_train_split_comes_first_less_repeats_of_scored_questions():
    train = cotkit.load_task([question.upper() for question in questions(25)]).examples
    task = Task("split", TASK.signature, TASK.examples, train)
    assert texts(pool_examples(task, range(20), 5, 0)) == texts(train[20:])
