"""Similarity for small models: a yes-or-no question for each factor, read from log-probabilities."""

import asyncio
import math
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, ClassVar

import dspy
from dspy.adapters import Prompt

from cotkit.answers import AnswerType
from cotkit.answers.types import YesNo
from cotkit.errors import InputError, ModelError
from cotkit.models.embedder import DEFAULT_EMBEDDER, TextPair, cosine, cosines, unreadable_error
from cotkit.programs.adapter import NO_THINKING, Ask, Call, Dialogue
from cotkit.programs.answer_formats import read_after_cue
from cotkit.programs.logprobs import (
    ODDS_OF_A_WORD,
    ONE_TOKEN,
    is_thinking,
    lists_alternatives,
    log_odds_of_yes,
)
from cotkit.programs.module_outputs import as_prediction
from cotkit.programs.predict import warn_once
from cotkit.programs.saving import SavedModule
from cotkit.programs.sts import SCORE, TOP_SCORE, Factors, FactorScorer, scored, show_pair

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
                log_odds = ODDS_OF_A_WORD.get(read_after_cue(YesNo(), reply))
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
        return {EMBEDDING: _on_the_scale(cosine(pair["sentence1"], pair["sentence2"], self.embedder))}


class EmbeddingSTS(SavedModule):
    """The cosine similarity alone, from 0 to 4. It needs no language model."""

    SETTINGS: ClassVar[tuple[str, ...]] = ("embedder",)

    def __init__(self, embedder: str = DEFAULT_EMBEDDER) -> None:
        super().__init__()
        self.embedder = embedder

    @property
    def outputs(self) -> dict[str, AnswerType]:
        return dict(SCORE)

    def forward(self, sentence1: str, sentence2: str) -> dspy.Prediction:
        return self._prediction(self.scores([(sentence1, sentence2)])[0], sentence1, sentence2)

    async def aforward(self, sentence1: str, sentence2: str) -> dspy.Prediction:
        return await asyncio.to_thread(self, sentence1, sentence2)

    def scores(self, pairs: Iterable[TextPair]) -> list[float]:
        """Score many pairs at once. One that the embedder cannot read gets NaN, and a call says why."""
        return [_on_the_scale(value) for value in cosines(self._texts(pairs), self.embedder)]

    def _texts(self, pairs: Iterable[TextPair]) -> list[TextPair]:
        texts = []
        for pair in pairs:
            if isinstance(pair, str | Mapping | dspy.Example) or len(pair) != 2 or None in list(pair):
                raise InputError(f"{type(self).__name__} compares two texts, and got {pair!r:.80}.")
            first, second = pair
            texts.append((str(first), str(second)))
        return texts

    def _prediction(self, score: float, sentence1: str, sentence2: str) -> dspy.Prediction:
        if math.isnan(score):
            raise unreadable_error(str(sentence1), str(sentence2), self.embedder)
        return as_prediction(scored(score, confidence=None))


def _asked(pair: Any, question: str) -> str:
    # The sentences come first, so that a pair's questions share them as a prefix.
    return f"{show_pair(pair)}\n{question}"


def _logistic(value: float) -> float:
    return (1 + math.tanh(value / 2)) / 2


def _yes_or_no(score: float | None) -> str:
    return "Yes" if (score or 0) >= TOP_SCORE / 2 else "No"


def _on_the_scale(value: float) -> float:
    return TOP_SCORE * min(max(value, 0.0), 1.0)
