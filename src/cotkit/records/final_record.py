"""What a run folder knows of its final table. It has its own lock, so marks need not wait for a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from filelock import FileLock

from cotkit.files import check_format, read_json, write_json
from cotkit.records.folder import RunFolder
from cotkit.records.manifest import Written, validated

FORMAT = 1
TABLES = "tables"


@dataclass
class FinalRecord:
    cell: str | None = None  # The name of the one that it follows: the last of the latest run.
    files: dict[str, Written] = field(default_factory=dict)
    format: int = FORMAT


def read_final_record(folder: RunFolder) -> FinalRecord:
    path = _path(folder)
    if not path.exists():
        return FinalRecord()
    stored = read_json(path, "the record of a final table")
    check_format(stored.get("format"), FORMAT, str(path))
    return validated(FinalRecord, stored, path)


def save_final_record(folder: RunFolder, record: FinalRecord) -> None:
    write_json(_path(folder), asdict(record))


@contextmanager
def locked_final_record(folder: RunFolder) -> Iterator[FinalRecord]:
    with FileLock(folder.path / ".answers.lock"):
        yield read_final_record(folder)


def _path(folder: RunFolder) -> Path:
    return folder.path / TABLES / "final.json"
