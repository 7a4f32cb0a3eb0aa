"""A model's files, in a folder or the Hub's cache: where they lie, and which weights they hold."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from cotkit.files import digest

_SNAPSHOT = re.compile(r"(?:^|[/\\])models--([^/\\]+)[/\\]snapshots[/\\](\w+)[/\\]?$")


def hub_snapshot(path: str) -> tuple[str, str | None]:
    """Return the Hub id and revision of a folder in the Hub's cache. Any other name stands for itself.

    >>> hub_snapshot("/data/hub/models--org--name/snapshots/12fd25f")
    ('org/name', '12fd25f')
    """
    found = _SNAPSHOT.search(path)
    return (found[1].replace("--", "/"), found[2]) if found else (path, None)


def cached_folder(hub_id: str) -> Path | None:
    """Return the folder from which a cached Hub model is loaded. Its name is the revision."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # It is no Hub id.
        for file in ("config.json", "modules.json"):
            if isinstance(path := try_to_load_from_cache(hub_id, file), str):
                return Path(path).parent
    return None


def folder_identity(folder: Path, patterns: Iterable[str]) -> str:
    """Name a folder's model by a short hash of the names and contents of the files that match."""
    contents = {}
    for file in {file for pattern in patterns for file in folder.glob(pattern)}:
        status = file.stat()
        version = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        contents[file.relative_to(folder).as_posix()] = _hash_of(file.resolve(), version)
    return f"files {digest(contents)[:12]}"


@cache
def _hash_of(file: Path, _version: tuple[int, ...]) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


@contextmanager
def quiet_loading() -> Iterator[None]:
    """Keep transformers from narrating a load, without changing its settings for the process."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
