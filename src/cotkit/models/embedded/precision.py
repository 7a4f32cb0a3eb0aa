"""Choose the type that a model runs in, and measure what int8 costs it.

A few very large activations can drown the rest in 8 bits, so int8 does not suit every model. At its first
load, a model's chances for each token of a short passage are compared with float32's. If they differ too
much, `auto` takes a floating type. An explicit int8, or a run folder that began in it, gets a warning.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from cotkit.errors import InputError, unknown
from cotkit.files import cache_dir, digest, read_json, write_json
from cotkit.models.embedded import kernels, runners
from cotkit.models.embedded.kernels import product_type

_DTYPES = ("auto", "bfloat16", "float16", "float32", "int8")
# Narrower models, of under a billion weights, are light enough as they are.
_NARROWEST_FOR_INT8 = 1536

MAX_INT8_LOSS = 0.015
"""The median divergence from float32 of a token's chances, in nats. It is twice the default model's."""

_PASSAGE = """\
Q: A baker makes 48 rolls and sells a third of them before noon. She then bakes 15 more. How many has she now?
A: A third of 48 is 16, which leaves 32. With 15 more she has 47. The answer is 47.

Message: My card has not come, though I ordered it on 3 March. Could you send another to my new address?
The customer asks about a delivery, and is polite but worried, so the right team to answer is shipping."""


def choose_dtype(name: str, device: str, config: PreTrainedConfig) -> str:
    """Resolve `auto` to the fastest type that the device has kernels for, and check any other."""
    if name not in _DTYPES:
        raise unknown("dtype", name, _DTYPES)
    obstacle = _obstacle_to_int8(torch.device(device), config)
    if name == "int8" and obstacle:
        raise InputError(f"The dtype int8 {obstacle}. Use 'auto'.")
    if name != "auto":
        return name
    if not obstacle and config.hidden_size >= _NARROWEST_FOR_INT8:
        return "int8"
    return float_dtype(device, config)


def float_dtype(device: str, config: PreTrainedConfig) -> str:
    """Return the fastest floating type of the device that has the range which the model needs."""
    match torch.device(device).type:
        case "cpu":
            return str(product_type(torch.bfloat16, torch.device(device))).removeprefix("torch.")
        case "cuda" if torch.cuda.is_bf16_supported(including_emulation=False):
            return "bfloat16"
        case "cuda":
            return "float16" if _runs_in_float16(config) else "float32"
        case _:
            return "float16" if _runs_in_float16(config) else "bfloat16"


def cache_dtype(dtype: str) -> str:
    """Return the type of attention's keys and values. Beside int8, it is the fastest of 16 bits."""
    if dtype != "int8":
        return dtype
    return "bfloat16" if product_type(torch.bfloat16, torch.device("cpu")) == torch.bfloat16 else "float16"


def checked_int8(
    read: Callable[[], PreTrainedModel], tokenizer: PreTrainedTokenizerBase, identity: dict[str, Any]
) -> tuple[PreTrainedModel, float]:
    """Return the model in 8 bits, and its loss. That is measured once for a set of weights, and kept."""
    if (loss := known_int8_loss(identity)) is not None:
        return kernels.quantized(read), loss
    tokens = torch.tensor([tokenizer.encode(_PASSAGE, verbose=False)])
    exact = _logprobs(kernels.float32_reference(read()), tokens)
    model = kernels.quantized(read)
    loss = (exact.exp() * (exact - _logprobs(model, tokens))).sum(-1).median().item()
    with suppress(InputError, OSError):  # It is then measured again.
        write_json(_loss_file(identity), {"loss": loss})
    return model, loss


def known_int8_loss(identity: dict[str, Any]) -> float | None:
    with suppress(InputError, KeyError, OSError, TypeError, ValueError):
        return float(read_json(_loss_file(identity), "check of int8")["loss"])
    return None


def _runs_in_float16(config: PreTrainedConfig) -> bool:
    """A model that was trained in bfloat16 may count on its range. Gemma does, however it was saved."""
    saved_so = config.dtype == torch.float16 and "gemma" not in config.model_type
    return saved_so or config.model_type in runners.ARCHITECTURES


def _obstacle_to_int8(device: torch.device, config: PreTrainedConfig) -> str | None:
    if not kernels.supports_int8(device):
        return "needs an x86 CPU with AVX2 as the device"
    if not runners.can_batch(config):
        return f"is for Llama and its kin with no sliding window, which {config.name_or_path} is not"
    if getattr(config, "quantization_config", None):
        return f"is for unquantized weights, and those of {config.name_or_path} are quantized"
    return None


def _loss_file(identity: dict[str, Any]) -> Path:
    return cache_dir() / "int8" / f"{digest([identity['weights'], identity['revision'], _PASSAGE])[:16]}.json"


@torch.no_grad()
def _logprobs(model: PreTrainedModel, tokens: torch.Tensor) -> torch.Tensor:
    # A tokenizer may have tokens that the model lacks.
    return model(tokens % model.config.vocab_size, use_cache=False).logits[0].log_softmax(-1)
