"""Demos in sums, and the vote that they join."""

import re

import dspy
import pytest

import cotkit
from tests.fake_vllm import solver, tagged
from tests.questions import questions


def in_sums(body):
    return cotkit.Sums.OPENING in body["messages"][-1]["content"]


def reckoner(body, slip=lambda numbers: 0):
    if not in_sums(body):
        return tagged(body)
    numbers = re.findall(r"\d+", body["messages"][-1]["content"])
    return f"total = {' + '.join(numbers)}\nanswer = total - {slip(numbers)}"


@pytest.fixture(autouse=True)
def reckoning(server, lm):
    server.reply = reckoner


STUDENTS = {
    "a number": lambda: cotkit.CoT("number"),
    "no declared type": cotkit.CoT,
    "DSPy's own": lambda: dspy.ChainOfThought("question -> answer"),
}


@pytest.mark.parametrize("student", STUDENTS.values(), ids=STUDENTS)
def test_demos_are_sums_that_the_words_confirm_and_they_save(server, student):
    server.reply = lambda body: reckoner(body, slip=lambda numbers: int(numbers[0]) % 2)
    compiled = cotkit.PACoTSums(2).compile(student(), trainset=questions(6))
    assert [demo["rationale"][-18:] for demo in cotkit.explain(compiled)] == ["answer = total - 0"] * 2
    compiled.save("sums.json")
    shell = cotkit.PACoTSums().shell(student())
    shell.load("sums.json")
    for loaded in (cotkit.load("sums.json"), shell):
        assert loaded.prompt("Q") == compiled.prompt("Q")
        assert loaded("Add 20 and 3.").answer == 23


def test_a_bare_number_is_no_demo(server, caplog):
    server.reply = lambda body: "answer = 3" if in_sums(body) else "1 + 2 = 3. The answer is 3."
    assert cotkit.PACoTSums(1).compile(cotkit.CoT("number"), trainset=questions(2)).demos == []
    assert "Using 0 demos in sums" in caplog.text


NOT_NUMERIC = {
    "by its type": (cotkit.CoT("yes_no"), "outputs are all numbers", 0),
    "by its pool": (cotkit.CoT(), "0 of the pool's 3", 3),
    "a whole program": (cotkit.SelfConsistency(cotkit.CoT("number")), "numeric step alone", 0),
}


@pytest.mark.parametrize(("student", "message", "requests"), NOT_NUMERIC.values(), ids=NOT_NUMERIC)
def test_sums_say_what_they_cannot_do(server, student, message, requests):
    server.reply = lambda body: "It is a city. The answer is Lima."
    with pytest.raises(cotkit.InputError, match=message):
        cotkit.PACoTSums(2).compile(student, trainset=questions(3))
    assert len(server.requests) == requests


def test_the_vote_asks_on_only_while_no_two_voters_agree(server):
    selector = cotkit.PACoTVote(2)
    selector.compile(cotkit.CoT(), trainset=questions(6)).save("vote.json")
    vote = selector.shell(cotkit.CoT())
    vote.load("vote.json")
    agreed = vote("Add 50 and 1.")
    server.reply = lambda body: reckoner(body) if in_sums(body) else "The answer is 0."
    disputed = vote("Add 50 and 2.")
    # Two voters in sums share their mistakes, so the words are asked again before those could outvote them.
    assert (agreed.votes, disputed.votes, disputed.answer) == ([51, 51], [0, 52, 0], 0)
    assert [(type(voter).__name__, len(voter.demos)) for voter in vote.voters] == [
        ("CoT", 2),
        ("Sums", 2),
        ("CoT", 2),
        ("Sums", 0),
    ]
    assert vote.voters[0].prompt("Q") != vote.voters[2].prompt("Q")
    assert 1 > agreed.confidence > disputed.confidence


IN_WORDS = {
    "answers in words": (lambda body: "It is a city. The answer is Lima.", {}),
    "a model that writes no sums": (solver, {}),
    "when told": (reckoner, {"sums": False}),
}


@pytest.mark.parametrize(("reply", "options"), IN_WORDS.values(), ids=IN_WORDS)
def test_the_vote_keeps_voters_in_words(server, reply, options):
    server.reply = reply
    vote = cotkit.PACoTVote(1, **options).compile(cotkit.CoT(), trainset=questions(3))
    assert [type(voter) for voter in vote.voters] == [cotkit.CoT] * 4
