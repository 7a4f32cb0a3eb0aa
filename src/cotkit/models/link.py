"""The engine that DSPy holds: a model's address, and a connection to it for each process.

Sockets, threads and weights survive neither a pickle nor a fork, and a key must reach no file. So only
the address travels, and a process connects when it first needs to.
"""

import asyncio
import os
import threading
from collections.abc import AsyncIterator
from contextlib import closing
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from dspy.lm15 import Request, Response

from cotkit.models.backend import Engine, Source
from cotkit.models.relay import Relay
from cotkit.models.session import Call, Session

# DSPy does not tell an engine whether to cache, or which sample it asks for.
current_call: ContextVar[Call] = ContextVar("call")
# A pool unpickles a program for each task, and all of them must share one set of weights.
_embedded: dict[tuple[int, str, str, str], tuple[Engine, Source]] = {}


@dataclass(frozen=True)
class Address:
    model: str | None
    url: str | None
    key_variable: str
    timeout: float
    dtype: str
    device: str
    most_logprobs: int | None

    def open(self, *, share_weights: bool) -> tuple[Engine, Source]:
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


class Link:
    def __init__(self, address: Address) -> None:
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

    def stream(self, request: Request) -> Relay:
        return Relay(partial(self.session.answer, request, current_call.get()))

    def __reduce__(self) -> tuple[Any, ...]:
        return Link, (self._address,)


@dataclass(frozen=True)
class AsyncLink:
    link: Link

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
