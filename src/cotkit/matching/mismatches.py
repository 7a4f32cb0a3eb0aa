"""What keeps two rows from matching, though the encoders take them for the same."""

import re

from cotkit.answers import says_none
from cotkit.data.values import is_placeholder

_SIZE = r"x{1,3}[sl]|[2-6]xl"
_EDITION = rf"{_SIZE}|pro|max|plus|mini|ultra|lite|air|se|fe|ti|super|mk|mark|i{{2,3}}|iv"
# A number, the letters that are joined to it, any words for an edition, and the word that follows.
_CODE = re.compile(
    rf"(?<!\d)(\d++)([a-z]++|\+(?![ ]?\d))?+((?:[ -](?:{_EDITION})\b)*+)(?=(?:[ -]([a-z]++))?)"
)
_SIZES = re.compile(rf"\b(?:{_SIZE}|(?<!['’])(?<!\d )[sml](?![.'’]\w))\b")
_NO_CODE = re.compile(r"st|nd|rd|th|[ap]m|x|h|in|lbs?|[kmc]?[glm]|[kmgt]b")


def is_placeholder_text(text: str) -> bool:
    """Whether a text only stands for an empty cell.

    >>> [is_placeholder_text(text) for text in ("NULL", "(blank)", "- NaN", "None of them work")]
    [True, True, True, False]
    """
    words = [word.strip("()[]<>.").casefold() for word in text.split()]
    blank = all(is_placeholder(word) or word in ("blank", "empty", "nil", "undefined") for word in words)
    return blank or (len(words) <= 2 and "," not in text and says_none(text))


def differ_in_model_number(first: str, second: str) -> bool:
    """Whether one text adds to the other's model number or size. The encoders see only a changed one.

    >>> [differ_in_model_number("Ink 305XL", other) for other in ("Ink 305", "305 XL ink", "Large ink")]
    [True, False, False]
    """
    first, second = first.casefold(), second.casefold()
    sizes, others = (set(_SIZES.findall(text)) for text in (first, second))
    if sizes and others and sizes.isdisjoint(others) and any("x" in size for size in sizes | others):
        return True
    return _adds_to(first, second) or _adds_to(second, first)


def _adds_to(text: str, other: str) -> bool:
    words = set(re.findall(r"[a-z]+", other.replace("+", " plus ")))
    own = set(re.findall(r"[a-z]+", text))
    # By number, the first letters of the words after it: "12v" is short for "12 volts", but "7a adapter"
    # is not for "7 adapter".
    initials: dict[str, set[str]] = {}
    for number, _, _, following in _CODE.findall(other):
        initials.setdefault(number, set()).add("" if following in own else following[:1])
    for number, joined, edition, _ in _CODE.findall(text):
        if number in initials:
            is_unit = _NO_CODE.fullmatch(joined) or joined[:1] in initials[number]
            added = f"{'' if is_unit else joined.replace('+', 'plus')} {edition}"
            if not words.issuperset(re.findall(r"[a-z]+", added)):
                return True
    return False
