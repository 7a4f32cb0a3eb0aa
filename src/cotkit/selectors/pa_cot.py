"""PA-CoT as its paper has it, and the paper's baselines."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import dspy
import numpy as np

from cotkit.errors import InputError, unknown
from cotkit.models import DEFAULT_EMBEDDER, embed
from cotkit.models.threads import releasing_openmp_threads
from cotkit.programs.probe import Matrix
from cotkit.selectors.patterns import OPERATORS, Process, count_steps, find_vocabulary, keywords, operators
from cotkit.selectors.selection import Choice, Draft, Groups, Selection
from cotkit.selectors.selector import DEFAULT_K, Selector
from cotkit.selectors.traces import Trace, count_numeric, question_key

Description = tuple[str, ...]  # A trace's pattern, in parts that are embedded apart.

PA_COT_VARIANTS = ("concat", "step", "process", "semantic", "sep", "mean", "heuristic")

_AUTO_COT_WORDS = 60
_AUTO_COT_STEPS = 5
_OVER_THE_LIMITS = (
    f"No member of its cluster is within {_AUTO_COT_WORDS} words and {_AUTO_COT_STEPS} steps; "
    "this is the shortest."
)
_BASELINES: Mapping[str, Callable[[Trace], int]] = {
    "simple": lambda trace: count_steps(trace.rationale),
    "complex": lambda trace: -count_steps(trace.rationale),
    "random": lambda trace: 0,
}


class PACoT(Selector):
    """Pick demos that differ in how they reason (Zhang, Wang, Wu and Wang, 2024).

        solver = cotkit.PACoT(k=8).compile(cotkit.CoT(), trainset=questions)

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
        self.variant = variant
        self.keywords = keywords
        self.pattern = pattern
        self.embedder = embedder

    def _run_recipe(self, draft: Draft) -> None:
        draft.keep_usable()
        patterns, groups = self._grouped(draft)
        draft.choose(draft.take_turns(self.k, patterns, groups))

    def _grouped(self, draft: Draft) -> tuple[list[str], Groups]:
        """Return the pattern of each trace, and the groups of traces that reason alike."""
        draft.vocabulary, process = self._process(draft.traces)
        descriptions = [self._described(trace.rationale, process) for trace in draft.traces]
        if self.variant == "heuristic" and not self.pattern:
            groups = _by_step_count(draft)
        else:
            groups = _by_cluster(draft, descriptions, self.embedder, average=self.variant == "mean")
        return list(map(_as_text, descriptions)), groups

    def _process(self, traces: list[Trace]) -> tuple[list[str], Process]:
        """Return the vocabulary of the process, and the function that finds it in a rationale."""
        if self.keywords is operators or (not self.keywords and 2 * count_numeric(traces) > len(traces)):
            return list(OPERATORS), operators
        if callable(self.keywords):
            return [], self.keywords
        vocabulary = list(self.keywords or find_vocabulary([trace.rationale for trace in traces]))
        return vocabulary, keywords(vocabulary)

    def _described(self, rationale: str, process: Process) -> Description:
        if self.pattern:
            found = self.pattern(rationale)
            return (" ".join(map(str, found)) if isinstance(found, list | tuple) else str(found),)
        if self.variant == "semantic":
            return (rationale,)
        if self.variant == "process":
            return (" ".join(process(rationale)),)
        steps = str(count_steps(rationale))
        if self.variant in ("step", "heuristic"):
            return (steps,)
        both = steps, " ".join(process(rationale))
        return (_as_text(both),) if self.variant == "concat" else both


class AutoCoT(Selector):
    """Pick a short demo from each cluster of the questions (Zhang, Zhang, Li and Smola, 2023).

    It takes `k`, `seed`, `embedder`, `reasoning` and `concurrency` as `PACoT` does. Chat models seldom stop
    within the paper's five steps, so a cluster with no member within the limits gives its shortest.
    """

    def __init__(self, k: int = DEFAULT_K, *, embedder: str = DEFAULT_EMBEDDER, **options: Any) -> None:
        super().__init__(k, **options)
        self.embedder = embedder

    def _run_recipe(self, draft: Draft) -> None:
        draft.keep_usable()
        questions = [(trace.question,) for trace in draft.traces]
        groups = _by_cluster(draft, questions, self.embedder)
        choices = draft.take_turns(self.k, list(map(_as_text, questions)), groups, prefer=_steps_if_too_long)
        draft.choose(
            [
                replace(each, note=_OVER_THE_LIMITS) if _steps_if_too_long(each.trace) else each
                for each in choices
            ]
        )


class Baseline(Selector):
    """Pick the rationales with the fewest steps ("simple"), the most ("complex"), or "random" ones."""

    def __init__(
        self, rule: Literal["simple", "complex", "random"], k: int = DEFAULT_K, **options: Any
    ) -> None:
        super().__init__(k, **options)
        if rule not in _BASELINES:
            raise unknown("rule", str(rule), _BASELINES)
        self.rule = rule

    def select(self, traces: list[Trace], predictor: dspy.Predict) -> Selection:
        distinct: dict[str, Trace] = {}
        for trace in sorted(traces, key=_BASELINES[self.rule]):
            distinct.setdefault(question_key(trace.question), trace)
        chosen = list(distinct.values())[: self.k]
        return Selection([Choice(trace, pattern=str(count_steps(trace.rationale))) for trace in chosen])


class ClusterPoint(NamedTuple):
    """Where one distinct description fell."""

    cluster: int  # 0 is the largest.
    distance: float  # From the cluster's centre.
    traces: int  # That have this description.
    x: float  # Under PCA.
    y: float


@releasing_openmp_threads()
def cluster(
    descriptions: Sequence[Description], k: int, *, embedder: str, seed: int, average: bool = False
) -> dict[Description, ClusterPoint]:
    """Place each distinct description in one of at most `k` clusters, whatever order they come in.

    Patterns repeat heavily, so each is embedded once and weighs as much as its count. The vectors of a
    description's parts are concatenated, or with `average` averaged.
    """
    if not descriptions:
        return {}
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA

    counts = Counter(descriptions)
    distinct = sorted(counts)
    weights = np.array([counts[description] for description in distinct])
    parts = [_embed_once(texts, embedder) for texts in zip(*distinct, strict=True)]
    vectors = np.mean(parts, axis=0) if average else np.hstack(parts)

    # Different texts can have one embedding, as the embedder ignores case and cuts long ones.
    clusters = min(k, len({vector.round(4).tobytes() for vector in vectors}))
    means = KMeans(clusters, n_init=10, random_state=seed).fit(vectors, sample_weight=weights)
    # Rounding makes equal distances tie on every machine, so that the seed breaks the tie.
    distances = np.linalg.norm(vectors - means.cluster_centers_[means.labels_], axis=1).round(4)
    rank_by_size = np.argsort(np.argsort(-np.bincount(means.labels_, weights), kind="stable"))
    places = zip(rank_by_size[means.labels_].tolist(), distances.tolist(), weights.tolist(), strict=True)
    plane = PCA(2, random_state=0).fit_transform(vectors) if clusters > 1 else np.zeros((len(distinct), 2))
    return {
        each: ClusterPoint(*place, *point)
        for each, place, point in zip(distinct, places, plane.tolist(), strict=True)
    }


def _embed_once(texts: Sequence[str], embedder: str) -> Matrix:
    rows = {text: row for row, text in enumerate(dict.fromkeys(texts))}
    # The papers' methods let the embedder cut a long text.
    return embed(list(rows), embedder, truncate=True)[[rows[text] for text in texts]]


def _by_cluster(
    draft: Draft, descriptions: Sequence[Description], embedder: str, average: bool = False
) -> Groups:
    """Group by k-means: the largest cluster first, each from its centre out. The draft keeps the points."""
    points = cluster(descriptions, draft.k, embedder=embedder, seed=draft.seed, average=average)
    draft.points = [
        (point.x, point.y, point.cluster, point.traces, _as_text(each)) for each, point in points.items()
    ]
    outwards = sorted(range(len(descriptions)), key=lambda at: points[descriptions[at]].distance)
    return list(_by_key(outwards, lambda at: points[descriptions[at]].cluster).values())


def _by_step_count(draft: Draft) -> Groups:
    """Group by step count from 1 to k, and beyond only while there are too few questions."""
    traces, groups = draft.traces, []
    questions: set[str] = set()
    for steps, members in _by_key(range(len(traces)), lambda at: count_steps(traces[at].rationale)).items():
        if steps > draft.k and len(questions) >= draft.k:
            break
        groups.append(members)
        questions.update(question_key(traces[member].question) for member in members)
    return groups


def _by_key(positions: Iterable[int], key: Callable[[int], int]) -> dict[int, list[int]]:
    groups = defaultdict(list)
    for position in positions:
        groups[key(position)].append(position)
    return dict(sorted(groups.items()))


def _as_text(description: Description) -> str:
    return " ".join(description).strip()


def _steps_if_too_long(trace: Trace) -> int:
    steps = count_steps(trace.rationale)
    return 0 if steps <= _AUTO_COT_STEPS and len(trace.question.split()) <= _AUTO_COT_WORDS else max(steps, 1)
