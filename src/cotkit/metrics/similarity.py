"""A DSPy metric for free text: does this answer say what a gold one does?"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import dspy
import numpy as np

from cotkit.answers import Outputs, read_answer, same_answer
from cotkit.answers.markup import strip_markup
from cotkit.answers.replies import refuses
from cotkit.errors import InputError
from cotkit.metrics.grading import answer_match, with_feedback
from cotkit.metrics.lexical import (
    amounts,
    has_phrase,
    in_same_order,
    keywords,
    list_items,
    lists_around,
    new_keywords,
    other_amount,
    respelt,
    words,
)
from cotkit.models.cross_encoders import DEFAULT_ENTAILER, Entailment, entailments, passages
from cotkit.models.embedder import DEFAULT_EMBEDDER, embed
from cotkit.programs import TOP_SCORE, outputs_in
from cotkit.programs.module_outputs import with_nulls

_LIKELY = 0.5
_ALIKE = 0.75  # The grade that passes, by a similarity scorer.

_AUXILIARY = "do|does|did|is|are|was|were|has|have|had|can|could|will|would|shall|should|may|must"
_YES_OR_NO_QUESTION = re.compile(rf"(?:^|[.,:;?!] )(?:{_AUXILIARY}) (?P<claim>[^.,:;?!]+)\?$", re.IGNORECASE)
# Each kind of open question, and the statement that it makes of a gold.
_STATEMENTS = {
    r"(?:whom?|what|which)(?: \w+)? (?:do|does|did) (?P<rest>.+)": "{rest} {gold}.",
    r"(?:who|what) (?P<rest>.+)": "{gold} {rest}.",
    rf"(?:when|where) (?:{_AUXILIARY}) (?P<rest>.+)": "{rest} in {gold}.",
    r"how many (?P<things>.+?) (?:do|does|did) (?P<rest>.+)": "{rest} {gold} {things}.",
}
_CLAUSE_END = re.compile(r"[.,;!?]\s| but ")
_PHRASE_WORDS = 4
_EXCERPT_SENTENCES = 2


class Verdict(NamedTuple):
    """The chance that an answer is right, and the reason, as the rest of a sentence about it."""

    score: float
    reason: str


class SimilarityMetric:
    """Grade a free-text answer from 0 to 1, by whether it says what the gold does, or one of a list of golds.

        dspy.Evaluate(devset=examples, metric=cotkit.SimilarityMetric())(program)

    It reads the example's `question`, if there is one. With a trace it gives pass or fail, and to GEPA the
    grade with its reason.

    Args:
        scorer: an uncalibrated similarity program, to grade by its score alone.
        field: the output to grade, and the name of its gold.
        threshold: the lowest grade that passes: 0.5, or with a `scorer` 0.75.
        entailer, embedder: each a Hub id or a folder. The embedder finds what matters in a long text.
    """

    def __init__(
        self,
        scorer: dspy.Module | None = None,
        *,
        field: str = "answer",
        threshold: float | None = None,
        entailer: str = DEFAULT_ENTAILER,
        embedder: str = DEFAULT_EMBEDDER,
    ):
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"threshold={threshold} is no grade. Give a number from 0 to 1.")
        self.scorer = scorer
        self.field = field
        self.threshold = (_ALIKE if scorer else _LIKELY) if threshold is None else threshold
        self.entailer = entailer
        self.embedder = embedder

    def __call__(
        self,
        example: dspy.Example,
        prediction: dspy.Prediction,
        trace: Any = None,
        pred_name: str | None = None,
        *_more: Any,
        **_named: Any,
    ) -> float | bool | dspy.Prediction:
        outputs = outputs_in(prediction)
        given = with_nulls(dict(example.items()), outputs.types)
        if self.field in Outputs.of(outputs.types, given).absent:
            right = answer_match(dspy.Example({self.field: None}), prediction, pred_name=pred_name)
            return float(right) if trace is None and pred_name is None else right
        golds = _texts(given.get(self.field))
        if not golds or self.field not in prediction:
            raise InputError(
                f"The example has {list(example.keys())} and the prediction {list(prediction.keys())}, with "
                f"no {'answer' if golds else 'gold'} in {self.field!r}. Name the field to grade with field=."
            )
        answer = ", ".join(_texts(prediction[self.field]))
        score, reason = self._verdict(answer, golds, str(example.get("question") or ""))
        if trace is not None and pred_name is None:
            return score >= self.threshold
        words = f"Expected {' or '.join(map(repr, golds))}. The answer {answer!r} {reason}."
        return with_feedback(score, words, pred_name)

    def _verdict(self, answer: str, golds: list[str], question: str) -> Verdict:
        if not answer:
            return Verdict(0.0, "is empty")
        if not self.scorer:
            return _Judge(question, golds, self.entailer, self.embedder).verdict(answer)
        with dspy.context(trace=None):  # The scorer's requests are not steps of the program being graded.
            score = max(self.scorer(sentence1=gold, sentence2=answer).score or 0 for gold in golds)
        return Verdict(score / TOP_SCORE, f"scores {score:.1f} of {TOP_SCORE:g} in similarity")


@dataclass(frozen=True)
class _Judge:
    """Judges the answers to one question, which may be empty."""

    question: str
    golds: Sequence[str]
    entailer: str
    embedder: str

    def verdict(self, answer: str) -> Verdict:
        """Return the verdict by the gold that suits the answer best."""
        if any(same_answer(answer, gold, "text") for gold in self.golds):
            return Verdict(1.0, "is the expected one")
        asked = passages(_tidy(self.question), self.entailer)[-1]
        asked += "?" if asked[-1:].isalnum() else ""
        judge = _Judge(asked, list(map(_tidy, self.golds)), self.entailer, self.embedder)
        return max((judge._by(gold, _tidy(answer)) for gold in judge.golds), key=lambda each: each.score)

    def _by(self, gold: str, answer: str) -> Verdict:
        """A long answer is read where it bears on the gold, and must have every sentence of a long gold."""
        said, wanted = passages(respelt(answer, gold), self.entailer), passages(gold, self.entailer)
        if len(said) == 1:
            return self._compared(said[0], next(self._excerpts(wanted, said)))
        return min(map(self._compared, self._excerpts(said, wanted), wanted))

    def _excerpts(self, sentences: list[str], others: list[str]) -> Iterator[str]:
        """Yield for each of `others` the few sentences that bear on it most, in their own order."""
        if len(sentences) == 1:
            yield sentences[0]
            return
        vectors, worded = embed(sentences, self.embedder), [set(words(each)) for each in sentences]
        topics = embed([f"{self.question} {other}" for other in others], self.embedder)
        for other, topic in zip(others, topics, strict=True):
            wanted = set(keywords(other))
            bearing = vectors @ topic + [len(wanted & each) / (len(wanted) or 1) for each in worded]
            kept = sorted(np.argsort(bearing, kind="stable")[-_EXCERPT_SENTENCES:])
            yield other if other in sentences else " ".join(sentences[at] for at in kept)

    def _compared(self, answer: str, gold: str) -> Verdict:
        if answer == gold:
            return Verdict(1.0, "is the expected one")
        # "I cannot tell if it is Lima" has the words, and says nothing.
        if refuses(answer) and not refuses(gold):
            answer = ", ".join(clause for clause in _CLAUSE_END.split(answer) if not refuses(clause))
        if not words(answer) or not words(gold):  # The entailer cannot tell one sign from another.
            return Verdict(0.0, "is not the expected one")
        if words(answer) == words(self.question):
            return Verdict(0.0, "only repeats the question")
        if other := other_amount(answer, gold, self.question):
            return Verdict(0.0, f"gives {other}")
        claim = _claim(self.question)
        if (claim or _is_yes_or_no(gold)) and (_stated(gold) or _stated(answer)):
            (yes, no), (gold_yes, gold_no) = (self._side(text, claim) for text in (answer, gold))
            agrees, differs = yes * gold_yes + no * gold_no, yes * gold_no + no * gold_yes
            if max(agrees, differs) >= _LIKELY or _is_yes_or_no(gold):
                return Verdict(agrees, "agrees with it" if agrees >= _LIKELY else "does not agree with it")
        # Beside a yes-or-no question, any answer seems to imply what the question itself says.
        verdict = self._implied(answer, gold, "" if claim else self.question)
        asks_which = not claim or new_keywords(gold, self.question)
        if verdict.score >= _LIKELY and asks_which and (guesses := self._rivals(answer, gold)):
            return Verdict(0.0, f"is a list of guesses, {guesses[0]!r} among them. Give one answer")
        return verdict

    def _implied(self, answer: str, gold: str, context: str) -> Verdict:
        if " and " in gold and sorted(map(words, list_items(answer))) == sorted(map(words, list_items(gold))):
            return Verdict(1.0, "lists the expected items")
        forth, back = self._inferred([(answer, gold), (gold, answer)], context)
        support, against = forth.follows, max(forth.contradicts, back.contradicts)
        wanted = new_keywords(gold, self.question) or set(keywords(gold))
        shared = wanted.intersection(words(answer))
        if has_phrase(words(answer), words(gold)):
            support = 1 - max(forth.contradicts, self._in_another_role(answer, gold))
        elif self._has_the_gist(answer, gold, wanted, shared):
            within = set(keywords(answer)) <= set(words(f"{gold} {self.question}"))
            most = _is_phrase(gold) and 2 * len(shared) > len(wanted)
            plain = (within or most) and in_same_order(answer, gold)
            support = max(support, 1 - against if plain else back.follows)
        # After the same question, unknown names can pass for one another, and so can swapped roles.
        swapped = set(keywords(answer)) == set(keywords(gold)) and not in_same_order(answer, gold)
        if support >= _LIKELY and (swapped or (context and not shared)):
            bare = self._inferred([(answer, gold), (gold, answer)] if swapped else [(answer, gold)], "")
            against = max(each.contradicts for each in bare)
            support *= 1 - against
        if support >= _LIKELY:
            return Verdict(support, "says what is expected")
        return Verdict(support, f"{'contradicts' if against >= _LIKELY else 'leaves out'} what is expected")

    def _in_another_role(self, answer: str, gold: str) -> float:
        """Return the chance that a sentence has the gold's words, but not as what was asked for."""
        statement = _statement(self.question, gold)
        if not statement or not _is_phrase(gold) or not set(keywords(self.question)) & set(words(answer)):
            return 0.0
        return self._inferred([(answer, statement)], "")[0].contradicts

    def _has_the_gist(self, answer: str, gold: str, wanted: set[str], shared: set[str]) -> bool:
        """Say whether an answer that says less than the gold still has the part that was asked for."""
        if figures := {word for word in wanted if word[0].isdigit()}:
            return bool(figures & shared)
        if " and " in gold and not all(shared.intersection(words(item)) for item in list_items(gold)):
            return False
        names = words(" ".join(word for word in gold.split() if word[0].isupper()))
        named = bool(shared.intersection(names))
        return bool(shared) and (named or 2 * len(shared) >= len(wanted) or len(answer.split()) <= 2)

    def _side(self, text: str, claim: str) -> Entailment:
        if stated := _stated(text):
            return Entailment(float(stated == "yes"), float(stated == "no"))
        return self._inferred([(text, claim)], "")[0] if claim else Entailment(0.0, 0.0)

    def _rivals(self, answer: str, gold: str) -> list[str]:
        """Return what the answer offers beside the gold, and cannot be true with it."""
        allowed = [keywords(item) for each in self.golds for item in list_items(each)]
        for listed, alternatives in lists_around(
            answer, new_keywords(gold, self.question) or set(keywords(gold))
        ):
            others = [
                item
                for item in listed
                if not any(has_phrase(keywords(item), each) for each in allowed)
                and bool(amounts(item)) == bool(amounts(gold))
            ]
            figures = [item for item in others if other_amount(item, gold, self.question)]
            if alternatives and figures:
                return figures
            # Without an "or", one other item is more often a detail, as in "Paris, Texas".
            needed = 1 if alternatives else 2
            if len(others) >= needed:
                found = self._inferred([(item, gold) for item in others], self.question)
                rivals = [
                    item for item, each in zip(others, found, strict=True) if each.contradicts >= _LIKELY
                ]
                if len(rivals) >= needed:
                    return rivals
        return []

    def _inferred(self, pairs: list[tuple[str, str]], context: str) -> list[Entailment]:
        asked = [(f"{context} {first}".strip(), f"{context} {second}".strip()) for first, second in pairs]
        return entailments(asked, self.entailer)


def _tidy(text: str) -> str:
    return "\n".join(" ".join(line.split()) for line in strip_markup(text).splitlines() if line.strip())


def _claim(question: str) -> str:
    """Return what a yes-or-no question puts forward, near enough to a statement for the entailer.

    >>> _claim("Does it rain?"), _claim("Is it wet?"), _claim("Is it wet or dry?"), _claim("What is it?")
    ('it rain.', 'it wet.', '', '')
    """
    found = _YES_OR_NO_QUESTION.search(question)
    return f"{found['claim']}." if found and " or " not in found["claim"] else ""


def _statement(question: str, gold: str) -> str:
    """Return an open question with the gold in the place of what it asks for.

    >>> _statement("Who bought it?", "Acme"), _statement("When did it end?", "1945"), _statement("Why?", "So")
    ('Acme bought it.', 'it end in 1945.', '')
    """
    for pattern, statement in _STATEMENTS.items():
        if asked := re.fullmatch(rf"{pattern}\?", question, re.IGNORECASE):
            return statement.format(gold=gold.rstrip("."), **asked.groupdict())
    return ""


def _is_phrase(text: str) -> bool:
    return len(text.split()) <= _PHRASE_WORDS


def _is_yes_or_no(text: str) -> bool:
    return text.lower().strip(".!") in ("yes", "no", "true", "false")


def _stated(text: str) -> object:
    return read_answer(text, "yes_no")


def _texts(value: Any) -> list[str]:
    listed = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    return [
        text for each in (value if listed else [value]) if each is not None and (text := str(each).strip())
    ]
