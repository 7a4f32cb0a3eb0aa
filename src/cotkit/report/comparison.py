"""Compare two runs on the rows that they share: by golds, or by a person's marks where they disagree."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cotkit import metrics
from cotkit.answers import Outputs
from cotkit.files import digest
from cotkit.metrics import Difference
from cotkit.metrics.intervals import pearson
from cotkit.metrics.paired import net_gain
from cotkit.records import RunFolder, row_outputs, safe_name
from cotkit.records.sheets import Sheet
from cotkit.report import display, sheet_rows
from cotkit.report.marking import read_sides
from cotkit.report.pairing import Pair, Side, agree, counterparts, paired_rows, pairing_notes
from cotkit.report.sheet_changes import Written, saved_rows

# This many golds or marks speak for the rows that have none, as in a review.
ENOUGH = 60


class Change(NamedTuple):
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
    gained: list[Change] = field(default_factory=list)
    lost: list[Change] = field(default_factory=list)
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
    first, second = Side(a, *cells), Side(b, *reversed(cells))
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


def _judge_by_golds(found: Comparison, pairs: Sequence[Pair], first: Side, second: Side) -> None:
    graded = [
        (pair, (first.is_right(pair.a, golds), second.is_right(pair.b, golds)))
        for pair in pairs
        if (golds := pair.graded)
    ]
    _list_changes(found, graded, first, second)
    found.difference = net_gain(len(found.gained), len(found.lost), len(pairs))
    right_a, right_b = (sum(sides[side] for _, sides in graded) for side in (0, 1))
    found.scores = right_a / len(pairs), right_b / len(pairs)
    if net_gain(0, len(pairs), len(pairs)).verdict != "worse" and found.lost:
        found.undecided = (
            f"{display.counted(len(pairs), 'row')} can never show a difference. Run both on more."
        )


def _judge_scores(found: Comparison, pairs: Sequence[Pair]) -> None:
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
    found: Comparison, pairs: Sequence[Pair], differing: Mapping[str, Pair], first: Side, second: Side
) -> None:
    """Where the runs agree they are right or wrong together, so the other rows tell the whole difference."""
    if not differing:
        return
    name, cells = safe_name(first.folder.path.resolve().name), digest([first.cell.name, second.cell.name])
    sheet = Sheet(second.folder.path / f"compare-{name}-{cells[:6]}.csv")
    by_id = {pair.b["id"]: pair for pair in pairs}

    def written(row_id: int) -> Written | None:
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
    found.notes += sheet_rows.sheet_notes(sheet, stale)

    _list_changes(
        found, [(pair, sides[ref]) for ref, pair in differing.items() if ref in sides], first, second
    )
    gained, lost, blank = len(found.gained), len(found.lost), len(differing) - len(sides)
    if sides:
        found.difference = net_gain(gained, lost, round(found.paired * len(sides) / len(differing)))
        if blank:
            found.notes.append(
                f"Left blank: {blank:,} of the disagreements, taken to be like the marked ones."
            )
    settled = found.difference and (
        len(sides) >= ENOUGH
        or found.difference.is_significant
        or net_gain(gained, lost + blank, found.paired).verdict != "worse"
    )
    if not settled:
        how_many = f"the first {ENOUGH} rows" if len(differing) > ENOUGH else "each row"
        found.undecided = (
            f"There are no golds to tell which is better. In {sheet.path}, mark {how_many} with "
            "A, B, both or neither under 'right', and repeat this command."
        )


def _list_changes(
    found: Comparison, graded: Sequence[tuple[Pair, tuple[bool, bool]]], first: Side, second: Side
) -> None:
    for (a, b), (right_a, right_b) in graded:
        if right_a != right_b:
            inputs = sheet_rows.ordered_inputs(b, second.cell)
            outputs = row_outputs(a, first.types), row_outputs(b, second.types)
            change = Change(a["id"], b["id"], inputs, a["answer"], b["answer"], outputs)
            (found.gained if right_b else found.lost).append(change)


def _written(pair: Pair, first: Side, second: Side) -> Written:
    outputs = {
        f"{side}: {name}": text
        for side, row, run in (("A", pair.a, first), ("B", pair.b, second))
        for name, text in sheet_rows.shown_outputs(row, run.types).items()
    }
    return Written(_ref(pair), sheet_rows.shown_inputs(pair.b, second.cell), outputs)


def _ref(pair: Pair) -> str:
    return sheet_rows.ref_of(pair.b, pair.a["answer"])
