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


def pool_cost(results: Sequence[Result]) -> Cost:
    """Count each pool once, however many cells drew on it."""
    claims = [(c.pool or r.cell.name, c.pool_cost) for r in results if (c := r.compilation)]
    pools = grouped(claims, lambda claim: claim[0]).values()
    return _total(max((cost for _, cost in pool), key=lambda c: (c.requests, c.seconds)) for pool in pools)


def pool_users(results: Sequence[Result]) -> list[str]:
    return [r.method for r in results if (c := r.compilation) and (c.pool or c.pool_cost.requests)]


def _total(costs: Iterable[Cost]) -> Cost:
    total = Cost()
    for cost in costs:
        total.add(cost)
    return total
