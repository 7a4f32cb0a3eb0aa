"""Compile a `Cascade` with no labels: pick demos, ask about a sample, and weigh the two opinions.

A classifier that is fitted to the model's answers learns its mistakes too. So where the table's own clusters
look sound and the model is unsure of itself, the clusters answer as they are, and both opinions count.
Otherwise the model has the last word, and a classifier that copies it only saves requests.
"""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import blake2b
from typing import Any

import dspy
import numpy as np
from numpy.typing import NDArray

from cotkit.data import Task
from cotkit.errors import InputError, check_count
from cotkit.execution.rows import ask_each
from cotkit.models import embed, metered
from cotkit.models.threads import releasing_openmp_threads
from cotkit.programs.cascade import (
    Blend,
    Cascade,
    Chances,
    as_certain,
    model_matrix,
    probabilities,
    row_text,
    text_key,
)
from cotkit.programs.classify import Classify
from cotkit.programs.label_sets import LabelSet, label_key, label_set_for, label_vectors
from cotkit.programs.probe import Matrix, Probe
from cotkit.selectors.classify_plus import ClassifyPlus
from cotkit.selectors.experts import Clusters, Linear, Prior, fit_mix, unit
from cotkit.selectors.pool import Pool
from cotkit.selectors.trainset import Item, items_of, questions_for

SMALLEST_SAMPLE, _LARGEST_SAMPLE = 100, 300
_ROWS_A_SAMPLED_ONE = 20
_POOL_SHARE = 0.4  # Of a budget.
_MOST_CLUSTERED = 10_000  # More add nothing, and finding neighbours takes the square of their number.
_OTHERS_A_ROW = 40  # So that a trial on a few rows of a large file does not wait for its embeddings.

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
class Unlabelled:
    """The rows that a cascade will answer, when its trainset is only their pool."""

    rows: Sequence[Mapping[str, Any]]
    other_texts: Sequence[str] = ()  # Of rows like them, which the embeddings may learn from too.
    embed: Callable[[Sequence[str]], Matrix] | None = None


class ClassifyCascade(ClassifyPlus):
    """Put a classifier on embeddings in front of a `Classify`, and learn how far to trust each.

        router = cotkit.ClassifyCascade(budget=400).compile(cotkit.Classify(Route), trainset=tickets)
        router.blend.note

    No gold is used. Give it all your rows: the embeddings learn from all, and the model answers only some.

    Args:
        budget: the most rows that the model answers, in the compile and in one pass over the trainset.
            Of new rows, about the same share then goes to the model.
        options: those of `ClassifyPlus`, which picks the demos.
    """

    def __init__(self, budget: int | None = None, **options: Any) -> None:
        super().__init__(**options)
        if budget is not None:
            check_count("budget", budget, 1, "Give a number of rows, or leave it out.")
        self.budget = budget
        if budget and budget < 2 * SMALLEST_SAMPLE + self.most_replies(SMALLEST_SAMPLE):
            self.tries_orders = False

    @property
    def largest_pool(self) -> int | None:
        return self.budget and max(int(_POOL_SHARE * self.budget), 1)

    def shell(self, student: dspy.Module) -> dspy.Module:
        return Cascade(student)

    def check(self, student: dspy.Module) -> None:
        if not (isinstance(student, Classify) and label_set_for(student.signature, {})):
            raise InputError(
                "ClassifyCascade needs a cotkit.Classify whose signature lists its labels. In a larger "
                "program, compile that step alone and put the result in its place, or use ClassifyPlus."
            )

    def worth_asking(self, student: dspy.Module, items: list[Item]) -> list[Item]:
        return super().worth_asking(student, items)[: self.largest_pool]

    def compile(
        self,
        student: dspy.Module,
        *,
        trainset: Pool | Task | Iterable[Item],
        teacher: dspy.Module | dspy.BaseLM | None = None,
        valset: Any = None,
        unlabelled: Unlabelled | None = None,
    ) -> dspy.Module:
        """Return a `Cascade`. A caller that gives `unlabelled` must itself keep those rows to the budget."""
        student = student.program if isinstance(student, Cascade) else student
        self.check(student)
        if isinstance(trainset, Pool):
            rows = [trace.inputs for trace in trainset.traces_for("self")]
        else:
            rows = questions_for(student, items_of(trainset))
            drawn = list(self._distinct_rows(rows).values())[: self.pool_size(student.signature)]
            trainset, teacher = self._pool(student, drawn, teacher), None
        with metered() as trials:
            classifier = super().compile(student, trainset=trainset, teacher=teacher)
        spent = len(trainset.traces_for("self")) + len(trainset.errors) + trials.requests

        blend = self._learned(classifier, trainset, unlabelled or Unlabelled(rows), spent)
        if self.budget and not unlabelled:
            blend = _within(self.budget, blend, list(map(row_text, rows)))
        cascade = Cascade(classifier, blend)
        cascade.selections = {"self": replace(classifier.selections["self"], note=blend.note)}
        return cascade

    def _learned(self, classifier: dspy.Module, pool: Pool, unlabelled: Unlabelled, spent: int) -> Blend:
        label_set: LabelSet = classifier.label_set({})
        embedded = unlabelled.embed or partial(embed, embedder=self.embedder)
        rows = self._distinct_rows(unlabelled.rows)
        inputs = classifier.signature.input_fields
        demos = {row_text({name: demo.get(name) for name in inputs}) for demo in classifier.demos}
        texts = [text for text in rows if text not in demos][: self._sample_size(len(rows), spent)]

        began, reader = time.monotonic(), Cascade(classifier)

        def ask(text: str) -> Chances | None:
            return reader.chances_in(classifier(**rows[text]))

        answers = ask_each(ask, texts, self.concurrency, "answering a sample", classifier)
        seconds = (time.monotonic() - began) / max(len(texts), 1)
        sample = {text: chances for text, chances in zip(texts, answers, strict=True) if chances is not None}
        pooled = {text: chances for text, chances in _pool_answers(pool).items() if text not in sample}

        others = sorted(set(unlabelled.other_texts), key=self._lot)[: _OTHERS_A_ROW * len(rows)]
        learned = list(dict.fromkeys([*sample, *pooled, *rows, *others]))[:_MOST_CLUSTERED]
        blend = _weighed(label_set, self.embedder, embedded(learned), [*sample.values()], [*pooled.values()])
        sampled = {text_key(text): dict(chances) for text, chances in sample.items()}
        return replace(blend, sampled=sampled, spent=spent + len(texts) - len(sample), seconds=seconds)

    def _sample_size(self, rows: int, spent: int) -> int:
        size = min(rows // _ROWS_A_SAMPLED_ONE, _LARGEST_SAMPLE)
        if self.budget is None:
            return max(size, SMALLEST_SAMPLE)
        wanted = max(min(size, self.budget // 4), SMALLEST_SAMPLE)
        return min(wanted, max(self.budget - spent, 0))

    def _distinct_rows(self, rows: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
        """Return the distinct rows by their text, in an order that sorting the file does not change."""
        distinct = {row_text(row): row for row in rows}
        return {text: distinct[text] for text in sorted(distinct, key=self._lot)}

    def _lot(self, text: str) -> bytes:
        return blake2b(ascii((self.seed, text)).encode(), digest_size=8).digest()


def _pool_answers(pool: Pool) -> dict[str, Chances]:
    usable = (trace for trace in pool.traces_for("self") if not trace.fault)
    return {row_text(trace.inputs): trace.probabilities or as_certain(trace.answer) for trace in usable}


def _within(budget: int, blend: Blend, texts: list[str]) -> Blend:
    """Return the blend with its threshold so low that a pass over these texts keeps to the budget."""
    assert blend.probe
    unasked = [text for text in texts if text_key(text) not in blend.sampled]
    left = max(budget - blend.spent - (len(texts) - len(unasked)), 0)
    if len(unasked) <= left:
        return blend
    logits = blend.probe.logits(unasked, embed(unasked, blend.probe.embedder))
    # The margin allows for a row's embedding alone, which differs in its last digits from that in a batch.
    first_left_out = float(np.sort(blend.confidences(logits))[left]) - 1e-5
    return replace(blend, ask_below=min(blend.ask_below, first_left_out))


@releasing_openmp_threads()
def _weighed(
    label_set: LabelSet, embedder: str, vectors: Matrix, sample: list[Chances], pool: list[Chances]
) -> Blend:
    """Return a probe, the weights of the two opinions, and the confidence below which the model is asked.

    The model answered the `sample` with its demos, and the `pool` without. `vectors` starts with their rows.
    """
    labels, multiple, count = tuple(map(label_key, label_set.outcomes)), label_set.multiple, len(sample)
    logits = model_matrix(labels, [*sample, *pool], multiple)
    clusters = Clusters(vectors, len(labels))
    # None has no name. Its cosine to every row is then 0, so it wins where every label is far.
    names = np.vstack([label_vectors(label_set.entries, embedder), clusters.mean])[: len(labels)]
    seeds = unit(names - clusters.mean)
    experts = [clusters.classifier(seeds), clusters.nearest_seed(seeds)]
    copy, copied = _copy(experts, vectors[: len(logits)], probabilities(logits, multiple), count, multiple)
    alone = Blend(Probe(labels, embedder, *copy, multiple=multiple), probe_trust=0)
    if count < _FEWEST_ROWS:
        note = (
            f"A sample of {count} rows is too small to check the embeddings by, so the model's answers stand."
        )
        return _as_saved(replace(alone, note=note))

    model, copied = logits[:count], copied[:count]
    weights, bias = _mixed(experts, _STRUCTURE)
    clustered: Matrix = vectors[:count] @ weights.T + bias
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
    return _as_saved(replace(blend, ask_below=ask_below, changed_at=changed_at.round(4).tolist(), note=note))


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
    """Say whether the model is sure of under a third of the rows where it differs, or half if they are few.

    A strong model agrees with the clusters no more often than a weak one, but is sure where it differs.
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
    experts: list[Linear], vectors: Matrix, chances: Matrix, count: int, multiple: bool
) -> tuple[Linear, Matrix]:
    """Return the mix of the experts and a ridge regression that best gives the model's `chances`.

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
        [*(vectors @ weights.T + bias for weights, bias in experts), held_out.reshape(targets.shape)]
    )
    rows = slice(count if count >= _FEWEST_ROWS else None)
    priors = [Prior(mean, _SPREAD) for mean in (*_STRUCTURE, 0)]
    constant = np.full((len(chances[rows]), 1), _SPREAD)
    shares, [offsets] = fit_mix(
        features[:, rows], chances[rows], priors, covariates=constant, multiple=multiple
    )
    regression = ridge.coef_.reshape(chances.shape[1], -1), ridge.intercept_
    weights, bias = _mixed([*experts, regression], shares.tolist())
    return (weights, bias + _SPREAD * offsets), np.tensordot(shares, features, 1) + _SPREAD * offsets


def _mixed(experts: Sequence[Linear], shares: Sequence[float]) -> Linear:
    weights, biases = zip(*experts, strict=True)
    return np.tensordot(shares, np.array(weights), 1), np.array(shares) @ np.array(biases)


def _same(ours: Matrix, theirs: Matrix, multiple: bool) -> NDArray[np.bool_]:
    """Say of each row whether two sets of logits give one answer."""
    return (
        ((ours > 0) == (theirs > 0)).all(axis=1) if multiple else ours.argmax(axis=1) == theirs.argmax(axis=1)
    )


def _as_saved(blend: Blend) -> Blend:
    """Give the probe the digits that it is saved with, so that it answers the same once it is loaded."""
    assert blend.probe
    return replace(blend, probe=Probe.load(blend.probe.dump()))
