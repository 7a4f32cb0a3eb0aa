"""Replay recorded two-stage transcripts through CoT, and compare with the accuracy of their sources."""

import json
import os

import dspy
import pytest
from dspy.lm15 import Message, Response, Usage

from cotkit.answers import same_answer
from cotkit.programs import CoT
from tests.shared import shared

KINDS = {"aqua": "choice", "date": "choice", "tracking": "choice", "coin": "yes_no"}
TRANSCRIPTS = [
    *(f"llama2-7b-chat.{task}" for task in ("gsm8k", "addsub", "aqua")),
    *(f"gpt3.{task}" for task in ("multiarith", "gsm8k", "coin", "date", "tracking")),
]
STEP = 1 if os.environ.get("COTKIT_TEST_STRESS") else 5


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


@pytest.mark.parametrize("name", TRANSCRIPTS)
def test_replay_matches_the_source(name):
    kind = KINDS.get(name.rpartition(".")[2], "number")
    with shared(f"data/transcripts/{name}.jsonl").open(encoding="utf-8") as file:
        rows = [json.loads(line) for line in file][::STEP]
    expected = 100 * sum(same_answer(row["logged_prediction"], row["gold"], kind) for row in rows) / len(rows)
    engine, program = Replay(), CoT(kind=kind)
    right = asked_again = 0
    with dspy.context(lm=dspy.LM("replay", engine=engine, cache=False), disable_history=True, trace=None):
        for row in rows:
            engine.lines = [row["rationale"], row["reply"]]
            right += same_answer(program(question=row["question"]).answer, row["gold"], kind)
            asked_again += not engine.lines
    accuracy = 100 * right / len(rows)
    print(f"{name}: {accuracy:.2f}% of {len(rows)}, source {expected:.2f}%, {asked_again} second requests")
    assert -3 <= accuracy - expected <= 5  # A source often takes the 400 of "400 - 10 = 390".
