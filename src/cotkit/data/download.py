"""Find a benchmark's file: in the user's folder, in the cache, or by a checked download."""

import logging
from pathlib import Path

from cotkit.data.catalog import Download
from cotkit.errors import InputError
from cotkit.paths import cache_dir

_TIMEOUT_SECONDS = 30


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
