"""Match two lists of texts, or one with itself. A text is embedded once, and a pair scored once."""

import logging
import math
import re
from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from numbers import Integral
from typing import Any, NamedTuple

from cotkit.answers import says_none
from cotkit.data.formats.cells import quoted
from cotkit.data.values import is_placeholder
from cotkit.errors import InputError
from cotkit.execution.phases import phase
from cotkit.matching.candidates import Pair, WorkCache, embed_texts, nearest
from cotkit.matching.sides import read_sides
from cotkit.models import DEFAULT_EMBEDDER
from cotkit.programs.sts import EMBEDDING, TOP_SCORE
from cotkit.programs.sts_plus import SAME_MEANING, SAME_SUBJECT, STSPlus

DEFAULT_TOP = 3
_FEWEST_CANDIDATES = 5
_SPARE_CANDIDATES = 2  # An embedder puts a text's negation before its paraphrases.
_PAIRS_A_BATCH = 32
_DECIMALS = 3

logger = logging.getLogger(__name__)

_SIZE = r"x{1,3}[sl]|[2-6]xl"
_EDITION = rf"{_SIZE}|pro|max|plus|mini|ultra|lite|air|se|fe|ti|super|mk|mark|i{{2,3}}|iv"
# A number, the letters that are joined to it, any words for an edition, and the word that follows.
_CODE = re.compile(
    rf"(?<!\d)(\d++)([a-z]++|\+(?![ ]?\d))?+((?:[ -](?:{_EDITION})\b)*+)(?=(?:[ -]([a-z]++))?)"
)
_SIZES = re.compile(rf"\b(?:{_SIZE}|(?<!['’])(?<!\d )[sml](?![.'’]\w))\b")
_NO_CODE = re.compile(r"st|nd|rd|th|[ap]m|x|h|in|lbs?|[kmc]?[glm]|[kmgt]b")


class Match(NamedTuple):
    """Two rows that mean the same, counted from 0."""

    left: int
    right: int
    score: float


def match(
    left: object,
    right: object | None = None,
    *,
    threshold: float | None = None,
    top: int = DEFAULT_TOP,
    scorer: Any = None,
    candidates: int | None = None,
    input: str | Sequence[str] = (),
    right_input: str | Sequence[str] = (),
) -> list[Match]:
    """Return the pairs of rows that mean the same, by left row and then best first.

        cotkit.match(["Can I pay by card?"], ["Where is my parcel?", "Is it possible to pay by card?"])

    Args:
        left, right: each a list of texts or records, a Series, a DataFrame, a Dataset or a file's path.
            With no `right`, the left is matched with itself, and a pair has its earlier row on the left.
        threshold: the least score of a match. By default `SAME_MEANING`, on the scale from 0 to 4.
        top: the most matches for a left row.
        scorer: a program that gives two sentences a `score`. By default `STSPlus()`. One that scores
            on another scale needs a `threshold`.
        candidates: how many of a row's nearest texts are scored. By default 5, or 2 more than `top`.
        input: the columns to compare, if there are several. By default the likeliest one.
        right_input: the same for `right`, where they differ.
    """
    first, second = read_sides(left, right, {"input": input}, {"input": right_input} if right_input else {})
    settings = {"threshold": threshold, "top": top, "scorer": scorer, "candidates": candidates}
    return Matcher(first.texts, second.texts if second else None, **settings).pairs()


def duplicates(rows: object, *, input: str | Sequence[str] = (), **settings: Any) -> list[list[int]]:
    """Return the groups of rows that mean the same as their group's first. It takes what `match` takes."""
    side, _ = read_sides(rows, None, {"input": input}, {})
    return Matcher(side.texts, **settings).groups()


class Matcher:
    """Texts by row, and the settings of `match`. Set `work` before asking it, to have it resume."""

    def __init__(
        self,
        left: Mapping[int, str],
        right: Mapping[int, str] | None = None,
        *,
        threshold: float | None = None,
        top: int = DEFAULT_TOP,
        scorer: Any = None,
        candidates: int | None = None,
    ) -> None:
        self.scorer = STSPlus() if scorer is None else scorer
        self.threshold = _checked_threshold(threshold, self.scorer)
        self.top = _checked_count("top", top)
        usual = max(_FEWEST_CANDIDATES, top + _SPARE_CANDIDATES)
        self.candidates = usual if candidates is None else _checked_count("candidates", candidates)
        self.work = WorkCache()
        self._alone = right is None
        # The left's come first, in the order of their rows.
        self._texts = list(dict.fromkeys([*left.values(), *(right or {}).values()]))
        self._left = self._rows_of_texts(left)
        self._right = self._left if right is None else self._rows_of_texts(right)

    def pairs(self) -> list[Match]:
        """Give each left row its `top` best matches. In one list, these are later rows: no pair repeats."""
        pairs = [
            Match(row, *partner)
            for text in self._links
            for row in self._left[text]
            for partner in islice(self._partners(text, after=row if self._alone else -1), self.top)
        ]
        if self._alone:
            # A row that is in no pair yet, as its matches all lie before it, still gets the best of them.
            paired = {row for pair in pairs for row in (pair.left, pair.right)}
            for text, linked in self._links.items():
                best, score = next(iter(linked.items()))
                unpaired = (row for row in self._left[text] if row not in paired)
                pairs += [Match(self._left[best][0], row, score) for row in unpaired]
        return sorted(pairs, key=lambda pair: (pair.left, -pair.score, pair.right))

    def groups(self) -> list[list[int]]:
        """Return the rows of each group in a list that is matched with itself. Each row matches the first."""
        groups: list[list[int]] = []
        ungrouped = set(self._links)
        with phase("grouping texts", len(ungrouped)) as advance:
            for first in sorted(ungrouped):
                if first in ungrouped:
                    texts = self._group(first, ungrouped)
                    ungrouped.difference_update(texts)
                    groups.append(sorted(row for text in texts for row in self._left[text]))
                    advance(len(texts))
        return [rows for rows in groups if len(rows) > 1]

    @cached_property
    def proposed(self) -> list[Pair]:
        """The pairs of texts that are worth scoring."""
        if not (self._left and self._right):
            return []
        vectors = embed_texts(self._texts, getattr(self.scorer, "embedder", DEFAULT_EMBEDDER), self.work)
        corpus = list(self._right)
        # Alone, a text is one of its own nearest.
        found = nearest(vectors[: len(self._left)], vectors[corpus], self.candidates + self._alone, self.work)
        least = _least_cosine(self.threshold, self.scorer)
        pairs = {
            self._pair(text, corpus[at])
            for text, neighbours in enumerate(found)
            for at, cosine in neighbours.tolist()
            if cosine >= least and corpus[at] != text
        }
        # A copy is proposed even where texts with the very same vector crowd it out.
        copied = (text for text in self._left if len(self._right.get(text, ())) > self._alone)
        pairs.update((text, text) for text in copied)
        empty = {at for at, text in enumerate(self._texts) if is_placeholder_text(text)}
        return sorted(filter(empty.isdisjoint, pairs))

    @cached_property
    def _links(self) -> dict[int, dict[int, float]]:
        """For each text, those that match it and their scores, best first."""
        unscored = self._unscored(self.proposed)
        with phase("scoring pairs", len(unscored)) as advance:
            for start in range(0, len(unscored), _PAIRS_A_BATCH):
                self._score(batch := unscored[start : start + _PAIRS_A_BATCH])
                advance(len(batch))
        self._warn_of_unscorable()
        links: dict[int, dict[int, float]] = {}
        passed = [(score, *pair) for pair in self.proposed if (score := self._passing(pair)) is not None]
        for score, text, other in sorted(passed, key=lambda each: (-each[0], each[1] != each[2])):
            links.setdefault(text, {})[other] = score
            if self._alone:
                links.setdefault(other, {})[text] = score
        return links

    def _partners(self, text: int, after: int) -> Iterator[tuple[int, float]]:
        for other, score in self._links[text].items():
            rows = self._right[other]
            yield from ((rows[at], score) for at in range(bisect(rows, after), len(rows)))

    def _group(self, first: int, ungrouped: set[int]) -> list[int]:
        """Return `first` and the texts that match it. Links only say where to look, so chains do not count.

        Each link leads to one more score at most, so the work grows no faster than the links.
        """
        group, joined, asked = [first], [first], {first}
        while reached := (ungrouped & {other for text in joined for other in self._links[text]}) - asked:
            asked |= reached
            joined = self._same_as(first, sorted(reached))
            group += joined
        return group

    def _same_as(self, first: int, others: list[int]) -> list[int]:
        pairs = {other: self._pair(first, other) for other in others}
        if unscored := self._unscored(pairs.values()):
            self._score(unscored)
        return [other for other, pair in pairs.items() if self._passing(pair) is not None]

    def _unscored(self, pairs: Iterable[Pair]) -> list[Pair]:
        """Longest first, so that a batch needs little padding, and an estimate is not too hopeful."""
        missing = (pair for pair in pairs if pair not in self.work.scores)
        return sorted(missing, key=lambda pair: -sum(len(self._texts[text]) for text in pair))

    def _score(self, pairs: list[Pair]) -> None:
        texts = [(self._texts[text], self._texts[other]) for text, other in pairs]
        if hasattr(self.scorer, "scores"):
            scores = self.scorer.scores(texts)
        else:
            scores = [self.scorer(sentence1=first, sentence2=second).score for first, second in texts]
        rounded = (
            None if each is None or math.isnan(each) else round(float(each), _DECIMALS) for each in scores
        )
        self.work.keep_scores(dict(zip(pairs, rounded, strict=True)))

    def _passing(self, pair: Pair) -> float | None:
        if (score := self.work.scores[pair]) is None or score < self.threshold:
            return None
        # "Ink 305XL" is on the subject of "Ink 305", but is another thing.
        if _is_on_our_scale(self.scorer) and differ_in_model_number(*(self._texts[text] for text in pair)):
            score = min(score, SAME_SUBJECT)
        return score if score >= self.threshold else None

    def _warn_of_unscorable(self) -> None:
        if failed := [pair for pair in self.proposed if self.work.scores[pair] is None]:
            logger.warning(
                "%s of the candidates got no score and cannot match, such as %s and %s. If the encoders "
                "cannot read their letters, name multilingual ones.",
                f"{len(failed):,}",
                *(quoted(self._texts[text]) for text in failed[0]),
            )

    def _pair(self, text: int, other: int) -> Pair:
        return (other, text) if self._alone and other < text else (text, other)

    def _rows_of_texts(self, texts: Mapping[int, str]) -> dict[int, list[int]]:
        positions = {text: at for at, text in enumerate(self._texts)}
        rows: dict[int, list[int]] = {}
        for row, text in texts.items():
            rows.setdefault(positions[text], []).append(row)
        return rows


def _is_on_our_scale(scorer: Any) -> bool:
    return isinstance(scorer, STSPlus) and not scorer.calibration


def _least_cosine(threshold: float, scorer: Any) -> float:
    """Return the cosine below which full marks from the other encoders could not reach the threshold.

    Long texts are scored by their passages, and for them this is an estimate.
    """
    if not _is_on_our_scale(scorer):
        return -math.inf
    share = scorer.weights[EMBEDDING] / sum(scorer.weights.values())
    shortfall = 1 - threshold / TOP_SCORE
    return 1 - shortfall / share - 10**-_DECIMALS if shortfall < share else -math.inf


def _checked_threshold(threshold: float | None, scorer: Any) -> float:
    if not (callable(scorer) or hasattr(scorer, "scores")):
        raise InputError(f"The scorer {quoted(scorer)} is no program. Pass one such as cotkit.STSPlus().")
    fitted = getattr(scorer, "calibration", None)
    if threshold is None and fitted:
        raise InputError(
            f"The scorer is fitted to {fitted['low']:g} to {fitted['high']:g}. Give a threshold."
        )
    if threshold is None:
        return SAME_MEANING
    if math.isnan(threshold) or (_is_on_our_scale(scorer) and not 0 <= threshold <= TOP_SCORE):
        raise InputError(
            f"The threshold is {threshold:g}. Give a score from 0 to {TOP_SCORE:g}; "
            f"texts mean the same from {SAME_MEANING:g} up."
        )
    return threshold


def _checked_count(name: str, count: int) -> int:
    if not isinstance(count, Integral) or count < 1:
        raise InputError(f"{name} is {count!r}. Give a whole number of at least 1.")
    return count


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
