"""Tickets, and a model that sends those about a refund to billing and all others to sales."""

from tests.programs.label_model import LabelModel

TEAMS = ["billing", "sales", "shipping"]
TEXTS = [
    "Refund order 1, please.",
    "Quote for lot 2, please.",
    "Where is parcel 3 now?",
    "Refund order 4, too.",
]
ANSWERS = ["billing", "sales", "sales", "billing"]


def _chances(body):
    last = [message["content"] for message in body["messages"] if message["role"] == "user"][-1]
    billing = 0.9 if "Refund" in last else 0.2
    return {" billing": billing, " sales": 1 - billing}


def router(body):
    return LabelModel(_chances)(body) if body.get("top_logprobs", 0) > 1 else " sales"
