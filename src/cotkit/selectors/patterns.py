"""Describe how a rationale reasons: the number of its steps, and its process.

The process is the operators or keywords in it. Keywords can be found in a pool, with no labels.
"""

import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

# Returns the symbols or keywords of a rationale, in the order in which they occur.
Process = Callable[[str], Sequence[str]]

OPERATORS = ("+", "-", "*", "/", "%", ">", "<")


_STEP_END = re.compile(r"\. |\n")
_LIST_NUMBER = re.compile(r"[\s*#>(]*\d{1,2}[.):*\s]*")
_HAS_CONTENT = re.compile(r"\w")
_SPACED_SCRIPT = re.compile(r"(?![\u0e00-\u0eff\u3000-\u9fff])\w")

_NOT_ARITHMETIC = re.compile(
    r"""
    (?: (?=[-\d*=<>]) | ^ )                                   # rules out most places at once
    (?:
      (?<![\d/])\d{1,4}([/-])\d{1,2}\1\d{2,4}(?![\d/]|\s*=)   # a date
    | ^[ \t]*[-*+>•]+(?=[ \t])                                # a bullet or a quotation mark
    | \*{2,}|-{2,}|[-=]>|<<|>>                                # bold, rules, arrows, calculator notes
    | </?[a-z]{1,12}>                                         # a tag
    )
    """,
    re.VERBOSE | re.MULTILINE,
)
# A pattern that opens with a plain set of characters is searched for several times as fast.
_LOOK_ALIKE_HINT = re.compile(r"[-/*<>•\n](?:(?<=[<>•])|[-*]|(?<=[-/])\d\d?[-/]\d\d|(?<=\n)[ \t]*[-*+])")
_OPERATOR_HINT = re.compile(r"[-+*/%<>×÷−–·∗x\\]")
_STARTS_A_NUMBER = r"(?:[$€£(\[]|\\[$(a-z]|-?\.?\d)"
_VARIABLE = r"(?<![\w'’])[a-zA-Z](?![\w'’])"
_OPERATOR = re.compile(
    rf"""
      (?P<times>[×·∗] | \\times | \\cdot(?!s)
        | (?<=[\w)\]}}%])(?:\*(?={_STARTS_A_NUMBER}|[a-zA-Z]))
        | (?<=[ ])\*(?=[ \d$(]) | (?<=\d)\*(?=[ ]\d)
        | (?<=[\d)])x(?=\d) | (?<=[\w)%][ ])x(?=[ ](?:[$€£(]|\\\$|\.?\d)))
    | (?P<over>÷ | \\div | \\[dt]?frac
        | (?<=[\d)\]}}%])/(?=[ ]?{_STARTS_A_NUMBER}|[a-zA-Z]\b)
        | (?<=[a-zA-Z])/(?=[\d$(]) | (?<=[ ])/(?=[ \d]))
    | (?P<minus>(?<=[\w)\]}}%][ ])[-−–](?=[ ]{_STARTS_A_NUMBER}|[ ][a-z]\b(?<![ ]a))
        | (?<=[\d)][ ])[-−–](?=\d)
        | (?<=[\d)])[-−](?={_STARTS_A_NUMBER})(?![\d.]+[ ][a-z])
        | (?<=\b[a-z])[-−](?=[\d(]) | (?<=\w[ ])−(?=[ ]))
    | (?P<plus>\+)
    | (?P<percent>%)
    | (?P<compare>[<>])(?=[ =]{{0,2}}(?:{_STARTS_A_NUMBER}|{_VARIABLE}))
    """,
    re.VERBOSE,
)
_SYMBOLS = {"times": "*", "over": "/", "minus": "-"}

_VOCABULARY_SIZE = 8
_MIN_SHARE = 0.04
_ENOUGH_RATIONALES = 2000

# A word that is ever in lower case is no name, and one at the start of a sentence adds little.
_WORD = re.compile(r"(?<![\w'’])[a-z]{3,}(?![\w'’])")
# Every rationale talks like this, whatever it does.
_TALK = {"answer", "correct", "does", "final", "given", "just", "know", "let", "means", "need", "option"}
_TALK |= {"question", "result", "step", "yes"}


def count_steps(rationale: str) -> int:
    """Count the steps, which end at ". " or a line break. Empty pieces and bare list numbers are not steps.

    The paper counts every piece, but chat models number their lists.

    >>> count_steps("1. Add 2.5 and 4. That is 6.5.\\n\\n2. Double it.")
    3
    """
    return sum(
        1
        for piece in _STEP_END.split(rationale)
        if _HAS_CONTENT.search(piece) and not _LIST_NUMBER.fullmatch(piece)
    )


def operators(rationale: str) -> list[str]:
    """Return the arithmetic operators in order, each in one spelling. Look-alikes do not count.

    >>> operators("- **Total**: 3 boxes x 4 = 12, and on 05/01/2021 a well-known 12 − 2 ÷ 2")
    ['*', '-', '/']
    """
    text = _NOT_ARITHMETIC.sub(" ", rationale) if _LOOK_ALIKE_HINT.search(f"\n{rationale}") else rationale
    matches = [_OPERATOR.match(text, hint.start()) for hint in _OPERATOR_HINT.finditer(text)]
    return [_SYMBOLS.get(found.lastgroup or "", found[0]) for found in matches if found]


def keywords(vocabulary: Sequence[str]) -> Process:
    """Return a process that finds these words or phrases, in any case and inflection.

    >>> keywords(["day", "yesterday", "swap"])("Yesterday they swapped; two days on, they swap again.")
    ['yesterday', 'swap', 'day', 'swap']
    """
    # The longest comes first, so that "heads up" is not taken for "heads".
    ordered = sorted({word.strip() for word in vocabulary} - {""}, key=lambda word: (-len(word), word))
    pattern = re.compile("|".join(f"({_any_inflection(word)})" for word in ordered) or "(?!)", re.IGNORECASE)
    return lambda rationale: [ordered[(found.lastindex or 1) - 1] for found in pattern.finditer(rationale)]


def find_vocabulary(rationales: Sequence[str], size: int = _VOCABULARY_SIZE) -> list[str]:
    """Return the words that best tell one way of reasoning from another, best first.

    A word of the process is in many rationales, unlike a word of one question's topic, and its count
    varies between them, unlike that of a stock phrase. So words rank by that share times that spread.
    The paper only proposes such a search. The stop words and the inflections are English.

    >>> find_vocabulary(["Ann swaps, then Bo swaps the hat.", "Cy swapped it.", "Di keeps a cup."], size=1)
    ['swaps']
    """
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

    sample = rationales[:_ENOUGH_RATIONALES]
    words = {word for rationale in sample for word in _WORD.findall(rationale)} - ENGLISH_STOP_WORDS
    roots = {word: word for word in words}
    for root in sorted(words | _TALK, key=lambda word: (-len(word), word)):
        roots |= {word: root for word in _inflections(root) if word in words}

    def content_words(rationale: str) -> Iterator[str]:
        return (
            roots[word] for word in _WORD.findall(rationale) if word in roots and roots[word] not in _TALK
        )

    if set(roots.values()) <= _TALK:
        return []
    counter = CountVectorizer(analyzer=content_words, dtype=np.float64)
    counts = counter.fit_transform(sample)
    share = counts.getnnz(axis=0) / len(sample)
    spread = np.sqrt(np.maximum(counts.power(2).mean(axis=0).A1 - counts.mean(axis=0).A1 ** 2, 0))
    merit = np.where(share >= _MIN_SHARE, share * spread, 0).round(9)
    best = np.argsort(-merit, kind="stable")[:size]
    return counter.get_feature_names_out()[best[merit[best] > 0]].tolist()


def _inflections(word: str) -> list[str]:
    """Return a word and its regular English forms. Some are no words, which does no harm.

    >>> _inflections("trade")
    ['trade', 'trades', 'traded', 'trading']
    """
    if word.endswith("e"):
        return [word[:-1] + ending for ending in ("e", "es", "ed", "ing")]
    if re.search("[^aeiou]y$", word):
        return [word[:-1] + ending for ending in ("y", "ies", "ied", "ying")]
    if re.search("[^sui]s$", word):
        return [word, *_inflections(word[:-1])]
    return [word + ending for ending in ("", "s", "es", "ed", "ing", f"{word[-1]}ed", f"{word[-1]}ing")]


def _any_inflection(phrase: str) -> str:
    words = (
        f"(?:{'|'.join(_inflections(word))})" if word.isalpha() else re.escape(word)
        for word in phrase.split()
    )
    # Scripts with no spaces between words have no boundary to look for.
    start = r"(?<!\w)" if _SPACED_SCRIPT.match(phrase[0]) else ""
    end = r"(?!\w)" if _SPACED_SCRIPT.match(phrase[-1]) else ""
    return start + r"[\s-]+".join(words) + end
