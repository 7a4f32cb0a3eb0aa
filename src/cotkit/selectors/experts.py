"""Linear classifiers of a table's rows, called experts, and the logistic regression that mixes them.

`Clusters` needs no labels, and `Features` fits experts to the rows that have some. `selectors.cascade` mixes
them by the language model's answers, and `selectors.stacking` by the user's marks.
"""

from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cotkit.programs.cascade import probabilities
from cotkit.programs.probe import Matrix, Probe, text_terms

Positions = NDArray[np.intp]
Linear = tuple[Matrix, Matrix]  # Weights and bias: the logits are `vectors @ weights.T + bias`.
Expert = Matrix  # A column for each label. A row for each dimension, then each term, then the bias.

_MOST_NEIGHBOURS = 10
_ROWS_A_NEIGHBOUR = 8  # Of a label's rows. With more, a small cluster would melt into the next.
_SHARPNESS = 20  # Log-odds for a whole unit of cosine.
_ANCHOR = 0.7  # How much of its name a centre keeps.
_ROUNDS = 5
_REFITS = 2
_SHRINKAGE = 3  # Of the covariance, towards a sphere.
_LEAST = 1e-6

_MOST_TERMS, _MOST_TERM_WEIGHTS = 4000, 400_000  # So that a saved program has a few megabytes at most.
_TERMS_WEIGHT = 1.2  # In a ridge regression, beside the embedding's.
_ROWS_A_SOLVE = 1200
_LEAST_SCALE = 0.1


def unit(vectors: Matrix) -> Matrix:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(_LEAST)


class Clusters:
    """A table's own clusters, each of which grows from a seed, such as the name of a label.

    Where labels are topics, these are often more right than a small language model. But they split a label
    that has most of the rows, and mean little where labels are moods or verdicts.

    Seeds and centres are unit vectors from the rows' `mean`. scikit-learn's k-means and discriminant analysis
    take neither soft labels nor anchored centres.
    """

    def __init__(self, vectors: Matrix, labels: int) -> None:
        from sklearn.neighbors import NearestNeighbors

        self.mean = vectors.mean(axis=0)
        self._rows = vectors - self.mean
        rows = unit(self._rows)
        count = min(len(rows) // (labels * _ROWS_A_NEIGHBOUR), _MOST_NEIGHBOURS) + 1  # With the row itself.
        self._near = NearestNeighbors(n_neighbors=count).fit(rows).kneighbors(rows, return_distance=False)
        self._smoothed = unit(rows[self._near].sum(axis=1))

    def centres(self, seeds: Matrix) -> Matrix:
        """Return the centres of soft k-means."""
        centres = seeds
        for _ in range(_ROUNDS):
            centres = unit(unit(self.shares(centres).T @ self._smoothed) + _ANCHOR * seeds)
        return centres

    def shares(self, centres: Matrix) -> Matrix:
        """Return how far each row belongs to each centre."""
        return probabilities(_SHARPNESS * (self._smoothed @ centres.T))

    def classifier(self, seeds: Matrix) -> Linear:
        """Return a linear discriminant analysis of the clusters that grow from these seeds."""
        shares = self.shares(self.centres(seeds))
        for _ in range(_REFITS):
            weights, bias = _discriminant(self._rows, shares)
            shares = probabilities((self._rows @ weights.T + bias)[self._near].mean(axis=1))
        return weights, bias - weights @ self.mean

    def nearest_seed(self, seeds: Matrix) -> Linear:
        """Return a classifier by the cosine to each seed, less what that seed has with every row."""
        weights = _SHARPNESS * seeds
        return weights, -weights @ self.mean


def _discriminant(rows: Matrix, shares: Matrix) -> Linear:
    sizes = shares.sum(axis=0) + _LEAST
    means = shares.T @ rows / sizes[:, None]
    within = (rows.T @ rows - (means.T * sizes) @ means) / len(rows)
    sphere = (_SHRINKAGE * rows.var(axis=0).mean() + _LEAST) * np.eye(len(within))
    weights = np.linalg.solve(within + sphere, means.T).T
    return weights, -0.5 * (weights * means).sum(axis=1)


class Features:
    """A table's rows as a `Probe` sees them: an embedding, centred on the `sample`, and its common terms."""

    def __init__(self, texts: Sequence[str], vectors: Matrix, sample: Positions, labels: int) -> None:
        self._labels = labels
        self._mean = vectors[sample].mean(axis=0)
        # Some embedders put all texts close together, and one prior is to hold for all of them.
        self._scale = max(float(np.sqrt(vectors[sample].var(axis=0).sum())), _LEAST_SCALE)
        self.vectors = ((vectors - self._mean) / self._scale).astype(np.float32)

        counts = Counter(term for at in sample for term in text_terms(texts[at]))
        commonest = counts.most_common(min(_MOST_TERMS, _MOST_TERM_WEIGHTS // labels))
        self._vocabulary = [term for term, rows in commonest if rows > 1]
        self._rarity = np.log([len(sample) / counts[term] for term in self._vocabulary], dtype=np.float32)
        self._terms = _term_matrix(texts, self._vocabulary)

    def scores(self, rows: Positions, expert: Expert) -> Matrix:
        size = self.vectors.shape[1]
        return np.asarray(
            self.vectors[rows] @ expert[:size] + self._terms[rows] @ expert[size:-1] + expert[-1]
        )

    def expert(self, *, vectors: Any = 0, terms: Any = 0, bias: Any = 0) -> Expert:
        size = self.vectors.shape[1]
        expert = np.empty((size + len(self._vocabulary) + 1, self._labels), np.float32)
        expert[:size], expert[size:-1], expert[-1] = vectors, terms, bias
        return expert

    def expert_of(self, weights: Matrix, bias: Matrix, terms: Mapping[str, Matrix] | None = None) -> Expert:
        """Return the expert that scores as a probe with these weights does."""
        absent = np.zeros(self._labels)
        known = np.reshape([(terms or {}).get(term, absent) for term in self._vocabulary], (-1, self._labels))
        return self.expert(vectors=weights.T * self._scale, terms=known, bias=bias + weights @ self._mean)

    def as_probe(self, expert: Expert, *, like: Probe) -> Probe:
        size = self.vectors.shape[1]
        weights = expert[:size].T / self._scale
        terms = dict(zip(self._vocabulary, expert[size:-1], strict=True))
        return replace(like, weights=weights, bias=expert[-1] - weights @ self._mean, terms=terms)

    def ridge(self, rows: Positions, targets: Matrix, penalty: float) -> Expert:
        """Return a ridge regression on how these rows' targets differ from their mean.

        A solve takes the cube of its rows, so many rows are split, and their regressions averaged.
        scikit-learn's would copy the embeddings into a sparse matrix, and then fit one label at a time.
        """
        parts = len(rows) // (_ROWS_A_SOLVE + 1) + 1
        dual = (targets - targets.sum(axis=0) / max(len(rows), 1)).astype(np.float32)
        for part in (slice(first, None, parts) for first in range(parts)):
            vectors, terms = self.vectors[rows[part]], self._terms[rows[part]]
            kernel = vectors @ vectors.T + _TERMS_WEIGHT * (terms @ terms.T).toarray()
            kernel[np.diag_indices_from(kernel)] += penalty
            dual[part] = np.linalg.solve(kernel, dual[part]) / parts
        return self.expert(
            vectors=self.vectors[rows].T @ dual, terms=_TERMS_WEIGHT * self._terms[rows].T @ dual
        )

    def telling_terms(self, rows: Positions, shares: Matrix) -> Expert:
        """Return a nearest-centroid classifier by TF-IDF, from the share that each label has in each row."""
        terms = self._terms[rows]
        centroids = (terms.T @ shares / shares.sum(axis=0).clip(1)).T - terms.mean(axis=0)
        length = np.sqrt((terms.power(2) @ self._rarity**2).mean()) or 1
        return self.expert(terms=(unit(centroids * self._rarity) * self._rarity / length).T)


def _term_matrix(texts: Sequence[str], vocabulary: Sequence[str]) -> Any:
    from scipy.sparse import csr_array

    column = {term: at for at, term in enumerate(vocabulary)}
    values, columns, ends = array("f"), array("i"), [0]
    for terms in map(text_terms, texts):
        known = [column[term] for term in terms if term in column]
        values.extend([max(len(terms), 1) ** -0.5] * len(known))
        columns.extend(known)
        ends.append(len(columns))
    return csr_array((values, columns, ends), shape=(len(texts), len(vocabulary)))


class Prior(NamedTuple):
    """What an expert's weight is believed to be before any row is seen. With no spread, it stays so."""

    mean: float
    spread: float


def fit_mix(
    scores: Matrix,
    targets: Matrix,
    priors: Sequence[Prior],
    *,
    covariates: Matrix | None = None,
    multiple: bool,
) -> tuple[Matrix, Matrix]:
    """Return the likeliest `weights`, none negative, and `offsets`, given rows with these `targets`.

    The logits are `tensordot(weights, scores, 1) + covariates @ offsets`, where `scores` is experts by rows
    by labels. An offset's prior is the standard normal, so a covariate's scale says how far it may count.

    This is a logistic regression that is held near a prior. scikit-learn's gives each label its own weight
    for a feature, where an expert needs one for all labels.
    """
    from scipy.optimize import Bounds, minimize

    mean, spread = np.array(priors, dtype=float).T
    experts, labels = len(priors), targets.shape[1]
    # With more covariates than rows, the same optimum has far fewer unknowns in the rows' own span.
    span, triangle = np.linalg.qr((targets[:, :0] if covariates is None else covariates).T)

    def unpacked(point: Matrix) -> tuple[Matrix, Matrix]:
        return mean + spread * point[:experts], point[experts:].reshape(-1, labels)

    def loss(point: Matrix) -> tuple[float, Matrix]:
        weights, offsets = unpacked(point)
        logits = np.tensordot(weights, scores, 1) + triangle.T @ offsets
        totals = np.logaddexp(0, logits) if multiple else np.logaddexp.reduce(logits, axis=1)
        errors = probabilities(logits, multiple) - targets
        slope = np.r_[spread * np.tensordot(scores, errors, 2), (triangle @ errors).ravel()]
        return totals.sum() - (targets * logits).sum() + point @ point / 2, slope + point

    lowest = np.r_[-mean / spread.clip(1e-9), np.full(len(triangle) * labels, -np.inf)]
    found = minimize(
        loss, np.zeros_like(lowest), jac=True, method="L-BFGS-B", bounds=Bounds(lowest), tol=1e-6
    )
    weights, offsets = unpacked(found.x)
    return weights.clip(0), span @ offsets
