"""Read a yes-or-no question's answer from the log-probabilities of one token."""

import math

from cotkit.programs.dialogue import Reply

ONE_TOKEN = {"max_tokens": 1, "temperature": 0.0, "logprobs": True, "top_logprobs": 20}
ODDS_OF_A_WORD = {"yes": math.inf, "no": -math.inf}
# Of Yes and No together. Even SmolLM2-135M-Instruct gives them more than half.
_LEAST_CHANCE = 0.25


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
