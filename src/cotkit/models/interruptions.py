"""Tell from how its requests fare when a server could have been replaced, so that its weights are checked.

That is after any failure, and after a long silence. But a loaded server often turns one request away and
answers the next, and a check for each would add to its load. Such a passing refusal counts at once if none
has lately, and otherwise after `_RESTART_SECONDS`. Until then the replies stay unverified, like any others
between two checks.
"""

import math
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from cotkit.errors import ModelError, RequestError
from cotkit.models.retries import BusyError

_RESTART_SECONDS = 30  # A server left alone this long may have been restarted unseen.
_PASSING_SECONDS = 3  # So may one that was left this long after a refusal.

T = TypeVar("T")


class Interruptions:
    def __init__(self) -> None:
        self._last_contact = math.inf  # Never past, while a request is on its way.
        self._is_failing = False  # No reply has come since the last failure.
        self._last_interruption = -math.inf
        self._last_refusal = -math.inf
        self._refusals_count_from = -math.inf
        self._lock = threading.Lock()

    def watch(self, request: Callable[[], T]) -> T:
        """Make one try at a request, and note how it ends."""
        self._catch_up()
        self._last_contact = math.inf
        try:
            reply = request()
        except (ModelError, RequestError) as failure:
            with self._lock:
                if isinstance(failure, BusyError) and not self._is_failing:
                    self._last_refusal = time.monotonic()
                else:
                    self._last_interruption = time.monotonic()
                self._is_failing = True
            raise
        finally:
            self._last_contact = time.monotonic()
        self._is_failing = False
        return reply

    def any_since(self, moment: float) -> bool:
        self._catch_up()
        return self._last_interruption >= moment

    def _catch_up(self) -> None:
        """Count what only time makes an interruption."""
        with self._lock:
            now, silent_since = time.monotonic(), self._last_contact
            if now - silent_since > (_PASSING_SECONDS if self._is_failing else _RESTART_SECONDS):
                self._last_interruption = max(self._last_interruption, silent_since)
            if self._last_refusal > self._last_interruption and now >= self._refusals_count_from:
                self._last_interruption = self._last_refusal
                self._refusals_count_from = now + _RESTART_SECONDS
