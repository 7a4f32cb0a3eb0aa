"""Count what the figures need in one pass over a method's rows. No reply is kept."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import ceil, inf
from typing import Any

from cotkit.records import RunFolder, Types, row_golds, row_outputs
from cotkit.report import display
from cotkit.report.results import Result
from cotkit.selectors.patterns import operators

MOST_POINTS = 2000
_ANSWER_CHARACTERS = 40
_ARITHMETIC_KINDS = ("number", "int", "float", "choice")


@dataclass
class Tally:
    """One method on one model and task, over all its seeds."""

    words: Counter[int] = field(default_factory=Counter)  # Replies, by their length.
    operators: Counter[tuple[str, bool]] = field(default_factory=Counter)  # By operator and rightness.
    arithmetic: int = 0  # Graded replies that use any operator.
    confidences: Counter[tuple[float, bool]] = field(default_factory=Counter)  # By confidence and rightness.
    answers: Counter[str] = field(default_factory=Counter)  # Only without labels.
    points: list[tuple[float, float]] = field(default_factory=list)  # Gold and predicted similarity.

    def accuracy_by_share_kept(self) -> list[tuple[float, float]]:
        """Return the share of rows kept and their accuracy, for each threshold of confidence.

        Rows of equal confidence enter together, since no threshold could part them.
        """
        levels = sorted({level for level, _ in self.confidences}, reverse=True)
        if levels in ([], [-inf]):
            return []
        curve, kept, right, total = [], 0, 0, self.confidences.total()
        for level in levels:
            right += self.confidences[level, True]
            kept += self.confidences[level, True] + self.confidences[level, False]
            curve.append((kept / total, right / kept))
        return curve


def tally(folder: RunFolder, runs: Sequence[Result]) -> Tally:
    counts = Tally()
    stride = ceil(sum(result.n for result in runs) / MOST_POINTS)
    for result in runs:
        kind, types = result.cell.kind, result.cell.types
        for position, row in enumerate(folder.rows(result.cell)):
            outputs = row_outputs(row, types).read
            if reply := display.reply(row):
                counts.words[len(reply.split())] += 1
            if mark := result.marks.get(row["id"]):
                # A row with no confidence, such as a failed one, is the last to be kept.
                confidence = row.get("confidence")
                counts.confidences[-inf if confidence is None else round(confidence, 3), mark.right] += 1
                used = set(operators(row.get("rationale") or "")) if kind in _ARITHMETIC_KINDS else set()
                counts.operators.update((operator, mark.right) for operator in used)
                counts.arithmetic += bool(used)
            elif result.metric is None and len(result.labels) < len(types):
                counts.answers.update(_given(outputs, types))
            elif result.metric == "pearson" and position % stride == 0:
                golds = row_golds(row, types)
                counts.points += [(golds[name], outputs[name]) for name in golds if name in outputs]
    return counts


def _given(outputs: dict[str, Any], types: Types) -> Iterator[str]:
    """Yield each output that was read, as the chart names it. Scores are rounded to the nearest half."""
    for name, value in outputs.items():
        shown = round(value * 2) / 2 if value is not None and types[name].kind == "similarity" else value
        yield display.fields({name: shown}, types)[:_ANSWER_CHARACTERS]
