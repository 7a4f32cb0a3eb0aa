"""Compare two runs on the rows that they share: by golds, or by a person's marks where they disagree.

The gate, --fail-if-worse, goes by `Comparison.is_worse` and `Comparison.undecided`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from cotkit import metrics
from cotkit.metrics import Difference
from cotkit.metrics.stats import mcnemar, pearson
from cotkit.records import RunFolder
from cotkit.report import display
from cotkit.review.disagreements import ENOUGH_JUDGED, judge_disagreements
from cotkit.review.notebook import verdict_html
from cotkit.review.pairing import ChangedRow, Pairing, RowPair, choose_cells

_MOST_LISTED = 5
_IN_JSON = """a b paired disagreements judged metric score_a score_b difference low high p verdict gained lost
    sheet undecided notes"""
_VERDICTS = {
    "better": "B is better than A",
    "worse": "B is worse than A",
    "unproven": "The gap between B and A is unproven, by a test that is stricter than the interval",
    "within noise": "B is within noise of A",
}


@dataclass(repr=False)
class Comparison:
    """How run B differs from run A. `difference` is B's score less A's, from `low` to `high`."""

    a: str
    b: str
    paired: int
    disagreements: int
    metric: str = "accuracy"
    judged: int = 0  # Of the disagreements, those that have a gold or a mark.
    score_a: float | None = None  # Where golds decide.
    score_b: float | None = None
    estimate: Difference | None = None
    gained_rows: list[ChangedRow] = field(default_factory=list)
    lost_rows: list[ChangedRow] = field(default_factory=list)
    sheet: Path | None = None  # Where marks decide.
    undecided: str | None = None  # Why it cannot be said that B is no worse, and what to do.
    notes: list[str] = field(default_factory=list)

    difference = property(lambda self: self.estimate and self.estimate.value)
    low = property(lambda self: self.estimate and self.estimate.low)
    high = property(lambda self: self.estimate and self.estimate.high)
    p = property(lambda self: self.estimate and self.estimate.p)
    verdict = property(lambda self: self.estimate and self.estimate.verdict)
    gained = property(lambda self: len(self.gained_rows))
    lost = property(lambda self: len(self.lost_rows))

    @property
    def is_worse(self) -> bool:
        return self.verdict == "worse"

    def sentences(self) -> Iterator[str]:
        """Yield a headline, and then the figures and the rows that changed."""
        difference, metric, rows = self.estimate, self.metric, display.counted(self.paired, "row")
        share = display.percent(self.disagreements / self.paired)
        disagree = f"They disagree on {self.disagreements:,} of {rows}, {share}."
        runs = f"A is {self.a}, and B is {self.b}."
        if difference is None:
            yield disagree if self.disagreements else f"A and B agree on all {rows}."
            yield runs
            return
        low, value, high = (
            display.amount(each, metric, signed=True)
            for each in (difference.low, difference.value, difference.high)
        )
        unit = "points of accuracy" if metric == "accuracy" else "in Pearson's r"
        p = display.p_clause(difference.p)
        yield f"{_VERDICTS[difference.verdict]}: {value} {unit} (95% interval: {low} to {high}; {p})."
        yield runs
        if self.score_a is not None and self.score_b is not None:
            a, b = display.score(self.score_a, metric), display.score(self.score_b, metric)
            yield f"A scores {a} and B {b}, on {display.counted(difference.n, 'row')} with a gold. {disagree}"
        else:
            yield f"{disagree} Of those, {self.judged:,} are marked."
        for title, changes in (("lost", self.lost_rows), ("gained", self.gained_rows)):
            if changes:
                yield f"B {title} {display.counted(len(changes), 'row')}:"
                yield from (f"  {change}" for change in changes[:_MOST_LISTED])
                if len(changes) > _MOST_LISTED:
                    yield f"  and {len(changes) - _MOST_LISTED:,} more, which --json lists"

    def to_dict(self) -> dict[str, Any]:
        """Return what `cotkit compare --json` prints."""
        rows = {
            name: [each.to_dict() for each in getattr(self, name)] for name in ("gained_rows", "lost_rows")
        }
        return {name: getattr(self, name) for name in _IN_JSON.split()} | rows

    def __repr__(self) -> str:
        return display.printable("\n".join([*self.sentences(), *self._remarks()]))

    def _repr_html_(self) -> str:
        end = 1.25 * max(abs(self.low or 0), abs(self.high or 0), 0.01)
        interval = self.low, self.difference, self.high
        return verdict_html(self.sentences(), self._remarks(), interval, span=(-end, end))

    def _remarks(self) -> list[str]:
        return [*self.notes, *filter(None, [self.undecided])]


def compare(
    a: RunFolder, b: RunFolder, *, cell_a: str | None = None, cell_b: str | None = None
) -> Comparison:
    """Compare B with A. If they have no golds, a sheet of their disagreements is kept in B's folder."""
    cells = choose_cells(a, b, cell_a, cell_b)
    runs = Pairing(a, b, *cells)
    first, second = runs.a, runs.b
    pairs = runs.pairs
    found = Comparison(str(first), str(second), len(pairs), len(runs.differing), notes=list(runs.notes()))

    labelled = [pair for pair in pairs if pair.graded]
    if len(labelled) >= min(ENOUGH_JUDGED, len(pairs) / 2):
        found.judged = sum(pair.ref in runs.differing for pair in labelled)
        if second.cell.is_similarity:
            _judge_scores(found, labelled)
        else:
            _judge_by_golds(found, labelled, runs)
    elif runs.differing:
        _judge_by_marks(found, runs)

    if unfinished := [run for run in (first, second) if len(run.rows) < run.cell.n]:
        found.undecided = f"{unfinished[0]} is unfinished. Repeat the command that started it."
    elif 2 * runs.shared < len(first.rows):
        found.undecided = (
            f"B has only {runs.shared:,} of A's {len(first.rows):,} rows. Run it on the same rows."
        )
    elif not any(first.has_answer(pair.a) for pair in pairs):
        found.undecided = "A has no answer to any of these rows. Compare with another run."
    return found


def _judge_by_golds(found: Comparison, pairs: Sequence[RowPair], runs: Pairing) -> None:
    graded = [
        (pair, (runs.a.is_right(pair.a, golds), runs.b.is_right(pair.b, golds)))
        for pair in pairs
        if (golds := pair.graded)
    ]
    found.gained_rows, found.lost_rows = runs.changes(graded)
    found.estimate = mcnemar(found.gained, found.lost, len(pairs))
    right_a, right_b = (sum(sides[side] for _, sides in graded) for side in (0, 1))
    found.score_a, found.score_b = right_a / len(pairs), right_b / len(pairs)
    if mcnemar(0, len(pairs), len(pairs)).verdict != "worse" and found.lost:
        found.undecided = (
            f"{display.counted(len(pairs), 'row')} can never show a difference. Run both on more."
        )


def _judge_scores(found: Comparison, pairs: Sequence[RowPair]) -> None:
    rated = [pair for pair in pairs if None not in (pair.a["answer"], pair.b["answer"])]
    a, b = [pair.a["answer"] for pair in rated], [pair.b["answer"] for pair in rated]
    gold = [pair.graded["gold"] for pair in rated if pair.graded]
    found.metric, found.estimate = "pearson", metrics.correlation_difference(b, a, gold)
    if found.estimate is None:
        reason = metrics.why_undefined(b, gold) or metrics.why_undefined(a, gold)
        found.undecided = f"A correlation is undefined: {reason}."
        return
    found.score_a, found.score_b = (float(pearson(np.array(each), np.array(gold))) for each in (a, b))
    # A correlation leaves out the pairs with no score, so it would not show that B has lost them.
    scored = [[pair[side]["answer"] is not None for pair in pairs] for side in (0, 1)]
    if metrics.accuracy_difference(scored[1], scored[0]).verdict == "worse":
        found.undecided = (
            f"B has a score for {sum(scored[1]):,} pairs, and A for {sum(scored[0]):,}. Mend that."
        )


def _judge_by_marks(found: Comparison, runs: Pairing) -> None:
    """Where the runs agree they are right or wrong together, so the other rows tell the whole difference."""
    marked, random, fresh_checks, sheet, notes = judge_disagreements(runs)
    differing, blank = runs.differing, len(runs.differing) - len(marked)
    found.judged, found.sheet = len(marked), sheet.path if sheet.copies else None
    found.gained_rows, found.lost_rows = runs.changes(marked)
    found.notes += notes
    if random:
        gained, lost = random.count((False, True)), random.count((True, False))
        found.estimate = mcnemar(gained, lost, round(found.paired * len(random) / len(differing)))
        if blank:
            found.notes.append(
                f"Left blank: {blank:,} of the disagreements, taken to be like the marked ones."
            )
    if chosen := len(marked) - len(random):
        found.notes.append(f"Not drawn at random, so not in the estimate: {display.counted(chosen, 'mark')}.")
    settled = found.estimate and (
        len(random) >= ENOUGH_JUDGED
        or found.estimate.is_significant
        or mcnemar(found.gained, found.lost + blank, found.paired).verdict != "worse"
    )
    if settled and fresh_checks:
        found.undecided = (
            f"The marks do not speak for the rows that have since joined {sheet.path}. Mark the first "
            f"{fresh_checks:,} of those, at its end, and repeat this command."
        )
    elif not settled:
        how_many = f"the first {ENOUGH_JUDGED} rows" if blank + len(random) > ENOUGH_JUDGED else "each row"
        found.undecided = (
            f"There are no golds to tell which is better. In {sheet.path}, mark {how_many} with "
            "A, B, both or neither under 'right', and repeat this command."
        )
