"""Stored folders resume, and saved programs ask what they asked, only while prompts stay the same."""

import json
from pathlib import Path

import pytest

import cotkit
from tests.experiments.untracked import shorten
from tests.fake_vllm import solver

SENT_BY_V1 = Path(__file__).with_name("v1") / "prompts.json"

_SUMS = [{"question": f"Add {n} and {' and '.join('2' * (n % 3 + 1))}."} for n in range(1, 7)]
TASKS = {
    "number": [row | {"answer": 3} for row in _SUMS],
    "no labels": _SUMS,
    "yes or no": [{"question": "Is 7 odd?", "answer": "yes"}],
    "text": [{"question": "Who wrote 1984?", "answer": "Orwell"}],
    "own options": [{"question": "Which is 2?", "choices": ["one", "two", "three"], "answer": "B"}],
    "listed options": [{"question": "Which is 2?\nA. one\nB. two", "answer": "B"}],
    "pair": [{"sentence1": "A dog runs.", "sentence2": "A dog naps.", "score": 2}],
}
_PLAIN = ["zero-shot", "direct", {"name": "zero-shot", "label": "block", "layout": "block"}]
METHODS = dict.fromkeys(TASKS, _PLAIN) | {
    "number": [*_PLAIN, "pa-cot", "pa-cot-plus", {"name": "random", "layout": "block", "always_ask": True}],
    "no labels": ["zero-shot"],
    "pair": ["sts-standard", "sts-zero-shot-cot", "cot-sts", "cot-sts-soft"],
}


def unmarked(body):
    """Leave the answer of a reply without demos unmarked, so that the cue is sent too."""
    said = solver(body)
    return (
        said.partition(" The answer is")[0] if isinstance(said, str) and len(body["messages"]) < 3 else said
    )


def prompts(server, task):
    spec = {"tasks": [{"name": TASKS[task]}], "methods": METHODS[task], "limit": 1, "k": 2}
    cotkit.run(spec | {"url": server.url, "out": "run"}, quiet=True)
    return sorted(
        {json.dumps([[m["role"], m["content"]] for m in body["messages"]]) for body in server.requests}
    )


@pytest.mark.parametrize("task", TASKS)
def test_a_run_sends_the_prompts_of_the_first_release(serve, task, monkeypatch):
    shorten(monkeypatch.setattr)
    assert prompts(serve(unmarked), task) == json.loads(SENT_BY_V1.read_text())[task]
