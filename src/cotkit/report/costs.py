"""Add up what a run took, keeping the scored rows, selection and the pools apart."""

from collections.abc import Iterable, Sequence
from dataclasses import fields

from cotkit.models import Cost
from cotkit.report.contests import grouped
from cotkit.report.results import Result


def scoring_cost(results: Sequence[Result]) -> Cost:
    return _total(Cost(**{part.name: getattr(r, part.name) for part in fields(Cost)}) for r in results)


def selection_cost(results: Sequence[Result]) -> Cost:
    return _total(result.compilation.cost for result in results if result.compilation)


def pool_costs(results: Sequence[Result]) -> dict[str | None, Cost]:
    """Return what the pools took, by their teacher or None. Each counts once, however many drew on it."""
    compiled = [(c.pool or r.cell.name, c) for r in results if (c := r.compilation)]
    pools = [
        max((claim for _, claim in claims), key=lambda c: (c.pool_cost.requests, c.pool_cost.seconds))
        for claims in grouped(compiled, lambda claim: claim[0]).values()
    ]
    return {
        teacher: _total(pool.pool_cost for pool in own)
        for teacher, own in grouped(pools, lambda pool: pool.teacher).items()
    }


def pool_users(results: Sequence[Result]) -> list[str]:
    return [r.method for r in results if (c := r.compilation) and (c.pool or c.pool_cost.requests)]


def _total(costs: Iterable[Cost]) -> Cost:
    total = Cost()
    for cost in costs:
        total.add(cost)
    return total
