"""Find the labels that are nearest to a text, by meaning and by spelling."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cotkit.models import embed

# Without it, every row in flight would index the labels for itself.
_lock = threading.Lock()


def label_vectors(entries: Sequence[str], embedder: str) -> NDArray[np.float32]:
    """Return a unit vector for each label, with its description if it has one."""
    with _lock:
        return _meanings(tuple(entries), embedder)


def cosines(text: str, entries: Sequence[str], embedder: str) -> NDArray[np.float32]:
    return label_vectors(entries, embedder) @ embed([text], embedder)[0]


def nearest(text: str, entries: Sequence[str], count: int, embedder: str) -> list[int]:
    """Return the positions of the `count` nearest entries, the nearest first."""
    with _lock:
        speller, spellings = _spellings(tuple(entries))
    # An embedder hardly tells codes and numbers apart, or words of a language that it has not learnt.
    alike = (spellings @ speller.transform([text]).T).toarray().ravel()
    closeness = cosines(text, entries, embedder) + alike
    return np.argsort(-closeness.round(4), kind="stable")[:count].tolist()


@lru_cache(maxsize=8)
def _meanings(entries: tuple[str, ...], embedder: str) -> NDArray[np.float32]:
    return embed([entry.replace("_", " ") for entry in entries], embedder)


@lru_cache(maxsize=8)
def _spellings(entries: tuple[str, ...]) -> tuple[Any, Any]:
    from sklearn.feature_extraction.text import TfidfVectorizer

    speller = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4))
    return speller, speller.fit_transform(entries)
