"""A transformers model in this process, which answers as a vLLM server would.

`engine` turns each request into a `generation`, and gives it to one of the `runners` on a thread of its own.
Llama and its kin are batched with `paged_attention`, and on a CPU use the `kernels` of their `precision`.
"""

from cotkit.models.embedded.engine import EmbeddedEngine

__all__ = ["EmbeddedEngine"]
