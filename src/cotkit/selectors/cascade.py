"""Compile a `Cascade` with no labels: pick demos, ask about a sample, and weigh the two opinions."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import blake2b
from typing import Any

import dspy
import numpy as np

from cotkit.data import Task
from cotkit.errors import InputError
from cotkit.execution.rows import ask_each
from cotkit.models import embed, metered
from cotkit.programs.cascade import Blend, Cascade, Chances, row_text, text_key
from cotkit.programs.classify import Classify
from cotkit.programs.label_sets import LabelSet, label_key, label_set_for
from cotkit.programs.probe import Matrix
from cotkit.programs.validation import check_count
from cotkit.selectors.classify_plus import ClassifyPlus, TryOrders
from cotkit.selectors.pool import Pool
from cotkit.selectors.trainset import Item, gold_names, inputs_of, items_of, parameters_of
from cotkit.selectors.weighing import Answered, weigh

SMALLEST_SAMPLE, _LARGEST_SAMPLE = 100, 300
_ROWS_A_SAMPLED_ONE = 20
_POOL_SHARE = 0.4  # Of a budget.
_MOST_CLUSTERED = 10_000  # More add nothing, and finding neighbours takes the square of their number.
_OTHERS_A_ROW = 40  # So that a trial on a few rows of a large file does not wait for its embeddings.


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
            Of other rows it is then asked about a like share.
        options: those of `ClassifyPlus`, which picks the demos.
    """

    def __init__(self, budget: int | None = None, **options: Any) -> None:
        super().__init__(**options)
        if budget is not None:
            check_count("budget", budget, 1, "Give a number of rows, or leave it out.")
        self.budget = budget
        if budget and budget < 2 * SMALLEST_SAMPLE + TryOrders().most_replies(self.k, SMALLEST_SAMPLE):
            self.steps = [step for step in self.steps if not isinstance(step, TryOrders)]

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
        """Return a `Cascade`. Whoever gives `unlabelled` answers those rows, and holds them to the budget."""
        student = student.program if isinstance(student, Cascade) else student
        self.check(student)
        if isinstance(trainset, Pool):
            rows = [trace.inputs for trace in trainset.traces_for("self")]
        else:
            parameters, golds = parameters_of(student), gold_names(student)
            rows = [inputs_of(item, parameters, golds) for item in items_of(trainset)]
            drawn = list(self._shuffled(rows).values())[: self.pool_size(student.signature)]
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
        rows = self._shuffled(unlabelled.rows)
        inputs = classifier.signature.input_fields
        demos = {row_text({name: demo.get(name) for name in inputs}) for demo in classifier.demos}
        texts = [text for text in rows if text not in demos][: self._sample_size(len(rows), spent)]

        began, reader = time.monotonic(), Cascade(classifier)
        ask = lambda text: reader.chances_in(classifier(**rows[text]))  # noqa: E731
        answers = ask_each(ask, texts, self.concurrency, "answering a sample", classifier)
        seconds = (time.monotonic() - began) / max(len(texts), 1)
        sample = {text: chances for text, chances in zip(texts, answers, strict=True) if chances is not None}
        pooled = {text: chances for text, chances in _pool_answers(pool).items() if text not in sample}

        others = sorted(set(unlabelled.other_texts), key=self._lot)[: _OTHERS_A_ROW * len(rows)]
        learned = list(dict.fromkeys([*sample, *pooled, *rows, *others]))[:_MOST_CLUSTERED]
        vectors = embedded(learned)
        answered = Answered(
            vectors[: len(sample) + len(pooled)], list(sample.values()), list(pooled.values())
        )
        blend = weigh(label_set, self.embedder, vectors, answered)
        sampled = {text_key(text): dict(chances) for text, chances in sample.items()}
        return replace(blend, sampled=sampled, spent=spent + len(texts) - len(sample), seconds=seconds)

    def _sample_size(self, rows: int, spent: int) -> int:
        size = min(rows // _ROWS_A_SAMPLED_ONE, _LARGEST_SAMPLE)
        if self.budget is None:
            return max(size, SMALLEST_SAMPLE)
        return max(min(max(min(size, self.budget // 4), SMALLEST_SAMPLE), self.budget - spent), 0)

    def _shuffled(self, rows: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
        """Return the distinct rows by their text, in an order that sorting the file does not change."""
        distinct = {row_text(row): row for row in rows}
        return {text: distinct[text] for text in sorted(distinct, key=self._lot)}

    def _lot(self, text: str) -> bytes:
        return blake2b(ascii((self.seed, text)).encode(), digest_size=8).digest()


def _pool_answers(pool: Pool) -> dict[str, Chances]:
    answers: dict[str, Chances] = {}
    for trace in pool.traces_for("self"):
        labels = trace.answer if isinstance(trace.answer, list) else [trace.answer]
        if not trace.fault:
            answers[row_text(trace.inputs)] = trace.probabilities or dict.fromkeys(
                map(label_key, labels), 1.0
            )
    return answers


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
