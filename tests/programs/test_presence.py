"""That there is none is an answer, and what could not be read is not."""

import pickle
import re
from datetime import date
from pathlib import Path
from typing import Literal

import dspy
import pytest
from pydantic import BaseModel

import cotkit
from cotkit.programs import Direct, outputs_in
from tests.experiments.untracked import shorten
from tests.fake_vllm import Says, tagged
from tests.programs.replies import asks_if_present, in_turn

UNREAD = object()
BOOKING = "message -> name: str | None, guests: int | None"


def yes(chance):
    top = {"Yes": chance, "No": 1 - chance}
    return Says(max(top, key=top.get), "length", top=top)


def model(present, *replies):
    """Give the `replies` in turn, and the last of them from then on."""
    others = in_turn(*replies, *replies[-1:] * 3)
    return lambda body: present if asks_if_present(body) else others(body)


def read(annotation, text="We would like a table for 7.", program=cotkit.CoT):
    fields = {
        "message": (str, dspy.InputField()),
        "date": (annotation, dspy.OutputField(desc="the day to come")),
    }
    prediction = program(dspy.make_signature(fields))(text)
    outputs = outputs_in(prediction)
    assert prediction.date == outputs.read.get("date")
    return outputs.read.get("date", UNREAD)


# The type, the reply to the closed question, the words after the cue, and what is read.
CUED = {
    "a value": (str | None, yes(0.9), " Friday", "Friday"),
    "a doubt keeps the value": (str | None, yes(0.45), " Friday", "Friday"),
    "null": (str | None, yes(0.9), " null", None),
    "null with a reason": (date | None, yes(0.9), " null (the letter is dated 2025-02-03)", None),
    "not mentioned": (str | None, yes(0.9), " Not mentioned", None),
    "a denial": (str | None, yes(0.9), " The message does not state the date.", None),
    "the description again": (str | None, yes(0.9), " The day to come.", None),
    "other words are no No": (str | None, Says("Hm", top={"Hm": 0.99, "No": 0.01}), " Friday", "Friday"),
    "nor is a thought": (
        str | None,
        Says("<think>", "length", top={"<think>": 0.7, "No": 0.3}),
        " May",
        "May",
    ),
    "not the type": (int | None, yes(0.9), " a good many", UNREAD),
    "nothing": (str | None, yes(0.9), "", UNREAD),
    "null where a value is needed": (int, None, " null", UNREAD),
    "None among the labels": (Literal["low", "high", None], None, " null", None),
    "a label called none": (Literal["none", "some"] | None, None, " None", "none"),
}


@pytest.mark.parametrize("program", [cotkit.CoT, Direct])
@pytest.mark.parametrize(("annotation", "present", "words", "value"), CUED.values(), ids=CUED)
def test_cued(server, lm, program, annotation, present, words, value):
    server.reply = model(present, *["Hm."] * (program is cotkit.CoT), words)
    assert read(annotation, program=program) == value


@pytest.mark.parametrize("no", [yes(0.1), Says("No.", chance=None)], ids=["by its odds", "in words"])
@pytest.mark.parametrize("reasoning", ["Hm.", "Hm.\ndate: 1 May", "Hm.\ndate: I see none in there, sorry."])
def test_a_no_settles_it_whatever_the_model_wrote(server, lm, no, reasoning):
    server.reply = model(no, reasoning)
    assert read(str | None) is None
    question = server.requests[-1]["messages"][-1]["content"]
    assert "a table for 7" in question and "the day to come" in question


@pytest.mark.parametrize(("chance", "value"), [(0.9, "Friday"), (0.5, None)])
@pytest.mark.parametrize("null", ["null", "The date is not given."])
def test_a_firm_yes_outweighs_a_null_of_the_models_own(server, lm, chance, value, null):
    server.reply = model(yes(chance), f"It says nothing.\ndate: {null}", " Friday")
    assert read(str | None) == value
    assert "It says nothing" not in str(server.requests)


def test_a_sentence_that_quotes_the_description_gives_its_value(server, lm):
    server.reply = model(yes(0.9), "Hm.\ndate: The day to come is Friday.")
    assert read(str | None) == "Friday"


def test_the_rows_own_words_are_no_denial(server, lm):
    server.reply = model(yes(0.9), "Hm.\ndate: no fixed date yet")
    assert read(str | None, "We have no fixed date yet.") == "no fixed date yet"


def test_a_doubt_lowers_the_confidence(server, lm):
    def confidence(chance):
        server.reply = model(yes(chance), "Hm.")
        return cotkit.CoT("message -> name: str | None")(f"OK {chance}").confidence

    assert confidence(0.01) > confidence(0.3) > 0


@pytest.mark.parametrize(("annotation", "value"), [(date | None, " 3 May 2025"), (int | None, " 7")])
def test_a_constraint_lets_a_value_or_null_through(server, lm, annotation, value):
    server.reply = model(yes(0.9), "Hm.", " null")
    read(annotation)
    pattern = server.requests[-1]["structured_outputs"]["regex"]
    assert [bool(re.fullmatch(pattern, words)) for words in (value, " null", " soon")] == [True, True, False]


class Guest(BaseModel):
    name: str | None
    age: int | None


@pytest.mark.parametrize(("age", "guest"), [(" null", Guest(name=None, age=None)), (" oldish", None)])
def test_a_record_may_have_absent_parts_but_no_unread_one(server, lm, age, guest):
    server.reply = model(yes(0.5), "Hm.", " null", age)
    assert cotkit.CoT("message -> guest: Guest")("Hello.").guest == guest


def booked(server, name, guests):
    server.reply = model(yes(0.5), f"Hm.\nname: {name}\nguests: {guests}", f" {guests}")
    return cotkit.CoT(BOOKING)(f"Hello, {name} and {guests}.")


GRADES = {
    "a right null": (("null", "7"), {"name": None, "guests": 7}, True),
    "nulls alone": (("null", "null"), {"name": None, "guests": None}, True),
    "an invention": (("John", "7"), {"name": None, "guests": 7}, False),
    "a wrong null": (("null", "7"), {"name": "Ann", "guests": 7}, False),
    "unread is not absent": (("Ann", "lots"), {"name": "Ann", "guests": None}, False),
    "a DataFrame's empty cell": (("null", "null"), {"name": float("nan"), "guests": float("nan")}, True),
    "a blank gold": (("null", "null"), {"name": "", "guests": "N/A"}, True),
    "no gold is not an absent one": (("John", "7"), {"guests": 7}, True),
}


@pytest.mark.parametrize(("said", "golds", "right"), GRADES.values(), ids=GRADES)
def test_answer_match(server, lm, said, golds, right):
    prediction = pickle.loads(pickle.dumps(booked(server, *said)))
    assert cotkit.answer_match(dspy.Example(**golds), prediction) is right


@pytest.mark.parametrize(("name", "grade"), [("null", 1.0), ("John", 0.0)])
def test_an_absent_gold_is_graded_by_meaning_too(server, lm, name, grade):
    metric, prediction = cotkit.SimilarityMetric(field="name"), booked(server, name, "7")
    assert metric(dspy.Example(name=None), prediction) == grade


@pytest.mark.parametrize("words", ["null", "N/A", "Not mentioned."])
def test_dspys_own_module_may_say_null_in_words(server, lm, words):
    server.reply = lambda body: tagged(body).replace("<name>0", f"<name>{words}")
    program = dspy.ChainOfThought("message -> name: str | None")
    assert cotkit.answer_match(dspy.Example(name=None), program(message="Hello."))
    assert outputs_in(cotkit.SelfConsistency(program, 3)(message="Hello.")).absent == ["name"]


class Wrapper(dspy.Module):
    def __init__(self):
        self.read = cotkit.CoT("message -> guests: int | None")

    def forward(self, message):
        return dspy.Prediction(guests=self.read(message).guests)


VOTES = {
    "four nulls and an invention": (["2", "null", "null", "null"], None, 0.75),
    "a value outvotes null": (["null", "2", "2", "2"], 2, 0.75),
    "unread replies are no votes for null": (["x", "x", "x", "2", "x"], 2, 0.2),
}


@pytest.mark.parametrize(("said", "winner", "confidence"), VOTES.values(), ids=VOTES)
@pytest.mark.parametrize("wrapped", [False, True])
def test_votes(server, lm, wrapped, said, winner, confidence):
    samples = model(yes(0.5), *(f"Hm.\nguests: {each}" for each in said))
    server.reply = lambda body: " x" if body.get("continue_final_message") else samples(body)
    prediction = cotkit.SelfConsistency(Wrapper() if wrapped else Wrapper().read, 5)("Hello.")
    assert (outputs_in(prediction).read, prediction.confidence) == ({"guests": winner}, confidence)


def test_a_null_is_confirmed_and_shown_as_a_demo_even_from_a_saved_pool(server, lm):
    server.reply = lambda body: "It is a greeting. It has no details.\nname: null\nguests: null"
    cotkit.Pool.draw(cotkit.CoT(BOOKING), ["Hello.", "Good day."]).save("pool.json")
    compiled = cotkit.PACoTPlus(k=2).compile(cotkit.CoT(BOOKING), trainset=cotkit.Pool.load("pool.json"))
    assert compiled.prompt("Hi.").count("name: null\nguests: null") == 2


@pytest.mark.parametrize(("sums", "read"), [("tip = None", {"tip": None}), ("tip = 1 / 0", {})])
def test_sums(server, lm, sums, read):
    server.reply = lambda body: f"total = 2 * 3\n{sums}"
    assert outputs_in(cotkit.Sums("bill -> total: int, tip: int | None")("?")).read == {"total": 6} | read


@pytest.mark.parametrize(("said", "score"), [("null", 1), ("lots", 0)])
def test_a_run_tells_absent_from_unread_in_a_users_module(server, monkeypatch, said, score):
    shorten(monkeypatch.setattr)
    server.reply = lambda body: yes(0.5) if asks_if_present(body) else f"Hm.\nguests: {said}"
    Path("rows.csv").write_text("message,guests\nHello.,null\nGood day.,7\n")
    task = {"name": "rows.csv", "signature": "message -> guests: int | None"}
    spec = {"tasks": [task], "methods": [{"program": Wrapper}], "models": [{"url": server.url}]}
    assert cotkit.run(spec | {"concurrency": 1})[0].score == score / 2
