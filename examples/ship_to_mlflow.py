"""The whole way: a program of your own gets demos with no labels, goes to MLflow, and answers elsewhere."""

import subprocess
import sys
from typing import Literal

import dspy
import mlflow

import cotkit

# All that the other process needs. The logged model holds the program, and the address of its LM.
CALLER = """
import sys, mlflow
desk = mlflow.pyfunc.load_model(sys.argv[1])
print(desk.predict({"order": "I bought 4 mugs at $6 each, and 2 arrived broken."}))
"""
ORDERS = [
    "I bought 3 lamps at $20 each, and 1 arrived broken.",
    "I bought 5 plates at $4 each, and 2 never came.",
    "I ordered 2 chairs at $45 each, and 1 has a cracked leg.",
    "Of my 10 notebooks at $3 each, 4 were not in the parcel.",
    "I paid $12 each for 6 towels, and 3 are torn.",
    "I ordered 8 candles at $5 each, and 1 was missing from the box.",
]


class Refund(dspy.Signature):
    """Work out the refund: the price of each faulty or missing item, and of no other."""

    order: str = dspy.InputField()
    amount: float = dspy.OutputField(desc="in dollars")


class Cause(dspy.Signature):
    """Say what went wrong with the order."""

    order: str = dspy.InputField()
    cause: Literal["damaged", "missing"] = dspy.OutputField()


class RefundDesk(dspy.Module):
    def __init__(self):
        self.refund = cotkit.CoT(Refund, max_tokens=256)
        self.explain = cotkit.CoT(Cause, max_tokens=256)

    def forward(self, order):
        return dspy.Prediction(amount=self.refund(order=order).amount, cause=self.explain(order=order).cause)


lm = cotkit.connect(url=sys.argv[1] if sys.argv[1:] else None)
dspy.configure(lm=lm)
desk = cotkit.PACoT(k=2).compile(RefundDesk(), trainset=ORDERS)
print(f"{len(desk.refund.demos)} and {len(desk.explain.demos)} demos")
lm.backend.close()  # The other process needs the memory.

with mlflow.start_run():
    logged = mlflow.dspy.log_model(desk, name="refund-desk")
subprocess.run([sys.executable, "-c", CALLER, logged.model_uri], check=True)
