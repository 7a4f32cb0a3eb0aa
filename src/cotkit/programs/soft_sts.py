"""Similarity for small models: a yes-or-no question for each factor, read from log-probabilities."""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from dspy.adapters import Prompt

from cotkit.answers.types import YesNo
from cotkit.errors import InputError, ModelError
from cotkit.models.embedder import DEFAULT_EMBEDDER, cosine
from cotkit.programs.adapter import NO_THINKING, Ask, Call, Dialogue
from cotkit.programs.logprobs import (
    ODDS_OF_A_WORD,
    ONE_TOKEN,
    is_thinking,
    lists_alternatives,
    log_odds_of_yes,
)
from cotkit.programs.predict import warn_once
from cotkit.programs.sts import TOP_SCORE, Factors, FactorScorer, cosine_score, scored, show_pair

EMBEDDING = "embedding"
_INSTRUCTION = "Compare the two sentences. Answer Yes or No."

# Set on STS-B dev with SmolLM2-1.7B-Instruct, which leans to No and is seldom sure. `Calibrate` refits.
_NEUTRAL_LOG_ODDS = -1.2
_SHARPNESS = 2.0
_COSINE_TO_FACTORS = 1.5


class SoftSTS(FactorScorer):
    """Ask one yes-or-no question for each factor, and score it by the odds of Yes against No.

    It takes `factors` and `weights` as `CoTSTS` does; a factor of your own needs a yes-or-no question.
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
            turns = [(_asked(demo, question), _yes_or_no(demo["factors"].get(name))) for demo in demos]
            chat = self._chat(call, turns, _asked(call.inputs, question))
            prompt = Prompt(chat.messages, " ".join(filter(None, [chat.system, _INSTRUCTION])))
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
    """`SoftSTS` with one more factor, "embedding": the cosine similarity of the two sentences."""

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


def _asked(pair: Any, question: str) -> str:
    # The sentences come first, so that a pair's questions share them as a prefix.
    return f"{show_pair(pair)}\n{question}"


def _logistic(value: float) -> float:
    return (1 + math.tanh(value / 2)) / 2


def _yes_or_no(score: float | None) -> str:
    return "Yes" if (score or 0) >= TOP_SCORE / 2 else "No"
