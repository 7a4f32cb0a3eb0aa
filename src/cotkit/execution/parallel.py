"""Run one function on many items, a bounded number at a time."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextvars import copy_context
from itertools import islice
from queue import SimpleQueue
from typing import Any, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

DEFAULT_CONCURRENCY = 64
_STOP: Any = object()


def as_completed(
    work: Callable[[Item], Outcome], items: Iterable[Item], concurrency: int = DEFAULT_CONCURRENCY
) -> Iterator[Outcome]:
    """Yield `work(item)` for each item as it finishes, under the caller's DSPy context.

    The first exception is raised here. The workers are daemons, unlike an executor's, so that
    Ctrl-C ends the process without waiting for the replies in flight.

    >>> sorted(as_completed(abs, [-2, 1, -3], concurrency=2))
    [1, 2, 3]
    """
    waiting: SimpleQueue[Item] = SimpleQueue()
    finished: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()

    def serve() -> None:
        while (item := waiting.get()) is not _STOP:
            try:
                finished.put((work(item), None))
            except BaseException as error:
                finished.put((None, error))

    remaining = iter(items)
    workers = 0
    try:
        for item in islice(remaining, concurrency):
            waiting.put(item)
            threading.Thread(target=copy_context().run, args=(serve,), daemon=True).start()
            workers += 1
        in_flight = workers
        while in_flight:
            outcome, error = finished.get()
            if error:
                raise error
            following = next(remaining, _STOP)
            if following is _STOP:
                in_flight -= 1
            else:
                waiting.put(following)
            yield outcome
    finally:
        for _ in range(workers):
            waiting.put(_STOP)


def parallel_map(
    work: Callable[[Item], Outcome], items: Iterable[Item], concurrency: int = DEFAULT_CONCURRENCY
) -> list[Outcome]:
    """Return `work(item)` for each item, in the order of the items."""
    numbered = dict(as_completed(lambda pair: (pair[0], work(pair[1])), enumerate(items), concurrency))
    return [numbered[position] for position in range(len(numbered))]
