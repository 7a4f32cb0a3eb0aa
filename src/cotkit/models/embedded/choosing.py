"""Hold a reply to one of a list of texts, as vLLM's `structured_outputs={"choice": [...]}` does."""

from collections.abc import Collection, Sequence

import numpy as np
from transformers import PreTrainedTokenizerBase

from cotkit.errors import RequestError
from cotkit.models.embedded.sampler import Logits


class Choosing:
    def __init__(
        self, texts: Sequence[str], tokenizer: PreTrainedTokenizerBase, end_tokens: Collection[int]
    ) -> None:
        if not (isinstance(texts, list | tuple) and texts and all(isinstance(text, str) for text in texts)):
            raise RequestError(f"The choice is among {texts!r:.60}. Give a list of strings.")
        # SentencePiece doubles the space that opens a text, so such texts are encoded after a letter.
        skipped = len(tokenizer.encode("a", add_special_tokens=False))
        encoded = tokenizer(["a" * text.startswith(" ") + text for text in texts], add_special_tokens=False)
        self._paths = [
            [*tokens[skipped * text.startswith(" ") :], end]
            for text, tokens in zip(texts, encoded["input_ids"], strict=True)
            for end in end_tokens
        ]

    def masked(self, logits: Logits, reply: list[int]) -> Logits:
        """Rule out each token that leads to none of the texts."""
        self._paths = [path for path in self._paths if path[: len(reply)] == reply]
        allowed = [path[len(reply)] for path in self._paths]
        masked = np.full_like(logits, -np.inf)
        masked[allowed] = logits[allowed]
        return masked
