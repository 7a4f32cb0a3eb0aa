"""The DSPy LM that `connect` returns: the same to programs whichever engine is behind it."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import dspy
from dspy.lm15 import Request, Response
from dspy.utils.exceptions import LMError, is_retryable_lm_error

from cotkit.errors import Error, RequestError
from cotkit.models.cache import ReplyCache
from cotkit.models.cost import Cost, charge
from cotkit.paths import cache_dir

# DSPy refuses vLLM's `chat_template_kwargs` as an option, so they travel to the engine under this name.
TEMPLATE_OPTIONS = "template_options"
_MAX_ASYNC_REQUESTS = 256


class Engine(Protocol):
    """A source of replies. `complete` blocks, and is called from many threads at once."""

    @property
    def context_length(self) -> int | None: ...

    def complete(self, request: Request) -> Response: ...

    def count_tokens(self, request: Request) -> int | None: ...

    def load(self) -> None: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Source:
    """Where replies come from."""

    name: str
    weights: str  # Changes when the replies would: it goes into cache keys and run folders.
    url: str | None = None
    vllm_options: bool = True  # Whether it continues a message and takes vLLM's other extra fields.


@dataclass
class _Call:
    cached: bool
    rollout: Any
    replies: int = 0  # With n > 1, DSPy sends the same request n times within one call.


# DSPy does not tell an engine whether to cache, or which sample it asks for.
_call: ContextVar[_Call] = ContextVar("call")


class LM(dspy.LM):
    """A `dspy.LM` with its own reply cache, whose failures are cotkit errors."""

    def __init__(self, backend: Engine, source: Source, **options: Any) -> None:
        engine = _CachingEngine(backend, source)
        name = f"{'vllm' if source.url else 'embedded'}:{source.name}"
        super().__init__(name, model_type="chat", engine=engine, async_engine=_AsyncEngine(engine), **options)
        self.backend = backend
        self.source = source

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

    def count_tokens(self, request: Request) -> int | None:
        """Return the length of the request's prompt, or None if the server cannot count."""
        return self.backend.count_tokens(_as_sent(request))

    def __deepcopy__(self, memo: Any) -> Self:
        return self.copy()  # Copies of a program share the weights and the connections.

    def dump_state(self) -> None:
        """Programs are saved without their model, so that no address or key is stored."""

    @contextmanager
    def _calling(self, cache: bool | None, rollout_id: Any) -> Iterator[None]:
        rollout = self.kwargs.get("rollout_id") if rollout_id is None else rollout_id
        token = _call.set(_Call(self.cache if cache is None else cache, rollout))
        try:
            yield
        except LMError as error:
            if isinstance(error.__cause__, Error):
                raise error.__cause__ from None
            if is_retryable_lm_error(error):
                status = f"HTTP {error.status}, " if error.status else ""
                tries = self.num_retries + 1
                raise RequestError(
                    f"{self.source.url} failed {tries} times ({status}{error.message})."
                ) from None
            raise
        finally:
            _call.reset(token)


class _CachingEngine:
    def __init__(self, backend: Engine, source: Source) -> None:
        self._backend = backend
        self._source = f"{source.url} {source.weights}"
        self._cache = ReplyCache(cache_dir())

    def complete(self, request: Request) -> Response:
        call, request = _call.get(), _as_sent(request)
        # Every sample of a greedy request is the same reply.
        sample = None if request.config.temperature == 0 else (call.rollout, call.replies)
        key = ReplyCache.key(self._source, request, sample) if call.cached else None
        stored = self._cache.get(key) if key else None
        response = stored or self._backend.complete(request)
        if key and not stored and _worth_keeping(request, response):
            self._cache.put(key, response)
        call.replies += 1
        charge(
            Cost(1, int(bool(stored)), response.usage.input_tokens or 0, response.usage.output_tokens or 0)
        )
        return response


def _as_sent(request: Request) -> Request:
    extensions = dict(request.config.extensions or {})
    if TEMPLATE_OPTIONS not in extensions:
        return request
    extensions["chat_template_kwargs"] = extensions.pop(TEMPLATE_OPTIONS)
    return replace(request, config=replace(request.config, extensions=extensions))


def _worth_keeping(request: Request, response: Response) -> bool:
    """A reply that lacks what was asked for must not outlive the server's fault."""
    if request.config.logprobs is not None:
        return bool(response.logprobs)
    return any(getattr(part, "text", None) for part in response.message.parts)


class _AsyncEngine:
    def __init__(self, engine: _CachingEngine) -> None:
        self._engine = engine
        # asyncio's own pool has only a few threads, which would starve a batching engine.
        self._threads = ThreadPoolExecutor(_MAX_ASYNC_REQUESTS)

    async def complete(self, request: Request) -> Response:
        return await asyncio.wrap_future(
            self._threads.submit(copy_context().run, self._engine.complete, request)
        )
