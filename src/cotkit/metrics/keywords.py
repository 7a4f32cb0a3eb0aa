"""The words that carry an answer, and the list of alternatives in which they may stand."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from cotkit.answers.replies import sentences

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


def words(text: str) -> list[str]:
    """Return the words without case, accents and plural endings.

    >>> words("The Cafés of 1,200 towns")
    ['the', 'caf', 'of', '1,200', 'town']
    """
    return [_ENDING.sub("", word) for word in _WORD.findall(_folded(text))]


def keywords(text: str) -> list[str]:
    """Return the `words` but for "the", "of" and their like, unless there are no others."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    kept = [word for word in _WORD.findall(_folded(text)) if word not in ENGLISH_STOP_WORDS and word != "s"]
    return words(" ".join(kept) or text)


def news(text: str, question: str) -> set[str]:
    """Return the keywords that the question does not have."""
    return set(keywords(text)) - set(words(question))


def holds(text: Sequence[str], part: Sequence[str]) -> bool:
    """Say whether the words of `part` stand together in `text`."""
    return bool(part) and f" {' '.join(part)} " in f" {' '.join(text)} "


def in_same_order(first: str, second: str) -> bool:
    """Say whether the keywords that both texts have come in one order, as they do not in a swap of roles."""
    one, other = (dict.fromkeys(keywords(text)) for text in (first, second))
    return [word for word in one if word in other] == [word for word in other if word in one]


def items(text: str) -> list[str]:
    return _SEPARATOR.split(text)[::2]


def lists_around(answer: str, wanted: set[str]) -> Iterator[tuple[list[str], bool]]:
    """Yield each list in which a wanted word stands, and whether its items are offered as alternatives.

    >>> list(lists_around("It is Lyon, Nice or Paris, which has museums and parks.", {"pari"}))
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
