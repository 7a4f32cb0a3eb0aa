"""Give `Classify` confident, varied demos of each label, which the model has labelled itself.

A small model favours some labels whatever the row. Its most confident rows would be demos for those labels
only, so the pool is relabelled without that lean. Final answers are never corrected in this way, since a
label that it often gives may simply be common. The demos' order is tried too, as a small model's answers
can turn on that as much as on the demos.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from random import Random
from statistics import mean, median
from typing import Any

import dspy
import numpy as np

from cotkit.data import Task
from cotkit.errors import InputError
from cotkit.execution.rows import ask_each
from cotkit.models import DEFAULT_EMBEDDER, embed
from cotkit.models.threads import releasing_openmp_threads
from cotkit.programs.classify import MOST_ALL_CHECKED, SELF_LABELLED, Classify
from cotkit.programs.label_sets import SHORTLIST_SIZE, LabelSet, label_key, label_set_for, label_vectors
from cotkit.programs.probe import Matrix
from cotkit.programs.signatures import Signature
from cotkit.selectors.pool import Pool
from cotkit.selectors.selection import Choice, Draft
from cotkit.selectors.selector import DirectSelector
from cotkit.selectors.traces import Reasoner, Trace, question_key
from cotkit.selectors.trainset import Item, questions_for

_USUAL_DEMOS = 16
_USUAL_BYTES = 4000  # Of all their inputs, so that long rows give fewer demos.
_CANDIDATES_PER_DEMO = 2
_LEAST_AGREEMENT = 0.2  # Four times what chance gives, or more.
# In a smaller pool, a rare label may have no row, and then gets a wrong demo.
_SMALLEST_POOL, _LARGEST_POOL, _POOL_PER_LABEL = 100, 400, 4
_POOL_OF_SEVERAL = 40  # Each row costs several requests, and demos only help to order the labels.
_MIDPOINT_QUANTILE = 0.75

_LEAST_CHANCE = 1e-4
_LEAN = 0.75  # The power of a label's mean probability by which it is divided.
_NEARNESS = 10.0  # Log-odds for a whole unit of cosine between a row and a label.
_NEIGHBOURS = 5
_NEIGHBOURS_WEIGHT = 0.5  # Beside the row's own. With more, a rare label loses its last rows.

_FEWEST_ORDERS, _MOST_ORDERS = 2, 4
_FEWEST_ROWS, _MOST_ROWS = 16, 48
_DOMINANCE = 2  # Times as many rows as the next label has.


class ClassifyPlus(DirectSelector):
    """Have a `Classify` label a pool, and pick confident, varied demos for each label. No gold is used.

        router = cotkit.ClassifyPlus().compile(cotkit.Classify(Route), trainset=tickets)

    In a larger program, each `Classify` gets demos from its own calls, and the other steps get none.

    Args:
        k: the most demos for each classifier. By default about 16, and one for each label if they are more.
        demo_tokens: the most tokens for a prompt's demos. By default, half the room beside the reply.
        embedder: tells which rows are alike, and which are near to a label's words.
        options: `seed` and `concurrency`.
    """

    SERVED = Classify
    UNSERVED = "it is no Classify. PACoTPlus picks the demos of steps that reason."

    def __init__(self, k: int | None = None, *, embedder: str = DEFAULT_EMBEDDER, **options: Any) -> None:
        super().__init__(k, **options)
        self.embedder = embedder
        self.tries_orders = True

    @staticmethod
    def pool_size(signature: Signature) -> int:
        """Return how many rows are enough to find demos for a signature's labels."""
        label_set = label_set_for(signature, {})
        if label_set and label_set.multiple:
            return _POOL_OF_SEVERAL
        labels = len(label_set.values) if label_set else 0
        return min(max(_POOL_PER_LABEL * labels, _SMALLEST_POOL), _LARGEST_POOL)

    def most_replies(self, pool_size: int) -> int:
        return _MOST_ORDERS * min(_MOST_ROWS, pool_size) if self.tries_orders else 0

    def worth_asking(self, student: dspy.Module, items: list[Item]) -> list[Item]:
        """With many labels, take the rows nearest to each in turn, so that half the pool covers them."""
        label_set = label_set_for(student.signature, {}) if isinstance(student, Classify) else None
        if not (label_set and label_set.has_words and len(label_set.values) > SHORTLIST_SIZE):
            return items
        enough = max(self.pool_size(student.signature) // 2, _SMALLEST_POOL)
        if len(items) <= enough:
            return items
        traces = [Trace(inputs, "", {}) for inputs in questions_for(student, items)]
        cosines = self._cosines(traces, label_set)
        in_turn = dict.fromkeys(np.argsort(-cosines, axis=0, kind="stable").ravel().tolist())
        return [items[at] for at in sorted(islice(in_turn, enough))]

    def draw(self, student: dspy.Module, trainset: Task | Iterable[Item], **options: Any) -> Pool:
        pool = super().draw(student, trainset, **options)
        # A label that a user's gold has confirmed must stand, as a teacher's does.
        return pool.borrowed() if options.get("metric") else pool

    def _run_recipe(self, draft: Draft) -> None:
        draft.keep_usable(needs_k=False)
        classifier = draft.reasoner.predictor
        label_set = label_set_for(classifier.signature, {})  # None where each row has its own options.
        if label_set and label_set.is_checked:
            self._find_midpoint(classifier, label_set, draft.traces[:_LARGEST_POOL])
        elif label_set:
            self._trust_nearness(classifier, label_set, draft.traces[:_LARGEST_POOL])
        draft.choose(self._shuffled(self._choices_by_label(draft)))
        _keep_out_of_checks(draft)
        draft.reasoner.limit_tokens(self.demo_tokens)
        if label_set and self.tries_orders:
            _try_orders(draft, label_set)

    def _trust_nearness(self, classifier: Classify, label_set: LabelSet, traces: list[Trace]) -> None:
        """Let the embedder count in the answers, if the labels are many and it often agrees with the model.

        A small model loses its way in a long list. Agreement shows that the labels' words tell what they
        mean. Setting the compiled program's `nearness` to 0 undoes this.
        """
        if not (len(label_set.values) > SHORTLIST_SIZE and traces):
            return
        names, nearest = list(label_set.values), self._cosines(traces, label_set).argmax(axis=1)
        agreed = [
            label_set.name_of(trace.answer) == names[at] for trace, at in zip(traces, nearest, strict=True)
        ]
        if mean(agreed) >= _LEAST_AGREEMENT:
            classifier.embedder, classifier.nearness = self.embedder, classifier.nearness or _NEARNESS

    def _find_midpoint(self, classifier: Classify, label_set: LabelSet, traces: list[Trace]) -> None:
        """For none or several labels, find the cosine above which a label is near enough to be likelier.

        No one cosine would suit every embedder and task. A row's second nearest label is mostly a near miss.
        """
        if classifier.nearness and len(label_set.values) > 1 and len(traces) >= _FEWEST_ROWS:
            midpoint = np.quantile(np.sort(self._cosines(traces, label_set))[:, -2], _MIDPOINT_QUANTILE)
            classifier.embedder, classifier.midpoint = self.embedder, round(float(midpoint), 3)

    def _cosines(self, traces: list[Trace], label_set: LabelSet) -> Matrix:
        vectors = embed([trace.question for trace in traces], self.embedder)
        return vectors @ label_vectors(label_set.entries, self.embedder).T

    def _choices_by_label(self, draft: Draft) -> list[Choice]:
        """Relabel the traces, and take the least alike of each label's surest: more for a common label."""
        distinct = {question_key(trace.question): draft.reasoner.adapted(trace) for trace in draft.traces}
        traces = [trace for question, trace in distinct.items() if question]
        if not traces:
            losses = draft.pool.losses(draft.name) or "it was never called with text"
            raise InputError(f"No row of the pool gave {draft.title} a label ({losses}). Give other rows.")
        # A demo shows which label to choose, and never that there is none.
        traces = [trace for trace in traces if trace.answer not in (None, [])]
        if not traces:
            return []
        label_sets = [draft.reasoner.predictor.label_set(trace.inputs) for trace in traces]
        vectors = embed([trace.question for trace in traces], self.embedder)
        names, support = zip(*_relabelled(traces, label_sets, vectors, self.embedder), strict=True)
        surest = defaultdict(list)
        for at in sorted(range(len(traces)), key=lambda at: -support[at]):
            surest[names[at]].append(at)

        k = self.most_demos or _default_k(traces, label_sets[0], len(surest))
        weights = [[support[at] for at in rows] for rows in surest.values()]
        groups = [
            _varied(rows[: _CANDIDATES_PER_DEMO * count], vectors)[:count]
            for rows, count in zip(surest.values(), _apportioned(k, weights), strict=True)
        ]
        [output] = draft.reasoner.types
        draft.traces = [
            replace(trace, outputs={output: _led_by(label_set.values[name], trace.answer, label_set)})
            for trace, label_set, name in zip(traces, label_sets, names, strict=True)
        ]
        return draft.take_turns(k, [name.strip() for name in names], groups)


def _led_by(label: Any, answer: Any, label_set: LabelSet) -> Any:
    """Return the answer of a demo for this label. Of a list, a prompt shows the first."""
    return list(dict.fromkeys([label, *answer])) if label_set.multiple else label


def _relabelled(
    traces: Sequence[Trace], label_sets: Sequence[LabelSet], vectors: Matrix, embedder: str
) -> list[tuple[str, float]]:
    """Return the name of each trace's likeliest label, with the support for it, from 0 to 1.

    Each probability is divided by a power of its label's mean. For labels in words, a row's nearness to the
    label and the labels of its nearest rows count too.
    """
    entries = {
        name: text for each in label_sets for name, text in zip(each.values, each.entries, strict=True)
    }
    names = list(entries)
    chances = np.array(
        [_probabilities(trace, label_set, names) for trace, label_set in zip(traces, label_sets, strict=True)]
    )
    support = chances / chances.mean(axis=0) ** _LEAN
    # A letter means nothing, and rows on one subject are no likelier to share a yes or a no.
    if all(label_set.has_words for label_set in label_sets):
        meanings = label_vectors(list(entries.values()), embedder)
        support = _normalized(support * np.exp(_NEARNESS * vectors @ meanings.T))
        support = (support + _NEIGHBOURS_WEIGHT * _mean_of_neighbours(support, vectors)) * (chances > 0)
    labels = []
    for trace, label_set, row in zip(traces, label_sets, _normalized(support), strict=True):
        # A teacher or a check knows better than the correction, which then only ranks its rows.
        kept = (trace.borrowed or label_set.is_checked) and label_set.names_of(trace.answer)
        at = max(map(names.index, kept), key=row.__getitem__) if kept else row.argmax()
        labels.append((names[at], round(float(row[at]), 6)))
    return labels


def _probabilities(trace: Trace, label_set: LabelSet, names: Sequence[str]) -> list[float]:
    """A label that the row was not offered gets 0. With no stored probabilities, the answer gets most."""
    stored = trace.probabilities or {}
    given = {name: stored.get(label_key(value), 0) for name, value in label_set.values.items()}
    if not stored:
        said = label_set.name_of(trace.answer)
        given = {name: 0.9 * (name == said) + 0.1 / len(given) for name in given}
    return [max(given[name], _LEAST_CHANCE) if name in given else 0 for name in names]


@releasing_openmp_threads()
def _mean_of_neighbours(support: Matrix, vectors: Matrix) -> Matrix:
    from sklearn.neighbors import NearestNeighbors

    count = min(_NEIGHBOURS, len(vectors) - 1)
    if not count:
        return support
    nearest = NearestNeighbors(n_neighbors=count).fit(vectors).kneighbors(return_distance=False)
    return support[nearest].mean(axis=1)


def _normalized(matrix: Matrix) -> Matrix:
    return matrix / matrix.sum(axis=1, keepdims=True)


def _varied(rows: list[int], vectors: Matrix) -> list[int]:
    """Put the surest row first, and then each time the one that is least like those before it."""
    chosen, rest = rows[:1], rows[1:]
    while rest:
        likeness = (vectors[rest] @ vectors[chosen].T).max(axis=1)
        chosen.append(rest.pop(int(likeness.round(4).argmin())))
    return chosen


def _apportioned(demos: int, supports: Sequence[Sequence[float]]) -> list[int]:
    """Give each label a demo, and share the rest by the support of its rows, as Sainte-Laguë does seats.

    Equally many for each would teach the model that a common label is no likelier than a rare one, and
    would reach down to the rows that a rare one has by mistake.

    >>> _apportioned(8, [[0.9] * 17, [0.9] * 3, [0.4]])
    [6, 1, 1]
    """
    claims = sorted(
        (held > 0, -total / (2 * held + 1), label)
        for label, total in enumerate(map(sum, supports))
        for held in range(min(len(supports[label]), demos))
    )
    won = Counter(label for *_, label in claims[:demos])
    return [won[label] for label in range(len(supports))]


def _default_k(traces: Sequence[Trace], label_set: LabelSet, labels: int) -> int:
    """Every label that the pool has gets a demo, unless they are too many to list."""
    usual_length = median(len(trace.question.encode()) for trace in traces)
    return max(min(_USUAL_DEMOS, int(_USUAL_BYTES // usual_length)), 2 if label_set.is_long else labels)


def _keep_out_of_checks(draft: Draft) -> None:
    """Mark the demos that the model labelled itself, as its yes-or-no checks of a label must not show them.

    A short list of several labels is answered by checks alone, so it gets no such demos at all.
    """
    classifier, choices = draft.reasoner.predictor, draft.selection.choices
    if not choices or choices[0].trace.borrowed:
        return
    label_set = classifier.label_set(choices[0].trace.inputs)
    if label_set.multiple and len(label_set.values) <= MOST_ALL_CHECKED:
        draft.choose([], "No demos, as each of so few labels is checked. Give your own, or a teacher.")
    elif label_set.is_checked:
        for demo in classifier.demos:
            demo[SELF_LABELLED] = True


def _try_orders(draft: Draft, label_set: LabelSet) -> None:
    """Keep the order of the demos under which other rows of the pool are likeliest to keep their labels.

    Only for labels in words is the relabelled pool better than the model. A long list is too slow to try,
    and so are labels that are checked. Where one label dominates, a bad order can cost tens of points, so
    more orders are tried, on more rows.
    """
    if not label_set.has_words or len(label_set.values) > SHORTLIST_SIZE or label_set.is_checked:
        return
    reasoner, demos = draft.reasoner, draft.reasoner.predictor.demos
    if not reasoner.lm or len(demos) < 2:
        return
    first, second, *_ = *sorted(Counter(trace.answer for trace in draft.traces).values())[::-1], 0
    is_skewed = first >= _DOMINANCE * second
    count, most_rows = (_MOST_ORDERS, _MOST_ROWS) if is_skewed else (_FEWEST_ORDERS, _FEWEST_ROWS)
    rows = draft.held_out(draft.traces)[:most_rows]
    if len(rows) < _FEWEST_ROWS:
        return
    rng = Random(draft.seed)
    orders = [demos, *(rng.sample(demos, len(demos)) for _ in range(count - 1))]
    agreements = [
        _agreement(reasoner.with_demos(order), rows, draft.concurrency, f"trying order {n} of {count}")
        for n, order in enumerate(orders, 1)
    ]
    reasoner.predictor.demos = orders[agreements.index(max(agreements))]


def _agreement(reasoner: Reasoner, rows: Sequence[Trace], concurrency: int, title: str) -> float:
    def chance_of_its_label(row: Trace) -> float:
        label_set = reasoner.predictor.label_set(row.inputs)
        [chance] = _probabilities(reasoner.ask(row), label_set, [label_set.name_of(row.answer)])
        return chance

    chances = ask_each(chance_of_its_label, rows, concurrency, title, reasoner.predictor)
    # Rounding lets equal orders tie on every machine, so that the first is kept.
    return round(sum(filter(None, chances)) / len(rows), 4)
