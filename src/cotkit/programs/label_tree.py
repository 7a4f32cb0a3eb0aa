"""Work out each label's probability from a server's lists of likely next tokens.

The labels form a tree of their beginnings. A reply shares out the chance of one branch along the tokens that
it wrote, and the branches that still hold several labels are asked about in turn, the likeliest first.
No tokenizer is needed, as tokens are matched by their text.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate, pairwise, takewhile
from statistics import median_high
from typing import Any

from dspy.lm15 import TokenLogprob, TopLogprob

from cotkit.programs.adapter import Reply

# A lighter branch is shared evenly among its labels, unless it could hold the likeliest of all.
_WORTH_ASKING = 0.05
# Shares that add up to less say nothing: the model meant to write something else. The second is lower, as
# a small model often begins a label rightly and then misspells it.
_LEAST_BEGUN, _LEAST_FINISHED = 0.05, 0.01
_LEAST_CHANCE = 1e-12
_REMEMBERED = 1024
_LONGEST_CHARACTER = 4  # In bytes, each of which may be a token.
_BROKEN = "\ufffd"  # What a token decodes to that holds only a part of a character.
_END = "\0"
_WRAPPING = " \n*`\"'“‘(["
_SEPARATORS = re.compile(r"[ _-]+")
_HEADING = re.compile(r"\A\W*[\w ]{1,40}\**:\**\s*")  # The cue, said again.
# These open sentences more often than labels, so "The" alone does not count for "theatre".
_OPENERS = frozenset({"a", "an", "i", "it", "the", "there", "this"})

Labels = tuple[str, ...]


@dataclass(frozen=True)
class Branch:
    written: str  # As the model spelt it.
    chance: float
    labels: Labels  # Those that it may yet become.


class LabelTree:
    """The chance of each label, as far as the replies so far tell it."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._spellings = _spellings_of(tuple(labels))
        self._settled = dict.fromkeys(labels, 0.0)
        self._guessed = dict.fromkeys(labels, _LEAST_CHANCE)  # For the tokens that were not listed.
        # By the key of what is written, so that " card" and "Card" are one branch.
        self._open = {"": Branch("", 1.0, self._spellings.labels)}
        self._begun = 0.0  # The chance that the model starts on any label.
        self._unanswered = 0.0  # That of the likeliest branch whose reply told nothing.

    @property
    def is_a_guess(self) -> bool:
        """Whether the labels have little chance in all, or the likeliest owes its lead to unlisted tokens."""
        pending = sum(branch.chance for branch in self._open.values() if not self._is_vague(branch))
        if self._begun < _LEAST_BEGUN or sum(self._settled.values()) + pending < _LEAST_FINISHED:
            return True
        best = next(iter(self.probabilities()))
        begun = any(best in branch.labels and key for key, branch in self._open.items())
        return not begun and max(self._guessed[best], self._unanswered) > self._settled[best]

    def take(self) -> Branch | None:
        """Return the branch to ask about next, for `follow`, or None if none is worth a request."""
        if not self._open:
            return None
        key = max(self._open, key=lambda key: self._open[key].chance)
        total = sum(self._settled.values()) + sum(branch.chance for branch in self._open.values())
        bar = min(_WORTH_ASKING * total, max(self._settled.values()))
        return self._open.pop(key) if self._open[key].chance > bar else None

    def tokens_to_part(self, branch: Branch) -> int:
        """Return how many more tokens will probably tell a branch's labels apart."""
        return self._spellings.tokens_to_part(branch.written, branch.labels)

    def is_ignored(self, branch: Branch, reply: Reply) -> bool:
        """Say whether a reply that was to go on from a branch goes on from less, or starts afresh."""
        if not (reply.prefilled and reply.logprobs):
            return False
        steps = _steps(reply)
        # Many templates trim the message that is continued, and the model then writes its last space again.
        spaces = sum(chance for token, chance in steps[0][1].items() if token[0].isspace())
        if branch.written[-1:].isspace() and spaces > _WORTH_ASKING:
            return True
        first = next((text for text in accumulate(token for token, _ in steps) if text.strip()), "")
        if not self._spellings.key(first) or self._spellings.begun(branch.written + first, branch.labels):
            return False
        labels = branch.labels if self._is_vague(branch) else self._spellings.labels
        return bool(self._spellings.fitting(first, labels))

    def follow(self, branch: Branch, reply: Reply) -> None:
        """Share out the chance of a branch by the reply to it, which goes on from it or starts afresh."""
        if reply.prefilled or not branch.written:
            if answer := self._answer_in(reply, branch.labels):
                self._walk(branch, answer)
            return
        within = LabelTree(branch.labels)
        within.follow(within._open.pop(""), reply)
        if within.is_a_guess:
            self._unanswered = max(self._unanswered, branch.chance)
            for label in branch.labels:
                self._guessed[label] += branch.chance / len(branch.labels)
            return
        self._begun += branch.chance if self._is_vague(branch) else 0
        for label, share in within.probabilities().items():
            self._settled[label] += share * branch.chance

    def probabilities(self) -> dict[str, float]:
        chances = {label: chance + self._guessed[label] for label, chance in self._settled.items()}
        for branch in self._open.values():
            for label in branch.labels:
                chances[label] += branch.chance / len(branch.labels)
        return ranked(chances)

    def _answer_in(self, reply: Reply, labels: Labels) -> Reply | None:
        """Return a reply from where its label would be, or None if it was still thinking or leading up."""
        if reply.prefilled:
            return None if reply.opens_a_thought else reply
        # A reasoning parser may file a lone word as a thought.
        said = reply.text or (reply.thought if len(reply.thought.split()) == 1 else "")
        if not self._spellings.fitting(said, labels):
            said = _HEADING.sub("", said)
        if not said or (reply.cut_off and not self._spellings.fitting(said, labels)):
            return None
        if said == reply.text and not (reply.thought or reply.opens_a_thought):
            return reply
        texts = [_text(token) for token in reply.logprobs]
        start = "".join(texts).rfind(said)
        before = sum(end <= start for end in accumulate(map(len, texts)))
        return replace(reply, text=said, logprobs=reply.logprobs[before:]) if start >= 0 else None

    def _walk(self, branch: Branch, reply: Reply) -> None:
        """Divide a branch at each token of its reply, for as long as the reply stays among open branches."""
        for chosen, listed in _steps(reply):
            self._divide(branch, listed)
            written = branch.written + chosen
            if not (onward := self._open.pop(self._spellings.key(written), None)):
                return
            branch = replace(onward, written=written)
        if reply.cut_off and reply.logprobs:
            self._place(branch)
        else:  # Some servers list nothing for the token that ends a reply.
            self._divide(branch, {_END: 1.0})

    def _divide(self, branch: Branch, listed: Mapping[str, float]) -> None:
        """Share out a branch's chance among its next tokens. A label with no listed token gets a guess."""
        readable = _readable(listed)
        unlisted = set(branch.labels)
        for token, chance in readable.items():
            written = branch.written + token
            if labels := self._spellings.fitting(written, branch.labels):
                self._place(onward := Branch(written, branch.chance * chance, labels))
                self._begun += onward.chance if self._is_vague(branch) and not self._is_vague(onward) else 0
                unlisted.difference_update(labels)
        # A missing token is less likely than the last on the list, unless it is one that cannot be read.
        most = max((listed[token] for token in listed.keys() - readable), default=min(listed.values()))
        left_over = max(1 - sum(readable.values()), 0)
        for label in unlisted:
            self._guessed[label] += branch.chance * min(most / 2, left_over / len(unlisted))

    def _place(self, branch: Branch) -> None:
        key = self._spellings.key(branch.written)
        first, *others = branch.labels
        if not (others or self._is_vague(branch)):
            self._settled[first] += branch.chance
        elif twin := self._open.get(key):
            likelier = max(twin, branch, key=lambda each: each.chance)
            self._open[key] = replace(likelier, chance=twin.chance + branch.chance)
        else:
            self._open[key] = branch

    def _is_vague(self, branch: Branch) -> bool:
        """Say whether all that is written is a quote, a space or a word such as "The"."""
        key = self._spellings.key(branch.written)
        return not key or (key in _OPENERS and key != self._spellings.keys[branch.labels[0]])


def ranked(chances: Mapping[Any, float]) -> dict[Any, float]:
    """Return each label's share of the chance that all of them have, the likeliest first."""
    total = sum(chances.values())
    return {label: chances[label] / total for label in sorted(chances, key=lambda each: -chances[each])}


class _Spellings:
    """Letter case, separators and opening quotes do not count, unless they are all that parts two labels.

    >>> labels = ("card", "card_arrival", "refund")
    >>> [_Spellings(labels).fitting(written, labels) for written in (" Card", " card arr", '"card"', "cards")]
    [('card', 'card_arrival'), ('card_arrival',), ('card',), ()]
    """

    def __init__(self, labels: Labels) -> None:
        self.labels = labels
        # Row after row, a model lists much the same tokens.
        self.key = lru_cache(_REMEMBERED)(self._key)
        self.fitting = lru_cache(_REMEMBERED)(self._fitting)
        self.tokens_to_part = lru_cache(_REMEMBERED)(self._tokens_to_part)
        # The article "a" is not the option A.
        self._keeps_case = all(len(label) == 1 and label.isupper() for label in labels)
        self._is_loose = len({self._loose(label).rstrip() for label in labels} - {""}) == len(labels)
        self.keys = {label: self._key(label).rstrip() for label in labels}

    def _key(self, text: str) -> str:
        return self._loose(text) if self._is_loose else text.lstrip()

    def _loose(self, text: str) -> str:
        loose = _SEPARATORS.sub(" ", text).lstrip(_WRAPPING)
        return loose if self._keeps_case else loose.casefold()

    def begun(self, written: str, labels: Labels) -> Labels:
        key = self.key(written)
        # The stop in "1." may end the label 1, or go on to 1.5.
        unstopped = key.rstrip(".,")
        return tuple(
            each for each in labels if self.keys[each].startswith(key) or self.keys[each] == unstopped
        )

    def _fitting(self, written: str, labels: Labels) -> Labels:
        """Return those of `labels` that a reply which opens with `written` may be giving."""
        if begun := self.begun(written, labels):
            return begun
        key = self.key(written)
        whole = [each for each in labels if key.startswith(self.keys[each])]
        ended = [each for each in whole if not key[len(self.keys[each])].isalnum()]
        return tuple(sorted(ended, key=len)[-1:])

    def _tokens_to_part(self, written: str, labels: Labels) -> int:
        start = len(self.key(written))
        rests = sorted(self.keys[label][start:] for label in labels)
        shared = median_high([_shared_bytes(*pair) for pair in pairwise(rests)] or [0])
        # Digits, signs and other scripts may come after a token that is only a space or a first byte.
        are_words = all(re.match(r" ?[A-Za-z]|$", rest) for rest in rests)
        return 1 + math.ceil(shared / 2) + (0 if are_words else _LONGEST_CHARACTER)


_spellings_of = lru_cache(maxsize=64)(_Spellings)


def _shared_bytes(one: str, other: str) -> int:
    columns = zip(one.encode(), other.encode(), strict=False)
    return len(list(takewhile(lambda column: column[0] == column[1], columns)))


def _steps(reply: Reply) -> list[tuple[str, dict[str, float]]]:
    """Return each token that the model wrote, with the chances of it and of those listed beside it."""
    texts = [_text(token) for token in reply.logprobs]
    steps: list[tuple[str, dict[str, float]]] = []
    for at, token in enumerate(reply.logprobs):
        listed: dict[str, float] = {}
        for top in token.top:
            text = _text(top)
            listed[text] = listed.get(text, 0) + math.exp(top.logprob)
        # vLLM shows the first part of a character as no text, and llama.cpp so shows the reply's end.
        if _BROKEN in texts[at] or (texts[at] == _END and at + 1 < len(texts)):
            # No request can go on from half a character, so the rest of the reply is one step.
            rest = reply.text.removeprefix("".join(texts[:at]).lstrip()).partition(_BROKEN)[0]
            chance = math.exp(sum(each.logprob for each in reply.logprobs[at:]))
            return [*steps, (rest, {rest: chance, _BROKEN: chance} | _readable(listed))]
        steps.append((texts[at], {texts[at]: math.exp(token.logprob)} | listed))
    return steps


def _readable(listed: Mapping[str, float]) -> dict[str, float]:
    return {token: chance for token, chance in listed.items() if _BROKEN not in token}


def _text(token: TokenLogprob | TopLogprob) -> str:
    text = bytes(token.bytes).decode(errors="replace") if token.bytes else token.token
    return f" {text[1:]}" if text.startswith(("▁", "Ġ")) else text or _END
