import asyncio
from datetime import date
from enum import Enum
from typing import Literal

import dspy
import pandas as pd
import pytest
from pydantic import BaseModel, Field

import cotkit
from cotkit.answers import as_json
from cotkit.data import signature_for
from cotkit.programs import Direct, EmbeddingSTS, outputs_in, outputs_of, requests_of
from tests.fake_vllm import Says
from tests.programs.replies import asks_if_present, in_turn, token_limit


class Desk(Enum):
    repair = "Repairs & returns"
    billing = "billing"


class Item(BaseModel):
    name: str = Field(description="as on the box")
    count: int
    colour: str | None = None


class Refund(dspy.Signature):
    """Apply the policy to the order."""

    policy: str = dspy.InputField(desc="the shop's rules")
    order: str = dspy.InputField()
    amount: float = dspy.OutputField(desc="in dollars")
    approved: bool = dspy.OutputField()


class Everything(dspy.Signature):
    ticket: str = dspy.InputField()
    bought: Item = dspy.InputField()
    channel: Desk = dspy.InputField(default=Desk.billing)
    desk: Desk = dspy.OutputField()
    tags: list[Literal["late", "broken"]] = dspy.OutputField()
    stars: int = dspy.OutputField(ge=1, le=5)
    due_date: date = dspy.OutputField()
    item: Item = dspy.OutputField()
    spare: Item | None = dspy.OutputField()
    urgent: bool = dspy.OutputField()
    reply: str = dspy.OutputField()


ORDER = {"policy": "Half back.", "order": "A $25 lamp."}
TICKET = {"ticket": "It broke.", "bought": Item(name="lämp", count=1)}
OUTPUTS = {
    "desk": Desk.repair,
    "tags": [],
    "stars": 2,
    "due_date": date(2025, 3, 14),
    "item": Item(name="bulb", count=2),
    "spare": None,
    "urgent": False,
    "reply": "Dear Ann,\n\nWe are sorry. A new one is on its way.",
}


def with_a_demo(program=cotkit.CoT):
    program = program(Everything)
    program.demos = [dspy.Example(**TICKET, rationale="It needs repair.", **OUTPUTS)]
    return program


def refunder(body):
    cue = body["messages"][-1]["content"].rpartition("\n")[2]
    return {"amount": " $12.50", "approved": " Yes"}.get(cue.partition(" ")[0], "Half of 25 is 12.50.")


def test_each_output_is_cued_after_the_reasoning_and_the_earlier_values(server, lm):
    server.reply = refunder
    prediction = cotkit.CoT(Refund)(**ORDER)
    assert (prediction.amount, prediction.approved, prediction.rationale) == (
        12.5,
        True,
        "Half of 25 is 12.50.",
    )
    first, _, last = server.requests
    assert last["messages"][:-1] == first["messages"]
    assert last["messages"][-1]["content"].endswith("\namount: 12.5\napproved (Yes or No):")
    assert (last["structured_outputs"], last["stop"]) == ({"choice": [" Yes", " No"]}, ["\n"])
    assert token_limit(last) == 32
    assert list(outputs_in(prediction).types) == ["amount", "approved"]


def test_what_all_rows_share_comes_first_as_the_user_wrote_it():
    shared, _, row = cotkit.CoT(Refund).prompt(**ORDER).partition("[user]")
    assert all(
        text in shared for text in ("Apply the policy to the order.", "the shop's rules", "in dollars")
    )
    assert "policy: Half back.\norder: A $25 lamp." in row
    shared, _, row = cotkit.CoT(Everything).prompt(**TICKET).partition("[user]")
    assert all(text in shared for text in ("Repairs & returns", "late, broken", "at most 5", "as on the box"))
    assert "Given the fields" not in shared
    assert 'bought: {"name": "lämp", "count": 1, "colour": null}\nchannel: billing' in row


# The model's replies in turn, then the amount and whether it is approved.
REPLIES = {
    "closing lines": (["Half.\n\n**Amount:** $12.50\n- Approved: yes"], 12.5, True),
    "one closing line": (["Half.\napproved: no", " 12.5"], 12.5, False),
    "a line in the reasoning is a draft": (["amount: 25\nThen halve it.", " 12.5", " No"], 12.5, False),
    "nothing readable": (["Hm.", " I cannot tell", " maybe"], None, None),
    "a hedge": (["Hm.", " 5 or 6", " Yes"], None, True),
    "empty replies to the cues": (["Hm.", "", Says(None)], None, None),
    "a dropped point": (["It is 1.26 / 2 = 0.63.\nThat is below 5.", " 63", " Yes"], 0.63, True),
    "cut-off reasoning is still asked": ([Says("Half.\namount: 1", "length"), " 12.5", " No"], 12.5, False),
    "a cut-off value": (["Hm.", Says(" 12", "length"), " No"], None, False),
    "a cut-off thought": ([Says("<think>amount: 90\napproved: yes", "length")], None, None),
    "all again as lines": (["Hm.", *["Sure.\namount: 3\napproved: no"] * 2], 3, False),
    "all again as JSON": (["Hm.", *['{"amount": 3, "approved": false}'] * 2], 3, False),
    "a fresh start that the stop string ended": (
        ["Hm.", "The lamp first cost 25 dollars.", "No"],
        None,
        False,
    ),
}


@pytest.mark.parametrize(("replies", "amount", "approved"), REPLIES.values(), ids=REPLIES)
def test_replies(server, lm, replies, amount, approved):
    server.reply = in_turn(*replies)
    prediction = cotkit.CoT(Refund)(**ORDER)
    assert (prediction.amount, prediction.approved, len(server.requests)) == (amount, approved, len(replies))


# The type, the replies to its cues, and the value.
TYPES = {
    "int": (int, [" 1,200 jars"], 1200),
    "a fraction is no int": (int, [" 2.5"], None),
    "float": (float, [" 3"], 3.0),
    "bool": (bool, [" No, it is not."], False),
    "literal": (Literal["refund", "refuse"], [" Refund."], "refund"),
    "a word that is no label": (Literal["refund", "refuse"], [" exchange"], None),
    "a long label with no space": (
        Literal["not at all sure of it", "x"],
        ["not at all sure of it"],
        "not at all sure of it",
    ),
    "enum": (Desk, [" repairs & returns"], Desk.repair),
    "date": (date, [" 14 March 2025"], date(2025, 3, 14)),
    "list": (list[int], [" [3, 5]"], [3, 5]),
    "a cut-off list": (list[str], [Says(" oak, ash, el", "length")], None),
    "a short text": (str, [" Paris."], "Paris"),
    "optional": (bool | None, [" none"], None),
    "an optional text": (str | None, [" null\nThat is all."], None),
    "model": (Item, [" bulb", " 2", " null"], Item(name="bulb", count=2)),
    "a model given whole": (Item, ['{"name": "bulb", "count": 2}'] * 3, Item(name="bulb", count=2)),
    "a model that lacks a part": (Item, [" bulb", " some", " red"], None),
}


@pytest.mark.parametrize("name", ["answer", "result"])
@pytest.mark.parametrize(("annotation", "replies", "value"), TYPES.values(), ids=TYPES)
def test_types(server, lm, name, annotation, replies, value):
    others = in_turn("Hm.", *replies)
    server.reply = lambda body: "Perhaps" if asks_if_present(body) else others(body)
    signature = dspy.make_signature(
        {"text": (str, dspy.InputField()), name: (annotation, dspy.OutputField())}
    )
    given = cotkit.CoT(signature)("Well?")[name]
    assert (given, type(given)) == (value, type(value))


TEXTS = {
    "every sentence": (
        " We are sorry, since it broke. It is on its way.",
        "We are sorry, since it broke. It is on its way.",
    ),
    "no afterword": (" It is on its way.\n\nI hope that this helps!", "It is on its way."),
    "a letter": (" Dear Ann,\n\nIt is on its way.", "Dear Ann,\n\nIt is on its way."),
    "no field of the model's own": (" On its way\nlate (Yes or No): Yes", "On its way"),
    "a chat model's sentence": ("The reply is **Sorry**", "Sorry"),
    "an echo": ("Let's think step by step.", None),
    "cut off": (Says(" We are sorry. It is on", "length"), None),
}


@pytest.mark.parametrize(("reply", "text"), TEXTS.values(), ids=TEXTS)
def test_a_text_output_is_kept_whole_even_under_a_name_of_ours(server, lm, reply, text):
    server.reply = in_turn("Hm.", reply)
    assert cotkit.CoT("ticket -> reply")("It broke.").reply == text


def test_a_reply_in_the_manner_of_a_demo_needs_no_second_request(server, lm):
    server.reply = lambda body: body["messages"][2]["content"]
    prediction = with_a_demo()(**TICKET)
    others = [body for body in server.requests if not asks_if_present(body)]
    assert ({name: prediction[name] for name in OUTPUTS}, len(others)) == (OUTPUTS, 1)


def test_a_rationale_that_ends_in_its_outputs_shows_them_once():
    program = cotkit.CoT(Refund)
    rationale = "Half.\n\nFinal answers:\nAmount: $12.50\nApproved: yes"
    program.demos = [dspy.Example(**ORDER, rationale=rationale, amount=12.5, approved=True)]
    assert "[assistant]\nHalf.\n\nFinal answers:\namount: 12.5\napproved: Yes\n\n[user]" in program.prompt(
        **ORDER
    )


def test_direct_asks_only_the_cues(server, lm):
    server.reply = refunder
    prediction = asyncio.run(Direct(Refund).acall(**ORDER))
    assert (prediction.amount, prediction.approved, len(server.requests)) == (12.5, True, 2)
    assert "step by step" not in str(server.requests)


def test_another_server_gets_the_cues_from_the_user(serve):
    other = serve(refunder, owner="someone")
    with dspy.context(lm=cotkit.connect(url=other.url)):
        assert cotkit.CoT(Refund)(**ORDER).amount == 12.5
    assert not {"structured_outputs", "continue_final_message"} & other.requests[1].keys()


def test_a_passage_comes_before_its_question():
    program = cotkit.CoT("question, passage: list[str], note: str | None -> answer: bool")
    assert "Use the given passage and note to answer." in program.prompt(question="?", passage=[])
    assert program.prompt(question="Is it?", passage=["One.", "Two."]).endswith(
        "[user]\npassage: \n- One.\n- Two.\nQ: Is it?\nA: Let's think step by step."
    )


def test_a_declared_rationale_and_choices_are_the_users(server, lm):
    server.reply = in_turn("Oak is a tree. The answer is oak.")
    prediction = cotkit.CoT("question, choices: list[str] -> answer, rationale")(
        question="?", choices=["oak"]
    )
    assert (prediction.answer, prediction.rationale[:14]) == ("oak", "Oak is a tree.")
    assert "choices: \n- oak\nQ: ?" in server.requests[0]["messages"][-1]["content"]


def test_an_input_named_reply_can_be_bootstrapped(server, lm):
    server.reply = lambda body: "It is kind.\npolite: yes"
    trainset = [dspy.Example(reply="Thanks!", polite=True).with_inputs("reply")]
    compiled = dspy.BootstrapFewShot().compile(cotkit.CoT("reply -> polite: bool"), trainset=trainset)
    assert "reply: Thanks!" in compiled.prompt("No.")


def test_an_output_that_a_method_of_dspys_hides_is_named(server, lm, caplog):
    server.reply = lambda body: 'Two.\nitems: ["oak", "ash"]'
    assert cotkit.CoT("order -> items: list[str]")("Oak and ash.")["items"] == ["oak", "ash"]
    assert "prediction['items']" in caplog.text


REFUSED = {
    "an unknown type": (["a -> b: dict[str, int]"], {}, "'b'"),
    "no signature": (["a, b"], {}, "signature"),
    "a misspelt kind": (["numbr"], {}, "Did you mean 'number'"),
    "a kind for two outputs": (["a -> b, c"], {"kind": "number"}, "one output"),
    "an output named choices": (["a -> choices: list[str]"], {}, "'choices'"),
    "a rationale that is a number": (["a -> b, rationale: int"], {}, "'rationale'"),
    "an input named rationale": (["rationale -> sound: bool"], {}, "'rationale'"),
    "an input that DSPy takes": (["config -> valid: bool"], {}, "'config'"),
    "an image": (
        [dspy.make_signature("photo: Image -> b", custom_types={"Image": dspy.Image})],
        {},
        "'photo'",
    ),
}


@pytest.mark.parametrize(("arguments", "options", "message"), REFUSED.values(), ids=REFUSED)
def test_refused_signatures(arguments, options, message):
    with pytest.raises(cotkit.InputError, match=message):
        cotkit.CoT(*arguments, **options)


def test_only_a_single_input_goes_by_position(lm):
    with pytest.raises(cotkit.InputError, match="policy, order"):
        cotkit.CoT(Refund)("Half back.")


@pytest.mark.parametrize("kind", [cotkit.CoT, Direct])
def test_a_saved_program_asks_the_same_with_none_of_the_users_classes(kind):
    program = with_a_demo(kind)
    program.save("typed.json")
    loaded = cotkit.load("typed.json")
    assert loaded.prompt(**TICKET) == program.prompt(**TICKET)
    assert loaded.dump_state() == program.dump_state()


def test_a_loaded_program_gives_typed_values(server, lm):
    server.reply = lambda body: body["messages"][2]["content"]
    with_a_demo().save("typed.json")
    prediction = cotkit.load("typed.json")(**TICKET)
    assert (prediction.desk.name, prediction.item.count, prediction.due_date.day) == ("repair", 2, 14)
    assert as_json({name: prediction[name] for name in OUTPUTS}) == as_json(OUTPUTS)


def test_a_program_tells_the_signature_of_its_task():
    typed, bare = cotkit.CoT(Refund), cotkit.CoT("number")
    assert (typed.is_bare, bare.is_bare) == (False, True)
    assert typed.task_signature.equals(Refund)
    assert bare.task_signature.equals(signature_for("number"))


class Parent(dspy.Module):
    def __init__(self, step):
        self.step = step

    def forward(self, **inputs):
        return self.step(**inputs)


def test_loading_into_a_parent_keeps_the_users_classes(server, lm):
    server.reply = lambda body: body["messages"][2]["content"]
    Parent(with_a_demo()).save("parent.json")
    parent = Parent(cotkit.CoT(Everything))
    parent.load("parent.json")
    assert parent(**TICKET).item == OUTPUTS["item"]
    assert parent.step.demos[0].desk is Desk.repair


def test_a_file_of_other_fields_is_not_loaded_over_the_users():
    cotkit.CoT("policy, order -> amount: int, approved: bool").save("other.json")
    with pytest.raises(cotkit.InputError, match="'amount'"):
        cotkit.CoT(Refund).load("other.json")


@pytest.mark.parametrize("damaged", [None, {"kind": "label", "values": []}, {"kind": "record"}])
def test_a_damaged_type_is_refused(damaged):
    state = cotkit.CoT(Refund).dump_state()
    state["cotkit"]["settings"]["fields"]["outputs"]["amount"]["type"] = damaged
    with pytest.raises(cotkit.InputError, match="damaged"):
        cotkit.CoT().load_state(state)


def test_dspy_evaluates_and_bootstraps_it(server, lm):
    server.reply = refunder
    examples = [
        dspy.Example(policy="Half back.", order=f"Lamp {n}.", amount=12.5, approved=n > 0).with_inputs(*ORDER)
        for n in range(4)
    ]

    def metric(example, prediction, trace=None):
        return (example.amount, example.approved) == (prediction.amount, prediction.approved)

    assert dspy.Evaluate(devset=examples, metric=metric)(cotkit.CoT(Refund)).score == 75
    compiled = dspy.BootstrapFewShot(metric=metric).compile(cotkit.CoT(Refund), trainset=examples)
    assert compiled.prompt(**ORDER).count("amount: 12.5\napproved: Yes") == 3


# The module, its outputs, and its fewest and most requests.
MODULES = {
    "a bare question": (cotkit.CoT(), {"answer": "any"}, (1, 2)),
    "always asking": (cotkit.CoT(Refund, always_ask=True), {"amount": "float", "approved": "bool"}, (3, 3)),
    "a parent": (
        Parent([Direct("a -> b: date"), dspy.ChainOfThought("a -> c")]),
        {"b": "date", "c": "any"},
        (2, 2),
    ),
    "a type that we lack": (dspy.Predict("a -> b: dict"), {"b": "any"}, (1, 1)),
    "a factor a request": (cotkit.SoftSTS(), {"score": "similarity"}, (4, 4)),
    "no model": (EmbeddingSTS(), {"score": "similarity"}, (0, 0)),
}


@pytest.mark.parametrize(("module", "kinds", "requests"), MODULES.values(), ids=MODULES)
def test_any_module_tells_its_outputs_and_requests(module, kinds, requests):
    assert {name: each.kind for name, each in outputs_of(module).items()} == kinds
    assert requests_of(module) == requests


@pytest.mark.parametrize("missing", [None, float("nan"), pd.NA, pd.NaT])
def test_a_missing_input_is_named_or_left_blank(lm, missing):
    with pytest.raises(cotkit.InputError, match=r"text is .*, a missing value"):
        cotkit.Classify("text -> spam: bool")(text=missing)
    assert "note:" not in cotkit.CoT("text, note: str | None -> spam: bool").prompt(text="Hi.", note=missing)
