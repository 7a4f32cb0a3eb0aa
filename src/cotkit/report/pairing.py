"""Pair the rows of two runs by their inputs, whatever their order, model or method."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from cotkit.data.cells import cell_text
from cotkit.errors import InputError
from cotkit.files import digest
from cotkit.records import Cell, Row, RunFolder, row_grades, row_inputs, row_outputs, verdict
from cotkit.records.sheets import Filled
from cotkit.report import display, sheet_rows
from cotkit.report.marking import correction_of, is_answer_of

_SCORES_APART = 1.0  # Two scores of a pair disagree when they are a step of the scale apart.
_BULKY = ("rationale", "thought", "reply", "traces")


class Side:
    """One side of a comparison. Its rows go by their inputs, and by their turn where those repeat."""

    def __init__(self, folder: RunFolder, cell: Cell, other: Cell) -> None:
        self.folder, self.cell, self.types = folder, cell, cell.types
        self.by_meaning = cell.settings.get("grade") == other.settings.get("grade")
        by_name = set(cell.inputs) == set(other.inputs)
        latest = {row["id"]: _slim(row) for row in folder.rows(cell)}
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

    def is_right(self, row: Row, gold: Any) -> bool:
        # A judgement by meaning holds only for the gold that it was made against.
        judged = row.get("judged", {}) if self.by_meaning and row.get("gold") == gold else {}
        return bool(verdict(row_grades(row | {"gold": gold, "judged": judged}, self.types)))

    def is_corrected_to(self, row: Row, filled: Filled) -> bool:
        corrected = correction_of(filled, row, self.types)
        return corrected is not None and is_answer_of(row, corrected, self.types)


class Pair(NamedTuple):
    a: Row
    b: Row

    @property
    def gold(self) -> Any:
        """Both are graded by one gold, so that a mended label is no gain."""
        return self.b.get("gold", self.a.get("gold"))


def counterparts(a: RunFolder, b: RunFolder, cell_a: str | None, cell_b: str | None) -> tuple[Cell, Cell]:
    """Return the one pair of cells that is named, or that has the most in common."""
    ours, theirs = sheet_rows.cells_called(a, cell_a), sheet_rows.cells_called(b, cell_b)
    pairs = [(one, other) for one in ours for other in theirs]
    if a.path.resolve() == b.path.resolve():
        pairs = [pair for pair in pairs if pair[0] != pair[1]] or pairs
    for axis in ("task", "method", "model", "seed"):
        pairs = [pair for pair in pairs if getattr(pair[0], axis) == getattr(pair[1], axis)] or pairs
    if len(pairs) > 1:
        choices = [
            f"--cell-{side} takes one of: {sheet_rows.cell_names(cells)}."
            for side, cells in (("a", ours), ("b", theirs))
            if len(cells) > 1
        ]
        raise InputError(" ".join(["There are several sets of answers to compare. Say which.", *choices]))
    return pairs[0]


def paired_rows(first: Side, second: Side) -> list[Pair]:
    names = [list(run.types) for run in (first, second)]
    lone = len(names[0]) == len(names[1]) == 1
    scored = [run.cell.kind == "similarity" for run in (first, second)]
    if not (lone or set(names[0]) == set(names[1])) or scored[0] != scored[1]:
        raise InputError(
            f"{first} gives {display.listed(names[0])}, and {second} gives {display.listed(names[1])}. "
            "Compare two runs of the same task."
        )
    pairs = [Pair(first.rows[key], row) for key, row in second.rows.items() if key in first.rows]
    if 2 * len(pairs) < min(len(first.rows), len(second.rows)):
        raise InputError(
            f"The runs are on different rows: {first.folder.path} has {len(first.rows):,}, "
            f"{second.folder.path} has {len(second.rows):,}, and they share {len(pairs) or 'none'}. "
            "Run both on the same data, with the same --input, --limit and --seed."
        )
    return sorted(pairs, key=lambda pair: pair.b["id"])


def agree(pair: Pair, second: Side) -> bool:
    a, b = pair.a["answer"], pair.b["answer"]
    if a is None or b is None or a == b:
        return a == b
    if second.cell.kind == "similarity":
        return abs(a - b) < _SCORES_APART
    return is_answer_of(pair.b, row_outputs(pair.a, second.types).values, second.types)


def _slim(row: Row) -> Row:
    for name in _BULKY:
        row.pop(name, None)  # type: ignore[misc]
    return row


def pairing_notes(first: Side, second: Side, pairs: Sequence[Pair]) -> Iterator[str]:
    for side, (name, run) in enumerate((("A", first), ("B", second))):
        if alone := len(run.rows) - len(pairs):
            yield f"Left out: {display.counted(alone, 'row')} that only {name} has."
        if missing := sum(pair[side]["answer"] is None for pair in pairs):
            yield f"{name} has no answer to {display.counted(missing, 'row')}."
    if not first.by_meaning:
        yield "Only one run was graded by meaning, so here neither is."
    if changed := sum(pair.a.get("gold", pair.gold) != pair.gold for pair in pairs):
        yield f"The runs have different golds for {display.counted(changed, 'row')}. B's are used."
