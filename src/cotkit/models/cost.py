"""Count the requests and tokens that a piece of work takes."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import dspy

_lock = threading.Lock()


@dataclass
class Cost:
    """What some replies took. Cached replies count in full, so that a rerun reports the same figures.

    The probes and other questions that cotkit asks about a server do not count.
    """

    requests: int = 0
    cached_requests: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    seconds: float = 0.0

    def add(self, other: "Cost") -> None:
        for name, amount in vars(other).items():
            setattr(self, name, getattr(self, name) + amount)


@contextmanager
def metered() -> Iterator[Cost]:
    """Collect the cost of every request made inside the block to a model from `connect`."""
    cost = Cost()
    # DSPy's context, unlike a plain context variable, follows its own worker threads.
    with dspy.context(cotkit_meters=(*dspy.settings.get("cotkit_meters", ()), cost)):
        yield cost


def charge(cost: Cost) -> None:
    with _lock:
        for meter in dspy.settings.get("cotkit_meters", ()):
            meter.add(cost)
