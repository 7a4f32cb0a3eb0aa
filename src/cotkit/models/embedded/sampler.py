"""Choose a token from logits, with vLLM's options and defaults."""

import numpy as np
from dspy.lm15 import Config
from numpy.typing import NDArray

from cotkit.errors import RequestError

Logits = NDArray[np.float32]
Tokens = NDArray[np.int64]


class Sampler:
    """One request's sampling. It has its own generator, so a seed means the same in any batch."""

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


def log_softmax(logits: Logits) -> Logits:
    """Return log probabilities.

    >>> np.exp(log_softmax(np.zeros(2, np.float32))).tolist()
    [0.5, 0.5]
    """
    shifted: Logits = logits - logits.max()
    return shifted - np.log(np.exp(shifted).sum())
