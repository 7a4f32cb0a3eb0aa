"""Weigh several experts' logits by a logistic regression that is held near a prior.

scikit-learn's gives each label its own weight for a feature, where an expert needs one for all labels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cotkit.programs.cascade import probabilities
from cotkit.programs.probe import Matrix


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
