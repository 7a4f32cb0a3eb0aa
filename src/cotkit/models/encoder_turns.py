"""Let the encoders run one at a time, and leave nothing behind that would slow the language model."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from cotkit.models.openmp import leaving_no_helpers

# Tokenizers are not safe to share between threads, nor are two models safe to load at once.
_lock = threading.Lock()


@contextmanager
def encoder_turn() -> Iterator[None]:
    with _lock, leaving_no_helpers():
        yield
