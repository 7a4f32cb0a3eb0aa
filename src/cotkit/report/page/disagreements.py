"""Find the rows on which a method and the baseline disagree."""

from collections.abc import Iterable
from dataclasses import dataclass
from heapq import nlargest
from itertools import zip_longest
from typing import Any, cast

from cotkit.answers import Kind, same_answer
from cotkit.records.rows import Row

_SIMILARITY_GAP = 0.5  # Two scores nearer than this agree.

# A row's answer, and whether it is right, by the row's id.
Outcomes = dict[int, tuple[Any, bool | None]]


@dataclass(frozen=True)
class Disagreements:
    gaps: dict[str, dict[int, float]]  # How far apart each row is, by the words that describe it.

    @property
    def total(self) -> int:
        return sum(map(len, self.gaps.values()))

    @property
    def summary(self) -> str:
        return "; ".join(f"{len(rows):,} {words}" for words, rows in self.gaps.items() if rows)

    def widest(self, most: int) -> list[int]:
        """Return row ids from each group in turn, so that losses show as well as gains."""
        tops = (nlargest(most, rows, key=rows.__getitem__) for rows in self.gaps.values())
        return [row_id for turn in zip_longest(*tops) for row_id in turn if row_id is not None][:most]


def outcomes(rows: Iterable[Row]) -> Outcomes:
    """Leave out the failed rows: an error says nothing of what the method would have answered."""
    return {row["id"]: (row["answer"], row.get("correct")) for row in rows if row["status"] != "failed"}


def disagreements(method: Outcomes, baseline: Outcomes, kind: str) -> Disagreements:
    gaps: dict[str, dict[int, float]] = {"gained": {}, "lost": {}}
    for row_id, (ours, right) in method.items():
        if row_id not in baseline:
            continue
        theirs, was_right = baseline[row_id]
        if right != was_right:
            gaps["gained" if right else "lost"][row_id] = 0
        elif right or (ours is None and theirs is None):
            continue
        elif kind != "similarity":
            if not same_answer(ours, theirs, cast(Kind, kind)):
                words = "answered differently" if right is None else "wrong in different ways"
                gaps.setdefault(words, {})[row_id] = 0
        elif ours is None or theirs is None:
            gaps.setdefault("scored by one alone", {})[row_id] = 0
        elif (gap := abs(ours - theirs)) > _SIMILARITY_GAP:
            gaps.setdefault(f"differ by more than {_SIMILARITY_GAP}", {})[row_id] = gap
    return Disagreements(gaps)
