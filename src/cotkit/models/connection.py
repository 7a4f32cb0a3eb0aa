"""Get a DSPy LM from a vLLM server, or from a model loaded in this process."""

import os
from typing import Any

from cotkit.errors import InputError
from cotkit.models.addresses import checked_variable
from cotkit.models.link import Address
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
    key_variable: str | None = None,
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

    With `url`, `model` is the served name, needed only when the server has several; the key comes from
    VLLM_API_KEY or the `key_variable` named, and for OpenAI's own host from OPENAI_API_KEY. Without it,
    `model` is a Hub id or a folder, and `dtype` and `device` apply. `thinking` switches a thinking model's
    mode. Other `options`, such as `top_p`, go with every request; one that the model cannot apply is refused.
    """
    # Otherwise DSPy fetches a price list from GitHub on first use.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    if url and (dtype, device) != ("auto", "auto"):
        raise InputError(
            "dtype and device are for the embedded model, and a server chooses its own. "
            "Leave them out, or give them to the server: `cotkit serve MODEL --dtype float32`."
        )
    name = os.fspath(model) if model else None if url else DEFAULT_MODEL
    template = options.pop("chat_template_kwargs", {}) | (
        {} if thinking is None else {"enable_thinking": thinking}
    )
    if template:
        options[TEMPLATE_OPTIONS] = template
    # By itself it asks for none, and bounds the requests that do.
    most_logprobs = None if options.get("logprobs") else options.pop("top_logprobs", None)
    return LM(
        Address(name, url, checked_variable(key_variable), timeout, dtype, device, most_logprobs),
        temperature=temperature,
        max_tokens=max_tokens,
        cache=cache,
        num_retries=num_retries,
        **options,
    )
