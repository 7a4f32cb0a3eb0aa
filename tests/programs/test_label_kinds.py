"""None of these, and several."""

import asyncio
import re
from typing import Literal

import dspy
import pytest

import cotkit
from cotkit.errors import InputError
from cotkit.programs import outputs_in
from cotkit.programs.classify import Classify
from tests.programs.label_model import LabelModel
from tests.programs.test_classify import Team, routing
from tests.questions import write_csv

FEW = ("soup", "tennis", "rain")
MANY = (*FEW, "bread", "golf", "snow", "piano", "tulip", "tractor", "law", "art", "tax")


def checked(body):
    """Return the label that a request asks about, if it is a check."""
    found = re.search(r'fit the label "(.*)"', body["messages"][-1]["content"])
    return found and found[1]


def reader(body):
    """A label fits a ticket that names it."""
    turn = [message["content"] for message in body["messages"] if message["role"] == "user"][-1]
    ticket = re.search(r"Ticket: (.*)", turn)[1]
    if label := checked(body):
        return {"Yes": 0.9, "No": 0.1} if label in ticket else {"Yes": 0.2, "No": 0.8}
    return {f" {label}": 50 if label in ticket else 1 for label in (*MANY, "sales", "billing", "yes")}


def in_words(body):
    chances = reader(body)
    return f"{max(chances, key=chances.get).strip()}."


ANSWERS = {
    "a label": (Literal[FEW] | None, {}, "More rain.", "rain"),
    "none": (Literal[FEW] | None, {}, "Hello.", None),
    "None within the Literal": (Literal["soup", "rain", None], {}, "Hello.", None),  # noqa: RUF100
    "an Enum": (Team | None, {}, "For sales.", Team.SALES),
    "yes, no or neither": (Literal["yes", "no"] | None, {}, "Oh yes.", "yes"),
    "none of a row's own": (str | None, {"choices": FEW}, "Play golf.", None),
    "several": (list[Literal[FEW]], {}, "No tennis in the rain.", ["tennis", "rain"]),
    "an empty list": (list[Literal[FEW]], {}, "Hello.", []),
    "Enums": (list[Team], {}, "For sales.", [Team.SALES]),
    "several of many": (list[Literal[MANY]], {}, "No golf in the snow.", ["golf", "snow"]),
    "none of many": (list[Literal[MANY]], {}, "Hello.", []),
    "several of a row's own": (list[str], {"choices": FEW}, "soup, golf, rain", ["soup", "rain"]),
    "of some labels": (list[Literal[MANY]], {"choices": ["golf", "art"]}, "golf, snow", ["golf"]),
}


@pytest.mark.parametrize("scored", [True, False], ids=["log-probabilities", "words"])
@pytest.mark.parametrize(("annotation", "more", "ticket", "expected"), ANSWERS.values(), ids=ANSWERS)
def test_a_row_gets_the_labels_that_fit(model, annotation, more, ticket, expected, scored):
    server = model(LabelModel(reader)) if scored else model(in_words, owner="other")
    program = Classify(routing(annotation))
    prediction = program(ticket=ticket, **more)
    assert prediction.label == expected
    assert not outputs_in(prediction).unread
    if not scored:
        assert prediction.probabilities is prediction.confidence is None
        return
    assert set(prediction.probabilities) == set(program.label_set(more).outcomes)
    assert sorted(chances := list(prediction.probabilities.values()), reverse=True) == chances
    assert more or program.requests[0] <= len(server.requests) <= program.requests[1]


def test_none_stands_to_the_likeliest_label_as_no_does_to_yes(model):
    model(LabelModel(lambda body: {"Yes": 1, "No": 3} if checked(body) else {" soup": 2, " rain": 1}))
    program = Classify(routing(Literal["soup", "rain"] | None), nearness=0)
    prediction = program("Hello.")
    assert prediction.probabilities == pytest.approx({None: 6 / 9, "soup": 2 / 9, "rain": 1 / 9})
    assert prediction.confidence == prediction.probabilities[None]
    assert asyncio.run(program.acall("Hello.")).probabilities == prediction.probabilities


@pytest.mark.parametrize("count", [0, 60, 600])
def test_more_labels_cost_no_more_checks(model, count):
    server = model(LabelModel(reader), context=10_000)
    labels = (*MANY, *(f"part {number:03}" for number in range(count)))
    prediction = Classify(routing(list[Literal[labels]]))("No golf in the snow.")
    assert sum(bool(checked(body)) for body in server.requests) == 4
    assert [label for label, chance in prediction.probabilities.items() if chance > 0.2] in (
        ["golf", "snow"],
        ["snow", "golf"],
    )
    assert len(prediction.probabilities) == len(labels)


@pytest.mark.parametrize("annotation", [Literal[FEW] | None, list[Literal[FEW]]])
def test_a_check_that_cannot_be_read_is_no_answer(model, annotation):
    model(lambda body: "Perhaps." if checked(body) else "soup")
    assert outputs_in(Classify(routing(annotation))("Hello.")).unread == ["label"]


def test_a_users_demos_show_what_fits_and_the_nearest_label_that_does_not(model):
    server = model(LabelModel(reader))
    program = Classify(routing(list[Literal[FEW]], "rain: wet weather"), instructions="Tag it.")
    program.demos = [
        dspy.Example(ticket="Broth on a stormy day.", label=["soup"]),
        dspy.Example(ticket="A racket.", label=[]),
        dspy.Example(ticket="The model's own.", label=["soup"], self_labelled=True),
    ]
    program("Hello.")
    assert [message["content"] for message in server.requests[0]["messages"][-7:]] == [
        'Task: Tag it.\nTicket: Broth on a stormy day.\nDoes it fit the label "soup"?',
        "Yes",
        'Task: Tag it.\nTicket: Broth on a stormy day.\nDoes it fit the label "rain" (wet weather)?',
        "No",
        'Task: Tag it.\nTicket: A racket.\nDoes it fit the label "tennis"?',
        "No",
        'Task: Tag it.\nTicket: Hello.\nDoes it fit the label "soup"?',
    ]


def test_demos_are_measured_in_the_checks_which_repeat_them(model):
    server = model(LabelModel(reader))
    program = Classify(routing(Literal[FEW] | None))
    program.demos = [dspy.Example(ticket="Such rain! " * 50, label="rain")]
    program("Hello.")
    longest = max(map(server.counted, server.requests))
    assert program.prompt_tokens(dspy.settings.lm, ticket="Hello.") == longest


POOL = [form.format(word) for word in (*FEW, "Bob", "Ann") for form in ("{}", "So {}!", "No {}.", "Why {}?")]
COMPILED = {
    "none": (Literal[FEW] | None, "rain", None, FEW),
    "several": (list[Literal[FEW]], ["rain"], [], ()),
    "several of many": (list[Literal[MANY]], ["rain"], [], FEW),
}


@pytest.mark.parametrize(("annotation", "near", "far", "shown"), COMPILED.values(), ids=COMPILED)
def test_once_compiled_nearness_settles_what_the_model_doubts(model, annotation, near, far, shown):
    def doubting(body):
        is_new = re.search("drizzle|Invoice", body["messages"][-1]["content"])
        return {"Yes": 0.55, "No": 0.45} if checked(body) and is_new else reader(body)

    model(LabelModel(doubting))
    cotkit.ClassifyPlus().compile(Classify(routing(annotation)), trainset=POOL).save("program.json")
    loaded = cotkit.load("program.json")
    names = {demo.ticket: loaded.label_set({}).names_of(demo.label) for demo in loaded.demos}
    assert all(name in ticket for ticket, [name] in names.items())
    assert {name for [name] in names.values()} == set(shown)
    assert (loaded("drizzle").label, loaded("Invoice 2291 is overdue.").label) == (near, far)


@pytest.mark.parametrize("taught", [True, False])
@pytest.mark.parametrize("annotation", [Literal[FEW] | None, list[Literal[FEW]], list[Literal[MANY]]])
def test_only_a_teachers_demos_reach_the_checks(model, annotation, taught):
    server = model(LabelModel(reader))
    teacher = dspy.settings.lm if taught else None
    cotkit.ClassifyPlus().compile(Classify(routing(annotation)), trainset=POOL[:2], teacher=teacher)("Hello.")
    assert ("So soup!" in str(server.requests[-1])) is taught


@pytest.mark.parametrize("annotation", [Literal[FEW] | None, list[Literal[FEW]]])
def test_a_pool_that_fits_no_label_gives_no_demos(model, annotation):
    model(LabelModel(reader))
    assert cotkit.ClassifyPlus().compile(Classify(routing(annotation)), trainset=["Hi.", "Bye."]).demos == []


def test_a_midpoint_is_a_cosine():
    with pytest.raises(InputError, match="from -1 to 1"):
        Classify(routing(Team | None), midpoint=40)


@pytest.mark.parametrize("option", ["--allow-none", "--multiple"])
def test_from_a_file_to_its_score(cli, serve, option):
    rows = [{"ticket": text, "tags": "".join(filter(text.__contains__, FEW))} for text in POOL]
    url = serve(LabelModel(reader)).url
    line = f"run {write_csv('tickets.csv', rows)} --choices {','.join(FEW)} {option} --url {url} --json"
    [result] = cli(line, "--signature", "ticket -> tags").json
    assert (result["method"], result["graded"], result["score"]) == ("classify-plus", len(POOL), 1)
