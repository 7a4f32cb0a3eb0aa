"""Choose the type that a model runs in."""

import torch
from transformers import PreTrainedConfig

from cotkit.errors import InputError, unknown
from cotkit.models.embedded import batching, int8
from cotkit.models.embedded.linear import product_type

DTYPES = ("auto", "bfloat16", "float16", "float32", "int8")
# Narrower models, of under a billion weights, are light enough as they are.
_NARROWEST_FOR_INT8 = 1536


def choose_dtype(name: str, device: str, config: PreTrainedConfig) -> str:
    """Resolve `auto` to the fastest type that the device has kernels for, and check any other."""
    if name not in DTYPES:
        raise unknown("dtype", name, DTYPES)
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


def _runs_in_float16(config: PreTrainedConfig) -> bool:
    """A model that was trained in bfloat16 may count on its range. Gemma does, however it was saved."""
    saved_so = config.dtype == torch.float16 and "gemma" not in config.model_type
    return saved_so or config.model_type in batching.ARCHITECTURES


def _obstacle_to_int8(device: torch.device, config: PreTrainedConfig) -> str | None:
    if not int8.supported(device):
        return "needs an x86 CPU with AVX2 as the device"
    if not batching.fits(config):
        return f"is for Llama and its kin with no sliding window, which {config.name_or_path} is not"
    if getattr(config, "quantization_config", None):
        return f"is for unquantized weights, and those of {config.name_or_path} are quantized"
    return None
