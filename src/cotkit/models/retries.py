"""What follows a failed request: another try, and doubt whether the server is still the same."""

import logging
import math
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from cotkit.errors import ModelError, OutageError, RequestError

MAX_WAIT_SECONDS = 30
_QUIET_SECONDS = 10  # An outage fails every request in flight, and one line can speak for them all.
_RESTART_SECONDS = 30  # A server left alone this long may have been restarted unseen.
_PASSING_SECONDS = 3  # So may one that was left this long after a refusal.

T = TypeVar("T")
_log = logging.getLogger("cotkit")


class TransientError(OutageError):
    """One try failed. `retry_after` is how many seconds the server asks to be left alone."""

    def __init__(self, cause: str, retry_after: float | None = None) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class BusyError(TransientError):
    """The server, or a proxy before it, turned one try away with 429 or 503."""


class RetryPolicy:
    """Retries for one server. DSPy's own would wait as long as `Retry-After` says, and in silence."""

    def __init__(self, server: str) -> None:
        self._server = server
        self._quiet_until = -math.inf

    def call(self, action: Callable[[], T], retries: int) -> T:
        """Return what `action` gives, or raise `OutageError` once `retries` are spent.

        The waits double from one second, or follow `Retry-After`, up to `MAX_WAIT_SECONDS`.
        """
        for retry in range(retries):
            try:
                return action()
            except TransientError as failure:
                self._wait(failure, backoff=2**retry)
        try:
            return action()
        except TransientError as failure:
            times = f"{retries + 1} times" if retries else "once"
            raise OutageError(f"{self._server} failed {times} ({failure}).") from None

    def _wait(self, failure: TransientError, backoff: int) -> None:
        seconds = min(backoff if failure.retry_after is None else failure.retry_after, MAX_WAIT_SECONDS)
        if (now := time.monotonic()) + seconds >= self._quiet_until:
            self._quiet_until = now + seconds + _QUIET_SECONDS
            _log.warning("%s failed (%s). Waiting %.0f s to retry.", self._server, failure, seconds)
        time.sleep(seconds)


class Interruptions:
    """Tells when a server could have been replaced, so that its weights are checked.

    That is after any failure, and after a long silence. But a loaded server often turns one request away and
    answers the next, and a check for each would add to its load. So such refusals set off at most one check
    in `_RESTART_SECONDS`. The replies in between stay unverified until the next check, like any others.
    """

    def __init__(self) -> None:
        self._last_contact = math.inf  # It is infinite while a request is on its way.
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
        """Count a long silence as an interruption, and also a refusal that is now due for its check."""
        with self._lock:
            now, silent_since = time.monotonic(), self._last_contact
            if now - silent_since > (_PASSING_SECONDS if self._is_failing else _RESTART_SECONDS):
                self._last_interruption = max(self._last_interruption, silent_since)
            if self._last_refusal > self._last_interruption and now >= self._refusals_count_from:
                self._last_interruption = self._last_refusal
                self._refusals_count_from = now + _RESTART_SECONDS
