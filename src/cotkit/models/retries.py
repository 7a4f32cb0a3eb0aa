"""Try again after a failure that may pass."""

import logging
import math
import time
from collections.abc import Callable
from typing import TypeVar

from cotkit.errors import OutageError

MAX_WAIT_SECONDS = 30
_QUIET_SECONDS = 10  # An outage fails every request in flight, and one line can speak for them all.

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
        """Return what `action` gives, or raise `OutageError` once `retries` are spent."""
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
