"""Choose a device, and read a model from a folder, the Hub's cache or the Hub."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.utils import cached_file

from cotkit.errors import InputError
from cotkit.files import digest
from cotkit.models.checkpoints import cached_folder, folder_identity, quiet_loading

_WEIGHT_SCALE = re.compile(r"[._]scales?(?:_\w+)?$")
_DECISIVE_FILES = (
    "*.safetensors",
    "config.json",
    "generation_config.json",
    "tokenizer.*",
    "vocab.*",
    "merges.*",
)


def choose_device(name: str, dtype: str = "auto") -> str:
    """Resolve `auto` to the fastest device that runs `dtype`, and check that any other is present."""
    if name == "auto" and dtype == "int8":
        return "cpu"
    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        torch.empty(0, device=name)
    except (AssertionError, ImportError, RuntimeError) as error:
        raise InputError(f"Cannot use the device {name!r}: {_gist(error)}. Use 'auto' or 'cpu'.") from error
    return name


def read_config_and_tokenizer(model: str) -> tuple[PreTrainedConfig, PreTrainedTokenizerBase]:
    """Return the configuration and tokenizer of a causal language model, which may also see images."""
    config = _read(AutoConfig, model)
    # BERT and its kin have a causal head too, so the class that the weights were saved from decides.
    saved_as = config.architectures or ["CausalLM"]
    generates = any(name.endswith(("CausalLM", "LMHeadModel", "Generation")) for name in saved_as)
    is_known = type(config) in MODEL_FOR_CAUSAL_LM_MAPPING or _is_for_images(config)
    if not is_known or config.is_encoder_decoder or not generates:
        raise InputError(
            f"{model} is a {config.model_type} model that cannot continue a text. "
            "Name a causal language model, such as HuggingFaceTB/SmolLM2-1.7B-Instruct."
        )
    # Mistral 3's files state a wrong way to split text.
    mended = {"fix_mistral_regex": True} if config.model_type == "mistral3" else {}
    # Mistral's own tokenizer, which comes with vLLM, has no chat template.
    tokenizer = _read(AutoTokenizer, model, mistral_format=False, **mended)
    # SmolLM3's files ask for spaces before punctuation to be removed, which transformers warns of.
    tokenizer.clean_up_tokenization_spaces = False
    if _is_for_images(config) and not tokenizer.chat_template:
        tokenizer.chat_template = _processors_template(model)
    # The first call also sets the tokenizer's options, which threads cannot do at once.
    if not tokenizer.encode("a", add_special_tokens=False):
        raise InputError(f"{model} has no tokenizer. Save one beside its config.json.")
    return config, tokenizer


def identity(model: str, tokenizer: PreTrainedTokenizerBase, dtype: str) -> dict[str, Any]:
    """Return what decides the replies of a model whose configuration and tokenizer have been read."""
    is_folder = Path(model).is_dir()
    snapshot = None if is_folder else cached_folder(model)
    return {
        "weights": folder_identity(Path(model), _DECISIVE_FILES) if is_folder else model,
        "revision": snapshot.name if snapshot else None,
        "template": digest([tokenizer.chat_template, tokenizer.special_tokens_map])[:12],
        "precision": dtype,
    }


def read_weights(model: str, config: PreTrainedConfig, dtype: str, device: str) -> PreTrainedModel:
    """Return the model, ready for inference on `device`. In `auto`, the weights are mapped and not copied."""
    auto_class = AutoModelForImageTextToText if _is_for_images(config) else AutoModelForCausalLM
    loaded, report = _read(auto_class, model, dtype=dtype, use_safetensors=True, output_loading_info=True)
    # transformers fills the gaps with random numbers.
    if missing := sorted(report["missing_keys"]):
        raise InputError(
            f"{model} lacks {len(missing)} weights, such as {missing[0]}. Save or fetch it again."
        )
    # It also skips the scales of a quantization that it does not know, and uses the raw numbers.
    if scales := sorted(key for key in report["unexpected_keys"] if _WEIGHT_SCALE.search(key)):
        raise InputError(
            f"{model} is quantized in a way that transformers cannot read: it would skip {scales[0]}. "
            "Serve it with vLLM and pass the URL, or use the unquantized model."
        )
    return loaded.to(device).requires_grad_(False)


def context_length(config: PreTrainedConfig, tokenizer: PreTrainedTokenizerBase) -> int:
    """Return the most tokens that the model takes, prompt and reply together."""
    stated = getattr(config.get_text_config(), "max_position_embeddings", None)
    # A tokenizer with no limit reports 10**30.
    return int(stated or min(tokenizer.model_max_length, 32768))


def end_tokens(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> frozenset[int]:
    """Return the tokens that end a reply."""
    stated = model.generation_config.eos_token_id
    tokens = [*stated] if isinstance(stated, list | tuple) else [stated]
    return frozenset(token for token in [*tokens, tokenizer.eos_token_id] if token is not None)


def _is_for_images(config: PreTrainedConfig) -> bool:
    """Say whether transformers loads the model only with its vision tower, which text then leaves idle."""
    kind = type(config)
    return kind in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING and kind not in MODEL_FOR_CAUSAL_LM_MAPPING


def _processors_template(model: str) -> str | None:
    """Return the chat template from the file in which older checkpoints keep it, and no tokenizer looks."""
    for offline in (True, False):
        with suppress(OSError, KeyError, ValueError):
            path = cached_file(model, "chat_template.json", local_files_only=offline)
            return str(json.loads(Path(path).read_bytes())["chat_template"])
    return None


def _read(auto_class: Any, model: str, **options: Any) -> Any:
    options["trust_remote_code"] = False
    # The cache comes first, so that a model once fetched never waits on the network. That takes two calls:
    # `from_pretrained` asks the Hub before the cache, and with `local_files_only` it never fetches.
    with quiet_loading(), suppress(Exception):
        found = auto_class.from_pretrained(model, local_files_only=True, **options)
        # With no vocabulary in the cache, transformers makes an empty tokenizer.
        if auto_class is not AutoTokenizer or found.encode("a", add_special_tokens=False):
            return found
    try:
        return auto_class.from_pretrained(model, **options)
    except Exception as error:  # The Hub client, JSON, safetensors and tokenizers each raise their own.
        raise InputError(_explain(model, auto_class, error)) from error


def _explain(model: str, auto_class: Any, error: Exception) -> str:
    if "trust_remote_code" in str(error):
        return f"{model} needs its own code, which cotkit does not run. Serve it with vLLM, and pass the URL."
    if auto_class is AutoConfig and isinstance(error, OSError) and not Path(model).is_dir():
        return (
            f"Cannot find the model {model!r}: it is not a folder, and the Hugging Face Hub did not give it. "
            "Check the name and the network; a private or gated model also needs `hf auth login`."
        )
    return f"Cannot load {model}: {_gist(error)}. It needs config.json, a tokenizer and safetensors weights."


def _gist(error: Exception) -> str:
    return str(error).strip().split("\n")[0].split(". ")[0].rstrip(".")
