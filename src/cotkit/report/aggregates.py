"""Arrange results by what can be compared: the methods that ran on one model and task.

Add up what a run took, keeping the scored rows, selection and the pools apart.

Pool a method's rows over the tasks that have one kind of answer, to see what no one task can show.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from statistics import mean
from typing import TypeVar

from cotkit import metrics
from cotkit.metrics import AccuracyDifference, Estimate
from cotkit.models import Cost
from cotkit.report.results import Result

_Item = TypeVar("_Item")
_Key = TypeVar("_Key", bound=Hashable)


@dataclass(frozen=True)
class TaskResults:
    """Every method and seed of one model and task, with the seeds of a method side by side."""

    model: str
    task: str
    methods: dict[str, list[Result]]

    @property
    def results(self) -> list[Result]:
        return [result for runs in self.methods.values() for result in runs]

    @property
    def metric(self) -> str | None:
        return next((result.metric for result in self.results if result.metric), None)

    @property
    def is_similarity(self) -> bool:
        return self.results[0].cell.kind == "similarity"

    @property
    def seeds(self) -> list[int]:
        return list(dict.fromkeys(result.seed for result in self.results))

    @property
    def means(self) -> dict[str, float]:
        """The mean score over seeds, for the methods that have one."""
        scores = {name: [r.score for r in runs if r.score is not None] for name, runs in self.methods.items()}
        return {name: mean(seen) for name, seen in scores.items() if seen}

    @property
    def showcase(self) -> list[Result]:
        """The results of the first seed with the most methods, for what is shown only once."""
        return max(grouped(self.results, lambda result: result.seed).values(), key=len)


def contests(results: Sequence[Result]) -> list[TaskResults]:
    return [
        TaskResults(model, task, grouped(together, lambda result: result.method))
        for (model, task), together in grouped(results, lambda result: (result.model, result.task)).items()
    ]


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def estimate_of(result: Result) -> Estimate | None:
    if result.score is None or result.low is None or result.high is None:
        return None
    return Estimate(result.score, result.low, result.high)


def varying(results: Sequence[Result]) -> list[str]:
    """Return which of model, task and seed differ among `results`."""
    return [axis for axis in ("task", "model", "seed") if len({getattr(r, axis) for r in results}) > 1]


def place(result: Result, axes: Iterable[str]) -> list[str]:
    return [f"seed {result.seed}" if axis == "seed" else getattr(result, axis) for axis in axes]


def label(method: str, where: Sequence[str]) -> str:
    return f"{method} ({', '.join(where)})" if where else method


def scoring_cost(results: Sequence[Result]) -> Cost:
    return _sum_costs(Cost(**{part.name: getattr(r, part.name) for part in fields(Cost)}) for r in results)


def selection_cost(results: Sequence[Result]) -> Cost:
    return _sum_costs(result.compilation.cost for result in results if result.compilation)


def pool_costs(results: Sequence[Result]) -> dict[str | None, Cost]:
    """Return what the pools took, by their teacher or None. Each counts once, however many drew on it."""
    compiled = [(c.pool or r.cell.name, c) for r in results if (c := r.compilation)]
    pools = [
        max((claim for _, claim in claims), key=lambda c: (c.pool_cost.requests, c.pool_cost.seconds))
        for claims in grouped(compiled, lambda claim: claim[0]).values()
    ]
    return {
        teacher: _sum_costs(pool.pool_cost for pool in own)
        for teacher, own in grouped(pools, lambda pool: pool.teacher).items()
    }


def pool_users(results: Sequence[Result]) -> list[str]:
    return [r.method for r in results if (c := r.compilation) and (c.pool or c.pool_cost.requests)]


def _sum_costs(costs: Iterable[Cost]) -> Cost:
    total = Cost()
    for cost in costs:
        total.add(cost)
    return total


@dataclass(frozen=True)
class TotalOverTasks:
    model: str
    seed: int
    method: str
    baseline: str
    tasks: list[str]
    accuracy: Estimate
    baseline_accuracy: Estimate  # On the same rows.
    difference: AccuracyDifference  # Its p-value has Holm's correction.
    token_ratio: float | None  # Generated tokens over the baseline's, if that generated any.


@dataclass(frozen=True)
class _Duel:
    result: Result
    baseline: Result


def totals(results: Sequence[Result]) -> list[TotalOverTasks]:
    """Return a total for each method that met its baseline on two or more tasks of one kind.

    Seeds stay apart, as they can score the same rows.
    """
    by_cell = {(result.model, result.task, result.seed, result.method): result for result in results}
    families: dict[tuple[object, ...], dict[str, list[_Duel]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        baseline = by_cell.get((result.model, result.task, result.seed, str(result.baseline)))
        if baseline and isinstance(result.difference, AccuracyDifference):
            family = families[result.model, result.seed, result.cell.kind, baseline.method]
            family[result.method].append(_Duel(result, baseline))

    corrected = []
    for family in families.values():
        pooled = [_total(duels) for duels in family.values() if len(duels) > 1]
        for total, p in zip(pooled, metrics.holm([total.difference.p for total in pooled]), strict=True):
            corrected.append(replace(total, difference=replace(total.difference, p=p)))
    return corrected


def _total(duels: list[_Duel]) -> TotalOverTasks:
    first = duels[0].result
    ours, theirs = zip(*_paired_marks(duels), strict=True)
    baseline_tokens = sum(duel.baseline.completion_tokens for duel in duels)
    return TotalOverTasks(
        first.model,
        first.seed,
        first.method,
        duels[0].baseline.method,
        [duel.result.task for duel in duels],
        metrics.wilson(sum(ours), len(ours)),
        metrics.wilson(sum(theirs), len(theirs)),
        metrics.accuracy_difference(ours, theirs),
        sum(duel.result.completion_tokens for duel in duels) / baseline_tokens if baseline_tokens else None,
    )


def _paired_marks(duels: list[_Duel]) -> Iterator[tuple[bool, bool]]:
    """Leave out a question that an earlier task had: counted twice, it would narrow the interval."""
    seen: set[int] = set()
    for duel in duels:
        fresh = {
            row_id: mark
            for row_id, mark in duel.result.marks.items()
            if row_id in duel.baseline.marks and mark.question not in seen
        }
        yield from ((mark.right, duel.baseline.marks[row_id].right) for row_id, mark in fresh.items())
        seen.update(mark.question for mark in fresh.values())
