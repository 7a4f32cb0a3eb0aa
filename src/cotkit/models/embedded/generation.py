"""One request on its way to a response: its tokens so far, and when to stop."""

import threading
from collections.abc import Iterator

import numpy as np
from dspy.lm15 import Message, Request, Response, TokenLogprob, TopLogprob, Usage
from transformers import PreTrainedTokenizerBase

from cotkit.errors import RequestError
from cotkit.models.embedded.constraints import Constraint
from cotkit.models.embedded.sampler import Logits, Sampler, Tokens, log_softmax

MAX_LOGPROBS = 20
_SECONDS_BETWEEN_PIECES = 0.05


class Generation:
    """A runner feeds logits to `advance` until `done` is set. The caller waits for `response`."""

    def __init__(
        self,
        request: Request,
        prompt: list[int],
        tokenizer: PreTrainedTokenizerBase,
        end_tokens: frozenset[int],
        context_length: int,
        constraint: Constraint | None = None,
    ) -> None:
        config = request.config
        if (config.logprobs or 0) > MAX_LOGPROBS:
            raise RequestError(f"Asked for {config.logprobs} top logprobs. Ask for at most {MAX_LOGPROBS}.")
        self.done = threading.Event()
        self.prompt_length = len(prompt)
        self.cached = 0
        """How many of the prompt's tokens another request had computed."""
        self._request = request
        self._tokenizer = tokenizer
        self._end_tokens = end_tokens
        self._sampler = Sampler(config)
        self._constraint = constraint
        self._buffer = np.empty(
            min(len(prompt) + (config.max_tokens or context_length), context_length), np.int64
        )
        self._buffer[: len(prompt)] = prompt
        self.tokens: Tokens = self._buffer[: len(prompt)]
        """The prompt and the reply so far."""
        self._scores: list[list[tuple[int, float]]] = []
        self._error: Exception | None = None
        # SentencePiece drops the space that opens a text, so replies are decoded after a letter.
        self._anchor: list[int] = tokenizer.encode("a", add_special_tokens=False)

    @property
    def room(self) -> int:
        """How many more tokens the reply may have."""
        return len(self._buffer) - len(self.tokens)

    def advance(self, logits: Logits) -> int:
        """Append a token chosen from `logits`, and return it."""
        if not np.isfinite(logits.max()):
            self.fail(RequestError("The model's output overflowed. Try dtype='float32'."))
            return 0
        try:
            allowed = self._constraint.masked(logits) if self._constraint else logits
        except RequestError as error:
            self.fail(error)
            return 0
        token = self._sampler.choose(allowed, self.tokens, self.prompt_length)
        if self._constraint:
            self._constraint.consume(token)
        self._buffer[len(self.tokens)] = token
        self.tokens = self._buffer[: len(self.tokens) + 1]
        if (count := self._request.config.logprobs) is not None:
            # As in vLLM, these are the model's own, before a constraint, temperature and truncation.
            logprobs = log_softmax(logits)
            top = np.argpartition(-logprobs, count)[:count].tolist() if count else []
            top.sort(key=lambda index: (-logprobs[index], index))
            self._scores.append([(index, float(logprobs[index])) for index in [token, *top]])
        if not self.room or token in self._end_tokens or (self._request.config.stop and self._text()[1]):
            self.done.set()
        return token

    def fail(self, error: Exception) -> None:
        """End the job with `error`, unless it has ended."""
        if not self.done.is_set():
            self._error = error
            self.done.set()

    def pieces(self) -> Iterator[str]:
        """Yield the reply's text as it is written. What may yet become a stop or another letter waits."""
        held = max(map(len, self._request.config.stop), default=1) - 1
        given, finished = 0, False
        while not finished:
            finished = self.done.wait(_SECONDS_BETWEEN_PIECES)
            text = self._text()[0]
            settled = len(text) if finished else len(text.rstrip("\N{REPLACEMENT CHARACTER}")) - held
            if settled > given:
                yield text[given:settled]
                given = settled

    def response(self) -> Response:
        """Wait for the reply and return it, or raise the job's error."""
        self.done.wait()
        if self._error:
            raise self._error
        text, stopped = self._text()
        return Response(
            id=None,
            model=self._request.model,
            message=Message.assistant(text),
            finish_reason="stop" if stopped else "length",
            usage=Usage(
                input_tokens=self.prompt_length,
                output_tokens=len(self.tokens) - self.prompt_length,
                cache_read_tokens=self.cached,
            ),
            logprobs=tuple(map(self._token_logprob, self._scores)) or None,
        )

    def _text(self) -> tuple[str, bool]:
        """Return the reply, without what stopped it, and whether anything did."""
        reply = self.tokens[self.prompt_length :].tolist()
        ended = bool(reply) and reply[-1] in self._end_tokens
        text = self._decode(reply[:-1] if ended else reply, skip_special_tokens=True)
        cuts = [text.index(stop) for stop in self._request.config.stop if stop in text]
        return text[: min(cuts, default=None)], ended or bool(cuts)

    def _token_logprob(self, scores: list[tuple[int, float]]) -> TokenLogprob:
        texts = [self._decode([token], skip_special_tokens=False) for token, _ in scores]
        chosen, *top = [
            TopLogprob(text, logprob, bytes=tuple(text.encode()))
            for text, (_, logprob) in zip(texts, scores, strict=True)
        ]
        return TokenLogprob(chosen.token, chosen.logprob, bytes=chosen.bytes, top=tuple(top))

    def _decode(self, tokens: list[int], *, skip_special_tokens: bool) -> str:
        text: str = self._tokenizer.decode(
            self._anchor + tokens, skip_special_tokens=skip_special_tokens, clean_up_tokenization_spaces=False
        )
        return text.partition("a")[2]
