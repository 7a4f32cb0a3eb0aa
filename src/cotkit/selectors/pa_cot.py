"""PA-CoT as its paper has it, with the steps that group traces by pattern, and the paper's baselines."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from cotkit.errors import InputError, unknown
from cotkit.models import DEFAULT_EMBEDDER
from cotkit.selectors import patterns
from cotkit.selectors.clustering import Description, Join, averaged, cluster, concatenated, pattern_text
from cotkit.selectors.patterns import Process, count_steps
from cotkit.selectors.selector import DEFAULT_K, Selector
from cotkit.selectors.steps import Draft, Filter, Pick, Step
from cotkit.selectors.traces import Trace, count_numeric, question_key

_AUTO_COT_WORDS = 60
_AUTO_COT_STEPS = 5


def _step(trace: Trace, process: Process) -> Description:
    return (str(count_steps(trace.rationale)),)


def _process(trace: Trace, process: Process) -> Description:
    return (" ".join(process(trace.rationale)),)


def _step_and_process(trace: Trace, process: Process) -> Description:
    return _step(trace, process) + _process(trace, process)


# How a trace is described, and how the embeddings of its parts are joined. With None, steps are counted.
PA_COT_VARIANTS = {
    "concat": (lambda trace, process: (pattern_text(_step_and_process(trace, process)),), concatenated),
    "step": (_step, concatenated),
    "process": (_process, concatenated),
    "semantic": (lambda trace, process: (trace.rationale,), concatenated),
    "sep": (_step_and_process, concatenated),
    "mean": (_step_and_process, averaged),
    "heuristic": (_step, None),
}
_BASELINES: Mapping[str, Pick] = {
    "simple": Pick(lambda trace: count_steps(trace.rationale)),
    "complex": Pick(lambda trace: -count_steps(trace.rationale)),
    "random": Pick(),
}


class PatternSelector(Selector):
    """A selector whose recipe has PA-CoT's steps to describe and group traces, which are its `grouping`.

    Args:
        k: the number of demos for each predictor.
        variant: what is clustered: "concat" (the step count, then the process), "step", "process",
            "semantic", "sep" or "mean"; or "heuristic", which groups by step count.
        keywords: the words of the process, or a function that lists those in a rationale. By default they
            are the arithmetic operators if the answers are numbers, and otherwise are found in the pool.
        pattern: a function from a rationale to the text to cluster, in place of a variant.
        options: `seed`, `reasoning` and `concurrency`.
    """

    def __init__(
        self,
        k: int = DEFAULT_K,
        *,
        variant: str = "concat",
        keywords: Sequence[str] | Process | None = None,
        pattern: Callable[[str], Any] | None = None,
        embedder: str = DEFAULT_EMBEDDER,
        **options: Any,
    ) -> None:
        super().__init__(k, **options)
        if variant not in PA_COT_VARIANTS:
            raise unknown("variant", str(variant), PA_COT_VARIANTS)
        if isinstance(keywords, str):
            raise InputError(f"keywords is the one string {keywords!r}. Give a list of words.")
        if not (pattern is None or callable(pattern)):
            raise InputError(f"pattern is {pattern!r}. Give a function from a rationale to a text.")
        describe, join = PA_COT_VARIANTS[variant]
        if pattern:
            describe, join = lambda trace, process: _described(pattern(trace.rationale)), concatenated
        group = Cluster(embedder, join) if join else GroupBySteps()
        self.grouping = [FindProcess(keywords), Describe(describe), group]


class PACoT(PatternSelector):
    """Pick demos that differ in how they reason (Zhang, Wang, Wu and Wang, 2024).

        solver = cotkit.PACoT(k=8).compile(cotkit.CoT(), trainset=questions)

    It takes `variant`, `keywords`, `pattern`, `embedder` and `seed`, which `PatternSelector` describes.
    """

    def __init__(self, k: int = DEFAULT_K, **options: Any) -> None:
        super().__init__(k, **options)
        self.steps = [Filter(), *self.grouping, Pick()]


class AutoCoT(Selector):
    """Pick a short demo from each cluster of the questions (Zhang, Zhang, Li and Smola, 2023).

    It takes `k`, `seed`, `embedder`, `reasoning` and `concurrency` as `PACoT` does.
    """

    def __init__(self, k: int = DEFAULT_K, *, embedder: str = DEFAULT_EMBEDDER, **options: Any) -> None:
        super().__init__(k, **options)
        self.steps = [
            Filter(),
            Describe(lambda trace, process: (trace.question,)),
            Cluster(embedder),
            Pick(_steps_if_too_long, _over_the_limits),
        ]


class Baseline(Selector):
    """Pick the rationales with the fewest steps ("simple"), the most ("complex"), or "random" ones."""

    def __init__(
        self, rule: Literal["simple", "complex", "random"], k: int = DEFAULT_K, **options: Any
    ) -> None:
        super().__init__(k, **options)
        if rule not in _BASELINES:
            raise unknown("rule", str(rule), _BASELINES)
        self.steps = [Filter(), Describe(_step), _BASELINES[rule]]


@dataclass(frozen=True)
class FindProcess(Step):
    """Settle the words of the process: `keywords`, else the operators for numbers, else the pool's own."""

    keywords: Sequence[str] | Process | None = None

    def __call__(self, draft: Draft) -> None:
        if self.keywords is patterns.operators or (
            not self.keywords and 2 * count_numeric(draft.traces) > len(draft.traces)
        ):
            draft.vocabulary, draft.process = list(patterns.OPERATORS), patterns.operators
        elif callable(self.keywords):
            draft.process = self.keywords
        else:
            draft.vocabulary = list(
                self.keywords or patterns.find_vocabulary([each.rationale for each in draft.traces])
            )
            draft.process = patterns.keywords(draft.vocabulary)


@dataclass(frozen=True)
class Describe(Step):
    """Give each trace a pattern, in parts that are embedded apart."""

    pattern: Callable[[Trace, Process], Description]

    def __call__(self, draft: Draft) -> None:
        draft.descriptions = [self.pattern(trace, draft.process) for trace in draft.traces]


@dataclass(frozen=True)
class Cluster(Step):
    """Group by k-means over the patterns' embeddings: the largest group first, each from its centre out."""

    embedder: str
    join: Join = concatenated

    def __call__(self, draft: Draft) -> None:
        draft.points = cluster(
            draft.descriptions, draft.k, join=self.join, embedder=self.embedder, seed=draft.seed
        )
        points = [draft.points[description] for description in draft.descriptions]
        outwards = sorted(range(len(points)), key=lambda position: points[position].distance)
        draft.groups = list(_grouped(outwards, lambda position: points[position].cluster).values())


class GroupBySteps(Step):
    """Group by step count from 1 to k, and beyond only while there are too few questions."""

    def __call__(self, draft: Draft) -> None:
        by_steps = _grouped(range(len(draft.traces)), lambda at: count_steps(draft.traces[at].rationale))
        draft.groups = []
        questions: set[str] = set()
        for steps, members in by_steps.items():
            if steps > draft.k and len(questions) >= draft.k:
                break
            draft.groups.append(members)
            questions.update(question_key(draft.traces[member].question) for member in members)


def _grouped(positions: Iterable[int], key: Callable[[int], int]) -> dict[int, list[int]]:
    groups = defaultdict(list)
    for position in positions:
        groups[key(position)].append(position)
    return dict(sorted(groups.items()))


def _described(pattern: Any) -> Description:
    return (" ".join(map(str, pattern)) if isinstance(pattern, list | tuple) else str(pattern),)


def _steps_if_too_long(trace: Trace) -> int:
    steps = count_steps(trace.rationale)
    return 0 if steps <= _AUTO_COT_STEPS and len(trace.question.split()) <= _AUTO_COT_WORDS else max(steps, 1)


def _over_the_limits(trace: Trace) -> str | None:
    if not _steps_if_too_long(trace):
        return None
    limits = f"{_AUTO_COT_WORDS} words and {_AUTO_COT_STEPS} steps"
    return f"No member of its cluster is within {limits}; this is the shortest."
