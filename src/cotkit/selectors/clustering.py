"""Cluster the descriptions of traces with k-means over their embeddings."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cotkit.models import embed
from cotkit.models.threads import releasing_openmp_threads

# The parts of a description are embedded apart, and then joined.
Description = tuple[str, ...]
Vectors = NDArray[np.float32]
Join = Callable[[list[Vectors]], Vectors]


@dataclass(frozen=True)
class ClusterPoint:
    """Where one distinct description fell."""

    cluster: int  # 0 is the largest.
    distance: float  # From the cluster's centre.
    count: int
    x: float  # Under PCA.
    y: float


def pattern_text(description: Description) -> str:
    return " ".join(description).strip()


def concatenated(parts: list[Vectors]) -> Vectors:
    return np.hstack(parts)


def averaged(parts: list[Vectors]) -> Vectors:
    return np.mean(parts, axis=0)


@releasing_openmp_threads()
def cluster(
    descriptions: Sequence[Description], k: int, *, join: Join, embedder: str, seed: int
) -> dict[Description, ClusterPoint]:
    """Place each distinct description in one of at most `k` clusters, whatever order they come in.

    Patterns repeat heavily, so each is embedded once and weighs as much as its count.
    """
    if not descriptions:
        return {}
    from sklearn.cluster import KMeans

    counts = Counter(descriptions)
    distinct = sorted(counts)
    weights = np.array([counts[description] for description in distinct])
    vectors = join([_embed_once(texts, embedder) for texts in zip(*distinct, strict=True)])

    # Different texts can have one embedding, as the embedder ignores case and cuts long ones.
    clusters = min(k, len({vector.round(4).tobytes() for vector in vectors}))
    means = KMeans(clusters, n_init=10, random_state=seed).fit(vectors, sample_weight=weights)
    # Rounding makes equal distances tie on every machine, so that the seed breaks the tie.
    distances = np.linalg.norm(vectors - means.cluster_centers_[means.labels_], axis=1).round(4)
    rank_by_size = np.argsort(np.argsort(-np.bincount(means.labels_, weights), kind="stable"))
    places = zip(rank_by_size[means.labels_].tolist(), distances.tolist(), weights.tolist(), strict=True)
    plane = _pca(vectors).tolist() if clusters > 1 else [[0.0, 0.0]] * len(distinct)
    return {
        each: ClusterPoint(*place, *point) for each, place, point in zip(distinct, places, plane, strict=True)
    }


def _embed_once(texts: Sequence[str], embedder: str) -> Vectors:
    rows = {text: row for row, text in enumerate(dict.fromkeys(texts))}
    # The papers' methods let the embedder cut a long text.
    return embed(list(rows), embedder, truncate=True)[[rows[text] for text in texts]]


def _pca(vectors: Vectors) -> Vectors:
    from sklearn.decomposition import PCA

    return PCA(2, random_state=0).fit_transform(vectors)
