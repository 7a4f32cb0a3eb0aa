"""Compare two runs on the rows that they share: by golds, or by a person's marks where they disagree.

Rows are paired by their inputs, whatever their order, model or method. The gate, --fail-if-worse, goes by
`Comparison.is_worse` and `Comparison.undecided`.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cotkit import metrics
from cotkit.answers import Outputs
from cotkit.data.formats.cells import cell_text
from cotkit.errors import InputError
from cotkit.files import digest
from cotkit.metrics import Difference
from cotkit.metrics.stats import mcnemar, pearson
from cotkit.records import (
    Cell,
    Row,
    RunFolder,
    row_grades,
    row_inputs,
    row_outputs,
    safe_name,
    verdict,
)
from cotkit.records.migrations import with_nulls_absent
from cotkit.report import display
from cotkit.review.cell_option import cell_names, cells_called
from cotkit.review.edits import read_saved_rows
from cotkit.review.marks import Sides, is_answer_of, read_sides
from cotkit.review.sheets import Sheet, SheetRow, ordered_inputs, ref_of, shown_inputs, shown_outputs

_ENOUGH_JUDGED = 60  # This many golds or marks speak for the rows that have none, as in a review.
_SCORES_APART = 1.0  # Two scores of a pair disagree when they are a step of the scale apart.
_BULKY = ("rationale", "thought", "reply", "traces")
_MOST_LISTED = 5
_VERDICTS = {
    "better": "B is better than A",
    "worse": "B is worse than A",
    "unproven": "The gap between B and A is unproven, by a test that is stricter than the interval",
    "within noise": "B is within noise of A",
}


class ChangedRow(NamedTuple):
    """A row that only one of the runs got right."""

    id_a: int
    id_b: int
    inputs: dict[str, Any]
    a: Any
    b: Any
    outputs: tuple[Outputs, Outputs]

    def __str__(self) -> str:
        asked = _cut(" | ".join(map(str, self.inputs.values())), 60)
        a, b = (_cut(display.outputs(each), 40) for each in self.outputs)
        return f"row {self.id_b + 1}: {asked}  A: {a}  B: {b}"

    def to_dict(self) -> dict[str, Any]:
        """Under `unread` are the outputs of "a" or "b" whose null is no answer, if there are any."""
        fields = self._asdict()
        unread = {
            side: each.unread for side, each in zip("ab", fields.pop("outputs"), strict=True) if each.unread
        }
        return fields | ({"unread": unread} if unread else {})


@dataclass
class Comparison:
    """How run B differs from run A. `difference` is B's score less A's."""

    a: str
    b: str
    paired: int
    disagreements: int
    metric: str = "accuracy"
    judged: int = 0  # Of the disagreements, those that have a gold or a mark.
    scores: tuple[float, float] | None = None  # Where golds decide.
    difference: Difference | None = None
    gained: list[ChangedRow] = field(default_factory=list)
    lost: list[ChangedRow] = field(default_factory=list)
    sheet: Path | None = None  # Where marks decide.
    undecided: str | None = None  # Why it cannot be said that B is no worse, and what to do.
    notes: list[str] = field(default_factory=list)

    @property
    def is_worse(self) -> bool:
        return self.difference is not None and self.difference.verdict == "worse"

    def sentences(self) -> Iterator[str]:
        """Yield a headline, and then the figures and the rows that changed."""
        difference, metric, rows = self.difference, self.metric, display.counted(self.paired, "row")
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
        if self.scores:
            a, b = (display.score(each, metric) for each in self.scores)
            yield f"A scores {a} and B {b}, on {display.counted(difference.n, 'row')} with a gold. {disagree}"
        else:
            yield f"{disagree} Of those, {self.judged:,} are marked."
        for title, changes in (("lost", self.lost), ("gained", self.gained)):
            if changes:
                yield f"B {title} {display.counted(len(changes), 'row')}:"
                yield from (f"  {change}" for change in changes[:_MOST_LISTED])
                if len(changes) > _MOST_LISTED:
                    yield f"  and {len(changes) - _MOST_LISTED:,} more, which --json lists"

    def to_dict(self) -> dict[str, Any]:
        """Return what `cotkit compare --json` prints."""
        found = asdict(self.difference) if self.difference else {}
        score_a, score_b = self.scores or (None, None)
        return {
            **{
                name: getattr(self, name)
                for name in ("a", "b", "paired", "disagreements", "judged", "metric")
            },
            "score_a": score_a,
            "score_b": score_b,
            "difference": found.get("value"),
            **{name: found.get(name) for name in ("low", "high", "p")},
            "verdict": self.difference.verdict if self.difference else None,
            "gained": len(self.gained),
            "lost": len(self.lost),
            **{name: getattr(self, name) for name in ("sheet", "undecided", "notes")},
            "gained_rows": [each.to_dict() for each in self.gained],
            "lost_rows": [each.to_dict() for each in self.lost],
        }


def compare(
    a: RunFolder, b: RunFolder, *, cell_a: str | None = None, cell_b: str | None = None
) -> Comparison:
    """Compare B with A. If they have no golds, a sheet of their disagreements is kept in B's folder."""
    cells = _choose_cells(a, b, cell_a, cell_b)
    first, second = _ComparedRun(a, *cells), _ComparedRun(b, *reversed(cells))
    runs = _Pairing(first, second)
    pairs = runs.pairs
    found = Comparison(str(first), str(second), len(pairs), len(runs.differing), notes=list(runs.notes()))

    labelled = [pair for pair in pairs if pair.graded]
    if len(labelled) >= min(_ENOUGH_JUDGED, len(pairs) / 2):
        found.judged = sum(pair.ref in runs.differing for pair in labelled)
        if second.cell.is_similarity:
            _judge_scores(found, labelled)
        else:
            _judge_by_golds(found, labelled, runs)
    elif runs.differing:
        _judge_by_marks(found, runs)

    if unfinished := [run for run in (first, second) if len(run.rows) < run.cell.n]:
        found.undecided = f"{unfinished[0]} is unfinished. Repeat the command that started it."
    elif 2 * len(pairs) < len(first.rows):
        found.undecided = (
            f"B has only {len(pairs):,} of A's {len(first.rows):,} rows. Run it on the same rows."
        )
    elif not any(first.has_answer(pair.a) for pair in pairs):
        found.undecided = "A has no answer to any of these rows. Compare with another run."
    return found


def _choose_cells(a: RunFolder, b: RunFolder, cell_a: str | None, cell_b: str | None) -> tuple[Cell, Cell]:
    """Return the one pair of cells that is named, or that has the most in common."""
    ours, theirs = cells_called(a, cell_a), cells_called(b, cell_b)
    pairs = [(one, other) for one in ours for other in theirs]
    if a.path.resolve() == b.path.resolve():
        pairs = [pair for pair in pairs if pair[0] != pair[1]] or pairs
    for axis in ("task", "method", "model", "seed"):
        pairs = [pair for pair in pairs if getattr(pair[0], axis) == getattr(pair[1], axis)] or pairs
    if len(pairs) > 1:
        choices = [
            f"--cell-{side} takes one of: {cell_names(cells)}."
            for side, cells in (("a", ours), ("b", theirs))
            if len(cells) > 1
        ]
        raise InputError(" ".join(["There are several sets of answers to compare. Say which.", *choices]))
    return pairs[0]


class _ComparedRun:
    """One side of a comparison. Its rows go by their inputs, and by their turn where those repeat."""

    def __init__(self, folder: RunFolder, cell: Cell, other: Cell) -> None:
        self.folder, self.cell, self.types = folder, cell, cell.types
        self.by_meaning = cell.settings.get("grade") == other.settings.get("grade")
        by_name = set(cell.inputs) == set(other.inputs)
        latest = {row["id"]: _slim(row) for row in folder.rows(cell)}
        if other.optional:
            latest = {position: with_nulls_absent(row, self.types) for position, row in latest.items()}
        seen: Counter[str] = Counter()
        self.rows: dict[tuple[str, int], Row] = {}
        # Equal inputs with different golds must meet their like, in whatever order the files have them.
        for row in sorted(latest.values(), key=lambda each: (str(each.get("gold")), each["id"])):
            texts = {name: " ".join(cell_text(value).split()) for name, value in row_inputs(row).items()}
            content = digest(texts if by_name else sorted(texts.values()))
            seen[content] += 1
            self.rows[content, seen[content]] = row

    def __str__(self) -> str:
        return f"{self.folder.path} ({self.cell.method}, {self.cell.model})"

    def is_right(self, row: Row, graded: Row) -> bool:
        """Grade a row by the golds of `graded`, whose lone output may have another name."""
        golds = _golds(graded)
        # A judgement by meaning holds only for the gold that it was made against.
        judged = row.get("judged", {}) if self.by_meaning and _golds(row) == golds else {}
        gold, absent = golds
        absent = list(self.types) if absent and len(self.types) == 1 else absent
        types = {
            name: replace(each, optional=each.optional or name in absent) for name, each in self.types.items()
        }
        return bool(
            verdict(row_grades(row | {"gold": gold, "absent_golds": absent, "judged": judged}, types))
        )

    def has_answer(self, row: Row) -> bool:
        return bool(row_outputs(row, self.types).read)


class _RowPair(NamedTuple):
    a: Row
    b: Row

    @property
    def graded(self) -> Row | None:
        """The row with the golds. Both are graded by one gold, so that a mended label is no gain."""
        return next((row for row in (self.b, self.a) if _has_golds(row)), None)

    @property
    def ref(self) -> str:
        return ref_of(self.b, self.a["answer"])


class _Pairing:
    """The rows that two runs share, and those of them on which the runs disagree, by their refs."""

    def __init__(self, a: _ComparedRun, b: _ComparedRun) -> None:
        is_same_outputs = len(a.types) == len(b.types) == 1 or a.types.keys() == b.types.keys()
        if not is_same_outputs or a.cell.is_similarity != b.cell.is_similarity:
            raise InputError(
                f"{a} gives {display.listed(a.types)}, and {b} gives {display.listed(b.types)}. "
                "Compare two runs of the same task."
            )
        pairs = [_RowPair(a.rows[key], row) for key, row in b.rows.items() if key in a.rows]
        if 2 * len(pairs) < min(len(a.rows), len(b.rows)):
            raise InputError(
                f"The runs are on different rows: {a.folder.path} has {len(a.rows):,}, "
                f"{b.folder.path} has {len(b.rows):,}, and they share {len(pairs) or 'none'}. "
                "Run both on the same data, with the same --input, --limit and --seed."
            )
        self.a, self.b, self.pairs = a, b, sorted(pairs, key=lambda pair: pair.b["id"])
        self.differing = {pair.ref: pair for pair in self.pairs if not self._agree(pair)}

    def notes(self) -> Iterator[str]:
        for side, (name, run) in enumerate((("A", self.a), ("B", self.b))):
            if alone := len(run.rows) - len(self.pairs):
                yield f"Left out: {display.counted(alone, 'row')} that only {name} has."
            if missing := sum(not run.has_answer(pair[side]) for pair in self.pairs):
                yield f"{name} has no answer to {display.counted(missing, 'row')}."
        if not self.a.by_meaning:
            yield "Only one run was graded by meaning, so here neither is."
        if changed := sum(_has_golds(a) and _has_golds(b) and _golds(a) != _golds(b) for a, b in self.pairs):
            yield f"The runs have different golds for {display.counted(changed, 'row')}. B's are used."

    def sheet_row(self, pair: _RowPair) -> SheetRow:
        outputs = {
            f"{side}: {name}": text
            for side, row, run in (("A", pair.a, self.a), ("B", pair.b, self.b))
            for name, text in shown_outputs(row, run.types).items()
        }
        return SheetRow(pair.ref, shown_inputs(pair.b, self.b.cell), outputs)

    def changes(self, judged: Sequence[tuple[_RowPair, Sides]]) -> tuple[list[ChangedRow], list[ChangedRow]]:
        """Return the rows that B has gained, and those that it has lost."""
        gained: list[ChangedRow] = []
        lost: list[ChangedRow] = []
        for (a, b), (right_a, right_b) in judged:
            if right_a != right_b:
                inputs = ordered_inputs(b, self.b.cell)
                outputs = row_outputs(a, self.a.types), row_outputs(b, self.b.types)
                change = ChangedRow(a["id"], b["id"], inputs, a["answer"], b["answer"], outputs)
                (gained if right_b else lost).append(change)
        return gained, lost

    def _agree(self, pair: _RowPair) -> bool:
        ours, theirs = row_outputs(pair.a, self.a.types).read, row_outputs(pair.b, self.b.types).read
        if len(self.b.types) == 1:
            ours = dict(zip(self.b.types, ours.values(), strict=False))
        if ours.keys() != theirs.keys() or ours == theirs:
            return ours == theirs
        if self.b.cell.is_similarity:
            return abs(pair.a["answer"] - pair.b["answer"]) < _SCORES_APART
        return is_answer_of(pair.b, ours, self.b.types)


def _judge_by_golds(found: Comparison, pairs: Sequence[_RowPair], runs: _Pairing) -> None:
    graded = [
        (pair, (runs.a.is_right(pair.a, golds), runs.b.is_right(pair.b, golds)))
        for pair in pairs
        if (golds := pair.graded)
    ]
    found.gained, found.lost = runs.changes(graded)
    found.difference = mcnemar(len(found.gained), len(found.lost), len(pairs))
    right_a, right_b = (sum(sides[side] for _, sides in graded) for side in (0, 1))
    found.scores = right_a / len(pairs), right_b / len(pairs)
    if mcnemar(0, len(pairs), len(pairs)).verdict != "worse" and found.lost:
        found.undecided = (
            f"{display.counted(len(pairs), 'row')} can never show a difference. Run both on more."
        )


def _judge_scores(found: Comparison, pairs: Sequence[_RowPair]) -> None:
    rated = [pair for pair in pairs if None not in (pair.a["answer"], pair.b["answer"])]
    a, b = [pair.a["answer"] for pair in rated], [pair.b["answer"] for pair in rated]
    gold = [pair.graded["gold"] for pair in rated if pair.graded]
    found.metric, found.difference = "pearson", metrics.correlation_difference(b, a, gold)
    if found.difference is None:
        reason = metrics.why_undefined(b, gold) or metrics.why_undefined(a, gold)
        found.undecided = f"A correlation is undefined: {reason}."
        return
    found.scores = float(pearson(np.array(a), np.array(gold))), float(pearson(np.array(b), np.array(gold)))
    # A correlation leaves out the pairs with no score, so it would not show that B has lost them.
    scored = [[pair[side]["answer"] is not None for pair in pairs] for side in (0, 1)]
    if metrics.accuracy_difference(scored[1], scored[0]).verdict == "worse":
        found.undecided = (
            f"B has a score for {sum(scored[1]):,} pairs, and A for {sum(scored[0]):,}. Mend that."
        )


def _judge_by_marks(found: Comparison, runs: _Pairing) -> None:
    """Where the runs agree they are right or wrong together, so the other rows tell the whole difference."""
    a, b, differing = runs.a, runs.b, runs.differing
    name, cells = safe_name(a.folder.path.resolve().name), digest([a.cell.name, b.cell.name])
    sheet = Sheet(b.folder.path / f"compare-{name}-{cells[:6]}.csv")
    by_id = {pair.b["id"]: pair for pair in runs.pairs}

    def written_at(row_id: int) -> SheetRow | None:
        return runs.sheet_row(by_id[row_id]) if row_id in by_id else None

    filled, stale = read_saved_rows([sheet], written_at, allow_edits=False)
    stale += [each for each in filled if each.ref not in differing]
    sides = read_sides(
        [each for each in filled if each.ref in differing],
        lambda ref: [(differing[ref].a, a.types), (differing[ref].b, b.types)],
    )
    # In the order of their hashes, the first rows are a random sample for one who stops early.
    absent = sorted(differing.keys() - {each.ref for each in filled}, key=digest)
    sheet.add([runs.sheet_row(differing[ref]).line() for ref in absent])
    found.sheet, found.judged = sheet.path, len(sides)
    found.notes += sheet.uncounted_notes(stale)

    marked = [(pair, sides[ref]) for ref, pair in differing.items() if ref in sides]
    found.gained, found.lost = runs.changes(marked)
    gained, lost, blank = len(found.gained), len(found.lost), len(differing) - len(sides)
    if sides:
        found.difference = mcnemar(gained, lost, round(found.paired * len(sides) / len(differing)))
        if blank:
            found.notes.append(
                f"Left blank: {blank:,} of the disagreements, taken to be like the marked ones."
            )
    settled = found.difference and (
        len(sides) >= _ENOUGH_JUDGED
        or found.difference.is_significant
        or mcnemar(gained, lost + blank, found.paired).verdict != "worse"
    )
    if not settled:
        how_many = f"the first {_ENOUGH_JUDGED} rows" if len(differing) > _ENOUGH_JUDGED else "each row"
        found.undecided = (
            f"There are no golds to tell which is better. In {sheet.path}, mark {how_many} with "
            "A, B, both or neither under 'right', and repeat this command."
        )


def _golds(row: Row) -> tuple[Any, list[str]]:
    return row.get("gold"), row.get("absent_golds", [])


def _has_golds(row: Row) -> bool:
    return _golds(row) != (None, [])


def _slim(row: Row) -> Row:
    for name in _BULKY:
        row.pop(name, None)  # type: ignore[misc]
    return row


def _cut(text: str, width: int) -> str:
    line = display.one_line(text[: 4 * width])
    return line if len(line) <= width else f"{line[: width - 3]}..."
