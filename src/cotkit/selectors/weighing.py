"""Work out, with no gold, how far to trust the embeddings and how far the language model.

A classifier that is fitted to the model's answers learns its mistakes too. So where the table's own clusters
look sound and the model is unsure of itself, the clusters answer as they are, and both opinions count.
Otherwise the model has the last word, and a classifier that copies it only saves requests.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from cotkit.models.threads import releasing_openmp_threads
from cotkit.programs.cascade import Blend, Chances, model_matrix, probabilities
from cotkit.programs.label_sets import LabelSet, label_key, label_vectors
from cotkit.programs.probe import Matrix, Probe
from cotkit.selectors.mixing import Prior, fit_mix
from cotkit.selectors.seeded_clusters import Linear, nearest_names, seeded_clusters

_FEWEST_ROWS = 40  # A smaller sample tells too little to take a row from the model.
_STRUCTURE = (0.2, 0.15)  # The weights of the clusters' logits and of the names'.
_LEAST_KAPPA = 0.5  # Of the clusters with the model, on its surer half.
_COMMON, _LEAST_RECALL = 0.3, 0.85  # A label with this share of that half must keep this much of it.
_SURE = 0.88
_MOST_SURE = 0.08  # The share of the sample that counts as few rows.
_TRUST = 0.4  # In the model, beside sound clusters.
_SHARPNESS = (0.5, 4.0)
_GOOD_COPY = 0.78  # The share of the model's answers that it gives.
_COPY_TRUST = 0.25
_CHANGES_FORGONE = 0.01  # The share of all rows. Some are the model's mistakes, so less is lost.
# Below these confidences the model is always asked, as the sample may have had few such rows.
_CLUSTERS_IN_DOUBT, _COPY_IN_DOUBT = 0.85, 0.98
_FOLDS = 5
_RIDGE_SCALE = 10  # Turns the fitted probabilities into logits of about the others' size.
_SPREAD = 2**0.5  # Of the prior of the copy's weights and biases.


@dataclass(frozen=True)
class Answered:
    """The model's answers: to a sample, with its demos, and then to the pool, without."""

    vectors: Matrix  # Of both, in that order.
    sample: Sequence[Chances]
    pool: Sequence[Chances]


@releasing_openmp_threads()
def weigh(label_set: LabelSet, embedder: str, vectors: Matrix, answered: Answered) -> Blend:
    """Return a probe, the weights of the two opinions, and the confidence below which the model is asked."""
    labels, multiple = tuple(map(label_key, label_set.outcomes)), label_set.multiple
    count = len(answered.sample)
    logits = model_matrix(labels, [*answered.sample, *answered.pool], multiple)
    # None has no name. Its cosine to every row is then 0, so it wins where every label is far.
    names = np.vstack([label_vectors(label_set.entries, embedder), vectors.mean(axis=0)])[: len(labels)]
    views = [seeded_clusters(vectors, names), nearest_names(vectors, names)]
    copy, copied = _copy(views, answered.vectors, probabilities(logits, multiple), count, multiple)
    alone = Blend(Probe(labels, embedder, *copy, multiple=multiple), probe_trust=0)
    if count < _FEWEST_ROWS:
        note = (
            f"A sample of {count} rows is too small to check the embeddings by, so the model's answers stand."
        )
        return _rounded(replace(alone, note=note))

    model, copied = logits[:count], copied[:count]
    weights, bias = _mixed(views, _STRUCTURE)
    clustered: Matrix = answered.vectors[:count] @ weights.T + bias
    is_plain = label_set.has_words and not label_set.is_checked
    if is_plain and _are_sound(clustered, model) and _is_unsure(clustered, model):
        factor = _sharpness(clustered, model)
        probe = Probe(labels, embedder, factor * weights, factor * bias)
        blend, own = Blend(probe, _TRUST, 1 / factor, _CLUSTERS_IN_DOUBT), factor * clustered
        verdict = "The model is unsure where they differ, so both opinions count"
    elif _same(copied, model, multiple).mean() >= _GOOD_COPY:
        blend, own = replace(alone, probe_trust=_COPY_TRUST, ask_below=_COPY_IN_DOUBT), copied
        verdict = "The model is trusted more, and is asked wherever they leave doubt"
    else:
        blend, own = alone, copied
        verdict = "That is too few, so the model's answers stand"
    changed_at = blend.confidences(own)[~_same(own, blend.combined(own, model), multiple)]
    agreed = _same(own, model, multiple).mean()
    note = f"The embeddings gave the model's answer for {agreed:.0%} of a sample of {count} rows. {verdict}."
    ask_below = _threshold(changed_at, int(_CHANGES_FORGONE * count), blend.ask_below)
    return _rounded(replace(blend, ask_below=ask_below, changed_at=changed_at.round(4).tolist(), note=note))


def _are_sound(clustered: Matrix, model: Matrix) -> bool:
    """Say whether the clusters agree with the model's surer answers, and split none of its common labels."""
    from sklearn.metrics import cohen_kappa_score

    surer = _surer_half(model)
    said, found = model[surer].argmax(axis=1), clustered[surer].argmax(axis=1)
    counts = np.bincount(said)
    recalls = [
        np.mean(found[said == label] == label) for label in np.flatnonzero(counts >= _COMMON * len(said))
    ]
    if counts.max() == len(said) or min(recalls, default=1) < _LEAST_RECALL:
        return False
    return bool(cohen_kappa_score(said, found) >= _LEAST_KAPPA)


def _is_unsure(clustered: Matrix, model: Matrix) -> bool:
    """A strong model agrees with the clusters no more often than a weak one, but is sure where it differs.

    So it may be sure of a third of those rows, or of half if they are few.
    """
    sure = probabilities(model[~_same(clustered, model, False)]).max(axis=1) >= _SURE
    return bool(sure.sum() < np.clip(_MOST_SURE * len(model), len(sure) / 3, len(sure) / 2))


def _sharpness(clustered: Matrix, model: Matrix) -> float:
    """Return the factor at which these logits best foretell the model's surer answers."""
    from scipy.optimize import minimize_scalar

    surer = _surer_half(model)
    own, said = clustered[surer], model[surer].argmax(axis=1)

    def loss(factor: float) -> float:
        return float(
            np.mean(np.logaddexp.reduce(factor * own, axis=1) - factor * own[np.arange(len(own)), said])
        )

    return float(minimize_scalar(loss, bounds=_SHARPNESS, method="bounded").x)


def _surer_half(model: Matrix) -> NDArray[np.bool_]:
    sureness = probabilities(model).max(axis=1)
    return sureness >= np.median(sureness)


def _threshold(changed_at: Matrix, allowed: int, least: float) -> float:
    """Return a confidence above which the model changed no more answers of the sample than `allowed`."""
    return float(np.sort(np.r_[changed_at, [least] * (allowed + 1)])[-allowed - 1])


def _copy(
    views: list[Linear], vectors: Matrix, chances: Matrix, count: int, multiple: bool
) -> tuple[Linear, Matrix]:
    """Return the mix of the views and a ridge regression that best gives the model's `chances`.

    With it come its logits for those rows, each from a regression that has not seen the row.
    The mix is fitted to the first `count` rows, if they are enough.
    """
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import KFold, cross_val_predict

    targets = _RIDGE_SCALE * chances
    ridge, held_out = Ridge().fit(vectors, targets), np.zeros_like(targets)
    if len(vectors) >= _FOLDS:
        held_out = cross_val_predict(
            Ridge(), vectors, targets, cv=KFold(_FOLDS, shuffle=True, random_state=0)
        )
    features = np.array(
        [*(vectors @ weights.T + bias for weights, bias in views), held_out.reshape(targets.shape)]
    )
    rows = slice(count if count >= _FEWEST_ROWS else None)
    priors = [Prior(mean, _SPREAD) for mean in (*_STRUCTURE, 0)]
    constant = np.full((len(chances[rows]), 1), _SPREAD)
    shares, [offsets] = fit_mix(
        features[:, rows], chances[rows], priors, covariates=constant, multiple=multiple
    )
    regression = ridge.coef_.reshape(chances.shape[1], -1), ridge.intercept_
    weights, bias = _mixed([*views, regression], shares.tolist())
    return (weights, bias + _SPREAD * offsets), np.tensordot(shares, features, 1) + _SPREAD * offsets


def _mixed(views: Sequence[Linear], shares: Sequence[float]) -> Linear:
    weights, biases = zip(*views, strict=True)
    return np.tensordot(shares, np.array(weights), 1), np.array(shares) @ np.array(biases)


def _same(ours: Matrix, theirs: Matrix, multiple: bool) -> NDArray[np.bool_]:
    """Say of each row whether two sets of logits give one answer."""
    return (
        ((ours > 0) == (theirs > 0)).all(axis=1) if multiple else ours.argmax(axis=1) == theirs.argmax(axis=1)
    )


def _rounded(blend: Blend) -> Blend:
    """Give the probe the digits that it is saved with, so that it answers the same once it is loaded."""
    assert blend.probe
    return replace(blend, probe=Probe.load(blend.probe.dump()))
