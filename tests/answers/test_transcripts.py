"""Replay recorded two-stage transcripts through CoT, and compare with the accuracy of their sources."""

import json

import dspy
from dspy.lm15 import Message, Response, Usage

from cotkit.answers import same_answer
from cotkit.programs import CoT
from tests.answers.tables import each
from tests.shared import shared

# The accuracy of each source's own predictions in percent, with numbers compared by value.
TRANSCRIPTS = {
    name: (name, kind, accuracy)
    for name, kind, accuracy in [
        ("llama2-7b-chat.gsm8k", "number", 21.68),
        ("llama2-7b-chat.addsub", "number", 60.25),
        ("llama2-7b-chat.aqua", "choice", 24.02),
        ("gpt3.multiarith", "number", 78.67),
        ("gpt3.gsm8k", "number", 41.09),
        ("gpt3.coin", "yes_no", 91.40),
        ("gpt3.date", "choice", 67.48),
        ("gpt3.tracking", "choice", 52.40),
    ]
}


class Replay:
    """An engine that says its lines in turn, and fails if it is asked for more."""

    def __init__(self):
        self.lines = []

    def complete(self, request):
        return Response(
            id=None,
            model=request.model,
            message=Message.assistant(self.lines.pop(0)),
            finish_reason="stop",
            usage=Usage(input_tokens=0, output_tokens=0),
        )


@each(("name", "kind", "expected"), TRANSCRIPTS)
def test_replay_matches_the_source(name, kind, expected):
    with shared(f"data/transcripts/{name}.jsonl").open(encoding="utf-8") as file:
        rows = [json.loads(line) for line in file]
    engine, program = Replay(), CoT(kind=kind)
    right = asked_again = 0
    with dspy.context(lm=dspy.LM("replay", engine=engine, cache=False), disable_history=True, trace=None):
        for row in rows:
            engine.lines = [row["rationale"], row["reply"]]
            right += same_answer(program(question=row["question"]).answer, row["gold"], kind)
            asked_again += not engine.lines
    accuracy = 100 * right / len(rows)
    print(f"{name}: {accuracy:.2f}% of {len(rows)}, source {expected:.2f}%, {asked_again} second requests")
    assert abs(accuracy - expected) <= 3
