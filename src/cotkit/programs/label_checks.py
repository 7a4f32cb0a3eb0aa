"""Ask whether one label applies to a row, as a closed question.

A small model seldom picks a label such as "other", and writes a poor list. It does better at Yes or No.
"""

from collections.abc import Sequence
from typing import NamedTuple

from dspy.adapters import Prompt
from dspy.lm15 import Message

_REQUEST = "Say whether the label applies. Answer Yes or No."


class Check(NamedTuple):
    """A question with its answer, for a prompt to show."""

    lines: str  # The row's inputs.
    label: str
    applies: bool


# Of other tasks, so that no user's row is a demo.
_EXAMPLES = [
    Check("Review: The soup was cold, and the waiter ignored us.", "service", True),
    Check("Review: The soup was cold, and the waiter ignored us.", "price", False),
    Check("Email: Can I move my flight to Friday?", "cancel flight", False),
    Check("Email: Can I move my flight to Friday?", "change date: wants another day", True),
    Check("Post: At last, I passed my driving test!", "happy", True),
    Check("Note: Tuesday, around five", "complaint: is unhappy with something", False),
    Check("Ticket: The app crashes when I log in.", "forgot password", False),
    Check("Headline: Late goal sends United into the final", "sport", True),
]


def check_prompt(task: str, demos: Sequence[Check], lines: str, label: str) -> Prompt:
    """Put the label last, so that a row's questions share all that comes before it."""
    turns = [
        message
        for each in (*_EXAMPLES, *demos)
        for message in (_question(each.lines, each.label), Message.assistant("Yes" if each.applies else "No"))
    ]
    return Prompt((*turns, _question(lines, label)), "\n\n".join(filter(None, [task, _REQUEST])))


def _question(lines: str, label: str) -> Message:
    return Message.user(f"{lines}\nDoes this label apply? {label.replace('_', ' ')}")
