import json
import re
from datetime import date, datetime
from enum import Enum
from typing import Annotated, Literal

import dspy
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field

import cotkit
from cotkit.answers import ANY, answer_type, as_json, load_type, output_types, type_of_kind


class Desk(Enum):
    repair = "repairs"
    sales = "sales"


class Level(Enum):
    LOW = 1
    HIGH = 2


class Part(BaseModel):
    name: str
    count: int = Field(ge=1)
    desk: Desk | None = None


Team = Literal["refund", "refund_status", "refuse", "R&D, tools and tests", "U.S. sales"]
Tags = list[Team]

CONTINUATIONS = {
    "a whole number": (int, " 1,200 jars.", 1200),
    "a fraction is no int": (int, " 2.5", None),
    "an int as a float": (float, " $12.", 12.0),
    "zero": (int, " 0.", 0),
    "out of bounds": (Annotated[int, Field(ge=1, le=5)], " 7", None),
    "no": (bool, " No, it is late.", False),
    "true": (bool, ": **True**", True),
    "maybe": (bool, " maybe", None),
    "a label in another case": (Team, ' "Refund".', "refund"),
    "a label that another starts": (Team, " refund status", "refund_status"),
    "an escaped underscore": (Team, r" refund\_status.", "refund_status"),
    "a label with a full stop": (Team, " the U.S. sales team. Not refund.", "U.S. sales"),
    "a label, then its reason": (Team, " refuse, because a refund is too late", "refuse"),
    "a denied label": (Team, " not refund but refuse", "refuse"),
    "only a denied label": (Team, " not a refund.", None),
    "a hedge": (Team, " refund or refuse", None),
    "a slash": (Team, " refund/refuse", None),
    "part of a word": (Team, " refunded", None),
    "a label of a later sentence": (Team, " unclear. A refund needs a receipt.", None),
    "labels that differ in signs": (Literal["C", "C++", "C#"], " C++.", "C++"),
    "labels that differ in case": (Literal["us", "US"], " US", "US"),
    "the article is no label": (Literal["A", "B"], " a hard one", None),
    "numbers as labels": (Literal[1, 10, -1], " -1.", -1),
    "a decimal is not its first digit": (Literal[1, 2], " 1.5", None),
    "an Enum by value": (Desk, " Repairs", Desk.repair),
    "an Enum by name": (Level, " high.", Level.HIGH),
    "a date": (date, " 2025-03-04, ten days after 2025-02-22.", date(2025, 3, 4)),
    "a date in words": (date, " Tuesday, Mar. 4th, 2025.", date(2025, 3, 4)),
    "a date of one reading": (date, " 14/03/2025", date(2025, 3, 14)),
    "a date of two": (date, " 04/03/2025", None),
    "a date with no year": (date, " March 4", None),
    "no such day": (date, " 2025-02-30", None),
    "two dates": (date, " 2025-03-04 or 2025-03-05", None),
    "a time": (datetime, " 2025-03-04 at 3:30 pm", datetime(2025, 3, 4, 15, 30)),
    "a JSON list": (list[int], ":\n```json\n[3, 1000]\n```", [3, 1000]),
    "a list in words": (list[int], " 3, 1,000 and 8.", [3, 1000, 8]),
    "bullets": (list[str], ":\n- salt\n- green tea\n\nThat is all.", ["salt", "green tea"]),
    "a list of dates": (list[date], " March 3, 2024 and 2024-04-01", [date(2024, 3, 3), date(2024, 4, 1)]),
    "an empty list": (Tags, " none.", []),
    "labels with commas": (Tags, " Refund, R&D, tools and tests", ["refund", "R&D, tools and tests"]),
    "one unknown label spoils a list": (Tags, ' ["refund", "other"]', None),
    "a list that is cut off": (list[int], " [3, 1", None),
    "a model": (
        Part,
        " {'Name': 'bulb', 'count': '2', 'desk': 'Sales'}",
        Part(name="bulb", count=2, desk="sales"),
    ),
    "a model that lacks a field": (Part, ' {"name": "bulb"}', None),
    "a model with a field unread": (Part, ' {"name": "bulb", "count": 2, "desk": "attic"}', None),
    "a list of models": (list[Part], ' [{"name": "a]", "count": 1}]', [Part(name="a]", count=1)]),
    "a fresh start": (Team, "Refund is one option. But it is late. So refuse.", "refuse"),
    "a fresh start with a given": (
        date,
        "It was placed on 2024-03-01. Add 30 days. So 2024-03-31.",
        date(2024, 3, 31),
    ),
    "a label as a question": (Team, " refund? No, refuse.", None),
    "a lost accent": (Literal["Café", "Bar"], " cafe.", "Café"),
    "spaces around a sign": (Literal["R&D", "HR/IT"], " HR / IT.", "HR/IT"),
    "a bound is no date": (date, " before 2024-03-01", None),
    "a span of dates": (date, " 2024-03-01 to 2024-03-05", None),
    "a hedged day": (date, " 3 or 4 March 2024", None),
    "an hour alone": (datetime, " 2024-03-01 4 p.m.", datetime(2024, 3, 1, 16)),
    "a date is no time": (datetime, " 2024-03-01", None),
    "one number or three": (list[int], " 100,200,300", None),
    "quoted items": (list[str], ' "a, b" and "c".', ["a, b", "c"]),
    "semicolons outrank commas": (list[str], " Smith, John; Doe, Jane", ["Smith, John", "Doe, Jane"]),
    "a bracket in single quotes": (list[str], " ['b]']", ["b]"]),
    "endless brackets": (list[int], "[" * 50_000, None),
}


@pytest.mark.parametrize(("annotation", "words", "expected"), CONTINUATIONS.values(), ids=CONTINUATIONS)
def test_the_words_after_a_cue(annotation, words, expected):
    value = answer_type(annotation).read_continuation(words)
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize("rest", ["Wait, that's wrong.", "Hmm, the answer is refund or refuse."])
def test_a_mark_that_is_taken_back_is_no_answer(rest):
    assert answer_type(Team).read_marked(f"The answer is refuse. {rest}") is None


TAKEN_BACK = {
    "a label": (Team, "refund, but that's wrong.", None),
    "a date": (date, "2025-03-04, no wait, 2025-03-05.", date(2025, 3, 5)),
    "a list": (list[str], '["a"]. Wait, that is wrong.', None),
    "a model": (
        Part,
        '{"name": "a", "count": 1}. Scratch that. {"name": "b", "count": 2}',
        Part(name="b", count=2),
    ),
    "the words are in a field": (
        Part,
        '{"name": "Scratch that", "count": 1}',
        Part(name="Scratch that", count=1),
    ),
    "the word is the label": (Literal["correction", "praise"], "correction: a typo.", "correction"),
}


@pytest.mark.parametrize(("annotation", "words", "expected"), TAKEN_BACK.values(), ids=TAKEN_BACK)
def test_only_what_follows_a_retraction_is_read(annotation, words, expected):
    assert answer_type(annotation).read(f"The answer is {words}") == expected


def test_a_constraint_lets_the_model_end_a_value_in_its_own_way():
    regex = answer_type(int).constraint["regex"]
    replies = [" 2\n", " 2.", " $2 each", " two"]
    assert [bool(re.fullmatch(regex, reply)) for reply in replies] == [True, True, True, False]
    assert answer_type(Literal[1, 10]).constraint == {"choice": [" 1", " 10", " 1.", " 1\n"]}


VALUES = [(annotation, value) for annotation, _, value in CONTINUATIONS.values() if value is not None]


@pytest.mark.parametrize(("annotation", "value"), VALUES)
def test_a_value_survives_a_demo_and_a_file(annotation, value):
    declared = answer_type(annotation)
    assert declared.read_marked(f"So it is. The answer is {declared.write(value)}.") == value
    loaded = load_type(json.loads(json.dumps(declared.dump())))
    stored = json.loads(json.dumps(as_json(value)))
    assert declared.convert(stored) == value
    assert (loaded.write(loaded.convert(stored)), loaded.cue()) == (declared.write(value), declared.cue())
    assert answer_type(loaded.annotation).dump() == declared.dump()


@given(st.text("0123456789-/:.,[]{}\"' \nrefund or", max_size=40))
def test_no_text_makes_a_type_raise(text):
    for annotation in {annotation for annotation, *_ in CONTINUATIONS.values()}:
        declared = answer_type(annotation)
        for value in (declared.read(text), declared.read_continuation(text), declared.convert(text)):
            assert declared.same(value, value) is (value is not None)


SAME = {
    "labels are a set": (answer_type(Tags), ["refuse", "refund"], ["Refund", "refuse", "refund"], True),
    "a label too few": (answer_type(Tags), ["refund"], ["refund", "refuse"], False),
    "other lists keep their order": (answer_type(list[str]), ["a", "b"], ["b", "a"], False),
    "a model, field by field": (
        answer_type(Part),
        Part(name="Bulb", count=2),
        {"name": "bulb", "count": 2},
        True,
    ),
    "an option that is listed twice": (type_of_kind("choice").among(["1", "2", "1"]), "A", "C", True),
    "another option": (type_of_kind("choice").among(["1", "2", "1"]), "A", "B", False),
    "no answer": (ANY, None, None, False),
    "a fraction": (ANY, "3/4", 0.75, True),
    "a name is not its number": (ANY, "Apollo 11", 11, False),
    "dates are not sums": (ANY, "03/14/2019", "03/14/2020", False),
    "a code is not its number": (ANY, "007", "7", False),
    "two currencies": (ANY, "$5", "€5", False),
    "yes is not one": (ANY, True, 1, False),
    "an Enum and its value": (ANY, "repairs", Desk.repair, True),
    "objects": (ANY, {"n": "1,000", "of": None}, {"n": 1000, "of": None}, True),
}


@pytest.mark.parametrize(("declared", "first", "second", "same"), SAME.values(), ids=SAME)
def test_equality(declared, first, second, same):
    assert (declared.same(first, second), declared.same(second, first)) == (same, same)


class Tree(BaseModel):
    branches: list["Tree"]


@pytest.mark.parametrize(("annotation", "message"), [(bytes, "'x'.*bytes"), (Tree, "'x'.*holds itself")])
def test_a_type_that_cannot_be_read_is_named(annotation, message):
    signature = dspy.Signature({"q": (str, dspy.InputField()), "x": (annotation, dspy.OutputField())})
    with pytest.raises(cotkit.InputError, match=message):
        output_types(signature)


@pytest.mark.parametrize(
    ("annotation", "answer", "gold", "right"),
    [
        (list[int], [3], [[1, 2], [3]], True),
        (list[int], [], [[1], []], True),
        (list[list[int]], [[3]], [[1, 2], [3]], False),
        (list[list[int]], [[3]], [[[1, 2]], [[3]]], True),
    ],
)
def test_only_a_deeper_list_is_several_golds(annotation, answer, gold, right):
    assert answer_type(annotation).matches(answer, gold) is right
