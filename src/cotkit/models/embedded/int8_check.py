"""Measure what 8 bits cost a model. Activations far larger than the rest leave the others no steps."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from cotkit.errors import InputError
from cotkit.files import digest, read_json, write_json
from cotkit.models.embedded import int8
from cotkit.paths import cache_dir

MAX_LOSS = 0.015
"""The median divergence from float32 of a token's chances, in nats. It is twice the default model's."""

_PASSAGE = """\
Q: A baker makes 48 rolls and sells a third of them before noon. She then bakes 15 more. How many has she now?
A: A third of 48 is 16, which leaves 32. With 15 more she has 47. The answer is 47.

Message: My card has not come, though I ordered it on 3 March. Could you send another to my new address?
The customer asks about a delivery, and is polite but worried, so the right team to answer is shipping."""


def checked(
    read: Callable[[], PreTrainedModel], tokenizer: PreTrainedTokenizerBase, identity: dict[str, Any]
) -> tuple[PreTrainedModel, float]:
    """Return the model in 8 bits, and its loss. That is measured once for a set of weights, and kept."""
    if (loss := known_loss(identity)) is not None:
        return int8.quantized(read), loss
    tokens = torch.tensor([tokenizer.encode(_PASSAGE, verbose=False)])
    exact = _logprobs(int8.unrounded(read()), tokens)
    model = int8.quantized(read)
    loss = (exact.exp() * (exact - _logprobs(model, tokens))).sum(-1).median().item()
    with suppress(InputError, OSError):  # It is then measured again.
        write_json(_path(identity), {"loss": loss})
    return model, loss


def known_loss(identity: dict[str, Any]) -> float | None:
    with suppress(InputError, KeyError, OSError, TypeError, ValueError):
        return float(read_json(_path(identity), "check of int8")["loss"])
    return None


def _path(identity: dict[str, Any]) -> Path:
    return cache_dir() / "int8" / f"{digest([identity['weights'], identity['revision'], _PASSAGE])[:16]}.json"


@torch.no_grad()
def _logprobs(model: PreTrainedModel, tokens: torch.Tensor) -> torch.Tensor:
    # A tokenizer may have tokens that the model lacks.
    return model(tokens % model.config.vocab_size, use_cache=False).logits[0].log_softmax(-1)
