"""The table of methods: each name, with its settings and the program and selector behind it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import dspy

from cotkit import programs
from cotkit.data import Task
from cotkit.errors import unknown
from cotkit.experiments import spec as settings
from cotkit.experiments.spec import Group
from cotkit.programs.classify import Classify, is_closed_choice
from cotkit.programs.sts_plus import STSPlus
from cotkit.programs.sums import is_numeric
from cotkit.selectors import AutoCoT, Baseline, ClassifyPlus, PACoT, PACoTPlus, PACoTSums, PACoTVote, Selector

AUTO = "auto"  # Stands for the method that `auto.take` gives a task.
DEFAULT_SELECTOR = "pa-cot"

Given = TypeVar("Given", bound=Group)


@dataclass(frozen=True)
class TaskFamily:
    """The tasks that a method can do."""

    name: str
    needs: str  # Ends the sentence "It needs ...".
    includes: Callable[[Task], bool]


QUESTIONS = TaskFamily("questions", "questions, not sentence pairs", lambda task: task.kind != "similarity")
PAIRS = TaskFamily("pairs", "sentence pairs, not questions", lambda task: task.kind == "similarity")
CHOICES = TaskFamily(
    "choices",
    "one closed choice: labels from --choices, a row's own options, or --kind yes_no",
    lambda task: is_closed_choice(task.signature),
)
NUMBERS = TaskFamily(
    "numbers",
    "a number as the answer",
    lambda task: QUESTIONS.includes(task) and is_numeric(task.signature) is not False,
)


@dataclass(frozen=True)
class Method(Generic[Given]):
    """A way to answer. Its program and its selector say what they will ask.

    Attributes:
        program: makes the program from the settings and the task's signature.
        selector: makes the teleprompter from the seed and those settings that are a selector's own.
    """

    summary: str
    settings: type[Given]
    program: Callable[[Given, type[dspy.Signature]], dspy.Module]
    selector: Callable[..., Selector] | None = None
    sort: TaskFamily = QUESTIONS

    def takes(self, group: type[Group]) -> bool:
        return issubclass(self.settings, group)


def _cot(given: settings.Reasoning, signature: type[dspy.Signature]) -> dspy.Module:
    return programs.CoT(signature, layout=given.layout, always_ask=given.always_ask)


def _self_consistency(given: settings.Resampling, signature: type[dspy.Signature]) -> dspy.Module:
    # At temperature 0 every sample would be the same.
    sampling: dict[str, Any] = {"temperature": given.temperature} if given.temperature else {}
    return programs.SelfConsistency(_cot(given, signature), given.samples, **sampling)


def _classify(given: settings.Embedding, signature: type[dspy.Signature]) -> dspy.Module:
    return Classify(signature, embedder=given.embedder)


def _pa_cot(variant: str, clustered: str) -> Method[settings.Patterns]:
    return Method(f"PA-CoT, clustering {clustered}", settings.Patterns, _cot, partial(PACoT, variant=variant))


def _scoring(summary: str, group: type[Given], program: Callable[[Given], dspy.Module]) -> Method[Given]:
    return Method(summary, group, lambda given, _: program(given), sort=PAIRS)


METHODS: Mapping[str, Method[Any]] = {
    "zero-shot": Method("Reason step by step, with no demos", settings.Reasoning, _cot),
    "direct": Method("Answer with no reasoning", settings.Sampling, lambda _, task: programs.Direct(task)),
    "pa-cot": _pa_cot("concat", "the step count and the process"),
    "pa-cot-concat": Method("The paper's name for pa-cot", settings.Patterns, _cot, PACoT),
    "pa-cot-step": _pa_cot("step", "the step count"),
    "pa-cot-process": _pa_cot("process", "the operators or keywords"),
    "pa-cot-semantic": _pa_cot("semantic", "the rationale's text"),
    "pa-cot-sep": _pa_cot("sep", "the step and process vectors, joined"),
    "pa-cot-mean": _pa_cot("mean", "the step and process vectors, averaged"),
    "pa-cot-heuristic": Method(
        "A demo for each step count", settings.Selecting, _cot, partial(PACoT, variant="heuristic")
    ),
    "pa-cot-plus": Method("Short demos that further replies confirm", settings.Trying, _cot, PACoTPlus),
    "pa-cot-sums": Method(
        "Only the sums, which code works out", settings.Confirming, _cot, PACoTSums, NUMBERS
    ),
    "pa-cot-vote": Method(
        "Words and sums check each other, or words vote", settings.VotingSettings, _cot, PACoTVote
    ),
    "classify": Method(
        "The likeliest label, with no reasoning", settings.Classifying, _classify, sort=CHOICES
    ),
    "classify-plus": Method(
        "classify, with demos that it labels itself", settings.SelfLabelling, _classify, ClassifyPlus, CHOICES
    ),
    "auto-cot": Method("A short demo from each cluster of questions", settings.Clustering, _cot, AutoCoT),
    "cot-simple": Method(
        "The demos with the fewest steps", settings.Selecting, _cot, partial(Baseline, "simple")
    ),
    "cot-complex": Method(
        "The demos with the most steps", settings.Selecting, _cot, partial(Baseline, "complex")
    ),
    "random": Method("Random demos", settings.Selecting, _cot, partial(Baseline, "random")),
    "manual": Method("Your own demos, from --demos", settings.Manual, _cot),
    "self-consistency": Method("Vote over sampled replies", settings.Resampling, _self_consistency),
    "sts-standard": _scoring("Ask for the score", settings.Sampling, lambda _: programs.StandardSTS()),
    "sts-zero-shot-cot": _scoring(
        "Reason, then score", settings.Sampling, lambda _: programs.ZeroShotCoTSTS()
    ),
    "cot-sts": _scoring(
        "Score four factors in one reply",
        settings.WrittenFactors,
        lambda given: programs.CoTSTS(given.factors, given.weights),
    ),
    "cot-sts-soft": _scoring(
        "A yes-or-no question for each factor",
        settings.Factors,
        lambda given: programs.SoftSTS(given.factors, given.weights),
    ),
    "cot-sts-fused": _scoring(
        "cot-sts-soft and the embeddings' cosine",
        settings.FusedFactors,
        lambda given: programs.FusedSTS(given.factors, given.weights, embedder=given.embedder),
    ),
    "sts-plus": _scoring(
        "An embedder, a cross-encoder and entailment",
        settings.Explaining,
        lambda given: STSPlus(given.embedder, given.cross_encoder, given.entailer, explain=given.explain),
    ),
    "embedding": _scoring(
        "The cosine alone, with no language model",
        settings.Embedding,
        lambda given: programs.EmbeddingSTS(given.embedder),
    ),
}


def method_named(name: str) -> Method[Any]:
    if name not in METHODS:
        raise unknown("method", name, [AUTO, *METHODS])
    return METHODS[name]
