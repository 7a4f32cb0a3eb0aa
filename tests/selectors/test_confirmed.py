"""PA-CoT with confirmed, shortened demos, and the vote across sets of them."""

import re
from itertools import count
from pathlib import Path

import dspy
import pytest

import cotkit
from cotkit.selectors.shortening import shorten
from tests.fake_vllm import Refuses, asked, solver
from tests.questions import questions, sums, write_csv
from tests.selectors.test_any_program import Solve, tagged

SHORTENED = {
    "talk goes": ("Let us think.\nShe has 3 * 4 = 12 pens.\nSo it is 12.", "She has 3 * 4 = 12 pens."),
    "list marks go": ("**Step 1:** He buys 5 + 7 = 12 eggs\n- Done", "He buys 5 + 7 = 12 eggs."),
    "a bare equation keeps its lead": ("Hm. Add the boxes:\n5 + 7 = 12", "Add the boxes: 5 + 7 = 12."),
    "a decimal is no list mark": ("Well.\n1.5 * 8 = 12 cups of tea.", "1.5 * 8 = 12 cups of tea."),
    "a title is no end": ("Hm. Mr. Li has 6 + 6 = 12 cats.", "Mr. Li has 6 + 6 = 12 cats."),
    "a repeat goes": ("It is 6 + 6 = 12. It is 6 + 6 = 12.", "It is 6 + 6 = 12."),
    "the last step is in words": ("He has 2 * 3 = 6. Twice that is 12.", None),
    "the last sum is left open": ("Rows = 24 / 2. That makes 12.", None),
    "no arithmetic": ("The coin is flipped. So it is tails.", None),
    "a definition is no step": ("One box = 12 eggs. That is it.", None),
}


@pytest.mark.parametrize(("rationale", "expected"), SHORTENED.values(), ids=SHORTENED)
def test_shorten(rationale, expected):
    assert shorten(rationale, 12) == (expected or rationale)


def sampled(body):
    return body["temperature"] > 0


def first_number(question):
    return int(re.search(r"\d+", question)[0])


def plus(k=4, trainset=None):
    return cotkit.PACoTPlus(k).compile(cotkit.CoT("number"), trainset=trainset or questions(20))


def test_demos_are_short_and_vary_and_cost_two_samples_each(lm, server):
    demos = cotkit.explain(plus())
    assert len({demo["cluster"] for demo in demos}) == 4
    assert all(demo["rationale"].endswith(f"= {demo['answer']:g}.") for demo in demos)
    assert sum(map(sampled, server.requests)) == 8


def test_a_candidate_that_samples_contradict_gives_way_to_the_next_of_its_cluster(lm, server):
    usual = cotkit.explain(plus())
    doubted = usual[1]["question"]
    server.reply = lambda body: (
        "The answer is -1." if sampled(body) and asked(body) == doubted else solver(body)
    )
    with dspy.context(lm=lm.copy(cache=False)):
        demos = cotkit.explain(plus())
    assert doubted not in [demo["question"] for demo in demos]
    assert sorted(demo["cluster"] for demo in demos) == sorted(demo["cluster"] for demo in usual)


def test_a_false_equation_rules_a_rationale_out_however_sure_the_model_is(lm, server):
    server.reply = lambda body: f"2 + 2 = {4 + first_number(asked(body)) % 2}. The answer is 4."
    assert [first_number(demo.question) % 2 for demo in plus().demos] == [0] * 4


@pytest.mark.parametrize("sample", ["The answer is -1.", Refuses(400)], ids=["contradicted", "failed"])
def test_with_nothing_confirmed_there_are_no_demos_and_a_warning(lm, server, caplog, sample):
    server.reply = lambda body: sample if sampled(body) else solver(body)
    assert plus().demos == []
    assert "Using 0 demos, not 4" in caplog.text
    assert sum(map(sampled, server.requests)) == 12


def test_samples_are_compared_by_their_answer_when_the_reasoning_comes_last(lm, server):
    wordings = count()
    server.reply = lambda body: f"<total>7</total><working>Way {next(wordings)}.</working>"
    compiled = cotkit.PACoTPlus(2).compile(dspy.Predict("problem -> total, working"), trainset=questions(4))
    assert [demo.total for demo in compiled.demos] == ["7", "7"]


def test_a_ready_pool_needs_no_model_and_says_what_it_skipped():
    pool = [{"question": f"Q{n}", "rationale": f"So {n} + 1 = {n + 1}. That is it."} for n in range(4)]
    assert [demo["note"] for demo in cotkit.explain(plus(2, pool))] == ["No model was set to confirm it."] * 2


def test_the_vote_stops_once_settled_and_gives_its_agreement(lm, server):
    vote = cotkit.PACoTVote(4).compile(cotkit.CoT("number"), trainset=questions(20))
    assert [len(voter.demos) for voter in vote.voters] == [1, 0, 1, 1, 1]
    assert vote(question="Add 50 and 1.").votes == [51, 51]

    server.reply = lambda body: solver(body) if len(body["messages"]) > 1 else "The answer is 0."
    vote.save("vote.json")
    prediction = cotkit.load("vote.json")(question="Add 50 and 2.")
    assert (prediction.answer, prediction.votes, prediction.confidence) == (52, [52, 0, 52, 52], 0.75)


def test_no_two_voters_have_one_prompt_when_nothing_is_confirmed(lm, server):
    guesses = count(1000)
    server.reply = lambda body: f"The answer is {next(guesses)}." if sampled(body) else solver(body)
    vote = cotkit.PACoTVote().compile(cotkit.CoT("number"), trainset=questions(20))
    assert len({voter.prompt(question="Q") for voter in vote.voters}) == len(vote.voters) == 5


def test_a_vote_of_a_users_own_predictor_saves_and_loads(lm, server):
    server.reply = tagged
    selector = cotkit.PACoTVote(2, field="total")
    selector.compile(dspy.Predict(Solve), trainset=questions(6)).save("vote.json")
    loaded = selector.shell(dspy.Predict(Solve))
    loaded.load("vote.json")
    assert [len(voter.demos) for voter in loaded.voters] == [1, 0, 1]
    assert loaded(problem="Add 3 and 4.").total == 7


def test_a_resumed_vote_keeps_its_demos_and_writes_its_confidence(cli, server):
    line = f"run {write_csv('sums.csv', sums(12))} --url {server.url} --method pa-cot-vote --k 4 --out run"
    cli(line, "--no-cache")
    [rows] = Path("run").glob("cells/*/rows.jsonl")
    rows.write_text("".join(rows.read_text().splitlines(keepends=True)[:-1]))
    server.requests.clear()
    [result] = cli(line, "--no-cache", "--json").json
    assert (result["score"], [len(body["messages"]) for body in server.requests]) == (1, [3, 1])
    assert "confidence" in rows.with_name("answers.csv").read_text().splitlines()[0]


def test_a_run_in_which_nothing_is_confirmed_is_still_reported(cli, server):
    server.reply = lambda body: "The answer is -1." if sampled(body) else solver(body)
    line = f"run {write_csv('sums.csv', sums(12))} --url {server.url} --method pa-cot-plus --k 2 --out run"
    assert cli(line, "--json").json[0]["score"] == 1
    assert "pa-cot-plus" in Path("run/report.html").read_text()
