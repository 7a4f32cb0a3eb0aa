"""Let one of DSPy's decisions send word problems to a PA-CoT solver, and the rest to a quick answer."""

import sys

import dspy
from dspy.experimental import Choice, ReAnchor

import cotkit

Subject = Choice[("arithmetic", "a problem with numbers to work out"), ("trivia", "a fact to recall")]


class Triage(dspy.Signature):
    question: str = dspy.InputField()
    subject: Subject = dspy.OutputField(desc="What sort of question is it?")


class Helpdesk(dspy.Module):
    def __init__(self, route, solve):
        self.route, self.solve, self.recall = route, solve, cotkit.programs.Direct(kind="text")

    def forward(self, question):
        subject = self.route(question=question).subject
        step = self.solve if subject.value == "arithmetic" else self.recall
        return dspy.Prediction(subject=subject, answer=step(question=question).answer)


TRIVIA = [
    "Who wrote Hamlet?",
    "What is the largest ocean?",
    "Which country is Lima in?",
    "Who was the first person on the Moon?",
]

dspy.configure(lm=cotkit.connect(url=sys.argv[1] if sys.argv[1:] else None))
problems = [example.question for example in cotkit.load_task("sample").examples[:12]]

# The solver needs no labels. A few correct the router's lean to one subject.
solve = cotkit.PACoT(k=2).compile(cotkit.CoT(kind="number"), trainset=problems)
labelled = [
    dspy.Example(question=question, subject=subject).with_inputs("question")
    for subject, questions in {"arithmetic": problems[:4], "trivia": TRIVIA}.items()
    for question in questions
]
route = ReAnchor(cotkit.answer_match).compile(dspy.Predict(Triage), trainset=labelled)

helpdesk = Helpdesk(route, solve)
for question in ("Ann has 12 pens and buys 3. How many now?", "What is the capital of France?"):
    prediction = helpdesk(question=question)
    print(
        prediction.subject.value, round(prediction.subject.probabilities["arithmetic"], 2), prediction.answer
    )
