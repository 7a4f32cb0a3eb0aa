"""Pool a method's rows over the tasks that have one kind of answer, to see what no one task can show."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cotkit import metrics
from cotkit.metrics import AccuracyDifference, Estimate
from cotkit.report.results import Result


@dataclass(frozen=True)
class Total:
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


def totals(results: Sequence[Result]) -> list[Total]:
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


def _total(duels: list[_Duel]) -> Total:
    first = duels[0].result
    ours, theirs = zip(*_paired_marks(duels), strict=True)
    baseline_tokens = sum(duel.baseline.completion_tokens for duel in duels)
    return Total(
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
