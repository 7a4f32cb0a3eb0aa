"""DSPy modules: chain of thought, classification, extraction, sums, sentence similarity, and voting."""

from cotkit.programs.by_field import ByField
from cotkit.programs.cascade import Cascade
from cotkit.programs.classify import Classify, is_closed_choice
from cotkit.programs.cot import CoT, Direct
from cotkit.programs.decision_lm import connect
from cotkit.programs.extract import Extract
from cotkit.programs.module_outputs import outputs_in, outputs_of, requests_of
from cotkit.programs.saving import load
from cotkit.programs.sts import TOP_SCORE, CoTSTS, FusedSTS, SoftSTS, StandardSTS, ZeroShotCoTSTS
from cotkit.programs.sts_plus import SAME_MEANING, EmbeddingSTS, STSPlus
from cotkit.programs.sums import Sums
from cotkit.programs.voting import SelfConsistency, Vote

__all__ = [
    "SAME_MEANING",
    "TOP_SCORE",
    "ByField",
    "Cascade",
    "Classify",
    "CoT",
    "CoTSTS",
    "Direct",
    "EmbeddingSTS",
    "Extract",
    "FusedSTS",
    "STSPlus",
    "SelfConsistency",
    "SoftSTS",
    "StandardSTS",
    "Sums",
    "Vote",
    "ZeroShotCoTSTS",
    "connect",
    "is_closed_choice",
    "load",
    "outputs_in",
    "outputs_of",
    "requests_of",
]
