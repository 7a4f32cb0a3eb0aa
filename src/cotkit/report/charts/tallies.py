"""Count what the figures need in one pass over a method's rows. No reply is kept."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil, inf

from cotkit.records.folder import RunFolder
from cotkit.report import display
from cotkit.report.results import Result
from cotkit.selectors.patterns import operators

MOST_POINTS = 2000
_ANSWER_CHARACTERS = 40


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
        kind = result.cell.kind
        for position, row in enumerate(folder.rows(result.cell)):
            if reply := display.reply(row):
                counts.words[len(reply.split())] += 1
            if "correct" in row:
                # A row with no confidence, such as a failed one, is the last to be kept.
                confidence = row.get("confidence")
                counts.confidences[-inf if confidence is None else round(confidence, 3), row["correct"]] += 1
                used = set(operators(row.get("rationale") or "")) if kind in ("number", "choice") else set()
                counts.operators.update((operator, row["correct"]) for operator in used)
                counts.arithmetic += bool(used)
            elif row["answer"] is None:
                continue
            elif result.metric is None:
                given = round(row["answer"] * 2) / 2 if kind == "similarity" else row["answer"]
                counts.answers[display.answer(given)[:_ANSWER_CHARACTERS]] += 1
            elif kind == "similarity" and "gold" in row and position % stride == 0:
                counts.points.append((row["gold"], row["answer"]))
    return counts
