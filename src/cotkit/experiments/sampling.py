"""Choose the rows to score, and the questions of the pool."""

from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b
from itertools import chain
from typing import Any

import dspy

from cotkit.answers import as_json
from cotkit.data import Task
from cotkit.selectors.traces import question_key


def scored_positions(task: Task, limit: int | None, seed: int) -> Sequence[int]:
    """Return the rows to score, in the task's order. They depend on the seed and the limit alone."""
    if limit is None or limit >= len(task.examples):
        return range(len(task.examples))
    return sorted(_shuffled(task.examples, seed)[:limit])


def pool_examples(
    task: Task, scored: Sequence[int], size: int, seed: int, *, paper: bool = False, top_up: bool = True
) -> list[dspy.Example]:
    """Return the pool: from the train split, else from the other rows, and at last from the scored ones.

    By the `paper`'s protocol it is every scored question, and others only to make up `size`.
    """
    taken = set(scored)
    order = _shuffled(task.examples, seed)
    own = {
        example_key(task.examples[position]): task.examples[position]
        for position in order
        if position in taken
    }
    train = (task.train[position] for position in _shuffled(task.train, seed))
    rest = (task.examples[position] for position in order)
    pool = dict(own) if paper else {}
    others = (example for example in chain(train, rest) if example_key(example) not in own)
    for example in chain(others, own.values() if top_up else ()):
        if len(pool) >= size:
            break
        pool.setdefault(example_key(example), example)
    return list(pool.values())


def labelled_pool(task: Task, scored: Sequence[int], size: int, seed: int) -> list[dspy.Example]:
    """Return a pool whose labels will be seen: no scored row, and the labelled ones before the rest."""
    others = pool_examples(task, scored, len(task.train) + len(task.examples), seed, top_up=False)
    return sorted(others, key=lambda example: not golds_of(example, task))[:size]


def golds_of(example: dspy.Example, task: Task) -> dict[str, Any]:
    return {name: example[name] for name in task.outputs if name in example}


def example_key(example: dspy.Example) -> str:
    return question_key("\n".join(str(as_json(value)) for value in example.inputs().values()))


def _shuffled(examples: Sequence[dspy.Example], seed: int) -> list[int]:
    """Order rows by a hash of their text, so that sorting the file does not change the sample."""
    seen: Counter[str] = Counter()
    lots = []
    for key in map(example_key, examples):
        seen[key] += 1
        lots.append(blake2b(ascii((seed, key, seen[key])).encode(), digest_size=8).digest())
    return sorted(range(len(examples)), key=lots.__getitem__)
