"""PA-CoT with confirmed, brief demos, and the vote across sets of them."""

import re
from itertools import count
from pathlib import Path

import dspy
import pytest

import cotkit
from cotkit.selectors.confirm import REPLIES_TO_CONFIRM
from tests.fake_vllm import Refuses, Says, asked, solver, tagged
from tests.questions import questions, sums, write_csv
from tests.selectors.test_any_program import Solve


def sampled(body):
    return body["temperature"] > 0


def has_demos(body):
    return len(body["messages"]) > 1


def first_number(question):
    return int(re.search(r"\d+", question)[0])


def plus(k=4, trainset=None):
    return cotkit.PACoTPlus(k, held_out=0).compile(cotkit.CoT("number"), trainset=trainset or questions(20))


def test_demos_are_the_brief_retellings_and_vary_and_cost_two_requests_each(lm, server):
    server.reply = lambda body: solver(body) if has_demos(body) else f"Let us take our time. {solver(body)}"
    demos = cotkit.explain(plus())
    assert len({demo["cluster"] for demo in demos}) == 4
    assert [demo["rationale"][:13] for demo in demos] == ["We start with"] * 4
    assert [sampled(body) for body in server.requests if has_demos(body)].count(True) == 4
    assert len(server.requests) == 20 + REPLIES_TO_CONFIRM * 4


POOLED = "Let us take our time. 2 + 2 = 4. The answer is 4."
RETOLD = {
    "a shorter one is taken": ("2 + 2 = 4. The answer is 4.", "2 + 2 = 4. The answer is 4."),
    "a longer one only confirms": (f"Well. {POOLED}", POOLED),
    "a bare answer only confirms": ("The answer is 4.", POOLED),
    "another answer": ("2 + 3 = 5. The answer is 5.", None),
    "a false equation": ("2 + 3 = 4. The answer is 4.", None),
    "cut off": (Says("The answer is 4. Then", "length"), None),
}


@pytest.mark.parametrize(("retold", "rationale"), RETOLD.values(), ids=RETOLD)
def test_what_a_retelling_makes_of_a_demo(lm, server, retold, rationale):
    server.reply = lambda body: retold if has_demos(body) and not sampled(body) else POOLED
    assert [demo.rationale for demo in plus(1, questions(2)).demos] == ([rationale] if rationale else [])


def test_a_users_own_predictor_is_asked_to_be_brief_only_while_compiling(lm, server):
    server.reply = tagged
    compiled = cotkit.PACoTPlus(2).compile(dspy.Predict(Solve), trainset=questions(6))
    assert sum("three short sentences" in str(body["messages"]) for body in server.requests) == 4
    assert compiled.signature.instructions == Solve.instructions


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


@pytest.mark.parametrize("options", [{"choices": ["4", "6"]}, {}], ids=["given", "listed"])
@pytest.mark.parametrize("steered", [False, True], ids=["in the pool", "in the retelling"])
def test_a_guessed_option_rules_a_rationale_out_however_often_it_is_guessed(lm, server, options, steered):
    def reply(body):
        misses = first_number(asked(body)) % 2 and has_demos(body) == steered
        return f"So we get {5 if misses else 4}. The answer is (A) 4."

    server.reply = reply
    listed = "" if options else " Answer Choices: (A) 4 (B) 6"
    trainset = [{"question": f"Is it {n}?{listed}", **options} for n in range(8)]
    demos = cotkit.PACoTPlus(8, held_out=0).compile(cotkit.CoT("choice"), trainset=trainset).demos
    assert sorted(first_number(demo.question) for demo in demos) == [0, 2, 4, 6]


@pytest.mark.parametrize("sample", ["The answer is -1.", Refuses(400)], ids=["contradicted", "failed"])
def test_with_nothing_confirmed_there_are_no_demos_and_a_warning(lm, server, caplog, sample):
    server.reply = lambda body: sample if sampled(body) else solver(body)
    assert plus().demos == []
    assert "Using 0 demos, not 4" in caplog.text
    assert sum(map(sampled, server.requests)) == 20


def test_samples_are_compared_by_their_answer_when_the_reasoning_comes_last(lm, server):
    wordings = count()
    server.reply = lambda body: f"<total>7</total><working>Way {next(wordings)}.</working>"
    compiled = cotkit.PACoTPlus(2).compile(dspy.Predict("problem -> total, working"), trainset=questions(4))
    assert [demo.total for demo in compiled.demos] == ["7", "7"]


def test_a_ready_pool_needs_no_model_and_says_what_it_skipped():
    pool = [{"question": f"Q{n}", "rationale": f"So {n} + 1 = {n + 1}. That is it."} for n in range(4)]
    assert [demo["note"] for demo in cotkit.explain(plus(2, pool))] == ["No model was set to confirm it."] * 2


@pytest.mark.parametrize(("usable", "demos"), [(3, 3), (0, 0)])
def test_a_pool_with_fewer_than_k_usable_traces_gives_what_it_has(lm, server, caplog, usable, demos):
    server.reply = lambda body: solver(body) if first_number(asked(body)) <= usable else Says("So", "length")
    assert len(plus().demos) == demos
    assert f"{20 - usable} cut off" in caplog.text


@pytest.mark.parametrize("selector", [cotkit.PACoTPlus, cotkit.PACoTVote])
def test_the_longest_demos_give_way_to_a_token_budget(lm, caplog, selector):
    free, fitted = (
        selector(4, demo_tokens=budget).compile(cotkit.CoT("number"), trainset=questions(20))
        for budget in (None, 90)
    )
    assert all(each.prompt_tokens(lm, question="") <= 90 for each in fitted.predictors())
    by_length = sorted(free.predictors()[0].demos, key=lambda demo: len(demo.rationale))
    assert sorted(fitted.predictors()[0].demos, key=by_length.index) == by_length[:2]
    assert "Using 2 demos, not 4, to keep them within 90 tokens" in caplog.text


def test_demos_leave_room_in_a_small_context_unasked(serve):
    with dspy.context(lm=(lm := cotkit.connect(url=serve(context=700).url, max_tokens=500))):
        compiled = plus(8)
    assert compiled.demos
    assert compiled.prompt_tokens(lm, question="") <= 100


def test_a_budget_counts_the_prompt_of_any_predictor(lm, server):
    server.reply = tagged
    free = cotkit.PACoTPlus(3, held_out=0).compile(dspy.Predict(Solve), trainset=questions(6))
    free(problem="")
    words = sum(len(message["content"].split()) for message in server.requests[-1]["messages"])
    selector = cotkit.PACoTPlus(3, held_out=0, demo_tokens=words - 5)
    assert len(selector.compile(dspy.Predict(Solve), trainset=questions(6)).demos) == 2


@pytest.mark.parametrize(
    ("selector", "most"), [(cotkit.PACoT, 0), (cotkit.PACoTPlus, 76), (cotkit.PACoTVote, 48)]
)
def test_a_selector_says_the_most_that_it_asks(selector, most):
    assert selector(2).most_replies(20) == most


def test_the_vote_stops_once_settled_and_gives_its_agreement(lm, server):
    vote = cotkit.PACoTVote(4).compile(cotkit.CoT("number"), trainset=questions(20))
    assert [len(voter.demos) for voter in vote.voters] == [4, 0, 4, 4]
    assert vote.voters[0].demos == plus().demos
    assert vote(question="Add 50 and 1.").votes == [51, 51]

    server.reply = lambda body: solver(body) if has_demos(body) else "The answer is 0."
    vote.save("vote.json")
    prediction = cotkit.load("vote.json")(question="Add 50 and 2.")
    assert (prediction.answer, prediction.votes, prediction.confidence) == (52, [52, 0, 52, 52], 0.75)


def test_no_two_voters_have_one_prompt_when_nothing_is_confirmed(lm, server):
    guesses = count(1000)
    server.reply = lambda body: f"The answer is {next(guesses)}." if sampled(body) else solver(body)
    vote = cotkit.PACoTVote().compile(cotkit.CoT("number"), trainset=questions(20))
    assert len({voter.prompt(question="Q") for voter in vote.voters}) == len(vote.voters) == 4


def test_a_vote_of_a_users_own_predictor_saves_and_loads(lm, server):
    server.reply = tagged
    selector = cotkit.PACoTVote(2, field="total")
    selector.compile(dspy.Predict(Solve), trainset=questions(6)).save("vote.json")
    loaded = selector.shell(dspy.Predict(Solve))
    loaded.load("vote.json")
    assert [len(voter.demos) for voter in loaded.voters] == [2, 0, 2, 2]
    assert loaded(problem="Add 3 and 4.").total == 7


def test_a_resumed_vote_keeps_its_demos_and_writes_its_confidence(cli, server):
    line = f"run {write_csv('sums.csv', sums(12))} --url {server.url} --method pa-cot-vote --k 4 --out run"
    cli(line, "--no-cache")
    [rows] = Path("run").glob("cells/*/rows.jsonl")
    rows.write_text("".join(rows.read_text().splitlines(keepends=True)[:-1]))
    server.requests.clear()
    [result] = cli(line, "--no-cache", "--json").json
    assert (result["score"], [len(body["messages"]) for body in server.requests]) == (1, [9, 1])
    assert "confidence" in rows.with_name("answers.csv").read_text().splitlines()[0]


def test_a_run_in_which_nothing_is_confirmed_is_still_reported(cli, server):
    server.reply = lambda body: "The answer is -1." if sampled(body) else solver(body)
    line = f"run {write_csv('sums.csv', sums(12))} --url {server.url} --method pa-cot-plus --k 2 --out run"
    assert cli(line, "--json").json[0]["score"] == 1
    assert "pa-cot-plus" in Path("run/report.html").read_text()
