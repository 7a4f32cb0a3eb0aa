import asyncio
from enum import Enum
from typing import Literal

import dspy
import pytest

import cotkit
from cotkit.errors import InputError
from cotkit.programs.classify import Classify, is_closed_choice
from tests.fake_vllm import Refuses
from tests.programs.label_model import LabelModel


class Team(Enum):
    BILLING = "billing"
    SALES = "sales"


class Priority(Enum):
    LOW = 1
    HIGH = 2


def routing(annotation, desc=None):
    output = dspy.OutputField(desc=desc) if desc else dspy.OutputField()
    return dspy.make_signature({"ticket": (str, dspy.InputField()), "label": (annotation, output)})


def among(*labels):
    return Classify(routing(Literal[labels]))


SHARED_START = {" card_arrival": 0.25, " card_linking": 0.2, " card_fee": 0.15, " refund": 0.4}
# The chance of each reply, the labels' probabilities, and the most requests.
EXACT = {
    "first tokens differ": ({" red": 0.7, " blue": 0.3}, {"red": 0.7, "blue": 0.3}, 1),
    "the likeliest first token is shared": (SHARED_START, {k[1:]: v for k, v in SHARED_START.items()}, 1),
    "a shared start off the model's own path": (
        {" top up": 0.3, " top off": 0.1, " pin a": 0.2, " pin b": 0.2, " pin c": 0.2},
        {"top up": 0.3, "top off": 0.1, "pin a": 0.2, "pin b": 0.2, "pin c": 0.2},
        2,
    ),
    "one starts more": ({" card": 0.4, " card.": 0.2, " card fee": 0.4}, {"card": 0.6, "card fee": 0.4}, 1),
    "the longer one wins": ({" card": 0.3, " card fee": 0.7}, {"card": 0.3, "card fee": 0.7}, 1),
    "numbers": ({" 1": 0.3, " 10": 0.25, " 12": 0.45}, {1: 0.3, 10: 0.25, 12: 0.45}, 1),
    "a stop or a point": ({" 1.": 0.6, " 1.5": 0.4}, {"1": 0.6, "1.5": 0.4}, 1),
    "a sign": ({" -1": 0.6, " 1": 0.4}, {-1: 0.6, 1: 0.4}, 1),
    "signs in names": ({" C": 0.2, " C++": 0.5, " C#": 0.3}, {"C": 0.2, "C++": 0.5, "C#": 0.3}, 1),
    "spellings add up": ({" red": 0.3, "Red": 0.2, " RED": 0.1, " blue": 0.4}, {"red": 0.6, "blue": 0.4}, 1),
    "case is all that differs": ({" us": 0.3, " US": 0.7}, {"us": 0.3, "US": 0.7}, 1),
    "other separators": ({" Card fee": 0.6, " Card-lost": 0.4}, {"card_fee": 0.6, "card_lost": 0.4}, 2),
    "quotes": ({' "red"': 0.35, " **red**": 0.25, " blue": 0.4}, {"red": 0.6, "blue": 0.4}, 4),
    "a longer word is no label": ({" not": 0.5, " no": 0.1, " ok": 0.4}, {"no": 0.2, "ok": 0.8}, 1),
    "nor is The": ({" The film": 0.6, " theatre": 0.1, " film": 0.3}, {"theatre": 0.25, "film": 0.75}, 2),
}  # fmt: skip


@pytest.mark.parametrize(("replies", "expected", "requests"), EXACT.values(), ids=EXACT)
def test_probabilities_are_the_models_own(model, replies, expected, requests):
    server = model(LabelModel(replies))
    prediction = among(*expected)("Hello.")
    assert prediction.probabilities == pytest.approx(expected, abs=0.001)
    assert prediction.label == next(iter(prediction.probabilities)) == max(expected, key=expected.get)
    assert prediction.confidence == prediction.probabilities[prediction.label]
    assert len(server.requests) <= requests


SERVERS = {
    "vLLM": ({}, {}),
    "cannot continue": ({}, {"owner": "other"}),
    "ignores the prefill": ({"continues": False}, {}),
    "lists one token": ({"listed": 1}, {}),
    "lists no end": ({"lists_end": False}, {}),
    "no bytes": ({"sends_bytes": False}, {}),
}
LABELS = {
    "shared starts": ("card", "card_arrival", "card_arrival_late", "refund", "refuse"),
    "other scripts": ("退款", "退货", "возврат", "café", "cafè", "👍"),
    "long starts": tuple(f"Home > Garden > Tools > Hand tools > {name}" for name in ("Saws", "Rakes")),
}


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
@pytest.mark.parametrize(("habits", "options"), SERVERS.values(), ids=SERVERS)
def test_every_label_can_win_on_every_server(model, labels, habits, options):
    def replies(body):
        wanted = int(str(body).partition("Ticket: ")[2][0])
        return {f" {label}": 20 if at == wanted else 1 for at, label in enumerate(labels)}

    model(LabelModel(replies, **habits), **options)
    program = among(*labels)
    for at, label in enumerate(labels):
        prediction = program(str(at))
        assert (prediction.label, sum(prediction.probabilities.values())) == (label, pytest.approx(1))
        assert prediction.confidence > 0.6


def test_a_server_that_cannot_continue_is_told_how_the_label_starts(model):
    expected = {"top up": 0.3, "top off": 0.1, "pin a": 0.2, "pin b": 0.2, "pin c": 0.2}
    server = model(LabelModel({f" {label}": chance for label, chance in expected.items()}), owner="other")
    assert among(*expected)("Hello.").probabilities == pytest.approx(expected, abs=0.001)
    assert [body["messages"][-1]["role"] for body in server.requests] == ["user", "user"]


def test_an_unlisted_label_is_unlikely_not_impossible(model):
    model(LabelModel({" red": 0.6, " blue": 0.2, " green": 0.15, " pink": 0.05}, listed=2))
    found = among("red", "blue", "green", "pink")("Hello.").probabilities
    assert found["red"] > found["blue"] > found["green"] == found["pink"] > 0


def test_a_thousand_labels_fit_and_all_can_be_chosen(model):
    labels = [f"part {number:03}" for number in range(1000)]
    server = model(LabelModel({" part 731": 0.9, " part 002": 0.1}), context=200)
    prediction = among(*labels)("I need part 415.")
    assert (prediction.label, len(prediction.probabilities)) == ("part 731", 1000)
    shown = server.requests[0]["messages"][-2]["content"]
    assert shown.startswith("Labels: part 415, ") and "731" not in shown


TYPED = {
    "Enum": (Team, " sales", Team.SALES),
    "Enum of numbers": (Priority, " high", Priority.HIGH),
    "bool": (bool, " No", False),
    "yes or no": (Literal["yes", "no"], " Yes", "yes"),
    "ints": (Literal[0, 1, 2], " 0", 0),
}


@pytest.mark.parametrize("listed", [20, 0], ids=["log-probabilities", "plain"])
@pytest.mark.parametrize(("annotation", "said", "expected"), TYPED.values(), ids=TYPED)
def test_the_output_has_its_declared_type(model, annotation, said, expected, listed):
    model(LabelModel({said: 1}, listed=listed))
    prediction = Classify(routing(annotation))("Hello.")
    assert (prediction.label, type(prediction.label)) == (expected, type(expected))
    assert prediction.probabilities[expected] > 0.99 if listed else prediction.probabilities is None


OPTIONS = {
    "given apart": (None, {"question": "Which is a metal?", "choices": ["oak", "iron"]}, " B", "B"),
    "in the question": (None, {"question": "Which is a metal?\nA. oak\nB. iron"}, " (B)", "B"),
    "for a text output": ("text -> answer", {"text": "Nails", "choices": ["oak", "iron"]}, " Iron", "iron"),
    "more than the letters": (None, {"question": "?", "choices": [f"n{n}" for n in range(30)]}, " n2", "n2"),
    "some labels": (
        "x -> answer: Literal['p', 'q', 'r']",
        {"x": "?", "choices": ["p", "r"]},
        " r",
        "r",
    ),
}


@pytest.mark.parametrize(("signature", "inputs", "said", "expected"), OPTIONS.values(), ids=OPTIONS)
def test_a_rows_own_options(model, signature, inputs, said, expected):
    model(LabelModel({said: 0.4, " a bit": 0.3, " q": 0.3}))
    program = Classify(signature)
    prediction = program(**inputs)
    assert (prediction.answer, len(prediction.probabilities)) == (expected, len(inputs.get("choices", "AB")))
    assert program.prompt(**inputs).count("iron") <= 1


def refuses_logprobs(body):
    return Refuses(400, "logprobs is not supported") if body.get("logprobs") else "It is card arrival."


@pytest.mark.parametrize("reply", [refuses_logprobs, lambda body: "It is card arrival."])
def test_no_log_probabilities_means_one_plain_request_a_row(model, reply):
    server = model(reply, owner="other")
    program = among("card", "card_arrival")
    program("The first row.")
    server.requests.clear()
    prediction = program("The second row.")
    assert (prediction.label, prediction.probabilities, prediction.confidence) == ("card_arrival", None, None)
    assert len(server.requests) == 1


UNLISTED = {
    "words come first": ({" Probably blue.": 1}, "blue", 0.5),
    "a start that leads nowhere": ({" re blue.": 0.6, " Hm": 0.3, " Oh": 0.1}, "blue", 0.5),
    "no label at all": ({" Who knows?": 1}, None, None),
}


@pytest.mark.parametrize(("replies", "expected", "confidence"), UNLISTED.values(), ids=UNLISTED)
def test_a_reply_that_opens_with_no_label_is_read_as_words(model, replies, expected, confidence):
    model(LabelModel(replies, listed=2))
    prediction = among("red", "real", "blue")("Hello.")
    assert (prediction.label, prediction.confidence) == (expected, confidence)


def test_rows_share_all_but_their_own_turn():
    program = Classify(routing(Team, "Who answers.\nsales: new orders"), instructions="Route it.")
    program.demos = [
        dspy.Example(ticket="Refund me.", label="Billing"),
        dspy.Example(ticket="?", label="law"),
    ]
    assert program.prompt("Ten more.") == (
        "[system]\nRoute it.\n\nWho answers.\n"
        "Reply with one of these labels:\n- billing\n- sales: new orders\n\n"
        "[user]\nTicket: Refund me.\n\n[assistant]\nLabel: billing\n\n"
        "[user]\nTicket: Ten more.\n\n[assistant]\nLabel:"
    )


def test_async_gives_the_same(model):
    model(LabelModel(SHARED_START))
    program = among(*(label.strip() for label in SHARED_START))
    assert asyncio.run(program.acall("Hello.")).probabilities == program("Hello.").probabilities


def test_dspy_tunes_it_and_the_result_loads(model):
    model(LabelModel({" sales": 0.8, " billing": 0.2}))
    examples = [dspy.Example(ticket=f"Order {n}.", label=Team.SALES).with_inputs("ticket") for n in range(2)]
    tuned = dspy.BootstrapFewShot(cotkit.answer_match).compile(Classify(routing(Team)), trainset=examples)
    tuned.save("tuned.json")
    loaded = cotkit.load("tuned.json")
    assert loaded.prompt("Hello.") == tuned.prompt("Hello.")
    assert loaded.prompt("Hello.").count("Label: sales") == 2
    assert loaded("Hello.").label.value == "sales"


REFUSED = {
    "a number": (lambda: Classify("text -> count: int"), "Literal, an Enum or a bool"),
    "two outputs": (lambda: Classify("text -> a: bool, b: bool"), "one output"),
    "a list or None": (lambda: Classify(routing(list[Team] | None)), "holds labels"),
    "a blank label": (lambda: among("", "a"), "blank"),
    "no labels": (lambda: Classify("text -> topic").prompt("Hello."), "Pass choices="),
    "a string of choices": (lambda: Classify().prompt("Hello.", choices="a,b"), "Give a list"),
    "a foreign choice": (lambda: among("a", "b").prompt("Hello.", choices=["c"]), "'c' is not a label"),
}


@pytest.mark.parametrize(("attempt", "message"), REFUSED.values(), ids=REFUSED)
def test_what_is_no_closed_choice_is_refused(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        (Team, True),
        (bool, True),
        (Team | None, True),
        (list[Team], True),
        (bool | None, False),
        (str, False),
        (int, False),
    ],
)
def test_is_closed_choice(annotation, expected):
    assert is_closed_choice(routing(annotation)) is expected
