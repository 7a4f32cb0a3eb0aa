"""Run a match of files: fill its folder, write its results, and mirror them in MLflow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from cotkit.data import Table, write_table
from cotkit.data.formats.table import free_name
from cotkit.errors import InputError
from cotkit.execution.phases import reporting
from cotkit.experiments.connections import ENCODER_ROLES
from cotkit.experiments.progress import Progress
from cotkit.experiments.tracking.tracker import Tracker
from cotkit.files import digest
from cotkit.matching import Match, Matcher, Side
from cotkit.programs.sts_plus import STSPlus
from cotkit.records import RUNS, RunFolder, safe_name, write_unless_edited
from cotkit.records.match_folder import StoredWork


@dataclass
class MatchResult:
    """What a match found, and where it left it."""

    pairs: list[Match]
    groups: list[list[int]] | None  # None for two files.
    threshold: float
    files: dict[str, Path] = field(default_factory=dict)  # "matches", and for one file "groups".
    mlflow_ui: str | None = None

    @property
    def matched_rows(self) -> int:
        """How many rows of the left file have a match."""
        rows = {pair.left for pair in self.pairs}
        return len(rows if self.groups is None else rows.union(pair.right for pair in self.pairs))


def run_match(
    left: Side, right: Side | None, encoders: Mapping[str, Any], out: Path | None, **settings: Any
) -> MatchResult:
    """Match the sides, or carry on with it. `encoders` go to `STSPlus`, and `settings` to `Matcher`."""
    progress, scorer = Progress(), STSPlus(**encoders)
    matcher = Matcher(left.texts, right.texts if right else None, scorer=scorer, **settings)
    sides = {"left": left} | ({"right": right} if right else {})
    for side in sides.values():
        if not side.texts:
            raise InputError(f"{side.table.origin} has no text to compare. Check the file and the column.")
        for line in side.understood:
            progress.say(line)
    texts = {"left texts": digest(left.texts), "right texts": digest(right.texts if right else None)}
    names = {part: getattr(scorer, part) for part in ENCODER_ROLES}
    made_by = texts | {part: ENCODER_ROLES[part].identity(name) for part, name in names.items()}
    title = "-".join(["match", *(Path(side.table.origin).stem for side in sides.values())])
    path = out or RUNS / f"{safe_name(title)}_{digest([texts, names])[:8]}"

    with RunFolder.writing(path, path.name) as folder:
        work = matcher.work = StoredWork(folder, made_by)
        if work.scores:
            progress.say(f"{len(work.scores):,} pairs are already scored in {path}.")
        with Tracker(folder, progress) as tracker, reporting(progress.counting):
            found = MatchResult(matcher.pairs(), None if right else matcher.groups(), matcher.threshold)
            sheets = {"matches": _pairs_table(found.pairs, left.table, (right or left).table)}
            if found.groups is not None:
                sheets["groups"] = _groups_table(found.groups, left.table)
            found.files = {name: _write(name, sheet, folder, progress) for name, sheet in sheets.items()}

            params = _params(matcher, sides) | names
            figures = _figures(found, matcher, sides)
            tracker.record(digest(params), title, params, figures, [work.record, *found.files.values()])
            tracker.finish()
    found.mlflow_ui = tracker.how_to_open
    return found


def _pairs_table(pairs: Sequence[Match], left: Table, right: Table) -> Table:
    """Return a row for each pair: its row numbers and score, then the columns of both its rows."""
    names = [*Match._fields, *(f"left_{name}" for name in left.header)]
    names += [f"right_{name}" for name in right.header]
    lefts, rights = _cells_by_row(left), _cells_by_row(right)
    return _table_like(left, names, [[*pair, *lefts[pair.left], *rights[pair.right]] for pair in pairs])


def _groups_table(groups: Sequence[Sequence[int]], source: Table) -> Table:
    """Return a row for each member: the number of its group's first row and its own, then its columns."""
    names = [free_name("group", source.header), free_name("row", source.header), *source.header]
    cells = _cells_by_row(source)
    return _table_like(source, names, [[rows[0], row, *cells[row]] for rows in groups for row in rows])


def _cells_by_row(table: Table) -> dict[int, list[object]]:
    return {at: list(map(row.get, table.header)) for at, row in zip(table.positions, table.rows, strict=True)}


def _table_like(source: Table, names: list[str], rows: list[list[object]]) -> Table:
    header = {name: name for name in names}
    records = [dict(zip(names, row, strict=True)) for row in rows]
    return Table(source.origin, suffix=source.suffix, separator=source.separator, header=header, rows=records)


def _write(name: str, sheet: Table, folder: RunFolder, progress: Progress) -> Path:
    write = partial(write_table, sheet, computed=["score"] if name == "matches" else [])
    written = write_unless_edited(folder, folder.path / f"{name}{sheet.suffix}", digest(sheet.rows), write)
    if written.notice:
        progress.say(written.notice)
    return written.path


def _params(matcher: Matcher, sides: Mapping[str, Side]) -> dict[str, str]:
    params = {name: str(getattr(matcher, name)) for name in ("threshold", "top", "candidates")}
    for name, side in sides.items():
        params |= {name: Path(side.table.origin).name, f"{name}_input": ",".join(side.columns)}
    return params | {"method": "sts-plus"}


def _figures(found: MatchResult, matcher: Matcher, sides: Mapping[str, Side]) -> dict[str, float]:
    figures = {f"{name}_rows": len(side.texts) for name, side in sides.items()}
    figures |= {"candidate_pairs": len(matcher.proposed), "pairs": len(found.pairs)}
    figures |= {"matched_rows": found.matched_rows}
    if found.groups is not None:
        figures["groups"] = len(found.groups)
    return {name: float(figure) for name, figure in figures.items()}
