"""Find where a value stands in a row's text, and cut a long row into pieces that know where they stand."""

import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import regex

from cotkit.answers import AnswerType
from cotkit.answers.numerals import numerals
from cotkit.answers.types import DateTime
from cotkit.answers.types.dates import date_spans

# These scripts put no space between a name and the next word, so a span may end at any letter.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
# A word, a number with its separators, or one sign. The bound lets a text with no spaces be cut.
_TOKEN = regex.compile(
    rf"(?:[\w--[{_UNSPACED}]]|(?<=\d)[.:](?=\d)|(?<=\d),(?=\d{{2,3}}\b)){{1,100}}|(?=\S)\X", regex.VERSION1
)
# What changes a number's value, though it is not among its digits.
_SIGNED = regex.compile(r"(?r)(?:(?<![\w)%-])[-−])?\p{Sc}? ?")
_SUFFIX = regex.compile(r"[A-Za-z]{1,2}\b|")  # As in 1.2M.
_PREFIX = regex.compile(r"(?<!\d)\p{L}\.?(?=\d)")  # It would hide the numbers of x3 and Rs.500.
_GROUP_GAP = regex.compile(r"(?<=\d) (?=\d{3})")
_OVERLAP = 0.15  # Of a piece, which the next one reads again.

_Place = tuple[int, int]  # Where something starts and ends in a passage.


class Span(NamedTuple):
    """The characters `start:end` of a row's input."""

    input: str
    start: int
    end: int

    def overlaps(self, other: "Span") -> bool:
        return self.input == other.input and self.start < other.end and other.start < self.end


class Mention(NamedTuple):
    """A span, and the value that it gives. That is None if it cannot be read as its type."""

    span: Span
    value: Any


@dataclass(frozen=True)
class Passage:
    """The text of an input, or the part of it that begins at `offset`."""

    input: str
    text: str
    offset: int = 0

    @cached_property
    def tokens(self) -> list[_Place]:
        """Where each word, number or sign stands. A span never parts one."""
        return [found.span() for found in _TOKEN.finditer(self.text)]

    def quoted(self, span: Span) -> str:
        return self.text[span.start - self.offset : span.end - self.offset]

    def find(self, quote: str, answer_type: AnswerType) -> list[Mention]:
        """Return each place that has these words. Any part of a number or a date stands for all of it.

        >>> from cotkit.answers import answer_type
        >>> passage = Passage("note", "Ann owes -$1,200 by 3 May 2025.")
        >>> passage.find("ANN", answer_type(str))[0].value, passage.find("1,200", answer_type(int))[0].value
        ('Ann', -1200)
        """
        places = self._as_written.find(quote) or self._as_folded.find(quote)
        if (whole := self._parsable(answer_type)) is None:
            return [self._mention(start, end, answer_type) for start, end in places]
        found = []
        for start, end in places:
            inside = [(first, last) for first, last in whole if first < end and start < last]
            if inside and inside[-1][1] <= inside[0][1]:
                first, last = inside[-1] if len(inside) == 2 else inside[0]  # One group, or the whole number.
                found.append(self._mention(first, last, answer_type))
            elif inside or not answer_type.is_number:  # "2 or 3" and "tomorrow" are stated, and are no value.
                found.append(Mention(self._span(start, end), None))
        respelt = self.find_value(answer_type.convert(quote), answer_type)
        return found + [each for each in respelt if each not in found]

    def find_value(self, value: Any, answer_type: AnswerType) -> list[Mention]:
        """Return each place that gives this value, as "five" gives 5."""
        if value is None:
            return []
        if (places := self._parsable(answer_type)) is None:
            return self.find(answer_type.write(value), answer_type)
        mentions = (self._mention(start, end, answer_type) for start, end in places)
        return [each for each in mentions if each.value == value]

    def windows(self, size: int) -> Iterator["Passage"]:
        """Yield overlapping parts of at most `size` bytes, cut at a line or a sentence where they can be."""
        gaps = zip([0, *(end for _, end in self.tokens)], self.tokens, strict=False)
        filled = [0, *accumulate(_size(self.text[previous:end]) for previous, (_, end) in gaps)]
        first, count = 0, len(self.tokens)
        while first < count:
            last = first + 1
            while last < count and filled[last + 1] - filled[first] <= size:
                last += 1
            overlap = int(_OVERLAP * (last - first))
            last = self._break_before(last, overlap) if last < count else last
            start, end = self.tokens[first][0], self.tokens[last - 1][1]
            yield Passage(self.input, self.text[start:end], self.offset + start)
            first = max(self._break_before(last - overlap, overlap), first + 1) if last < count else count

    def _break_before(self, token: int, reach: int) -> int:
        """Return the last token up to this one that opens a line, or else a sentence or a word."""

        def strength(at: int) -> tuple[bool, bool, bool]:
            end, start = self.tokens[at - 1][1], self.tokens[at][0]
            return "\n" in self.text[end:start], end < start and self.text[end - 1] in ".!?", end < start

        return max(range(token, token - reach - 1, -1), key=strength)

    @cached_property
    def _as_written(self) -> "_Index":
        """Finds the same characters, whatever white space is between them."""
        return _Index(self, lambda token: "".join(token.split()))

    @cached_property
    def _as_folded(self) -> "_Index":
        """Finds the same letters and digits, whatever their case and accents."""
        return _Index(self, _folded)

    @cached_property
    def numbers(self) -> list[_Place]:
        """Where each number stands, with its sign and its currency.

        "3 150" is one number in French, and two in a table. So the whole is listed, and then each group.
        """
        found = []
        for numeral in numerals(_PREFIX.sub(lambda prefix: " " * len(prefix[0]), self.text)):
            if numeral.value is not None:
                start = _SIGNED.match(self.text, 0, numeral.start).start()
                start += self.text[start].isspace()
                end = _SUFFIX.match(self.text, numeral.end).end()
                gaps = [gap.start() for gap in _GROUP_GAP.finditer(self.text, start, end)]
                groups = zip([start, *(gap + 1 for gap in gaps)], [*gaps, end], strict=True)
                found += [(start, end), *(groups if gaps else ())]
        return found

    def _parsable(self, answer_type: AnswerType) -> list[_Place] | None:
        """Return the places that a number or a date can be read from, and None for any other type."""
        if isinstance(answer_type, DateTime):
            return self._dates
        return self.numbers if answer_type.is_number else None

    @cached_property
    def _dates(self) -> list[_Place]:
        return list(date_spans(self.text))

    def _mention(self, start: int, end: int, answer_type: AnswerType) -> Mention:
        return Mention(self._span(start, end), answer_type.convert(self.text[start:end]))

    def _span(self, start: int, end: int) -> Span:
        return Span(self.input, self.offset + start, self.offset + end)


class _Index:
    """A passage's tokens, each respelt by `spell` and all run together, in which to look for a quote."""

    def __init__(self, passage: Passage, spell: Callable[[str], str]) -> None:
        self._spell = spell
        spelt = {token: text for token in passage.tokens if (text := spell(passage.text[slice(*token)]))}
        edges = [0, *accumulate(map(len, spelt.values()))]
        self._text = "".join(spelt.values())
        # From a position in that text to the same in the passage.
        self._starts = {at: start for at, (start, _) in zip(edges, spelt, strict=False)}
        self._ends = {at: end for at, (_, end) in zip(edges[1:], spelt, strict=True)}

    def find(self, quote: str) -> list[_Place]:
        """Return each run of whole tokens that is spelt as the quote is."""
        wanted = "".join(map(self._spell, _TOKEN.findall(quote)))
        found = regex.finditer(regex.escape(wanted), self._text, overlapped=True) if wanted else ()
        edges = [(self._starts.get(each.start()), self._ends.get(each.end())) for each in found]
        return [(start, end) for start, end in edges if start is not None and end is not None]


Piece = list[Passage]  # As much of a row as one prompt shows.


def whole_row(texts: Mapping[str, str]) -> Piece:
    return [Passage(name, text) for name, text in texts.items() if text.strip()]


def pieces_of(row: Piece, size: int) -> list[Piece]:
    """Cut a row into pieces of at most `size` bytes. A short input, such as a subject, goes with each.

    >>> row = whole_row({"subject": "Hi", "body": "One. Two. Three. Four."})
    >>> [[passage.text for passage in piece] for piece in pieces_of(row, 14)]
    [['Hi', 'One. Two.'], ['Hi', 'Three. Four'], ['Hi', '.']]
    """
    if size_of(row) <= size:
        return [row] if row else []
    short = [each for each in row if _size(each.text) <= size / (2 * len(row))]
    return [
        [window if each is long else each for each in row if each is long or each in short]
        for long in row
        if long not in short
        for window in long.windows(size - size_of(short))
    ]


def size_of(piece: Piece) -> int:
    return sum(_size(passage.text) for passage in piece)


def _size(text: str) -> int:
    """Count bytes, as no token of a model is shorter than one."""
    return len(text.encode(errors="replace"))


def _folded(token: str) -> str:
    if not any(map(str.isalnum, token)):
        return ""
    return regex.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", token.casefold()))
