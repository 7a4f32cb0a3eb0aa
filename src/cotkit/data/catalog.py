"""The built-in tasks of catalog.toml: what each is, whose it is, and how its files are fetched."""

import logging
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from cotkit.answers import Kind
from cotkit.errors import InputError
from cotkit.files import cache_dir

_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Download:
    """One published file, pinned by commit and by content."""

    url: str
    sha256: str

    @property
    def filename(self) -> str:
        return self.url.rpartition("/")[2]


@dataclass(frozen=True)
class Split:
    """The rows of a published file, or of parallel ones, and the split that gives their pool.

    With no `pool`, it is drawn from the rows that are not scored. The questions that the task `without`
    has too are left out.
    """

    files: tuple[Download, ...]
    pool: str | None = None
    half: Literal["even", "odd"] | None = None
    without: str | None = None


@dataclass(frozen=True)
class TaskInfo:
    """What is known of a built-in task without loading it.

    `rows` counts the test split. A task with no splits ships in the package. Its files lie in a folder
    of its own name, unless `folder` names another. `outputs` describes each optional text of a task
    that has several, and the file `labels` those of a task whose answer is a list.
    """

    kind: Kind | Literal["label", "list", "similarity", "fields"]
    rows: int
    description: str
    credit: str
    licence: str
    splits: Mapping[str, Split] = field(default_factory=dict)
    keywords: tuple[str, ...] = ()
    scale: tuple[float, float] | None = None
    instruction: str | None = None
    folder: str | None = None
    outputs: Mapping[str, str] = field(default_factory=dict)
    labels: Download | None = None


def _task_info(entry: dict[str, Any]) -> TaskInfo:
    source, hashes = entry.pop("source", ""), entry.pop("sha256", {})
    downloads = {file: Download(f"{source}/{file}", sha256) for file, sha256 in hashes.items()}
    labels = downloads.get(entry.pop("labels", None))
    splits = {
        name: Split(tuple(downloads[file] for file in split.pop("files")), **split)
        for name, split in entry.pop("splits", {}).items()
    }
    facts: dict[str, Any] = {
        key: tuple(each) if isinstance(each, list) else each for key, each in entry.items()
    }
    return TaskInfo(splits=splits, labels=labels, **facts)


TASKS: Mapping[str, TaskInfo] = {
    name: _task_info(entry)
    for name, entry in tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")).items()
}


def benchmark_file(folder: str, download: Download, data_dir: Path | None) -> Path:
    """Return the path of a file whose sha256 is the pinned one. With `data_dir`, nothing is fetched."""
    place = Path(folder, download.filename)
    if data_dir is None:
        return _fetch(download, place)
    return _verify(download, data_dir / place)


def _fetch(download: Download, place: Path) -> Path:
    import pooch

    path = cache_dir() / "benchmarks" / place
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        pooch.retrieve(
            download.url,
            known_hash=f"sha256:{download.sha256}",
            fname=path.name,
            path=path.parent,
            downloader=pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS),
        )
    except ValueError as error:
        raise _failed(download, path, place, "what arrived does not have the expected sha256") from error
    except OSError as error:  # The errors of `requests` are OSErrors too.
        response = getattr(error, "response", None)
        cause = "the connection failed" if response is None else f"HTTP {response.status_code}"
        raise _failed(download, path, place, error.strerror or cause) from error
    return path


def _failed(download: Download, path: Path, place: Path, cause: str) -> InputError:
    return InputError(
        f"Cannot download {download.url} ({cause}). Fetch it some other way and save it as {path}, "
        f"or as DIR/{place.as_posix()} and pass --data-dir DIR."
    )


def _verify(download: Download, path: Path) -> Path:
    import pooch

    try:
        sha256 = pooch.file_hash(path)
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Save {download.url} there, "
            "or leave out --data-dir to download it."
        ) from error
    if sha256 != download.sha256:
        raise InputError(
            f"{path} is not the published file: its sha256 should be {download.sha256}. Replace it with "
            f"{download.url}, or pass your own data by its path instead of a task's name."
        )
    return path
