import asyncio
import json
from enum import Enum
from pathlib import Path
from typing import Literal

import dspy
import pytest

import cotkit
from cotkit.errors import OutageError
from cotkit.programs import Vote, requests_of
from tests.fake_vllm import Refuses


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


def by_sample(*replies):
    """Give each sample its reply, also when DSPy asks a second time for JSON."""
    remaining = iter(replies)
    return lambda body: "No JSON." if "JSON object" in body["messages"][-1]["content"] else next(remaining)


def tags(*answers):
    return [f"<answer>{answer}</answer>" if answer else "No tags." for answer in answers]


AROUND_PREDICT = {
    "one number, three spellings": (["2", "3/4", "0.75", "2", r"\frac{3}{4}"], "3/4", 0.6),
    "a sample that cannot be parsed": ([None, "7", "7", "7"], "7", 0.75),
    "none can be parsed": ([None] * 5, None, 0),
}


@pytest.mark.parametrize(("samples", "winner", "confidence"), AROUND_PREDICT.values(), ids=AROUND_PREDICT)
def test_a_vote_around_a_plain_predictor(server, lm, samples, winner, confidence):
    server.reply = by_sample(*tags(*samples))
    prediction = cotkit.SelfConsistency(dspy.Predict("question -> answer"))(question="?")
    assert (prediction.answer, prediction.confidence, prediction.votes) == (winner, confidence, samples)


def test_an_outage_fails_the_call(server, lm):
    server.reply = by_sample(*tags("7", "7"), Refuses(503))
    with pytest.raises(OutageError):
        cotkit.SelfConsistency(dspy.Predict("question -> answer"))(question="?")


@pytest.mark.parametrize("plain", [False, True], ids=["our LM", "a plain LM"])
@pytest.mark.parametrize("seeded", ["the model", "the predictor", "the predictor's model", "nothing"])
def test_each_sample_has_a_seed_of_its_own_that_repeats(server, lm, plain, seeded):
    server.reply = lambda body: f"The answer is {len(server.requests)}."
    if plain:
        lm = dspy.LM("hosted_vllm/org/fake", api_base=server.url, api_key="none")
    lm, program = (
        lm.copy(cache=False),
        cotkit.CoT("number", **({"seed": 7} if seeded == "the predictor" else {})),
    )
    program.lm = lm.copy(seed=7) if seeded == "the predictor's model" else None
    with dspy.context(lm=lm.copy(seed=7) if seeded == "the model" else lm):
        for _ in range(2):
            cotkit.SelfConsistency(program, 3)(question="?")
    seeds = [body.get("seed") for body in server.requests]
    assert seeds[:3] == seeds[3:]
    assert len(set(seeds) - {None}) == (0 if seeded == "nothing" else 3)


class OnlyAsync(dspy.Module):
    def __init__(self):
        self.solve = cotkit.CoT("number")

    async def aforward(self, question):
        return await self.solve.acall(question=question)


class OnlySync(dspy.Module):
    def __init__(self):
        self.solve = cotkit.CoT("number")

    def forward(self, question):
        return self.solve(question=question)


@pytest.mark.parametrize("module", [OnlyAsync, OnlySync])
def test_a_vote_is_awaited_whichever_forward_its_module_has(server, lm, module):
    server.reply = answering("1", "2", "2")
    prediction = asyncio.run(cotkit.SelfConsistency(module(), 3).acall("?"))
    assert (prediction.answer, prediction.votes) == (2, [1, 2, 2])


class Triage(dspy.Signature):
    ticket: str = dspy.InputField()
    working: str = dspy.OutputField()
    days: int = dspy.OutputField()
    teams: list[Literal["post", "bank"]] = dspy.OutputField()


def triaged(*ballots):
    reply = "<working>{}</working><days>{}</days><teams><item>{}</item></teams>"
    return by_sample(
        *(reply.format(at, days, "</item><item>".join(teams)) for at, (days, *teams) in enumerate(ballots))
    )


BALLOTS = [(1, "post", "bank"), (2, "bank"), (2, "bank", "post"), (2, "post"), (2, "post", "bank")]


def test_each_output_has_its_own_winner_and_the_reasoning_fits_them(server, lm):
    server.reply = triaged(*BALLOTS)
    prediction = cotkit.SelfConsistency(dspy.Predict(Triage))(ticket="?")
    assert (prediction.days, prediction.teams, prediction.working) == (2, ["post", "bank"], "2")
    assert (prediction.confidence, prediction.votes[1]) == (0.6, {"days": 2, "teams": ["bank"]})


def test_a_field_is_voted_on_alone_also_after_saving(server, lm):
    server.reply = triaged(*BALLOTS)
    cotkit.SelfConsistency(dspy.Predict(Triage), field="days").save("vote.json")
    vote = cotkit.SelfConsistency(dspy.Predict(Triage))
    vote.load("vote.json")
    prediction = vote(ticket="?")
    assert (prediction.days, prediction.teams, prediction.votes) == (2, ["bank"], [1, 2, 2, 2])


def test_a_vote_of_the_first_release_is_saved_again_as_it_was(server, lm):
    stored = Path(__file__).with_name("first-release-vote.json")
    vote = cotkit.load(stored)
    assert vote(question="Add 3 and 4.").votes == [7, 7]
    assert vote.dump_state().items() <= json.loads(stored.read_text(encoding="utf-8")).items()


REQUESTS = {
    "five samples": (cotkit.SelfConsistency(cotkit.CoT(), 5), (3, 10)),
    "a lead of two": (cotkit.PACoTVote().shell(cotkit.CoT()), (2, 8)),
    "voters that always ask": (Vote([cotkit.CoT(always_ask=True)] * 4), (6, 8)),
}


@pytest.mark.parametrize(("vote", "requests"), REQUESTS.values(), ids=REQUESTS)
def test_a_vote_says_its_requests(vote, requests):
    assert requests_of(vote) == requests


@pytest.mark.parametrize(
    "option", [{"sample": 3}, {"samples": 2.5}, {"temperature": 0}, {"field": "total"}], ids=str
)
def test_a_wrong_option_is_refused(option):
    with pytest.raises(cotkit.InputError):
        cotkit.SelfConsistency(cotkit.CoT(), **option)


def test_a_module_that_samples_for_itself_can_be_sampled(server, lm):
    best = dspy.BestOfN(cotkit.CoT("number"), N=2, reward_fn=lambda inputs, prediction: 0, threshold=1)
    assert cotkit.SelfConsistency(best, 2)(question="Add 3 and 4.").votes == [7, 7]
    assert len(server.requests) == 4


def test_an_output_named_confidence_is_not_overwritten(server, lm):
    server.reply = lambda body: "<answer>7</answer><confidence>high</confidence>"
    vote = cotkit.SelfConsistency(dspy.Predict("question -> answer, confidence"))
    assert vote(question="?").confidence == "high"


class Desk(Enum):
    repair = "repair"
    billing = "billing"


@pytest.mark.parametrize("voter", [cotkit.CoT, dspy.Predict])
@pytest.mark.parametrize("vote", [lambda each: Vote([each, each.deepcopy()]), cotkit.SelfConsistency])
def test_a_votes_own_load_keeps_its_models_and_classes(server, voter, vote):
    own, member = cotkit.connect(url=server.url), voter("ticket -> desk: Desk")
    vote(member).save("vote.json")
    loaded = vote(member)
    loaded.set_lm(own)
    loaded.load("vote.json")
    for step in loaded.predictors():
        assert (step.lm.backend, step.signature.fields["desk"].annotation) == (own.backend, Desk)
