"""Find a table's own clusters, each of which starts at a label's name. No row needs a label.

Where labels are topics, these are often more right than a small language model. They split a label that has
most of the rows, and mean little where labels are moods or verdicts, so `selectors.weighing` checks them.
"""

import numpy as np
from numpy.typing import NDArray

from cotkit.programs.cascade import probabilities
from cotkit.programs.probe import Matrix

Linear = tuple[Matrix, Matrix]  # Weights and bias: the logits are `vectors @ weights.T + bias`.

_MOST_NEIGHBOURS = 10
_ROWS_A_NEIGHBOUR = 8  # Of a label's rows. With more, a small cluster would melt into the next.
_SHARPNESS = 20  # Log-odds for a whole unit of cosine.
_ANCHOR = 0.7  # How much of its name a centre keeps.
_ROUNDS = 5
_REFITS = 2
_SHRINKAGE = 3  # Of the covariance, towards a sphere.
_LEAST = 1e-6


class Clusters:
    """A table's rows with their neighbours, so that clusters can grow from one set of seeds after another.

    scikit-learn's k-means and discriminant analysis take neither soft labels nor anchored centres.
    """

    def __init__(self, vectors: Matrix, labels: int) -> None:
        self.mean = vectors.mean(axis=0)
        self._rows = vectors - self.mean
        self._near = _neighbours(unit(self._rows), labels)
        self._smoothed = unit(unit(self._rows)[self._near].sum(axis=1))

    def centres(self, seeds: Matrix) -> Matrix:
        """Return the centres of soft k-means. They and the `seeds` are unit vectors from the rows' mean."""
        centres = seeds
        for _ in range(_ROUNDS):
            centres = unit(unit(self.shares(centres).T @ self._smoothed) + _ANCHOR * seeds)
        return centres

    def shares(self, centres: Matrix) -> Matrix:
        """Return how far each row belongs to each centre."""
        return probabilities(_SHARPNESS * (self._smoothed @ centres.T))

    def discriminant(self, centres: Matrix) -> Linear:
        shares = self.shares(centres)
        for _ in range(_REFITS):
            weights, bias = _discriminant(self._rows, shares)
            shares = probabilities((self._rows @ weights.T + bias)[self._near].mean(axis=1))
        return weights, bias - weights @ self.mean


def seeded_clusters(vectors: Matrix, name_vectors: Matrix) -> Linear:
    """Return a linear classifier of the clusters: soft k-means, and then a discriminant analysis of that."""
    clusters = Clusters(vectors, len(name_vectors))
    return clusters.discriminant(clusters.centres(unit(name_vectors - clusters.mean)))


def nearest_names(vectors: Matrix, name_vectors: Matrix) -> Linear:
    """Return a linear classifier by the cosine to each name, less what that name has with every row."""
    mean = vectors.mean(axis=0)
    weights = _SHARPNESS * unit(name_vectors - mean)
    return weights, -weights @ mean


def _neighbours(rows: Matrix, labels: int) -> NDArray[np.intp]:
    """Return the positions of each row itself and of those nearest to it."""
    from sklearn.neighbors import NearestNeighbors

    count = min(len(rows) // (labels * _ROWS_A_NEIGHBOUR), _MOST_NEIGHBOURS) + 1
    return NearestNeighbors(n_neighbors=count).fit(rows).kneighbors(rows, return_distance=False)


def _discriminant(rows: Matrix, shares: Matrix) -> Linear:
    sizes = shares.sum(axis=0) + _LEAST
    means = shares.T @ rows / sizes[:, None]
    within = (rows.T @ rows - (means.T * sizes) @ means) / len(rows)
    sphere = (_SHRINKAGE * rows.var(axis=0).mean() + _LEAST) * np.eye(len(within))
    weights = np.linalg.solve(within + sphere, means.T).T
    return weights, -0.5 * (weights * means).sum(axis=1)


def unit(vectors: Matrix) -> Matrix:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(_LEAST)
