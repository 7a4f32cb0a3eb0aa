"""The two ways to run a model on its generations.

`BatchRunner` is the fast path: every pass of the model mixes new prompts with the next tokens of running
replies. `PlainRunner` serves any other architecture through transformers' `generate`, a request at a time.

The caller adds generations, and calls `step` while the runner is `busy`. A runner drops a generation that is
done, whoever ended it. An exception from `step` means that no generation can go on.
"""

import threading
from bisect import insort
from collections import deque
from concurrent.futures import CancelledError
from contextvars import ContextVar
from typing import TypeAlias

import numpy as np
import torch
from transformers import GenerationConfig, PreTrainedConfig, PreTrainedModel

from cotkit.errors import RequestError
from cotkit.models.embedded import paged_attention
from cotkit.models.embedded.generation import Generation, Logits, Tokens
from cotkit.models.embedded.paged_attention import PAGE, PagePool, Sequence
from cotkit.models.threads import fewer_threads, map_on_cores, on_free_cores

# Models whose tokens meet only in causal attention, which they run through `AttentionInterface`.
ARCHITECTURES = ("granite", "llama", "mistral", "olmo2", "qwen2", "qwen3", "smollm3")

_MAX_ROWS = 256
"""Tokens in one pass. Matrix products gain nothing from more."""
_MAX_RUNNING = 128
_MIN_WAIT_TOKENS = 8
"""A request waits for a prefix that another is computing, if that saves this many tokens."""
_USUAL_REPLY = 160
"""Tokens that a running reply is expected to reach, unless its limit is lower."""
_PASS_COST = 15
"""An estimate of the tokens that could be computed in the time that a pass takes to read the weights."""
_MAX_MATCH = 16
_MAX_DRAFT = 8
_LARGEST_KEPT_BLOCK = 31 * 2**20

_Feeds = dict[Sequence, list[int]]  # The tokens that each puts in a pass.
_wanted_rows: ContextVar[torch.Tensor] = ContextVar("wanted_rows")  # Of the pass that this thread runs.


def can_batch(config: PreTrainedConfig) -> bool:
    """Return whether `BatchRunner` computes the model exactly."""
    if config.model_type not in ARCHITECTURES:
        return False
    windowed = getattr(config, "sliding_window", None) and getattr(config, "use_sliding_window", True)
    # These rotations depend on the longest sequence in the batch.
    return not windowed and config.rope_parameters["rope_type"] not in ("dynamic", "longrope")


class BatchRunner:
    """Runs as many at once as the pages hold: short ones first, then the rest in order of arrival."""

    def __init__(self, model: PreTrainedModel, pool: PagePool, stopping: threading.Event) -> None:
        def check_stopping(*_: object) -> None:
            if stopping.is_set():
                raise CancelledError

        model.set_attn_implementation(paged_attention.NAME)
        # A pass can take seconds on a CPU, which is too long to wait after Ctrl-C.
        for layer in model.model.layers:
            layer.register_forward_pre_hook(check_stopping)
        # glibc keeps twice the largest block that it has freed. With less, every layer faults in new pages.
        torch.empty(_LARGEST_KEPT_BLOCK, dtype=torch.uint8)
        last = model.model.layers[-1]
        last.mlp = _OnWantedRows(last.mlp)
        self._model = model
        self._pool = pool
        self._waiting: deque[Sequence] = deque()
        self._running: list[Sequence] = []

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running)

    def add(self, generation: Generation) -> None:
        if generation.tokens.max() >= self._model.config.vocab_size:
            generation.fail(
                RequestError("The prompt has a token that the model lacks. Use the model's own tokenizer.")
            )
        sequence = Sequence(generation)
        # A short request often continues a finished one. It goes first, while those pages are still there.
        if generation.room <= PAGE:
            sequence.rank = sequence.pending - max(map(sequence.common_prefix, self._pool.retired), default=0)
        insort(self._waiting, sequence, key=lambda each: each.rank)

    def step(self) -> None:
        self._make_room()
        self._admit()
        if feeds := self._choose_feeds():
            has_one_core = self._pool.keys.is_cpu and fewer_threads() == 1
            passes = _halves(feeds) if has_one_core else [feeds]
            for fed, outputs in zip(passes, map_on_cores(self._forward, passes), strict=True):
                for (sequence, feed), logits in zip(fed.items(), outputs, strict=True):
                    self._advance(sequence, feed, logits)
        for sequence in [sequence for sequence in self._running if sequence.generation.done.is_set()]:
            self._running.remove(sequence)
            self._pool.retire(sequence)

    def _make_room(self) -> None:
        """Give every running sequence pages for its tokens. If there are too few, the newest start over."""
        while not all(self._pool.grow(sequence, len(sequence.tokens)) for sequence in self._running):
            newest = self._running.pop()
            self._pool.release(newest)
            newest.rank = 0
            self._waiting.appendleft(newest)

    def _admit(self) -> None:
        """Start waiting sequences while the next pass has rows to spare, and the pool has pages."""
        rows = sum(sequence.pending for sequence in self._running)
        postponed = []
        while self._waiting and rows < _MAX_ROWS and len(self._running) < _MAX_RUNNING:
            sequence = self._waiting.popleft()
            if sequence.generation.done.is_set():
                continue
            common = {other: sequence.common_prefix(other) for other in (*self._pool.retired, *self._running)}
            donor = max(common, key=lambda other: min(common[other], other.computed), default=sequence)
            ready = min(common.get(donor, 0), donor.computed)
            if any(common[other] >= ready + _MIN_WAIT_TOKENS for other in self._running):
                postponed.append(sequence)
            elif self._start(sequence, donor, ready):
                rows += sequence.pending
            else:
                postponed.append(sequence)
                break
        self._waiting.extendleft(reversed(postponed))

    def _start(self, sequence: Sequence, donor: Sequence, ready: int) -> bool:
        length = len(sequence.tokens)
        used = {page for other in self._running for page in other.pages} | {*donor.pages[: ready // PAGE]}
        needed = -(-length // PAGE) - ready // PAGE
        # Running replies need room to grow, or they would soon push this one out again.
        reserved = sum(map(_pages_to_come, self._running)) if sequence.generation.room > PAGE else 0
        if len(used) + needed + reserved > self._pool.count:
            return False
        self._pool.inherit(sequence, donor, ready)
        self._pool.grow(sequence, length)
        if length == sequence.generation.prompt_length:
            sequence.generation.cached = sequence.computed
        self._running.append(sequence)
        return True

    def _choose_feeds(self) -> _Feeds:
        """Return the tokens that each sequence puts in the next pass: those pending, then any guesses."""
        feeds, spare = {}, _MAX_ROWS
        for sequence in self._running:
            if spare:
                feeds[sequence] = sequence.tokens[sequence.computed :][:spare].tolist()
                spare -= len(feeds[sequence])
        # A guess costs a row. A right one saves a row, and its share of a pass.
        rows = _MAX_ROWS - spare
        for sequence, feed in feeds.items():
            if len(feed) == sequence.pending == 1:
                guesses = _draft(sequence.tokens, rows / (rows + _PASS_COST))[: sequence.generation.room - 1]
                if self._pool.grow(sequence, len(sequence.tokens) + len(guesses)):
                    feed += guesses
        return feeds

    @torch.inference_mode()
    def _forward(self, feeds: _Feeds) -> list[Logits]:
        """Run one pass. Return each sequence's logits, from its last pending token on."""
        tokens: list[int] = []
        segments, wanted = [], []
        for sequence, feed in feeds.items():
            rows = range(len(tokens), len(tokens) + len(feed))
            segments.append(paged_attention.Segment(rows, sequence.computed, sequence.pages))
            wanted.append(rows[sequence.pending - 1 :])
            tokens += feed
        plan = paged_attention.AttentionPlan(self._pool, segments, self._model.config.num_attention_heads)
        device = plan.positions.device
        _wanted_rows.set(torch.tensor([row for rows in wanted for row in rows] or [0], device=device))
        output = self._model(
            input_ids=torch.tensor([tokens], device=device),
            position_ids=plan.positions[None],
            logits_to_keep=_wanted_rows.get(),
            use_cache=False,
            plan=plan,
        )
        sizes = [len(rows) for rows in wanted]
        return [part.numpy() for part in output.logits[0, : sum(sizes)].cpu().float().split(sizes)]

    def _advance(self, sequence: Sequence, feed: list[int], logits: Logits) -> None:
        """Take tokens from `logits` for as long as they confirm the guesses."""
        guesses = [*feed[sequence.pending :], None]
        sequence.computed += min(len(feed), sequence.pending)
        for row, guess in zip(logits, guesses, strict=False):
            if sequence.generation.done.is_set() or sequence.generation.advance(row) != guess:
                break
            sequence.computed += 1


class _OnWantedRows(torch.nn.Module):
    """The last layer's feed-forward block, which only the rows that give logits need."""

    def __init__(self, block: torch.nn.Module) -> None:
        super().__init__()
        self.block = block

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        rows = _wanted_rows.get()
        return torch.zeros_like(hidden).index_copy_(1, rows, self.block(hidden[:, rows]))


def _halves(feeds: _Feeds) -> list[_Feeds]:
    """Split a pass so that a shared core can take half, unless a half is too small to be worth it."""
    halves: list[_Feeds] = [{}, {}]
    for sequence, feed in sorted(feeds.items(), key=lambda each: -len(each[1])):
        min(halves, key=_row_count)[sequence] = feed
    return halves if min(map(_row_count, halves)) >= _PASS_COST else [feeds]


def _row_count(feeds: _Feeds) -> int:
    return sum(map(len, feeds.values()))


def _pages_to_come(sequence: Sequence) -> int:
    written = len(sequence.tokens) - sequence.generation.prompt_length
    return -(-min(sequence.generation.room, max(_USUAL_REPLY - written, PAGE)) // PAGE)


def _draft(tokens: Tokens, min_chance: float) -> list[int]:
    """Guess the next tokens: what followed the longest earlier match of the ending, while that is likely.

    Reasoning repeats the question and the demos a great deal, and one pass can confirm several guesses. One
    is kept only if the model chooses the same token, so this changes the speed and never the reply.

    >>> _draft(np.array([1, 2, 3, 4, 5, 6, 9, 1, 2, 3]), min_chance=0.25)
    [4, 5]
    """
    ends, matched = np.arange(len(tokens) - 1), 0
    while matched < _MAX_MATCH:
        longer = ends[(ends >= matched) & (tokens[ends - matched] == tokens[-1 - matched])]
        if not len(longer):
            break
        ends, matched = longer, matched + 1
    if not matched:
        return []
    # A match of n tokens goes on about n times in n + 3.
    following = tokens[ends[-1] + 1 :][:_MAX_DRAFT]
    lengths = matched + np.arange(len(following))
    return following[np.cumprod(lengths / (lengths + 3)) >= min_chance].tolist()


class PlainRunner:
    """Lets `generate` keep the model's state, while the generation chooses each token and the end."""

    def __init__(self, model: PreTrainedModel) -> None:
        # The model's own defaults, such as a repetition penalty, would change the logits that we see.
        model.generation_config = GenerationConfig(do_sample=False, use_cache=True)
        self._model = model
        self._waiting: deque[Generation] = deque()

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def add(self, generation: Generation) -> None:
        self._waiting.append(generation)

    @on_free_cores()
    def step(self) -> None:
        generation = self._waiting.popleft()
        if generation.done.is_set():
            return

        def choose(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            forced = torch.full_like(logits, -torch.inf)
            if not generation.done.is_set():
                forced[0, generation.advance(logits[0].float().cpu().numpy())] = 0
            return forced

        def is_done(tokens: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
            return torch.tensor([generation.done.is_set()], device=tokens.device)

        prompt = torch.tensor(generation.tokens, device=self._model.device)[None]
        try:
            self._model.generate(
                prompt,
                attention_mask=torch.ones_like(prompt),
                max_new_tokens=generation.room,
                logits_processor=[choose],
                stopping_criteria=[is_done],
            )
        except (IndexError, RuntimeError, TypeError, ValueError) as error:
            generation.fail(RequestError(f"The model failed on this request: {error}"))


Runner: TypeAlias = BatchRunner | PlainRunner
