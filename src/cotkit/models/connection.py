"""Get a DSPy LM from a vLLM server, or from a model loaded in this process."""

import os
from pathlib import Path
from typing import Any

from cotkit.errors import InputError
from cotkit.models.backend import Engine, Source
from cotkit.models.lm import LM
from cotkit.models.request_options import TEMPLATE_OPTIONS

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
DEFAULT_MAX_TOKENS = 512
DEFAULT_TIMEOUT = 900.0
DEFAULT_RETRIES = 4


def connect(
    model: str | os.PathLike[str] | None = None,
    *,
    url: str | None = None,
    temperature: float = 0.0,
    max_tokens: int = DEFAULT_MAX_TOKENS,
    thinking: bool | None = None,
    cache: bool = True,
    timeout: float = DEFAULT_TIMEOUT,
    num_retries: int = DEFAULT_RETRIES,
    dtype: str = "auto",
    device: str = "auto",
    **options: Any,
) -> LM:
    """Return a DSPy LM.

        dspy.configure(lm=cotkit.connect(url="http://localhost:8000/v1"))
        dspy.configure(lm=cotkit.connect("HuggingFaceTB/SmolLM2-1.7B-Instruct"))

    With `url`, `model` is the served name, needed only when the server has several; the key comes
    from VLLM_API_KEY, or for OpenAI's own host from OPENAI_API_KEY. Without it, `model` is a Hub id or a
    folder, and `dtype` and `device` apply. `thinking` switches a thinking model's mode. Other `options`,
    such as `top_p`, go with every request, and one that the model cannot apply is refused.
    """
    # Otherwise DSPy fetches a price list from GitHub on first use.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    if url and (dtype, device) != ("auto", "auto"):
        raise InputError(
            "dtype and device are for the embedded model, and a server chooses its own. "
            "Leave them out, or give them to the server: `cotkit serve MODEL --dtype float32`."
        )
    name = None if model is None else os.fspath(model)
    backend, source = _served(url, name, timeout) if url else _embedded(name or DEFAULT_MODEL, dtype, device)
    template = options.pop("chat_template_kwargs", {}) | (
        {} if thinking is None else {"enable_thinking": thinking}
    )
    if template:
        options[TEMPLATE_OPTIONS] = template
    return LM(
        backend,
        source,
        # By itself it asks for none, and bounds the requests that do.
        most_logprobs=None if options.get("logprobs") else options.pop("top_logprobs", None),
        temperature=temperature,
        max_tokens=max_tokens,
        cache=cache,
        num_retries=num_retries,
        **options,
    )


def _served(url: str, model: str | None, timeout: float) -> tuple[Engine, Source]:
    from cotkit.models.server import ServerEngine

    engine = ServerEngine(url, model, timeout=timeout)
    return engine, Source(engine.model, engine.weights, engine.url, vllm_options=engine.is_vllm)


def _embedded(model: str, dtype: str, device: str) -> tuple[Engine, Source]:
    from cotkit.models.embedded import EmbeddedEngine

    engine = EmbeddedEngine(model, dtype=dtype, device=device)
    # Stored replies and run folders know a model's folder by this name.
    saved = max((file.stat().st_mtime_ns for file in Path(model).glob("*.safetensors")), default=None)
    return engine, Source(model, f"{model} in {engine.dtype}" + (f", saved at {saved}" if saved else ""))
