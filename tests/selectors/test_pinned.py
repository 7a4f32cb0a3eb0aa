"""The same pool and seed give the demos that the first release picked."""

import json
import re
from functools import partial
from pathlib import Path

import dspy
import pytest

import cotkit
from cotkit.selectors import Baseline
from tests.fake_vllm import asked, solver, tagged

VARIANTS = ("concat", "step", "process", "semantic", "sep", "mean", "heuristic")
SELECTORS = {variant: partial(cotkit.PACoT, variant=variant) for variant in VARIANTS}
SELECTORS |= {rule: partial(Baseline, rule) for rule in ("simple", "complex", "random")}
SELECTORS |= {"auto-cot": cotkit.AutoCoT, "plus": cotkit.PACoTPlus, "vote": cotkit.PACoTVote}

SUMS = [f"Case {n}: add {' and '.join(map(str, range(2, 3 + n % 5)))}." for n in range(1, 19)]
OPTIONS = [{"question": f"Case {n}: which?", "choices": ["4", "6"]} for n in range(1, 13)]
READY = [
    {"question": question, "rationale": solver({"messages": [{"role": "user", "content": question}]})}
    for question in SUMS
]
POOLS = {
    "sums": (partial(cotkit.CoT, "number"), SUMS, list(SELECTORS)),
    "options": (cotkit.CoT, OPTIONS, ["concat", "plus"]),
    "a task's options": (cotkit.CoT, cotkit.load_task(OPTIONS), ["concat", "plus"]),
    "ready": (cotkit.CoT, READY, ["concat", "plus"]),
    "DSPy's own": (partial(dspy.ChainOfThought, "question -> answer: int"), SUMS, ["concat", "vote"]),
}
CASES = [(pool, name) for pool, (*_, names) in POOLS.items() for name in names]


def wavering(body):
    """Be wordy without demos, miscalculate on some questions, and waver on others when sampled."""
    if body["messages"][0]["role"] == "system":
        return tagged(body)
    case = int(re.search(r"\d+", asked(body))[0])
    if body["temperature"] > 0 and case % 4 == 0:
        return "The answer is -1."
    reply = f"So we get {4 + case % 2}. The answer is (A) 4." if "which" in asked(body) else solver(body)
    slip = "2 * 2 = 5. " * (case % 7 == 0)
    return slip + "Let us see. " * (case % 3) * (len(body["messages"]) == 1) + reply


def picked(pool, name):
    student, trainset, _ = POOLS[pool]
    demos = cotkit.explain(SELECTORS[name](3, seed=1).compile(student(), trainset=trainset))
    return [" | ".join(str(value) for key, value in demo.items() if key != "choices") for demo in demos]


@pytest.mark.parametrize(("pool", "name"), CASES)
def test_the_demos_of_a_fixed_pool(server, lm, pool, name):
    server.reply = wavering
    pinned = json.loads(Path(__file__).with_name("pinned-demos.json").read_text(encoding="utf-8"))
    assert picked(pool, name) == pinned[f"{pool}: {name}"]
