"""Take several results together: the methods of one task, a method's seeds, its tasks, and their cost."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import mean
from typing import TypeVar

from cotkit import metrics
from cotkit.metrics import AccuracyDifference, Estimate
from cotkit.models import Cost
from cotkit.report.results import Result, total_cost

_Item = TypeVar("_Item")
_Key = TypeVar("_Key", bound=Hashable)
_WithBaseline = tuple[Result, Result]  # A method's result on a task, and the baseline's.


class TaskResults:
    """Every method and seed of one model and task, with the seeds of a method side by side."""

    def __init__(self, results: Sequence[Result]) -> None:
        self.cell = results[0].cell  # For what all of them share, such as the task's outputs.
        self.model, self.task = results[0].model, results[0].task
        self.methods = grouped(results, lambda result: result.method)
        self.results = [result for runs in self.methods.values() for result in runs]
        self.metric = next((result.metric for result in self.results if result.metric), None)
        self.seeds = grouped(self.results, lambda result: result.seed)
        self.several_seeds = len(self.seeds) > 1
        self.fullest_seed = max(self.seeds.values(), key=len)  # For what is shown for one seed only.
        self.means = {method: mean(seen) for method, runs in self.methods.items() if (seen := scores(runs))}

    def title(self, result: Result, *details: str, name: str = "") -> str:
        """Name a result by its method, or by `name`. Its seed is given only where there are several."""
        seed = [f"seed {result.seed}"] if self.several_seeds else []
        return qualified(name or result.method, [*details, *seed])


def group_by_task(results: Sequence[Result]) -> list[TaskResults]:
    return list(map(TaskResults, grouped(results, lambda result: (result.model, result.task)).values()))


def scores(results: Iterable[Result]) -> list[float]:
    return [result.score for result in results if result.score is not None]


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def varying_axes(results: Sequence[Result]) -> list[str]:
    """Return which of model, task and seed differ among `results`."""
    return [axis for axis in ("task", "model", "seed") if len({getattr(r, axis) for r in results}) > 1]


def coordinates(result: Result, axes: Iterable[str]) -> list[str]:
    """Return a result's value on each axis, in words."""
    return [f"seed {result.seed}" if axis == "seed" else getattr(result, axis) for axis in axes]


def qualified(method: str, details: Sequence[str]) -> str:
    """Name a method with what tells one of its results from the others.

    >>> qualified("pa-cot", ["gsm8k", "seed 1"]), qualified("pa-cot", [])
    ('pa-cot (gsm8k, seed 1)', 'pa-cot')
    """
    return f"{method} ({', '.join(details)})" if details else method


def result_name(result: Result, axes: Iterable[str]) -> str:
    return qualified(result.method, coordinates(result, axes))


def with_several_seeds(results: Sequence[Result]) -> list[list[Result]]:
    """Return the scored results of each model, task and method that has more than one."""
    scored = (result for result in results if result.score is not None)
    by_method = grouped(scored, lambda result: (result.model, result.task, result.method, result.metric))
    return [runs for runs in by_method.values() if len(runs) > 1]


@dataclass(frozen=True)
class TotalOverTasks:
    """A method's rows on the tasks that have one kind of answer, to see what no one task can show."""

    first: Result  # That of the first task. All share its model, seed, method and baseline.
    tasks: list[str]
    accuracy: Estimate
    baseline_accuracy: Estimate  # On the same rows.
    difference: AccuracyDifference  # Its p-value has Holm's correction.
    token_ratio: float | None  # Generated tokens over the baseline's, if that generated any.


def totals_over_tasks(results: Sequence[Result]) -> list[TotalOverTasks]:
    """Return a total for each method that met its baseline on two or more tasks of one kind.

    Seeds stay apart, as they can score the same rows.
    """
    by_cell = {(result.model, result.task, result.seed, result.method): result for result in results}
    families: dict[tuple[object, ...], list[_WithBaseline]] = defaultdict(list)
    for result in results:
        baseline = by_cell.get((result.model, result.task, result.seed, str(result.baseline)))
        if baseline and isinstance(result.difference, AccuracyDifference):
            families[result.model, result.seed, result.cell.kind, baseline.method].append((result, baseline))

    corrected = []
    for family in families.values():
        by_method = grouped(family, lambda pair: pair[0].method)
        pooled = [_total(tasks) for tasks in by_method.values() if len(tasks) > 1]
        for total, p in zip(pooled, metrics.holm([total.difference.p for total in pooled]), strict=True):
            corrected.append(replace(total, difference=replace(total.difference, p=p)))
    return corrected


def _total(tasks: list[_WithBaseline]) -> TotalOverTasks:
    results, baselines = zip(*tasks, strict=True)
    ours, theirs = zip(*_paired_grades(tasks), strict=True)
    tokens, baseline_tokens = (sum(each.completion_tokens for each in side) for side in (results, baselines))
    return TotalOverTasks(
        results[0],
        [result.task for result in results],
        metrics.wilson(sum(ours), len(ours)),
        metrics.wilson(sum(theirs), len(theirs)),
        metrics.accuracy_difference(ours, theirs),
        tokens / baseline_tokens if baseline_tokens else None,
    )


def _paired_grades(tasks: list[_WithBaseline]) -> Iterator[tuple[bool, bool]]:
    """Leave out a question that an earlier task had: counted twice, it would narrow the interval."""
    seen: set[int] = set()
    for result, baseline in tasks:
        fresh = [
            (row, baseline.grades[row_id])
            for row_id, row in result.grades.items()
            if row_id in baseline.grades and row.question not in seen
        ]
        yield from ((ours.right, theirs.right) for ours, theirs in fresh)
        seen.update(ours.question for ours, _ in fresh)


def selection_cost(results: Sequence[Result]) -> Cost:
    return total_cost(result.compilation.cost for result in results if result.compilation)


def selection_name(results: Sequence[Result]) -> str:
    return "selecting demos" + " and weighing the sources" * any(result.sources for result in results)


def pool_costs(results: Sequence[Result]) -> dict[str | None, Cost]:
    """Return what the pools took, by their teacher or None. Each counts once, however many drew on it."""
    compiled = [(c.pool or r.cell.name, c) for r in results if (c := r.compilation)]
    pools = [
        max((claim for _, claim in claims), key=lambda c: (c.pool_cost.requests, c.pool_cost.seconds))
        for claims in grouped(compiled, lambda claim: claim[0]).values()
    ]
    return {
        teacher: total_cost(pool.pool_cost for pool in own)
        for teacher, own in grouped(pools, lambda pool: pool.teacher).items()
    }
