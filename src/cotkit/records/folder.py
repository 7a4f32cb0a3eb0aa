"""The run folder: the record of an experiment, from which MLflow and the report are filled.

It admits a cell only if its replies would not be mixed with ones that were made in another way.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from cotkit.data import Task, answers_suffix
from cotkit.errors import InputError
from cotkit.files import check_format, digest, read_json, write_json
from cotkit.models import differences
from cotkit.records import migrations
from cotkit.records.compilations import Compilation
from cotkit.records.manifest import FORMAT, Cell, Manifest, differing, validated
from cotkit.records.rows import RowLog

RUNS = Path("cotkit-runs")
_MANIFEST = "run.json"
_ROWS = "rows.jsonl"
_STAGED = ".rows-for-"


class RunFolder:
    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path = path
        self.manifest = manifest
        self.reused: set[str] = set()  # The names of the cells that had nothing left to ask when admitted.
        self._logs: dict[Path, RowLog] = {}

    @staticmethod
    def is_at(path: Path) -> bool:
        return (path / _MANIFEST).exists()

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        """Open an existing run folder to read it. Nothing on the disk changes."""
        file = path / _MANIFEST
        if not cls.is_at(path):
            raise InputError(
                f"{path} is not a run folder: it has no run.json. Name a folder made by cotkit run."
            )
        stored = read_json(file, "a run's manifest")
        check_format(stored.get("format"), FORMAT, f"The run folder {path}")
        folder = cls(path, validated(Manifest, stored, file))
        migrations.migrate(folder, stored)
        return folder

    @classmethod
    @contextmanager
    def writing(cls, path: Path, name: str) -> Iterator["RunFolder"]:
        """Open or start a run folder, and keep other processes out of it."""
        if not cls.is_at(path) and path.exists() and (path.is_file() or any(path.glob("[!.]*"))):
            raise InputError(f"{path} is in use for something else. Give --out a new or empty folder.")
        path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(path / ".lock").acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another process is writing {path}. Wait for it, or give another --out."
            ) from None
        with lock:
            folder = cls.open(path) if cls.is_at(path) else cls(path, Manifest(name))
            folder._settle()
            yield folder

    def admit(self, cells: list[Cell]) -> None:
        """Record the cells, unless `check` refuses them. One that has only failed rows starts again."""
        self.check(cells)
        known, pools = self._comparable(cells), self._drawn_pools()
        for cell in cells:
            earlier = known.get(cell.name)
            if earlier and self.has_work(earlier):
                if finished := self.rows(cell).is_complete(cell.n):
                    self.reused.add(cell.name)
                known[cell.name] = _continued(earlier, cell, finished=finished)
            else:
                if earlier and any(_changes(earlier, cell)):
                    for file in self.files(cell):
                        file.unlink()
                known[cell.name] = cell
            if cell.pool:
                self.manifest.pools[cell.pool] = _adopted(pools.get(cell.pool, {}), cell.pool_identity)
        self.manifest.update(known.values())
        self.save()

    def check(self, cells: list[Cell]) -> None:
        """Refuse the cells if they differ from what made the stored replies. Nothing is written.

        A cell with replies keeps its outputs, settings, models and code. A pool keeps the model that wrote
        it. Even a new method must keep to the weights of a model, and the data and grading of a task.
        """
        worked = {name: cell for name, cell in self._comparable(cells).items() if self.has_work(cell)}
        by_data = {(cell.task, cell.settings.get("data_digest")): cell for cell in worked.values()}
        by_model = {cell.model: cell for cell in worked.values() if cell.identity}
        pools = self._drawn_pools()
        for cell in cells:
            if earlier := worked.get(cell.name):
                self._refuse(f"{cell.method} on {cell.task}", _changes(earlier, cell))
            of_its_task = (other for other in by_data.values() if other.task == cell.task)
            for other in filter(None, [*of_its_task, by_model.get(cell.model)]):
                self._refuse(f"{other.method} on {other.task}", _shared_changes(other, cell))
            if cell.pool in pools:
                self._refuse(f"a pool for {cell.task}", differences(pools[cell.pool], cell.pool_identity))

    def has_work(self, cell: Cell) -> bool:
        """Demos count as work, unless every row that was asked with them has failed."""
        log = self.rows(cell)
        has_replies = log.has_replies() or self.removed_rows(cell).has_replies()
        return has_replies or (self._demos(cell).exists() and not any(log))

    def staged_rows(self, cell: Cell) -> RowLog:
        """Return where to write a cell's rows for its new data. They count from `commit_staged` on.

        The file is named after that data, and stands for the rows of a cell whose record has that data. So
        one write of the manifest changes every cell over, and a kill leaves all as they were or all changed.
        """
        name = f"{_STAGED}{digest(cell.settings.get('data_digest'))[:16]}"
        return self._log(self.file(cell, name))

    def commit_staged(self) -> None:
        moved = {staged.parent for staged in self.path.glob(f"cells/*/{_STAGED}*")}
        for name, written in self.manifest.answer_files.items():
            if (self.path / name).parent in moved:  # Even with the same answers, it has other rows.
                self.manifest.answer_files[name] = replace(written, results="")
        self.save()
        self._settle()

    def taught(self, cell: Cell) -> list[str]:
        """Return the keys of the rows whose labels were shown when the cell's demos were picked."""
        compilation = self.compilation(cell) if cell.settings.get("labels") else None
        return migrations.taught(self, compilation) if compilation else []

    def precisions(self) -> dict[str, str]:
        """Return the type in which each embedded model has worked here, by its name or label."""
        found = []
        for cell in self.manifest.cells:
            if self.has_work(cell) or (cell.pool and self.pool(cell.pool).has_replies()):
                teacher = cell.settings.get("teacher", ""), cell.made_by.get("teacher", {}).get("precision")
                found += [teacher, (cell.model, cell.precision)]
        return {model: precision for model, precision in found if precision}

    @property
    def manifest_file(self) -> Path:
        return self.path / _MANIFEST

    def save(self) -> None:
        _write(self.manifest_file, self.manifest)

    def key(self, path: Path) -> str:
        """Return the name by which the manifest knows a file of this folder."""
        return path.relative_to(self.path).as_posix()

    def file(self, cell: Cell, name: str) -> Path:
        return self.path / "cells" / cell.name / name

    def files(self, cell: Cell) -> list[Path]:
        """Return those of the cell's rows, program and demos that exist. Its answers file is the user's."""
        own = (self.rows(cell).path, self.program(cell), self._demos(cell))
        return [file for file in own if file.exists()]

    def rows(self, cell: Cell) -> RowLog:
        staged = self.staged_rows(cell)
        return staged if staged.path.exists() else self._log(self.file(cell, _ROWS))

    def removed_rows(self, cell: Cell) -> RowLog:
        """Return the answered rows that have left the cell's data, so that one that returns costs nothing.

        They are kept as they were, so their ids may repeat.
        """
        return self._log(self.file(cell, "removed.jsonl"))

    def program(self, cell: Cell) -> Path:
        return self.file(cell, "program.json")

    def answers_file(self, cell: Cell, task: Task) -> Path:
        return self.file(cell, f"answers{answers_suffix(task)}")

    def pool(self, name: str) -> RowLog:
        """Return a pool's replies. They hold no golds, unless the setting `labels` asked for them."""
        return self._log(self.path / "pools" / f"{name}.jsonl")

    def compilation(self, cell: Cell) -> Compilation | None:
        path = self._demos(cell)
        if not path.exists():
            return None
        stored, types = validated(Compilation, read_json(path, "a record of demos"), path), cell.types
        return replace(stored, demos=[demo.graded(types) for demo in stored.demos])

    def record_compilation(self, cell: Cell, compilation: Compilation) -> None:
        _write(self._demos(cell), compilation)

    def _log(self, path: Path) -> RowLog:
        return self._logs.setdefault(path, RowLog(path))

    def _demos(self, cell: Cell) -> Path:
        return self.file(cell, "demos.json")

    def _settle(self) -> None:
        """Put the staged rows that count in their place, and drop those of a change that never did."""
        for cell in self.manifest.cells:
            if (staged := self.staged_rows(cell).path).exists():
                staged.replace(self.file(cell, _ROWS))
        for abandoned in self.path.glob(f"cells/*/{_STAGED}*"):
            abandoned.unlink()

    def _comparable(self, cells: list[Cell]) -> dict[str, Cell]:
        """Return the stored cells by name, each ready to be compared with its like among `cells`."""
        known = {cell.name: cell for cell in self.manifest.cells}
        return known | {
            cell.name: migrations.comparable(known[cell.name], cell) for cell in cells if cell.name in known
        }

    def _drawn_pools(self) -> dict[str, dict[str, Any]]:
        return {name: model for name, model in self.manifest.pools.items() if self.pool(name).has_replies()}

    def _refuse(self, held: str, changed: Iterable[str]) -> None:
        if said := "; ".join(changed):
            raise InputError(
                f"{self.path} holds {held} from before a change ({said}). "
                "Undo the change, or give a new folder with --out."
            )


def _write(path: Path, record: Manifest | Compilation) -> None:
    write_json(path, TypeAdapter(type(record)).dump_python(record, mode="json"))


def _changes(earlier: Cell, now: Cell) -> Iterator[str]:
    """Yield each change in words. What made the replies is compared where both cells record it."""
    before, after = ({"kind": cell.kind, **cell.settings} for cell in (earlier, now))
    if earlier.identity and now.identity:
        # It holds a folder's path and time, which the model's identity rightly ignores.
        before["model_weights"] = after.get("model_weights")
    if earlier.origin and now.origin and earlier.origin.worked_rows:
        # Its demos are those that it took from the table, whichever rows it would take today.
        before |= {"demos_digest": after.get("demos_digest"), "k": earlier.origin.worked_rows}
        after["k"] = now.origin.worked_rows
    for key in differing(before, after):
        if key == "data_digest":
            yield _other_data(now)
        elif key.endswith("_digest"):
            yield f"the {key.removesuffix('_digest')} changed"
        else:
            yield f"{key} was {before.get(key)}, now {after.get(key)}"
    optional = sorted({*(earlier.optional or ())} ^ {*(now.optional or ())})
    for name in (*differing(earlier.outputs, now.outputs), *optional):
        yield f"the output {name} changed"

    before, after = earlier.made_by, now.made_by
    yield from differences(earlier.identity, now.identity)
    shared = before.keys() & after.keys()
    if "teacher" in shared:
        yield from (f"of the teacher, {each}" for each in differences(before["teacher"], after["teacher"]))
    for role in sorted(shared - {"model", "teacher", "code"}):
        if before[role] != after[role]:
            yield f"the {role.replace('_', '-')}'s weights changed"
    if "code" in shared:
        yield from (f"the code of {name} changed" for name in differing(before["code"], after["code"]))


def _shared_changes(other: Cell, cell: Cell) -> Iterator[str]:
    """Yield what keeps two cells from being compared: one name for two sets of data, or for two models."""
    if other.task == cell.task and other.settings.get("data_digest") != cell.settings.get("data_digest"):
        yield _other_data(cell)
    if other.task == cell.task and other.settings.get("grade") != cell.settings.get("grade"):
        yield "the grading changed"
    if other.model == cell.model:
        # Each method may sample in its own way.
        yield from differences(other.identity | {"sampling": None}, cell.identity)


def _other_data(cell: Cell) -> str:
    """The rows of a user's table may change freely, so there it is the rest of the digest that differs."""
    return "the instruction, the inputs or the labels changed" if cell.origin else "the data changed"


def _continued(earlier: Cell, now: Cell, *, finished: bool) -> Cell:
    """Return the record of a cell that carries on: as it was, with whatever it lacked taken from `now`."""
    made_by = _adopted(earlier.made_by, now.made_by)
    if "model" in made_by:
        made_by["model"] = _adopted(made_by["model"], now.identity)
    versions = dict(earlier.versions)
    if not finished:
        for name, number in now.versions.items():
            known = versions.get(name, number).split(", ")
            versions[name] = ", ".join(dict.fromkeys([*known, number]))
    auto, pool = earlier.auto or now.auto, earlier.pool or now.pool
    return replace(now, made_by=made_by, versions=versions, auto=auto, pool=pool)


def _adopted(recorded: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
    """Return an identity as it was recorded, with its gaps filled from `now`."""
    return now | {name: part for name, part in recorded.items() if part}
