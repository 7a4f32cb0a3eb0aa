"""Find the rows that mean the same: embeddings propose a few candidates for each, and a scorer decides."""

from cotkit.matching.cache import Pair, Scores, WorkCache
from cotkit.matching.matcher import Matcher, duplicates, match
from cotkit.matching.results import Match
from cotkit.matching.sides import Side, read_sides

__all__ = ["Match", "Matcher", "Pair", "Scores", "Side", "WorkCache", "duplicates", "match", "read_sides"]
