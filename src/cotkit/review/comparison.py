"""Pair the rows of two runs by their inputs, whatever their order, model or method.

Compare two runs on the rows that they share: by golds, or by a person's marks where they disagree.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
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
    OutputTypes,
    Row,
    RunFolder,
    row_grades,
    row_inputs,
    row_outputs,
    safe_name,
    verdict,
)
from cotkit.report import display
from cotkit.review import sheets
from cotkit.review.edits import SheetRow, saved_rows
from cotkit.review.marks import is_answer_of, read_sides
from cotkit.review.sheets import Sheet

_SCORES_APART = 1.0  # Two scores of a pair disagree when they are a step of the scale apart.
_BULKY = ("rationale", "thought", "reply", "traces")


class ComparedRun:
    """One side of a comparison. Its rows go by their inputs, and by their turn where those repeat."""

    def __init__(self, folder: RunFolder, cell: Cell, other: Cell) -> None:
        self.folder, self.cell, self.types = folder, cell, cell.types
        self.by_meaning = cell.settings.get("grade") == other.settings.get("grade")
        by_name = set(cell.inputs) == set(other.inputs)
        latest = {row["id"]: _slim(row) for row in folder.rows(cell)}
        if other.optional:
            for row in latest.values():
                _settle_nulls(row, self.types)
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


class RowPair(NamedTuple):
    a: Row
    b: Row

    @property
    def graded(self) -> Row | None:
        """The row with the golds. Both are graded by one gold, so that a mended label is no gain."""
        return next((row for row in (self.b, self.a) if _golds(row) != (None, [])), None)


def counterparts(a: RunFolder, b: RunFolder, cell_a: str | None, cell_b: str | None) -> tuple[Cell, Cell]:
    """Return the one pair of cells that is named, or that has the most in common."""
    ours, theirs = sheets.cells_called(a, cell_a), sheets.cells_called(b, cell_b)
    pairs = [(one, other) for one in ours for other in theirs]
    if a.path.resolve() == b.path.resolve():
        pairs = [pair for pair in pairs if pair[0] != pair[1]] or pairs
    for axis in ("task", "method", "model", "seed"):
        pairs = [pair for pair in pairs if getattr(pair[0], axis) == getattr(pair[1], axis)] or pairs
    if len(pairs) > 1:
        choices = [
            f"--cell-{side} takes one of: {sheets.cell_names(cells)}."
            for side, cells in (("a", ours), ("b", theirs))
            if len(cells) > 1
        ]
        raise InputError(" ".join(["There are several sets of answers to compare. Say which.", *choices]))
    return pairs[0]


def paired_rows(first: ComparedRun, second: ComparedRun) -> list[RowPair]:
    names = [list(run.types) for run in (first, second)]
    lone = len(names[0]) == len(names[1]) == 1
    scored = [run.cell.kind == "similarity" for run in (first, second)]
    if not (lone or set(names[0]) == set(names[1])) or scored[0] != scored[1]:
        raise InputError(
            f"{first} gives {display.listed(names[0])}, and {second} gives {display.listed(names[1])}. "
            "Compare two runs of the same task."
        )
    pairs = [RowPair(first.rows[key], row) for key, row in second.rows.items() if key in first.rows]
    if 2 * len(pairs) < min(len(first.rows), len(second.rows)):
        raise InputError(
            f"The runs are on different rows: {first.folder.path} has {len(first.rows):,}, "
            f"{second.folder.path} has {len(second.rows):,}, and they share {len(pairs) or 'none'}. "
            "Run both on the same data, with the same --input, --limit and --seed."
        )
    return sorted(pairs, key=lambda pair: pair.b["id"])


def agree(pair: RowPair, first: ComparedRun, second: ComparedRun) -> bool:
    ours, theirs = row_outputs(pair.a, first.types).read, row_outputs(pair.b, second.types).read
    if len(second.types) == 1:
        ours = dict(zip(second.types, ours.values(), strict=False))
    if ours.keys() != theirs.keys() or ours == theirs:
        return ours == theirs
    if second.cell.kind == "similarity":
        return abs(pair.a["answer"] - pair.b["answer"]) < _SCORES_APART
    return is_answer_of(pair.b, ours, second.types)


def _golds(row: Row) -> tuple[Any, list[str]]:
    return row.get("gold"), row.get("absent_golds", [])


def _settle_nulls(row: Row, types: OutputTypes) -> None:
    """A row that does not list its absent outputs is not to lose for that against one that does."""
    if "absent" not in row and row["status"] == "no_answer":
        row["absent"] = [name for name in row_outputs(row, types).unread if types[name].optional]


def _slim(row: Row) -> Row:
    for name in _BULKY:
        row.pop(name, None)  # type: ignore[misc]
    return row


def pairing_notes(first: ComparedRun, second: ComparedRun, pairs: Sequence[RowPair]) -> Iterator[str]:
    for side, (name, run) in enumerate((("A", first), ("B", second))):
        if alone := len(run.rows) - len(pairs):
            yield f"Left out: {display.counted(alone, 'row')} that only {name} has."
        if missing := sum(not run.has_answer(pair[side]) for pair in pairs):
            yield f"{name} has no answer to {display.counted(missing, 'row')}."
    if not first.by_meaning:
        yield "Only one run was graded by meaning, so here neither is."
    if changed := sum(
        pair.graded is pair.b and _golds(pair.a) not in ((None, []), _golds(pair.b)) for pair in pairs
    ):
        yield f"The runs have different golds for {display.counted(changed, 'row')}. B's are used."


# This many golds or marks speak for the rows that have none, as in a review.
ENOUGH = 60


class ChangedRow(NamedTuple):
    """A row that only one of the runs got right."""

    id_a: int
    id_b: int
    inputs: dict[str, Any]
    a: Any
    b: Any
    outputs: tuple[Outputs, Outputs]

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
    cells = counterparts(a, b, cell_a, cell_b)
    first, second = ComparedRun(a, *cells), ComparedRun(b, *reversed(cells))
    pairs = paired_rows(first, second)
    differing = {_ref(pair): pair for pair in pairs if not agree(pair, first, second)}
    found = Comparison(
        str(first), str(second), len(pairs), len(differing), notes=list(pairing_notes(first, second, pairs))
    )

    labelled = [pair for pair in pairs if pair.graded]
    if len(labelled) < min(ENOUGH, len(pairs) / 2):
        _judge_by_marks(found, pairs, differing, first, second)
    else:
        found.judged = sum(_ref(pair) in differing for pair in labelled)
        if second.cell.kind == "similarity":
            _judge_scores(found, labelled)
        else:
            _judge_by_golds(found, labelled, first, second)

    if unfinished := [run for run in (first, second) if len(run.rows) < run.cell.n]:
        found.undecided = f"{unfinished[0]} is unfinished. Repeat the command that started it."
    elif 2 * len(pairs) < len(first.rows):
        found.undecided = (
            f"B has only {len(pairs):,} of A's {len(first.rows):,} rows. Run it on the same rows."
        )
    elif not any(first.has_answer(pair.a) for pair in pairs):
        found.undecided = "A has no answer to any of these rows. Compare with another run."
    return found


def _judge_by_golds(
    found: Comparison, pairs: Sequence[RowPair], first: ComparedRun, second: ComparedRun
) -> None:
    graded = [
        (pair, (first.is_right(pair.a, golds), second.is_right(pair.b, golds)))
        for pair in pairs
        if (golds := pair.graded)
    ]
    _list_changes(found, graded, first, second)
    found.difference = mcnemar(len(found.gained), len(found.lost), len(pairs))
    right_a, right_b = (sum(sides[side] for _, sides in graded) for side in (0, 1))
    found.scores = right_a / len(pairs), right_b / len(pairs)
    if mcnemar(0, len(pairs), len(pairs)).verdict != "worse" and found.lost:
        found.undecided = (
            f"{display.counted(len(pairs), 'row')} can never show a difference. Run both on more."
        )


def _judge_scores(found: Comparison, pairs: Sequence[RowPair]) -> None:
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


def _judge_by_marks(
    found: Comparison,
    pairs: Sequence[RowPair],
    differing: Mapping[str, RowPair],
    first: ComparedRun,
    second: ComparedRun,
) -> None:
    """Where the runs agree they are right or wrong together, so the other rows tell the whole difference."""
    if not differing:
        return
    name, cells = safe_name(first.folder.path.resolve().name), digest([first.cell.name, second.cell.name])
    sheet = Sheet(second.folder.path / f"compare-{name}-{cells[:6]}.csv")
    by_id = {pair.b["id"]: pair for pair in pairs}

    def written(row_id: int) -> SheetRow | None:
        return _written(by_id[row_id], first, second) if row_id in by_id else None

    filled, stale = saved_rows([sheet], written, mends=False)
    stale += [each for each in filled if each.ref not in differing]
    sides = read_sides(
        [each for each in filled if each.ref in differing],
        lambda ref: [(differing[ref].a, first.types), (differing[ref].b, second.types)],
    )
    present = {each.ref for each in filled}
    # In the order of their hashes, the first rows are a random sample for one who stops early.
    absent = sorted(differing.keys() - present, key=digest)
    sheet.add([_written(differing[ref], first, second).line() for ref in absent])
    found.sheet, found.judged = sheet.path, len(sides)
    found.notes += sheets.sheet_notes(sheet, stale)

    _list_changes(
        found, [(pair, sides[ref]) for ref, pair in differing.items() if ref in sides], first, second
    )
    gained, lost, blank = len(found.gained), len(found.lost), len(differing) - len(sides)
    if sides:
        found.difference = mcnemar(gained, lost, round(found.paired * len(sides) / len(differing)))
        if blank:
            found.notes.append(
                f"Left blank: {blank:,} of the disagreements, taken to be like the marked ones."
            )
    settled = found.difference and (
        len(sides) >= ENOUGH
        or found.difference.is_significant
        or mcnemar(gained, lost + blank, found.paired).verdict != "worse"
    )
    if not settled:
        how_many = f"the first {ENOUGH} rows" if len(differing) > ENOUGH else "each row"
        found.undecided = (
            f"There are no golds to tell which is better. In {sheet.path}, mark {how_many} with "
            "A, B, both or neither under 'right', and repeat this command."
        )


def _list_changes(
    found: Comparison,
    graded: Sequence[tuple[RowPair, tuple[bool, bool]]],
    first: ComparedRun,
    second: ComparedRun,
) -> None:
    for (a, b), (right_a, right_b) in graded:
        if right_a != right_b:
            inputs = sheets.ordered_inputs(b, second.cell)
            outputs = row_outputs(a, first.types), row_outputs(b, second.types)
            change = ChangedRow(a["id"], b["id"], inputs, a["answer"], b["answer"], outputs)
            (found.gained if right_b else found.lost).append(change)


def _written(pair: RowPair, first: ComparedRun, second: ComparedRun) -> SheetRow:
    outputs = {
        f"{side}: {name}": text
        for side, row, run in (("A", pair.a, first), ("B", pair.b, second))
        for name, text in sheets.shown_outputs(row, run.types).items()
    }
    return SheetRow(_ref(pair), sheets.shown_inputs(pair.b, second.cell), outputs)


def _ref(pair: RowPair) -> str:
    return sheets.ref_of(pair.b, pair.a["answer"])
