"""The built-in tasks of catalog.toml: what each is, whose it is, and where its files come from."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from cotkit.answers import Kind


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
    that has several.
    """

    kind: Kind | Literal["label", "similarity", "fields"]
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


def _task_info(entry: dict[str, Any]) -> TaskInfo:
    source, hashes = entry.pop("source", ""), entry.pop("sha256", {})
    splits = {
        name: Split(tuple(Download(f"{source}/{file}", hashes[file]) for file in split.pop("files")), **split)
        for name, split in entry.pop("splits", {}).items()
    }
    facts: dict[str, Any] = {
        key: tuple(each) if isinstance(each, list) else each for key, each in entry.items()
    }
    return TaskInfo(splits=splits, **facts)


TASKS: Mapping[str, TaskInfo] = {
    name: _task_info(entry)
    for name, entry in tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")).items()
}
