"""What run.json holds: the cells of a run folder, each with everything that made its replies."""

import re
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from hashlib import file_digest
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from cotkit.answers import AnswerType, load_type
from cotkit.answers.types import Score
from cotkit.errors import InputError
from cotkit.files import digest

FORMAT = 3


@dataclass(frozen=True)
class AutoChoice:
    """The method that `auto` took for a task, and why."""

    method: str
    reason: str

    def __str__(self) -> str:
        return f"{self.method}, as {self.reason}"


@dataclass(frozen=True)
class Origin:
    """What stays of a cell on a user's table while the table's rows change.

    Attributes:
        signature: a digest of what is asked of each row.
        began: the `data_digest` and the `rows` that it began with, after which folders and pools are named.
        file: the table's path, as it was given.
        worked_rows: how many of the table's own worked rows were asked for as demos.
    """

    signature: str
    began: dict[str, Any]
    limit: int | None = None
    file: str | None = None
    worked_rows: int | None = None


@dataclass(frozen=True)
class Cell:
    """One model, task, method and seed of the grid.

    Attributes:
        kind: that of the task's one output, or "fields" where it has several.
        settings: those that decide its replies. One that is missing is the same as one that is None.
        benchmark: the built-in task, when its published split is the one scored.
        scale: the range of a similarity task's gold scores.
        inputs: the names of the task's inputs, in order.
        outputs: the dumped type of each output.
        optional: the outputs that may be absent. None where that is not known.
        made_by: the identity of the "model", the "teacher" and each encoder, and hashes of the "code".
        pool: the name of the pool that it draws its demos from.
        versions: of the libraries that made its rows, both if it was carried on after an upgrade. They never
            keep a run from carrying on.
        auto: what `auto` took, where the choice of method was left to it.
        origin: None for a benchmark, whose data may not change.
    """

    model: str
    task: str
    method: str
    seed: int
    kind: str
    n: int
    settings: dict[str, Any]
    benchmark: str | None = None
    scale: tuple[float, float] | None = None
    inputs: tuple[str, ...] = ()
    outputs: dict[str, dict[str, Any]] = field(default_factory=dict)
    made_by: dict[str, Any] = field(default_factory=dict)
    pool: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    auto: AutoChoice | None = None
    optional: tuple[str, ...] | None = None
    origin: Origin | None = None

    @property
    def name(self) -> str:
        return folder_name(self.task, self.method, self.model, f"seed{self.seed}")

    @property
    def improves(self) -> str | None:
        """For a round of `cotkit improve`, the name of the cell that it began with."""
        return self.settings.get("improves")

    @property
    def original(self) -> str:
        """The name that a cell shares with its rounds: its own, or that of the one that it `improves`."""
        return self.improves or self.name

    @property
    def is_similarity(self) -> bool:
        return self.kind == Score.kind

    @property
    def identity(self) -> dict[str, Any]:
        """That of its model. It is empty where none is known."""
        return self.made_by.get("model", {})

    @property
    def precision(self) -> str | None:
        """The type in which its model works, if that is embedded."""
        return self.identity.get("precision")

    @property
    def pool_identity(self) -> dict[str, Any]:
        """That of the model that writes its pool."""
        return self.made_by.get("teacher", self.identity)

    @property
    def types(self) -> dict[str, AnswerType]:
        """The type of each output."""
        try:
            return {
                name: replace(load_type(dumped), optional=name in (self.optional or ()))
                for name, dumped in self.outputs.items()
            }
        except (KeyError, TypeError):
            raise InputError(
                f"The outputs of {self.name} are damaged in run.json. Restore it, or use a new folder."
            ) from None


@dataclass(frozen=True)
class Written:
    """An answers file as cotkit left it, by which a later run tells whether the user has edited it."""

    results: str  # A digest of the answers that it was given.
    sha256: str | None = None
    failed: tuple[int, ...] = ()  # For `migrations`, where there is no hash: the rows shown as failed.


@dataclass
class Manifest:
    name: str
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    baseline: str | None = None  # That of the latest command that compared methods.
    cells: list[Cell] = field(default_factory=list)
    pools: dict[str, dict[str, Any]] = field(default_factory=dict)  # The identity of each one's model.
    answer_files: dict[str, Written] = field(default_factory=dict)  # By their paths within the folder.
    predates_auto: bool = False  # If so, `migrations` resumes it with the default method of 0.2.0.
    format: int = FORMAT

    def update(self, cells: Iterable[Cell]) -> None:
        """Put each cell in the place of the one with its name, or else last."""
        self.cells = list({cell.name: cell for cell in (*self.cells, *cells)}.values())


def differing(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Return the keys whose values differ as JSON, in which a tuple and a list are the same."""
    return [
        key
        for key in {**before, **now}
        if before.get(key) != now.get(key) and digest(before.get(key)) != digest(now.get(key))
    ]


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def validated(record: Any, stored: Any, path: Path) -> Any:
    """Return the JSON of the file at `path` as a `record`, or say where it is damaged."""
    try:
        return TypeAdapter(record).validate_python(stored)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))
        raise InputError(
            f"{path} is damaged at {where}: {fault['msg']}. Restore it, or use a new folder."
        ) from None


def folder_name(*parts: str) -> str:
    """Join names into one that is safe on any file system; the hash keeps look-alikes apart.

    >>> folder_name("my data", "org/model")
    'my-data_model_a3d323'
    """
    return "_".join([*map(safe_name, parts), digest(parts)[:6]])


def safe_name(name: str) -> str:
    safe = re.sub(r"[^\w.]+", "-", name.rpartition("/")[2]).strip(".-")
    return safe.encode()[:40].decode(errors="ignore") or "run"
