"""What the similarity programs share: the pair, its score, the factors, and how factor scores become one."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, TypedDict

import dspy

from cotkit.answers import AnswerType, Outputs, type_of_kind
from cotkit.errors import InputError, unknown
from cotkit.programs.dialogue import Call
from cotkit.programs.predict import PlainPredict

TOP_SCORE = 4.0
SCORE: Mapping[str, AnswerType] = {"score": type_of_kind("similarity")}

# Built-in factors by name, or a question for each name (None keeps the built-in question).
Factors = Iterable[str] | Mapping[str, str | None]


class ScoreFactors(dspy.Signature):
    """Score how alike two sentences are in each of several respects."""

    sentence1: str = dspy.InputField()
    sentence2: str = dspy.InputField()
    factors: dict[str, float | None] | None = dspy.OutputField(desc="each factor's score, from 0 to 4")
    score: float | None = dspy.OutputField(desc="their weighted mean; None when the reply is unusable")


class Calibration(TypedDict):
    """A fitted line from factor scores to a user's own scale."""

    weights: dict[str, float]
    offset: float
    low: float
    high: float


class PairScorer(PlainPredict):
    """A program that gives two sentences a `score`."""

    @property
    def outputs(self) -> dict[str, AnswerType]:
        return dict(SCORE)

    def _scored_demos(self, call: Call, needed: str = "score") -> list[Any]:
        return self._complete_demos(
            call, ["score"], lambda demo: demo.get(needed) not in (None, "") and demo["score"] is not None
        )


class FactorScorer(PairScorer):
    INSTRUCTIONS = ScoreFactors.instructions
    SETTINGS: ClassVar[tuple[str, ...]] = ("factors", "weights", "calibration")
    QUESTIONS: Mapping[str, str]

    def __init__(
        self,
        factors: Factors | None = None,
        weights: Mapping[str, float] | None = None,
        *,
        calibration: Calibration | None = None,
        **config: Any,
    ) -> None:
        super().__init__(ScoreFactors, **config)
        self.factors = self._questions(self.QUESTIONS if factors is None else factors)
        self.weights = self._weights(weights or {})
        self.calibration = calibration

    def combine(self, scores: Mapping[str, float | None]) -> float:
        """Return the weighted mean. As in the paper, a factor that was left out counts 0."""
        if self.calibration:
            return on_fitted_line(self.calibration, scores)
        total = sum(weight * (scores[name] or 0) for name, weight in self.weights.items())
        return min(total / sum(self.weights.values()), TOP_SCORE)

    def _default_weights(self) -> dict[str, float]:
        return dict.fromkeys(self.factors, 1.0)

    def _questions(self, factors: Factors) -> dict[str, str]:
        given = (
            factors
            if isinstance(factors, Mapping)
            else dict.fromkeys([factors] if isinstance(factors, str) else factors)
        )
        if not given:
            raise InputError(
                f"No factors were given. Choose from {', '.join(self.QUESTIONS)}, or bring your own."
            )
        for name, question in given.items():
            if not question and name not in self.QUESTIONS:
                raise InputError(
                    f"{unknown('factor', name, self.QUESTIONS)} A factor of your own needs a question."
                )
        return {name: question or self.QUESTIONS[name] for name, question in given.items()}

    def _weights(self, given: Mapping[str, float]) -> dict[str, float]:
        weights = self._default_weights()
        for name, weight in given.items():
            if name not in weights:
                raise unknown("factor", name, weights)
            weights[name] = float(weight)
        if not (all(0 <= weight < math.inf for weight in weights.values()) and any(weights.values())):
            raise InputError(f"The weights are {weights}. Give numbers of at least 0, with one above 0.")
        return weights


def on_fitted_line(fit: Calibration, scores: Mapping[str, float | None]) -> float:
    value = fit["offset"] + sum(weight * (scores[name] or 0) for name, weight in fit["weights"].items())
    return min(max(value, fit["low"]), fit["high"])


def show_pair(fields: Any) -> str:
    return f"Sentence 1: {fields['sentence1']}\nSentence 2: {fields['sentence2']}"


def scored(score: float | None, **remarks: Any) -> Outputs:
    return Outputs.of(SCORE, {"score": score, **remarks})
