"""Use cotkit's modules as stages of a larger DSPy program."""

import sys

import dspy

import cotkit


class SolveAndCheck(dspy.Module):
    """Solve a problem, and score how closely the reasoning keeps to it."""

    def __init__(self):
        self.solve = cotkit.CoT(kind="number")
        self.compare = cotkit.CoTSTS(factors=["theme", "objects"])

    def forward(self, question):
        solved = self.solve(question=question)
        on_topic = self.compare(sentence1=question, sentence2=solved.rationale).score
        return dspy.Prediction(answer=solved.answer, on_topic=on_topic)


dspy.configure(lm=cotkit.connect(url=sys.argv[1] if sys.argv[1:] else None))
examples = cotkit.load_task("sample").examples

cotkit.PACoT(k=3).compile(SolveAndCheck(), trainset=examples[:12]).save("pipeline.json")

program = SolveAndCheck()
program.load("pipeline.json")
print(f"{len(program.solve.demos)} demos")
print(dspy.Evaluate(devset=examples[-8:], metric=cotkit.answer_match)(program).score)
