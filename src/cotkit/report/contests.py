"""Arrange results by what can be compared: the methods that ran on one model and task."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from statistics import mean
from typing import TypeVar

from cotkit.metrics import Estimate
from cotkit.report.results import Result

_Item = TypeVar("_Item")
_Key = TypeVar("_Key", bound=Hashable)


@dataclass(frozen=True)
class Contest:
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


def contests(results: Sequence[Result]) -> list[Contest]:
    return [
        Contest(model, task, grouped(together, lambda result: result.method))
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
