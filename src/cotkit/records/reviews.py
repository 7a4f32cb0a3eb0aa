"""What a review keeps in a run folder: which rows were drawn, and what the marks showed."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from cotkit.errors import InputError
from cotkit.files import check_format, digest, read_json, write_json
from cotkit.records.folder import RunFolder
from cotkit.records.manifest import Cell
from cotkit.records.rows import Row, row_inputs, row_key

FORMAT = 3
FIRST_SHEET = "review"
IMPROVE_SHEET = "improve"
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
    blank: int  # Drawn, and no check yet.
    fresh_checks: int = 0  # The rows still to mark, of those that came after the first draw.
    if_blanks_wrong: float | None = None
    rows: int  # Those of the run, less any that taught it.
    unanswered: int
    has_confidence: bool


@dataclass
class ReviewRecord:
    """The review of one cell. Its rows go by their `row_names`."""

    name: Annotated[str, Field(pattern=r"^review[^/\\]*$")]  # How the names of its files start.
    seed: int = 0
    size: int = 60
    wanted: float = 0.9
    arrivals: list[list[str]] = field(default_factory=list)  # The rows that were new at each draw.
    drawn: list[str] = field(default_factory=list)
    listed: list[str] = field(default_factory=list)  # The `answer_hash` of each line put into its sheet.
    handed_out: bool = False  # Whether its rows were also given to Python or the terminal.
    chosen: list[str] = field(default_factory=list)  # The keys of the rows given to Python, to improve by.
    written: dict[str, str] = field(default_factory=dict)  # By its name, each sheet's hash as written.
    labels: str | None = None  # The hash of that file as written.
    findings: Findings | None = None
    results: str | None = None  # The digest of the rows that the findings speak of.
    format: int = FORMAT


def row_names(keys: Iterable[str]) -> list[str]:
    """Name rows by their keys, and by their turn among their copies. Sorting a file changes no name.

    >>> row_names("aba")
    ['a', 'b', 'a-2']
    """
    seen: Counter[str] = Counter()
    names = []
    for key in keys:
        seen[key] += 1
        names.append(key if seen[key] == 1 else f"{key}-{seen[key]}")
    return names


def key_in(row_name: str) -> str:
    return row_name.partition("-")[0]


def answer_hash(row: Row, *rivals: object) -> str:
    """Name a row's inputs and its answer, beside any that it is compared with."""
    return digest([row_inputs(row), row["answer"], *rivals])[:8]


def ref_of(row: Row, *rivals: object) -> str:
    """Name a line of a sheet by its row, from 1, and its content. No spreadsheet takes that for a number."""
    return f"r{row['id'] + 1}-{answer_hash(row, *rivals)}"


def hash_in(ref: str) -> str:
    return ref.partition("-")[2]


def review_record(folder: RunFolder, cell: Cell) -> ReviewRecord | None:
    record = _stored_record(folder, cell)
    if record and record.format == 1:
        record = _from_format_1(record, chain(folder.removed_rows(cell), folder.rows(cell)))
    return record and replace(record, format=FORMAT)


def _from_format_1(record: ReviewRecord, rows: Iterable[Row]) -> ReviewRecord:
    """Format 1 named rows by their refs. The rows may since have moved, or left the file."""
    keys = {answer_hash(row): row_key(row) for row in rows}
    refs = [ref for ref in chain.from_iterable(record.arrivals) if hash_in(ref) in keys]
    names = dict(zip(refs, row_names(keys[hash_in(ref)] for ref in refs), strict=True))
    drawn, *arrivals = (
        [names[ref] for ref in each if ref in names] for each in (record.drawn, *record.arrivals)
    )
    return replace(record, arrivals=arrivals, drawn=drawn, listed=[*map(hash_in, record.drawn)])


def _stored_record(folder: RunFolder, cell: Cell) -> ReviewRecord | None:
    path = folder.file(cell, _RECORD)
    if not path.exists():
        return None
    stored = read_json(path, "the record of a review")
    check_format(stored.get("format"), FORMAT, str(path))
    if stored["format"] == 1:
        stored["written"] = stored.get("doubtful", {})
    try:
        return TypeAdapter(ReviewRecord).validate_python(stored)
    except ValidationError:
        raise InputError(
            f"{path} is damaged. Delete it, and repeat cotkit review with the same options. Marks are kept."
        ) from None


def save_review_record(folder: RunFolder, cell: Cell, record: ReviewRecord) -> None:
    write_json(
        folder.file(cell, _RECORD), vars(record) | {"findings": record.findings and vars(record.findings)}
    )


def review_findings(folder: RunFolder, cell: Cell) -> Findings | None:
    """Return what `cotkit review` last found, unless nothing is marked or the answers have since changed."""
    record = _stored_record(folder, cell)
    if record and record.findings and record.findings.checked:
        return record.findings if record.results == folder.rows(cell).digest() else None
    return None
