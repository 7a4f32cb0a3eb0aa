"""Keep track of which weights answer, so that the replies of two are never mixed.

One process's dealings with a model: a reply comes from the cache, or is asked for, checked and kept.
"""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from dspy.lm15 import Request, Response

from cotkit.errors import ChangedModelError, OutageError
from cotkit.files import cache_dir
from cotkit.models.backend import Backend, Source
from cotkit.models.cache import ReplyCache, worth_keeping
from cotkit.models.client import Client
from cotkit.models.cost import Cost, charge
from cotkit.models.identity import PLAIN_PROBES, PROBES, Identity, differences, probe
from cotkit.models.relay import Show
from cotkit.models.request_options import prepared

_FIRST_RETRIES = 2


class IdentityMonitor:
    """Learns the weights' identity when it is first needed, and files their replies under it."""

    def __init__(self, requester: Client, source: Source) -> None:
        self._requester = requester
        self._source = source
        self.cache = ReplyCache(cache_dir(), f"{source.url} {source.weights}")
        self._known: Identity | None = None
        self._number: int | None = None  # Theirs in the cache.
        self._change = ""
        self._verified_at = -math.inf  # When the last good check began.
        self._outage: tuple[float, str] | None = None
        self._lock = threading.Lock()

    def identity(self, retries: int, *, cached: bool, concurrency: int = 1) -> Identity:
        def is_learnt() -> bool:
            return self._known is not None and (self._number is not None or not cached)

        def learn() -> None:
            if is_learnt():
                return
            if (seen := self._known) is None:
                began = time.monotonic()
                seen = self._observe(self.cache.last_identity() if cached else {}, retries, concurrency)
                self._verified_at = began
            if cached:
                # The probe may have stopped early, and the record has all of its replies.
                self._number, recorded = self.cache.enter(seen)
                seen = seen | {"probes": recorded["probes"]}
            self._known = seen

        if not is_learnt():
            self._in_turn(learn)
        assert self._known is not None
        return self._known

    def verify(self, retries: int, *, cached: bool) -> None:
        if self._known is None:
            self.identity(retries, cached=cached)
        else:
            self._in_turn(lambda: self._compare(retries))

    def vouch(self, retries: int) -> None:
        """Verify, if the server could have been replaced since the last time."""
        arrived = time.monotonic()

        def compare_once() -> None:
            if self._verified_at < arrived:
                self._compare(retries)

        if self._change or (self._known and self._requester.interrupted_since(self._verified_at)):
            self._in_turn(compare_once)

    def recall(self, key: str, retries: int) -> Response | None:
        """Return the reply that the present weights gave, if it is kept and they can be told."""
        try:
            # The request itself may fare better than the probe, and must not wait long for it.
            self.identity(0 if self._outage else min(retries, _FIRST_RETRIES), cached=True)
        except OutageError:
            return None
        return None if self._number is None else self.cache.get(key, self._number)

    def keep(self, key: str, response: Response) -> None:
        if self._number is not None:
            self.cache.put(key, self._number, response)
            if self._change:  # Another thread has just noticed it.
                self.cache.forget_unverified()

    def _in_turn(self, action: Callable[[], None]) -> None:
        """One thread probes at a time, and those that wait for it share its failure."""
        arrived = time.monotonic()
        with self._lock:
            if self._change:
                raise ChangedModelError(self._change)
            if self._outage and self._outage[0] > arrived:
                raise OutageError(self._outage[1])
            try:
                action()
            except OutageError as outage:
                self._outage = time.monotonic(), str(outage)
                raise

    def _compare(self, retries: int) -> None:
        assert self._known is not None
        began = time.monotonic()
        if found := differences(self._known, self._observe(self._known, retries)):
            self._change = (
                f"{self._source.name} is no longer the same model: {'; '.join(found)}. "
                "Serve the earlier one again, or start afresh with the new one."
            )
            if self._number is not None:
                self.cache.forget_unverified()
            raise ChangedModelError(self._change)
        if self._number is not None:
            self.cache.mark_verified(self._number)
        self._verified_at = began

    def _observe(self, expected: Identity, retries: int, concurrency: int = 1) -> Identity:
        facts = self._requester.describe(retries)
        if not self._source.url:  # The files say it all.
            return facts | {"probes": {}}
        if template := self._requester.dated_template(retries):
            facts |= {"template": template}
        replies = {} if differences(expected, facts) else expected.get("probes", {})
        ask = partial(self._requester.probe, retries=retries)
        found = probe(ask, PLAIN_PROBES, replies, concurrency) if template else {}
        return facts | {"probes": found or probe(ask, PROBES, replies, concurrency)}


_MAX_ASYNC_REQUESTS = 256


@dataclass
class LMCall:
    """One call of an LM. With n > 1, DSPy sends the same request n times within it."""

    cached: bool
    rollout: Any
    retries: int
    scored: bool
    replies: list[Response] = field(default_factory=list)


class Session:
    def __init__(self, backend: Backend, source: Source, most_logprobs: int | None) -> None:
        self.backend = backend
        self.source = source
        self.requester = Client(backend, source, most_logprobs)
        self.watch = IdentityMonitor(self.requester, source)
        # asyncio's own pool has only a few threads, which would starve a batching engine.
        self.threads = ThreadPoolExecutor(_MAX_ASYNC_REQUESTS)

    def answer(self, request: Request, call: LMCall, show: Show | None = None) -> Response:
        request = prepared(request, self.source, call.rollout)
        # Every sample of a greedy request is the same reply. So is a scored one, which has the same key.
        sample = None if request.config.temperature == 0 else (call.rollout, len(call.replies))
        key = self.watch.cache.key(request, sample) if call.cached else None
        stored = self.watch.recall(key, call.retries) if key else None
        response = stored or self.requester.ask(request, call.retries, scored=call.scored, show=show)
        self.watch.vouch(call.retries)
        if key and not stored and worth_keeping(request, response):
            self.watch.keep(key, response)
        usage = response.usage
        charge(Cost(1, int(bool(stored)), usage.input_tokens or 0, usage.output_tokens or 0))
        call.replies.append(self.requester.with_thought_marked(request, response, call.retries))
        return call.replies[-1]
