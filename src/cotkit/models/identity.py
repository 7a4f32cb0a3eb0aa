"""What makes a model's replies, and what has changed between two records of it.

A server may not say which weights it has, so they are told apart by probes: their replies to a few fixed
questions. Greedy replies can differ with the batch, so one reply that differs proves nothing. Each
question is asked twice, and counts against the weights only if both sides agree with themselves beyond
the word where they part. Nearly all of the questions must.

A chat template that prints today's date changes the replies daily, so there the questions go round it.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from itertools import product, takewhile
from typing import Any

from dspy.lm15 import Response

Identity = dict[str, Any]
Replies = Mapping[str, Sequence[str]]

_FACTS = {
    "weights": "the weights",
    "base": "the weights under the adapter",
    "revision": "the revision",
    "template": "the chat template",
    "precision": "the precision",
}

PROBE_TOKENS = 16
PROBES = (
    "What is 48 times 13? How did you find it?",
    "Tell me one fact about 2 rivers and 3 cities.",
    "Write one sentence about 4 sailors and 9 maps.",
    "A shop has 12 lamps and gets 7 more. What should it do next?",
    "Invent a title for a book about 8 foxes and 21 bridges.",
    "Why might someone prefer 6 to 15?",
)
PLAIN_PROBES = tuple(f"Q: {question}\nA:" for question in PROBES)
_COMPARED_WORDS = 8
_SAME_ENOUGH = 2  # After so many matches, the other questions cannot change the verdict.
_FEWEST_PARTED = 3


def differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Compare two results of `LM.identity`. What either did not record is no change.

    >>> differences({"precision": "float32"}, {"precision": "int8", "revision": "12fd25f"})
    ['the precision changed from float32 to int8']
    """
    found = [
        f"{words} changed from {before[fact]} to {now[fact]}"
        for fact, words in _FACTS.items()
        if before.get(fact) and now.get(fact) and before[fact] != now[fact]
    ]
    if (old := before.get("sampling")) and (new := now.get("sampling")):
        found += [
            f"{name} changed from {old.get(name)} to {new.get(name)}"
            for name in sorted(old | new)
            if old.get(name) != new.get(name)
        ]
    if _from_other_weights(before.get("probes") or {}, now.get("probes") or {}):
        found.append(
            "the replies to a fixed probe changed, so the server has other weights, another template, "
            "or a template that prints today's date"
        )
    return found


def probe(
    ask: Callable[[str], str], probes: Sequence[str], expected: Replies, concurrency: int
) -> dict[str, list[str]]:
    """Return the replies to each question that gets one. It stops once enough are as `expected`."""

    def replies_to(question: str) -> list[str]:
        replies = [ask(question)]
        if _words(replies[0]) and not _match(replies, expected.get(question, ())):
            replies.append(ask(question))
        return [reply for reply in replies if _words(reply)]

    found: dict[str, list[str]] = {}
    with ThreadPoolExecutor(concurrency) as threads:
        each = threads.map if concurrency > 1 else map
        for questions in (probes[:_SAME_ENOUGH], probes[_SAME_ENOUGH:]) if expected else (probes,):
            found |= dict(zip(questions, each(replies_to, questions), strict=True))
            if all(_match(replies, expected.get(question, ())) for question, replies in found.items()):
                break
    return {question: replies for question, replies in found.items() if replies}


def comparable_text(response: Response) -> str:
    """Return a whole reply, or the opening of one that runs on, whose later words rounding often turns."""
    words = " ".join(getattr(part, "text", "") for part in response.message.parts).split()
    return " ".join(words[:_COMPARED_WORDS] if response.finish_reason == "length" else words)


def without_today(prompt: str) -> str:
    """Drop the lines that hold today's date, in any form, language or time zone. All have its year."""
    years = {str((date.today() + timedelta(days)).year) for days in (-1, 1)}
    return "\n".join(line for line in prompt.split("\n") if not any(year in line for year in years))


def _from_other_weights(before: Replies, now: Replies) -> bool:
    pairs = [(before[question], now[question]) for question in before.keys() & now.keys()]
    same, parted = sum(_match(*pair) for pair in pairs), sum(_parted(*pair) for pair in pairs)
    return parted >= _FEWEST_PARTED and parted > 2 * same


def _match(ours: Sequence[str], theirs: Sequence[str]) -> bool:
    return any(_words(one) == _words(other) for one, other in product(ours, theirs))


def _parted(ours: Sequence[str], theirs: Sequence[str]) -> bool:
    pairs = list(product(ours, theirs))
    steady = all(_match(side[:1], side[-1:]) for side in (ours, theirs))
    # From a server that varies, a reply that only runs on beyond another says nothing against it.
    if not steady and any(_agreement(pair) == len(_words(reply)) for pair in pairs for reply in pair):
        return False
    return max(map(_agreement, pairs)) < min(_agreement(ours), _agreement(theirs))


def _agreement(replies: Sequence[str]) -> int:
    """Return how many words the replies open with in common. Ending together counts as one more."""
    columns = zip(*([*_words(reply), ""] for reply in replies), strict=False)
    return len(list(takewhile(lambda words: len(set(words)) == 1, columns)))


def _words(reply: str) -> list[str]:
    return re.findall(r"\w+", reply)
