"""Guess a reply's next tokens from its own past, so that one pass of the model can confirm several.

Reasoning repeats the question and the demos a great deal. A guess is kept only if the model chooses the
same token, so guessing changes the speed and never the reply.
"""

import numpy as np

from cotkit.models.embedded.sampler import Tokens

MAX_MATCH = 16
MAX_DRAFT = 8


def draft(tokens: Tokens, min_chance: float) -> list[int]:
    """Return what followed the longest earlier match of the ending, as far as it is likely enough.

    >>> draft(np.array([1, 2, 3, 4, 5, 6, 9, 1, 2, 3]), min_chance=0.25)
    [4, 5]
    """
    ends, matched = np.arange(len(tokens) - 1), 0
    while matched < MAX_MATCH:
        longer = ends[(ends >= matched) & (tokens[ends - matched] == tokens[-1 - matched])]
        if not len(longer):
            break
        ends, matched = longer, matched + 1
    if not matched:
        return []
    # A match of n tokens goes on about n times in n + 3.
    following = tokens[ends[-1] + 1 :][:MAX_DRAFT]
    lengths = matched + np.arange(len(following))
    return following[np.cumprod(lengths / (lengths + 3)) >= min_chance].tolist()
