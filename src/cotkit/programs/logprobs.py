"""What the log-probabilities of a reply tell: how confident the model was, and the odds of Yes against No."""

import math
import re
from collections.abc import Generator
from dataclasses import dataclass, field

from dspy.adapters import Prompt

from cotkit.programs.adapter import NO_THINKING, Ask, Reply

WITH_LOGPROBS = {"temperature": 0.0, "logprobs": True, "top_logprobs": 20}
ONE_TOKEN = {"max_tokens": 1} | WITH_LOGPROBS
ODDS_OF_A_WORD = {"yes": math.inf, "no": -math.inf}
# Of Yes and No together. Even SmolLM2-135M-Instruct gives them more than half.
_LEAST_CHANCE = 0.25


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


def ask_yes_or_no(prompt: Prompt, *, scored: bool) -> Generator[Ask, Reply, float | None]:
    """Return the log-odds of Yes: infinite if they were read from a word, and None if it was neither."""
    reply = yield Ask(prompt, ONE_TOKEN if scored else {}, vllm_options=NO_THINKING)
    if (log_odds := log_odds_of_yes(reply)) is not None:
        return log_odds
    if scored and (lists_alternatives(reply) or is_thinking(reply)):
        reply = yield Ask(prompt, vllm_options=NO_THINKING)  # With room for a model that thinks first.
    return ODDS_OF_A_WORD.get(re.split(r"[.,!\n]", reply.text.lower())[0].strip("* "))


def chance_of(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds))


def is_thinking(reply: Reply) -> bool:
    # A reasoning parser may file a lone Yes or No as a thought.
    has_thought = reply.opens_a_thought or reply.thought.lower() not in ("", *ODDS_OF_A_WORD)
    return has_thought or (reply.cut_off and not (reply.text or reply.logprobs))


def lists_alternatives(reply: Reply) -> bool:
    return bool(reply.logprobs and reply.logprobs[0].top)


def log_odds_of_yes(reply: Reply) -> float | None:
    """Return None when the model would say something else: the odds of two unlikely words are noise."""
    if is_thinking(reply) or not lists_alternatives(reply):
        return None
    likeliest = reply.logprobs[0].top
    yes, no = (
        sum(math.exp(top.logprob) for top in likeliest if top.token.strip(" \n▁Ġ").lower() == word)
        for word in ("yes", "no")
    )
    if yes + no < _LEAST_CHANCE:
        return None
    # A word that is not listed is at most as likely as what the list leaves over, or its last entry.
    chances = [math.exp(top.logprob) for top in likeliest]
    unlisted = max(min(*chances, 1 - sum(chances)), 1e-12)
    return math.log(yes or unlisted) - math.log(no or unlisted)
