"""Tell from the marks of both folders which run is right where two disagree, and ask about the rest."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from cotkit.files import digest
from cotkit.records import Cell, RunFolder, row_key, safe_name
from cotkit.records.marks import Mark, Marks, MarkStore, Values, marked_answer
from cotkit.records.reviews import hash_in, row_names
from cotkit.report import display
from cotkit.review.edits import RefIndex, read_saved_rows
from cotkit.review.intake import Reviews, store_lines, store_marks, take_in_sheets
from cotkit.review.marks import Sides, blank_mark, comparison_marks
from cotkit.review.pairing import Pairing, RowPair
from cotkit.review.sample import counted_rows, reach
from cotkit.review.sheets import STALE, FilledRow, Sheet, note_on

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
    take_in_sheets(a.folder)
    take_in_sheets(b.folder)
    with MarkStore(b.folder).lock():
        present, stale = _take_in(runs)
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
    return Sheet(b.path / f"compare-{name}-{cells[:6]}.csv")


def _take_in(compared: Pairing) -> tuple[set[str], list[FilledRow]]:
    """Store the new marks of the sheets that compare any methods of these tasks, in B's folder.

    Returns:
        The hashes in the sheet of the cells that are compared now, and the marked lines that are stale.
    """
    a, b = compared.a, compared.b
    ours, theirs = (
        [each for each in run.folder.manifest.cells if each.task == run.cell.task] for run in (a, b)
    )
    stored = {mark.ref for mark in MarkStore(b.folder).read()}
    lines, stale, present = [], [], set()
    for cells in product(ours, theirs):
        if (sheet := _sheet_of(a.folder, b.folder, *cells)).copies:
            runs = compared if cells == (a.cell, b.cell) else Pairing(a.folder, b.folder, *cells)
            saved = read_saved_rows(
                [sheet], RefIndex(runs.by_id, runs.ever, runs.sheet_row), stored, allow_edits=False
            )
            lines += comparison_marks(
                [(line, runs.in_terms_of_b(pair)) for line, pair in saved.known], cells[1]
            )
            stale += saved.stale
            present |= {hash_in(line.ref) for line, _ in saved.known if runs is compared}
    store_lines(b.folder, lines)
    return present, stale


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
