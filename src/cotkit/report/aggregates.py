"""Take several results together: the methods of one task, a method's seeds, its tasks, and their cost."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from statistics import mean, stdev
from typing import TypeVar

from cotkit import metrics
from cotkit.metrics import AccuracyDifference, Estimate
from cotkit.models import Cost
from cotkit.records.rounds import Round
from cotkit.report.results import Result

_Item = TypeVar("_Item")
_Key = TypeVar("_Key", bound=Hashable)
_WithBaseline = tuple[Result, Result]  # A method's result on a task, and the baseline's.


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
        return self.results[0].cell.is_similarity

    @property
    def seeds(self) -> list[int]:
        return list(dict.fromkeys(result.seed for result in self.results))

    @property
    def several_seeds(self) -> bool:
        return len(self.seeds) > 1

    @property
    def means(self) -> dict[str, float]:
        """The mean score over seeds, for the methods that have one."""
        scores = {name: [r.score for r in runs if r.score is not None] for name, runs in self.methods.items()}
        return {name: mean(seen) for name, seen in scores.items() if seen}

    @property
    def fullest_seed(self) -> list[Result]:
        """The results of the first seed with the most methods, for what is shown only once."""
        return max(grouped(self.results, lambda result: result.seed).values(), key=len)

    def title(self, name: str, seed: int, *details: str) -> str:
        """Name something of one seed, and say which only where there are several."""
        return qualified(name, [*details, f"seed {seed}"] if self.several_seeds else details)


def group_by_task(results: Sequence[Result]) -> list[TaskResults]:
    return [
        TaskResults(model, task, grouped(together, lambda result: result.method))
        for (model, task), together in grouped(results, lambda result: (result.model, result.task)).items()
    ]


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


@dataclass(frozen=True)
class SeedSpread:
    """A method's scores over several seeds."""

    model: str
    task: str
    method: str
    metric: str | None
    seeds: int
    mean: float
    stdev: float


def seed_spreads(results: Sequence[Result]) -> list[SeedSpread]:
    scores = defaultdict(list)
    for result in results:
        if result.score is not None:
            scores[result.model, result.task, result.method, result.metric].append(result.score)
    return [
        SeedSpread(*key, len(seen), mean(seen), stdev(seen)) for key, seen in scores.items() if len(seen) > 1
    ]


@dataclass(frozen=True)
class TotalOverTasks:
    """A method's rows on the tasks that have one kind of answer, to see what no one task can show."""

    model: str
    seed: int
    method: str
    baseline: str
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
    families: dict[tuple[object, ...], dict[str, list[_WithBaseline]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for result in results:
        baseline = by_cell.get((result.model, result.task, result.seed, str(result.baseline)))
        if baseline and isinstance(result.difference, AccuracyDifference):
            family = families[result.model, result.seed, result.cell.kind, baseline.method]
            family[result.method].append((result, baseline))

    corrected = []
    for family in families.values():
        pooled = [_total(tasks) for tasks in family.values() if len(tasks) > 1]
        for total, p in zip(pooled, metrics.holm([total.difference.p for total in pooled]), strict=True):
            corrected.append(replace(total, difference=replace(total.difference, p=p)))
    return corrected


def _total(tasks: list[_WithBaseline]) -> TotalOverTasks:
    results, baselines = zip(*tasks, strict=True)
    ours, theirs = zip(*_paired_grades(tasks), strict=True)
    tokens, baseline_tokens = (sum(each.completion_tokens for each in side) for side in (results, baselines))
    return TotalOverTasks(
        results[0].model,
        results[0].seed,
        results[0].method,
        baselines[0].method,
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


def round_estimates(record: Round) -> tuple[Estimate | None, Estimate | None]:
    """Return the accuracy on the random marks before any round, and after this one."""
    before = record.before, record.before_low, record.before_high
    after = record.after, record.after_low, record.after_high
    return Estimate.of(*before), Estimate.of(*after)


def scoring_cost(results: Sequence[Result]) -> Cost:
    """Return what the scored rows took, apart from selection and the pools."""
    return _sum_costs(Cost(**{part.name: getattr(r, part.name) for part in fields(Cost)}) for r in results)


def selection_cost(results: Sequence[Result]) -> Cost:
    return _sum_costs(result.compilation.cost for result in results if result.compilation)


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
        teacher: _sum_costs(pool.pool_cost for pool in own)
        for teacher, own in grouped(pools, lambda pool: pool.teacher).items()
    }


def _sum_costs(costs: Iterable[Cost]) -> Cost:
    total = Cost()
    for cost in costs:
        total.add(cost)
    return total
