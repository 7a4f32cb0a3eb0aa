"""Fit a similarity scorer to a user's own scale, from some labelled pairs."""

import math
from collections.abc import Iterable
from typing import Any

import dspy
import numpy as np
from dspy.teleprompt import Teleprompter

from cotkit.data import Task
from cotkit.errors import InputError, check_count, refuse_unknown_options
from cotkit.execution.parallel import DEFAULT_CONCURRENCY
from cotkit.execution.rows import ask_each
from cotkit.programs.sts import Calibration, FactorScorer
from cotkit.programs.sts_plus import STSPlus
from cotkit.selectors.trainset import Item, inputs_of, items_of

# Factors rise and fall together, so with few pairs an unpenalised fit gives them wild weights.
_PENALTY = 1.0
_PAIR = {"sentence1": True, "sentence2": True}


class Calibrate(Teleprompter):
    """Fit the weights of `STSPlus`, `CoTSTS`, `SoftSTS` or `FusedSTS` to gold scores. It uses the labels.

        scorer = cotkit.Calibrate().compile(cotkit.STSPlus(), trainset=pairs)

    Each pair has `sentence1`, `sentence2` and `score`. No weight is negative, and the calibrated
    scores stay within `scale`, which by default runs from the lowest gold score to the highest.
    """

    def __init__(
        self,
        scale: tuple[float, float] | None = None,
        *,
        concurrency: int = DEFAULT_CONCURRENCY,
        **unknown: Any,
    ):
        refuse_unknown_options(self, unknown)
        check_count("concurrency", concurrency, 1, "Ask 1 pair at once, or more.")
        self.scale = scale
        self.concurrency = concurrency

    def compile(
        self,
        student: dspy.Module,
        *,
        trainset: Task | Iterable[Item],
        teacher: Any = None,
        valset: Any = None,
    ) -> dspy.Module:
        if not isinstance(student, FactorScorer | STSPlus):
            raise InputError(
                f"A {type(student).__name__} has no factors to weigh. "
                "Use STSPlus, CoTSTS, SoftSTS or FusedSTS."
            )
        names = list(student.weights)
        pairs = [
            item for item in items_of(trainset) if not isinstance(item, str) and item.get("score") is not None
        ]
        _check_enough([float(pair["score"]) for pair in pairs], len(names), "have a score")

        scored = self._factors(student, [inputs_of(pair, _PAIR) for pair in pairs])
        usable = [
            (factors, float(pair["score"])) for factors, pair in zip(scored, pairs, strict=True) if factors
        ]
        gold = [score for _, score in usable]
        _check_enough(gold, len(names), "got a usable reply")

        from sklearn.linear_model import Ridge

        table = np.array([[factors[name] or 0 for name in names] for factors, _ in usable], dtype=float)
        fit = Ridge(_PENALTY, positive=True).fit(table, gold)
        if not fit.coef_.any():
            raise InputError("No factor rises with these scores. Check that a higher score means more alike.")
        low, high = self.scale or (min(gold), max(gold))
        calibrated = student.deepcopy()
        weights = dict(zip(names, fit.coef_.tolist(), strict=True))
        calibrated.calibration = Calibration(
            weights=weights, offset=float(fit.intercept_), low=low, high=high
        )
        return calibrated

    def _factors(self, student: FactorScorer | STSPlus, pairs: list[dict[str, str]]) -> list[Any]:
        """Return each pair's scores by name, or None where it has none."""
        if isinstance(student, FactorScorer):
            return ask_each(lambda pair: student(**pair).factors, pairs, self.concurrency)
        found = student.signals((pair["sentence1"], pair["sentence2"]) for pair in pairs)
        return [None if math.isnan(student.combine(signals)) else signals for signals in found]


def _check_enough(gold: list[float], factors: int, which: str) -> None:
    if len(gold) <= factors or len(set(gold)) < 2:
        raise InputError(
            f"Cannot fit {factors} weights: {len(gold)} pairs {which}, "
            f"with {len(set(gold))} different values. "
            f"Give more than {factors} labelled pairs, with high scores and low ones."
        )
