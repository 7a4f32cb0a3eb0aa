"""Give a program with typed outputs its demos, with no labels, and use it after saving."""

import sys
from enum import Enum

import dspy

import cotkit


class Desk(Enum):
    returns = "returns"
    repairs = "repairs"


class Refund(dspy.Signature):
    """Apply the policy to the order."""

    policy: str = dspy.InputField()
    order: str = dspy.InputField()
    desk: Desk = dspy.OutputField(desc="repairs if the item is broken")
    amount: float = dspy.OutputField(desc="the refund in dollars")
    approved: bool = dspy.OutputField(desc="whether anything is refunded")


POLICY = "Within 30 days, sealed items get all of their price back, and opened ones half. Later, nothing."
ORDERS = [
    "A sealed kettle for $35, bought 4 days ago.",
    "Two opened lamps at $20 each, bought 12 days ago.",
    "A broken radio for $60, bought 90 days ago.",
    "Three sealed mugs at $8 each, bought 45 days ago.",
    "An opened, broken toaster for $28, bought 2 days ago.",
]

dspy.configure(lm=cotkit.connect(url=sys.argv[1] if sys.argv[1:] else None))
trainset = [{"policy": POLICY, "order": order} for order in ORDERS]
cotkit.AutoCoT(k=2).compile(cotkit.CoT(Refund), trainset=trainset).save("refund.json")

solver = cotkit.CoT(Refund)
solver.load("refund.json")
prediction = solver(policy=POLICY, order="An opened fan for $40, bought 10 days ago.")
print(prediction.rationale)
print(prediction.desk, prediction.amount, prediction.approved)
print(f"{len(solver.demos)} demos")
