"""Leave no idle OpenMP helper behind.

Each thread that runs torch or scikit-learn in parallel keeps helpers of its own. While GNU OpenMP has more
threads than cores, even idle ones, it sleeps between operations, which can halve the embedded model's speed.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

_OMP_PAUSE_SOFT = 1


@contextmanager
def releasing_openmp_threads() -> Iterator[None]:
    """Dismiss this thread's helpers after a block, or after each call of the function that it decorates."""
    try:
        yield
    finally:
        for pause in _pauses():
            pause(_OMP_PAUSE_SOFT)


@cache
def _pauses() -> list[Callable[[int], int]]:
    import torch  # noqa: F401  Its OpenMP, which scikit-learn then shares, must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    runtimes = [each.dynlib for each in ThreadpoolController().select(prefix="libgomp").lib_controllers]
    return [each.omp_pause_resource_all for each in runtimes if hasattr(each, "omp_pause_resource_all")]
