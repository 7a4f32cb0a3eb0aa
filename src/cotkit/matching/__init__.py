"""Find the rows that mean the same: embeddings propose a few candidates for each, and a scorer decides."""

from cotkit.matching.candidates import Scores, WorkCache
from cotkit.matching.matcher import Match, Matcher, duplicates, match
from cotkit.matching.sides import Side, read_sides

__all__ = ["Match", "Matcher", "Scores", "Side", "WorkCache", "duplicates", "match", "read_sides"]
