"""Pair the rows of two runs by their inputs, whatever their order, model or method."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from cotkit.data.cells import cell_text
from cotkit.errors import InputError
from cotkit.files import digest
from cotkit.records import Cell, Row, RunFolder, Types, row_grades, row_inputs, row_outputs, verdict
from cotkit.report import display, sheet_rows
from cotkit.report.corrections import is_answer_of

_SCORES_APART = 1.0  # Two scores of a pair disagree when they are a step of the scale apart.
_BULKY = ("rationale", "thought", "reply", "traces")


class Side:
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


class Pair(NamedTuple):
    a: Row
    b: Row

    @property
    def graded(self) -> Row | None:
        """The row with the golds. Both are graded by one gold, so that a mended label is no gain."""
        return next((row for row in (self.b, self.a) if _golds(row) != (None, [])), None)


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


def agree(pair: Pair, first: Side, second: Side) -> bool:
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


def _settle_nulls(row: Row, types: Types) -> None:
    """A row that does not list its absent outputs is not to lose for that against one that does."""
    if "absent" not in row and row["status"] == "no_answer":
        row["absent"] = [name for name in row_outputs(row, types).unread if types[name].optional]


def _slim(row: Row) -> Row:
    for name in _BULKY:
        row.pop(name, None)  # type: ignore[misc]
    return row


def pairing_notes(first: Side, second: Side, pairs: Sequence[Pair]) -> Iterator[str]:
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
