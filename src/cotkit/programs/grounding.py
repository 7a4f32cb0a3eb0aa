"""Turn what a model has quoted into values, each at a place of its own in the row.

The surest quote takes its place first. One that is not in the row, or is too unlikely, is no value.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import mean
from typing import Any

from cotkit.answers import AnswerType
from cotkit.answers.types import ListOf
from cotkit.programs.closed_questions import chance_of
from cotkit.programs.quoting import Quote, Quotes, is_copied, key_of
from cotkit.programs.spans import Mention, Piece, Span
from cotkit.programs.templates import AnswerField

ENOUGH_ODDS = 0.25  # The log-odds of a value that is kept.
# Of a value that overlaps another, as a city does its address, and of one that has the very same span.
_ODDS_TO_OVERLAP, _ODDS_TO_SHARE = 2.2, 4.0
_LEAST_CHANCE, _LEAST_CHANCE_ALONE = 1e-12, 0.05
_HEADING = 40  # The characters before a value in which its field's name is looked for.


@dataclass(frozen=True)
class Candidate:
    """What the model said of a field in one piece. `said` is None if its reply could not be read."""

    field: AnswerField
    piece: Piece
    said: Quotes | None
    odds: float | None  # The log-odds that the piece states the field, if the model has said.

    def confidence(self, quote: Quote) -> float | None:
        """The odds of a value are those that it is stated, times the chance of its words.

        A model that would rather write "2" gives the row's "two" next to no chance. So a firm Yes outweighs
        any words, unless it speaks for a whole list or record, and so for none of its values.
        """
        if quote.chance is None or self.odds is None:
            return quote.chance
        odds = self.odds if quote.text else -self.odds
        least = _LEAST_CHANCE if self.field.type.is_compound else _LEAST_CHANCE_ALONE
        return chance_of(odds + math.log(max(quote.chance, least)))

    def is_likely(self, confidence: float | None, least_odds: float) -> bool:
        """With no log-probabilities, only a No to the closed question speaks against a value."""
        return (self.odds or 0) >= 0 if confidence is None else confidence >= chance_of(least_odds)


@dataclass(frozen=True)
class Finding:
    """What was found for a field. If it `is_read`, a value of None means absent."""

    value: Any
    confidence: float | None
    spans: list[dict[str, Any]] = field(default_factory=list)
    is_read: bool = True

    @classmethod
    def of_nothing(cls, wanted: AnswerField, confidence: float | None) -> "Finding":
        """Return None or an empty list. Where the type allows neither, that is no answer."""
        value = wanted.type.convert([]) if isinstance(wanted.type, ListOf) and not wanted.optional else None
        return cls(value, confidence, is_read=wanted.optional or value is not None)


UNREAD = Finding(None, 0.0, is_read=False)


@dataclass(frozen=True)
class _Item:
    """What is kept or dropped as one: a field's value, or an item of its list."""

    candidate: Candidate
    type: AnswerType
    said: Quotes
    mentions: Mapping[Quote, Mention] = field(default_factory=dict)

    @property
    def confidence(self) -> float | None:
        quotes = [self.said] if isinstance(self.said, Quote) else dict(_copied(self.said, self.type))
        own = list(map(self.candidate.confidence, quotes))
        return None if None in own else mean([each or 0 for each in own] or [0])

    @property
    def spans(self) -> list[Span]:
        return [mention.span for mention in self.mentions.values()]

    @property
    def value(self) -> Any:
        return _value(self.said, self.type, self.mentions)

    @property
    def is_unread(self) -> bool:
        return any(mention.value is None for mention in self.mentions.values())


def ground(fields: Sequence[AnswerField], candidates: Sequence[Candidate]) -> dict[str, Finding]:
    """Return a finding for each field, from the candidates of all the row's pieces."""
    items = [item for candidate in candidates for item in _items(candidate)]
    kept: dict[str, list[_Item]] = {each.name: [] for each in fields}
    doubts = defaultdict(list)
    places = _Places()
    for item in sorted(items, key=lambda item: -(item.confidence or 0)):
        name, is_list = item.candidate.field.name, isinstance(item.candidate.field.type, ListOf)
        item = replace(item, mentions=places.locate(item))
        if (is_list or not kept[name]) and places.admits(item):
            places.take(item)
            kept[name].append(item)
        else:
            doubts[name].append(None if item.confidence is None else 1 - item.confidence)
    for candidate in candidates:
        if isinstance(candidate.said, Quote) and is_null(candidate.said):
            doubts[candidate.field.name].append(candidate.confidence(candidate.said))
    unread = {each.field.name for each in candidates if each.said is None}
    return {
        each.name: UNREAD
        if each.name in unread and (isinstance(each.type, ListOf) or not kept[each.name])
        else _finding(each, kept[each.name], doubts[each.name])
        for each in fields
    }


def is_null(said: Quotes) -> bool:
    return isinstance(said, Quote) and not said.text


def _items(candidate: Candidate) -> Iterator[_Item]:
    own, said = candidate.field.type, candidate.said
    if said is None or is_null(said):
        return
    if isinstance(own, ListOf):
        yield from (_Item(candidate, own.item, each) for each in _listed(said))
    else:
        yield _Item(candidate, own, _listed(said)[0])


def _finding(wanted: AnswerField, items: list[_Item], doubts: list[float | None]) -> Finding:
    """`doubts` has the confidence in each null, and in each quote's being dropped."""
    if not items:
        return Finding.of_nothing(wanted, _least(doubts))
    is_list = isinstance(wanted.type, ListOf)
    items = sorted(items, key=lambda item: min(item.spans, default=()))
    value = wanted.type.rules.validate([item.value for item in items]) if is_list else items[0].value
    spans = [
        mention.span._asdict() | {"confidence": _rounded(item.candidate.confidence(quote))}
        for item in items
        for quote, mention in item.mentions.items()
    ]
    is_read = value is not None and not any(item.is_unread for item in items)
    return Finding(value, _least([item.confidence for item in items]), spans, is_read)


class _Places:
    """The spans that values have taken."""

    def __init__(self) -> None:
        self._items: dict[tuple[str, int], list[_Item]] = defaultdict(list)  # By input and character.

    def take(self, item: _Item) -> None:
        for span in item.spans:
            for at in range(span.start, span.end):
                self._items[span.input, at].append(item)

    def admits(self, item: _Item) -> bool:
        """Say whether an item is likely, is whole, and is more than a repeat of what has been taken."""
        wanted, is_likely = item.candidate.field, item.candidate.is_likely
        if not is_copied(item.type):
            return item.value is not None
        if not item.spans or (item.value is None and not item.is_unread):
            return False
        holders = [self._holders(span) for span in item.spans]
        own = [[each for each in held if each.candidate.field is wanted] for held in holders]
        if all(own) or any(each.value == item.value for held in own for each in held):
            return False
        taken = [span for held in holders for each in held for span in each.spans]
        return is_likely(item.confidence, min(_odds_to_take(span, taken) for span in item.spans))

    def locate(self, item: _Item) -> dict[Quote, Mention]:
        """Choose a place for each of an item's quotes, where the row has the same words more than once.

        A free place is preferred, and then one that follows the field's name. A record's later parts are
        taken from the same line as its first, and as near to it as can be.
        """
        piece = {passage.input: passage for passage in item.candidate.piece}
        wanted = item.candidate.field
        cues = set(re.findall(r"[^\W_]{4,}", f"{wanted.name} {wanted.description}".casefold()))
        types = dict(_copied(item.said, item.type))
        found = {
            quote: [each for passage in piece.values() for each in passage.find(quote.text or "", own)]
            for quote, own in types.items()
        }

        def is_unheaded(span: Span) -> bool:
            passage = piece[span.input]
            before = passage.quoted(Span(span.input, max(span.start - _HEADING, passage.offset), span.start))
            return cues.isdisjoint(re.findall(r"\w+", before.rstrip().rpartition("\n")[2].casefold()))

        def distance(span: Span, anchor: Span) -> tuple[float, ...]:
            if span.input != anchor.input:
                return (math.inf,)
            between = piece[span.input].quoted(Span(span.input, *sorted([span.start, anchor.start])))
            return between.count("\n"), bool(self._holders(span)), len(between)

        def rank(mention: Mention) -> tuple[float, ...]:
            if not spans:
                return bool(self._holders(mention.span)), is_unheaded(mention.span)
            return any(map(mention.span.overlaps, spans)), *distance(mention.span, spans[0])

        chosen: dict[Quote, Mention] = {}
        spans: list[Span] = []
        # The quote with the fewest places to choose from anchors the others.
        for quote in sorted(found, key=lambda quote: (self._are_taken(found[quote]), len(found[quote]))):
            if not (mention := min(found[quote], key=rank, default=None)):
                continue
            # An optional part must earn its place, as a field does. A required one stands with its record.
            confidence, least_odds = item.candidate.confidence(quote), _odds_to_take(mention.span, spans)
            if not types[quote].optional or item.candidate.is_likely(confidence, least_odds):
                chosen[quote] = mention
                spans.append(mention.span)
        return {quote: chosen[quote] for quote in found if quote in chosen}

    def _are_taken(self, mentions: list[Mention]) -> bool:
        return all(self._holders(each.span) for each in mentions)

    def _holders(self, span: Span) -> list[_Item]:
        return [item for at in range(span.start, span.end) for item in self._items.get((span.input, at), ())]


def _odds_to_take(span: Span, taken: Sequence[Span]) -> float:
    if span in taken:
        return _ODDS_TO_SHARE
    return _ODDS_TO_OVERLAP if any(map(span.overlaps, taken)) else ENOUGH_ODDS


def _copied(said: Quotes | None, answer_type: AnswerType) -> Iterator[tuple[Quote, AnswerType]]:
    """Yield each quote that should stand in the row, with its type."""
    if said is None or is_null(said) or not is_copied(answer_type):
        return
    if isinstance(answer_type, ListOf):
        for each in _listed(said):
            yield from _copied(each, answer_type.item)
    elif isinstance(said, dict):
        for name, part in answer_type.parts.items():
            yield from _copied(said.get(key_of(name)), part)
    elif isinstance(said, Quote) and not (answer_type.parts or _is_nothing(said.text or "", answer_type)):
        yield said, answer_type


def _is_nothing(text: str, answer_type: AnswerType) -> bool:
    """A form has "N/A" or a dash where there is no value."""
    return answer_type.is_absent(text) or not text.strip(" -–—.,;:?!")


def _value(said: Quotes | None, answer_type: AnswerType, mentions: Mapping[Quote, Mention]) -> Any:
    if isinstance(answer_type, ListOf):
        values = [_value(each, answer_type.item, mentions) for each in _listed(said or [])]
        return [each for each in values if each is not None]
    if isinstance(said, dict) and answer_type.parts:
        parts = {
            name: _value(said.get(key_of(name)), part, mentions) for name, part in answer_type.parts.items()
        }
        return answer_type.convert({name: each for name, each in parts.items() if each is not None})
    if not isinstance(said, Quote):
        return None
    if not is_copied(answer_type):
        return answer_type.convert(said.text)
    return mentions[said].value if said in mentions else None


def _listed(said: Quotes) -> list[Quotes]:
    return said if isinstance(said, list) else [said]


def _least(confidences: Sequence[float | None]) -> float | None:
    return None if None in confidences else min((each or 0 for each in confidences), default=1.0)


def _rounded(confidence: float | None) -> float | None:
    return confidence and round(confidence, 4)
