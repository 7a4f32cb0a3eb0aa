"""The DSPy LM that `connect` returns: the same to programs whichever engine is behind it."""

import asyncio
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import Any, Self

import dspy
from dspy.clients.requests import build_request
from dspy.lm15 import Request, Response
from dspy.utils.exceptions import LMError

from cotkit.errors import Error, InputError, OutageError
from cotkit.models.backend import Engine, Source
from cotkit.models.cache import worth_keeping
from cotkit.models.cost import Cost, charge
from cotkit.models.identity import Identity
from cotkit.models.request_options import options_of, prepared, with_all_sampling
from cotkit.models.requester import Requester
from cotkit.models.watch import Watch

_MAX_ASYNC_REQUESTS = 256


@dataclass
class _Call:
    cached: bool
    rollout: Any
    retries: int
    replies: int = 0  # With n > 1, DSPy sends the same request n times within one call.


# DSPy does not tell an engine whether to cache, or which sample it asks for.
_call: ContextVar[_Call] = ContextVar("call")


class LM(dspy.LM):
    """A `dspy.LM` that knows its weights, has its own reply cache, and fails with cotkit's errors."""

    def __init__(
        self, backend: Engine, source: Source, *, most_logprobs: int | None = None, **options: Any
    ) -> None:
        self.backend = backend
        self.source = source
        self._requester = Requester(backend, source, most_logprobs)
        self._watch = Watch(self._requester, source)
        engine = _CachingEngine(source, self._requester, self._watch)
        name = f"{'vllm' if source.url else 'embedded'}:{source.name}"
        super().__init__(name, model_type="chat", engine=engine, async_engine=_AsyncEngine(engine), **options)
        self._sampling()  # A bad option is refused before any request.

    def __call__(
        self, prompt: Any = None, *, cache: bool | None = None, rollout_id: Any = None, **options: Any
    ) -> Any:
        with self._calling(cache, rollout_id):
            return super().__call__(prompt, cache=False, **options)

    async def acall(
        self, prompt: Any = None, *, cache: bool | None = None, rollout_id: Any = None, **options: Any
    ) -> Any:
        with self._calling(cache, rollout_id):
            return await super().acall(prompt, cache=False, **options)

    @property
    def outages(self) -> int:
        """How many calls of this LM and its copies have ended in `OutageError`, whoever caught it."""
        return self.engine.outages

    def identity(self, concurrency: int = 1) -> Identity:
        """Return, as JSON, what makes this model's replies. Compare two with `differences`.

        The first time, a server is probed with up to `concurrency` requests at once.
        """
        weights = self._watch.identity(self.num_retries, cached=self.cache, concurrency=concurrency)
        return weights | {"sampling": self._sampling()}

    def verify(self) -> None:
        """Raise `ChangedModelError` if other weights now answer, or `OutageError` if that cannot be told.

        After a change, the replies cached since the last check are forgotten, and every call fails.
        """
        self._watch.verify(self.num_retries, cached=self.cache)

    def count_tokens(self, request: Request) -> int | None:
        """Return the length of the request's prompt, or None if the server cannot count."""
        return self._requester.count_tokens(prepared(request, self.source), self.num_retries)

    def __deepcopy__(self, memo: Any) -> Self:
        return self.copy()  # Copies of a program share the weights and the connections.

    def dump_state(self) -> None:
        """Programs are saved without their model, so that no address or key is stored."""

    def _sampling(self) -> dict[str, Any]:
        try:
            request = build_request(self, "Hello.")
        except (LMError, TypeError, ValueError) as error:
            raise InputError(f"Cannot use the model's options: {error}.") from None
        sent = options_of(with_all_sampling(prepared(request, self.source), self.source))
        return json.loads(json.dumps(sent, default=str))

    @contextmanager
    def _calling(self, cache: bool | None, rollout_id: Any) -> Iterator[None]:
        rollout = self.kwargs.get("rollout_id") if rollout_id is None else rollout_id
        token = _call.set(_Call(self.cache if cache is None else cache, rollout, self.num_retries))
        try:
            yield
        except LMError as error:
            if isinstance(error.__cause__, OutageError):
                self.engine.outages += 1
            if isinstance(error.__cause__, Error):
                raise error.__cause__ from None
            raise
        finally:
            _call.reset(token)


@dataclass
class _CachingEngine:
    source: Source
    requester: Requester
    watch: Watch
    outages: int = 0

    def complete(self, request: Request) -> Response:
        call = _call.get()
        request = prepared(request, self.source, call.rollout)
        # Every sample of a greedy request is the same reply.
        sample = None if request.config.temperature == 0 else (call.rollout, call.replies)
        key = self.watch.cache.key(request, sample) if call.cached else None
        stored = self.watch.recall(key, call.retries) if key else None
        response = stored or self.requester.ask(request, call.retries)
        self.watch.vouch(call.retries)
        if key and not stored and worth_keeping(request, response):
            self.watch.keep(key, response)
        call.replies += 1
        usage = response.usage
        charge(Cost(1, int(bool(stored)), usage.input_tokens or 0, usage.output_tokens or 0))
        return self.requester.with_thought_marked(request, response, call.retries)


class _AsyncEngine:
    def __init__(self, engine: _CachingEngine) -> None:
        self._engine = engine
        # asyncio's own pool has only a few threads, which would starve a batching engine.
        self._threads = ThreadPoolExecutor(_MAX_ASYNC_REQUESTS)

    async def complete(self, request: Request) -> Response:
        return await asyncio.wrap_future(
            self._threads.submit(copy_context().run, self._engine.complete, request)
        )
