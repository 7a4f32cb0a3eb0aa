"""Pair the rows of two runs by their inputs, whatever their order, model or method, and read their sheet."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, product
from typing import Any, NamedTuple

from cotkit.answers import Outputs
from cotkit.data.formats.cells import cell_text
from cotkit.errors import InputError
from cotkit.files import digest
from cotkit.records import Cell, Row, RunFolder, row_grades, row_inputs, row_outputs, safe_name, verdict
from cotkit.records.marks import Mark, MarkStore
from cotkit.records.migrations import with_nulls_absent
from cotkit.records.reviews import answer_hash, ref_of
from cotkit.report import display
from cotkit.review.cell_option import cell_names, cells_called
from cotkit.review.edits import SheetReader
from cotkit.review.parsing import Sides, comparison_mark, is_answer_of
from cotkit.review.sample import RowsToJudge, latest_rows, taught_inputs
from cotkit.review.sheets import (
    COMPARISON,
    FilledRow,
    Sheet,
    SheetRow,
    ordered_inputs,
    read_each,
    shown_inputs,
    shown_outputs,
)

_SCORES_APART = 1.0  # Two scores of a pair disagree when they are a step of the scale apart.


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


def choose_cells(a: RunFolder, b: RunFolder, cell_a: str | None, cell_b: str | None) -> tuple[Cell, Cell]:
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


def comparison_sheet(a: RunFolder, b: RunFolder, cell_a: Cell, cell_b: Cell) -> Sheet:
    cells = digest([cell_a.name, cell_b.name])
    return Sheet(b.path, f"{COMPARISON}{safe_name(a.path.resolve().name)}-{cells[:6]}")


class ComparedRun:
    """One side of a comparison. `rows` has each row under its inputs and its turn among their copies."""

    def __init__(self, folder: RunFolder, cell: Cell, other: Cell) -> None:
        self.folder, self.cell, self.types = folder, cell, cell.types
        self.by_meaning = cell.settings.get("grade") == other.settings.get("grade")
        self._by_name, self._other = set(cell.inputs) == set(other.inputs), other
        self.by_id = latest_rows(folder.rows(cell))
        seen: Counter[str] = Counter()
        self.rows: dict[tuple[str, int], Row] = {}
        # Equal inputs with different golds must meet their like, in whatever order the files have them.
        for row in sorted(self.by_id.values(), key=lambda each: str(each.get("gold"))):
            content = self.content(row)
            seen[content] += 1
            self.rows[content, seen[content]] = self.as_compared(row)
        to_judge = RowsToJudge(self.by_id.values(), self.types, taught_inputs(folder, cell))
        self.taught = self.by_id.keys() - {row["id"] for row in to_judge.rows}

    def content(self, row: Row) -> str:
        texts = {name: " ".join(cell_text(value).split()) for name, value in row_inputs(row).items()}
        return digest(texts if self._by_name else sorted(texts.values()))

    def as_compared(self, row: Row) -> Row:
        return with_nulls_absent(row, self.types) if self._other.optional else row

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
        return next((row for row in (self.b, self.a) if _has_golds(row)), None)

    @property
    def id(self) -> int:
        return self.b["id"]

    @property
    def ref(self) -> str:
        return ref_of(self.b, self.a["answer"])


class Pairing:
    """The rows that two runs share, and those of them on which the runs disagree, by their refs."""

    def __init__(self, folder_a: RunFolder, folder_b: RunFolder, cell_a: Cell, cell_b: Cell) -> None:
        a, b = ComparedRun(folder_a, cell_a, cell_b), ComparedRun(folder_b, cell_b, cell_a)
        is_same_outputs = len(a.types) == len(b.types) == 1 or a.types.keys() == b.types.keys()
        if not is_same_outputs or a.cell.is_similarity != b.cell.is_similarity:
            raise InputError(
                f"{a} gives {display.listed(a.types)}, and {b} gives {display.listed(b.types)}. "
                "Compare two runs of the same task."
            )
        pairs = [RowPair(a.rows[name], row) for name, row in b.rows.items() if name in a.rows]
        if 2 * len(pairs) < min(len(a.rows), len(b.rows)):
            raise InputError(
                f"The runs are on different rows: {a.folder.path} has {len(a.rows):,}, "
                f"{b.folder.path} has {len(b.rows):,}, and they share {len(pairs) or 'none'}. "
                "Run both on the same data, with the same --input, --limit and --seed."
            )
        self.a, self.b, self.shared = a, b, len(pairs)
        self.sheet = comparison_sheet(folder_a, folder_b, cell_a, cell_b)
        self._by_id = {pair.id: pair for pair in pairs}
        self.pairs: list[RowPair] = []
        self.taught: list[RowPair] = []  # These taught one of the runs, and are left out.
        for pair in sorted(pairs, key=lambda pair: pair.id):
            (self.taught if pair.a["id"] in a.taught or pair.id in b.taught else self.pairs).append(pair)
        if not self.pairs:
            raise InputError("Every row was a demo of one of the runs. Compare them on other rows.")
        self.differing = {pair.ref: pair for pair in self.pairs if not self._agree(pair)}

    def notes(self) -> Iterator[str]:
        for side, (name, run) in enumerate((("A", self.a), ("B", self.b))):
            if alone := len(run.rows) - self.shared:
                yield f"Left out: {display.counted(alone, 'row')} that only {name} has."
            if missing := sum(not run.has_answer(pair[side]) for pair in self.pairs):
                yield f"{name} has no answer to {display.counted(missing, 'row')}."
        if self.taught:
            yield f"Left out: {display.counted(len(self.taught), 'row')} that taught one of the runs."
        if not self.a.by_meaning:
            yield "Only one run was graded by meaning, so here neither is."
        if changed := sum(_has_golds(a) and _has_golds(b) and _golds(a) != _golds(b) for a, b in self.pairs):
            yield f"The runs have different golds for {display.counted(changed, 'row')}. B's are used."

    def sheet_row(self, pair: RowPair) -> SheetRow:
        outputs = {
            f"{side}: {name}": text
            for side, row, run in (("A", pair.a, self.a), ("B", pair.b, self.b))
            for name, text in shown_outputs(row, run.types).items()
        }
        return SheetRow(pair.ref, shown_inputs(pair.b, self.b.cell), outputs)

    def read_sheet(self) -> tuple[list[tuple[FilledRow, Mark]], list[FilledRow]]:
        """Return its lines with their marks, and the marked lines whose answers are gone."""
        stored = {mark.ref for mark in MarkStore(self.b.folder).read()}
        reader = SheetReader(self._by_id, self._ever, self.sheet_row, allow_edits=False)
        known, stale = reader.read([self.sheet], stored)
        lines = ((filled, self.in_terms_of_b(pair), self.b.cell, self.b.types) for filled, pair in known)
        return read_each(comparison_mark, lines), stale

    def _ever(self) -> Iterator[tuple[str, RowPair]]:
        """Yield every pair that a sheet may have shown, with its hash. Of copies, one for each answer."""
        sides: list[dict[str, dict[str, Row]]] = [defaultdict(dict), defaultdict(dict)]
        for run, by_content in zip((self.a, self.b), sides, strict=True):
            for row in chain(run.folder.rows(run.cell), run.folder.removed_rows(run.cell)):
                by_content[run.content(row)].setdefault(answer_hash(row), run.as_compared(row))
        for content, rows in sides[1].items():
            for a, b in product(sides[0][content].values(), rows.values()):
                yield answer_hash(b, a["answer"]), RowPair(a, b)

    def in_terms_of_b(self, pair: RowPair) -> tuple[Row, Row]:
        """A lone output may have another name in A."""
        is_renamed = len(self.b.types) == 1 and pair.a.get("absent")
        return (pair.a | {"absent": list(self.b.types)} if is_renamed else pair.a), pair.b

    def changes(self, judged: Sequence[tuple[RowPair, Sides]]) -> tuple[list[ChangedRow], list[ChangedRow]]:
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

    def _agree(self, pair: RowPair) -> bool:
        ours, theirs = row_outputs(pair.a, self.a.types).read, row_outputs(pair.b, self.b.types).read
        if len(self.b.types) == 1:
            ours = dict(zip(self.b.types, ours.values(), strict=False))
        if ours.keys() != theirs.keys() or ours == theirs:
            return ours == theirs
        if self.b.cell.is_similarity:
            return abs(pair.a["answer"] - pair.b["answer"]) < _SCORES_APART
        return is_answer_of(pair.b, ours, self.b.types)


def _golds(row: Row) -> tuple[Any, list[str]]:
    return row.get("gold"), row.get("absent_golds", [])


def _has_golds(row: Row) -> bool:
    return _golds(row) != (None, [])


def _cut(text: str, width: int) -> str:
    line = display.one_line(text[: 4 * width])
    return line if len(line) <= width else f"{line[: width - 3]}..."
