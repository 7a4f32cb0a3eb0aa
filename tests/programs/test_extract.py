"""Whatever a model says, each value of `Extract` stands in its row."""

import asyncio
import json
import re
from datetime import UTC, date, datetime
from typing import Annotated, Literal

import dspy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from llguidance import LLMatcher, LLTokenizer, grammar_from
from pydantic import BaseModel, Field

import cotkit
from cotkit.answers import answer_type
from cotkit.programs import outputs_in
from cotkit.programs.extract import Extract
from cotkit.programs.quoting import grammar_for
from cotkit.programs.spans import pieces_of, size_of, whole_row
from cotkit.programs.templates import AnswerField
from tests.fake_vllm import Refuses, Says, asked
from tests.programs.quoting_model import is_copying, quoting, row_in
from tests.programs.replies import asks_if_present

UNREAD = object()


class Line(BaseModel):
    product: str
    count: int
    note: str | None = None


class Guest(BaseModel):
    name: str | None
    age: int | None


def extractor(**outputs):
    fields = {name: (annotation, dspy.OutputField()) for name, annotation in outputs.items()}
    return Extract(dspy.make_signature({"text": (str, dspy.InputField())} | fields))


def marked(text, spans):
    """Return the text with each span in brackets."""
    for span in sorted(spans, key=lambda span: -span["start"]):
        text = f"{text[: span['start']]}[{text[span['start'] : span['end']]}]{text[span['end'] :]}"
    return text


def bare(text):
    return re.sub(r"[][]", "", text)


# The type, the row with the expected spans in brackets, what the model quotes, and the value.
VALUES = {
    "as written": (str | None, "Ask for [Ann Lee].", "Ann Lee", "Ann Lee"),
    "made up": (str | None, "Running late, sorry!", "John Doe", None),
    "half made up": (str | None, "Ask for Ann.", "Ann Smith", None),
    "part of a word": (str | None, "The annual party.", "Ann", None),
    "part of a number": (str | None, "It is 12.50 now.", "12", None),
    "a denial": (str | None, "Hello.", "There is no value in the text.", None),
    "a form's N/A": (str | None, "Phone: N/A", "N/A", None),
    "a form's dash": (str | None, "Phone: -", "-", None),
    "a currency": (str | None, "Pay [€]5.", "€", "€"),
    "another case and spacing": (str | None, "At [6pm], please.", "6 PM", "6pm"),
    "the exact spelling first": (str | None, "may I ask for [May]?", "May", "May"),
    "accents dropped": (str | None, "To [Zoë Müller].", "Zoe Muller", "Zoë Müller"),
    "a combining accent": (str | None, "At the [cafe\u0301].", "café", "cafe\u0301"),
    "after an emoji": (str | None, "👨‍👩‍👧 [Ann] 😀", "Ann", "Ann"),
    "with no spaces": (str | None, "我想给[王小明]订位", "王小明", "王小明"),
    "vowel signs": (str | None, "मेरा नाम [प्रिया] है", "प्रिया", "प्रिया"),
    "over two lines": (str | None, "[4 Mill Rd\r\n  Leeds]", "4 Mill Rd, Leeds", "4 Mill Rd\r\n  Leeds"),
    "quotes and slashes": (str | None, r'Open [C:\a "b"] now', r'C:\a "b"', r'C:\a "b"'),
    "leading zeros": (str | None, "Agent [007].", "007", "007"),
    "required, and not there": (str, "Running late.", "John", UNREAD),
    "against a pattern": (Annotated[str, Field(pattern=r"^\d+$")], "Order AB.", "AB", UNREAD),
    "a number in words": (int | None, "Table for [five].", "five", 5),
    "given in digits": (int | None, "Table for [five].", 5, 5),
    "with its unit": (int | None, "We are [5] people.", "5 people", 5),
    "glued to its unit": (int | None, "It weighs [12kg].", "12", 12),
    "a number made up": (int | None, "Table for five.", 4, None),
    "no number at all": (int | None, "Table, please.", "Table", None),
    "an amount": (float | None, "Pay [$1,200.50] now.", 1200.5, 1200.5),
    "its sign": (float | None, "Balance: [-$40].", "40", -40.0),
    "its magnitude": (float | None, "It raised [3 million].", "3", 3e6),
    "after a letter": (int | None, "Tea x[3]", "x3", 3),
    "after an abbreviation": (float | None, "Pay Rs.[500].", 500, 500.0),
    "in groups": (float | None, "Payez [1 200,50] €.", "1 200,50", 1200.5),
    "a column before another": (int | None, "Tea [3] 150.00", "3", 3),
    "a column after another": (float | None, "Tea 3 [150.00]", "150.00", 150.0),
    "two numbers": (int | None, "For 2 or 3.", "2 or 3", UNREAD),
    "not whole": (int | None, "For 2.5 hours.", "2.5", UNREAD),
    "a date": (date | None, "Due before [3 May 2025].", "3 May 2025", date(2025, 5, 3)),
    "respelt": (date | None, "Due [May 3rd, 2025].", "2025-05-03", date(2025, 5, 3)),
    "a part of it": (date | None, "Due [3 May 2025].", "3 May", date(2025, 5, 3)),
    "a date made up": (date | None, "Due 3 May 2025.", "2025-06-01", None),
    "no full date": (date | None, "Due tomorrow.", "tomorrow", UNREAD),
    "read two ways": (date | None, "Due 03/04/2025.", "03/04/2025", UNREAD),
    "a moment": (datetime, "At [2025-05-03 14:00 UTC].", "14:00", datetime(2025, 5, 3, 14, tzinfo=UTC)),
    "a list, in the row's order": (list[str], "[Ann] met [Bo].", ["Bo", "Cy", "Ann"], ["Ann", "Bo"]),
    "repeated in the row": (list[int], "[3], [5] and [3]", ["3", "5", "3"], [3, 5, 3]),
    "repeated by the model": (list[str], "[Ann] left.", ["Ann"] * 4, ["Ann"]),
    "a lone item": (list[str], "[Ann] left.", "Ann", ["Ann"]),
    "no items": (list[str], "Nobody left.", [], []),
    "an optional list": (list[str] | None, "Nobody left.", ["John"], None),
    "too few items": (Annotated[list[str], Field(min_length=2)], "Ann left.", ["Ann"], UNREAD),
    "records, each on its line": (
        list[Line],
        "2 orders\n[tea] [2]\n[cake] [2] [warm]\n[tea] [2]",
        [
            {"product": "tea", "count": "2", "note": "hot"},
            {"product": "cake", "count": 2, "note": "warm"},
            {"product": "tea", "count": "2"},
            {"product": "tea", "count": "2"},
            {"product": "pie", "count": "2"},
        ],
        [
            Line(product="tea", count=2),
            Line(product="cake", count=2, note="warm"),
            Line(product="tea", count=2),
        ],
    ),
    "the nearest spelling of a count": (
        list[Line],
        "Order 2\n[two] [teas]",
        [{"product": "teas", "count": "2"}],
        [Line(product="teas", count=2)],
    ),
    "one span for two parts": (
        list[Line],
        "[2] [teas]",
        [{"product": "teas", "count": "2", "note": "teas"}],
        [Line(product="teas", count=2)],
    ),
    "a record, nested": (Guest, "[Ann] is here.", {"name": "Ann", "age": 30}, Guest(name="Ann", age=None)),
    "a record made up": (Guest | None, "Hello.", {"name": "John", "age": 30}, None),
    "a verdict that may be absent": (bool | None, "It is paid.", True, True),
    "another shape": (str | None, "Ann", {"first": "Ann"}, None),
}


@pytest.mark.parametrize(("annotation", "text", "said", "value"), VALUES.values(), ids=VALUES)
def test_values(server, lm, annotation, text, said, value):
    server.reply = quoting({"found": said})
    prediction = extractor(found=annotation)(bare(text))
    assert outputs_in(prediction).read.get("found", UNREAD) == value
    assert marked(bare(text), prediction.spans["found"]) == text
    if value is not UNREAD:
        assert 0 < prediction.confidence == prediction.confidences["found"] <= 1


REPLIES = {
    "in a fence": ('Sure:\n```json\n{"Name": "Ann"}\n```', "Ann"),
    "after a thought": ('<think>Maybe {"name": "Bo"}.</think>{"name": "Ann"}', "Ann"),
    "made up": ('{"name": "John"}', None),
    "a null left out": ("{}", None),
    "prose": ("I cannot tell.", UNREAD),
    "cut off": (Says('{"name": "Ann', "length"), UNREAD),
}


@pytest.mark.parametrize(("said", "value"), REPLIES.values(), ids=REPLIES)
def test_replies_of_a_server_that_cannot_be_held(serve, said, value):
    server = serve(quoting(said, chance=None), owner="openai", context=None)
    with dspy.context(lm=cotkit.connect(url=server.url)):
        prediction = extractor(name=str | None)("Ann and Bo.")
    assert outputs_in(prediction).read.get("name", UNREAD) == value
    assert not any("structured_outputs" in body for body in server.requests)
    assert value is UNREAD or prediction.confidence is None


@pytest.mark.parametrize(
    ("items", "read"), [('"a", "b", "c', {}), ('"a", "b", ' * 4 + '"a', {"codes": ["a", "b"]})]
)
def test_a_list_that_is_cut_off_counts_only_if_it_went_in_circles(server, lm, items, read):
    server.reply = quoting(Says(f'{{"name": "Ann", "codes": [{items}', "length"))
    prediction = extractor(codes=list[str], name=str)("Ann has a, b, c and d.")
    assert (outputs_in(prediction).read, prediction.cut_off) == ({"name": "Ann"} | read, True)


def test_a_server_that_refuses_the_grammar_is_asked_without(server, lm):
    model = quoting({"name": "Ann"})
    server.reply = lambda body: Refuses(400, "No.") if "structured_outputs" in body else model(body)
    assert extractor(name=str)("Ann.").name == "Ann"


def test_a_model_given_at_the_call_is_treated_as_a_configured_one(server):
    server.reply = quoting({"name": "Ann"})
    lm, program = cotkit.connect(url=server.url), extractor(name=str)
    with dspy.context(lm=lm):
        configured = program("Ann.")
    assert program("Ann.", lm=lm).confidence == configured.confidence > 0


def test_llama_cpp_gets_the_grammar(serve):
    server = serve(quoting({"name": "Ann"}), owner="llamacpp")
    with dspy.context(lm=cotkit.connect(url=server.url)):
        assert extractor(name=str)("Ann.").name == "Ann"
    assert server.requests[-1]["grammar"].startswith("root ::=")


@pytest.mark.parametrize(("text", "requests"), [("Running late, sorry!", 1), (" \n", 0)])
def test_nothing_is_copied_from_a_row_that_states_nothing(server, lm, text, requests):
    server.reply = quoting({"name": "Running"}, stated=0.05)
    prediction = extractor(name=str | None, guests=int | None)(text)
    assert (outputs_in(prediction).absent, len(server.requests)) == (["name", "guests"], requests)


# The row, what is quoted for a subtotal and a total, how sure the model is, and the spans of each.
SHARING = {
    "each by its heading": (
        "Total: 9\nSubtotal: 9",
        0.9,
        "Total: 9\nSubtotal: [9]",
        "Total: [9]\nSubtotal: 9",
    ),
    "a place for each": ("9 and 9", 0.9, "[9] and 9", "9 and [9]"),
    "one place, in doubt": ("It is 9", 0.95, "It is [9]", "It is 9"),
    "one place, and sure of both": ("It is 9", 0.99, "It is [9]", "It is [9]"),
}


@pytest.mark.parametrize(("text", "stated", "subtotal", "total"), SHARING.values(), ids=SHARING)
def test_two_fields_with_one_value(server, lm, text, stated, subtotal, total):
    server.reply = quoting({"subtotal": "9", "total": "9"}, stated)
    spans = extractor(subtotal=int | None, total=int | None)(text).spans
    assert [marked(text, spans[name]) for name in ("subtotal", "total")] == [subtotal, total]


@pytest.mark.parametrize(("stated", "city"), [(0.95, "Leeds"), (0.8, None)])
def test_a_sure_value_may_lie_within_another(server, lm, stated, city):
    server.reply = quoting({"address": "4 Mill Rd, Leeds", "city": "Leeds"}, stated)
    assert extractor(address=str | None, city=str | None)("To 4 Mill Rd, Leeds.").city == city


def test_each_value_has_its_own_confidence_and_input(server, lm):
    model = quoting({"name": "Ann Marie de la Cruz", "code": "X1"})
    server.reply = lambda body: quoting("", 0.7)(body) if asked(body).endswith("name?") else model(body)
    program = Extract("subject, body: list[str], note: str | None -> name, code")
    prediction = asyncio.run(program.acall(subject="Re: X1", body=["Hi", "Ann Marie de la Cruz"], note=None))
    places = {name: [span["input"], span["start"]] for name, [span] in prediction.spans.items()}
    assert places == {"name": ["body", 3], "code": ["subject", 4]}
    assert prediction.confidences["name"] < prediction.confidences["code"] < 1


# The output's type, the chance of Yes, that of the words, and the value.
UNLIKELY = {
    "likely words": (str | None, 0.7, 0.9, "two"),
    "unlikely words": (str | None, 0.7, 0.3, None),
    "unlikely words, and a firm Yes": (str | None, 0.99, 0.3, "two"),
    "words that it would have respelt": (str | None, 0.99, 0.001, "two"),
    "those, and a mild Yes": (str | None, 0.9, 0.001, None),
    "a Yes to a list speaks for no item": (list[str], 0.99, 0.001, []),
}


@pytest.mark.parametrize(("declared", "stated", "chance", "value"), UNLIKELY.values(), ids=UNLIKELY)
def test_unlikely_words_need_a_firm_yes(server, lm, declared, stated, chance, value):
    server.reply = quoting({"guests": ["two"] if declared == list[str] else "two"}, stated, chance)
    assert extractor(guests=declared)("For two.").guests == value


def test_neither_yes_nor_no_leaves_it_to_the_copy(server, lm):
    server.reply = lambda body: '{"name": "Ann"}'
    assert Extract("text -> why: dspy.Reasoning, name")("Ann.").name == "Ann"


def test_a_label_and_a_verdict_are_classified(server, lm):
    def reply(body):
        if is_copying(body) or asks_if_present(body):
            return quoting({"name": "Ann"})(body)
        top = {" Yes": 0.8, " No": 0.2} if "Urgent" in str(body) else {" sales": 0.7, " billing": 0.3}
        return Says(next(iter(top)), "length", top=top)

    server.reply = reply
    prediction = extractor(team=Literal["billing", "sales"], name=str, urgent=bool)("Ann needs a quote.")
    assert (prediction.team, prediction.name, prediction.urgent) == ("sales", "Ann", True)
    assert (prediction.confidences["team"], prediction.confidences["urgent"]) == (0.7, 0.8)
    assert prediction.spans["team"] == []


def test_a_blank_row_has_no_labels(lm):
    prediction = extractor(tags=list[Literal["a", "b"]], team=Literal["a", "b"] | None, urgent=bool)("")
    assert outputs_in(prediction).read == {"tags": [], "team": None}


@pytest.mark.parametrize("context", [1500, None])
def test_a_long_text_is_read_in_pieces(serve, context):
    def said(row):
        return {"codes": re.findall(r"K\d+", row), "name": "Ann Lee" if "Ann Lee" in row else None}

    lines = [f"Line {n} says little, and has the code K{n} in it." for n in range(200)]
    text = "\n".join([*lines[:170], "Signed by Ann Lee.", *lines[170:]])
    server = serve(quoting(said), context=context)
    with dspy.context(lm=cotkit.connect(url=server.url)):
        prediction = extractor(codes=list[str], name=str)(text)
    assert (prediction.codes, prediction.name) == ([f"K{n}" for n in range(200)], "Ann Lee")
    spans = [*prediction.spans["codes"], *prediction.spans["name"]]
    assert [text[span["start"] : span["end"]] for span in spans] == [*prediction.codes, "Ann Lee"]
    assert max(len(row_in(body)) for body in server.requests) <= (context or 6000)


TEXTS = st.text(st.sampled_from('ab 1,."\\\n\t\x01é王😀'), min_size=1, max_size=300)


@settings(max_examples=40)
@given(TEXTS, TEXTS, st.integers(200, 400))
def test_pieces_fit_and_leave_nothing_out(subject, body, size):
    texts = {"subject": subject, "body": body * 3}
    pieces = pieces_of(whole_row(texts), size)
    read = {
        (passage.input, passage.offset + at): character
        for piece in pieces
        for passage in piece
        for at, character in enumerate(passage.text)
        if not character.isspace()
    }
    assert read == {
        (name, at): each for name, text in texts.items() for at, each in enumerate(text) if not each.isspace()
    }
    assert all(size_of(piece) <= size for piece in pieces)


def allows(text, annotation, reply, **stated):
    field = AnswerField("found", answer_type(annotation), True, "")
    grammar = grammar_for([field], whole_row({"text": text}), stated)
    matcher = LLMatcher(LLTokenizer("byte"), grammar_from("grammar", grammar), log_level=0)
    assert not matcher.is_error()
    written = json.dumps({"found": reply}, ensure_ascii=False)
    return matcher.consume_tokens(list(written.encode())) and matcher.is_accepting()


LONG = " ".join(f"w{n}" for n in range(1200))
HELD = {
    "words in a row": ("Ann  met Bo.", str, "Ann met", True),
    "words apart": ("Ann met Bo.", str, "Ann Bo", False),
    "part of a word": ("Ann met Bo.", str, "An", False),
    "no words": ("Ann met Bo.", str, "", False),
    "signs": ('a\\b "c"\x01 王😀', str, 'a\\b "c"\x01 王😀', True),
    "a line break": ("4 Mill Rd\nLeeds", str, "4 Mill Rd, Leeds", True),
    "a number": ("Pay $1,200 now.", float, "$1,200", True),
    "a bare number": ("Pay for five.", int, 5, True),
    "in digits": ("Pay for five.", int, "5", True),
    "another number": ("Pay for five.", int, 4, False),
    "a word for a number": ("Pay $1,200 now.", float, "now", False),
    "records": ("tea 2", list[Line], [{"product": "tea", "count": "2", "note": None}] * 2, True),
    "a record made up": ("tea 2", list[Line], [{"product": "pie", "count": "2", "note": None}], False),
    "a hundred words of many": (LONG, str, " ".join(LONG.split()[999:1099]), True),
    "a sign for each byte": ("-" * 6000, str, "--", True),
}


@pytest.mark.parametrize(("text", "annotation", "reply", "allowed"), HELD.values(), ids=HELD)
def test_the_grammar(text, annotation, reply, allowed):
    assert allows(text, annotation, reply) is allowed


def test_the_grammar_follows_the_closed_question():
    known = [{}, {"found": False}, {"found": True}]
    allowed = [[allows("Ann", str, reply, **each) for reply in ("Ann", None)] for each in known]
    assert allowed == [[True, True], [False, True], [True, False]]


def test_demos_quote_their_rows_and_are_saved(server, lm):
    program = extractor(guests=int | None, day=date | None, lines=list[Line])
    program.demos = [
        dspy.Example(text="Five of us on 3 May 2025.", guests=5, day="2025-05-03", lines=[]),
        dspy.Example(text="two teas", guests=None, day=None, lines=[Line(product="teas", count=2)]),
        dspy.Example(text="Made up.", guests=9, day=None, lines=[]),
    ]
    program.save("program.json")
    prompt = cotkit.load("program.json").prompt("Hello.")
    assert prompt == program.prompt("Hello.") and "Made up" not in prompt
    assert '{"guests": "Five", "day": "3 May 2025", "lines": []}' in prompt
    assert '[{"product": "teas", "count": "two", "note": null}]' in prompt
    program.demos[1].lines[0].product = "two teas"
    assert '"product": "two teas"' in program.prompt("Hello.")


# Whether the demo is the model's own, the chance of Yes, and the name.
OVERRULED = {
    "a user's demo, and a doubtful No": (False, 0.3, "Bo"),
    "a firm No": (False, 0.05, None),
    "its own demo": (True, 0.3, None),
}


@pytest.mark.parametrize(("augmented", "stated", "name"), OVERRULED.values(), ids=OVERRULED)
def test_demos_overrule_a_no(server, lm, augmented, stated, name):
    server.reply = quoting({"name": "Bo", "city": "York"}, stated)
    program = extractor(name=str | None, city=str | None)
    program.demos = [dspy.Example(text="I am Ann.", name="Ann", city=None, augmented=augmented)]
    assert outputs_in(program("Bo of York.")).read == {"name": name, "city": None}


@pytest.mark.parametrize(("other", "name"), [(0.0001, "Bo"), (0.05, None)], ids=["decisive", "never sure"])
def test_a_mild_no_is_a_yes_from_a_model_that_leans_to_no(server, lm, other, name):
    server.reply = lambda body: quoting({"name": "Bo"}, other if asked(body).endswith("city?") else 0.1)(body)
    assert extractor(name=str | None, city=str | None)("I am Bo.").name == name


@pytest.mark.parametrize(("stated", "is_offered"), [(0.65, True), (0.9, False)])
def test_behind_demos_a_mild_yes_leaves_null_open(server, lm, stated, is_offered):
    server.reply = quoting({"name": "Bo"}, stated)
    program = extractor(name=str | None)
    program.demos = [dspy.Example(text="I am Ann.", name="Ann", augmented=True)]
    assert program("I am Bo.").name == "Bo"
    assert ('"null"' in server.requests[-1]["structured_outputs"]["grammar"]) is is_offered
