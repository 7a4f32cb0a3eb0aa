"""A typed job of two inputs and three outputs, on model-labelled rows whose golds follow by construction.

python benchmarks/expense_claims.py    # writes expense-claims.jsonl again
cotkit run benchmarks/expense-claims.toml
"""

import json
import random
from pathlib import Path
from typing import Any, Literal

import dspy

ROWS = 100
SEED = 1  # The rows of seed 0 served in development.

NAMES = ["Priya", "Tomas", "Amara", "Wei", "Lucia", "Kofi", "Ingrid", "Omar", "Hana", "Diego"]
# For each category: the range of a unit's price, what was bought, and what may be paid on top.
PURCHASES = {
    "lodging": (
        (45, 130),
        [
            "stayed {count} nights at a hotel for {price} a night",
            "booked a guesthouse room for {count} nights at {price} per night",
            "paid {price} a night for a motel, for {count} nights",
        ],
        ["a cleaning fee", "a city tax"],
    ),
    "meals": (
        (8, 40),
        [
            "bought {count} lunches at {price} each",
            "took clients to dinner and ordered {count} set menus at {price} each",
            "paid {price} each for {count} breakfasts",
        ],
        ["a tip", "a service charge"],
    ),
    "transport": (
        (9, 70),
        [
            "bought {count} train tickets at {price} each",
            "took {count} taxi rides that cost {price} each",
            "rented a car for {count} days at {price} a day",
        ],
        ["a booking fee", "a surcharge"],
    ),
    "supplies": (
        (4, 35),
        [
            "ordered {count} ink cartridges at {price} each",
            "bought {count} boxes of printer paper for {price} a box",
            "paid {price} each for {count} notebooks",
        ],
        ["a delivery fee", "a handling fee"],
    ),
}
POLICIES = [
    "A claim is approved if its total is at most {limit}.",
    "We approve claims of up to {limit} in all.",
    "Claims over {limit} are refused, and all others are approved.",
    "The limit is {limit} per claim.",
    "Approve a claim only if it comes to less than {limit}.",
]


class CheckClaim(dspy.Signature):
    """Check an expense claim against the policy."""

    policy: str = dspy.InputField()
    claim: str = dspy.InputField()
    category: Literal["lodging", "meals", "transport", "supplies"] = dspy.OutputField(
        desc="the kind of expense"
    )
    total: float = dspy.OutputField(desc="the whole cost in dollars")
    approved: bool = dspy.OutputField(desc="whether the policy allows the total")


def chain_of_thought() -> dspy.Module:
    return dspy.ChainOfThought(CheckClaim)


def claim(draw: random.Random) -> dict[str, Any]:
    category = draw.choice(list(PURCHASES))
    prices, wordings, extras = PURCHASES[category]
    count, price = draw.randint(2, 6), draw.randint(*prices) + draw.choice([0, 0, 0, 0.5])
    text = f"{draw.choice(NAMES)} {draw.choice(wordings).format(count=count, price=dollars(price))}"
    total = count * price
    if draw.random() < 0.5:
        extra = draw.randint(3, 15)
        text, total = f"{text}, plus {draw.choice(extras)} of {dollars(extra)} in all", total + extra
    # A round limit on either side of the total, and never equal to it.
    limits = [limit for limit in range(5, 1300, 5) if 0.1 < abs(limit / total - 1) < 0.7]
    limit = draw.choice(limits)
    return {
        "policy": draw.choice(POLICIES).format(limit=dollars(limit)),
        "claim": f"{text}.",
        "category": category,
        "total": float(total),
        "approved": total < limit,
    }


def claims(count: int, seed: int) -> list[dict[str, Any]]:
    draw = random.Random(seed)
    return [claim(draw) for _ in range(count)]


def dollars(amount: float) -> str:
    return f"${amount:.2f}".removesuffix(".00")


if __name__ == "__main__":
    lines = "".join(f"{json.dumps(row)}\n" for row in claims(ROWS, SEED))
    Path(__file__).with_name("expense-claims.jsonl").write_text(lines, encoding="utf-8")
