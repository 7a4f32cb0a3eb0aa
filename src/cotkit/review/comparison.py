"""Compare two runs on the rows that they share: by golds, or by a person's marks where they disagree.

--fail-if-worse goes by `Comparison.is_worse` and `Comparison.undecided`. The second is set if a run is
unfinished, if most rows are missing, if too few disagreements are marked and the rest could decide, or if the
disagreements on new rows lack their share of marks.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from cotkit import metrics
from cotkit.files import digest
from cotkit.metrics import Difference
from cotkit.metrics.stats import mcnemar, pearson
from cotkit.records import RunFolder, row_key
from cotkit.records.marks import Mark, Marks, MarkStore, Values
from cotkit.records.reviews import hash_in, row_names
from cotkit.report import display
from cotkit.review.intake import comparison_lines, store_marks, take_in, take_in_sheets
from cotkit.review.marking import Marking
from cotkit.review.notebook import verdict_html
from cotkit.review.pairing import ChangedRow, Pairing, RowPair, choose_cells
from cotkit.review.parsing import Sides, blank_mark, is_right
from cotkit.review.sample import reach
from cotkit.review.sheets import STALE, note_on

_ENOUGH = 60  # This many golds or marks speak for the rows that have none, as in a review.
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
    runs = Pairing(a, b, *choose_cells(a, b, cell_a, cell_b))
    first, second, pairs = runs.a, runs.b, runs.pairs
    found = Comparison(str(first), str(second), len(pairs), len(runs.differing), notes=list(runs.notes()))

    labelled = [pair for pair in pairs if pair.graded]
    if len(labelled) >= min(_ENOUGH, len(pairs) / 2):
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
    disagreements = _Disagreements(runs)
    found.notes += disagreements.settle()
    differing, sheet, sides = runs.differing, runs.sheet, disagreements.sides
    marked = [(pair, sides[pair.id]) for pair in differing.values() if pair.id in sides]
    random, blank = [sides[at] for at in disagreements.random_ids()], len(differing) - len(marked)
    found.judged, found.sheet = len(marked), sheet.path if sheet.copies else None
    found.gained_rows, found.lost_rows = runs.changes(marked)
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
        len(random) >= _ENOUGH
        or found.estimate.is_significant
        or mcnemar(found.gained, found.lost + blank, found.paired).verdict != "worse"
    )
    if settled and (fresh_checks := disagreements.fresh_checks()):
        found.undecided = (
            f"The marks do not speak for the rows that have since joined {sheet.path}. Mark the first "
            f"{fresh_checks:,} of those, at its end, and repeat this command."
        )
    elif not settled:
        how_many = f"the first {_ENOUGH} rows" if blank + len(random) > _ENOUGH else "each row"
        found.undecided = (
            f"There are no golds to tell which is better. In {sheet.path}, mark {how_many} with "
            "A, B, both or neither under 'right', and repeat this command."
        )


class _Disagreements:
    """The pairs on which two runs differ, and what the marks of both folders say of them."""

    def __init__(self, runs: Pairing) -> None:
        self._runs, differing = runs, runs.differing.values()
        self._markings = [Marking(run.folder, run.cell, run.by_id) for run in (runs.a, runs.b)]
        # In the order of their hashes, the first pairs are a random sample for someone who stops early.
        names = row_names(row_key(pair.b) for pair in differing)
        self._pairs = [pair for _, pair in sorted(zip(map(digest, names), differing, strict=True))]
        self._marks = Marks((), runs.b.types)
        self.sides: dict[int, Sides] = {}  # By its id, each pair that the marks settle.

    def settle(self) -> list[str]:
        """Take in both folders' sheets, add the pairs that no mark settles to B's, and return notes."""
        runs, a, b, sheet = self._runs, self._runs.a, self._runs.b, self._runs.sheet
        if a.folder.path.resolve() != b.folder.path.resolve():
            take_in_sheets(a.folder, beside=b.folder)
        with MarkStore(b.folder).lock():
            lines, stale = runs.read_sheet()
            take_in(b.folder, [*lines, *comparison_lines(b.folder, beside=a.folder, but=sheet)])
            self._marks, disputed = self._marks_of_both()
            unmarked: dict[str, RowPair] = {}
            for pair in self._pairs:
                if sides := self._sides_of(pair):
                    self.sides[pair.id] = sides
                else:
                    unmarked.setdefault(hash_in(pair.ref), pair)
            present = {hash_in(line.ref) for line, _ in lines}
            added = [pair for hashed, pair in unmarked.items() if hashed not in present]
            if present:
                # A blank mark records that a line came late, and so had no chance to be among the first.
                late = (blank_mark(pair.b, b.cell, b.types, sheet.path.name, pair.ref) for pair in added)
                store_marks(b.folder, [("", replace(mark, drawn=True)) for mark in late])
            sheet.add([runs.sheet_row(pair).line() for pair in added])

        notes = [*sheet.unread_notes(), *note_on(stale, STALE)]
        if disputed:
            rows = display.listed(sorted(pair.id + 1 for pair in disputed), _MOST_LISTED)
            notes.append(f"The folders' marks disagree on B's row {rows}. The later mark is used.")
        return notes

    def random_ids(self) -> set[int]:
        """Return the settled pairs that speak for the unmarked ones.

        They are those as far as the sheet was worked through, and those that a review drew.
        """
        runs, ids = self._runs, [pair.id for pair in self._pairs]
        copies = {path.name for path in runs.sheet.copies}
        first = {row_key(pair.b): pair.id for pair in reversed(self._pairs)}
        own = {first[key] for key in first if any(mark.source in copies for mark in self._marks.history(key))}
        counted = set(ids[: reach([at in self.sides for at in ids], [at in own for at in ids])])
        for side, marking in enumerate(self._markings):
            drawn = marking.checked_ids(sample := marking.sample())
            pair_ids = {pair[side]["id"]: pair.id for pair in self._pairs}
            taught = {pair[side]["id"] for pair in runs.taught}
            among = {pair_ids[row_id] for row_id in drawn if row_id in pair_ids}
            # Part of a review is no fair sample, as a bare n settles no pair and teaches no run.
            if taught.isdisjoint(drawn) and among <= self.sides.keys() and sample.came_together(pair_ids):
                counted |= among
        return counted & self.sides.keys()

    def fresh_checks(self) -> int:
        """Return how many marks the lines that joined the sheet late still need.

        Each group that joined at one time needs the same share of marks as the group with the most marks.
        """
        stored, name = MarkStore(self._runs.b.folder).read(), self._runs.sheet.path.name
        late = (mark for mark in stored if mark.is_blank and mark.drawn and mark.source == name)
        joined = {hash_in(mark.ref): mark.time for mark in late}
        arrivals = defaultdict(list)
        for pair in self._pairs:
            arrivals[joined.get(hash_in(pair.ref))].append(pair.id in self.sides)
        most = max(arrivals.values(), key=sum)
        due = ((min(len(each) * sum(most) // len(most), _ENOUGH), sum(each)) for each in arrivals.values())
        return sum(max(0, wanted - marked) for wanted, marked in due)

    def _marks_of_both(self) -> tuple[Marks, list[RowPair]]:
        """Return the marks of both folders, in B's terms, and the pairs on which they disagree."""
        (ours, theirs), types = (each.marks() for each in self._markings), self._runs.b.types

        def renamed(values: Values) -> Values:
            return dict(zip(types, values.values(), strict=False)) if len(types) == 1 else values

        both: list[Mark] = []
        disputed = []
        for key, pair in {row_key(pair.b): pair for pair in self._pairs}.items():
            of_a = [
                replace(
                    mark,
                    key=key,
                    source=f"A: {mark.source}",
                    right=[*map(renamed, mark.right)],
                    wrong=[*map(renamed, mark.wrong)],
                    outputs=mark.outputs and renamed(mark.outputs),
                    loose=[*renamed(dict.fromkeys(mark.loose))],
                )
                for mark in ours.standing(row_key(pair.a))
            ]
            both += [*of_a, *theirs.history(key)]
            if any(one.contradicts(other, types) for one, other in product(of_a, theirs.standing(key))):
                disputed.append(pair)
        return Marks(both, types), disputed

    def _sides_of(self, pair: RowPair) -> Sides | None:
        """Return whether A and B are right, if the marks tell both."""
        a, b = (is_right(self._marks, row, row_key(pair.b)) for row in self._runs.in_terms_of_b(pair))
        return None if a is None or b is None else (a, b)
