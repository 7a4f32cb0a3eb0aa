"""The table of methods: each name, with the program and the selector behind it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dspy

from cotkit import programs, selectors
from cotkit.answers import Kind
from cotkit.errors import unknown
from cotkit.experiments.spec import Settings
from cotkit.selectors.confirmed import CANDIDATES_PER_DEMO, VOTING_SETS
from cotkit.selectors.retelling import RETELLINGS

DEFAULT_FOR_QUESTIONS = "pa-cot-plus"
DEFAULT_FOR_FEW_QUESTIONS = "zero-shot"
FEWEST_FOR_DEMOS = 16
"""Fewer questions make too small a pool, or would not repay the drawing of one."""
DEFAULT_FOR_PAIRS = "cot-sts-fused"
DEFAULT_SELECTOR = "pa-cot"

_SAMPLING = ("temperature", "max_tokens")
REASONING = (*_SAMPLING, "layout", "always_ask")
POOL = ("pool_size", "protocol")
_PATTERNS = ("embedder", "keywords", "pattern")
_FACTORS = ("factors", "weights")


def _cot(settings: Settings, kind: Kind | None) -> dspy.Module:
    return programs.CoT(kind, layout=settings.layout, always_ask=settings.always_ask)


def _self_consistency(settings: Settings, kind: Kind | None) -> dspy.Module:
    # At temperature 0 every sample would be the same.
    sampling: dict[str, Any] = {"temperature": settings.temperature} if settings.temperature else {}
    return programs.SelfConsistency(_cot(settings, kind), settings.samples, **sampling)


@dataclass(frozen=True)
class Method:
    """A way to answer.

    Attributes:
        uses: the settings that decide its replies. They are recorded, and may not change within a run folder.
        selector: makes its teleprompter from k, the seed and those of `uses` that are a selector's own.
        requests: the fewest and the most for one row, or for one sample of it.
        requests_a_demo: the most that its selector makes for each demo, beyond the pool.
    """

    summary: str
    program: Callable[[Settings, Any], dspy.Module] = _cot
    uses: tuple[str, ...] = REASONING
    selector: Callable[..., selectors.Selector] | None = None
    pairs: bool = False
    requests: tuple[int, int] = (1, 2)
    requests_a_demo: int = 0


def _selecting(summary: str, selector: Callable[..., selectors.Selector], *uses: str) -> Method:
    return Method(summary, uses=(*REASONING, *POOL, "k", *uses), selector=selector)


def _pa_cot(variant: str, clustered: str) -> Method:
    selector = partial(selectors.PACoT, variant=variant)
    return _selecting(f"PA-CoT, clustering {clustered}", selector, *_PATTERNS)


def _confirming(
    summary: str, selector: type[selectors.PACoTPlus], replies: tuple[int, int], *uses: str
) -> Method:
    method = _selecting(summary, selector, *_PATTERNS, "demo_tokens", "labels", *uses)
    fewest, most = method.requests
    return replace(
        method,
        requests=(fewest * replies[0], most * replies[1]),
        requests_a_demo=most * CANDIDATES_PER_DEMO * RETELLINGS,
    )


def _scoring(
    summary: str, program: Callable[[Settings], dspy.Module], uses: tuple[str, ...], requests: int
) -> Method:
    return Method(
        summary, lambda settings, _: program(settings), uses, pairs=True, requests=(requests, requests)
    )


METHODS: Mapping[str, Method] = {
    "zero-shot": Method("Reason step by step, with no demos"),
    "direct": Method(
        "Answer with no reasoning", lambda _, kind: programs.Direct(kind), _SAMPLING, requests=(1, 1)
    ),
    "pa-cot": _pa_cot("concat", "the step count and the process"),
    "pa-cot-concat": _selecting("The paper's name for pa-cot", selectors.PACoT, *_PATTERNS),
    "pa-cot-step": _pa_cot("step", "the step count"),
    "pa-cot-process": _pa_cot("process", "the operators or keywords"),
    "pa-cot-semantic": _pa_cot("semantic", "the rationale's text"),
    "pa-cot-sep": _pa_cot("sep", "the step and process vectors, joined"),
    "pa-cot-mean": _pa_cot("mean", "the step and process vectors, averaged"),
    "pa-cot-heuristic": _selecting(
        "A demo for each step count", partial(selectors.PACoT, variant="heuristic")
    ),
    "pa-cot-plus": _confirming(
        "Short demos that further replies confirm", selectors.PACoTPlus, (1, 1), "held_out"
    ),
    "pa-cot-vote": _confirming("Vote across sets of those demos", selectors.PACoTVote, (2, VOTING_SETS + 1)),
    "auto-cot": _selecting("A short demo from each cluster of questions", selectors.AutoCoT, "embedder"),
    "cot-simple": _selecting("The demos with the fewest steps", partial(selectors.Baseline, "simple")),
    "cot-complex": _selecting("The demos with the most steps", partial(selectors.Baseline, "complex")),
    "random": _selecting("Random demos", partial(selectors.Baseline, "random")),
    "manual": Method("Your own demos, from --demos", uses=(*REASONING, "demos")),
    "self-consistency": Method("Vote over sampled replies", _self_consistency, (*REASONING, "samples")),
    "sts-standard": _scoring("Ask for the score", lambda _: programs.StandardSTS(), _SAMPLING, 1),
    "sts-zero-shot-cot": _scoring("Reason, then score", lambda _: programs.ZeroShotCoTSTS(), _SAMPLING, 2),
    "cot-sts": _scoring(
        "Score four factors in one reply",
        lambda settings: programs.CoTSTS(settings.factors, settings.weights),
        (*_SAMPLING, *_FACTORS),
        1,
    ),
    "cot-sts-soft": _scoring(
        "A yes-or-no question for each factor",
        lambda settings: programs.SoftSTS(settings.factors, settings.weights),
        _FACTORS,
        4,
    ),
    "cot-sts-fused": _scoring(
        "cot-sts-soft and the embeddings' cosine",
        lambda settings: programs.FusedSTS(settings.factors, settings.weights, embedder=settings.embedder),
        (*_FACTORS, "embedder"),
        4,
    ),
    "embedding": _scoring(
        "The cosine alone, with no language model",
        lambda settings: programs.EmbeddingSTS(settings.embedder),
        ("embedder",),
        0,
    ),
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise unknown("method", name, METHODS)
    return METHODS[name]
