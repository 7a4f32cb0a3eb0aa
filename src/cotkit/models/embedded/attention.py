"""Attention over pages, for tokens of many sequences packed into one row with no padding.

Pages that many tokens read, such as the demos, go through matrix products, once for all of them. The rest
go through `embedding_bag`, which sums scattered rows at the speed of memory. Softmax is taken over each
part, and the parts are merged by their log-sum-exp. PyTorch's fused CPU attention is several times slower
than either.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag
from transformers import AttentionInterface

from cotkit.models.embedded.linear import product_type
from cotkit.models.embedded.pages import PAGE, Pages

NAME = "cotkit_paged"

# Below these, gathering pages for a matrix product costs more than it saves.
MIN_SHARED_ROWS = 6
MIN_SHARED_READS = 48
# Scores computed at once. More would leave the CPU's cache, and be paged in afresh each time.
MAX_SCORES = 2**21


@dataclass
class Span:
    """Consecutive tokens of one sequence: their rows in the batch, and the position of the first."""

    rows: range
    start: int
    pages: list[int]


class Plan:
    """Which rows read and write which pages in one forward pass. Every layer follows the same plan."""

    def __init__(self, pool: Pages, spans: list[Span], query_heads: int) -> None:
        self._pool = pool
        device = pool.keys.device
        positions, homes, reads = [], [], []
        runs = list(shared_runs(spans))
        for span in spans:
            covered = {index for group, run in runs if span in group for index in run}
            own = [index for index in range(len(span.pages)) if index not in covered]
            for position, row in enumerate(span.rows, span.start):
                positions.append(position)
                homes.append(span.pages[position // PAGE])
                reads += [(row, span.pages[i], position - i * PAGE) for i in own if i * PAGE <= position]
        self.positions = torch.tensor(positions, device=device)
        self._homes, self._slots = torch.tensor(homes, device=device), self.positions % PAGE
        self._scattered = _Scattered(pool, torch.tensor(reads, device=device), query_heads)
        self._shared = [
            _Shared(pool, [row for span in group for row in span.rows], group[0].pages[run.start : run.stop])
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


def shared_runs(spans: list[Span], depth: int = 0) -> Iterator[tuple[list[Span], range]]:
    """Yield groups of spans, each with a run of indices at which they all read the same full pages."""
    groups = defaultdict(list)
    for span in spans:
        if depth < span.start // PAGE:
            groups[span.pages[depth]].append(span)
    for group in groups.values():
        rows = sum(len(span.rows) for span in group)
        if rows < MIN_SHARED_ROWS:
            continue
        end, limit = depth + 1, min(span.start for span in group) // PAGE
        while end < limit and len({span.pages[end] for span in group}) == 1:
            end += 1
        if rows * (end - depth) >= MIN_SHARED_READS:
            yield group, range(depth, end)
        yield from shared_runs(group, end)


class _Shared:
    """Pages that all of `rows` read in full."""

    def __init__(self, pool: Pages, rows: list[int], pages: list[int]) -> None:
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
        at_once = max(MAX_SCORES // (max(query.shape[1], width) * pages * PAGE), 2)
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


class _Scattered:
    """Reads of one page by one row. Each is (row, page, last visible slot), in order of row."""

    def __init__(self, pool: Pages, reads: Tensor, query_heads: int) -> None:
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
    plan: Plan,
    **__: object,
) -> tuple[Tensor, None]:
    output = plan.attend(module.layer_idx, query[0] * scaling, key[0], value[0])
    return output.transpose(0, 1).to(query.dtype, memory_format=torch.contiguous_format)[None], None


AttentionInterface.register(NAME, _attend)
