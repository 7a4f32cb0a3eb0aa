"""Find the rows that mean the same: embeddings propose a few candidates for each, and a scorer decides."""

from cotkit.matching.matcher import Matcher, duplicates, match
from cotkit.matching.pairing import Match
from cotkit.matching.sides import Side, read_sides
from cotkit.matching.work import Pair, Scores, Work

__all__ = ["Match", "Matcher", "Pair", "Scores", "Side", "Work", "duplicates", "match", "read_sides"]
