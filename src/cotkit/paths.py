"""Where cotkit keeps what it can fetch or compute again."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_dir() -> Path:
    """Return `$COTKIT_CACHE_DIR`, or else the user's cache folder for cotkit."""
    return Path(os.environ.get("COTKIT_CACHE_DIR") or user_cache_path("cotkit")).expanduser()
