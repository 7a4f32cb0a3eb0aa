"""Let the encoders run one at a time, and leave nothing behind that would slow the language model."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

# Tokenizers are not safe to share between threads, nor are two models safe to load at once.
_lock = threading.Lock()
_OMP_PAUSE_SOFT = 1


@contextmanager
def encoder_turn() -> Iterator[None]:
    """Hold the encoders, and afterwards dismiss the helpers that OpenMP gave this thread.

    While GNU OpenMP has more threads than cores, even idle ones, it sleeps between operations.
    That halves the embedded model's speed.
    """
    with _lock:
        try:
            yield
        finally:
            for pause in _pauses():
                pause(_OMP_PAUSE_SOFT)


@cache
def _pauses() -> list[Callable[[int], int]]:
    import torch  # noqa: F401  Its OpenMP must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    runtimes = [each.dynlib for each in ThreadpoolController().select(prefix="libgomp").lib_controllers]
    return [each.omp_pause_resource_all for each in runtimes if hasattr(each, "omp_pause_resource_all")]
