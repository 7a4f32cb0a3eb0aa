"""Sums are parsed and worked out, a reply's confidence follows its log-probabilities, and both vote."""

import asyncio
from fractions import Fraction

import dspy
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cotkit
from cotkit.programs import Direct, Vote
from cotkit.programs.sums import Sums, assignments_in, worked_out
from tests.fake_vllm import Says
from tests.programs.replies import in_turn

SUMS = {
    "names and brackets": ("left = 30\ngiven = 12\nanswer = (left + given) / 4", Fraction(21, 2)),
    "exact decimals": ("answer = 0.1 + 0.2", Fraction(3, 10)),
    "a fence, prose and a comment": ("Here:\n```python\nanswer = 2 * 3  # six\n```", 6),
    "money, thousands and a percentage": ("answer = $1,200 * 15%", 180),
    "a remainder is no percentage": ("answer = 17 % 5 + 17 // 5", 5),
    "other signs": ("answer = 2^3 × 3 ÷ 4 − 1", 5),
    "names that Python refuses": ("class = 2\n1st day = 03\nAnn's = 4\nanswer = class * 1st day + ann's", 10),
    "the model's own result is ignored": ("answer = 7 * 8 = 54.", 56),
    "a running total": ("answer = 5\nanswer += 2\nanswer *= 1 + 1", 14),
    "rounding": ("answer = math.ceil(7 / 2) + round(2.5) + max(1, 2)", 9),
    "units": ("answer = 50 miles per hour * 2 hours", 100),
    "a word that multiplies is no unit": ("answer = 3 dozen eggs", None),
    "nor is a name": ("boxes = 4\nanswer = 3 boxes", None),
    "a root": ("answer = 16 ** 0.5", 4),
    "a failed line that is not needed": ("x = 1 / 0\nanswer = 3", 3),
    "division by zero": ("answer = 1 / (2 - 2)", None),
    "an undefined name": ("answer = later + 1\nlater = 2", None),
    "a failed correction": ("answer = 3\nanswer = what", None),
    "a huge power": ("answer = 9 ** 9 ** 9", None),
    "a tiny power": ("answer = 0.5 ** 99999999", None),
    "huge places": ("answer = round(1, 99999999)", None),
    "repeated squaring": ("answer = 2 / 3" + "\nanswer = answer * answer" * 35, None),
    "the root of a negative": ("answer = (-4) ** 0.5", None),
    "a long number": ("answer = " + "9" * 31, None),
    "a long line": ("answer = " + "1 + " * 5000 + "1", None),
    "too many lines": ("answer = 1\n" * 41, None),
    "deep brackets": ("answer = " + "(" * 11 + "1" + ")" * 11, None),
    "code": ("answer = __import__('os').getpid()", None),
    "an attribute": ("x = 2\nanswer = x.real", None),
    "a call of a number": ("answer = 2(3)", None),
    "a list of numbers": ("answer = 1, 2", None),
    "a comparison": ("answer = 3 >= 2", None),
}


@pytest.mark.parametrize(("text", "answer"), SUMS.values(), ids=SUMS)
def test_sums_are_worked_out(text, answer):
    assert worked_out(assignments_in(text))["answer"] == answer


@given(st.lists(st.sampled_from([*"()+-*/%,.x_09 ", "**", "max(", "round(", "²", "_1"]), max_size=12))
def test_no_sum_raises(pieces):
    assert isinstance(worked_out(["x = 7", f"answer = {''.join(pieces)}"])["answer"], Fraction | None)


REPLIES = {
    "one request": (["jars = 7 * 6\nanswer = jars - 15"], 27),
    "a missing answer is cued": (["jars = 7 * 6", " jars - 15"], 27),
    "the cue is said again": (["jars = 7 * 6", "jars = 42\nanswer = jars - 15"], 27),
    "the cue is ignored": (["jars = 7 * 6", "7 crates\nhold 42 jars."], None),
    "a cut-off line is not finished": ([Says("jars = 42\nanswer = jars - 1", "length")], None),
    "a run-on question": (["answer = 2 + 3\n\nQ: And 4 more?\nanswer = 9"], 5),
    "words that mark an answer": (["She has 5. The answer is 5."], 5),
    "a sum past the limits is not read as words": (["answer = 9 ** 9 ** 9"], None),
}


@pytest.mark.parametrize(("replies", "answer"), REPLIES.values(), ids=REPLIES)
def test_a_reply_in_sums(server, lm, replies, answer):
    server.reply = in_turn(*replies)
    assert Sums("number")("How many?").answer == answer
    assert len(server.requests) == len(replies)


def test_several_outputs_have_their_types(server, lm):
    server.reply = in_turn("Boxes = 7 / 2\nprice = 4")
    prediction = asyncio.run(Sums("order -> boxes: int, price: float").acall(order="Seven."))
    assert (prediction.boxes, repr(prediction.price)) == (None, "4.0")


def test_sums_refuse_an_output_that_is_no_number():
    with pytest.raises(cotkit.InputError, match=r"approved \(yes_no\)|approved \(bool\)"):
        Sums("order -> amount: float, approved: bool")


PROGRAMS = {
    "CoT": (cotkit.CoT, "The answer is 5."),
    "Direct": (Direct, " 5."),
    "typed": (lambda: cotkit.CoT("order -> amount: int, paid: bool"), "So.\namount: 5\npaid: yes"),
    "Sums": (Sums, "answer = 2 + 3"),
}


@pytest.mark.parametrize(("program", "text"), PROGRAMS.values(), ids=PROGRAMS)
def test_confidence_follows_the_log_probabilities_at_no_extra_request(server, lm, program, text):
    server.reply = in_turn(*(Says(text, chance=chance) for chance in (1, 0.9, 0.2, None)))
    certain, sure, unsure, untold = (program()(f"Row {n}?").confidence for n in range(4))
    assert 1 == certain > sure > unsure > 0
    assert (untold, program()("Row 1?").confidence, len(server.requests)) == (None, sure, 4)


def test_a_run_on_does_not_count_and_no_answer_has_no_confidence(server, lm):
    server.reply = in_turn("The answer is 5.", "The answer is 5.\n\nQ: And then?", Says("So we", "length"))
    plain, running_on, cut_off = (cotkit.CoT("number")(f"Row {n}?").confidence for n in range(3))
    assert (running_on, cut_off) == (plain, 0)


class Saying(dspy.Module):
    def __init__(self, answer, confidence):
        self.said = {"answer": answer, "confidence": confidence}

    def forward(self, question):
        return dspy.Prediction(**self.said)


OPINIONS = {
    "two agree": ([(7, 0.4), (7, 0.8), (1, 1.0)], 7, 2, 0.8),
    "the third decides": ([(7, 0.9), (8, 0.4), (8, 0.6)], 8, 3, 0.5),
    "or the fourth": ([(7, 0.9), (8, 0.4), (9, 0.6), (9, 0.2)], 9, 4, 0.35),
    "the first two to agree win": ([(7, 0.6), (8, 0.9), (7, 0.4), (8, 0.9)], 7, 3, 0.5),
    "a tie goes to the first, not the surest": ([(7, 0.3), (8, 0.6), (9, 0.5)], 7, 3, 0.1),
    "no confidences": ([(7, None), (8, None), (9, None)], 7, 3, 0.3333),
    "words stand": ([("Apollo 11", 0.5), (11, 0.9), (11, 0.9)], "Apollo 11", 1, 0.5),
    "no answer": ([(None, 0.0)] * 3, None, 3, 0),
}


@pytest.mark.parametrize(("said", "answer", "asked", "confidence"), OPINIONS.values(), ids=OPINIONS)
def test_second_opinions(said, answer, asked, confidence):
    prediction = Vote([Saying(*each) for each in said], second_opinions=True)(question="?")
    assert (prediction.answer, len(prediction.votes), prediction.confidence) == (answer, asked, confidence)
