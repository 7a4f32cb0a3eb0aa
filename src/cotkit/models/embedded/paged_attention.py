"""Attention over keys and values that are kept in pages, which sequences with a common prefix share.

The tokens of many sequences are packed into one row, with no padding. Pages that many tokens read, such as
the demos, go through matrix products, once for all of them. The rest go through `embedding_bag`, which sums
scattered rows at the speed of memory. Softmax is taken over each part, and the parts are merged by their
log-sum-exp. PyTorch's fused CPU attention is slower on the scattered pages, and on the shared ones saves too
little of a pass to be worth a second way.
"""

import heapq
import math
import os
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag
from transformers import AttentionInterface, PreTrainedConfig

from cotkit.errors import InputError
from cotkit.models.embedded.generation import Generation, Tokens
from cotkit.models.embedded.kernels import product_type

NAME = "cotkit_paged"  # Under which transformers knows this attention.
PAGE = 32
"""Tokens in a page."""

# 2 GiB in a 16-bit type, or up to 3 where one context needs it. Float32 takes twice that for the same batch.
_USUAL_NUMBERS = 2**30
_MOST_NUMBERS = 3 * 2**29
_SIZE_VARIABLE = "COTKIT_ATTENTION_GIB"
# Every new prompt is compared with each of these.
_MAX_RETIRED = 256
# Below these, gathering pages for a matrix product costs more than it saves.
_MIN_SHARED_ROWS = 6
_MIN_SHARED_READS = 48
# Scores computed at once. More would leave the CPU's cache, and be paged in afresh each time.
_MAX_SCORES = 2**21


@dataclass(eq=False)
class Sequence:
    """A generation, and the pages that hold the first `computed` of its tokens."""

    generation: Generation
    pages: list[int] = field(default_factory=list)
    computed: int = 0
    rank: float = math.inf  # Its place in the queue, lowest first.

    @property
    def tokens(self) -> Tokens:
        return self.generation.tokens

    @property
    def pending(self) -> int:
        """How many of its tokens the model has yet to read."""
        return len(self.tokens) - self.computed

    def common_prefix(self, other: "Sequence") -> int:
        """Return how many leading tokens it could take from `other`. The last must run, to give logits."""
        length = min(len(self.tokens) - 1, len(other.tokens))
        differs = np.append(self.tokens[:length] != other.tokens[:length], True)
        return int(differs.argmax())


def page_count(config: PreTrainedConfig, dtype: str, device: str) -> int:
    """Return how many pages fit in attention's memory. Requests queue when it is full."""
    layers, heads, width, kind = _layout(config, dtype)
    token_bytes = 2 * layers * heads * width * kind.itemsize
    if granted := os.environ.get(_SIZE_VARIABLE):
        if not (granted.isdecimal() and int(granted)):
            raise InputError(f"{_SIZE_VARIABLE} is {granted!r}. Give a whole number from 1, such as 8.")
        cache_bytes = int(granted) * 2**30
    else:
        size = getattr(torch, dtype).itemsize
        one_context = config.max_position_embeddings * token_bytes
        cache_bytes = min(max(_USUAL_NUMBERS * size, one_context), _MOST_NUMBERS * size)
        if torch.device(device).type == "cuda":
            cache_bytes = max(cache_bytes, torch.cuda.get_device_properties(device).total_memory // 4)
    return cache_bytes // (PAGE * token_bytes)


def _layout(config: PreTrainedConfig, dtype: str) -> tuple[int, int, int, torch.dtype]:
    width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    # Scores come out in the type of the keys, and a bias on the keys makes them too large for 16 bits.
    biased = config.model_type == "qwen2" or getattr(config, "attention_bias", False)
    kind = torch.float32 if biased else getattr(torch, dtype)
    return config.num_hidden_layers, config.num_key_value_heads, width, kind


class PagePool:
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
        if len(self.retired) > _MAX_RETIRED:
            self.release(self.retired.popleft())

    def release(self, sequence: Sequence) -> None:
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


@dataclass
class Segment:
    """Consecutive tokens of one sequence: their rows in the batch, and the position of the first."""

    rows: range
    start: int
    pages: list[int]


class AttentionPlan:
    """Which rows read and write which pages in one forward pass. Every layer follows the same plan."""

    def __init__(self, pool: PagePool, segments: list[Segment], query_heads: int) -> None:
        self._pool = pool
        device = pool.keys.device
        positions, homes, reads = [], [], []
        runs = list(_shared_runs(segments))
        for segment in segments:
            covered = {index for group, run in runs if segment in group for index in run}
            own = [index for index in range(len(segment.pages)) if index not in covered]
            for position, row in enumerate(segment.rows, segment.start):
                positions.append(position)
                homes.append(segment.pages[position // PAGE])
                reads += [(row, segment.pages[i], position - i * PAGE) for i in own if i * PAGE <= position]
        self.positions = torch.tensor(positions, device=device)
        self._homes, self._slots = torch.tensor(homes, device=device), self.positions % PAGE
        self._scattered = _ScatteredReads(pool, torch.tensor(reads, device=device), query_heads)
        self._shared = [
            _SharedReads(
                pool, [row for segment in group for row in segment.rows], group[0].pages[run.start : run.stop]
            )
            for group, run in runs
        ]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Store the new keys and values, and attend. Arguments and result are (heads, rows, width)."""
        keys, values = self._pool.keys[layer], self._pool.values[layer]
        keys[self._homes, :, :, self._slots] = key.transpose(0, 1).to(keys.dtype)
        values[self._homes, :, self._slots] = value.transpose(0, 1).to(keys.dtype)
        query = query.to(keys.dtype).contiguous()
        output, total = self._scattered.attend(query, keys, values)
        for part in self._shared:
            more, mass = part.attend(query.index_select(1, part.rows), keys, values)
            before = total.index_select(1, part.rows)
            share = torch.sigmoid(mass - before)[..., None]
            output.index_copy_(1, part.rows, output.index_select(1, part.rows).lerp_(more.float(), share))
            total.index_copy_(1, part.rows, torch.logaddexp(before, mass))
        return output


def _shared_runs(segments: list[Segment], depth: int = 0) -> Iterator[tuple[list[Segment], range]]:
    """Yield groups of segments, each with a run of indices at which they all read the same full pages."""
    groups = defaultdict(list)
    for segment in segments:
        if depth < segment.start // PAGE:
            groups[segment.pages[depth]].append(segment)
    for group in groups.values():
        rows = sum(len(segment.rows) for segment in group)
        if rows < _MIN_SHARED_ROWS:
            continue
        end, limit = depth + 1, min(segment.start for segment in group) // PAGE
        while end < limit and len({segment.pages[end] for segment in group}) == 1:
            end += 1
        if rows * (end - depth) >= _MIN_SHARED_READS:
            yield group, range(depth, end)
        yield from _shared_runs(group, end)


class _SharedReads:
    """Pages that all of `rows` read in full."""

    def __init__(self, pool: PagePool, rows: list[int], pages: list[int]) -> None:
        _, _, heads, width, _ = pool.keys.shape
        device = pool.keys.device
        self.rows = torch.tensor(rows, device=device)
        self._type = product_type(pool.keys.dtype, device)
        self._blocks = (
            torch.tensor(pages, device=device) * heads + torch.arange(heads, device=device)[:, None]
        )
        self._lines = self._blocks[:, None] * width + torch.arange(width, device=device)[:, None]

    def attend(self, query: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        shape, width = query.shape, query.shape[-1]
        heads, pages = self._blocks.shape
        # Query heads that share a key head count as more rows.
        query = query.view(heads, -1, width).to(self._type)
        at_once = max(_MAX_SCORES // (max(query.shape[1], width) * pages * PAGE), 2)
        outputs, masses = [], []
        for part, lines, blocks in zip(
            *(t.split(at_once) for t in (query, self._lines, self._blocks)), strict=True
        ):
            gathered = keys.view(-1, PAGE).index_select(0, lines.flatten()).to(self._type)
            scores = part @ gathered.view(len(part), width, -1)
            weights = scores.softmax(-1)
            gathered = values.view(-1, PAGE * width).index_select(0, blocks.flatten()).to(self._type)
            outputs.append(weights @ gathered.view(len(part), -1, width))
            # The largest weight is exp(largest score - log-sum-exp), which saves a second pass of exp.
            masses.append(scores.amax(-1).float() - weights.amax(-1).float().log())
        return torch.cat(outputs).view(shape), torch.cat(masses).view(shape[:2])


class _ScatteredReads:
    """Reads of one page by one row. Each is (row, page, last visible slot), in order of row."""

    def __init__(self, pool: PagePool, reads: Tensor, query_heads: int) -> None:
        _, _, heads, width, _ = pool.keys.shape

        def count(stop: int) -> Tensor:
            return torch.arange(stop, dtype=torch.int32, device=reads.device)

        rows, pages, last = reads.T
        self._rows = rows.contiguous()
        self._hidden = count(PAGE) > last[:, None]
        blocks = (pages.int() * heads + count(query_heads)[:, None] // (query_heads // heads))[..., None]
        self._key_lines = (blocks * width + count(width)).flatten()
        self._key_bags = count(blocks.numel()) * width
        self._value_lines = (blocks * PAGE + count(PAGE)).flatten()
        firsts = torch.searchsorted(self._rows, self._rows.unique()).int()
        self._value_bags = ((count(query_heads)[:, None] * len(reads) + firsts) * PAGE).flatten()

    def attend(self, query: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        heads, rows, width = query.shape
        scores = _sums(keys, self._key_lines, self._key_bags, query.index_select(1, self._rows))
        scores = scores.view(heads, -1, PAGE).float().masked_fill_(self._hidden, -torch.inf)
        owners = self._rows.expand(heads, -1)
        top = scores.new_full((heads, rows), -torch.inf).scatter_reduce_(1, owners, scores.amax(-1), "amax")
        weights = scores.sub_(top.gather(1, owners)[..., None]).exp_()
        mass = torch.zeros_like(top).scatter_add_(1, owners, weights.sum(-1))
        output = _sums(values, self._value_lines, self._value_bags, weights.to(values.dtype))
        return output.view(heads, rows, width) / mass[..., None], top + mass.log()


def _sums(table: Tensor, lines: Tensor, bags: Tensor, weights: Tensor) -> Tensor:
    return embedding_bag(lines, table.flatten(0, -2), bags, mode="sum", per_sample_weights=weights.flatten())


def _attend(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _: None,
    *,
    scaling: float,
    plan: AttentionPlan,
    **__: object,
) -> tuple[Tensor, None]:
    output = plan.attend(module.layer_idx, query[0] * scaling, key[0], value[0])
    return output.transpose(0, 1).to(query.dtype, memory_format=torch.contiguous_format)[None], None


AttentionInterface.register(NAME, _attend)
