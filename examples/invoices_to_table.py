"""Turn emailed invoices into a table, in which every value can be traced to its place in the email."""

import sys
from datetime import date
from pathlib import Path

import dspy
import pandas as pd
from pydantic import BaseModel, Field

import cotkit


class Line(BaseModel):
    product: str
    quantity: int = Field(description="how many were bought")


class Invoice(dspy.Signature):
    """Read the invoice in an email."""

    email: str = dspy.InputField()
    supplier: str | None = dspy.OutputField(desc="the company that sends the invoice")
    number: str | None = dspy.OutputField(desc="the invoice number")
    due: date | None = dspy.OutputField(desc="the due date")
    total: float | None = dspy.OutputField(desc="the total amount")
    lines: list[Line] = dspy.OutputField(desc="the goods that were bought")


url = sys.argv[1] if sys.argv[1:] else None
dspy.configure(lm=cotkit.connect(url=url))
emails = pd.read_json(Path(__file__).with_name("invoices.jsonl"), lines=True)

table = cotkit.apply(emails, signature=Invoice, method="extract", out="invoices").table
print(table.drop(columns="email").to_string())

# One more, with the words that each value was read from.
email = "Invoice 88-104 from Birch Paper Co: six reams of A4, $27.00 in total, due on 2 June 2025."
prediction = cotkit.Extract(Invoice)(email)
for name, spans in prediction.spans.items():
    print(name, prediction[name], [email[span["start"] : span["end"]] for span in spans])
