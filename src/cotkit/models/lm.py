"""The engine that DSPy holds: a model's address, and a connection to it for each process.

Sockets, threads and weights survive neither a pickle nor a fork, and a key must reach no file. So only
the address travels, and a process connects when it first needs to.

The DSPy LM that `connect` returns: the same to programs whichever engine is behind it.

Get a DSPy LM from a vLLM server, or from a model loaded in this process.
"""

import asyncio
import json
import os
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import dspy
from dspy.clients.requests import build_request
from dspy.lm15 import Request, Response
from dspy.utils.exceptions import LMError

from cotkit.errors import Error, InputError, OutageError
from cotkit.models.addresses import checked_variable
from cotkit.models.backend import Backend, Source
from cotkit.models.identity import Identity
from cotkit.models.relay import EventStream
from cotkit.models.request_options import TEMPLATE_OPTIONS, options_of, prepared, with_all_sampling
from cotkit.models.session import LMCall, Session

# DSPy does not tell an engine whether to cache, or which sample it asks for.
current_call: ContextVar[LMCall] = ContextVar("call")
# A pool unpickles a program for each task, and all of them must share one set of weights.
_embedded: dict[tuple[int, str, str, str], tuple[Backend, Source]] = {}


@dataclass(frozen=True)
class ConnectOptions:
    model: str | None
    url: str | None
    key_variable: str
    timeout: float
    dtype: str
    device: str
    most_logprobs: int | None

    def open(self, *, share_weights: bool) -> tuple[Backend, Source]:
        if self.url:
            from cotkit.models.server import ServerEngine

            server = ServerEngine(self.url, self.model, timeout=self.timeout, key_variable=self.key_variable)
            return server, Source(server.model, server.weights, server.url, server.dialect)
        from cotkit.models.embedded import EmbeddedEngine

        model = str(self.model)
        key = (os.getpid(), _from_anywhere(model), self.dtype, self.device)
        if not (share_weights and key in _embedded):
            engine = EmbeddedEngine(model, dtype=self.dtype, device=self.device)
            # Stored replies and run folders know a model's folder by this name.
            saved = max((file.stat().st_mtime_ns for file in Path(model).glob("*.safetensors")), default=None)
            when = f", saved at {saved}" if saved else ""
            _embedded[key] = engine, Source(model, lambda: f"{model} in {engine.dtype}{when}")
        return _embedded[key]


class SessionEngine:
    def __init__(self, address: ConnectOptions) -> None:
        self.outages = 0
        self._address = address
        self._sessions: dict[int, Session] = {}  # By process.
        self._lock = threading.Lock()

    def open(self, *, share_weights: bool) -> Session:
        backend, source = self._address.open(share_weights=share_weights)
        self._address = replace(
            self._address, model=source.name if source.url else _from_anywhere(source.name)
        )
        session = self._sessions[os.getpid()] = Session(backend, source, self._address.most_logprobs)
        return session

    @property
    def session(self) -> Session:
        if session := self._sessions.get(os.getpid()):
            return session
        with self._lock:
            return self._sessions.get(os.getpid()) or self.open(share_weights=True)

    def complete(self, request: Request) -> Response:
        return self.session.answer(request, current_call.get())

    def stream(self, request: Request) -> EventStream:
        return EventStream(partial(self.session.answer, request, current_call.get()))

    def __reduce__(self) -> tuple[Any, ...]:
        return SessionEngine, (self._address,)


@dataclass(frozen=True)
class AsyncSessionEngine:
    link: SessionEngine

    async def complete(self, request: Request) -> Response:
        threads = self.link.session.threads
        return await asyncio.wrap_future(threads.submit(copy_context().run, self.link.complete, request))

    async def stream(self, request: Request) -> AsyncIterator[Any]:
        with closing(self.link.stream(request)) as relay:
            events = iter(relay)
            while event := await asyncio.wrap_future(self.link.session.threads.submit(next, events, None)):
                yield event


def _from_anywhere(model: str) -> str:
    return str(Path(model).absolute()) if Path(model).is_dir() else model


class LM(dspy.LM):
    """A `dspy.LM` that knows its weights, has its own reply cache, and fails with cotkit's errors.

    A call with `scored=True` gets log-probabilities where they can be had, and a reply in any case.
    A pickle holds the address and the settings: no key, no weights and no history.
    """

    def __init__(self, address: ConnectOptions, **options: Any) -> None:
        link = SessionEngine(address)
        source = link.open(share_weights=False).source
        name = f"{'vllm' if source.url else 'embedded'}:{source.name}"
        super().__init__(
            name, model_type="chat", engine=link, async_engine=AsyncSessionEngine(link), **options
        )
        self._sampling()  # A bad option is refused before any request.

    def __call__(self, prompt: Any = None, **options: Any) -> Any:
        with self._calling(options) as call:
            outputs = super().__call__(prompt, **options)
        # From a stream, DSPy has only what it pieced together before the reply could be judged.
        return call.replies[0] if isinstance(prompt, Request) else outputs

    async def acall(self, prompt: Any = None, **options: Any) -> Any:
        with self._calling(options) as call:
            outputs = await super().acall(prompt, **options)
        return call.replies[0] if isinstance(prompt, Request) else outputs

    @property
    def backend(self) -> Backend:
        return self.engine.session.backend

    @property
    def source(self) -> Source:
        return self.engine.session.source

    @property
    def gives_logprobs(self) -> bool:
        """False once the model has shown that it lists no alternatives to a token."""
        return self.engine.session.requester.lists_alternatives is not False

    @property
    def continues(self) -> bool:
        """Whether it goes on from words that are put in its mouth, as far as is known."""
        return self.source.continues and self.engine.session.requester.concessions.continues is not False

    @property
    def refused(self) -> set[str]:
        """The digests of the options that programs added, and that the model answered only without."""
        return self.engine.session.requester.concessions.refused

    @property
    def outages(self) -> int:
        """How many calls of this LM and its copies have ended in `OutageError`, whoever caught it."""
        return self.engine.outages

    def identity(self, concurrency: int = 1) -> Identity:
        """Return, as JSON, what makes this model's replies. Compare two with `differences`.

        The first time, a server is probed with up to `concurrency` requests at once.
        """
        weights = self.engine.session.watch.identity(
            self.num_retries, cached=self.cache, concurrency=concurrency
        )
        return weights | {"sampling": self._sampling()}

    def verify(self) -> None:
        """Raise `ChangedModelError` if other weights now answer, or `OutageError` if that cannot be told.

        After a change, the replies cached since the last check are forgotten, and every call fails.
        """
        self.engine.session.watch.verify(self.num_retries, cached=self.cache)

    def count_tokens(self, request: Request) -> int | None:
        """Return the length of the request's prompt, or None if the server cannot count."""
        return self.engine.session.requester.count_tokens(prepared(request, self.source), self.num_retries)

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
        sent = options_of(with_all_sampling(prepared(request, self.source), self.source))
        return json.loads(json.dumps(sent, default=str))

    @contextmanager
    def _calling(self, options: dict[str, Any]) -> Iterator[LMCall]:
        """Take the options that are the engine's out of those for DSPy, whose own cache stays off."""
        cache, rollout = options.get("cache"), options.pop("rollout_id", None)
        options["cache"] = False
        call = LMCall(
            cached=self.cache if cache is None else cache,
            rollout=self.kwargs.get("rollout_id") if rollout is None else rollout,
            retries=self.num_retries,
            scored=options.pop("scored", False),
        )
        token = current_call.set(call)
        try:
            yield call
        except LMError as error:
            if isinstance(error.__cause__, OutageError):
                self.engine.outages += 1
            if isinstance(error.__cause__, Error):
                raise error.__cause__ from None
            raise
        finally:
            current_call.reset(token)


DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
DEFAULT_MAX_TOKENS = 512
DEFAULT_TIMEOUT = 900.0
DEFAULT_RETRIES = 4


def connect(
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
) -> LM:
    """Return a DSPy LM.

        dspy.configure(lm=cotkit.connect(url="http://localhost:8000/v1"))
        dspy.configure(lm=cotkit.connect("HuggingFaceTB/SmolLM2-1.7B-Instruct"))

    With `url`, `model` is the served name, needed only when the server has several; the key comes from
    VLLM_API_KEY or the `key_variable` named, and for OpenAI's own host from OPENAI_API_KEY. Without it,
    `model` is a Hub id or a folder, and `dtype` and `device` apply. `thinking` switches a thinking model's
    mode. Other `options`, such as `top_p`, go with every request; one that the model cannot apply is refused.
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
    # By itself it asks for none, and bounds the requests that do.
    most_logprobs = None if options.get("logprobs") else options.pop("top_logprobs", None)
    return LM(
        ConnectOptions(name, url, checked_variable(key_variable), timeout, dtype, device, most_logprobs),
        temperature=temperature,
        max_tokens=max_tokens,
        cache=cache,
        num_retries=num_retries,
        **options,
    )
