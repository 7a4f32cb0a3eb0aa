"""Where a match keeps what it has worked out."""

from typing import Any

from numpy.typing import NDArray

Pair = tuple[int, int]  # Two positions among the distinct texts.
Scores = dict[Pair, float | None]  # None where the scorer could not tell.


class WorkCache:
    """Keeps the scores in memory, and no arrays. A subclass that stores both lets a match resume."""

    def __init__(self) -> None:
        self.scores: Scores = {}

    def keep_scores(self, scores: Scores) -> None:
        self.scores |= scores

    def array(self, name: str) -> NDArray[Any] | None:
        return None

    def keep_array(self, name: str, array: NDArray[Any]) -> None:
        pass
