"""Find the labels that are nearest to a text, by meaning and by spelling."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from cotkit.models import embed

# Without it, every row in flight would index the labels for itself.
_lock = threading.Lock()


def nearest(text: str, entries: Sequence[str], count: int, embedder: str) -> list[int]:
    """Return the positions of the `count` nearest entries, the nearest first."""
    with _lock:
        meanings, speller, spellings = _index(tuple(entries), embedder)
    # An embedder hardly tells codes and numbers apart, or words of a language that it has not learnt.
    alike = (spellings @ speller.transform([text]).T).toarray().ravel()
    closeness = meanings @ embed([text], embedder)[0] + alike
    return np.argsort(-closeness.round(4), kind="stable")[:count].tolist()


@lru_cache(maxsize=8)
def _index(entries: tuple[str, ...], embedder: str) -> tuple[Any, Any, Any]:
    from sklearn.feature_extraction.text import TfidfVectorizer

    speller = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4))
    spellings = speller.fit_transform(entries)
    return embed([entry.replace("_", " ") for entry in entries], embedder), speller, spellings
