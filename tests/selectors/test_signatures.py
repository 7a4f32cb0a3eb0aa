"""Selectors on signatures of several inputs and typed outputs."""

import re
from datetime import date
from enum import Enum
from pathlib import Path
from typing import Literal

import dspy
import pandas as pd
import pytest
from pydantic import BaseModel

import cotkit
from cotkit.selectors import Trace
from cotkit.selectors.traces import Reasoner
from tests.questions import questions
from tests.selectors.test_pa_cot_plus import sampled


class Desk(Enum):
    repair = "repairs"
    sale = "sales"


class Part(BaseModel):
    name: str
    count: int


class Route(dspy.Signature):
    """Route the order."""

    part: Part = dspy.InputField()
    placed: date = dspy.InputField()
    came_from: Desk = dspy.InputField()
    desk: Desk = dspy.OutputField()
    due: date = dspy.OutputField()
    spare: Part = dspy.OutputField()


ORDERS = [
    {"part": Part(name="bulb", count=n), "placed": date(2024, 3, n), "came_from": Desk.sale}
    for n in range(1, 7)
]
ROUTED = {"desk": Desk.repair, "due": date(2024, 4, 1), "spare": Part(name="fuse", count=2)}
WORKED = [order | ROUTED | {"rationale": "It is broken. " * order["part"].count} for order in ORDERS]


def routing(body, desk="repairs"):
    steps = "It is broken. " * int(re.findall(r"2024-03-(\d+)", str(body["messages"]))[-1])
    spare = "<name>fuse</name><count>2</count>"
    return f"<plan>{steps}</plan><desk>{desk}</desk><due>2024-04-01</due><spare>{spare}</spare>"


def prompt_of(program):
    if isinstance(program, cotkit.CoT):
        return program.prompt(**ORDERS[0])
    return dspy.XMLAdapter().format(program.predict.signature, program.predict.demos, ORDERS[0])


@pytest.mark.parametrize("program", [dspy.ChainOfThought, cotkit.CoT])
def test_a_saved_pool_of_typed_fields_gives_the_same_prompt(server, lm, program):
    server.reply = routing
    pool = cotkit.Pool.draw(dspy.ChainOfThought(Route), ORDERS)
    pool.save("pool.json")
    drawn, loaded = (
        cotkit.PACoT(3).compile(program(Route), trainset=each)
        for each in (pool, cotkit.Pool.load("pool.json"))
    )
    assert prompt_of(loaded) == prompt_of(drawn)
    assert all(demo.items() >= ROUTED.items() for demo in cotkit.explain(loaded))


DOUBTS = {
    "every output holds": (routing, 2),
    "the first wavers": (lambda body: routing(body, "sales" if sampled(body) else "repairs"), 0),
}


@pytest.mark.parametrize(("reply", "demos"), DOUBTS.values(), ids=DOUBTS)
def test_confirmation_is_over_every_output(server, lm, reply, demos):
    server.reply = reply
    assert (
        len(cotkit.explain(cotkit.PACoTPlus(2).compile(dspy.ChainOfThought(Route), trainset=ORDERS))) == demos
    )


def test_the_trial_is_over_every_output(server, lm):
    def misled(body):
        shown = len(body["messages"]) > 2
        return f"<steps>So. So.</steps><days>{-1 - sampled(body) if shown else 3}</days><paid>True</paid>"

    server.reply = misled
    student = dspy.Predict("order -> steps, days: int, paid: bool")
    assert (
        cotkit.PACoTPlus(2)
        .compile(student, trainset=questions(8))
        .selections["self"]
        .note.endswith("zero-shot 6 times and with the demos 0")
    )


def test_a_ready_row_that_lacks_an_output_is_no_demo(caplog):
    worked = [row | {"desk": None} if at < 4 else row for at, row in enumerate(WORKED)]
    demos = cotkit.PACoT(2).compile(cotkit.CoT(Route), trainset=worked).demos
    assert sorted((demo.part.count, demo.desk) for demo in demos) == [(5, Desk.repair), (6, Desk.repair)]
    assert "4 with no answer" in caplog.text


# The type, the rationale, the given output, and the demo's.
READY = {
    "a verdict that is marked": (bool, "It is late. The answer is no.", True, False),
    "a verdict that is given": (bool, "It came in time.", "yes", True),
    "a label": (Desk, "It is broken.", "repairs", Desk.repair),
    "a number is always read": (float, "Half of 5 is 2.5.", 9, 2.5),
    "several labels": (list[Literal["a", "b"]], "Both fit.", ["a", "b"], ["a", "b"]),
}


@pytest.mark.parametrize(("annotation", "rationale", "given", "shown"), READY.values(), ids=READY)
def test_a_ready_pool_gives_a_lone_output_its_type(annotation, rationale, given, shown):
    signature = dspy.Signature("policy, order -> verdict").with_updated_fields("verdict", type_=annotation)
    worked = [{"policy": "P", "order": "O", "rationale": rationale, "verdict": given}]
    [demo] = cotkit.PACoT(1).compile(cotkit.CoT(signature), trainset=worked).demos
    assert (demo.verdict, type(demo.verdict)) == (shown, type(shown))


STEERED = {
    "a bare question": ({"kind": "number"}, True),
    "a typed answer": ({"signature": "question -> answer: int"}, False),
    "another input": ({"signature": "problem -> answer"}, False),
}


@pytest.mark.parametrize(("options", "by_examples"), STEERED.values(), ids=STEERED)
def test_steering_suits_the_signature_and_keeps_the_instruction(server, lm, options, by_examples):
    server.reply = lambda body: "So 1 + 2 = 3. The answer is 3."
    student = cotkit.CoT(**options, instructions="Count well.")
    compiled = cotkit.PACoTPlus(1, held_out=0).compile(student, trainset=questions(2))
    steered = str(next(filter(sampled, server.requests))["messages"])
    assert ("beekeeper" in steered, "three short sentences" in steered) == (by_examples, not by_examples)
    assert "Count well." in steered
    assert (len(compiled.demos), compiled.signature.instructions) == (1, "Count well.")


def test_a_budget_counts_the_demos_of_any_signature(lm):
    reasoner = Reasoner(cotkit.PACoT(3).compile(cotkit.CoT(Route), trainset=WORKED), "rationale")
    shortest = sorted(demo.rationale for demo in reasoner.predictor.demos)[:2]
    reasoner.limit_tokens(reasoner.predictor.prompt_tokens(lm, part="", placed="", came_from="") - 1)
    assert sorted(demo.rationale for demo in reasoner.predictor.demos) == shortest


def test_a_tasks_options_reach_the_pool_as_data_and_are_shown_once(server, lm):
    server.reply = lambda body: "So we get 4. The answer is (A) 4."
    task = cotkit.load_task([{"question": "Which?", "choices": ["4", "6"], "answer": "B"}])
    compiled = cotkit.PACoT(1).compile(cotkit.CoT(), trainset=task)
    assert list(compiled.demos[0].choices) == ["4", "6"]
    assert compiled.prompt(question="?").count("(B) 6") == 1


def test_a_column_of_a_data_frame_is_a_trainset(lm):
    frame = pd.DataFrame({"text": ["Add 1 and 2.", "Add 3 and 4.", None]})
    assert len(cotkit.PACoT(2).compile(cotkit.CoT(), trainset=frame.text.dropna()).demos) == 2
    with pytest.raises(cotkit.InputError, match="Drop its missing values"):
        cotkit.PACoT(2).compile(cotkit.CoT(), trainset=frame.text)


def test_a_pool_that_is_saved_loads(monkeypatch):
    pool = cotkit.Pool({"self": [Trace({"question": "?"}, "x" * 2**20, {"answer": 1})] * 65})
    pool.save("pool.json")
    monkeypatch.setattr("cotkit.files.MAX_STORED_BYTES", Path("pool.json").stat().st_size)
    with pytest.raises(cotkit.InputError, match="too large"):
        cotkit.Pool(pool.traces, ["One more."]).save("pool.json")
    assert cotkit.Pool.load("pool.json") == pool
