"""Judge whether a free-text answer says what a gold does, with small encoders and no language model.

An answer passes if, beside the question, it implies one of the golds. It also passes if it holds the gold's
words, or the part that was asked for, and does not contradict the gold. A list of guesses fails.
The entailer is poor at keywords, lists, numbers, dates and measures, so the second half compares those.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from cotkit.answers.markup import strip_markup
from cotkit.answers.numerals import numerals
from cotkit.answers.replies import refuses, sentences
from cotkit.answers.types import Date, Text, YesNo
from cotkit.models.encoders import Entailment, embed, entailments, passages

LIKELY = 0.5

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


class Judgement(NamedTuple):
    """The chance that an answer is right, and the reason, as the rest of a sentence about it."""

    score: float
    reason: str


def judge(answer: str, golds: Sequence[str], question: str, entailer: str, embedder: str) -> Judgement:
    """Judge an answer by the gold that suits it best. The question may be empty."""
    if any(Text().same(answer, gold) for gold in golds):
        return Judgement(1.0, "is the expected one")
    asked = passages(_tidy(question), entailer)[-1]
    asked += "?" if asked[-1:].isalnum() else ""
    judging = _Judge(asked, list(map(_tidy, golds)), entailer, embedder)
    return max((judging.by_gold(gold, _tidy(answer)) for gold in judging.golds), key=lambda each: each.score)


@dataclass(frozen=True)
class _Judge:
    question: str
    golds: Sequence[str]
    entailer: str
    embedder: str

    def by_gold(self, gold: str, answer: str) -> Judgement:
        """A long answer is read where it bears on the gold, and must have every sentence of a long gold."""
        said, wanted = passages(_respelt(answer, gold), self.entailer), passages(gold, self.entailer)
        if len(said) == 1:
            return self._compared(said[0], next(self._excerpts(wanted, said)))
        return min(map(self._compared, self._excerpts(said, wanted), wanted))

    def _excerpts(self, parts: list[str], others: list[str]) -> Iterator[str]:
        """Yield for each of `others` the few `parts` that bear on it most, in their own order."""
        if len(parts) == 1:
            yield parts[0]
            return
        vectors, worded = embed(parts, self.embedder), [set(words(each)) for each in parts]
        topics = embed([f"{self.question} {other}" for other in others], self.embedder)
        for other, topic in zip(others, topics, strict=True):
            wanted = set(_keywords(other))
            bearing = vectors @ topic + [len(wanted & each) / (len(wanted) or 1) for each in worded]
            kept = sorted(np.argsort(bearing, kind="stable")[-_EXCERPT_SENTENCES:])
            yield other if other in parts else " ".join(parts[at] for at in kept)

    def _compared(self, answer: str, gold: str) -> Judgement:
        if answer == gold:
            return Judgement(1.0, "is the expected one")
        # "I cannot tell if it is Lima" has the words, and says nothing.
        if refuses(answer) and not refuses(gold):
            answer = ", ".join(clause for clause in _CLAUSE_END.split(answer) if not refuses(clause))
        if not words(answer) or not words(gold):  # The entailer cannot tell one sign from another.
            return Judgement(0.0, "is not the expected one")
        if words(answer) == words(self.question):
            return Judgement(0.0, "only repeats the question")
        if other := _other_amount(answer, gold, self.question):
            return Judgement(0.0, f"gives {other}")
        claim = _claim(self.question)
        if (claim or _is_yes_or_no(gold)) and (YesNo().read(gold) or YesNo().read(answer)):
            (yes, no), (gold_yes, gold_no) = (self._side(text, claim) for text in (answer, gold))
            agrees, differs = yes * gold_yes + no * gold_no, yes * gold_no + no * gold_yes
            if max(agrees, differs) >= LIKELY or _is_yes_or_no(gold):
                return Judgement(agrees, "agrees with it" if agrees >= LIKELY else "does not agree with it")
        # Beside a yes-or-no question, any answer seems to imply what the question itself says.
        judgement = self._implied(answer, gold, "" if claim else self.question)
        asks_which = not claim or self._new_keywords(gold)
        if judgement.score >= LIKELY and asks_which and (guesses := self._rivals(answer, gold)):
            return Judgement(0.0, f"is a list of guesses, {guesses[0]!r} among them. Give one answer")
        return judgement

    def _implied(self, answer: str, gold: str, context: str) -> Judgement:
        if " and " in gold and sorted(map(words, _list_items(answer))) == sorted(
            map(words, _list_items(gold))
        ):
            return Judgement(1.0, "lists the expected items")
        forth, back = self._inferred([(answer, gold), (gold, answer)], context)
        support, against = forth.follows, max(forth.contradicts, back.contradicts)
        wanted = self._wanted(gold)
        shared = wanted.intersection(words(answer))
        if _has_phrase(words(answer), words(gold)):
            support = 1 - max(forth.contradicts, self._in_another_role(answer, gold))
        elif self._has_the_gist(answer, gold, wanted, shared):
            within = set(_keywords(answer)) <= set(words(f"{gold} {self.question}"))
            most = _is_phrase(gold) and 2 * len(shared) > len(wanted)
            plain = (within or most) and _in_same_order(answer, gold)
            support = max(support, 1 - against if plain else back.follows)
        # After the same question, unknown names can pass for one another, and so can swapped roles.
        swapped = set(_keywords(answer)) == set(_keywords(gold)) and not _in_same_order(answer, gold)
        if support >= LIKELY and (swapped or (context and not shared)):
            bare = self._inferred([(answer, gold), (gold, answer)] if swapped else [(answer, gold)], "")
            against = max(each.contradicts for each in bare)
            support *= 1 - against
        if support >= LIKELY:
            return Judgement(support, "says what is expected")
        return Judgement(support, f"{'contradicts' if against >= LIKELY else 'leaves out'} what is expected")

    def _in_another_role(self, answer: str, gold: str) -> float:
        """Return the chance that a sentence has the gold's words, but not as what was asked for."""
        statement = _statement(self.question, gold)
        if not statement or not _is_phrase(gold) or not set(_keywords(self.question)) & set(words(answer)):
            return 0.0
        return self._inferred([(answer, statement)], "")[0].contradicts

    def _has_the_gist(self, answer: str, gold: str, wanted: set[str], shared: set[str]) -> bool:
        """Say whether an answer that says less than the gold still has the part that was asked for."""
        if figures := {word for word in wanted if word[0].isdigit()}:
            return bool(figures & shared)
        if " and " in gold and not all(shared.intersection(words(item)) for item in _list_items(gold)):
            return False
        names = words(" ".join(word for word in gold.split() if word[0].isupper()))
        named = bool(shared.intersection(names))
        return bool(shared) and (named or 2 * len(shared) >= len(wanted) or len(answer.split()) <= 2)

    def _side(self, text: str, claim: str) -> Entailment:
        if stated := YesNo().read(text):
            return Entailment(float(stated == "yes"), float(stated == "no"))
        return self._inferred([(text, claim)], "")[0] if claim else Entailment(0.0, 0.0)

    def _rivals(self, answer: str, gold: str) -> list[str]:
        """Return what the answer offers beside the gold, and cannot be true with it."""
        allowed = [_keywords(item) for each in self.golds for item in _list_items(each)]
        for listed, alternatives in _lists_around(answer, self._wanted(gold)):
            others = [
                item
                for item in listed
                if not any(_has_phrase(_keywords(item), each) for each in allowed)
                and bool(_amounts(item)) == bool(_amounts(gold))
            ]
            figures = [item for item in others if _other_amount(item, gold, self.question)]
            if alternatives and figures:
                return figures
            # Without an "or", one other item is more often a detail, as in "Paris, Texas".
            needed = 1 if alternatives else 2
            if len(others) >= needed:
                found = self._inferred([(item, gold) for item in others], self.question)
                rivals = [
                    item for item, each in zip(others, found, strict=True) if each.contradicts >= LIKELY
                ]
                if len(rivals) >= needed:
                    return rivals
        return []

    def _new_keywords(self, gold: str) -> set[str]:
        return set(_keywords(gold)) - set(words(self.question))

    def _wanted(self, gold: str) -> set[str]:
        """Return the keywords that an answer must supply: the gold's, less those of the question."""
        return self._new_keywords(gold) or set(_keywords(gold))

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


_WORD = re.compile(r"\d+(?:[.,:]\d+)*|[^\W\d_]+[+#]*")
_ENDING = re.compile(r"(?<=[^\W\d]{3})(?:e?s|e)$")
_BULLET = re.compile(r"(?:^|\n) ?(?:(?:[-*•]|\d+[.)]) )?")
_SECOND_THOUGHT = re.compile(
    r"(?:[.?,;](?: or)?| or) (?:maybe|perhaps|possibly|alternatively),? |[.?] or | / ", re.IGNORECASE
)
# Not the "or" of "21 or over", nor the comma of 1,200.
_SEPARATOR = re.compile(
    r"""( ,?[ ]or[ ] (?!(?:so|more|less|fewer|over|under|above|below|older|younger|later|earlier)\b)
        | ,?[ ]and[ ] | [,;][ ] | (?<=[^\W\d]{2})[,/](?=[^\W\d]{2}) )""",
    re.VERBOSE | re.IGNORECASE,
)
# What opens so goes on about an item, and is not one more.
_REMARK = re.compile(r"(?:which|who|where|when|that|but|not|with|also|as|so|then)\b", re.IGNORECASE)
_ITEM_WORDS = 4
_NEIGHBOURS = 4

# Each unit's size in the first of its line. A month is no fixed number of days.
_MEASURES = (
    {"second sec": 1, "minute min": 60, "hour hr h": 3600, "day": 86_400, "week": 604_800},
    {"month": 1, "year yr": 12, "decade": 120},
    {"millimetre millimeter mm": 1, "centimetre centimeter cm": 10, "metre meter m": 1000}
    | {"kilometre kilometer km": 10**6},
    {"inch inche": 1, "foot feet ft": 12, "yard": 36, "mile": 63_360},
    {"microgram mcg": 1, "milligram mg": 1000, "gram g": 10**6, "kilogram kilo kg": 10**9, "tonne": 10**12},
    {"millilitre milliliter ml": 1, "litre liter l": 1000},
)
_UNITS = {
    name: (measure, size)
    for measure, units in enumerate(_MEASURES)
    for names, size in units.items()
    for name in names.split()
}
_UNIT = re.compile(rf"[ -]?({'|'.join(_UNITS)})s?\b", re.IGNORECASE)
# A bare 3:00 may be either half of the day, or a ratio.
_TIME = re.compile(
    r"""(?<![\w:.,]) (?: (?P<hour>1[0-2]|0?[1-9]) (?:[:.](?P<minute>[0-5]\d))? [ ]?(?P<half>[ap])\.?m\b
        | (?P<hour24>0\d|1[3-9]|2[0-3]) : (?P<minute24>[0-5]\d) (?![:\d]) )""",
    re.VERBOSE | re.IGNORECASE,
)
_CLOCK = len(_MEASURES)


def words(text: str) -> list[str]:
    """Return the words without case, accents and plural endings.

    >>> words("The Cafés of 1,200 towns")
    ['the', 'caf', 'of', '1,200', 'town']
    """
    return [_ENDING.sub("", word) for word in _WORD.findall(_folded(text))]


def _keywords(text: str) -> list[str]:
    """Return the `words` but for "the", "of" and their like, unless there are no others."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    kept = [word for word in _WORD.findall(_folded(text)) if word not in ENGLISH_STOP_WORDS and word != "s"]
    return words(" ".join(kept) or text)


def _has_phrase(text: Sequence[str], part: Sequence[str]) -> bool:
    """Say whether the words of `part` stand together in `text`."""
    return bool(part) and f" {' '.join(part)} " in f" {' '.join(text)} "


def _in_same_order(first: str, second: str) -> bool:
    """Say whether the keywords that both texts have come in one order, as they do not in a swap of roles."""
    one, other = (dict.fromkeys(_keywords(text)) for text in (first, second))
    return [word for word in one if word in other] == [word for word in other if word in one]


def _list_items(text: str) -> list[str]:
    return _SEPARATOR.split(text)[::2]


def _lists_around(answer: str, wanted: set[str]) -> Iterator[tuple[list[str], bool]]:
    """Yield each list in which a wanted word stands, and whether its items are offered as alternatives.

    >>> list(_lists_around("It is Lyon, Nice or Paris, which has museums and parks.", {"pari"}))
    [(['It is Lyon', 'Nice', 'Paris'], True)]
    """
    for sentence in sentences(_SECOND_THOUGHT.sub(" or ", _BULLET.sub(", ", answer).removeprefix(", "))):
        parts = _SEPARATOR.split(sentence)
        listed, is_or = parts[::2], ["or" in separator.lower() for separator in parts[1::2]]
        shared = [len(wanted.intersection(words(item))) for item in listed]
        first = last = at = shared.index(max(shared))
        # The first item has the sentence's opening before it, and the last its ending after it.
        while first > max(at - _NEIGHBOURS, 0) and not _REMARK.match(listed[first]):
            if not _is_item(listed[first]) and not (first == at and is_or[first - 1]):
                break
            first -= 1
        while last < min(at + _NEIGHBOURS, len(listed) - 1) and not _REMARK.match(listed[last + 1]):
            if not (_is_item(listed[last + 1]) or is_or[last]):
                break
            last += 1
        if shared[at] and last > first:
            yield listed[first : last + 1], any(is_or[first:last])


def _is_item(text: str) -> bool:
    return len(text.split()) <= _ITEM_WORDS


def _folded(text: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))


@dataclass(frozen=True)
class _Amount:
    value: Fraction  # The number as it is said.
    measure: int | None  # Its line of `_MEASURES`, or the clock.
    size: Fraction  # In the measure's smallest unit.
    span: slice

    def equals(self, other: "_Amount") -> bool:
        """A bare number may stand for a measure, as "14" does for "14 days"."""
        if self.measure is None or other.measure is None:
            return self.value == other.value
        return (self.measure, self.size) == (other.measure, other.size)

    def among(self, others: list["_Amount"]) -> bool:
        return any(map(self.equals, others))


def _amounts(text: str) -> list[_Amount]:
    """Return the numbers, measures and times of day in a text, in order."""
    found = list(map(_time_of_day, _TIME.finditer(text)))
    for numeral in numerals(_TIME.sub(lambda time: "_" * len(time[0]), text)):
        if numeral.value is not None and ":" not in text[numeral.start : numeral.end]:
            unit = _UNIT.match(text, numeral.end)
            measure, size = _UNITS.get(unit[1].lower(), (None, 1)) if unit else (None, 1)
            span = slice(numeral.start, unit.end() if unit else numeral.end)
            found.append(_Amount(numeral.value, measure, numeral.value * size, span))
    return sorted(found, key=lambda amount: amount.span.start)


def _time_of_day(time: re.Match[str]) -> _Amount:
    hour = int(time["hour"]) % 12 + 12 * (time["half"] in "pP") if time["half"] else int(time["hour24"])
    minutes = Fraction(int(time["minute"] or time["minute24"] or 0), 60)
    return _Amount((hour % 12 or 12) + minutes, _CLOCK, hour + minutes, slice(*time.span()))


def _respelt(answer: str, gold: str) -> str:
    """Return the answer with each amount that the gold has too written as the gold writes it.

    >>> _respelt("Two weeks, for twelve hundred euros.", "14 days and 1,200 euros")
    '14 days, for 1,200 euros.'
    """
    spellings = {(amount.measure, amount.size): gold[amount.span] for amount in _amounts(gold)}
    pieces, position = [], 0
    for amount in _amounts(answer):
        if spelling := spellings.get((amount.measure, amount.size)):
            pieces += [answer[position : amount.span.start], spelling]
            position = amount.span.stop
    return "".join([*pieces, answer[position:]])


def _other_amount(answer: str, gold: str, question: str) -> str | None:
    """Say which number or date the answer gives in place of the gold's, if it does.

    >>> _other_amount("In 3 weeks.", "14 days", ""), _other_amount("14 days, or 5 by card", "14 days", "")
    ('3 weeks, not 14 days', None)
    """
    day, wanted_day = Date().read(answer), Date().read(gold)
    if day and wanted_day and day != wanted_day:
        return f"{day}, not {wanted_day}"
    given, wanted, asked = _amounts(answer), _amounts(gold), _amounts(question)
    missing = [each for each in wanted if not each.among(given + asked)]
    added = [each for each in given if not each.among(wanted + asked)]
    return f"{answer[added[0].span]}, not {gold[missing[0].span]}" if missing and added else None
