"""Give a row no label, or several, by asking of one label at a time whether it fits.

A small model seldom picks a label such as "other", and writes a poor list. It does better at Yes or No.
"""

import math
from collections.abc import Callable, Generator, Iterable, Mapping
from itertools import islice
from typing import Any, NamedTuple

from dspy.adapters import Prompt
from dspy.lm15 import Message

from cotkit.programs.adapter import Ask, Reply
from cotkit.programs.label_sets import SHORTLIST_SIZE
from cotkit.programs.label_tree import ranked
from cotkit.programs.logprobs import chance_of

MOST_ALL_CHECKED = 8  # Of more labels, only the likeliest are.
MISSES = 2  # In a row, after which the less likely labels are not asked about.
# Set in a demo that no one else has confirmed. In a check it would only harden the model's own habits.
SELF_LABELLED = "self_labelled"

# Log-odds. Half of the examples say Yes, and fewer than half of a task's labels fit a row.
_PRIOR_OF_SEVERAL = -0.5

Chances = dict[Any, float]  # By label, the likeliest first.
# Returns the log-odds that a label fits: infinite if they were read from a word, and None if unread.
Check = Callable[[Any], Generator[Ask, Reply, float | None]]


class FitQuestion(NamedTuple):
    task: str
    lines: str  # The row's inputs.
    label: str
    description: str = ""

    @property
    def message(self) -> Message:
        """The label comes last, so that a row's questions share all that stands before it."""
        task = f"Task: {self.task}\n" if self.task else ""
        about = f" ({self.description})" if self.description else ""
        name = self.label.replace("_", " ")
        return Message.user(f'{task}{self.lines}\nDoes it fit the label "{name}"{about}?')


_REVIEW = "Tag the review.", "Review: The soup was cold, and the waiter ignored us."
_TICKET = "", "Ticket: Why does the app crash when I log in?"
_ROUTE = "Route the email."
# Of other tasks, so that no user's row is a demo.
_EXAMPLES = [
    (FitQuestion(*_REVIEW, "service"), True),
    (FitQuestion(*_REVIEW, "price"), False),
    (FitQuestion(_ROUTE, "Email: Can I move my flight to Friday?", "cancel flight"), False),
    (FitQuestion(_ROUTE, "Email: Hello, my suitcase never came.", "lost baggage", "a bag is missing"), True),
    (FitQuestion("", "Note: Tuesday, around five", "complaint", "is unhappy with something"), False),
    (FitQuestion("Name the mood.", "Post: At last, I passed my driving test!", "joy"), True),
    (FitQuestion(*_TICKET, "question", "asks for information"), True),
    (FitQuestion(*_TICKET, "forgot password"), False),
]


def fit_prompt(demos: Iterable[tuple[FitQuestion, bool]], question: FitQuestion) -> Prompt:
    turns = [
        message
        for asked, fits in (*_EXAMPLES, *demos)
        for message in (asked.message, Message.assistant("Yes" if fits else "No"))
    ]
    return Prompt((*turns, question.message), "Answer Yes or No.")


def one_or_none(shares: Chances, check: Check) -> Generator[Ask, Reply, tuple[Chances, bool]]:
    """Return the chances with None's, and whether they are more than a word's verdict.

    None stands to the likeliest label as No does to Yes. With no verdict there are no chances.
    """
    likeliest, share = next(iter(shares.items()))
    if (log_odds := (yield from check(likeliest))) is None:
        return {}, False
    chances = {label: each * chance_of(log_odds) for label, each in shares.items()}
    return ranked(chances | {None: share * chance_of(-log_odds)}), math.isfinite(log_odds)


def several(shares: Mapping[Any, float], check: Check) -> Generator[Ask, Reply, tuple[Chances, bool]]:
    """Return each label's own chance, and whether they are more than words' verdicts.

    One that is not asked about has the odds of the least likely that was, less as its share is less.
    """
    found: dict[Any, float] = {}
    misses = 0
    for label in islice(shares, SHORTLIST_SIZE):
        if (log_odds := (yield from check(label))) is None:
            return {}, False
        found[label] = log_odds + _PRIOR_OF_SEVERAL
        misses = 0 if found[label] > 0 else misses + 1
        if misses == MISSES and len(shares) > MOST_ALL_CHECKED:
            break
    least, last = min(_PRIOR_OF_SEVERAL, *found.values()), min(map(shares.__getitem__, found))
    every = {label: least + math.log(min(share / last, 1)) for label, share in shares.items()} | found
    in_order = sorted(every, key=lambda label: -every[label])
    return {label: chance_of(every[label]) for label in in_order}, all(map(math.isfinite, found.values()))
