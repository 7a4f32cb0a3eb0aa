"""One process's use of a model: a reply comes from the cache or from the client, and of known weights."""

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
from cotkit.models.backend import Backend, OnChunk, Source
from cotkit.models.cache import ReplyCache, is_cacheable
from cotkit.models.client import Client
from cotkit.models.cost import Cost, charge
from cotkit.models.identity import PLAIN_PROBES, PROBES, Identity, differences, probe
from cotkit.models.request_options import prepared

_MAX_ASYNC_REQUESTS = 256
_FIRST_PROBE_RETRIES = 2


@dataclass
class LMCall:
    """One call of an LM. With n > 1, DSPy sends the same request n times within it."""

    cached: bool
    rollout: Any
    retries: int
    scored: bool
    replies: list[Response] = field(default_factory=list)


class Session:
    """All that an LM and its copies share within a process."""

    def __init__(self, backend: Backend, max_logprobs: int | None) -> None:
        source = backend.source
        self.backend = backend
        self.client = Client(backend, max_logprobs)
        self._cache = ReplyCache(cache_dir(), f"{source.url} {source.weights}")
        self.monitor = IdentityMonitor(self.client, source, self._cache)
        # asyncio's own pool has only a few threads, which would starve a batching engine.
        self.threads = ThreadPoolExecutor(_MAX_ASYNC_REQUESTS)

    def complete(self, request: Request, call: LMCall, on_chunk: OnChunk | None = None) -> Response:
        """Answer one request. Every request of a program takes this way."""
        request = prepared(request, self.backend.source, call.rollout)
        # Every sample of a greedy request is the same reply. So is a scored one, which has the same key.
        sample = None if request.config.temperature == 0 else (call.rollout, len(call.replies))
        key = self._cache.key(request, sample) if call.cached else None
        stored = self.monitor.cached_reply(key, call.retries) if key else None
        response = stored or self.client.ask(request, call.retries, scored=call.scored, on_chunk=on_chunk)
        self.monitor.verify_if_interrupted(call.retries)
        if key and not stored and is_cacheable(request, response):
            self.monitor.cache_reply(key, response)
        usage = response.usage
        charge(Cost(1, int(bool(stored)), usage.input_tokens or 0, usage.output_tokens or 0))
        call.replies.append(self.client.with_thought_marked(request, response, call.retries))
        return call.replies[-1]


class IdentityMonitor:
    """Keeps track of which weights answer, so that the replies of two are never mixed.

    It learns their identity when that is first needed, and files their replies in the cache under it.
    """

    def __init__(self, client: Client, source: Source, cache: ReplyCache) -> None:
        self._client = client
        self._source = source
        self._cache = cache
        self._identity: Identity | None = None
        self._weights_id: int | None = None  # Theirs in the cache.
        self._change = ""  # Once other weights answer, the message that every call fails with.
        self._verified_at = -math.inf  # When the last good check began.
        self._outage: tuple[float, str] | None = None  # When a probe last failed, and why.
        self._lock = threading.Lock()

    def identity(self, retries: int, *, cached: bool, concurrency: int = 1) -> Identity:
        def is_known() -> bool:
            return self._identity is not None and (self._weights_id is not None or not cached)

        def learn() -> None:
            if is_known():
                return
            if (seen := self._identity) is None:
                began = time.monotonic()
                seen = self._observe(self._cache.last_identity() if cached else {}, retries, concurrency)
                self._verified_at = began
            if cached:
                # The probe may have stopped early, and the record has all of its replies.
                self._weights_id, recorded = self._cache.register(seen)
                seen = seen | {"probes": recorded["probes"]}
            self._identity = seen

        if not is_known():
            self._exclusively(learn)
        assert self._identity is not None
        return self._identity

    def verify(self, retries: int, *, cached: bool) -> None:
        if self._identity is None:
            self.identity(retries, cached=cached)
        else:
            self._exclusively(lambda: self._compare(retries))

    def verify_if_interrupted(self, retries: int) -> None:
        """Verify, if the server could have been replaced since the last time."""
        arrived = time.monotonic()

        def is_in_doubt() -> bool:
            return self._verified_at < arrived and self._client.interruptions.any_since(self._verified_at)

        def compare_once() -> None:
            if is_in_doubt():  # The thread before may have seen to it.
                self._compare(retries)

        if self._change or (self._identity and is_in_doubt()):
            self._exclusively(compare_once)

    def cached_reply(self, key: str, retries: int) -> Response | None:
        """Return the reply that the present weights gave, if it is kept and they can be told."""
        try:
            # The request itself may fare better than the probe, and must not wait long for it.
            self.identity(0 if self._outage else min(retries, _FIRST_PROBE_RETRIES), cached=True)
        except OutageError:
            return None
        return None if self._weights_id is None else self._cache.get(key, self._weights_id)

    def cache_reply(self, key: str, response: Response) -> None:
        if self._weights_id is not None:
            self._cache.put(key, self._weights_id, response)
            if self._change:  # Another thread has just noticed it.
                self._cache.forget_unverified()

    def _exclusively(self, action: Callable[[], None]) -> None:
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
        assert self._identity is not None
        began = time.monotonic()
        if found := differences(self._identity, self._observe(self._identity, retries)):
            self._change = (
                f"{self._source.name} is no longer the same model: {'; '.join(found)}. "
                "Serve the earlier one again, or start afresh with the new one."
            )
            if self._weights_id is not None:
                self._cache.forget_unverified()
            raise ChangedModelError(self._change)
        if self._weights_id is not None:
            self._cache.mark_verified(self._weights_id)
        self._verified_at = began

    def _observe(self, expected: Identity, retries: int, concurrency: int = 1) -> Identity:
        facts = self._client.describe(retries)
        if not self._source.url:  # The files say it all.
            return facts | {"probes": {}}
        if template := self._client.dated_template(retries):
            facts |= {"template": template}
        replies = {} if differences(expected, facts) else expected.get("probes", {})
        ask = partial(self._client.probe, retries=retries)
        found = probe(ask, PLAIN_PROBES, replies, concurrency) if template else {}
        return facts | {"probes": found or probe(ask, PROBES, replies, concurrency)}
