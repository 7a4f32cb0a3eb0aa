"""Tell from the marks of both folders which run is right where two disagree, and ask about the rest."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from cotkit.errors import InputError
from cotkit.files import digest
from cotkit.records import Cell, RunFolder, row_key, safe_name
from cotkit.records.marks import Mark, Marks, MarkStore, Values, marked_answer
from cotkit.records.reviews import FIRST_SHEET, IMPROVE_SHEET, hash_in, row_names
from cotkit.report import display
from cotkit.review.edits import RefIndex, read_saved_rows
from cotkit.review.intake import MarkedLine, Reviews, store_marks
from cotkit.review.marks import Sides, blank_mark, comparison_marks
from cotkit.review.pairing import Pairing, RowPair
from cotkit.review.sample import counted_rows, reach
from cotkit.review.sheets import COMPARISON, STALE, FilledRow, Sheet, note_on

ENOUGH_JUDGED = 60  # This many golds or marks speak for the rows that have none, as in a review.
_MOST_NAMED = 5


class JudgedPairs(NamedTuple):
    marked: list[tuple[RowPair, Sides]]  # Each disagreement that the marks settle.
    random: list[Sides]  # Those of them that speak for the others.
    fresh_checks: int  # How many more of those that joined the sheet late must be marked for that.
    sheet: Sheet
    notes: list[str]


def judge_disagreements(runs: Pairing) -> JudgedPairs:
    """Take in the sheets of both folders, and put the disagreements that no mark settles in B's sheet."""
    a, b = runs.a, runs.b
    # In the order of their hashes, the first rows are a random sample for one who stops early.
    names = row_names(row_key(pair.b) for pair in runs.differing.values())
    differing = [pair for _, pair in sorted(zip(map(digest, names), runs.differing.values(), strict=True))]
    sheet = _sheet_of(a.folder, b.folder, a.cell, b.cell)
    if a.folder.path.resolve() != b.folder.path.resolve():
        take_in_sheets(a.folder, beside=b.folder)
    with MarkStore(b.folder).lock():
        lines, stale = _read_sheet(sheet, runs)
        others = comparison_lines(b.folder, beside=a.folder, but=sheet)
        Reviews(b.folder).take_in(compared=[*lines, *others])
        present = {hash_in(line.ref) for line, _ in lines}
        marks, disputed = _marks_of_both(runs, differing)
        sides = [_sides(marks, runs, pair) for pair in differing]
        unmarked: dict[str, RowPair] = {}
        for pair, known in zip(differing, sides, strict=True):
            if not known:
                unmarked.setdefault(hash_in(pair.ref), pair)
        added = [pair for hashed, pair in unmarked.items() if hashed not in present]
        if present:
            # A blank mark records that a line came late, and so had no chance to be among the first.
            late = (blank_mark(pair.b, b.cell, b.types, sheet.path.name, pair.ref) for pair in added)
            store_marks(b.folder, [("", replace(mark, drawn=True)) for mark in late])
        sheet.add([runs.sheet_row(pair).line() for pair in added])

    notes = [*sheet.unread_notes(), *note_on(stale, STALE)]
    if disputed:
        rows = display.listed(sorted(pair.b["id"] + 1 for pair in disputed), _MOST_NAMED)
        notes.append(f"The folders' marks disagree on B's row {rows}. The later mark is used.")
    marked = [(pair, known) for pair, known in zip(differing, sides, strict=True) if known]
    marked.sort(key=lambda each: each[0].b["id"])
    random = _random_sample(runs, differing, sides, marks, sheet)
    return JudgedPairs(marked, random, _fresh_checks(b.folder, sheet, differing, sides), sheet, notes)


def _sheet_of(a: RunFolder, b: RunFolder, cell_a: Cell, cell_b: Cell) -> Sheet:
    name, cells = safe_name(a.path.resolve().name), digest([cell_a.name, cell_b.name])
    return Sheet(b.path / f"{COMPARISON}{name}-{cells[:6]}.csv")


def take_in_sheets(folder: RunFolder, beside: RunFolder | None = None) -> None:
    """Store the new marks of every review's and comparison's sheets, unless the folder may only be read.

    Raises:
        InputError: A cell of a sheet is not understood. Nothing has then been stored.
    """
    sheets = Sheet.found_in(folder.path, f"(?:{FIRST_SHEET}|{IMPROVE_SHEET}|{COMPARISON}).*?")
    if sheets and os.access(folder.path, os.W_OK):
        with MarkStore(folder).lock():
            Reviews(folder).take_in(compared=comparison_lines(folder, beside))


def comparison_lines(
    folder: RunFolder, beside: RunFolder | None = None, but: Sheet | None = None
) -> list[MarkedLine]:
    """Return the lines of the comparisons in a folder that were saved since their marks were stored.

    To read one takes its other run. That is sought by the name in the sheet's, next to this folder, unless
    it is at hand as `beside`.
    """
    stored_at = {mark.source: mark.time for mark in MarkStore(folder).read()}
    lines = []
    for sheet in Sheet.found_in(folder.path, rf"{COMPARISON}.+-[0-9a-f]{{6}}"):
        is_saved = any(path.stat().st_mtime > stored_at.get(path.name, 0) for path in sheet.copies)
        if sheet == but or not is_saved:
            continue
        is_marked = any(path.name in stored_at for path in sheet.copies) or any(
            line.mark or line.correction for copy in sheet.read() for line in copy
        )
        if is_marked and (runs := _runs_of(sheet, folder, beside)):
            lines += _read_sheet(sheet, runs)[0]
    return lines


def _runs_of(sheet: Sheet, b: RunFolder, beside: RunFolder | None) -> Pairing | None:
    near = (each for each in b.path.resolve().parent.iterdir() if safe_name(each.name) in sheet.path.name)
    for path in [*([beside.path] if beside else []), *near]:
        with suppress(InputError):  # It is no run, or no longer one of these rows.
            a = RunFolder.open(path)
            for cells in product(a.manifest.cells, b.manifest.cells):
                if _sheet_of(a, b, *cells) == sheet:
                    return Pairing(a, b, *cells)
    return None


def _read_sheet(sheet: Sheet, runs: Pairing) -> tuple[list[MarkedLine], list[FilledRow]]:
    """Return its lines with their marks, and the marked lines that are stale."""
    stored = {mark.ref for mark in MarkStore(runs.b.folder).read()}
    index = RefIndex(runs.by_id, runs.ever, runs.sheet_row)
    known, stale = read_saved_rows([sheet], index, stored, allow_edits=False)
    return comparison_marks([(line, runs.in_terms_of_b(pair)) for line, pair in known], runs.b.cell), stale


def _marks_of_both(runs: Pairing, pairs: Iterable[RowPair]) -> tuple[Marks, list[RowPair]]:
    """Return the marks of both folders on some pairs, in B's terms, and the pairs on which they disagree."""
    ours, theirs, types = runs.a.marking.marks(), runs.b.marking.marks(), runs.b.types

    def renamed(values: Values) -> Values:
        return dict(zip(types, values.values(), strict=False)) if len(types) == 1 else values

    both: list[Mark] = []
    disputed = []
    for key, pair in {row_key(pair.b): pair for pair in pairs}.items():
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


def _sides(marks: Marks, runs: Pairing, pair: RowPair) -> Sides | None:
    """Return whether A and B are right, if the marks tell both. No answer is a wrong one."""
    key, answers = row_key(pair.b), (marked_answer(row, marks.types) for row in runs.in_terms_of_b(pair))
    a, b = (marks.verdict(key, answer) if answer else False for answer in answers)
    return None if a is None or b is None else (a, b)


def _fresh_checks(
    folder: RunFolder, sheet: Sheet, differing: Sequence[RowPair], sides: Sequence[Sides | None]
) -> int:
    """Lines that joined the sheet at one time need the share of marks that the most marked of them have."""
    stored = MarkStore(folder).read()
    late = (mark for mark in stored if mark.is_blank and mark.drawn and mark.source == sheet.path.name)
    joined = {hash_in(mark.ref): mark.time for mark in late}
    arrivals = defaultdict(list)
    for pair, known in zip(differing, sides, strict=True):
        arrivals[joined.get(hash_in(pair.ref))].append(known is not None)
    most = max(arrivals.values(), key=sum)
    due = ((min(len(each) * sum(most) // len(most), ENOUGH_JUDGED), sum(each)) for each in arrivals.values())
    return sum(max(0, wanted - marked) for wanted, marked in due)


def _random_sample(
    runs: Pairing, differing: Sequence[RowPair], sides: Sequence[Sides | None], marks: Marks, sheet: Sheet
) -> list[Sides]:
    """Return the sides of the disagreements that speak for the unmarked ones.

    They are those as far as the sheet was worked through, and those that a review drew.
    """
    keys, names = [row_key(pair.b) for pair in differing], {path.name for path in sheet.copies}
    first = {key: at for at, key in reversed(list(enumerate(keys)))}
    own = [
        first[key] == at and any(mark.source in names for mark in marks.history(key))
        for at, key in enumerate(keys)
    ]
    counted = set(range(reach([known is not None for known in sides], own)))
    for side, (run, other) in enumerate(((runs.a, runs.b), (runs.b, runs.a))):
        sample = run.marking.sample(Reviews(run.folder))
        places = {pair[side]["id"]: at for at, pair in enumerate(differing)}
        drawn = [each.row["id"] for each in counted_rows(run.marking.judged(sample))]
        taught = {run.rows[name]["id"] for name in other.taught if name in run.rows}
        among = [places[row_id] for row_id in drawn if row_id in places]
        # What is left of a review is no fair sample: a bare n settles no pair, and teaches no run.
        is_whole = taught.isdisjoint(drawn) and all(sides[at] for at in among)
        if is_whole and sample.came_together(places):
            counted.update(among)
    return [known for at in counted if (known := sides[at])]
