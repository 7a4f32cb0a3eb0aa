"""Look up the figures that the papers published."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

_PAPER_NAMES = {"pa-cot-concat": "pa-cot"}


def published(metric: str, benchmark: str | None, method: str) -> dict[str, float]:
    """Return the paper's figure for each model that it measured; accuracy is in percent.

    >>> published("accuracy", "aqua", "pa-cot")
    {'LLaMA-2-7b-chat': 29.92, 'Qwen-7b-chat': 33.46}
    """
    method = _PAPER_NAMES.get(method, method)
    return {
        model: methods[method][benchmark]
        for model, methods in _papers()[metric]["models"].items()
        if benchmark in methods.get(method, ())
    }


def source(metric: str) -> str:
    return _papers()[metric]["source"]


@cache
def _papers() -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "papers.toml").read_text(encoding="utf-8"))
