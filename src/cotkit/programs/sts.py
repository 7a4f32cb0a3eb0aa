"""Semantic textual similarity from a language model.

`StandardSTS`, `ZeroShotCoTSTS` and `CoTSTS` are the three prompts of Hussain et al. (2023), reconstructed
from the paper's description. `SoftSTS` and `FusedSTS` ask yes-or-no questions, which suit small models.
"""

import math
import re
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, TypedDict

import dspy
from dspy.adapters import Prompt

from cotkit.answers import AnswerType, Outputs, read_factor_scores, read_score, type_of_kind
from cotkit.answers.replies import whole_sentences
from cotkit.answers.types import YesNo
from cotkit.errors import InputError, ModelError, unknown
from cotkit.models.encoders import DEFAULT_EMBEDDER, cosine
from cotkit.programs.adapter import NO_THINKING, Ask, Call, Dialogue, chat
from cotkit.programs.closed_questions import (
    ODDS_OF_A_WORD,
    ONE_TOKEN,
    is_thinking,
    lists_alternatives,
    log_odds_of_yes,
)
from cotkit.programs.predict import PlainPredict, warn_once

EMBEDDING = "embedding"
TOP_SCORE = 4.0
SCORE: Mapping[str, AnswerType] = {"score": type_of_kind("similarity")}

_SCALE = "from 0 (unrelated) to 4 (the same meaning)"
_SCORE_CUE = "Therefore, on the scale from 0 to 4, the similarity score is"
_SCORE_TOKENS = 16
_YES_OR_NO = "Compare the two sentences. Answer Yes or No."

# Set on STS-B dev with SmolLM2-1.7B-Instruct, which leans to No and is seldom sure. `Calibrate` refits.
_NEUTRAL_LOG_ODDS = -1.2
_SHARPNESS = 2.0
_COSINE_TO_FACTORS = 1.5

# Built-in factors by name, or a question for each name (None keeps the built-in question).
Factors = Iterable[str] | Mapping[str, str | None]


class ScorePair(dspy.Signature):
    """Score how alike two sentences are in meaning."""

    sentence1: str = dspy.InputField()
    sentence2: str = dspy.InputField()
    score: float | None = dspy.OutputField(desc="from 0 to 4; None when the reply is unusable")


class ReasonThenScorePair(dspy.Signature):
    """Reason step by step, then score how alike two sentences are in meaning."""

    sentence1: str = dspy.InputField()
    sentence2: str = dspy.InputField()
    rationale: str = dspy.OutputField()
    score: float | None = dspy.OutputField(desc="from 0 to 4; None when the reply is unusable")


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

    def _prompt(self, call: Call, question: str, turns: Iterable[tuple[Any, str]], how: str = "") -> Prompt:
        """`turns` has each demo and the reply to it. A pair comes first, so that its questions share it."""

        def asked(pair: Any) -> str:
            return f"Sentence 1: {pair['sentence1']}\nSentence 2: {pair['sentence2']}\n{question}"

        system = " ".join(filter(None, [self._instruction(call), how]))
        return chat([(asked(demo), said) for demo, said in turns], asked(call.inputs), system)


class FactorScorer(PairScorer):
    """A program that scores two sentences in several respects, and combines those scores."""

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
        names = [factors] if isinstance(factors, str) else factors
        given = names if isinstance(names, Mapping) else dict.fromkeys(names)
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


class StandardSTS(PairScorer):
    """Ask for the score directly."""

    INSTRUCTIONS = ScorePair.instructions

    def __init__(self, **config: Any) -> None:
        super().__init__(ScorePair, **config)

    def _dialogue(self, call: Call) -> Dialogue:
        question = f"Score how similar the two sentences are, {_SCALE}. Give only the score."
        turns = [(demo, f"{demo['score']:g}") for demo in self._scored_demos(call)]
        prompt = self._prompt(call, question, turns)
        reply = yield Ask(prompt, constraint={"regex": r"[0-3](\.[0-9])?|4"}, free_if_embedded=True)
        return scored(read_score(reply.text), cut_off=reply.cut_off, reply=reply.text)


class ZeroShotCoTSTS(PairScorer):
    """Let the model reason freely, then ask for the score in a second request."""

    INSTRUCTIONS = ReasonThenScorePair.instructions

    def __init__(self, **config: Any) -> None:
        super().__init__(ReasonThenScorePair, **config)

    @property
    def requests(self) -> tuple[int, int]:
        return 2, 2

    def _dialogue(self, call: Call) -> Dialogue:
        question = f"How similar are the two sentences, {_SCALE}? Let's think step by step."
        demos = self._scored_demos(call, "rationale")
        turns = [(demo, f"{demo['rationale']}\n{_SCORE_CUE} {demo['score']:g}.") for demo in demos]
        prompt = self._prompt(call, question, turns)
        reply = yield Ask(prompt)
        if not reply.text or reply.cut_off:
            return scored(None, rationale=reply.text, cut_off=reply.cut_off, reply=reply.text)
        cued = f"{reply.text}\n{_SCORE_CUE}"
        ending = yield Ask(prompt, {"temperature": 0.0}, cued, {"max_tokens": _SCORE_TOKENS})
        unfinished = ending.cut_off and not ending.continues
        score = read_score(whole_sentences(ending.text) if unfinished else ending.text)
        return scored(score, rationale=reply.text, cut_off=False, reply=f"{cued} {ending.text}")


class CoTSTS(FactorScorer):
    """Ask for a score from 0 to 4 for each factor in one request, and return their mean.

    >>> scorer = CoTSTS(factors={"theme": None, "tone": "How alike are they in tone?"}, weights={"theme": 3})
    >>> scorer.combine({"theme": 4, "tone": 0})
    3.0

    A prediction has `score` and `factors`; both are None when the reply is unusable.

    Args:
        factors: some of "theme", "objects", "activities" and "other", or a question for each name.
        weights: by factor; one that is not named weighs 1.
        config: options for every request, such as `temperature`.
    """

    QUESTIONS = MappingProxyType(
        {
            "theme": "How alike are the themes of the two sentences?",
            "objects": "How alike are the objects that take part in them?",
            "activities": "How alike are the activities carried out in each?",
            "other": "How alike is any other factor that they describe?",
        }
    )

    def _dialogue(self, call: Call) -> Dialogue:
        question = (
            "Compare the two sentences in each of these respects, from 0 (nothing alike) to 4 (the same).\n"
            f"{_lines(self.factors)}\n"
            "Give the scores with no explanation, in this form:\n"
            f"{_lines(dict.fromkeys(self.factors, '<score>'))}"
        )
        turns = [
            (demo, _lines({name: f"{score or 0:g}" for name, score in demo["factors"].items()}))
            for demo in self._scored_demos(call, "factors")
        ]
        prompt = self._prompt(call, question, turns)
        shape = "\n".join(f"{_literal(name.capitalize())}: [0-4]" for name in self.factors)
        reply = yield Ask(prompt, constraint={"regex": shape}, free_if_embedded=True)
        scores = read_factor_scores(reply.text, tuple(self.factors))
        # In a reply that was cut off, a missing factor was not left out on purpose.
        if scores and reply.cut_off and None in scores.values():
            scores = None
        score = self.combine(scores) if scores else None
        return scored(score, factors=scores, cut_off=reply.cut_off, reply=reply.text)


class SoftSTS(FactorScorer):
    """Ask one yes-or-no question for each factor, and score it by the odds of Yes against No.

    It takes `factors` and `weights` as `CoTSTS` does; a factor of your own needs a yes-or-no question.
    A model that must think first answers in words, and each factor is then 0 or 4. The scale was set for one
    model, so `Calibrate` another if the level matters. A score can change a little when the sentences swap.
    """

    QUESTIONS = MappingProxyType(
        {
            "theme": "Do the two sentences have the same theme?",
            "objects": "Do the two sentences involve the same objects?",
            "activities": "Do the two sentences describe the same activities?",
            "other": "Do the two sentences give the same details?",
        }
    )

    @property
    def requests(self) -> tuple[int, int]:
        return len(self.factors), len(self.factors)

    def _dialogue(self, call: Call) -> Dialogue:
        demos = self._scored_demos(call, "factors")
        scores: dict[str, float | None] = {}
        for name, question in self.factors.items():
            turns = [(demo, _yes_or_no(demo["factors"].get(name))) for demo in demos]
            prompt = self._prompt(call, question, turns, _YES_OR_NO)
            first = yield Ask(prompt, ONE_TOKEN | call.config, vllm_options=NO_THINKING)
            if not (lists_alternatives(first) or is_thinking(first)):
                raise ModelError(
                    "The server sent no log-probabilities, which cot-sts-soft and cot-sts-fused need. "
                    "Use vLLM or the embedded model, or the method cot-sts."
                )
            log_odds = log_odds_of_yes(first)
            if log_odds is None:  # With room for a model that thinks first.
                reply = yield Ask(prompt, vllm_options=NO_THINKING)
                log_odds = ODDS_OF_A_WORD.get(YesNo().read_after_cue(reply))
            if log_odds is None:
                opening = first.logprobs[0].token if first.logprobs else first.text
                warn_once(
                    f"A pair has no score: the model's reply starts with {opening!r}, and comes to no Yes or "
                    "No. Raise --max-tokens for a model that thinks, or use the method cot-sts."
                )
                return scored(None, factors=None, reply=reply.text)
            scores[name] = TOP_SCORE * _logistic(_SHARPNESS * (log_odds - _NEUTRAL_LOG_ODDS))
        scores |= self._more_scores(call.inputs)
        return scored(self.combine(scores), factors=scores, reply="")

    def _more_scores(self, pair: dict[str, Any]) -> dict[str, float]:
        return {}


class FusedSTS(SoftSTS):
    """`SoftSTS` with one more factor, "embedding": the sentences' cosine, which has 60% of the weight."""

    SETTINGS = (*SoftSTS.SETTINGS, "embedder")

    def __init__(
        self,
        factors: Factors | None = None,
        weights: Mapping[str, float] | None = None,
        *,
        embedder: str = DEFAULT_EMBEDDER,
        **config: Any,
    ) -> None:
        super().__init__(factors, weights, **config)
        if EMBEDDING in self.factors:
            raise InputError(f"The name {EMBEDDING!r} is taken by the cosine. Give your factor another.")
        self.embedder = embedder

    def _default_weights(self) -> dict[str, float]:
        return super()._default_weights() | {EMBEDDING: _COSINE_TO_FACTORS * len(self.factors)}

    def _more_scores(self, pair: dict[str, Any]) -> dict[str, float]:
        return {EMBEDDING: cosine_score(cosine(pair["sentence1"], pair["sentence2"], self.embedder))}


def on_fitted_line(fit: Calibration, scores: Mapping[str, float | None]) -> float:
    value = fit["offset"] + sum(weight * (scores[name] or 0) for name, weight in fit["weights"].items())
    return min(max(value, fit["low"]), fit["high"])


def _lines(entries: Mapping[str, str]) -> str:
    return "\n".join(f"{name.capitalize()}: {entry}" for name, entry in entries.items())


def scored(score: float | None, **remarks: Any) -> Outputs:
    return Outputs.of(SCORE, {"score": score, **remarks})


def cosine_score(cosine: float) -> float:
    return TOP_SCORE * min(max(cosine, 0.0), 1.0)


def _literal(text: str) -> str:
    """Escape for vLLM's regex engines, which unlike Python's refuse an escaped space."""
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text)


def _logistic(value: float) -> float:
    return (1 + math.tanh(value / 2)) / 2


def _yes_or_no(score: float | None) -> str:
    return "Yes" if (score or 0) >= TOP_SCORE / 2 else "No"
