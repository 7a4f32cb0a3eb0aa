"""How confident a model was, by the log-probabilities of its replies."""

import math
from dataclasses import dataclass, field

from cotkit.programs.adapter import Reply


@dataclass
class NegativeLogLikelihood:
    """Minus the log-probability of all the replies for one row. It ranks rows, and no more.

    The total ranks rows better than the mean for a token, as each further step is one more chance to slip.
    """

    midpoint: float  # The total at which the confidence is a half.
    totals: list[float | None] = field(default_factory=list)

    def add(self, reply: Reply, used: str) -> None:
        """Count a reply up to the end of `used`. What the model ran on with says nothing of its answer."""
        tokens = list(reply.logprobs)
        unused = len(reply.text.partition(used)[2]) if used else 0
        while len(tokens) > 1 and 0 < len(tokens[-1].token) <= unused:  # From the end: a thought comes first.
            unused -= len(tokens.pop().token)
        if tokens or reply.text:
            self.totals.append(sum(-each.logprob for each in tokens if each.logprob < 0) if tokens else None)

    def add_decision(self, log_odds: float) -> None:
        """Count a choice between two words, of which the likelier was taken."""
        self.totals.append(math.log1p(math.exp(-abs(log_odds))))

    def confidence(self, *, answered: bool) -> float | None:
        """Return 1 for certain replies, 0 with no answer, and None if a reply has no log-probabilities.

        >>> rows = [NegativeLogLikelihood(10, totals) for totals in ([6, 4], [6, None], [])]
        >>> [row.confidence(answered=True) for row in rows]
        [0.5, None, None]
        """
        if None in self.totals or not self.totals:
            return None
        total = sum(filter(None, self.totals))
        return round(self.midpoint / (self.midpoint + total), 4) if answered else 0.0
