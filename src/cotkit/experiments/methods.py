"""The table of methods. A method is the settings that it takes, and a function that builds its program.

To add one, give it an entry in `METHODS`, and give any new setting a field in `MethodSettings`. Specs, the
command line, `cotkit list` and the run folder all go by these two.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import dspy
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from cotkit import programs
from cotkit.data import Task
from cotkit.models import DEFAULT_EMBEDDER
from cotkit.models.encoders import DEFAULT_CROSS_ENCODER, DEFAULT_ENTAILER
from cotkit.models.lm import DEFAULT_MAX_TOKENS
from cotkit.programs.classify import is_closed_choice
from cotkit.programs.cot import DemoLayout
from cotkit.programs.extract import Extract
from cotkit.programs.label_sets import label_set_for
from cotkit.programs.sums import is_numeric
from cotkit.selectors import AutoCoT, Baseline, ClassifyPlus, PACoT, PACoTPlus, PACoTSums, PACoTVote, Selector
from cotkit.selectors.cascade import ClassifyCascade
from cotkit.selectors.extract_plus import ExtractPlus
from cotkit.selectors.pa_cot_plus import DEFAULT_HELD_OUT
from cotkit.selectors.selector import DEFAULT_K

AUTO = "auto"  # Stands for the method that `auto.choose_method` gives a task.
DEFAULT_SELECTOR = "pa-cot"


def _no_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    return value


Whole = Annotated[int, BeforeValidator(_no_flag), Field(ge=0)]
Count = Annotated[int, BeforeValidator(_no_flag), Field(ge=1)]
Amount = Annotated[float, BeforeValidator(_no_flag), Field(ge=0, allow_inf_nan=False)]


class MethodSettings(BaseModel):
    """Every setting that some method takes.

    They decide replies, so a method's own are recorded with its rows, and may not change within a run folder.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    temperature: Amount = 0.0
    max_tokens: Count = DEFAULT_MAX_TOKENS
    layout: DemoLayout = "turns"
    always_ask: bool = False
    pool_size: Count = 128
    protocol: Literal["disjoint", "paper"] = "disjoint"
    k: Count = DEFAULT_K
    embedder: str = DEFAULT_EMBEDDER
    cross_encoder: str = DEFAULT_CROSS_ENCODER
    entailer: str = DEFAULT_ENTAILER
    explain: bool = False
    factors: list[str] | dict[str, str] | None = None  # Their names, or each name with its question.
    weights: dict[str, Amount] | None = None
    samples: Count = 5
    demos: Path | None = None
    keywords: list[str] | None = None
    pattern: Any = None
    demo_tokens: Count | None = None  # By default, half the room that the context has beside the reply.
    labels: bool = False
    sums: bool = True  # False keeps the voters of pa-cot-vote in words.
    held_out: Whole = DEFAULT_HELD_OUT  # The most questions in the trial of pa-cot-plus; 0 skips it.
    # It alone may change, as it only decides which rows the model is asked about.
    budget: Count | None = None


# Settings that go together.
SAMPLING = ("temperature", "max_tokens")
COT = (*SAMPLING, "layout", "always_ask")
POOL = ("pool_size", "protocol")
ENCODERS = ("embedder", "cross_encoder", "entailer")
_K_DEMOS = (*COT, *POOL, "k")
_PATTERNS = (*_K_DEMOS, "embedder", "keywords", "pattern")
_CONFIRMED = (*_PATTERNS, "demo_tokens", "labels")
_LABELLED_DEMOS = (*POOL, "embedder", "demo_tokens", "labels", "k")
_FACTORS = ("factors", "weights")


@dataclass(frozen=True)
class TaskFamily:
    """The tasks that a method can do."""

    name: str
    needs: str  # Ends the sentence "It needs ...".
    includes: Callable[[Task], bool]


QUESTIONS = TaskFamily("questions", "questions, not sentence pairs", lambda task: not task.is_similarity)
PAIRS = TaskFamily("pairs", "sentence pairs, not questions", lambda task: task.is_similarity)
CHOICES = TaskFamily(
    "choices",
    "one closed choice: labels from --choices, a row's own options, or --kind yes_no",
    lambda task: is_closed_choice(task.signature),
)
LABELS = TaskFamily(
    "labels",
    "the same labels for every row: from --choices, or --kind yes_no",
    lambda task: CHOICES.includes(task) and label_set_for(task.signature, {}) is not None,
)
NUMBERS = TaskFamily(
    "numbers",
    "a number as the answer",
    lambda task: QUESTIONS.includes(task) and is_numeric(task.signature) is not False,
)


@dataclass(frozen=True)
class Method:
    """A way to answer. Its program and its selector say what they will ask.

    Attributes:
        settings: the names of those that it takes, in the order in which they are recorded.
        program: builds the program from the settings and the task's signature.
        selector: builds the teleprompter. It is given the seed, and each setting beyond `COT` and `POOL`.
        inferred: the settings that its selector works out from the task, unless the user names them.
    """

    summary: str
    settings: tuple[str, ...]
    program: Callable[[MethodSettings, type[dspy.Signature]], dspy.Module]
    selector: Callable[..., Selector] | None = None
    family: TaskFamily = QUESTIONS
    inferred: tuple[str, ...] = ()

    @property
    def reasons(self) -> bool:
        """Whether it is built on `CoT`, so that its demos and its pool have rationales."""
        return set(COT) <= set(self.settings)

    def values(self, settings: MethodSettings) -> dict[str, Any]:
        """Return its own settings. One that is left to be inferred is None."""
        unnamed = set(self.inferred) - settings.model_fields_set
        return {name: None if name in unnamed else getattr(settings, name) for name in self.settings}


def _cot(settings: MethodSettings, signature: type[dspy.Signature]) -> dspy.Module:
    return programs.CoT(signature, layout=settings.layout, always_ask=settings.always_ask)


def _self_consistency(settings: MethodSettings, signature: type[dspy.Signature]) -> dspy.Module:
    # At temperature 0 every sample would be the same.
    sampling: dict[str, Any] = {"temperature": settings.temperature} if settings.temperature else {}
    return programs.SelfConsistency(_cot(settings, signature), settings.samples, **sampling)


def _classify(settings: MethodSettings, signature: type[dspy.Signature]) -> dspy.Module:
    return programs.Classify(signature, embedder=settings.embedder)


def _pa_cot(variant: str, clustered: str) -> Method:
    return Method(f"PA-CoT, clustering {clustered}", _PATTERNS, _cot, partial(PACoT, variant=variant))


def _sts(summary: str, settings: tuple[str, ...], program: Callable[[MethodSettings], dspy.Module]) -> Method:
    return Method(summary, settings, lambda given, _: program(given), family=PAIRS)


METHODS: Mapping[str, Method] = {
    "zero-shot": Method("Reason step by step, with no demos", COT, _cot),
    "direct": Method("Answer with no reasoning", SAMPLING, lambda _, signature: programs.Direct(signature)),
    "pa-cot": _pa_cot("concat", "the step count and the process"),
    "pa-cot-concat": Method("The paper's name for pa-cot", _PATTERNS, _cot, PACoT),
    "pa-cot-step": _pa_cot("step", "the step count"),
    "pa-cot-process": _pa_cot("process", "the operators or keywords"),
    "pa-cot-semantic": _pa_cot("semantic", "the rationale's text"),
    "pa-cot-sep": _pa_cot("sep", "the step and process vectors, joined"),
    "pa-cot-mean": _pa_cot("mean", "the step and process vectors, averaged"),
    "pa-cot-heuristic": Method(
        "A demo for each step count", _K_DEMOS, _cot, partial(PACoT, variant="heuristic")
    ),
    "pa-cot-plus": Method(
        "Short demos that further replies confirm", (*_CONFIRMED, "held_out"), _cot, PACoTPlus
    ),
    "pa-cot-sums": Method("Only the sums, which code works out", _CONFIRMED, _cot, PACoTSums, NUMBERS),
    "pa-cot-vote": Method(
        "Words and sums check each other, or words vote", (*_CONFIRMED, "sums"), _cot, PACoTVote
    ),
    "classify": Method(
        "The likeliest label, with no reasoning", ("embedder", "demos"), _classify, family=CHOICES
    ),
    "classify-plus": Method(
        "classify, with demos that it labels itself",
        _LABELLED_DEMOS,
        _classify,
        ClassifyPlus,
        CHOICES,
        inferred=("pool_size", "k"),
    ),
    "classify-cascade": Method(
        "Embeddings first, and classify-plus where in doubt",
        (*_LABELLED_DEMOS, "budget"),
        _classify,
        ClassifyCascade,
        LABELS,
        inferred=("pool_size", "k"),
    ),
    "extract": Method(
        "Copy each value from the row, with its span",
        (*SAMPLING, *POOL, "demo_tokens", "labels", "k"),
        lambda _, signature: Extract(signature),
        ExtractPlus,
        inferred=("pool_size", "k"),
    ),
    "by-field": Method(
        "A step for each output, in turn",
        (*SAMPLING, "embedder"),
        lambda given, signature: programs.ByField(signature, embedder=given.embedder),
    ),
    "auto-cot": Method("A short demo from each cluster of questions", (*_K_DEMOS, "embedder"), _cot, AutoCoT),
    "cot-simple": Method("The demos with the fewest steps", _K_DEMOS, _cot, partial(Baseline, "simple")),
    "cot-complex": Method("The demos with the most steps", _K_DEMOS, _cot, partial(Baseline, "complex")),
    "random": Method("Random demos", _K_DEMOS, _cot, partial(Baseline, "random")),
    "manual": Method("Your own demos, from --demos", (*COT, "demos"), _cot),
    "self-consistency": Method("Vote over sampled replies", (*COT, "samples"), _self_consistency),
    "sts-standard": _sts("Ask for the score", SAMPLING, lambda _: programs.StandardSTS()),
    "sts-zero-shot-cot": _sts("Reason, then score", SAMPLING, lambda _: programs.ZeroShotCoTSTS()),
    "cot-sts": _sts(
        "Score four factors in one reply",
        (*SAMPLING, *_FACTORS),
        lambda given: programs.CoTSTS(given.factors, given.weights),
    ),
    "cot-sts-soft": _sts(
        "A yes-or-no question for each factor",
        _FACTORS,
        lambda given: programs.SoftSTS(given.factors, given.weights),
    ),
    "cot-sts-fused": _sts(
        "cot-sts-soft and the embeddings' cosine",
        ("embedder", *_FACTORS),
        lambda given: programs.FusedSTS(given.factors, given.weights, embedder=given.embedder),
    ),
    "sts-plus": _sts(
        "An embedder, a cross-encoder and entailment",
        (*ENCODERS, "explain"),
        lambda given: programs.STSPlus(
            given.embedder, given.cross_encoder, given.entailer, explain=given.explain
        ),
    ),
    "embedding": _sts(
        "The cosine alone, with no language model",
        ("embedder",),
        lambda given: programs.EmbeddingSTS(given.embedder),
    ),
}
