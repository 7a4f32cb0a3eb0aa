"""One request on its way to a response: how each token is chosen, the tokens so far, and when to stop."""

import threading
from collections.abc import Iterator

import numpy as np
from dspy.lm15 import Config, Message, Request, Response, TokenLogprob, TopLogprob, Usage
from numpy.typing import NDArray
from transformers import PreTrainedTokenizerBase

from cotkit.errors import RequestError
from cotkit.models.embedded.structured_outputs import Constraint

MAX_LOGPROBS = 20
_SECONDS_BETWEEN_CHUNKS = 0.05

Logits = NDArray[np.float32]
Tokens = NDArray[np.int64]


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
            logprobs = _log_softmax(logits)
            top = np.argpartition(-logprobs, count)[:count].tolist() if count else []
            top.sort(key=lambda index: (-logprobs[index], index))
            self._scores.append([(index, float(logprobs[index])) for index in [token, *top]])
        if not self.room or token in self._end_tokens or (self._request.config.stop and self._text()[1]):
            self.done.set()
        return token

    def fail(self, error: Exception) -> None:
        """End it with `error`, unless it has ended."""
        if not self.done.is_set():
            self._error = error
            self.done.set()

    def chunks(self) -> Iterator[str]:
        """Yield the reply as it is written, but hold back the possible start of a stop string or a letter."""
        held = max(map(len, self._request.config.stop), default=1) - 1
        given, finished = 0, False
        while not finished:
            finished = self.done.wait(_SECONDS_BETWEEN_CHUNKS)
            text = self._text()[0]
            settled = len(text) if finished else len(text.rstrip("\N{REPLACEMENT CHARACTER}")) - held
            if settled > given:
                yield text[given:settled]
                given = settled

    def response(self) -> Response:
        """Wait for the reply and return it, or raise its error."""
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
        text: str = self._tokenizer.decode(self._anchor + tokens, skip_special_tokens=skip_special_tokens)
        return text.partition("a")[2]


class Sampler:
    """Chooses one request's tokens, with vLLM's options and defaults.

    It has its own generator, so a seed means the same in any batch.
    """

    def __init__(self, config: Config) -> None:
        self._temperature = 1.0 if config.temperature is None else config.temperature
        self._top_p = 1.0 if config.top_p is None else config.top_p
        self._presence = config.presence_penalty or 0.0
        self._frequency = config.frequency_penalty or 0.0
        self._random = np.random.default_rng(None if config.seed is None else config.seed % 2**64)
        extensions = config.extensions or {}
        top_k = extensions.get("top_k") or config.top_k or 0
        if not isinstance(top_k, int) or top_k < -1:
            raise RequestError(f"top_k is {top_k!r}. Give a whole number, or 0 for no limit.")
        self._top_k = top_k
        self._repetition = extensions.get("repetition_penalty", 1.0)
        if not (isinstance(self._repetition, int | float) and self._repetition > 0):
            raise RequestError(
                f"repetition_penalty is {self._repetition!r}. Give a number above 0, or 1 for none."
            )
        self._min_p = extensions.get("min_p", 0.0)
        if not (isinstance(self._min_p, int | float) and 0 <= self._min_p <= 1):
            raise RequestError(f"min_p is {self._min_p!r}. Give a number from 0 to 1.")

    def choose(self, logits: Logits, tokens: Tokens, prompt_length: int) -> int:
        """Return the token that follows `tokens`, which are the prompt and the reply so far."""
        if self._repetition != 1:
            logits, seen = logits.copy(), logits[tokens]
            logits[tokens] = np.where(seen > 0, seen / self._repetition, seen * self._repetition)
        if self._presence or self._frequency:
            counts = np.bincount(tokens[prompt_length:], minlength=len(logits))
            logits = logits - (self._frequency * counts + self._presence * (counts > 0)).astype(np.float32)
        if self._temperature < 1e-5:
            return int(logits.argmax())
        weights = np.exp((logits - logits.max()) / self._temperature)
        weights[weights < self._min_p] = 0
        if self._top_k > 0 or self._top_p < 1:
            ranked = np.sort(weights)[::-1][: self._top_k if self._top_k > 0 else None]
            mass = ranked.cumsum(dtype=np.float64)
            weights[weights < ranked[mass.searchsorted(self._top_p * mass[-1])]] = 0
        mass = weights.cumsum(dtype=np.float64)
        return int(mass.searchsorted(self._random.random() * mass[-1], side="right"))


def _log_softmax(logits: Logits) -> Logits:
    """Return log probabilities.

    >>> np.exp(_log_softmax(np.zeros(2, np.float32))).tolist()
    [0.5, 0.5]
    """
    shifted: Logits = logits - logits.max()
    return shifted - np.log(np.exp(shifted).sum())
