"""Score a task's pairs many at a time, with a scorer that needs no language model."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from cotkit.data import Task

_FIRST_BATCH = 64
_SECONDS_A_BATCH = 5  # Batches grow until one takes this long, which is what a kill then loses.


def batched_scores(scorer: Any, task: Task, positions: Iterable[int]) -> Iterator[tuple[int, float | None]]:
    """Yield each position with its score, or with None if its batch gave it none."""
    pairs = {position: tuple(task.examples[position].inputs().values()) for position in positions}
    # An encoder pads each text to the longest beside it.
    waiting = iter(sorted(pairs, key=lambda position: len(str(pairs[position]))))
    size = _FIRST_BATCH
    while batch := list(islice(waiting, size)):
        began, scores = time.monotonic(), [math.nan] * len(batch)
        with suppress(Exception):  # A user's scorer can fail in any way, on one pair alone.
            scores = scorer.scores([pairs[position] for position in batch])
        size *= 2 if time.monotonic() - began < _SECONDS_A_BATCH else 1
        for position, score in zip(batch, scores, strict=True):
            yield position, None if score is None or math.isnan(score) else score
