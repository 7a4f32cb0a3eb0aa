"""pa-cot-plus tries its demos against none, and gives them up where they harm."""

from pathlib import Path

import dspy
import pytest

import cotkit
from tests.fake_vllm import Says, asked, solver
from tests.questions import questions, sums, write_csv

K = 2


def with_the_chosen_demos(body):
    return len(body["messages"]) == 2 * K + 1


def zero_shot(body):
    return len(body["messages"]) == 1


def guess(body):
    """Give a wrong answer that no other request gives."""
    return f"It may be so. The answer is -{len(body['messages'])}{round(10 * body['temperature'])}."


def misled_by_demos(body):
    return guess(body) if with_the_chosen_demos(body) else solver(body)


def plus(trainset=None, teacher=None, **options):
    selector = cotkit.PACoTPlus(K, **options)
    return selector.compile(cotkit.CoT("number"), trainset=trainset or questions(20), teacher=teacher)


def test_demos_that_mislead_the_model_are_given_up_with_the_count(lm, server, caplog):
    server.reply = misled_by_demos
    assert plus().demos == []
    assert "on 18 other questions" in caplog.text
    assert "zero-shot 16 times and with the demos 0" in caplog.text


def test_demos_that_do_not_trail_are_tried_on_a_few_other_questions_with_no_sample(lm, server):
    demos = plus(questions(20) * 2, held_out=30).demos
    tried = [asked(body) for body in server.requests if with_the_chosen_demos(body)]
    assert len(tried) == len(set(tried) - {demo.question for demo in demos}) == 12


@pytest.mark.parametrize("held_out", [0, 5])
def test_held_out_bounds_the_trial(lm, server, held_out):
    assert len(plus(held_out=held_out).demos) == K
    assert sum(map(with_the_chosen_demos, server.requests)) == held_out


@pytest.mark.parametrize("failure", [guess, lambda body: Says("So", "length")], ids=["guessing", "cut off"])
def test_the_questions_that_zero_shot_fails_count_for_the_demos(lm, server, failure):
    misled, rescued = questions(20)[:4], questions(20)[4:10]

    def reply(body):
        if zero_shot(body) and asked(body) in rescued:
            return failure(body)
        return misled_by_demos(body) if asked(body) in misled else solver(body)

    server.reply = reply
    assert len(plus().demos) == K


def test_the_demos_are_held_against_the_student_and_not_its_teacher(lm, server, serve):
    teacher = cotkit.connect(url=serve().url, cache=False)
    server.reply = lambda body: (
        "We guess. The answer is 0." if zero_shot(body) or with_the_chosen_demos(body) else solver(body)
    )
    assert len(plus(teacher=teacher).demos) == K
    assert sum(map(zero_shot, server.requests)) == 12


def test_a_saved_pool_remembers_that_it_is_borrowed(lm):
    cotkit.Pool.draw(cotkit.CoT(), questions(3)).borrowed().save("pool.json")
    assert [trace.borrowed for trace in cotkit.Pool.load("pool.json").traces["self"]] == [True] * 3


def test_the_vote_keeps_its_demos_untried(lm, server):
    server.reply = misled_by_demos
    vote = cotkit.PACoTVote(K).compile(cotkit.CoT("number"), trainset=questions(20))
    assert len(vote.voters[0].demos) == K


def test_a_predictor_that_fails_with_its_demos_loses_them(lm, server):
    server.reply = lambda body: "No tags." if len(body["messages"]) > 2 else "<steps>So.</steps><sum>7</sum>"
    compiled = cotkit.PACoTPlus(K).compile(dspy.Predict("problem -> steps, sum"), trainset=questions(8))
    assert compiled.demos == []
    assert compiled.selections["self"].note.endswith("zero-shot 6 times and with the demos 0")


@pytest.mark.parametrize("held_out", [-1, 0.5, None])
def test_held_out_is_a_count(held_out):
    with pytest.raises(cotkit.InputError, match="0 for no trial"):
        cotkit.PACoTPlus(held_out=held_out)


def test_a_run_says_that_it_used_no_demos_and_a_spec_can_keep_them(cli, server):
    server.reply = misled_by_demos
    Path("study.toml").write_text(
        f'tasks = ["{write_csv("sums.csv", sums(20))}"]\nk = {K}\n'
        'methods = ["pa-cot-plus", { name = "pa-cot-plus", label = "untried", held_out = 0 }]'
    )
    tried, untried = cli(f"run study.toml --url {server.url} --out run", "--json").json
    assert (tried["score"], untried["score"]) == (1, 0)
    assert "pa-cot-plus used no demos: on 18 other questions" in Path("run/report.html").read_text()
