"""Selectors on DSPy's own modules and users' programs."""

from pathlib import Path

import dspy
import pandas as pd
import pytest

import cotkit
from tests.fake_vllm import Refuses, Says, solver, tagged
from tests.questions import questions, sums


@pytest.fixture
def server(serve):
    return serve(tagged)


class Solve(dspy.Signature):
    problem: str = dspy.InputField()
    working: str = dspy.OutputField()
    total: int = dspy.OutputField()


class Pipeline(dspy.Module):
    def __init__(self):
        self.solve = cotkit.CoT("number")
        self.checks = [dspy.ChainOfThought("claim -> verdict")]
        self.title = dspy.Predict("text -> title")

    def forward(self, question):
        answer = self.solve(question=question).answer
        self.checks[0](claim=f"{question} It is {answer}.")
        self.title(text=question)
        return dspy.Prediction(answer=answer)


TRAINSETS = {
    "strings": questions(6),
    "dicts": sums(6),
    "examples": [dspy.Example(**row).with_inputs("question") for row in sums(6)],
    "examples with no inputs marked": [dspy.Example(**row) for row in sums(6)],
    "a DataFrame": pd.DataFrame(sums(6)),
    "a task": cotkit.load_task(sums(6)),
    "wrong labels": [row | {"answer": 987654} for row in sums(6)],
}


@pytest.mark.parametrize("trainset", TRAINSETS.values(), ids=TRAINSETS)
def test_every_form_of_trainset_gives_the_same_demos(server, lm, trainset):
    student = cotkit.CoT()
    compiled = cotkit.PACoT(3).compile(student, trainset=trainset)
    assert compiled.demos == cotkit.PACoT(3).compile(student, trainset=questions(6)).demos
    assert (len(compiled.demos), student.demos) == (3, [])
    assert "987654" not in str(server.requests)


@pytest.mark.parametrize(
    ("student", "field"),
    [(dspy.ChainOfThought("question -> answer"), "question"), (dspy.Predict(Solve), "problem")],
)
def test_the_demos_reach_the_prompt_of_any_predictor(server, lm, student, field):
    compiled = cotkit.PACoT(3).compile(student, trainset=questions(10))
    compiled(**{field: "Add 50 and 50."})
    sent = str(server.requests[-1]["messages"])
    demos = cotkit.explain(compiled)
    assert len({demo["pattern"] for demo in demos}) == 3
    assert all(demo[field] in sent for demo in demos)
    assert sent.count("For ") == 3


def test_each_predictor_gets_demos_from_its_own_traces(lm, caplog):
    compiled = cotkit.PACoT(2).compile(Pipeline(), trainset=questions(6))
    assert [demo.rationale[:8] for demo in compiled.solve.demos] == ["We start"] * 2
    assert [demo.reasoning[:11] for demo in compiled.checks[0].predict.demos] == ["For verdict"] * 2
    assert compiled.title.demos == []
    assert "'title'" in caplog.text


def test_nested_compiled_programs_keep_their_demos_in_a_new_process(lm, python):
    outer = Pipeline()
    outer.solve = cotkit.PACoT(2).compile(cotkit.CoT("number"), trainset=questions(6))
    outer.checks = [cotkit.AutoCoT(3).compile(outer.checks[0], trainset=questions(6))]
    outer.save("outer.json")
    code = (
        "import sys; sys.path.insert(0, sys.argv[1]); import cotkit\n"
        "from tests.selectors.test_any_program import Pipeline\n"
        "outer = Pipeline(); outer.load('outer.json'); print(cotkit.explain(outer))"
    )
    assert len(cotkit.explain(outer)) == 5
    assert python(code, Path(__file__).parents[2]).strip() == str(cotkit.explain(outer))


def test_a_teacher_model_writes_the_pool(server, lm, serve):
    teacher = cotkit.connect(url=serve(lambda body: f"Wisely. {solver(body)}").url)
    compiled = cotkit.PACoT(2).compile(cotkit.CoT(), trainset=questions(4), teacher=teacher)
    assert [demo.rationale[:7] for demo in compiled.demos] == ["Wisely."] * 2
    assert (server.requests, compiled.lm) == ([], None)


def test_a_teacher_program_may_have_other_field_names(lm):
    compiled = cotkit.PACoT(1).compile(dspy.Predict(Solve), trainset=["Add 1 and 2."], teacher=cotkit.CoT())
    [demo] = compiled.demos
    assert (demo.problem, demo.working, demo.total) == (
        "Add 1 and 2.",
        "We start with 1. 1 + 2 = 3. The answer is 3.",
        3,
    )


def test_the_pool_is_zero_shot_and_a_thought_stays_out_of_it(server, lm):
    server.reply = lambda body: Says(solver(body), reasoning="Hm, hm.")
    once = cotkit.PACoT(2).compile(cotkit.CoT(), trainset=questions(3))
    cotkit.PACoT(2).compile(once, trainset=questions(6))
    assert {len(body["messages"]) for body in server.requests} == {1}
    assert "Hm" not in once.prompt(question="?")


def test_a_saved_pool_serves_every_selector_with_no_model(server, lm):
    pool = cotkit.Pool.draw(cotkit.CoT(), questions(6))
    pool.save("pool.json")
    with dspy.context(lm=None):
        for selector in (cotkit.PACoT(3), cotkit.AutoCoT(3)):
            loaded = selector.compile(cotkit.CoT(), trainset=cotkit.Pool.load("pool.json"))
            assert loaded.demos == selector.compile(cotkit.CoT(), trainset=pool).demos


def spoilt(reply):
    return lambda body: tagged(body) if "Add 1 " in str(body) else reply


FAULTS = {
    "no reasoning field": (dspy.Predict("question -> answer"), tagged, 6, "No reasoning field .* 'Predict'"),
    "too few questions": (cotkit.CoT(), tagged, 2, "3 demos for predictor 'CoT' from 2 questions"),
    "cut off": (Pipeline(), spoilt(Says("So", "length")), 6, "'solve': only 1 of 6"),
    "cut off alone": (cotkit.CoT(), spoilt(Says("So", "length")), 6, "5 cut off.*Raise max_tokens"),
    "no answer": (cotkit.CoT("number"), spoilt("I cannot tell."), 6, "5 with no answer"),
    "failed requests": (cotkit.CoT(), spoilt(Refuses(400, "Bad luck")), 6, "5 failed.*Bad luck"),
    "a missing input": (
        dspy.ChainOfThought("context, question -> answer"),
        tagged,
        6,
        "takes \\['context'\\]",
    ),
}


@pytest.mark.parametrize(("student", "reply", "count", "message"), FAULTS.values(), ids=FAULTS)
def test_faults_are_named(server, lm, student, reply, count, message):
    server.reply = reply
    with pytest.raises(cotkit.Error, match=message):
        cotkit.PACoT(3).compile(student, trainset=questions(count))
