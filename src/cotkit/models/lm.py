"""The DSPy LM that `connect` returns: the same to programs whichever backend is behind it.

DSPy hands each request to the LM's engine, which is here a `SessionEngine`. That passes it to the `Session`
of this process, which answers from the reply cache, or asks the backend through its `Client`.
"""

import asyncio
import json
import os
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import astuple, dataclass, field, replace
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Self

import dspy
from dspy import lm15
from dspy.clients.requests import build_request
from dspy.lm15 import Request, Response
from dspy.utils.exceptions import LMError

from cotkit.errors import Error, InputError, OutageError
from cotkit.models.backend import TEMPLATE_OPTIONS, Backend, Chunk, Identity, OnChunk, options_of
from cotkit.models.cache import ReplyCache, is_cacheable
from cotkit.models.client import Client
from cotkit.models.cost import Cost, charge
from cotkit.models.identity import IdentityMonitor
from cotkit.models.server import checked_variable

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
DEFAULT_MAX_TOKENS = 512
DEFAULT_TIMEOUT = 900.0
DEFAULT_RETRIES = 4
_MAX_ASYNC_REQUESTS = 256


@dataclass
class LMCall:
    """One call of an LM. With n > 1, DSPy sends the same request n times within it."""

    cached: bool
    rollout: Any
    retries: int
    scored: bool
    replies: list[Response] = field(default_factory=list)


# DSPy does not tell an engine whether to cache, or which sample it asks for.
_current_call: ContextVar[LMCall] = ContextVar("call")
# A pool unpickles a program for each task, and all of them must share one set of weights.
_embedded_engines: dict[tuple[int, str, str, str], Backend] = {}


class LM(dspy.LM):
    """A `dspy.LM` that knows its weights, has its own reply cache, and fails with cotkit's errors.

    A call with `scored=True` gets log-probabilities where they can be had, and a reply in any case.
    A pickle holds the address and the settings: no key, no weights and no history.
    """

    def __init__(self, engine: "SessionEngine", **options: Any) -> None:
        backend = engine.open(share_weights=False).backend
        name = f"{'vllm' if backend.url else 'embedded'}:{backend.name}"
        super().__init__(
            name, model_type="chat", engine=engine, async_engine=AsyncSessionEngine(engine), **options
        )
        self._sampling()  # A bad option is refused before any request.

    @classmethod
    def connect(
        cls,
        model: str | os.PathLike[str] | None = None,
        *,
        url: str | None = None,
        key_variable: str | None = None,
        temperature: float = 0.0,
        max_tokens: int = DEFAULT_MAX_TOKENS,
        thinking: bool | None = None,
        cache: bool = True,
        timeout: float = DEFAULT_TIMEOUT,
        num_retries: int = DEFAULT_RETRIES,
        dtype: str = "auto",
        device: str = "auto",
        **options: Any,
    ) -> Self:
        """Return a DSPy LM.

            dspy.configure(lm=cotkit.connect(url="http://localhost:8000/v1"))
            dspy.configure(lm=cotkit.connect("HuggingFaceTB/SmolLM2-1.7B-Instruct"))

        With `url`, `model` is the served name, needed only when the server has several; the key comes from
        VLLM_API_KEY or the `key_variable` named, and for OpenAI's own host from OPENAI_API_KEY. Without it,
        `model` is a Hub id or a folder, and `dtype` and `device` apply. `thinking` switches a thinking
        model's mode. Other `options`, such as `top_p`, go with every request; one that the model cannot apply
        is refused. With a `seed`, each sample gets its own seed, derived from it. `top_logprobs=5` lowers the
        20 alternatives that classifiers and soft scorers ask for.
        """
        # Otherwise DSPy fetches a price list from GitHub on first use.
        os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
        if url and (dtype, device) != ("auto", "auto"):
            raise InputError(
                "dtype and device are for the embedded model, and a server chooses its own. "
                "Leave them out, or give them to the server: `cotkit serve MODEL --dtype float32`."
            )
        name = os.fspath(model) if model else None if url else DEFAULT_MODEL
        template = options.pop("chat_template_kwargs", {}) | (
            {} if thinking is None else {"enable_thinking": thinking}
        )
        if template:
            options[TEMPLATE_OPTIONS] = template
        # Without `logprobs`, `top_logprobs` only caps the requests of programs that ask for them.
        max_logprobs = None if options.get("logprobs") else options.pop("top_logprobs", None)
        return cls(
            SessionEngine(name, url, checked_variable(key_variable), timeout, dtype, device, max_logprobs),
            temperature=temperature,
            max_tokens=max_tokens,
            cache=cache,
            num_retries=num_retries,
            **options,
        )

    def __call__(self, prompt: Any = None, **options: Any) -> Any:
        with self._calling(options) as call:
            outputs = super().__call__(prompt, **options)
        # For a stream, DSPy returns the chunks joined up. Ours is the reply as it was checked and marked.
        return call.replies[0] if isinstance(prompt, Request) else outputs

    async def acall(self, prompt: Any = None, **options: Any) -> Any:
        with self._calling(options) as call:
            outputs = await super().acall(prompt, **options)
        return call.replies[0] if isinstance(prompt, Request) else outputs

    @property
    def backend(self) -> Backend:
        return self.engine.session.backend

    @property
    def gives_logprobs(self) -> bool:
        """False once the model has shown that it lists no alternatives to a token."""
        return self.engine.session.client.gives_top_logprobs is not False

    @property
    def continues(self) -> bool:
        """Whether it continues a message that was begun for it, as far as is known."""
        return self.backend.continues and self.engine.session.client.fallbacks.continues is not False

    @property
    def refused(self) -> set[str]:
        """The digests of the options that programs added and the model refused. Later requests omit them."""
        return self.engine.session.client.fallbacks.refused

    @property
    def outages(self) -> int:
        """How many calls of this LM and its copies have ended in `OutageError`, whoever caught it."""
        return self.engine.outages

    def identity(self, concurrency: int = 1) -> Identity:
        """Return, as JSON, what makes this model's replies. Compare two with `differences`.

        The first time, a server is probed with up to `concurrency` requests at once.
        """
        weights = self.engine.session.monitor.identity(
            self.num_retries, cached=self.cache, concurrency=concurrency
        )
        return weights | {"sampling": self._sampling()}

    def verify(self) -> None:
        """Raise `ChangedModelError` if other weights now answer, or `OutageError` if that cannot be told.

        After a change, the replies cached since the last check are forgotten, and every call fails.
        """
        self.engine.session.monitor.verify(self.num_retries, cached=self.cache)

    def count_tokens(self, request: Request) -> int | None:
        """Return the length of the request's prompt, or None if the server cannot count."""
        return self.engine.session.client.count_tokens(self.backend.prepared(request), self.num_retries)

    def __deepcopy__(self, memo: Any) -> Self:
        return self.copy()  # Copies of a program share the weights and the connections.

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"history": []}

    def dump_state(self) -> None:
        """Programs are saved without their model, so that no address or key is stored."""

    def _sampling(self) -> dict[str, Any]:
        try:
            request = build_request(self, "Hello.")
        except (LMError, TypeError, ValueError) as error:
            raise InputError(f"Cannot use the model's options: {error}.") from None
        sent = options_of(self.backend.with_all_sampling(self.backend.prepared(request)))
        return json.loads(json.dumps(sent, default=str))

    @contextmanager
    def _calling(self, options: dict[str, Any]) -> Iterator[LMCall]:
        """Hand the session its options through `_current_call`, and keep DSPy's own cache off."""
        cache, rollout = options.get("cache"), options.pop("rollout_id", None)
        options["cache"] = False
        call = LMCall(
            cached=self.cache if cache is None else cache,
            rollout=self.kwargs.get("rollout_id") if rollout is None else rollout,
            retries=self.num_retries,
            scored=options.pop("scored", False),
        )
        token = _current_call.set(call)
        try:
            yield call
        except LMError as error:
            if isinstance(error.__cause__, OutageError):
                self.engine.outages += 1
            if isinstance(error.__cause__, Error):
                raise error.__cause__ from None
            raise
        finally:
            _current_call.reset(token)


class Session:
    """All that an LM and its copies share within a process."""

    def __init__(self, backend: Backend, max_logprobs: int | None) -> None:
        self.backend = backend
        self.client = Client(backend, max_logprobs)
        self._cache = ReplyCache(backend)
        self.monitor = IdentityMonitor(backend, self.client, self._cache)
        # asyncio's own pool has only a few threads, which would starve a batching engine.
        self.threads = ThreadPoolExecutor(_MAX_ASYNC_REQUESTS)

    def complete(self, request: Request, call: LMCall, on_chunk: OnChunk | None = None) -> Response:
        """Answer one request. Every request of a program takes this way."""
        request = self.backend.prepared(request, call.rollout)
        # All samples of a greedy request share one reply. A scored call shares its key with a plain one.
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


@dataclass(eq=False)
class SessionEngine:
    """The engine that DSPy holds: a `Session` for each process.

    Sockets, threads and weights survive neither a pickle nor a fork, and a key must reach no file. So only
    these fields travel, and a process connects when it first needs to.
    """

    model: str | None
    url: str | None
    key_variable: str
    timeout: float
    dtype: str
    device: str
    max_logprobs: int | None

    def __post_init__(self) -> None:
        self.outages = 0
        self._sessions: dict[int, Session] = {}  # By process.
        self._lock = threading.Lock()

    def open(self, *, share_weights: bool) -> Session:
        backend = self._server(self.url) if self.url else self._embedded(str(self.model), share_weights)
        session = self._sessions[os.getpid()] = Session(backend, self.max_logprobs)
        return session

    @property
    def session(self) -> Session:
        if session := self._sessions.get(os.getpid()):
            return session
        with self._lock:
            return self._sessions.get(os.getpid()) or self.open(share_weights=True)

    def complete(self, request: Request) -> Response:
        return self.session.complete(request, _current_call.get())

    def stream(self, request: Request) -> "_EventStream":
        return _EventStream(partial(self.session.complete, request, _current_call.get()))

    def __reduce__(self) -> tuple[Any, ...]:
        return SessionEngine, astuple(self)

    def _server(self, url: str) -> Backend:
        from cotkit.models.server import Server

        server = Server(url, self.model, timeout=self.timeout, key_variable=self.key_variable)
        self.model = server.name
        return server

    def _embedded(self, model: str, share_weights: bool) -> Backend:
        from cotkit.models.embedded import EmbeddedEngine

        # Another process may start in another folder.
        self.model = str(Path(model).absolute()) if Path(model).is_dir() else model
        key = (os.getpid(), self.model, self.dtype, self.device)
        if not (share_weights and key in _embedded_engines):
            _embedded_engines[key] = EmbeddedEngine(model, dtype=self.dtype, device=self.device)
        return _embedded_engines[key]


@dataclass(frozen=True)
class AsyncSessionEngine:
    """The same for DSPy's async calls, on the session's threads."""

    engine: SessionEngine

    async def complete(self, request: Request) -> Response:
        return await self._in_thread(copy_context().run, self.engine.complete, request)

    async def stream(self, request: Request) -> AsyncIterator[Any]:
        with closing(self.engine.stream(request)) as stream:
            events = iter(stream)
            while event := await self._in_thread(next, events, None):
                yield event

    def _in_thread(self, *call: Any) -> asyncio.Future[Any]:
        return asyncio.wrap_future(self.engine.session.threads.submit(*call))


class _EventStream:
    """Hands DSPy a reply as a stream of events, while another thread gets it in the usual way.

    `complete` returns the reply, after it has passed on each chunk. From the cache it passes on none.
    """

    def __init__(self, complete: Callable[[OnChunk], Response]) -> None:
        self._arrived: SimpleQueue[Chunk | Response | BaseException] = SimpleQueue()
        self._closed = False
        threading.Thread(target=copy_context().run, args=(self._run, complete), daemon=True).start()

    def __iter__(self) -> Iterator[Any]:
        yield lm15.StreamStartEvent()
        shown = False
        while isinstance(arrived := self._arrived.get(), Chunk):
            shown = True
            yield lm15.StreamDeltaEvent(
                lm15.TextDelta(arrived) if isinstance(arrived, str) else lm15.ThinkingDelta(arrived.text)
            )
        if isinstance(arrived, BaseException):
            raise arrived
        if shown:  # What is left is the log-probabilities, which go with a text, and any calls of tools.
            arrived = replace(
                arrived, message=lm15.Message.assistant([lm15.TextPart(""), *arrived.tool_calls])
            )
        yield from (event for event in lm15.response_to_events(arrived) if event.type != "start")

    def close(self) -> None:
        """End the request at its next chunk."""
        self._closed = True

    def _run(self, complete: Callable[[OnChunk], Response]) -> None:
        try:
            self._arrived.put(complete(self._on_chunk))
        except BaseException as error:
            self._arrived.put(error)

    def _on_chunk(self, chunk: Chunk) -> None:
        if self._closed:
            raise _ClosedError
        self._arrived.put(chunk)


class _ClosedError(Exception):
    """Nobody listens any more."""
