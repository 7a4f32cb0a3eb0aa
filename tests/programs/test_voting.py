import dspy
import pytest

import cotkit
from cotkit.programs import Vote


def answering(*answers):
    remaining = iter(answers)
    return lambda body: f"The answer is {answer}." if (answer := next(remaining)) else ""


# The samples that are drawn, the winner and the confidence.
VOTES = {
    "settled after three": (["5", "5.0", "5"], 5, 1),
    "a late majority": (["1", "2", "2", "3", "2"], 2, 0.6),
    "a tie goes to the first": (["1", "2", "2", "1", "3"], 1, 0.4),
    "no answer is not a vote": (["", "", "", "", "7"], 7, 0.2),
    "nobody answers": ([""] * 5, None, 0),
}


@pytest.mark.parametrize(("samples", "winner", "confidence"), VOTES.values(), ids=VOTES)
def test_votes(server, lm, samples, winner, confidence):
    server.reply = answering(*samples)
    prediction = cotkit.SelfConsistency(cotkit.CoT("number"), 5)(question="?")
    assert (prediction.answer, prediction.confidence, len(server.requests)) == (
        winner,
        confidence,
        len(samples),
    )


def test_each_sample_is_cached_apart_and_a_rerun_gives_the_same(server, lm):
    server.reply = answering(*"12345")
    voter = cotkit.SelfConsistency(cotkit.CoT("number"), 5, temperature=0.8)
    assert voter(question="?").votes == voter(question="?").votes == [1, 2, 3, 4, 5]
    assert [body["temperature"] for body in server.requests] == [0.8] * 5


def test_it_wraps_any_module(server, lm):
    server.reply = lambda body: "<city>Paris</city>"
    assert (
        cotkit.SelfConsistency(dspy.Predict("country -> city"), 3, field="city")(country="France").city
        == "Paris"
    )


def test_a_vote_across_programs_survives_saving(server, lm):
    voters = [cotkit.CoT("number") for _ in range(3)]
    for number, voter in enumerate(voters):
        voter.demos = [dspy.Example(question=f"Demo {number}", rationale="So.", answer=0)]
    Vote(voters).save("vote.json")
    server.reply = answering("1", "2", "2")
    assert cotkit.load("vote.json")(question="?").answer == 2
    assert [body["messages"][0]["content"][:9] for body in server.requests] == [
        "Q: Demo 0",
        "Q: Demo 1",
        "Q: Demo 2",
    ]


def test_a_vote_does_not_load_into_one_of_another_size():
    Vote([dspy.Predict("question -> answer") for _ in range(3)]).save("vote.json")
    with pytest.raises(cotkit.InputError, match="has 3 voters, and this one 2"):
        Vote([dspy.Predict("question -> answer") for _ in range(2)]).load("vote.json")
