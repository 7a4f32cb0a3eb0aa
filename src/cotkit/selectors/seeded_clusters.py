"""Find a table's own clusters, each of which starts at a label's name. No row needs a label.

Where labels are topics, these are often more right than a small language model. They split a label that has
most of the rows, and mean little where labels are moods or verdicts, so `selectors.weighing` checks them.
"""

import numpy as np

from cotkit.programs.cascade import probabilities
from cotkit.programs.probe import Matrix

Linear = tuple[Matrix, Matrix]  # Weights and bias: the logits are `vectors @ weights.T + bias`.

MOST_ROWS = 10_000  # More add nothing, and finding neighbours takes the square of their number.

_MOST_NEIGHBOURS = 10
_ROWS_A_NEIGHBOUR = 8  # Of a label's rows. With more, a small cluster would melt into the next.
_SHARPNESS = 20  # Log-odds for a whole unit of cosine.
_ANCHOR = 0.7  # How much of its name a centre keeps.
_ROUNDS = 5
_REFITS = 2
_SHRINKAGE = 3  # Of the covariance, towards a sphere.
_LEAST = 1e-6


def seeded_clusters(vectors: Matrix, name_vectors: Matrix) -> Linear:
    """Return a linear classifier of the clusters: soft k-means, and then a discriminant analysis of that.

    scikit-learn's k-means and discriminant analysis take neither soft labels nor anchored centres.
    """
    vectors = vectors[:: len(vectors) // (MOST_ROWS + 1) + 1]
    mean = vectors.mean(axis=0)
    rows, names = vectors - mean, _unit(name_vectors - mean)
    near = _neighbours(_unit(rows), len(names))
    smoothed, centres = _unit(_unit(rows)[near].sum(axis=1)), names
    for _ in range(_ROUNDS):
        shares = probabilities(_SHARPNESS * smoothed @ centres.T)
        centres = _unit(_unit(shares.T @ smoothed) + _ANCHOR * names)
    logits = _SHARPNESS * smoothed @ centres.T
    for _ in range(_REFITS):
        weights, bias = _discriminant(rows, probabilities(logits))
        logits = (rows @ weights.T + bias)[near].mean(axis=1)
    return weights, bias - weights @ mean


def nearest_names(vectors: Matrix, name_vectors: Matrix) -> Linear:
    """Return a linear classifier by the cosine to each name, less what that name has with every row."""
    mean = vectors.mean(axis=0)
    weights = _SHARPNESS * _unit(name_vectors - mean)
    return weights, -weights @ mean


def _neighbours(rows: Matrix, labels: int) -> Matrix:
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


def _unit(vectors: Matrix) -> Matrix:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(_LEAST)
