"""Turn texts into unit vectors with sentence-transformers."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cotkit.errors import InputError
from cotkit.models.quiet import quiet_loading

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"

# Tokenizers are not safe to share between threads.
_lock = threading.Lock()


def embed(texts: Sequence[str], embedder: str = DEFAULT_EMBEDDER) -> NDArray[np.float32]:
    """Return one row for each text. `embedder` is a Hub id or a folder, loaded on first use."""
    with _lock:
        return _load(embedder).encode(list(texts), normalize_embeddings=True, show_progress_bar=False)


@cache
def _load(embedder: str) -> Any:
    from sentence_transformers import SentenceTransformer

    # The cache comes first, so that an embedder once fetched never waits on the network.
    with quiet_loading(), suppress(OSError, ValueError):
        return SentenceTransformer(embedder, local_files_only=True)
    try:
        return SentenceTransformer(embedder)
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot load the embedder {embedder!r}: {cause} Give a sentence-transformers Hub id or folder."
        ) from error
