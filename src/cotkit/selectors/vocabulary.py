"""Find a task's process vocabulary in its pool, with no labels."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from cotkit.selectors.patterns import inflections

SIZE = 8
MIN_SHARE = 0.04
ENOUGH_RATIONALES = 2000

# A word that is ever in lower case is no name, and one at the start of a sentence adds little.
_WORD = re.compile(r"(?<![\w'’])[a-z]{3,}(?![\w'’])")
# Every rationale talks like this, whatever it does.
_TALK = {"answer", "correct", "does", "final", "given", "just", "know", "let", "means", "need", "option"}
_TALK |= {"question", "result", "step", "yes"}


def find_vocabulary(rationales: Sequence[str], size: int = SIZE) -> list[str]:
    """Return the words that best tell one way of reasoning from another, best first.

    A word of the process is in many rationales, unlike a word of one question's topic, and its count
    varies between them, unlike that of a stock phrase. So words rank by that share times that spread.

    >>> find_vocabulary(["Ann swaps, then Bo swaps the hat.", "Cy swapped it.", "Di keeps a cup."], size=1)
    ['swaps']
    """
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

    sample = rationales[:ENOUGH_RATIONALES]
    words = {word for rationale in sample for word in _WORD.findall(rationale)} - ENGLISH_STOP_WORDS
    roots = {word: word for word in words}
    for root in sorted(words | _TALK, key=lambda word: (-len(word), word)):
        roots |= {word: root for word in inflections(root) if word in words}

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
    merit = np.where(share >= MIN_SHARE, share * spread, 0).round(9)
    best = np.argsort(-merit, kind="stable")[:size]
    return counter.get_feature_names_out()[best[merit[best] > 0]].tolist()
