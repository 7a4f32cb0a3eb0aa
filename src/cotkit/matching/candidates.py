"""Propose each text's nearest texts by their embeddings.

The search is exact. An approximate index would save little: among 100,000 sentences the products cost a
fraction of the embedding, and at any size that cotkit reads they cost less than scoring what they propose.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cotkit.execution.phases import phase
from cotkit.models import embed
from cotkit.models.threads import releasing_openmp_threads

Pair = tuple[int, int]  # Two positions among the distinct texts.
Scores = dict[Pair, float | None]  # None where the scorer could not tell.

_NEIGHBOUR = np.dtype([("text", np.int32), ("cosine", np.float32)])
_TEXTS_A_PART = 1024  # What a kill can lose.
_PRODUCTS_A_BLOCK = 2**25  # 128 MiB, however many texts there are.


class WorkCache:
    """Keeps the scores in memory, and no arrays. A subclass that stores both lets a match resume."""

    def __init__(self) -> None:
        self.scores: Scores = {}

    def keep_scores(self, scores: Scores) -> None:
        self.scores |= scores

    def array(self, name: str) -> NDArray[Any] | None:
        return None

    def keep_array(self, name: str, array: NDArray[Any]) -> None:
        pass


def embed_texts(texts: Sequence[str], embedder: str, work: WorkCache) -> NDArray[np.float32]:
    """Return a unit vector for each text."""
    # Texts of like length share a part, so that little of a batch is padding.
    order = np.argsort([len(text) for text in texts], kind="stable")

    def compute(part: slice) -> NDArray[np.float32]:
        return embed([texts[at] for at in order[part]], embedder)

    return _in_parts("vectors", "embedding texts", len(texts), compute, work)[np.argsort(order)]


def nearest(
    queries: NDArray[np.float32], corpus: NDArray[np.float32], count: int, work: WorkCache
) -> NDArray[Any]:
    """Return for each query the `text` and `cosine` of its `count` nearest in the corpus, nearest first.

    >>> corpus = np.float32([[1, 0], [0, -1], [0, 1]])
    >>> nearest(np.float32([[0.6, 0.8]]), corpus, 2, WorkCache())["text"].tolist()
    [[2, 0]]
    """
    count = min(count, len(corpus))

    def compute(part: slice) -> NDArray[Any]:
        return _search(queries[part], corpus, count)

    return _in_parts(f"nearest{count}", "finding candidates", len(queries), compute, work)


@releasing_openmp_threads()
def _search(queries: NDArray[np.float32], corpus: NDArray[np.float32], count: int) -> NDArray[Any]:
    import torch

    found = np.empty((len(queries), count), _NEIGHBOUR)
    step = max(1, _PRODUCTS_A_BLOCK // len(corpus))
    for start in range(0, len(queries), step):
        block = slice(start, start + step)
        # NumPy's product with torch's selection is quicker than sentence-transformers' `semantic_search`.
        cosines, texts = torch.from_numpy(queries[block] @ corpus.T).topk(count)
        found["text"][block], found["cosine"][block] = texts.numpy(), cosines.numpy()
    return found


def _in_parts(
    name: str, title: str, total: int, compute: Callable[[slice], NDArray[Any]], work: WorkCache
) -> NDArray[Any]:
    """Return an array of `total` rows, and compute only the parts of it that `work` lacks."""
    bounds = [(start, min(start + _TEXTS_A_PART, total)) for start in range(0, total, _TEXTS_A_PART)]
    slices = {f"{name}-{start}-{stop}": slice(start, stop) for start, stop in bounds}
    parts = {key: part for key in slices if (part := work.array(key)) is not None}
    with phase(title, total - sum(map(len, parts.values()))) as advance:
        for key in [key for key in slices if key not in parts]:
            parts[key] = compute(slices[key])
            work.keep_array(key, parts[key])
            advance(len(parts[key]))
    return np.concatenate([parts[key] for key in slices])
