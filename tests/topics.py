"""Short texts on three topics, and models of known skill to label them."""

from itertools import product
from zlib import crc32

from tests.programs.label_model import LabelModel

THINGS = {
    "animals": "dog cat horse rabbit goat parrot lion sheep wolf otter",
    "food": "pizza soup bread cheese salad pasta cake curry sandwich pie",
    "vehicles": "truck car bus train van tractor scooter tram lorry taxi",
}
FRAMES = [
    f"{start} {{}} {end}"
    for start, end in product(("A", "My", "That", "Our new"), ("is here", "again", "today"))
]
TOPICS = {
    frame.format(thing): topic
    for frame in FRAMES
    for topic, things in THINGS.items()
    for thing in things.split()
}
LABELS = list(THINGS)
SIGNATURE = f"text -> topic: Literal{LABELS}"


def text_of(body):
    last = [message["content"] for message in body["messages"] if message["role"] == "user"][-1]
    return last.partition(": ")[2].partition("\n")[0]


def model(opinion):
    """Return a fake server's reply, from a function that gives a text's label and the chance of that."""

    def chances(body):
        said, chance = opinion(text_of(body))
        return {f" {label}": chance if label == said else (1 - chance) / 2 for label in LABELS}

    return LabelModel(chances)


def _lot(text):
    return crc32(text.encode()) % 100


def _next(label):
    return LABELS[LABELS.index(label) - 1]


def weak(text):
    """It is wrong on a quarter of the rows, and unsure of those."""
    return (_next(TOPICS[text]), 0.5) if _lot(text) < 25 else (TOPICS[text], 0.9)


def strong(text):
    """It is right and sure, and knows what no cluster shows: a horse counts as a vehicle."""
    return "vehicles" if "horse" in text else TOPICS[text], 0.99


def unrelated(text):
    """Its labels have nothing to do with what a text means."""
    return LABELS[_lot(text) % 3], 0.6 + _lot(text) / 300
