"""Attention keys and values, in pages that sequences with a common prefix share."""

import heapq
import math
import os
from collections import deque
from dataclasses import dataclass, field

import numpy as np
import torch
from transformers import PreTrainedConfig

from cotkit.errors import InputError
from cotkit.models.embedded.reply_job import Job

PAGE = 32
"""Tokens in a page."""

# 2 GiB in a 16-bit type, or up to 3 where one context needs it. Float32 takes twice that for the same batch.
USUAL_NUMBERS = 2**30
MOST_NUMBERS = 3 * 2**29
SIZE_VARIABLE = "COTKIT_ATTENTION_GIB"
# Every new prompt is compared with each of these.
MAX_RETIRED = 256


@dataclass(eq=False)
class Sequence:
    """A job, and the pages that hold the first `computed` of its tokens."""

    job: Job
    pages: list[int] = field(default_factory=list)
    computed: int = 0
    rank: float = math.inf  # Its place in the queue, lowest first.

    @property
    def pending(self) -> int:
        """How many of its tokens the model has yet to read."""
        return len(self.job.tokens) - self.computed

    def common(self, other: "Sequence") -> int:
        """Return how many leading tokens it could take from `other`. The last must run, to give logits."""
        length = min(len(self.job.tokens) - 1, len(other.job.tokens))
        differs = np.append(self.job.tokens[:length] != other.job.tokens[:length], True)
        return int(differs.argmax())


def page_count(config: PreTrainedConfig, dtype: str, device: str, cache_bytes: int | None) -> int:
    """Return how many pages fit in `cache_bytes`, or else in what the user or the device allows."""
    layers, heads, width, kind = _layout(config, dtype)
    token_bytes = 2 * layers * heads * width * kind.itemsize
    if cache_bytes is None and (granted := os.environ.get(SIZE_VARIABLE)):
        if not (granted.isdecimal() and int(granted)):
            raise InputError(f"{SIZE_VARIABLE} is {granted!r}. Give a whole number from 1, such as 8.")
        cache_bytes = int(granted) * 2**30
    if cache_bytes is None:
        usual, most = (numbers * getattr(torch, dtype).itemsize for numbers in (USUAL_NUMBERS, MOST_NUMBERS))
        cache_bytes = min(max(usual, config.max_position_embeddings * token_bytes), most)
        if torch.device(device).type == "cuda":
            cache_bytes = max(cache_bytes, torch.cuda.get_device_properties(device).total_memory // 4)
    return max(cache_bytes, 0) // (PAGE * token_bytes)


def _layout(config: PreTrainedConfig, dtype: str) -> tuple[int, int, int, torch.dtype]:
    width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    # Scores come out in the type of the keys, and a bias on the keys makes them too large for 16 bits.
    biased = config.model_type == "qwen2" or getattr(config, "attention_bias", False)
    kind = torch.float32 if biased else getattr(torch, dtype)
    return config.num_hidden_layers, config.num_key_value_heads, width, kind


class Pages:
    """A fixed pool of pages. Finished sequences keep theirs, for reuse, until others need the room."""

    def __init__(self, config: PreTrainedConfig, dtype: str, device: str, count: int) -> None:
        layers, heads, width, kind = _layout(config, dtype)
        # Keys are transposed, so that scores, like outputs, are weighted sums of contiguous rows.
        self.keys = torch.empty(layers, count, heads, width, PAGE, dtype=kind, device=device)
        self.values = torch.empty(layers, count, heads, PAGE, width, dtype=kind, device=device)
        self.count = count
        self.retired: deque[Sequence] = deque()
        self._users = [0] * count
        # Low pages go first, so that the system need not back the others with memory.
        self._free = list(range(count))

    def inherit(self, sequence: Sequence, donor: Sequence, length: int) -> None:
        """Give an empty sequence the first `length` tokens of `donor`. Whole pages are shared."""
        whole, rest = divmod(length, PAGE)
        sequence.pages, sequence.computed = donor.pages[:whole], whole * PAGE
        for page in sequence.pages:
            self._users[page] += 1
        source = donor.pages[whole] if rest else None
        if source is not None and (copy := self._take()) is not None:
            # Taking a page may have freed the donor's, but nothing has written over it yet.
            if copy != source:
                self.keys[:, copy], self.values[:, copy] = self.keys[:, source], self.values[:, source]
            sequence.pages.append(copy)
            sequence.computed = length

    def grow(self, sequence: Sequence, length: int) -> bool:
        """Add pages until the sequence has room for `length` tokens. Return False if the pool runs out."""
        while len(sequence.pages) * PAGE < length:
            if (page := self._take()) is None:
                return False
            # Unused slots get a weight of zero, which would not cancel a NaN.
            self.values[:, page] = 0
            sequence.pages.append(page)
        return True

    def retire(self, sequence: Sequence) -> None:
        """Keep a sequence's pages for as long as there is room."""
        self.retired.append(sequence)
        if len(self.retired) > MAX_RETIRED:
            self.release(self.retired.popleft())

    def release(self, sequence: Sequence) -> None:
        """Give up a sequence's pages."""
        for page in sequence.pages:
            self._users[page] -= 1
            if not self._users[page]:
                heapq.heappush(self._free, page)
        sequence.pages, sequence.computed = [], 0

    def _take(self) -> int | None:
        while self.retired and not self._free:
            self.release(self.retired.popleft())
        if not self._free:
            return None
        page = heapq.heappop(self._free)
        self._users[page] = 1
        return page
