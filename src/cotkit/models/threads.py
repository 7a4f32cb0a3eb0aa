"""Share the CPU's cores with other processes, and among cotkit's own models.

OpenMP's threads spin while they wait for each other. When one of them has to share its core, all the work
takes several times as long, so a team gets only the cores that other processes leave free. Limits hold for
the calling thread alone, and a program that has set its own threading keeps it.
"""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any, NamedTuple, TypeVar

import psutil

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_USERS_SETTINGS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OMP_WAIT_POLICY", "OMP_DYNAMIC", "GOMP_SPINCOUNT")
_SECONDS_A_SAMPLE = 0.25  # The system counts in hundredths.
_BUSY_SHARE = 0.4  # Of a core's time. A process that competes with two of our threads still gets more.
_OMP_PAUSE_SOFT = 1


class _Sample(NamedTuple):
    taken: float
    others: float  # CPU seconds that other processes have had. Those of low priority give way to us.
    busy_cores: int = 0  # Since the sample before.


def _sample() -> _Sample:
    ours = _our_cores()
    cores = (each for number, each in enumerate(psutil.cpu_times(percpu=True)) if number in ours)
    return _Sample(time.monotonic(), sum(each.user + each.system for each in cores) - time.process_time())


def _our_cores() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


_latest = _sample()


def busy_cores() -> int:
    """Return how many of this process's cores other processes have lately kept busy."""
    global _latest
    before = _latest
    if time.monotonic() - before.taken > _SECONDS_A_SAMPLE:
        now = _sample()
        load = (now.others - before.others) / (now.taken - before.taken)
        _latest = now._replace(busy_cores=max(int(load + 1 - _BUSY_SHARE), 0))
    return _latest.busy_cores


def fewer_threads() -> int | None:
    """Return how many threads the free cores can run, or None where torch's own number is to stand."""
    free = max(len(_our_cores()) - busy_cores(), 1)
    return free if free < (_default_threads() or 0) else None


@contextmanager
def on_free_cores() -> Iterator[None]:
    """Run a block, or each call of the function that it decorates, on the cores that are free."""
    with _limited_to(fewer_threads()):
        yield


@contextmanager
def releasing_openmp_threads() -> Iterator[None]:
    """Dismiss this thread's helpers after a block, or after each call of the function that it decorates.

    While GNU OpenMP has more threads than cores, even idle ones, it sleeps between operations, which slows
    the embedded model.
    """
    try:
        yield
    finally:
        for pause in _pauses() if "torch" in sys.modules else ():  # With no torch, there is no such model.
            pause(_OMP_PAUSE_SOFT)


def map_on_cores(work: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """Give each of torch's threads whole items. None waits for another, so even a shared core helps."""
    threads = _default_threads() or 1
    if min(threads, len(items)) < 2:
        with on_free_cores():
            return list(map(work, items))
    team = max((fewer_threads() or threads) // len(items), 1)

    def in_own_team(item: Item) -> Outcome:
        with _limited_to(team):
            return work(item)

    with ThreadPoolExecutor(threads) as workers:
        return list(workers.map(in_own_team, items))


def _default_threads() -> int | None:
    """Return how many threads torch uses, unless the program has set its threading."""
    import torch

    # torch starts with as many threads within an operation as between them.
    usual = min(torch.get_num_interop_threads(), len(_our_cores()))
    is_set = torch.get_num_threads() != usual or any(name in os.environ for name in _USERS_SETTINGS)
    return None if is_set else usual


def _limited_to(threads: int | None) -> AbstractContextManager[object]:
    import torch

    torch.get_num_threads()  # torch sets a thread's team at its first call, which would undo the limit.
    return _openmp().limit(limits=threads) if threads else nullcontext()


@cache
def _pauses() -> list[Callable[[int], int]]:
    runtimes = [each.dynlib for each in _openmp().select(prefix="libgomp").lib_controllers]
    return [each.omp_pause_resource_all for each in runtimes if hasattr(each, "omp_pause_resource_all")]


@cache
def _openmp() -> Any:
    import torch  # noqa: F401  Its OpenMP, which scikit-learn then shares, must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")
