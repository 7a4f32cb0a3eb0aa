"""Ask a backend, and get a reply that is a result or an error that says why there is none.

A reply is a result only if the model read the whole prompt, and either finished or reached our token limit.
The client also asks a few small questions of its own, once each, to learn what a server does not say.
"""

import math
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from dspy.lm15 import Config, Message, Request, Response, TextPart, ThinkingPart

from cotkit.answers import split_thought
from cotkit.errors import ContextError, ModelError, OutageError, RequestError
from cotkit.files import digest
from cotkit.models.backend import Backend, Chunk, OnChunk, ScoredRequest, options_of, with_options
from cotkit.models.cache import with_compact_logprobs
from cotkit.models.dialects import CONTINUE
from cotkit.models.fallbacks import Fallbacks
from cotkit.models.retries import Interruptions, RetryPolicy, TransientError

PROBE_TOKENS = 16
ENDLESS_PROMPT = "Count from 1 to 200."  # A reply to this outruns any small limit.
PADDING = "These words make the prompt longer. "
_NO_THINKING: dict[str, Any] = {"chat_template_kwargs": {"enable_thinking": False}}
_FITS_ANY_CONTEXT = 256

T = TypeVar("T")


class Client:
    """Sends prepared requests to a backend. Every reply that a program sees has come through `ask`."""

    def __init__(self, backend: Backend, max_logprobs: int | None) -> None:
        self.gives_top_logprobs: bool | None = None  # Unknown until a request has asked for them.
        self.fallbacks = Fallbacks(max_logprobs, _Once(self._takes_logprobs), _Once(self._drops_system))
        self.interruptions = Interruptions()
        self._backend = backend
        self._retry_policy = RetryPolicy(backend.url or backend.name)
        self._counts_exactly = _Once(self._ends_at_the_limit)
        self._thought_openers: dict[str, bool] = {}  # By the template's options.
        self._truncation = _TruncationCheck(backend)

    def ask(self, request: Request, retries: int, *, scored: bool, on_chunk: OnChunk | None) -> Response:
        """Return a result. With `on_chunk`, it is streamed there as it is written."""
        needs_no_top = scored and request.config.logprobs is None
        if needs_no_top:
            config = replace(request.config, logprobs=0)
            request = ScoredRequest(request.model, request.messages, request.system, request.tools, config)
        send = partial(self._stream, on_chunk) if on_chunk else self._complete
        response = self.retry(lambda: self.fallbacks.call(send, request, scored=scored), retries)
        if request.config.logprobs and (response.text or response.finish_reason == "length"):
            has_top = any(token.top for token in response.logprobs or ())
            self.gives_top_logprobs = self.gives_top_logprobs or has_top
        return with_compact_logprobs(response) if needs_no_top else response

    def count_tokens(self, request: Request, retries: int) -> int | None:
        count = partial(self.fallbacks.call, self._backend.count_tokens, request)
        return unless_refused(self.retry, count, retries)

    def with_thought_marked(self, request: Request, response: Response, retries: int) -> Response:
        """File a reply as thought if it was cut off inside one that the chat template had opened."""
        match response.message.parts:
            case [TextPart(text=text)] if response.finish_reason == "length" and text:
                options = options_of(request)
                is_settled = options.get(CONTINUE) or split_thought(text)[0]
                if not is_settled and self._opens_thought(options, retries):
                    return replace(response, message=Message.assistant(ThinkingPart(text)))
        return response

    def retry(self, action: Callable[[], T], retries: int) -> T:
        return self._retry_policy.call(partial(self.interruptions.watch, action), retries)

    def _complete(self, request: Request) -> Response:
        return self._checked(request, self._backend.complete(request))

    def _stream(self, on_chunk: OnChunk, request: Request) -> Response:
        has_begun = False

        def pass_on(chunk: Chunk) -> None:
            nonlocal has_begun
            on_chunk(chunk)
            has_begun = True

        try:
            return self._checked(request, self._backend.stream(request, pass_on))
        except TransientError as failure:
            if has_begun:  # Another try would show the start twice.
                raise OutageError(f"{self._backend.name} broke off its reply ({failure}).") from None
            raise

    def _checked(self, request: Request, response: Response) -> Response:
        self._backend.check_finish_reason(response)
        if response.finish_reason == "length":
            self._check_limit_was_ours(request, response)
        if not self._backend.context_length:
            self._truncation.check(request, response.usage.input_tokens)
        return response

    def _check_limit_was_ours(self, request: Request, response: Response) -> None:
        read, written = response.usage.input_tokens or 0, response.usage.output_tokens
        if written is None or written >= (request.config.max_tokens or math.inf):
            return
        if (context := self._backend.context_length) and read + written >= context:
            raise ContextError(
                f"The reply filled the model's context of {context:,} tokens, of which the prompt took "
                f"{read:,}. Use fewer demos (--k), a shorter question or a lower --max-tokens."
            )
        if self._counts_exactly():
            raise TransientError(f"the server cut the reply off at {written} tokens, by a limit of its own")

    # What a server does not say of itself.

    def short_request(self, question: str, extensions: dict[str, Any] | None = None) -> Request:
        config = Config(max_tokens=PROBE_TOKENS, temperature=0.0, extensions=extensions or None)
        return Request(self._backend.name, (Message.user(question),), config=config)

    def short_reply(self, question: str) -> Response | None:
        """Try once for a short greedy reply. It is None if the server refuses the question."""
        # Thinking models all open a thought with the same words. Mistral's tokenizers refuse the switch.
        for extensions in (_NO_THINKING, None) if self._backend.dialect.probes_without_thinking else (None,):
            if response := unless_refused(self._backend.complete, self.short_request(question, extensions)):
                self._backend.check_finish_reason(response)
                return response
        return None

    def _ends_at_the_limit(self) -> bool:
        """Some servers estimate a reply's tokens or leave thoughts out, and their low counts mean nothing."""
        response = self.short_reply(ENDLESS_PROMPT)
        return bool(response and response.usage.output_tokens == PROBE_TOKENS)

    def _takes_logprobs(self) -> bool:
        request = with_options(self.short_request(ENDLESS_PROMPT), logprobs=0, max_tokens=1)
        return unless_refused(self._backend.complete, request) is not None

    def _drops_system(self) -> bool:
        """Some templates leave the system message out with no word, and with it a classifier's labels."""
        if not self._backend.dialect.may_drop_system:
            return False
        count = partial(unless_refused, self._backend.count_tokens)
        plain, longer = self.short_request("Hello."), self.short_request(ENDLESS_PROMPT)
        return count(replace(plain, system=ENDLESS_PROMPT)) == count(plain) != count(longer)

    def _opens_thought(self, options: dict[str, Any], retries: int) -> bool:
        template = {name: options[name] for name in ["chat_template_kwargs"] if name in options}
        if (key := digest(template)) not in self._thought_openers:
            request = self.short_request("Hello.", template)
            ending = self.retry(lambda: unless_refused(self._backend.prompt_ending, request), retries)
            self._thought_openers[key] = not split_thought(f"{ending} Word")[1]
        return self._thought_openers[key]


class _Once:
    """Remembers a question's answer. Threads that ask at the same time share one try, even a failed one."""

    def __init__(self, ask: Callable[[], bool]) -> None:
        self._ask = ask
        self._answer: Future[bool] | None = None
        self._lock = threading.Lock()

    def __call__(self) -> bool:
        with self._lock:
            is_first = self._answer is None
            answer = self._answer = self._answer or Future()
        if is_first:
            try:
                answer.set_result(self._ask())
            except BaseException as failure:
                self._answer = None
                answer.set_exception(failure)
        return answer.result()


class _TruncationCheck:
    """Notices a server that drops the start of a long prompt without a word, as Ollama does.

    Such a server states no context length. So each longest prompt is sent again with more words in front,
    for one token. If the server counts the same number of tokens, it has dropped the start.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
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

    def _tokens_read(self, request: Request) -> int | None:
        response = unless_refused(self._backend.complete, request)
        return response.usage.input_tokens if response else None


def unless_refused(action: Callable[..., T], *arguments: Any) -> T | None:
    """Return None if the server refuses one of cotkit's own questions. An outage is no refusal."""
    try:
        return action(*arguments)
    except OutageError:
        raise
    except (ModelError, RequestError):
        return None
