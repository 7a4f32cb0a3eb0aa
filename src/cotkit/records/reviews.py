"""What a review keeps in a run folder: which answers were drawn, and what the marks showed."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from cotkit.errors import InputError
from cotkit.files import check_format, read_json, write_json
from cotkit.records.folder import RunFolder
from cotkit.records.manifest import Cell

FORMAT = 1
FIRST_SHEET = "review"
LABELS_SUFFIX = "-labels.jsonl"
MOST_MORE_CHECKS = 2000  # `Findings.more_checks` is sought no further.
_RECORD = "review.json"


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


def save_review_record(folder: RunFolder, cell: Cell, record: ReviewRecord) -> None:
    write_json(folder.file(cell, _RECORD), asdict(record))


def review_findings(folder: RunFolder, cell: Cell) -> Findings | None:
    """Return what `cotkit review` last found, unless nothing is marked or the answers have since changed."""
    record = review_record(folder, cell)
    if record and record.findings and record.findings.checked:
        return record.findings if record.results == folder.rows(cell).digest() else None
    return None


def review_labels(path: Path) -> Path | None:
    """Return the labels of the review that `path` stands for: its folder, its sheet or those labels."""
    if RunFolder.is_at(path):
        labels = path / f"{FIRST_SHEET}{LABELS_SUFFIX}"
    elif RunFolder.is_at(path.parent) and path.name.startswith(FIRST_SHEET):
        name = path.name.removesuffix(LABELS_SUFFIX) if path.name.endswith(LABELS_SUFFIX) else path.stem
        labels = path.with_name(name.partition("-doubtful")[0].removesuffix(".csv") + LABELS_SUFFIX)
    else:
        return None
    if not labels.exists():
        raise InputError(
            f"{path} has no checked rows yet. Run cotkit review {labels.parent} once it is marked."
        )
    return labels
