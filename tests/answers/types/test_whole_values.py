"""A value is read whole, or not at all."""

import json
import re
from datetime import UTC, date, datetime, timedelta, timezone
from enum import Enum
from typing import Annotated, Literal

import pytest
from llguidance import LLMatcher, grammar_from
from pydantic import BaseModel, Field, StringConstraints, conlist, create_model

from cotkit.answers import answer_type, as_json, load_type, outline, read_answer, same_answer, without_stop
from cotkit.answers.replies import Continuation


class Line(BaseModel):
    code: str
    amount: float | None
    due: date | None = None
    tags: list[str] = []


class Level(Enum):
    LOW = 1
    HIGH = 2


def nine(hours=None):
    return datetime(2025, 3, 1, 9, tzinfo=None if hours is None else timezone(timedelta(hours=hours)))


def unread(*texts):
    return dict.fromkeys(texts)


AMOUNTS = {
    **dict.fromkeys(
        ["1 234,56 kr", "1\u202f234,56 €", "1\u200a234,56", "CHF 1’234,56", "R$ 1.234,56"], 1234.56
    ),
    **dict.fromkeys(["$1.2M", "1,2 M€", "1.2m EUR", "USD1.2M", "1,2 Mio. €", "12 lakh", "₹12L"], 1_200_000),
    **dict.fromkeys(["£2bn", "$2B", "2 Mrd. EUR", "200 crore"], 2 * 10**9),
    **dict.fromkeys(["-$ 45", "-USD 45", "-kr 45", "minus $45"], -45),
    **dict.fromkeys(["45,-", "45.-", "C$45", "45 m", "$45 t-shirt", r"\(45\)", "45 - the total"], 45),
    "12,34,567": 1234567,
    "5€50": 5.5,
    **unread("(45.00)", "($45)", "(45)", "(1,234)", "45.00-", "1 234,56-", "45 CR", "45.00 DR", "- $45.00"),
    **unread("USD (45.00)", "€ (45.00)"),
    **unread("1.2M", "1.2 B", "45 k", "1.2m users", "2 mil", "4 MSEK", "3千", "1.2 (million)"),
    **unread("1 million 200 thousand", "3 hundred thousand", "3h30", "1h 30m", "5 lb 3 oz"),
    **unread("1.234 €", "12.000 kr", "1,234,56", "1 23 456", "555 0123", "1_000", "N/A, of 3 items"),
}
MOMENTS = {
    f"2025-03-01{rest}": moment
    for rest, moment in {
        **dict.fromkeys(
            ["T09:00:00-0500", "T09:00-05", " 09:00 -05:00", " 9 AM EST", " 09:00 UTC-5"], nine(-5)
        ),
        **dict.fromkeys(["T09:00:00Z", "T09:00:00z", " 09:00 UTC", " 09:00 (GMT)"], nine(0)),
        **dict.fromkeys([" 09:00 GMT+1", " 09:00 CET", " 09:00 Europe/Paris"], nine(1)),
        **dict.fromkeys([" 09:00", " 09:00, as the letter says"], nine()),
        **unread(
            " 09:00 IST", " 09:00 ET", " 09:00 Paris time", " 09:00 Mars/Olympus", " 9:00 in the evening"
        ),
        **unread(" 09:00-10:00", " 9:00-5:00", " 9am-5pm", " 9:00 - 10:00"),
    }.items()
}
READINGS = {
    float: AMOUNTS,
    int: {"12.000": None, "1.500 million": 1_500_000, "1 200": 1200},
    datetime: MOMENTS,
    date: {
        "2025-03-01T23:00:00-0500": date(2025, 3, 1),
        **unread("null (it is dated 2025-02-03)", "1–3 March 2025", "2025-03-01 and 2025-03-02"),
    },
    list[str]: {
        "[02134, 00501]": ["02134", "00501"],
        f"[1.10, 1.0, 1e5, +4670, {'9' * 23}]": ["1.10", "1.0", "1e5", "+4670", "9" * 23],
        "Johnson and Johnson, Marks and Spencer": ["Johnson and Johnson", "Marks and Spencer"],
        "Acme, Marks and Spencer, and Boots": ["Acme", "Marks and Spencer", "Boots"],
        "Acme, Inc. and Foo Co. Ltd.": ["Acme, Inc.", "Foo Co. Ltd."],
        "Acme (Paris, France), Foo": ["Acme (Paris, France)", "Foo"],
        "salt, pepper and oil": ["salt", "pepper", "oil"],
        "salt\npepper\noil": ["salt", "pepper", "oil"],
        "\n- a\n\n- b\n\nThat is all.": ["a", "b"],
        '["Unknown"]': ["Unknown"],
        "[null]": [],
        '["N/A"]': [],
        **unread("Smith [1], Jones [2]", "Marks and Spencer and Boots", "Unknown"),
    },
    list[int]: {
        "[101,102]": [101, 102],
        "1,2,300": [1, 2, 300],
        "[1,000]": [1000],
        "[1,200, 3,400]": [1200, 3400],
        "1,200 and 3,400": [1200, 3400],
        **unread("101,102", "1,200", "101,102 and 103", "[1, 2] or [3]", "[1, 2, ...]", "[1, null]"),
    },
    list[float]: {"1,5; 2,5": [1.5, 2.5], "[1,5, 2,5]": [1.5, 2.5], "[$1.2M]": [1.2e6], "1,5": None},
    list[int | None]: {'[1, null, "N/A"]': [1, None, None], "N/A, 3": [None, 3], "[null]": [None]},
    list[Literal["none", "some"] | None]: {'["none", null]': ["none", None], "none": ["none"]},
    Literal["low", "high"] | None: {"null (it may be low)": None},
    Literal["Y", "N"] | None: {"N/A": None, "N": "N"},
    Line: {
        '{"code": 02134, "amount": 1,234.56, "tags": null}': Line(code="02134", amount=1234.56),
        "{code: 1.10, amount: $1.2M, due: March 3, 2025}": Line(code="1.10", amount=1.2e6, due="2025-03-03"),
        '{"code": "a"}': Line(code="a", amount=None),
        '{"code": "a", "amount": (45.00)}': None,
    },
    list[Line]: {
        '[{"code": "a", "amount": "N/A", "due": "not stated"}, {"code": "N/A", "amount": 2}]': [
            Line(code="a", amount=None),
            Line(code="N/A", amount=2),
        ]
    },
}


@pytest.mark.parametrize(
    ("annotation", "text", "value"),
    [(annotation, *case) for annotation, cases in READINGS.items() for case in cases.items()],
)
def test_after_a_cue_after_a_mark_and_in_json(annotation, text, value):
    declared = answer_type(annotation)
    loaded = load_type(json.loads(json.dumps(declared.dump())))
    read = [declared.read_continuation(f" {text}"), declared.read_marked(f"The answer is {text}")]
    assert list(map(as_json, [*read, declared.convert(text)])) == [as_json(value)] * 3
    assert loaded.same(as_json(value), as_json(value)) is (value is not None)


@pytest.mark.parametrize(
    "words", ["null", "N/A", "Not mentioned.", "not given in the text", "None, as there are no names"]
)
def test_none_is_no_item_and_no_text(words):
    read = [
        answer_type(each).read_continuation(f" {words}") for each in (list[str], list[str] | None, str | None)
    ]
    assert read == [[], None, None]
    assert answer_type(list[str]).convert(words) is None  # Such a cell has no gold.


DENIALS = [
    (date | None, "There is no due date, but the letter is dated 2025-02-03", None),
    (date | None, "No deadline (sent on 2025-02-03)", None),
    (date | None, "2025-02-03 and no later", date(2025, 2, 3)),
    (int | None, "No guests are mentioned, only table 7", None),
    (int | None, "7, with no children", 7),
    (str | None, "Not available in the shop", "Not available in the shop"),
    (list[str], "There are no names.", None),
    (list[str], '["no refund"]', ["no refund"]),
    (list[str], "no refund, late parcel", ["no refund", "late parcel"]),
]


@pytest.mark.parametrize(("annotation", "words", "value"), DENIALS)
def test_a_denial_gives_no_value(annotation, words, value):
    assert answer_type(annotation).read_after_cue(Continuation(words, continues=True)) == value


@pytest.mark.parametrize(("text", "number"), [("1 234,56 kr", 1234.56), ("$1.2M", 1.2e6), ("(45.00)", None)])
def test_the_answer_to_a_word_problem_is_whole_too(text, number):
    assert read_answer(f"The answer is {text}.", "number") == number


@pytest.mark.parametrize(
    "text", ["Acme Inc.", "Nestlé S.A.", "Jane Doe, Ph.D.", "12 Main St.", "Ann Lee Jr."]
)
def test_an_abbreviation_keeps_its_stop(text):
    assert (without_stop(text), read_answer(f"The answer is {text}", "text")) == (text, text)


@pytest.mark.parametrize("text", ["Paris", "2.5", "vitamin C", "main.c", "Prof. Smith", "Acme Inc. of Ohio"])
def test_a_sentence_loses_its_stop(text):
    assert (without_stop(f"{text}."), read_answer(f"The answer is {text}.", "text")) == (text, text)


def test_a_note_is_no_article():
    assert [same_answer("A major", gold, "text") for gold in ("major", "a major")] == [False, True]


CODE = Annotated[str, Field(pattern=r"^[A-Z]{2}-\d+$")]
# A type, a value that it keeps, and one that it does not.
RULES = {
    "pattern": (CODE, "AB-12", "AB 12"),
    "look-ahead": (Annotated[str, Field(pattern=re.compile(r"^(?!x)[a-z]+$", re.I))], "Oak", "Xi"),
    "shortest": (Annotated[str, Field(min_length=3)], "oak", "no"),
    "longest": (Annotated[str, StringConstraints(max_length=3)] | None, "oak", "birch"),
    "multiple": (Annotated[int, Field(multiple_of=5, ge=0)], 15, 12),
    "cents": (Annotated[float, Field(multiple_of=0.05)], 0.15, 0.17),
    "int or float": (Annotated[int | float, Field(gt=0.5)], 1, 0),
    "date": (Annotated[date, Field(ge=date(2025, 1, 1))], date(2025, 1, 1), date(2024, 12, 31)),
    "time": (Annotated[datetime, Field(lt=datetime(2025, 3, 1, 12, tzinfo=UTC))], nine(0), nine(-5)),
    "most items": (conlist(int, max_length=2), [1, 2], [1, 2, 3]),
    "fewest items": (Annotated[list[str], Field(min_length=1)], ["a"], []),
    "each item": (list[CODE], ["AB-1"], ["AB-1", "2"]),
    "each date": (list[Annotated[date, Field(le=date(2025, 1, 1))]], [date(2025, 1, 1)], [date(2025, 1, 2)]),
}


@pytest.mark.parametrize(("annotation", "kept", "refused"), RULES.values(), ids=RULES)
def test_a_field_s_constraints_hold_before_and_after_saving(annotation, kept, refused):
    declared = answer_type(annotation)
    loaded = answer_type(load_type(json.loads(json.dumps(declared.dump()))).annotation)
    for each in (declared, loaded):
        for value, expected in [(kept, kept), (refused, None)]:
            said = f" {declared.write(value)}."
            read = [each.read_continuation(said), each.read(f"The answer is{said}"), each.convert(value)]
            assert read == [expected] * 3
    assert (loaded.hint, loaded.dump()) == (declared.hint, declared.dump())


def test_an_outline_is_what_folders_stored_before_they_had_constraints():
    class Order(BaseModel):
        rules: list[CODE | None] = Field(max_length=2)
        count: int = Field(ge=1, multiple_of=2)

    types = [each["type"] for each in outline(answer_type(Order).dump())["fields"].values()]
    assert types == [
        {"kind": "list", "item": {"kind": "text"}},
        {"kind": "int", "ge": 1, "gt": None, "le": None, "lt": None},
    ]


def matching(pattern):
    return Annotated[str, Field(pattern=pattern)]


# A type, words that its constraint lets through, and words that it does not.
FORMS = [
    (float, [" (45.00)", " $-4", " −4", " ₹5 lakh\n"], [" about 4"]),
    (datetime, [" 2025-03-01T09:00:30-05:00", " 2025-03-01 9:00 PM\n"], [" 2025-03-01", " tomorrow"]),
    (date, [" 2025-02-03", " 3 February 2025", " Feb 3rd, 2025"], [" 3 February", " soon"]),
    (CODE, [" AB-12", " AB-12.", " AB-12\n"], [" AB 12", " AB-12x"]),
    (matching(r"^a$|^(?:b|\$)+?$"), [" a", " b$"], [" ab"]),
    (matching(r"\d{3}"), [" flat 123b"], [" 12"]),
    (matching(r"^[\w.+-]{1,64}@[^@\s]+\/?$"), [" a.b@c.org"], [" a.b"]),
]


@pytest.mark.parametrize(("annotation", "allowed", "refused"), FORMS)
def test_a_constraint_holds_the_form(annotation, allowed, refused):
    regex = answer_type(annotation).constraint["regex"]
    assert [words for words in allowed + refused if re.fullmatch(regex, words)] == allowed
    assert LLMatcher.validate_grammar(grammar_from("regex", regex)) == ""


@pytest.mark.parametrize("pattern", [r"^(?!x)\w+$", r"\bcat\b", r"^(a)\1$", "(?i)^cat$", "a^b"])
def test_a_pattern_that_is_no_grammar_is_only_checked(pattern):
    assert answer_type(matching(re.compile(pattern))).constraint is None


def test_a_schema_cuts_no_value_to_fit():
    class Visit(BaseModel):
        at: datetime
        level: Level | None
        code: CODE = Field(max_length=5)
        guests: list[Annotated[int, Field(le=5)]] = Field(min_length=1)

    schema = answer_type(Visit).constraint["json"]
    assert not re.search("max|min|date-time|integer", json.dumps(schema))
    assert schema["properties"]["level"] == {"anyOf": [{"enum": ["LOW", "HIGH", 1, 2]}, {"type": "null"}]}
    assert LLMatcher.validate_grammar(grammar_from("json", json.dumps(schema))) == ""


@pytest.mark.parametrize("words", ["There were 14 jars at first. Then 3", "We need 2 + 3 = 5. So it is."])
def test_working_in_place_of_a_record_is_unread(words):
    record = answer_type(create_model("Stock", jars=(int, ...)))
    assert (record.read(words), record.read_continuation(words)) == (None, None)
