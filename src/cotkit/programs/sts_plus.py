"""Similarity from encoders alone: an embedder's cosine, and with it a cross-encoder and entailment."""

import asyncio
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from types import MappingProxyType
from typing import ClassVar

import dspy

from cotkit.answers import AnswerType
from cotkit.errors import InputError
from cotkit.models.encoders import (
    DEFAULT_CROSS_ENCODER,
    DEFAULT_EMBEDDER,
    DEFAULT_ENTAILER,
    TextPair,
    cosines,
    embed,
    entailments,
    passages,
    similarities,
    unreadable_error,
)
from cotkit.programs.module_outputs import as_prediction
from cotkit.programs.saving import SavedModule
from cotkit.programs.sts import (
    EMBEDDING,
    SCORE,
    TOP_SCORE,
    Calibration,
    SoftSTS,
    cosine_score,
    on_fitted_line,
    scored,
)

CROSS_ENCODER, ENTAILMENT, CONTRADICTION = "cross_encoder", "entailment", "contradiction"

# From `python benchmarks/meaning.py fit`.
WEIGHTS = MappingProxyType({EMBEDDING: 0.35, CROSS_ENCODER: 0.6, ENTAILMENT: 0.05})
SAME_MEANING = 2.7
# The most for texts that contradict each other: STS-B's 3 of 5, where important information differs.
SAME_SUBJECT = 2.4

Signals = dict[str, float]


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
        return [cosine_score(value) for value in cosines(self._texts(pairs), self.embedder)]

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


class STSPlus(EmbeddingSTS):
    """Score how alike two texts are in meaning, from 0 to 4. From `SAME_MEANING` up, they say the same.

    Unlike a cosine it sees "not", as it reads entailment in both directions. A contradiction brings a
    higher score down to `SAME_SUBJECT`. A long text is compared sentence by sentence, each with the nearest
    of the other text, so the order of its sentences does not count. The score is the same in either order.

        cotkit.STSPlus()("Admins can delete projects.", "Admins cannot delete projects.").score

    Args:
        embedder, cross_encoder, entailer: each a Hub id or a folder, loaded on first use.
        explain: have the language model give the paper's four `factors`, and add an `explanation`.
            The score stays the same.
        calibration: set by `Calibrate`.
    """

    SETTINGS = ("embedder", "cross_encoder", "entailer", "explain", "calibration")
    weights = WEIGHTS

    def __init__(
        self,
        embedder: str = DEFAULT_EMBEDDER,
        cross_encoder: str = DEFAULT_CROSS_ENCODER,
        entailer: str = DEFAULT_ENTAILER,
        *,
        explain: bool = False,
        calibration: Calibration | None = None,
    ) -> None:
        super().__init__(embedder)
        self.cross_encoder = cross_encoder
        self.entailer = entailer
        self.calibration = calibration
        self.explainer = SoftSTS() if explain else None

    @property
    def explain(self) -> bool:
        return self.explainer is not None

    def forward(self, sentence1: str, sentence2: str) -> dspy.Prediction:
        [signals] = self.signals([(sentence1, sentence2)])
        prediction = self._prediction(self.combine(signals), sentence1, sentence2)
        if self.explainer:
            first, second = sorted(map(str, (sentence1, sentence2)))
            prediction.factors = self.explainer(sentence1=first, sentence2=second).factors
            prediction.explanation = _explanation(signals, prediction.factors)
        return prediction

    def scores(self, pairs: Iterable[TextPair]) -> list[float]:
        return [self.combine(signals) for signals in self.signals(pairs)]

    def signals(self, pairs: Iterable[TextPair]) -> list[Signals]:
        """Return what each encoder makes of each pair, from 0 to 4, and the chance of a contradiction."""
        # A fixed order makes the score symmetric, at half the cost of reading both orders.
        ordered = [(min(pair), max(pair)) for pair in self._texts(pairs)]
        aligned = [self._aligned(*pair) for pair in ordered]
        read = self._read({pair for parts in aligned for pair in parts})
        return [_together([read[pair] for pair in parts], list(parts.values())) for parts in aligned]

    def combine(self, signals: Mapping[str, float]) -> float:
        if self.calibration:
            return on_fitted_line(self.calibration, signals)
        return min(fmean([signals[name] for name in WEIGHTS], list(WEIGHTS.values())), TOP_SCORE)

    def _aligned(self, first: str, second: str) -> Mapping[TextPair, int]:
        """Pair each passage of either text with the nearest of the other. A pair weighs by its length."""
        if first == second:
            return {(first, second): 1}
        left, right = (passages(text, self.cross_encoder, self.entailer) for text in (first, second))
        if len(left) == len(right) == 1:
            return {(first, second): 1}
        closeness = embed(left, self.embedder) @ embed(right, self.embedder).T
        partners = [right[at] for at in closeness.argmax(1)] + [left[at] for at in closeness.argmax(0)]
        lengths: Counter[TextPair] = Counter()
        for passage, partner in zip(left + right, partners, strict=True):
            lengths[min(passage, partner), max(passage, partner)] += len(passage)
        return lengths

    def _read(self, pairs: set[TextPair]) -> dict[TextPair, Signals]:
        read = {pair: dict.fromkeys(WEIGHTS, TOP_SCORE) | {CONTRADICTION: 0.0} for pair in pairs}
        if not (differing := sorted(pair for pair in pairs if pair[0] != pair[1])):
            return read
        alike = similarities(differing, self.cross_encoder)
        for pair, cosine, likeness in zip(differing, super().scores(differing), alike, strict=True):
            read[pair] |= {EMBEDDING: cosine, CROSS_ENCODER: TOP_SCORE * likeness, ENTAILMENT: 0.0}
        # The entailer is slow, and takes unrelated texts for contradictions.
        near = [pair for pair in differing if max(read[pair].values()) > SAME_SUBJECT]
        found = entailments([*near, *((second, first) for first, second in near)], self.entailer)
        for pair, forth, back in zip(near, found[: len(near)], found[len(near) :], strict=True):
            read[pair][ENTAILMENT] = TOP_SCORE * (forth.follows + back.follows) / 2
            # A true contradiction holds both ways, and the entailer's mistakes seldom do.
            read[pair][CONTRADICTION] = min(forth.contradicts, back.contradicts)
        return read


def _together(parts: Sequence[Signals], lengths: Sequence[int]) -> Signals:
    contradiction = max(part[CONTRADICTION] for part in parts)  # One changes what a long text says.
    means = {name: fmean([part[name] for part in parts], lengths) for name in WEIGHTS}
    lowered = {name: mean - contradiction * max(mean - SAME_SUBJECT, 0) for name, mean in means.items()}
    return lowered | {CONTRADICTION: contradiction}


def _explanation(signals: Signals, factors: Mapping[str, float] | None) -> str:
    def listed(scores: Iterable[tuple[str, float]]) -> str:
        return ", ".join(f"{name.replace('_', '-')} {score:.1f}" for name, score in scores)

    return (
        f"By the paper's factors, from 0 to 4: {listed((factors or {}).items()) or 'no usable reply'}. "
        f"The score comes from: {listed((name, signals[name]) for name in WEIGHTS)}. "
        f"The chance that the texts contradict each other is {signals[CONTRADICTION]:.0%}."
    )
