"""A table's rows as a `Probe` sees them, and the linear classifiers that can be fitted to them."""

from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from cotkit.programs.probe import Matrix, Probe, text_terms
from cotkit.selectors.seeded_clusters import unit

Positions = NDArray[np.intp]
Expert = Matrix  # A column for each label. A row for each dimension, then each term, then the bias.

_MOST_TERMS, _MOST_TERM_WEIGHTS = 4000, 400_000  # So that a saved program has a few megabytes at most.
_TERMS_WEIGHT = 1.2  # In a ridge regression, beside the embedding's.
_ROWS_A_SOLVE = 1200
_LEAST_SCALE = 0.1


def spread_over(rows: Positions, most: int) -> Positions:
    """Return all the rows, or `most` of them at even steps.

    >>> spread_over(np.arange(10), 4).tolist()
    [0, 3, 6, 9]
    """
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).astype(int)]


class Features:
    """Each row's embedding, from the mean of the `sample`, and those of its terms that are common there."""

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
    column = {term: at for at, term in enumerate(vocabulary)}
    values, columns, ends = array("f"), array("i"), [0]
    for terms in map(text_terms, texts):
        known = [column[term] for term in terms if term in column]
        values.extend([max(len(terms), 1) ** -0.5] * len(known))
        columns.extend(known)
        ends.append(len(columns))
    return csr_array((values, columns, ends), shape=(len(texts), len(vocabulary)))
