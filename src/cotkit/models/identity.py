"""What makes a model's replies, and what has changed between two records of it.

A server may not say which weights it has, so they are told apart by a probe: their replies to six fixed
questions. Greedy replies can differ with the batch, so one changed reply proves nothing. Each question is
asked twice, and counts only if the old and the new replies part earlier than either pair does within itself.
The weights have changed if nearly all of the questions count.

A chat template that prints today's date changes the replies daily. On vLLM and llama.cpp, the questions are
then asked without the template. On other servers a new day can look like other weights. A server that
refuses the probe is known only by the `root` that it lists under /v1/models.
"""

import math
import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from functools import partial
from itertools import product, takewhile
from typing import Any

from dspy.lm15 import Response

from cotkit.errors import ChangedModelError, OutageError
from cotkit.files import digest
from cotkit.models.backend import Backend, Identity
from cotkit.models.cache import ReplyCache
from cotkit.models.client import PROBE_TOKENS, Client, unless_refused

Replies = Mapping[str, Sequence[str]]

_FACTS = {
    "weights": "the weights",
    "base": "the weights under the adapter",
    "revision": "the revision",
    "template": "the chat template",
    "precision": "the precision",
}

PROBES = (
    "What is 48 times 13? How did you find it?",
    "Tell me one fact about 2 rivers and 3 cities.",
    "Write one sentence about 4 sailors and 9 maps.",
    "A shop has 12 lamps and gets 7 more. What should it do next?",
    "Invent a title for a book about 8 foxes and 21 bridges.",
    "Why might someone prefer 6 to 15?",
)
_PLAIN_PROBES = tuple(f"Q: {question}\nA:" for question in PROBES)
_COMPARED_WORDS = 8
_SAME_ENOUGH = 2  # After so many matches, the other questions cannot change the verdict.
_FEWEST_PARTED = 3
_FIRST_PROBE_RETRIES = 2


def differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Compare two results of `LM.identity`. What either did not record is no change.

    >>> differences({"precision": "float32"}, {"precision": "int8", "revision": "12fd25f"})
    ['the precision changed from float32 to int8']
    """
    found = [
        f"{words} changed from {before[fact]} to {now[fact]}"
        for fact, words in _FACTS.items()
        if before.get(fact) and now.get(fact) and before[fact] != now[fact]
    ]
    if (old := before.get("sampling")) and (new := now.get("sampling")):
        found += [
            f"{name} changed from {old.get(name)} to {new.get(name)}"
            for name in sorted(old | new)
            if old.get(name) != new.get(name)
        ]
    if _from_other_weights(before.get("probes") or {}, now.get("probes") or {}):
        found.append(
            "the replies to a fixed probe changed, so the server has other weights, another template, "
            "or a template that prints today's date"
        )
    return found


class IdentityMonitor:
    """Keeps track of which weights answer, so that the replies of two are never mixed.

    It learns their identity when that is first needed, and files their replies in the cache under it. After
    an interruption it checks again, before the next reply is returned or cached. If they have changed, the
    replies cached since the last good check are forgotten, and every call fails.
    """

    def __init__(self, backend: Backend, client: Client, cache: ReplyCache) -> None:
        self._backend = backend
        self._client = client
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
                self._weights_id, recorded = self._cache.register(seen, partial(_same_weights, seen))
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
                f"{self._backend.name} is no longer the same model: {'; '.join(found)}. "
                "Serve the earlier one again, or start afresh with the new one."
            )
            if self._weights_id is not None:
                self._cache.forget_unverified()
            raise ChangedModelError(self._change)
        if self._weights_id is not None:
            self._cache.mark_verified(self._weights_id)
        self._verified_at = began

    def _observe(self, expected: Identity, retries: int, concurrency: int = 1) -> Identity:
        backend, client = self._backend, self._client
        facts = client.retry(backend.describe, retries)
        if not backend.url:  # The files say it all.
            return facts | {"probes": {}}

        def ask(question: str) -> str:
            if question in _PLAIN_PROBES:
                send = partial(unless_refused, backend.complete_text, question, PROBE_TOKENS)
            else:
                send = partial(client.short_reply, question)
            response = client.retry(send, retries)
            return _comparable_text(response) if response else ""

        hello = client.short_request("Hello.")
        prompt = client.retry(lambda: unless_refused(backend.prompt_text, hello), retries) or ""
        is_dated = (undated := _without_today(prompt)) != prompt
        if is_dated:
            facts |= {"template": digest(undated)[:12]}
        replies = {} if differences(expected, facts) else expected.get("probes", {})
        found = _probe(ask, _PLAIN_PROBES, replies, concurrency) if is_dated else {}
        return facts | {"probes": found or _probe(ask, PROBES, replies, concurrency)}


def _probe(
    ask: Callable[[str], str], probes: Sequence[str], expected: Replies, concurrency: int
) -> dict[str, list[str]]:
    """Return the replies to each question that gets one. It stops once enough are as `expected`."""

    def replies_to(question: str) -> list[str]:
        replies = [ask(question)]
        if _words(replies[0]) and not _match(replies, expected.get(question, ())):
            replies.append(ask(question))
        return [reply for reply in replies if _words(reply)]

    found: dict[str, list[str]] = {}
    with ThreadPoolExecutor(concurrency) as threads:
        each = threads.map if concurrency > 1 else map
        for questions in (probes[:_SAME_ENOUGH], probes[_SAME_ENOUGH:]) if expected else (probes,):
            found |= dict(zip(questions, each(replies_to, questions), strict=True))
            if all(_match(replies, expected.get(question, ())) for question, replies in found.items()):
                break
    return {question: replies for question, replies in found.items() if replies}


def _comparable_text(response: Response) -> str:
    """Return a finished reply whole. Of a longer one keep the opening, as rounding often changes the rest."""
    words = " ".join(getattr(part, "text", "") for part in response.message.parts).split()
    return " ".join(words[:_COMPARED_WORDS] if response.finish_reason == "length" else words)


def _without_today(prompt: str) -> str:
    """Drop the lines that hold today's date, in any form, language or time zone. All have its year."""
    years = {str((date.today() + timedelta(days)).year) for days in (-1, 1)}
    return "\n".join(line for line in prompt.split("\n") if not any(year in line for year in years))


def _same_weights(seen: Identity, recorded: Identity) -> bool:
    # Two records with no probe in common count as different weights, since a cache miss costs little.
    ours, theirs = seen["probes"].keys(), recorded["probes"].keys()
    return (ours == theirs or not ours.isdisjoint(theirs)) and not differences(recorded, seen)


def _from_other_weights(before: Replies, now: Replies) -> bool:
    pairs = [(before[question], now[question]) for question in before.keys() & now.keys()]
    same, parted = sum(_match(*pair) for pair in pairs), sum(_parted(*pair) for pair in pairs)
    return parted >= _FEWEST_PARTED and parted > 2 * same


def _match(ours: Sequence[str], theirs: Sequence[str]) -> bool:
    return any(_words(one) == _words(other) for one, other in product(ours, theirs))


def _parted(ours: Sequence[str], theirs: Sequence[str]) -> bool:
    pairs = list(product(ours, theirs))
    steady = all(_match(side[:1], side[-1:]) for side in (ours, theirs))
    # If the server's replies vary anyway, one that merely runs on beyond another is no sign of a change.
    if not steady and any(_agreement(pair) == len(_words(reply)) for pair in pairs for reply in pair):
        return False
    return max(map(_agreement, pairs)) < min(_agreement(ours), _agreement(theirs))


def _agreement(replies: Sequence[str]) -> int:
    """Return how many words the replies open with in common. Ending together counts as one more."""
    columns = zip(*([*_words(reply), ""] for reply in replies), strict=False)
    return len(list(takewhile(lambda words: len(set(words)) == 1, columns)))


def _words(reply: str) -> list[str]:
    return re.findall(r"\w+", reply)
