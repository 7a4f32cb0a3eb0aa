"""Learn a cascade's blend from the user's marks, by stacked generalisation, and choose rows to mark next.

Several experts score the labels, each by a linear function of a row's embedding and terms. A logistic
regression on their scores for held-out marks mixes them into one probe. A second one weighs that probe
against the language model, and corrects the model's habits. So an expert counts as far as the marks bear it
out: the clusters where labels are topics, the model where they are moods, the marks alone for team codes.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from cotkit.models.threads import releasing_openmp_threads
from cotkit.programs.cascade import Blend, Chances, model_matrix, probabilities
from cotkit.programs.probe import Matrix, Probe
from cotkit.selectors.experts import Clusters, Expert, Features, Positions, Prior, fit_mix, unit

RightLabels = Mapping[int, Collection[str]]  # The keys of each marked row's labels, by its position.

_PRIORS = {
    "clusters from the names": Prior(0.15, 0.3),
    "clusters from the marks": Prior(4, 5),
    "terms of those clusters": Prior(3, 4),
    "regression on the marks": Prior(4, 4),
    "copy of the model": Prior(2, 1.5),
    "frequencies": Prior(0.6, 0.4),
}
_PROBE_TRUST, _TRUST = Prior(0.6, 0.25), Prior(0.5, 0.25)
_LEAST_PROBE_TRUST = 0.001  # At 0 a cascade passes the model's answer on, without the corrections.
_CONFUSION_SPREAD, _LEAN_SPREAD = 1.0, 0.3  # Of the corrections for each label that is said, and for any.
_ENOUGH_MARKS = 20  # With fewer, the priors lean towards whatever answered the table.

_FOLDS = 5
_MARKS_PENALTY, _COPY_PENALTY = 0.5, 1.5
_IMAGINED_MARKS = 2  # For each label, so that one with no mark is not ruled out.
_SAMPLED_ROWS, _COPIED_ROWS = 4000, 1000

_CANDIDATES = 1500
_MOST_COVERING = 200  # Any further rows come in the order of their doubt.
_NARROWNESS = 3  # The power of the cosine, so that a row stands only for those that are much like it.
_UNMARKED_SHARE = 0.25  # Of all the doubt, added to the rows that may have a label with no mark.


@dataclass(frozen=True)
class Stacked:
    """What was learned, and each row's probabilities by it. A marked row's owe nothing to its own mark."""

    blend: Blend
    probabilities: Matrix


class Stacker:
    """A table of rows to label, made ready to learn from one set of marks after another.

    Args:
        labels: their keys, in the order of every column.
        texts, vectors: each row's, and `name_vectors` each label's, by `embedder`.
        answers: the language model's own probabilities for each row, or None where it was not asked.
        start: the blend that answered the table, if one did, with the same labels and embedder.
    """

    @releasing_openmp_threads()
    def __init__(
        self,
        labels: Sequence[str],
        texts: Sequence[str],
        vectors: Matrix,
        name_vectors: Matrix,
        answers: Sequence[Chances | None],
        *,
        embedder: str,
        multiple: bool = False,
        start: Blend | None = None,
    ) -> None:
        self.labels, self.multiple, self._texts = tuple(labels), multiple, texts
        self._is_answered = np.array([answer is not None for answer in answers])
        self._model = model_matrix(labels, answers, multiple)

        self._sample = _spread_over(np.arange(len(texts)), _SAMPLED_ROWS)
        self.features = Features(texts, vectors, self._sample, len(labels))
        self._clusters = Clusters(vectors[self._sample], len(labels))
        self._names = unit(name_vectors - self._clusters.mean)
        self._names[[not label for label in labels]] = 0  # None has no name, whatever word stands for it.
        named = self._clusters.classifier(self._names)

        self._start = start if start and start.probe else Blend(probe_trust=0)
        blank = Probe(self.labels, embedder, np.zeros_like(name_vectors), np.zeros(len(labels)), {}, multiple)
        self._start_probe = probe = self._start.probe or blank
        self._fixed_experts = {
            "clusters from the names": self.features.expert_of(*named),
            "start": self.features.expert_of(probe.weights, probe.bias, probe.terms),
        }

    def fit(self, marks: RightLabels) -> Stacked:
        """Learn from one mark or more. Each marked row is scored by a whole stack that lacks its fold."""
        rows = np.array(sorted(marks))
        targets = np.array([[label in marks[at] for label in self.labels] for at in rows], np.float32)
        # Copies of a text share a fold, as one would give the other's mark away.
        folds = np.unique(np.array([self._texts[at] for at in rows], object), return_inverse=True)[1] % _FOLDS
        copied = _spread_over(np.setdiff1d(np.flatnonzero(self._is_answered), rows), _COPIED_ROWS)
        copy = self.features.ridge(copied, probabilities(self._model[copied], self.multiple), _COPY_PENALTY)

        @cache
        def experts_without(left_out: frozenset[int]) -> dict[str, Expert]:
            taught = ~np.isin(folds, list(left_out))
            learned = self._experts(rows[taught], targets[taught])
            return self._fixed_experts | learned | {"copy of the model": copy}

        def stack_without(left_out: frozenset[int], scored: Positions) -> Stacked:
            experts, taught = experts_without(left_out), ~np.isin(folds, list(left_out))
            held_out = {name: np.zeros(targets.shape) for name in experts}
            for fold in set(folds[taught]):
                for name, expert in experts_without(left_out | {fold}).items():
                    held_out[name][folds == fold] = self.features.scores(rows[folds == fold], expert)
            scores = {name: each[taught] for name, each in held_out.items()}
            return self._stacked(experts, rows[taught], scores, targets[taught], scored)

        whole = stack_without(frozenset(), np.arange(len(self._texts)))
        for fold in set(folds):
            own = rows[folds == fold]
            whole.probabilities[own] = stack_without(frozenset([fold]), own).probabilities
        return whole

    def _experts(self, rows: Positions, targets: Matrix) -> dict[str, Expert]:
        features = self.features
        centres = self._clusters.centres(unit(targets.T @ unit(features.vectors[rows]) + self._names))
        rows_a_use = len(self.labels) * (len(rows) + 1) / (int(targets.sum()) + 1)  # Of the average label.
        shares = (targets.sum(axis=0) + _IMAGINED_MARKS) / (len(rows) + rows_a_use * _IMAGINED_MARKS)
        odds = shares / (1 - shares).clip(0.01) if self.multiple else shares
        return {
            "clusters from the marks": features.expert(vectors=centres.T),
            "terms of those clusters": features.telling_terms(self._sample, self._clusters.shares(centres)),
            "regression on the marks": features.ridge(rows, targets, _MARKS_PENALTY),
            "frequencies": features.expert(bias=np.log(odds)),
        }

    def _stacked(
        self,
        experts: Mapping[str, Expert],
        rows: Positions,
        held_out: Mapping[str, Matrix],
        targets: Matrix,
        scored: Positions,
    ) -> Stacked:
        """Mix the experts by their `held_out` scores for these marked rows, and answer the `scored` ones."""
        own = _own_share(len(rows)) if self._start.probe else 1
        priors = {name: Prior(own * mean, spread) for name, (mean, spread) in _PRIORS.items()}
        priors["start"] = _what_is_left(own)
        scores = np.array([held_out[name] for name in priors])
        weights, _ = fit_mix(scores, targets, list(priors.values()), multiple=self.multiple)
        expert = np.tensordot(weights.astype(np.float32), np.array([experts[name] for name in priors]), 1)

        probe = self.features.as_probe(expert, like=self._start_probe)
        blend = self._blend(probe, rows, np.tensordot(weights, scores, 1), targets)
        alone = self.features.scores(scored, expert)
        logits = np.where(self._is_answered[scored, None], blend.combined(alone, self._model[scored]), alone)
        return Stacked(blend, probabilities(logits, self.multiple))

    def _blend(self, probe: Probe, rows: Positions, held_out: Matrix, targets: Matrix) -> Blend:
        """Weigh the probe against the model, on the marked rows that the model has answered."""
        asked, own = self._is_answered[rows], _own_share(len(rows))
        model = self._model[rows[asked]]
        said = probabilities(model, self.multiple)
        opinions = np.array([held_out[asked], model, self._start_probe.correction(said)])
        trusts = (_PROBE_TRUST, self._start.probe_trust), (_TRUST, self._start.trust)
        priors = [Prior(own * mean + (1 - own) * old, own**0.5 * spread) for (mean, spread), old in trusts]
        spreads = own**0.5 * np.r_[np.full(len(self.labels), _CONFUSION_SPREAD), _LEAN_SPREAD]
        (probe_trust, trust, kept), offsets = fit_mix(
            opinions,
            targets[asked],
            [*priors, _what_is_left(own)],
            covariates=np.c_[said, np.ones(len(said))] * spreads,
            multiple=self.multiple,
        )
        corrections = spreads[:, None] * offsets
        if self._start_probe.corrections is not None:
            corrections += kept * self._start_probe.corrections
        probe_trust = max(float(probe_trust), _LEAST_PROBE_TRUST)
        return Blend(replace(probe, corrections=corrections), float(trust), probe_trust)


def _spread_over(rows: Positions, most: int) -> Positions:
    """Return all the rows, or `most` of them at even steps.

    >>> _spread_over(np.arange(10), 4).tolist()
    [0, 3, 6, 9]
    """
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).astype(int)]


def _own_share(marks: int) -> float:
    """Return how far the marks count, from 0 to 1, against the blend that answered the table."""
    return min(marks / _ENOUGH_MARKS, 1)


def _what_is_left(own: float) -> Prior:
    """Return the prior of something that the start had learned."""
    return Prior(1 - own, (1 - own) / 2)


def rows_to_mark(
    stacker: Stacker, stacked: Stacked, marks: RightLabels, count: int, skip: Collection[int] = ()
) -> list[int]:
    """Return the positions of `count` rows at most, the best first. None is marked or in `skip`.

    The least sure rows alone are near copies of each other, or oddities that say nothing of the rest. So each
    chosen row is the one that best stands for the doubtful rows that no mark stands for yet: greedy facility
    location, weighted by doubt.
    """
    rows = np.setdiff1d(np.arange(len(stacked.probabilities)), [*marks, *skip])
    reached = {label for labels in marks.values() for label in labels}
    chances = stacked.probabilities[rows]
    doubt = _doubt(chances, stacker.multiple)
    # A label that no row is likely to have gets little, or it would be looked for without end.
    claims = chances[:, [label not in reached for label in stacker.labels]] ** 2
    shares = (claims / (claims.sum(axis=0) + 1)).sum(axis=1)
    worth = doubt + _UNMARKED_SHARE * doubt.sum() * shares / max(claims.shape[1], 1)

    order = np.argsort(-worth, kind="stable")
    best, vectors = order[:_CANDIDATES], stacker.features.vectors
    picks = _covering(
        unit(vectors[rows[best]]), worth[best], unit(vectors[list(marks)]), min(count, _MOST_COVERING)
    )
    return rows[np.r_[best[picks], np.delete(order, picks)][:count]].tolist()


def _doubt(chances: Matrix, multiple: bool) -> Matrix:
    """Return 1 where two answers tie, and nearly 0 where one is far ahead."""
    if multiple:
        return np.asarray((1 - np.abs(2 * chances - 1).min(axis=1)) ** 2)
    ranked = np.sort(chances, axis=1)
    return np.asarray((1 - ranked[:, -1] + ranked[:, -2:-1].sum(axis=1)) ** 2)


def _covering(vectors: Matrix, worth: Matrix, marked: Matrix, count: int) -> list[int]:
    likeness = (vectors @ vectors.T).clip(0) ** _NARROWNESS
    covered = (vectors @ marked.T).max(axis=1, initial=0) ** _NARROWNESS
    picks: list[int] = []
    for _ in range(min(count, len(vectors))):
        gains = (likeness - covered).clip(0) @ worth.astype(likeness.dtype)
        gains[picks] = -1
        picks.append(int(gains.argmax()))
        covered = np.maximum(covered, likeness[picks[-1]])
    return picks
