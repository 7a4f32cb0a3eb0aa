"""Spare the command line Python's searches for garbage. The library leaves its host's collector alone.

The imports make a million objects that live to the end. Searching them, as they come and again at exit, would
take a quarter of a short run, and cotkit's own work leaves next to nothing to find.
"""

import atexit
import gc
from contextlib import ExitStack

_undo = ExitStack()


def collect_rarely() -> None:
    _undo.callback(gc.set_threshold, *gc.get_threshold())
    _undo.callback(atexit.unregister, gc.freeze)
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)


def collect_as_usual() -> None:
    """Undo that for a user's code, which may leave large cycles, or a file for the exit to close."""
    _undo.close()
