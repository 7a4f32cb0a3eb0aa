"""A value reaches the prediction whole or not at all, however the model gives it."""

import json
from datetime import datetime
from typing import Annotated

import dspy
import pytest
from pydantic import Field

import cotkit
from cotkit.answers import as_json
from cotkit.answers.arithmetic import fix_decimal_point
from cotkit.programs import Direct
from cotkit.programs.sums import worked_out

CODE = Annotated[str, Field(pattern=r"^[A-Z]{2}-\d+$")]
# The type, the model's words, and the value as JSON.
VALUES = {
    "spaces and a decimal comma": (float, "1 234,56 kr", 1234.56),
    "millions": (float, "$1.2M", 1_200_000),
    "brackets": (float, "(45.00)", None),
    "a trailing minus": (float, "45.00-", None),
    "a zone": (datetime, "2025-03-01T09:00:00-0500", "2025-03-01T09:00:00-05:00"),
    "zeros": (list[str], "[02134, 00501]", ["02134", "00501"]),
    "names": (
        list[str],
        "Johnson and Johnson, Marks and Spencer",
        ["Johnson and Johnson", "Marks and Spencer"],
    ),
    "one number or two": (list[int], "101,102", None),
    "no item": (list[str], "null", []),
    "an absent item": (list[int | None], "[1, null]", [1, None]),
    "an abbreviation": (str, "Acme Inc.", "Acme Inc."),
    "a pattern that is kept": (CODE, "AB-12", "AB-12"),
    "a pattern that is broken": (CODE, "AB 12", None),
    "too long": (Annotated[str, Field(max_length=3)], "birch", None),
    "too many": (Annotated[list[int], Field(max_length=1)], "[1, 2]", None),
    "no multiple": (Annotated[int, Field(multiple_of=5)], "12", None),
}
# The program, its output's name, and what the model says to the first request and to a cue.
WAYS = {
    "a mark": (cotkit.CoT, "answer", "The answer is {words}", " {words}"),
    "a closing line": (cotkit.CoT, "found", "Hm.\nfound: {words}", " {words}"),
    "a cue": (cotkit.CoT, "found", "Hm.", " {words}"),
    "JSON": (cotkit.CoT, "found", "Hm.", '{{"found": {quoted}}}'),
    "a direct answer": (Direct, "answer", "", " {words}"),
    "a direct line": (Direct, "found", "", " {words}"),
}


def signature_of(name, annotation):
    return dspy.make_signature({"text": (str, dspy.InputField()), name: (annotation, dspy.OutputField())})


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("annotation", "words", "value"), VALUES.values(), ids=VALUES)
def test_a_value(server, lm, way, annotation, words, value):
    program, name, first, cued = WAYS[way]
    quoted = words if words.startswith(("[", "null")) else json.dumps(words)

    def reply(body):
        is_cued = body["messages"][-1]["role"] == "assistant"
        return (cued if is_cued else first).format(words=words, quoted=quoted)

    server.reply = reply
    assert as_json(program(signature_of(name, annotation))(text="Well?")[name]) == value


@pytest.mark.parametrize("name", ["answer", "found"])
def test_a_saved_program_tells_holds_and_checks_its_pattern(server, lm, name):
    Direct(signature_of(name, CODE)).save("program.json")
    server.reply = lambda body: " AB 12"
    assert cotkit.load("program.json")(text="Well?")[name] is None
    [request] = server.requests
    assert r"[A-Z]{2}-\d+" in request["structured_outputs"]["regex"]
    assert r"[A-Z]{2}-\d+" in request["messages"][-1]["content"]


SUMS = {
    "max(120,150)": 150,
    "min(120,150,90)": 90,
    "max(5 - 1,100) * 1,000": 100_000,
    "max(1,200, 900)": 1200,
    "min($1,200,$1,500)": 1200,
    "min(1,500,2,000)": 1500,
    "max((1,200),3)": 1200,
    "round(1,234.5)": 1235,
    "0,125": None,
    "1.2 bn": None,
}


@pytest.mark.parametrize(("expression", "value"), SUMS.items())
def test_commas_and_magnitudes_in_a_sum(expression, value):
    assert worked_out([f"answer = {expression}"]) == {"answer": value}


@pytest.mark.parametrize(
    ("number", "rationale"), [(1_200_000, "In millions, 1 + 0.2 = 1.2"), (1234, "1.234 €")]
)
def test_a_magnitude_is_no_lost_point(number, rationale):
    assert fix_decimal_point(number, rationale, asked="How much?", said=str(number)) == number
