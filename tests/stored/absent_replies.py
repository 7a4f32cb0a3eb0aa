"""The model that wrote the samples in absent/, where a message need not give a name or a number of guests."""

import re

from tests.fake_vllm import Says

# What it says for the name and the guests of each message.
SAID = {
    "Ann here, we are 4.": ("Ann", "4"),
    "A table for 7, please.": ("null", "7"),
    "This is Bo, is the terrace open?": ("Bo", "null"),
    "OK.": ("null", "null"),
    "Do you have parking?": ("null", "2"),  # Invented.
    "Cy, and a dozen of us.": ("Cy", "a good many"),  # Unreadable.
    "Di writes at length about a party of 9.": (None, None),  # Cut off, whatever is asked.
    "Ed and 2 friends.": ("Ed", "2"),  # Wrong.
}


def booking(body, said=SAID):
    asked = "\n".join(message["content"] for message in body["messages"] if message["role"] == "user")
    name, guests = said[max(said, key=asked.rfind)]
    if name is None:
        return Says("Let me read all of it and", "length")
    if cue := re.search(r"^(name|guests)\b.*:\Z", body["messages"][-1]["content"], re.MULTILINE):
        return f" {name if cue[1] == 'name' else guests}"
    return f"I look for a name. Then I count the guests.\n\nFinal answers:\nname: {name}\nguests: {guests}"


def hasty(body):
    """Another model, which gives a name or a number where the first says null, and counts Ed in."""
    changed = {
        "A table for 7, please.": ("Guest", "7"),
        "This is Bo, is the terrace open?": ("Bo", "1"),
        "OK.": ("null", "1"),
        "Ed and 2 friends.": ("Ed", "3"),
    }
    return booking(body, SAID | changed)
