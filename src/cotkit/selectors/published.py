"""The selectors of the papers, and the controls to compare them with."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

import dspy

from cotkit.errors import InputError, unknown
from cotkit.models import DEFAULT_EMBEDDER
from cotkit.selectors import patterns, recipes
from cotkit.selectors.clustering import Description, cluster
from cotkit.selectors.patterns import Process
from cotkit.selectors.recipes import Recipe
from cotkit.selectors.selection import Choice, Selection
from cotkit.selectors.selector import DEFAULT_K, Selector
from cotkit.selectors.traces import Trace
from cotkit.selectors.vocabulary import find_vocabulary


class RecipeSelector(Selector):
    """Describe each trace, group the descriptions, and go round the groups, as its recipe says."""

    def __init__(self, recipe: Recipe, k: int, *, embedder: str = DEFAULT_EMBEDDER, **options: Any) -> None:
        super().__init__(k, **options)
        self.recipe = recipe
        self.embedder = embedder

    def select(self, traces: list[Trace], predictor: dspy.Predict) -> Selection:
        return self._select(traces, patterns.operators, self.k)

    def _select(
        self,
        traces: list[Trace],
        process: Process,
        count: int,
        vet: Callable[[list[Choice]], list[Choice]] = list,
    ) -> Selection:
        """Pick `count` traces, and keep those that `vet` returns."""
        recipe = self.recipe
        descriptions = [recipe.describe(trace, process) for trace in traces]
        places = {}
        if recipe.join:
            places = cluster(descriptions, self.k, join=recipe.join, embedder=self.embedder, seed=self.seed)
            clusters = defaultdict(list)
            for position in sorted(range(len(traces)), key=lambda each: places[descriptions[each]].distance):
                clusters[places[descriptions[position]].cluster].append(position)
            groups = [members for _, members in sorted(clusters.items())]
        elif recipe.by_steps:
            groups = recipes.fewest_steps_groups(traces, self.k)
        else:
            groups = [list(range(len(traces)))]

        groups = [sorted(members, key=lambda member: recipe.prefer(traces[member])) for members in groups]
        picked = recipes.go_round(groups, traces, count)
        grouped = bool(recipe.join or recipe.by_steps)
        choices = vet(
            [
                Choice(
                    traces[member],
                    _shown(descriptions[member]),
                    group if grouped else None,
                    len(groups[group]) if grouped else None,
                    recipe.caveat(traces[member]),
                )
                for group, member in picked
            ]
        )
        chosen = {choice.pattern for choice in choices}
        points = [(at.x, at.y, at.cluster, at.count, _shown(each) in chosen) for each, at in places.items()]
        return Selection(choices, points=points)


class PACoT(RecipeSelector):
    """Pick demos that differ in how they reason (Zhang, Wang, Wu and Wang, 2024).

        solver = cotkit.PACoT(k=8).compile(cotkit.CoT(), trainset=questions)

    Args:
        k: the number of demos for each predictor.
        variant: what is clustered: "concat" (the step count, then the process), "step", "process",
            "semantic", "sep" or "mean"; or "heuristic", which groups by step count.
        keywords: the words of the process, or a function that lists those in a rationale. By default they
            are the arithmetic operators if the answers are numbers, and otherwise are found in the pool.
        pattern: a function from a rationale to the text to cluster, in place of a variant.
        options: `seed`, `embedder`, `reasoning` and `concurrency`.
    """

    def __init__(
        self,
        k: int = DEFAULT_K,
        *,
        variant: str = "concat",
        keywords: Sequence[str] | Process | None = None,
        pattern: Callable[[str], Any] | None = None,
        **options: Any,
    ) -> None:
        if variant not in recipes.PA_COT_VARIANTS:
            raise unknown("variant", variant, recipes.PA_COT_VARIANTS)
        if isinstance(keywords, str):
            raise InputError(f"keywords is the one string {keywords!r}. Give a list of words.")
        own = pattern and Recipe(lambda trace, process: _described(pattern(trace.rationale)))
        super().__init__(own or recipes.PA_COT_VARIANTS[variant], k, **options)
        self.keywords = keywords

    def select(self, traces: list[Trace], predictor: dspy.Predict) -> Selection:
        vocabulary, process = self._process(traces)
        return replace(self._select(traces, process, self.k), vocabulary=vocabulary)

    def _process(self, traces: list[Trace]) -> tuple[list[str], Process]:
        if self.keywords is patterns.operators or (not self.keywords and _mostly_numbers(traces)):
            return list(patterns.OPERATORS), patterns.operators
        if callable(self.keywords):
            return [], self.keywords
        vocabulary = list(self.keywords or find_vocabulary([trace.rationale for trace in traces]))
        return vocabulary, patterns.keywords(vocabulary)


class AutoCoT(RecipeSelector):
    """Pick a short demo from each cluster of the questions (Zhang, Zhang, Li and Smola, 2023).

    It takes `k`, `seed`, `embedder`, `reasoning` and `concurrency` as `PACoT` does.
    """

    def __init__(self, k: int = DEFAULT_K, **options: Any) -> None:
        super().__init__(recipes.AUTO_COT, k, **options)


class Baseline(RecipeSelector):
    """Pick the rationales with the fewest steps ("simple"), the most ("complex"), or "random" ones."""

    def __init__(
        self, rule: Literal["simple", "complex", "random"], k: int = DEFAULT_K, **options: Any
    ) -> None:
        if rule not in recipes.BASELINES:
            raise unknown("rule", rule, recipes.BASELINES)
        super().__init__(recipes.BASELINES[rule], k, **options)


def _shown(description: Description) -> str:
    return " ".join(description).strip()


def _described(pattern: Any) -> Description:
    return (" ".join(map(str, pattern)) if isinstance(pattern, list | tuple) else str(pattern),)


def _mostly_numbers(traces: list[Trace]) -> bool:
    # Other programs give their numbers as text, and often with a unit.
    return 2 * sum(bool(patterns.NUMERIC.fullmatch(str(trace.answer))) for trace in traces) > len(traces)
