"""Notice a server that drops the start of a long prompt without a word, as Ollama does.

It states no context length. But once it drops the start, a longer start leaves its count of tokens as it was.

Get a reply that is a result, or an error that says why there is none.
"""

import math
import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeVar

from dspy.lm15 import Config, Message, Request, Response, TextPart, ThinkingPart

from cotkit.answers import split_thought
from cotkit.errors import ContextError, ModelError, OutageError, RequestError
from cotkit.files import digest
from cotkit.models.backend import Backend, Source
from cotkit.models.cache import slimmed
from cotkit.models.fallbacks import Fallbacks
from cotkit.models.finish_reasons import check_ending
from cotkit.models.identity import PLAIN_PROBES, PROBE_TOKENS, Templated, telling_part, without_today
from cotkit.models.relay import Show
from cotkit.models.request_options import CONTINUE, options_of, with_all_sampling, with_options
from cotkit.models.retries import RetryPolicy, TransientError

PADDING = "These words make the prompt longer. "
_FITS_ANY_CONTEXT = 256


class TruncationCheck:
    """`tokens_read` sends a request, and returns the server's count of its prompt's tokens."""

    def __init__(self, tokens_read: Callable[[Request], int | None]) -> None:
        self._tokens_read = tokens_read
        self._longest_read_whole = 0
        self._lock = threading.Lock()

    def check(self, request: Request, counted: int | None) -> None:
        """Raise if only part of the prompt was read. It costs a request when that is the longest so far."""
        text = " ".join(message.text or "" for message in request.messages)
        size = len(f"{request.system}{text}".encode())
        if (
            not counted
            or len(text.split()) <= counted < _FITS_ANY_CONTEXT
            or size <= self._longest_read_whole
        ):
            return
        with self._lock:
            if size > self._longest_read_whole and self._count_is_stuck(request, counted):
                raise ContextError(
                    f"The server read only {counted:,} tokens of the prompt, and dropped its start. "
                    "Raise its context length (OLLAMA_CONTEXT_LENGTH), or use fewer demos (--k)."
                )
            self._longest_read_whole = max(size, self._longest_read_whole)

    def _count_is_stuck(self, request: Request, counted: int) -> bool:
        request = with_options(request, max_tokens=1)
        first, *later = request.messages
        start = (TextPart(PADDING + first.text),) if first.text else (TextPart(PADDING), *first.parts)
        padded = replace(request, messages=(replace(first, parts=start), *later))
        short = replace(request, messages=(Message.user(PADDING),), system=None)
        # A server that reports one count for every prompt tells nothing by it.
        return self._tokens_read(padded) == counted and self._tokens_read(short) != counted


# A reply to this outruns any small limit.
ENDLESS_PROMPT = "Count from 1 to 200."
_UNTHINKING: dict[str, Any] = {"chat_template_kwargs": {"enable_thinking": False}}
_RESTART_SECONDS = 30  # A server left alone this long may have been restarted unseen.

T = TypeVar("T")


class Client:
    """Sends prepared requests to an engine. Every reply that a program sees has come through `ask`."""

    def __init__(self, backend: Backend, source: Source, most_logprobs: int | None) -> None:
        self.lists_alternatives: bool | None = None  # Unknown until a request has asked for them.
        self.concessions = Fallbacks(most_logprobs, cache(self._takes_logprobs), cache(self._skips_system))
        self._backend = backend
        self._source = source
        self._patience = RetryPolicy(source.url or source.name)
        self._counts_exactly = cache(self._ends_at_the_limit)
        self._opens_thought: dict[str, bool] = {}
        self._truncation = TruncationCheck(self._tokens_read)
        self._last_contact = math.inf  # Never past, while a request is on its way.
        self._last_interruption = -math.inf

    def interrupted_since(self, moment: float) -> bool:
        """Say whether the server could have been replaced: a request failed, or none was sent for long."""
        self._note_silence()
        return self._last_interruption >= moment

    def ask(self, request: Request, retries: int, *, scored: bool, show: Show | None) -> Response:
        """Return a result. With `show`, each piece of it goes there as it is written."""
        own_only = scored and request.config.logprobs is None
        request = with_options(request, logprobs=0) if own_only else request
        send = partial(self._streamed, show) if show else self._result
        response = self._retried(lambda: self.concessions.through(send, request, scored=scored), retries)
        if request.config.logprobs and (response.text or response.finish_reason == "length"):
            listed = any(token.top for token in response.logprobs or ())
            self.lists_alternatives = self.lists_alternatives or listed
        return slimmed(response) if own_only else response

    def count_tokens(self, request: Request, retries: int) -> int | None:
        count = self._backend.count_tokens
        return _unless_refused(
            lambda: self._retried(lambda: self.concessions.through(count, request), retries)
        )

    def describe(self, retries: int) -> dict[str, Any]:
        return self._retried(self._backend.describe, retries)

    def probe(self, question: str, retries: int) -> str:
        """Return a short greedy reply, which is empty if the server refuses the question."""
        response = self._retried(lambda: self._probe(question), retries)
        return telling_part(response) if response else ""

    def dated_template(self, retries: int) -> str | None:
        """Return a digest of the chat template without its date, if it prints today's."""
        if not isinstance(backend := self._backend, Templated):
            return None
        read = partial(backend.prompt_text, self._request("Hello.", {}))
        prompt = self._retried(lambda: _unless_refused(read), retries) or ""
        return digest(undated)[:12] if (undated := without_today(prompt)) != prompt else None

    def with_thought_marked(self, request: Request, response: Response, retries: int) -> Response:
        """File a reply as thought if it was cut off inside one that the chat template had opened."""
        match response.message.parts:
            case [TextPart(text=text)] if response.finish_reason == "length" and text:
                options = options_of(request)
                if not (options.get(CONTINUE) or split_thought(text)[0]) and self._opens(options, retries):
                    return replace(response, message=Message.assistant(ThinkingPart(text)))
        return response

    def _opens(self, options: dict[str, Any], retries: int) -> bool:
        template = {name: options[name] for name in ["chat_template_kwargs"] if name in options}
        if (key := digest(template)) not in self._opens_thought:
            request = self._request("Hello.", template)
            ending = self._retried(
                lambda: _unless_refused(lambda: self._backend.prompt_ending(request)), retries
            )
            self._opens_thought[key] = not split_thought(f"{ending} Word")[1]
        return self._opens_thought[key]

    def _retried(self, action: Callable[[], T], retries: int) -> T:
        def attempt() -> T:
            self._note_silence()
            self._last_contact = math.inf
            try:
                return action()
            except (ModelError, RequestError):
                self._last_interruption = time.monotonic()
                raise
            finally:
                self._last_contact = time.monotonic()

        return self._patience.retried(attempt, retries)

    def _note_silence(self) -> None:
        if time.monotonic() - (since := self._last_contact) > _RESTART_SECONDS:
            self._last_interruption = max(self._last_interruption, since)

    def _send(self, request: Request) -> Response:
        return self._backend.complete(with_all_sampling(request, self._source))

    def _result(self, request: Request) -> Response:
        return self._checked(request, self._send(request))

    def _streamed(self, show: Show, request: Request) -> Response:
        shown = False
        try:
            with closing(self._backend.pieces(with_all_sampling(request, self._source))) as pieces:
                while True:
                    try:
                        show(next(pieces))
                    except StopIteration as finished:
                        return self._checked(request, finished.value)
                    shown = True
        except TransientError as failure:
            if shown:  # Another try would show the start twice.
                raise OutageError(f"{self._source.name} broke off its reply ({failure}).") from None
            raise

    def _checked(self, request: Request, response: Response) -> Response:
        check_ending(request, response, self._backend.context_length, self._counts_exactly)
        if not self._backend.context_length:
            self._truncation.check(request, response.usage.input_tokens)
        return response

    def _probe(self, question: str) -> Response | None:
        if question in PLAIN_PROBES and isinstance(self._backend, Templated):
            return _unless_refused(partial(self._backend.complete_text, question, PROBE_TOKENS))
        # Thinking models all open a thought with the same words. Mistral's tokenizers refuse the switch.
        # llama.cpp takes it, but the stored probes of its models were asked without.
        for extensions in (_UNTHINKING, {}) if self._source.dialect in ("vllm", "embedded") else ({},):
            request = self._request(question, extensions)
            if response := _unless_refused(partial(self._send, request)):
                check_ending(request, response, None, lambda: False)
                return response
        return None

    def _request(self, question: str, extensions: dict[str, Any]) -> Request:
        config = Config(max_tokens=PROBE_TOKENS, temperature=0.0, extensions=extensions or None)
        return Request(self._source.name, (Message.user(question),), config=config)

    def _ends_at_the_limit(self) -> bool:
        """Some servers estimate a reply's tokens or leave thoughts out, and their low counts mean nothing."""
        response = self._probe(ENDLESS_PROMPT)
        return bool(response and response.usage.output_tokens == PROBE_TOKENS)

    def _takes_logprobs(self) -> bool:
        request = with_options(self._request(ENDLESS_PROMPT, {}), logprobs=0, max_tokens=1)
        return _unless_refused(partial(self._send, request)) is not None

    def _skips_system(self) -> bool:
        """Some templates leave the system message out with no word, and with it a classifier's labels."""
        if self._source.dialect not in ("vllm", "llamacpp"):
            return False

        def count(request: Request) -> int | None:
            return _unless_refused(partial(self._backend.count_tokens, request))

        plain = self._request("Hello.", {})
        told, longer = replace(plain, system=ENDLESS_PROMPT), self._request(ENDLESS_PROMPT, {})
        return count(told) == count(plain) != count(longer)

    def _tokens_read(self, request: Request) -> int | None:
        return _unless_refused(lambda: self._send(request).usage.input_tokens)


def _unless_refused(action: Callable[[], T]) -> T | None:
    """What cotkit asks for its own sake, a server may refuse. An outage is no refusal."""
    try:
        return action()
    except OutageError:
        raise
    except (ModelError, RequestError):
        return None
