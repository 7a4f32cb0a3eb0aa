"""The run folder: the record of an experiment, from which MLflow and the report are filled."""

import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from cotkit.errors import InputError
from cotkit.files import check_format, digest, read_json, write_json
from cotkit.models import Cost
from cotkit.records.rows import RowLog

FORMAT = 1
RUNS = Path("cotkit-runs")


@dataclass(frozen=True)
class Cell:
    """One model, task, method and seed of the grid, with everything that decides its replies."""

    model: str
    task: str
    method: str
    seed: int
    kind: str  # An answer kind, or "similarity".
    n: int
    settings: dict[str, Any]
    benchmark: str | None = None  # The built-in task, when its published split is the one scored.
    scale: tuple[float, float] | None = None  # The range of a similarity task's gold scores.

    @property
    def name(self) -> str:
        return folder_name(self.task, self.method, self.model, f"seed{self.seed}")


@dataclass(frozen=True)
class ChosenDemo:
    question: str
    rationale: str
    answer: Any
    pattern: str | None = None
    cluster: int | None = None
    cluster_size: int | None = None
    note: str | None = None
    correct: bool | None = None  # Looked up after selection, for the report alone.
    scored: bool = False  # Its question is also among the scored rows.


@dataclass(frozen=True)
class Compilation:
    """How a cell's program got its demos, and what that cost."""

    demos: list[ChosenDemo]
    cost: Cost  # Selection alone.
    pool_cost: Cost = field(default_factory=Cost)
    pool: str | None = None  # Cells that name the same pool shared its cost.
    vocabulary: list[str] = field(default_factory=list)
    # One for each distinct pattern under PCA: x, y, cluster, count, chosen.
    points: list[tuple[float, float, int, int, bool]] = field(default_factory=list)
    note: str | None = None  # Why there are no demos.


@dataclass
class Manifest:
    name: str
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    baseline: str | None = None
    cells: list[Cell] = field(default_factory=list)
    kinds: dict[str, str] = field(default_factory=dict)  # Kinds told from replies, by the data's digest.
    versions: dict[str, str] = field(default_factory=dict)
    format: int = FORMAT


class RunFolder:
    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path = path
        self.manifest = manifest

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        """Open an existing run folder to read it."""
        if not (path / "run.json").exists():
            raise InputError(
                f"{path} is not a run folder: it has no run.json. Name a folder made by cotkit run."
            )
        stored = read_json(path / "run.json", "a run's manifest")
        check_format(stored.get("format"), FORMAT, f"The run folder {path}")
        return cls(path, _validated(Manifest, stored, path / "run.json"))

    @classmethod
    @contextmanager
    def writing(cls, path: Path, name: str) -> Iterator["RunFolder"]:
        """Open or start a run folder, and keep other processes out of it."""
        resuming = (path / "run.json").exists()
        if not resuming and path.exists() and (path.is_file() or any(path.glob("[!.]*"))):
            raise InputError(f"{path} is in use for something else. Give --out a new or empty folder.")
        path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(path / ".lock").acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another process is writing {path}. Wait for it, or give another --out."
            ) from None
        with lock:
            yield cls.open(path) if (path / "run.json").exists() else cls(path, Manifest(name))

    def admit(self, cells: list[Cell]) -> None:
        """Add the cells that are new, and refuse all if one has replies here from other settings."""
        known = {cell.name: cell for cell in self.manifest.cells}
        for cell in cells:
            earlier = known.get(cell.name, cell)
            if earlier != cell and self._has_work(earlier):
                raise InputError(
                    f"{self.path} holds {cell.method} on {cell.task} with other settings "
                    f"({_changes(earlier, cell)}). Restore them, or give a new folder with --out."
                )
            if earlier != cell:
                shutil.rmtree(self.file(cell, ""), ignore_errors=True)
            known[cell.name] = cell
        self.manifest.cells = list(known.values())
        self.save()

    def save(self) -> None:
        write_json(self.path / "run.json", TypeAdapter(Manifest).dump_python(self.manifest, mode="json"))

    def file(self, cell: Cell, name: str) -> Path:
        return self.path / "cells" / cell.name / name

    def rows(self, cell: Cell) -> RowLog:
        return RowLog(self.file(cell, "rows.jsonl"))

    def program(self, cell: Cell) -> Path:
        return self.file(cell, "program.json")

    def pool(self, name: str) -> RowLog:
        return RowLog(self.path / "pools" / f"{name}.jsonl")

    def compilation(self, cell: Cell) -> Compilation | None:
        path = self.file(cell, "demos.json")
        return _validated(Compilation, read_json(path, "a record of demos"), path) if path.exists() else None

    def record_compilation(self, cell: Cell, compilation: Compilation) -> None:
        write_json(
            self.file(cell, "demos.json"), TypeAdapter(Compilation).dump_python(compilation, mode="json")
        )

    def _has_work(self, cell: Cell) -> bool:
        return any(row["status"] != "failed" for row in self.rows(cell))


def folder_name(*parts: str) -> str:
    """Join names into one that is safe on any file system; the hash keeps look-alikes apart.

    >>> folder_name("my data", "org/model")
    'my-data_model_a3d323'
    """
    return "_".join([*map(safe_name, parts), digest(parts)[:6]])


def safe_name(name: str) -> str:
    return (
        re.sub(r"[^\w.]+", "-", name.rpartition("/")[2]).strip(".-").encode()[:40].decode(errors="ignore")
        or "run"
    )


def _validated(record: Any, stored: dict[str, Any], path: Path) -> Any:
    try:
        return TypeAdapter(record).validate_python(stored)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))
        raise InputError(
            f"{path} is damaged at {where}: {fault['msg']}. Restore it, or use a new folder."
        ) from None


def _changes(earlier: Cell, now: Cell) -> str:
    before, after = ({"kind": cell.kind, **cell.settings} for cell in (earlier, now))
    return "; ".join(
        f"the {key.removesuffix('_digest')} changed"
        if key.endswith("_digest")
        else f"{key} was {before.get(key)}, now {after.get(key)}"
        for key in before | after
        if before.get(key) != after.get(key)
    )
