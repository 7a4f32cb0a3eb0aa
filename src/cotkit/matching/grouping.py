"""Gather matching texts into groups, without following a chain to where the meaning has changed."""

from collections.abc import Callable, Iterator

from cotkit.matching.pairing import Links


def gather(links: Links, same_as: Callable[[int, list[int]], list[int]]) -> Iterator[list[int]]:
    """Yield groups that hold each linked text once, and in which every text matches the first.

    Links only say where to look: `same_as(first, others)` returns the others that match the first itself.
    A link leads to one such question at most, so the work grows no faster than the links.

    >>> chain = {0: {1: 3.5}, 1: {0: 3.5, 2: 3.5}, 2: {1: 3.5}}
    >>> list(gather(chain, lambda first, others: [each for each in others if each - first < 2]))
    [[0, 1], [2]]
    """
    grouped: set[int] = set()
    for first in sorted(links):
        if first in grouped:
            continue
        group, joined, asked = [first], [first], {first}
        while reached := {other for text in joined for other in links[text] if other not in grouped} - asked:
            asked |= reached
            joined = same_as(first, sorted(reached))
            group += joined
        grouped.update(group)
        yield group
