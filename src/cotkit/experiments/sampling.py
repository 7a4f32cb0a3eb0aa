"""Choose the rows to score, and the questions of the pool."""

from collections.abc import Iterable, Sequence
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
    return sorted(_shuffled(_keys(task.examples, task), seed)[:limit])


def pool_examples(
    task: Task, scored: Sequence[int], size: int, seed: int, *, paper: bool = False, top_up: bool = True
) -> list[dspy.Example]:
    """Return the pool: from the train split, else from the other rows, and at last from the scored ones.

    By the `paper`'s protocol it is every scored question, and others only to make up `size`.
    """
    keys, train_keys = _keys(task.examples, task), _keys(task.train, task)
    taken, order = set(scored), _shuffled(keys, seed)
    own = {keys[at]: task.examples[at] for at in order if at in taken}
    train = ((train_keys[at], task.train[at]) for at in _shuffled(train_keys, seed))
    rest = ((keys[at], task.examples[at]) for at in order if at not in taken)
    pool = dict(own) if paper else {}
    others = ((key, example) for key, example in chain(train, rest) if key not in own)
    for key, example in chain(others, own.items() if top_up else ()):
        if len(pool) >= size:
            break
        pool.setdefault(key, example)
    return list(pool.values())


def labelled_pool(task: Task, scored: Sequence[int], size: int, seed: int) -> list[dspy.Example]:
    """Return a pool whose labels will be seen: no scored row, and the labelled ones before the rest."""
    others = pool_examples(task, scored, len(task.train) + len(task.examples), seed, top_up=False)
    return sorted(others, key=lambda example: not golds_of(example, task))[:size]


def golds_of(example: dspy.Example, task: Task) -> dict[str, Any]:
    return {name: example[name] for name in task.outputs if name in example}


def example_key(example: dspy.Example) -> str:
    return _key(example.inputs().values())


def _keys(examples: Iterable[dspy.Example], task: Task) -> list[str]:
    """Return the `example_key` of each, without the copy that `inputs` makes."""
    inputs = task.signature.input_fields
    return [_key([value for name, value in each.items() if name in inputs]) for each in examples]


def _key(inputs: Iterable[Any]) -> str:
    return question_key("\n".join([str(as_json(value)) for value in inputs]))


def _shuffled(keys: Iterable[str], seed: int) -> list[int]:
    """Order rows by a hash of their text, so that sorting the file does not change the sample."""
    seen: dict[str, int] = {}
    lots = []
    for key in keys:
        seen[key] = copies = seen.get(key, 0) + 1
        lots.append(blake2b(ascii((seed, key, copies)).encode(), digest_size=8).digest())
    return sorted(range(len(lots)), key=lots.__getitem__)
