"""Answer a spreadsheet export that has no labels, and use the saved program on a new question."""

import sys
from pathlib import Path

import dspy

import cotkit

url = sys.argv[1] if sys.argv[1:] else None
export = Path(__file__).with_name("stockroom.csv")

results = cotkit.run({"tasks": [export], "methods": ["pa-cot-vote"], "k": 4, "url": url})
[answers] = results.answers
print(f"Check the rows of {answers} with the lowest confidence first.")

dspy.configure(lm=cotkit.connect(url=url))
solver = cotkit.load(answers.with_name("program.json"))
prediction = solver(question="A crate holds 18 tins, and 7 more arrive. How many tins are there?")
print(prediction.answer, prediction.confidence)
