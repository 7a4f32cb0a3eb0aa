"""The run folder: the record of an experiment, from which MLflow and the report are filled."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from cotkit.data import Task, answers_suffix
from cotkit.errors import InputError
from cotkit.files import check_format, read_json, write_json
from cotkit.models import differences
from cotkit.records import migrations
from cotkit.records.changes import adopted, changes, continued, shared_changes
from cotkit.records.compilations import Compilation
from cotkit.records.manifest import FORMAT, Cell, Manifest, validated
from cotkit.records.rows import RowLog

RUNS = Path("cotkit-runs")
_MANIFEST = "run.json"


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
            yield cls.open(path) if cls.is_at(path) else cls(path, Manifest(name))

    def admit(self, cells: list[Cell]) -> None:
        """Record the cells, or refuse them all if one would be mixed with replies of another making."""
        known = {cell.name: cell for cell in self.manifest.cells}
        for cell in cells:
            if cell.name in known:
                known[cell.name] = migrations.comparable(known[cell.name], cell)
        worked = {name: cell for name, cell in known.items() if self._has_work(cell)}
        pools = {name: model for name, model in self.manifest.pools.items() if self.pool(name).has_replies()}
        self._check(cells, worked, pools)
        for cell in cells:
            if earlier := worked.get(cell.name):
                if finished := self.rows(cell).is_complete(cell.n):
                    self.reused.add(cell.name)
                known[cell.name] = continued(earlier, cell, finished=finished)
            else:
                if any(changes(known.get(cell.name, cell), cell)):
                    for file in self.files(cell):
                        file.unlink()
                known[cell.name] = cell
            if cell.pool:
                self.manifest.pools[cell.pool] = adopted(pools.get(cell.pool, {}), cell.pool_identity)
        self.manifest.cells = list(known.values())
        self.save()

    def precisions(self) -> dict[str, str]:
        """Return the type in which each embedded model has worked here, by its name or label."""
        found = []
        for cell in self.manifest.cells:
            if self._has_work(cell) or (cell.pool and self.pool(cell.pool).has_replies()):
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
        return self._log(self.file(cell, "rows.jsonl"))

    def removed_rows(self, cell: Cell) -> RowLog:
        """Return the answered rows that have left the cell's data, as they were, so their ids may repeat."""
        return self._log(self.file(cell, "removed.jsonl"))

    def program(self, cell: Cell) -> Path:
        return self.file(cell, "program.json")

    def answers_file(self, cell: Cell, task: Task) -> Path:
        return self.file(cell, f"answers{answers_suffix(task)}")

    def pool(self, name: str) -> RowLog:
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

    def _has_work(self, cell: Cell) -> bool:
        """Demos count as work, unless every row that was asked with them has failed."""
        log = self.rows(cell)
        return log.has_replies() or (self._demos(cell).exists() and not any(log))

    def _check(self, cells: list[Cell], worked: dict[str, Cell], pools: dict[str, dict[str, Any]]) -> None:
        by_task = {cell.task: cell for cell in worked.values()}
        by_model = {cell.model: cell for cell in worked.values() if cell.identity}
        for cell in cells:
            if earlier := worked.get(cell.name):
                self._refuse(f"{cell.method} on {cell.task}", changes(earlier, cell))
            for other in filter(None, [by_task.get(cell.task), by_model.get(cell.model)]):
                self._refuse(f"{other.method} on {other.task}", shared_changes(other, cell))
            if cell.pool in pools:
                self._refuse(f"a pool for {cell.task}", differences(pools[cell.pool], cell.pool_identity))

    def _refuse(self, held: str, changed: Iterable[str]) -> None:
        if said := "; ".join(changed):
            raise InputError(
                f"{self.path} holds {held} from before a change ({said}). "
                "Undo the change, or give a new folder with --out."
            )


def _write(path: Path, record: Manifest | Compilation) -> None:
    write_json(path, TypeAdapter(type(record)).dump_python(record, mode="json"))
