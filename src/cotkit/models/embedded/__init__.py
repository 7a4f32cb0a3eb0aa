"""A transformers model in this process, which answers as a vLLM server would.

`engine` turns each request into a `reply_job`, and a `worker` thread runs the jobs. Llama and its kin go
through `batching`, which builds on `pages`, `attention`, `drafts`, and `linear` or `int8` as `precision`
chooses. Other models go through `plain`. On both, `constraints` hold a reply to its form.
"""

from cotkit.models.embedded.engine import EmbeddedEngine

__all__ = ["EmbeddedEngine"]
