"""Where cotkit's own files go, and how they are read and written so that a crash never leaves half of one."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from cotkit.errors import InputError

MAX_STORED_BYTES = 2**30
_LIMIT = f"{MAX_STORED_BYTES // 2**30} GiB"


def cache_dir() -> Path:
    """Return `$COTKIT_CACHE_DIR`, or else the user's cache folder for cotkit."""
    return Path(os.environ.get("COTKIT_CACHE_DIR") or user_cache_path("cotkit")).expanduser()


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a path to write, which takes the place of `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{path.name}")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_write(path) as draft:
        draft.write_bytes(content)


def write_json(path: Path, value: Any) -> None:
    text = json.dumps(value, indent=2, default=str) + "\n"
    if len(text) > MAX_STORED_BYTES:  # It is all ASCII, so a character is a byte.
        raise InputError(f"{path} would be too large to open again, at over {_LIMIT}. Save it in parts.")
    write_bytes(path, text.encode())


def read_json(path: Path, what: str) -> dict[str, Any]:
    """Return the object in a JSON file. `what` names the file's purpose in errors."""
    try:
        if path.stat().st_size > MAX_STORED_BYTES:
            raise ValueError(f"it is larger than {_LIMIT}")
        value = json.loads(path.read_bytes())
        if not isinstance(value, dict):
            raise ValueError("it holds no JSON object")
    except (OSError, ValueError, RecursionError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(
            f"Cannot read {path} as {what}: {cause}. Check the path, or make it again."
        ) from error
    return value


def check_format(found: Any, current: int, what: str) -> None:
    """Refuse a format that is newer than `current`, or is none. The caller opens the older ones."""
    if type(found) is not int or found < 1:
        raise InputError(
            f"{what} has format {found!r}, which no cotkit writes. Restore it, or make it again."
        )
    if found > current:
        raise InputError(f"{what} has format {found}, and this cotkit reads up to {current}. Upgrade cotkit.")


def digest(value: Any, default: Callable[[Any], Any] = str) -> str:
    """Return a hash of JSON data that does not depend on the order of its keys."""
    return sha256(json.dumps(value, sort_keys=True, default=default).encode()).hexdigest()
