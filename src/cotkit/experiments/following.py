"""Let a run folder follow a user's table as its rows are added, removed, edited or sorted.

The cells of a task change over together, whichever of them the command names, so that an id means one row
in all of them. What they have answered is kept, and only the rest is left to ask, with the same demos.

An edited row is a new row. A removed row's answer is kept in removed.jsonl, and is used if the row comes
back. A copy of an answered row gets its answer with no request. Rows whose golds change are graded again.
With a limit, the sample is that of the new data, so new rows may take the places of others. A method that
the command does not name is left out of the report while it lacks rows. A change of the instruction, inputs,
labels, limit or weights is refused, and so is any change of a benchmark's rows.
"""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cotkit.data import Task
from cotkit.experiments.answering import regraded
from cotkit.experiments.compiling import with_demos_regraded
from cotkit.experiments.job import Job, origin_of
from cotkit.experiments.progress import Progress
from cotkit.experiments.sampling import scored_positions
from cotkit.records import Cell, Renumbering, Row, RunFolder, example_row_key, migrations, row_key
from cotkit.report.display import counted

_TOLD_BY_GOLDS = {"any", "number", "yes_no", "text"}


class Move(NamedTuple):
    """A stored cell, recorded as it will be with the job's data, and the positions that it will score."""

    cell: Cell
    scored: Sequence[int]
    earlier_n: int


def cells_of_table(folder: RunFolder, job: Job) -> list[Cell]:
    """Return the folder's cells that ask the same of the job's table as it does, whatever its rows were."""
    if not (origin := origin_of(job)):
        return []
    cells = (cell for cell in folder.manifest.cells if cell.task == job.task_label)
    known = (migrations.with_origin(folder, cell, job.task, origin) for cell in cells)
    return [cell for cell in known if cell.origin and cell.origin.signature == origin.signature]


def label_as_begun(folder: RunFolder, job: Job) -> str:
    """Return what the folder calls the job's table, which may have begun as a frame or under another name.

    It is the same task if it has the same signature and shares half its rows. Two files that both exist stay
    two tasks.
    """
    cells, origin = folder.manifest.cells, origin_of(job)
    if not origin or any(cell.task == job.task_label for cell in cells):
        return job.task_label
    for cell in cells:
        if not cell.origin or cell.origin.signature != origin.signature:
            continue
        if job.file and cell.origin.file and Path(cell.origin.file).exists():
            is_same = os.path.realpath(cell.origin.file) == os.path.realpath(job.file)
        else:
            held, keys = set(map(row_key, folder.rows(cell))), set(map(example_row_key, job.task.examples))
            is_same = 2 * len(held & keys) >= min(len(held), len(keys)) > 0
        if is_same:
            return cell.task
    return job.task_label


def kind_as_begun(folder: RunFolder, cells: Sequence[Cell], task: Task) -> str:
    """Return the kind of answer to carry on with. Golds that come or go do not change what a row is asked.

    If the golds now show quite another kind, such as words after numbers, they are more likely other data.
    Their kind is then returned, and the folder refuses it unless --kind names the old one.
    """
    kind, options = task.kind or "any", task.options
    begun = [cell.kind for cell in cells if folder.has_work(cell)]
    if not begun or kind in begun or options.kind or options.labels or options.signature:
        return kind
    return begun[0] if "any" in (kind, begun[0]) and {kind, begun[0]} <= _TOLD_BY_GOLDS else kind


def rows_to_score(
    folder: RunFolder, cells: Sequence[Cell], task: Task, limit: int | None, seed: int
) -> Sequence[int]:
    """Return the sample, which never takes in a row whose label has taught one of `cells`."""
    sampled = [cell for cell in cells if cell.origin and (cell.origin.limit, cell.seed) == (limit, seed)]
    taught = {key for cell in sampled for key in folder.taught(cell)}
    if not taught:
        return scored_positions(task, limit, seed)
    free = [at for at, example in enumerate(task.examples) if example_row_key(example) not in taught]
    rest = replace(task, examples=[task.examples[at] for at in free])
    return [free[at] for at in scored_positions(rest, limit, seed)]


def follow(folder: RunFolder, jobs: Sequence[Job]) -> dict[Job, list[Move]]:
    """Record the folder's cells with the data that the jobs have, in memory alone. Return those that move."""
    moves = {job: _follow(folder, job) for job in {job.task_label: job for job in jobs}.values()}
    return {job: own for job, own in moves.items() if own}


def _follow(folder: RunFolder, job: Job) -> list[Move]:
    cells, moves = cells_of_table(folder, job), []
    sample = cache(lambda limit, seed: rows_to_score(folder, cells, job.task, limit, seed))
    for cell in cells:
        assert cell.origin
        if cell.settings["data_digest"] != job.task.digest:
            scored = sample(cell.origin.limit, cell.seed)
            data = {"data_digest": job.task.digest, "rows": len(scored)}
            moves.append(Move(replace(cell, n=len(scored), settings=cell.settings | data), scored, cell.n))
    folder.manifest.update([*cells, *(move.cell for move in moves)])
    return moves


def change_over(folder: RunFolder, jobs: Sequence[Job], cells: list[Cell], progress: Progress) -> None:
    """Renumber and regrade the folder's rows where the jobs' data has changed, and say how it has.

    Raises:
        InputError: Something else has changed too, which keeps `cells` out. Nothing has then been written.
    """
    if not (moves := follow(folder, jobs)):
        return
    folder.check(cells)
    named = {cell.name for cell in cells}
    lines = [line for job, own in moves.items() for line in _stage_task(folder, job, own, named)]
    folder.commit_staged()
    for line in lines:
        progress.say(line)


def _stage_task(folder: RunFolder, job: Job, moves: list[Move], named: Collection[str]) -> Iterator[str]:
    """Stage the rows of a task's cells, and yield what the user should know."""
    key_at = cache(lambda position: example_row_key(job.task.examples[position]))
    turnovers = [_stage(folder, job, move, {at: key_at(at) for at in move.scored}) for move in moves]
    yield f"{job.task_label} has changed: {max(turnovers, key=lambda each: each.kept)}"
    for (cell, _, _), turnover in zip(moves, turnovers, strict=True):
        if not cell.improves and cell.name not in named and turnover.kept < cell.n:
            yield (
                f"{cell.method} ({cell.model}, seed {cell.seed}) keeps its answers, and lacks "
                f"{counted(cell.n - turnover.kept, 'row')}. It is back in the report once you run it again."
            )


@dataclass
class _Turnover:
    """How the rows of one cell have changed. An edited row is one gone and one added."""

    added: int
    gone: int
    regraded: int = 0
    kept: int = 0

    def __str__(self) -> str:
        counts = {
            "added or edited": self.added,
            "removed or edited": self.gone,
            "with another gold": self.regraded,
        }
        told = ", ".join(f"{counted(count, 'row')} {how}" for how, count in counts.items() if count)
        return f"{told or 'the same rows are asked'}. Kept {counted(self.kept, 'answer')}."


def _stage(folder: RunFolder, job: Job, move: Move, keys: Mapping[int, str]) -> _Turnover:
    cell, task, log = move.cell, job.task, folder.rows(move.cell)
    renumbering = Renumbering(log, keys, folder.removed_rows(cell))
    unasked = move.earlier_n - renumbering.stored
    turnover, types = _Turnover(max(renumbering.added - unasked, 0), renumbering.gone), cell.types

    def rows() -> Iterator[Row]:
        for stored in renumbering.rows():
            row = migrations.with_absences(stored, task) if cell.optional else stored
            graded = regraded(row, task.examples[row["id"]], types, job.judges)
            turnover.regraded += graded is not row
            turnover.kept += row["status"] != "failed"
            yield graded

    folder.staged_rows(cell).write(rows())
    renumbering.set_aside()
    if (compilation := folder.compilation(cell)) and compilation.demos:
        folder.record_compilation(cell, with_demos_regraded(compilation, task, move.scored))
    return turnover
