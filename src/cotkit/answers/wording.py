"""Say when two texts are the same words, whatever their case, spacing, articles and accents."""

import re
import unicodedata
from functools import lru_cache

from cotkit.answers.markup import with_carets

_QUOTED = re.compile(
    r"""["“„«「]([^"“”«»]*)["”“»」] | ['‘](.*)' | `+([^`]*)`+ | \${1,2}([^$]+)\${1,2} | \*{1,2}([^*]+)\*{1,2}
      | \(([^(),;]*)\) | \[([^\W\d][\w ]+)\]     # not a tuple, an interval or the list [5]""",
    re.VERBOSE,
)
# The "!" of n! and the stop of \right. belong to the answer.
_CLOSING_STOP = re.compile(r"(?:(?<!\\right)(?<!\\)[.,;:。…]|(?<=[^\W\d]{2})[!?]{1,3})$")
# "A" is an article only at the start of a phrase, and before a word: not in "vitamin A" or "a + b".
_ARTICLE = re.compile(r"(?:(?<!\S)the|(?:^|(?<=\band )|(?<=\bo[fr] ))an?) (?!(?:and|or)\b)(?=[^\W_]{2})")
_JOINER = re.compile(r"(?<=[^\W_])\\?_(?=[^\W_])|(?<=[^\W\d]{2})-(?=[^\W\d]{2})")
_LATIN = re.compile(r"LATIN SMALL LETTER (?:DOTLESS )?([A-Z])(?: WITH .*)?")


def unwrapped(text: str) -> str:
    """Return `text` without the quotes and the stop that stand around it and mean nothing.

    >>> unwrapped('"(B)."'), unwrapped("(2, 5)"), unwrapped("n!"), unwrapped("( )")
    ('B', '(2, 5)', 'n!', '( )')
    """
    text = " ".join(text.replace("’", "'").split())
    for _ in range(4 if any(map(str.isalnum, text)) else 0):
        quoted = _QUOTED.fullmatch(text)
        text = (quoted[quoted.lastindex or 0] if quoted else _CLOSING_STOP.sub("", text)).strip()
    return text


def same_words(first: str, second: str) -> bool:
    """A letter may lack its accent, but two accents differ. Only Latin letters can go without one.

    >>> same_words("the Bogota_river", "Bogotá River"), same_words("má", "mà"), same_words("мой", "мои")
    (True, False, False)
    """
    first, second = _folded(first), _folded(second)
    return first == second or (
        len(first) == len(second)
        and all(a in (b, _bare_letter(b)) or b == _bare_letter(a) for a, b in zip(first, second, strict=True))
    )


@lru_cache(maxsize=4096)
def _folded(text: str) -> str:
    text = unicodedata.normalize("NFKC", with_carets(text).replace("İ", "I").casefold()).casefold()
    text = re.sub(r"(?<=\d) ?([ap])\.?m\b\.?", r" \1m", text)
    return _ARTICLE.sub("", _JOINER.sub(" ", unicodedata.normalize("NFC", text)))


def _bare_letter(character: str) -> str:
    latin = _LATIN.fullmatch(unicodedata.name(character, ""))
    return latin[1].lower() if latin else character
