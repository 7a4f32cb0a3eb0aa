"""The three prompts of CoT-STS (Hussain et al., 2023), reconstructed from the paper's description."""

import re
from types import MappingProxyType
from typing import Any

import dspy

from cotkit.answers import read_factor_scores, read_score
from cotkit.programs.cued import whole_sentences
from cotkit.programs.dialogue import Ask, Call, Dialogue
from cotkit.programs.factors import FactorScorer, PairScorer, scored, show_pair

SCALE = "from 0 (unrelated) to 4 (the same meaning)"
SCORE_CUE = "Therefore, on the scale from 0 to 4, the similarity score is"
SCORE_TOKENS = 16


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


class StandardSTS(PairScorer):
    """Ask for the score directly."""

    INSTRUCTIONS = ScorePair.instructions

    def __init__(self, **config: Any) -> None:
        super().__init__(ScorePair, **config)

    def _dialogue(self, call: Call) -> Dialogue:
        def question(pair: Any) -> str:
            return (
                f"{show_pair(pair)}\nScore how similar the two sentences are, {SCALE}. Give only the score."
            )

        turns = [(question(demo), f"{demo['score']:g}") for demo in self._scored_demos(call)]
        prompt = self._chat(call, turns, question(call.inputs))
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
        def question(pair: Any) -> str:
            return f"{show_pair(pair)}\nHow similar are the two sentences, {SCALE}? Let's think step by step."

        turns = [
            (question(demo), f"{demo['rationale']}\n{SCORE_CUE} {demo['score']:g}.")
            for demo in self._scored_demos(call, "rationale")
        ]
        prompt = self._chat(call, turns, question(call.inputs))
        reply = yield Ask(prompt)
        if not reply.text or reply.cut_off:
            return scored(None, rationale=reply.text, cut_off=reply.cut_off, reply=reply.text)
        cued = f"{reply.text}\n{SCORE_CUE}"
        ending = yield Ask(prompt, {"temperature": 0.0}, cued, {"max_tokens": SCORE_TOKENS})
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
        turns = [
            (
                self._question(demo),
                self._form({name: f"{score or 0:g}" for name, score in demo["factors"].items()}),
            )
            for demo in self._scored_demos(call, "factors")
        ]
        prompt = self._chat(call, turns, self._question(call.inputs))
        shape = "\n".join(f"{_literal(name.capitalize())}: [0-4]" for name in self.factors)
        reply = yield Ask(prompt, constraint={"regex": shape}, free_if_embedded=True)
        scores = read_factor_scores(reply.text, tuple(self.factors))
        # In a reply that was cut off, a missing factor was not left out on purpose.
        if scores and reply.cut_off and None in scores.values():
            scores = None
        score = self.combine(scores) if scores else None
        return scored(score, factors=scores, cut_off=reply.cut_off, reply=reply.text)

    def _question(self, pair: Any) -> str:
        return (
            f"{show_pair(pair)}\n"
            "Compare the two sentences in each of these respects, from 0 (nothing alike) to 4 (the same).\n"
            f"{self._form(self.factors)}\n"
            "Give the scores with no explanation, in this form:\n"
            f"{self._form(dict.fromkeys(self.factors, '<score>'))}"
        )

    @staticmethod
    def _form(entries: dict[str, str]) -> str:
        return "\n".join(f"{name.capitalize()}: {entry}" for name, entry in entries.items())


def _literal(text: str) -> str:
    """Escape for vLLM's regex engines, which unlike Python's refuse an escaped space."""
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text)
