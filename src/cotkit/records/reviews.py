"""What a review keeps in a run folder: which answers were drawn, what the marks showed, and its files."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from cotkit.errors import InputError
from cotkit.files import atomic_write, check_format, read_json, write_json
from cotkit.records.folder import RunFolder
from cotkit.records.manifest import Cell
from cotkit.review.sheets import Line, Sheet, as_csv

FORMAT = 1
FIRST_SHEET = "review"
_RECORD = "review.json"
_LABELS = "-labels.jsonl"


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What a review's marks show. Shares run from 0 to 1, and are None until a row is marked."""

    checked: int
    accuracy: float | None = None  # Of all the rows, with its 95% interval.
    low: float | None = None
    high: float | None = None
    threshold: float | None = None  # The answers with at least this confidence reach `wanted`.
    covered: int | None = None  # How many those are.
    more_checks: int | None = None  # Where there is no threshold: about how many would give one.
    wanted: float
    right: int  # Of the checked rows.
    blank: int  # Drawn, and left unmarked or deleted.
    if_blanks_wrong: float | None = None
    rows: int
    unanswered: int
    has_confidence: bool


@dataclass
class ReviewRecord:
    """The review of one cell. An answer goes by its ref, which changes if the answer does."""

    name: Annotated[str, Field(pattern=r"^review[^/\\]*$")]  # How the names of its files start.
    seed: int = 0
    size: int = 60
    wanted: float = 0.9
    arrivals: list[list[str]] = field(default_factory=list)  # The answers that were new at each draw.
    drawn: list[str] = field(default_factory=list)
    doubtful: dict[str, str] = field(default_factory=dict)  # By its name, each such file's hash as written.
    labels: str | None = None  # The hash of that file as written.
    findings: Findings | None = None
    results: str | None = None  # The digest of the rows that the findings speak of.
    format: int = FORMAT


def review_record(folder: RunFolder, cell: Cell) -> ReviewRecord | None:
    path = folder.file(cell, _RECORD)
    if not path.exists():
        return None
    stored = read_json(path, "the record of a review")
    check_format(stored.get("format"), FORMAT, str(path))
    try:
        return TypeAdapter(ReviewRecord).validate_python(stored)
    except ValidationError:
        raise InputError(
            f"{path} is damaged. Delete it, and repeat cotkit review with the same options. Marks are kept."
        ) from None


def review_findings(folder: RunFolder, cell: Cell) -> Findings | None:
    """Return what `cotkit review` last found, unless nothing is marked or the answers have since changed."""
    record = review_record(folder, cell)
    found = record and record.findings
    return (
        found if record and found and found.checked and record.results == folder.rows(cell).digest() else None
    )


def review_labels(path: Path) -> Path | None:
    """Return the labels of the review that `path` stands for: its folder, its sheet or those labels."""
    if RunFolder.is_at(path):
        labels = path / f"{FIRST_SHEET}{_LABELS}"
    elif RunFolder.is_at(path.parent) and path.name.startswith(FIRST_SHEET):
        name = path.name.removesuffix(_LABELS) if path.name.endswith(_LABELS) else path.stem
        labels = path.with_name(name.partition("-doubtful")[0].removesuffix(".csv") + _LABELS)
    else:
        return None
    if not labels.exists():
        raise InputError(
            f"{path} has no checked rows yet. Run cotkit review {labels.parent} once it is marked."
        )
    return labels


@dataclass(frozen=True)
class ReviewFiles:
    folder: RunFolder
    cell: Cell
    record: ReviewRecord

    @property
    def sheet(self) -> Sheet:
        return Sheet(self.folder.path / f"{self.record.name}.csv")

    @property
    def worked_on(self) -> list[Sheet]:
        """The files of doubtful rows that the user has saved."""
        sheets = Sheet.found_in(self.folder.path, rf"{re.escape(self.record.name)}-doubtful(?:-\d+)?")
        return [sheet for sheet in sheets if not self._is_ours(sheet)]

    def write_doubtful(self, lines: Sequence[Line]) -> Path | None:
        """Write the rows below the threshold. Once the user has saved that file, others go to a new one."""
        content = as_csv(lines)
        written = sha256(content).hexdigest()
        for number in count(1):
            ending = f"-{number}" if number > 1 else ""
            sheet = Sheet(self.folder.path / f"{self.record.name}-doubtful{ending}.csv")
            if self._is_ours(sheet):
                break
            if self.record.doubtful.get(sheet.path.name) == written or _holds(sheet.path, content):
                return sheet.path
        self.record.doubtful[sheet.path.name] = written
        return _written(sheet.path, content if lines else b"")

    def write_labels(self, examples: Sequence[Mapping[str, Any]]) -> Path | None:
        """A CSV file would not do: its guard against formulas changes the text that it guards."""
        lines = "".join(json.dumps(example, ensure_ascii=False) + "\n" for example in examples)
        path, content = (
            self.folder.path / f"{self.record.name}{_LABELS}",
            lines.encode(errors="backslashreplace"),
        )
        written = sha256(content).hexdigest()
        if self.record.labels and path.exists() and _hash(path) not in (self.record.labels, written):
            raise InputError(
                f"{path} was edited, and a review writes it anew. Move it out of the folder to keep it, and "
                f"put corrections in {self.sheet.path}."
            )
        self.record.labels = written
        return _written(path, content)

    def save(self) -> None:
        write_json(self.folder.file(self.cell, _RECORD), asdict(self.record))

    def _is_ours(self, sheet: Sheet) -> bool:
        written = self.record.doubtful.get(sheet.path.name)
        return all(_hash(path) == written for path in sheet.copies)


def _hash(path: Path) -> str:
    return sha256(path.read_bytes()).hexdigest()


def _holds(path: Path, content: bytes) -> bool:
    return path.exists() and path.read_bytes() == content


def _written(path: Path, content: bytes) -> Path | None:
    """Write a file, or remove it if it has nothing to hold any longer."""
    if not content:
        path.unlink(missing_ok=True)
        return None
    # A spreadsheet may have the file open, and on Windows it cannot then be replaced.
    if not _holds(path, content):
        with atomic_write(path) as draft:
            draft.write_bytes(content)
    return path
