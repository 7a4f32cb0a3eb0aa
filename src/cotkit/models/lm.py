"""The DSPy LM that `connect` returns: the same to programs whichever engine is behind it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import dspy
from dspy.clients.requests import build_request
from dspy.lm15 import Request
from dspy.utils.exceptions import LMError

from cotkit.errors import Error, InputError, OutageError
from cotkit.models.backend import Engine, Source
from cotkit.models.identity import Identity
from cotkit.models.link import Address, AsyncLink, Link, current_call
from cotkit.models.request_options import options_of, prepared, with_all_sampling
from cotkit.models.session import Call


class LM(dspy.LM):
    """A `dspy.LM` that knows its weights, has its own reply cache, and fails with cotkit's errors.

    A call with `scored=True` gets log-probabilities where they can be had, and a reply in any case.
    A pickle holds the address and the settings: no key, no weights and no history.
    """

    def __init__(self, address: Address, **options: Any) -> None:
        link = Link(address)
        source = link.open(share_weights=False).source
        name = f"{'vllm' if source.url else 'embedded'}:{source.name}"
        super().__init__(name, model_type="chat", engine=link, async_engine=AsyncLink(link), **options)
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
    def backend(self) -> Engine:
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
    def _calling(self, options: dict[str, Any]) -> Iterator[Call]:
        """Take the options that are the engine's out of those for DSPy, whose own cache stays off."""
        cache, rollout = options.get("cache"), options.pop("rollout_id", None)
        options["cache"] = False
        call = Call(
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
