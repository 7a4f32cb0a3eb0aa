"""One process's dealings with a model: a reply comes from the cache, or is asked for, checked and kept."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from dspy.lm15 import Request, Response

from cotkit.models.backend import Engine, Source
from cotkit.models.cache import worth_keeping
from cotkit.models.cost import Cost, charge
from cotkit.models.relay import Show
from cotkit.models.request_options import prepared
from cotkit.models.requester import Requester
from cotkit.models.watch import Watch

_MAX_ASYNC_REQUESTS = 256


@dataclass
class Call:
    """One call of an LM. With n > 1, DSPy sends the same request n times within it."""

    cached: bool
    rollout: Any
    retries: int
    scored: bool
    replies: list[Response] = field(default_factory=list)


class Session:
    def __init__(self, backend: Engine, source: Source, most_logprobs: int | None) -> None:
        self.backend = backend
        self.source = source
        self.requester = Requester(backend, source, most_logprobs)
        self.watch = Watch(self.requester, source)
        # asyncio's own pool has only a few threads, which would starve a batching engine.
        self.threads = ThreadPoolExecutor(_MAX_ASYNC_REQUESTS)

    def answer(self, request: Request, call: Call, show: Show | None = None) -> Response:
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
