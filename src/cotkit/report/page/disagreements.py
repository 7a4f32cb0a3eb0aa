"""Find the rows on which a method and the baseline disagree."""

from collections.abc import Iterable
from dataclasses import dataclass
from heapq import nlargest
from itertools import zip_longest
from typing import Any

from cotkit.records import Row, Types, row_outputs
from cotkit.report.results import Result

_SIMILARITY_GAP = 0.5  # Two scores nearer than this agree.

# The outputs that were read of a row, and whether it is right, by the row's id.
Outcomes = dict[int, tuple[dict[str, Any], bool | None]]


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


def outcomes(result: Result, rows: Iterable[Row]) -> Outcomes:
    """Leave out the failed rows: an error says nothing of what the method would have answered."""
    types, right = result.cell.types, {row_id: mark.right for row_id, mark in result.marks.items()}
    return {
        row["id"]: (row_outputs(row, types).read, right.get(row["id"]))
        for row in rows
        if row["status"] != "failed"
    }


def disagreements(method: Outcomes, baseline: Outcomes, types: Types) -> Disagreements:
    gaps: dict[str, dict[int, float]] = {"gained": {}, "lost": {}}
    for row_id, (ours, right) in method.items():
        if row_id not in baseline:
            continue
        theirs, was_right = baseline[row_id]
        if right != was_right:
            gaps["gained" if right else "lost"][row_id] = 0
        elif not right and (found := _gap(ours, theirs, types, graded=right is not None)):
            words, gap = found
            gaps.setdefault(words, {})[row_id] = gap
    return Disagreements(gaps)


def _gap(
    ours: dict[str, Any], theirs: dict[str, Any], types: Types, *, graded: bool
) -> tuple[str, float] | None:
    """Describe the first output on which two rows part, and say how far."""
    for name, each in types.items():
        one, other = ours.get(name), theirs.get(name)
        if (one == other and (name in ours) == (name in theirs)) or each.same(one, other):
            continue
        if each.kind != "similarity":
            return "wrong in different ways" if graded else "answered differently", 0
        if one is None or other is None:
            return "scored by one alone", 0
        if (gap := abs(one - other)) > _SIMILARITY_GAP:
            return f"differ by more than {_SIMILARITY_GAP}", gap
    return None
