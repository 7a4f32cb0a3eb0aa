"""Ask a pool's question again, for a brief rationale. An answer that holds is likely to be right."""

from dataclasses import replace

import dspy

from cotkit.programs import CoT
from cotkit.programs.voting import agree
from cotkit.selectors.asking import ask
from cotkit.selectors.patterns import count_steps, operators
from cotkit.selectors.traces import Trace

RETELLINGS = 2
"""The most replies that `retell` asks for."""

_BE_BRIEF = "Reason in at most three short sentences."
# A small model copies the length of examples far better than it follows a request to be brief.
_BRIEF_EXAMPLES = [
    (
        "A beekeeper fills 7 crates with 6 jars of honey each, and sells 15 of the jars. "
        "How many jars does she still have?",
        "She fills 7 crates with 6 jars each, so she has 7 * 6 = 42 jars. "
        "She sells 15, so she still has 42 - 15 = 27 jars.",
        27,
    ),
    (
        "Ines knitted 31 hats and 9 scarves. She knitted 12 more hats than Omar. "
        "How many hats did Omar knit?",
        "Ines knitted 12 more hats than Omar, so Omar knitted 12 fewer than Ines. "
        "Omar knitted 31 - 12 = 19 hats.",
        19,
    ),
    (
        "Vera is taller than Wes. Wes is taller than Yusuf. Is Yusuf taller than Vera?",
        "Vera is taller than Wes, who is taller than Yusuf. So Vera is taller than Yusuf.",
        "no",
    ),
    (
        "Some geese were on a pond. After 8 flew off and 5 landed, there were 23. "
        "How many geese were there at first?",
        "Before the 5 landed, there were 23 - 5 = 18 geese. "
        "Before the 8 flew off, there were 18 + 8 = 26 geese.",
        26,
    ),
    (
        "Four friends rent a boat for 3 hours at $24 an hour, and get 25% off. "
        "They share the cost equally. How much does each pay?",
        "The boat costs 3 * 24 = 72 dollars. "
        "The discount is 72 * 0.25 = 18 dollars, so they pay 72 - 18 = 54 dollars. "
        "There are 4 friends, so each pays 54 / 4 = 13.5 dollars.",
        13.5,
    ),
]


def brief_copy(predictor: dspy.Predict) -> dspy.Predict:
    """Return a copy that is steered to reason in few words."""
    brief = predictor.deepcopy()
    if isinstance(brief, CoT):
        brief.demos = [dspy.Example(question=q, rationale=r, answer=a) for q, r, a in _BRIEF_EXAMPLES]
    else:
        brief.demos = []
        brief.signature = brief.signature.with_instructions(f"{brief.signature.instructions}\n{_BE_BRIEF}")
    return brief


def retell(brief: dspy.Predict, reasoning: str, trace: Trace) -> Trace | None:
    """Return the trace with the shorter rationale, if a reply and a sample of `brief` give its answer."""
    retold = ask(brief, reasoning, trace)
    if not retold or retold.fault or retold.unsound or not agree(retold.answer, trace.answer):
        return None
    sampled = ask(brief, reasoning, trace, sampled=True)
    if not (sampled and agree(sampled.answer, trace.answer)):
        return None
    # A bare answer would teach the model not to reason.
    reasons = count_steps(retold.rationale) > 1 or operators(retold.rationale)
    is_better = reasons and len(retold.rationale) < len(trace.rationale)
    return replace(trace, rationale=retold.rationale) if is_better else trace
