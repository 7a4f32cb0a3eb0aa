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
NAME_SUFFIX = "Inc|Ltd|Corp|Co|Bros|Jr|Sr|Esq"
# Also "D.C.", "Ph.D." and "4 p.m.", but not "vitamin C." or "Node.js."
_ABBREVIATION = re.compile(
    rf"""(?: \b(?: {NAME_SUFFIX} | INC | LTD | CORP | Pty | Ltda | Cie | Assn | Dept | Univ | Intl | Mfg
                 | St | Ave | Blvd | Rd | Dr | Ln | Hwy | Mrs? | Ms | Prof | etc | et[ ]al
                 | [^\W\d]{{1,2}}\.[ ]?[^\W\d] | [A-Z]\.[A-Z][a-z]{{1,3}} )
          | \d[ap]\.m | \\right ) $""",
    re.VERBOSE,
)
# Its "A" is no article.
_NOTE = re.compile(r"A[ -](?:major|minor|flat|sharp|positive|negative)\b(?: m..or)?")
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


def without_stop(text: str) -> str:
    """Drop the stop that ends a sentence, and keep that of an abbreviation.

    >>> [without_stop(each) for each in ("Paris.", "Acme Inc.", "Washington, D.C.", "2.5.")]
    ['Paris', 'Acme Inc.', 'Washington, D.C.', '2.5']
    """
    bare = text.rstrip(".")
    return f"{bare}." if bare != text and _ABBREVIATION.search(bare, max(0, len(bare) - 12)) else bare


def same_words(first: str, second: str) -> bool:
    """A letter may lack its accent, but two accents differ. Only Latin letters can go without one.

    >>> same_words("the Bogota_river", "Bogotá River"), same_words("má", "mà"), same_words("мой", "мои")
    (True, False, False)
    """
    if _NOTE.fullmatch(first) or _NOTE.fullmatch(second):
        first, second = f"in {first}", f"in {second}"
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
