"""An outage is never evidence, and a lasting failure leaves its question out."""

from dataclasses import dataclass, field

import dspy
import pytest

import cotkit
from cotkit.errors import OutageError
from tests.fake_vllm import DROP, Refuses, asked, solver
from tests.questions import questions
from tests.selectors.test_calibration import pair
from tests.selectors.test_pa_cot_plus import sampled
from tests.selectors.test_trial import K, misled_by_demos, with_the_chosen_demos, zero_shot


def plus(student=None, **options):
    return cotkit.PACoTPlus(K, **options).compile(student or cotkit.CoT("number"), trainset=questions(20))


def failing(when, failure, otherwise=solver):
    return lambda body: failure if when(body) else otherwise(body)


STAGES = {
    "a part of the pool": lambda body: asked(body) in questions(20)[7:10],
    "a retelling": lambda body: len(body["messages"]) == 11,
    "a sample": sampled,
    "the trial": with_the_chosen_demos,
}


@pytest.mark.parametrize("stage", STAGES.values(), ids=STAGES)
@pytest.mark.parametrize("plain", [False, True], ids=["our LM", "a plain LM"])
def test_an_outage_stops_the_compile_and_a_repeat_ends_undisturbed(server, lm, stage, plain):
    if plain:
        lm = dspy.LM(
            "hosted_vllm/org/fake",
            api_base=server.url,
            api_key="none",
            temperature=0.0,
            num_retries=0,
            cache=False,
        )
    with dspy.context(lm=lm):
        server.reply = failing(stage, Refuses(503))
        with pytest.raises(OutageError, match="Repeat it"):
            plus()
        server.reply = solver
        repeated = plus()
    with dspy.context(lm=lm.copy(cache=False)):
        assert repeated.demos == plus().demos != []


LASTING = {
    "in the pool": lambda body, demos: asked(body) == demos[0].question,
    "in confirmation": lambda body, demos: asked(body) == demos[0].question and sampled(body),
    "in the trial": lambda body, demos: with_the_chosen_demos(body) and asked(body) == questions(20)[13],
}


@pytest.mark.parametrize("fails", LASTING.values(), ids=LASTING)
def test_a_question_on_which_a_live_server_always_fails_is_left_out(server, lm, caplog, fails):
    demos = plus().demos
    server.reply = failing(lambda body: fails(body, demos), Refuses(500, "Out of memory."))
    with dspy.context(lm=lm.copy(cache=False)):
        assert len(plus().demos) == K
    assert "Out of memory" in caplog.text


def test_a_question_that_fails_once_is_asked_again(server, lm):
    failures = iter([Refuses(503)])
    server.reply = lambda body: next(failures, None) or solver(body)
    assert len(cotkit.Pool.draw(cotkit.CoT(), questions(4)).traces["self"]) == 4


def test_the_last_question_is_not_blamed_for_a_teacher_that_is_down(serve, lm):
    server = serve()
    teacher = cotkit.connect(url=server.url, num_retries=0)
    cotkit.PACoT(K).compile(cotkit.CoT(), trainset=questions(5), teacher=teacher)
    server.reply = lambda body: Refuses(503)
    with pytest.raises(OutageError, match="Repeat it"):
        cotkit.PACoT(K).compile(cotkit.CoT(), trainset=questions(6), teacher=teacher)


def test_a_token_count_that_is_down_stops_the_compile(server, lm):
    plus()
    server.down = True  # Every reply is cached by now, so only the counts are asked for.
    with pytest.raises(OutageError, match="Repeat it"):
        plus()


class Wrapping(dspy.Module):
    def __init__(self):
        self.solve = cotkit.CoT("number")

    def forward(self, question):
        try:
            return self.solve(question=question)
        except Exception as error:
            raise RuntimeError("No solution") from error


@pytest.mark.parametrize("program", [cotkit.CoT, Wrapping])
def test_a_pool_asks_no_further_question_after_an_outage(server, lm, program):
    server.reply = lambda body: DROP
    with pytest.raises(OutageError):
        cotkit.Pool.draw(program(), questions(20), concurrency=2)
    assert len(set(server.questions)) <= 4  # A tenth of them, and those in flight.


@dataclass
class Store:
    rows: dict = field(default_factory=dict)

    def kept(self):
        return self.rows

    def keep(self, position, row):
        self.rows[position] = row


def test_a_store_keeps_what_an_outage_spared(server, lm):
    refusing = failing(lambda body: asked(body) == questions(6)[1], Refuses(400, "Never."))
    server.reply = failing(lambda body: asked(body) == questions(6)[3], Refuses(503), refusing)
    store = Store()
    with dspy.context(lm=lm.copy(cache=False)):
        with pytest.raises(OutageError):
            cotkit.Pool.draw(cotkit.CoT(), questions(6), concurrency=1, store=store)
        rows = [(bool(row.error), row.outage, row.cost.requests) for row in store.rows.values()]
        assert rows == [(False, False, 1), (True, False, 0), (False, False, 1), (True, True, 0)]

        server.reply = refusing
        server.requests.clear()
        pool = cotkit.Pool.draw(cotkit.CoT(), questions(6), concurrency=1, store=store)
        assert server.questions == questions(6)[3:]
        assert pool == cotkit.Pool.draw(cotkit.CoT(), questions(6))


class Fussy(dspy.Predict):
    def forward(self, **inputs):
        if self.demos:
            raise KeyError("Not with demos.")
        return dspy.Prediction(steps="We think. We know.", total="7")


REFUSALS = {
    "with the demos": (failing(with_the_chosen_demos, Refuses(400)), 0),
    "of the samples that would decide": (
        failing(lambda body: sampled(body) and zero_shot(body), Refuses(400), misled_by_demos),
        12,
    ),
}


@pytest.mark.parametrize(("reply", "tried"), REFUSALS.values(), ids=REFUSALS)
def test_a_refusal_is_no_vote_in_the_trial(server, lm, caplog, reply, tried):
    caplog.set_level("INFO", "cotkit")
    server.reply = reply
    assert len(plus().demos) == K
    assert f"on {tried} other questions" in caplog.text
    assert "zero-shot 0 times and with the demos 0" in caplog.text


def test_a_users_own_error_is_no_vote_in_the_trial(lm):
    worked = [{"question": each, "rationale": "We think. The answer is 7."} for each in questions(8)]
    assert len(cotkit.PACoTPlus(K).compile(Fussy("question -> steps, total"), trainset=worked).demos) == K


def test_a_refused_key_is_not_taken_for_a_failed_question(serve):
    server = serve(key="secret")
    lm = dspy.LM("hosted_vllm/org/fake", api_base=server.url, api_key="wrong", cache=False)
    with dspy.context(lm=lm), pytest.raises(dspy.LMAuthError):
        cotkit.Pool.draw(cotkit.CoT(), questions(2))


def test_calibration_stops_at_an_outage_and_leaves_out_a_refused_pair(server, lm):
    def calibrated(pairs):
        return cotkit.Calibrate().compile(cotkit.SoftSTS(["theme"]), trainset=pairs).calibration

    def unrelated(body):
        return "Sentence 2: x" in str(body["messages"])

    pairs = [pair(shared) for shared in range(5)]
    server.reply = lambda body: Refuses(503)
    with pytest.raises(OutageError, match="Repeat it"):
        calibrated(pairs)
    server.reply = failing(unrelated, Refuses(400))
    assert calibrated(pairs) == calibrated(pairs[1:])
