"""DSPy's own tools work on cotkit's programs: streams, retries and optimizers."""

import asyncio
import pickle
import threading
from pathlib import Path

import dspy
import pytest
from dspy.streaming import StreamListener, StreamResponse

import cotkit
from cotkit.errors import OutageError
from tests.fake_vllm import Refuses, Says, solver, tagged
from tests.programs.label_model import LabelModel

QUESTION = "Add 2 and 3."
WORKING = "We start with 2. 2 + 3 = 5."


def streamed(program, *fields, on_chunk=lambda: None, **options):
    """Return what comes before the prediction, and the prediction."""

    async def listen():
        listeners = [StreamListener(name) for name in fields]
        heard = []
        async for each in dspy.streamify(program, stream_listeners=listeners, **options)(question=QUESTION):
            heard.append(each)
            on_chunk()
        return heard

    *chunks, prediction = asyncio.run(listen())
    return chunks, prediction


def text_of(chunks):
    return "".join(
        each.chunk if isinstance(each, StreamResponse) else each.choices[0].delta.content or ""
        for each in chunks
    )


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("fields", [(), ("rationale",)])
def test_the_rationale_arrives_as_it_is_written(server, lm, fields, is_async):
    heard, in_time = threading.Event(), []
    server.after_frame = lambda: in_time.append(heard.wait(20))
    server.reply = lambda body: " 5." if len(body["messages"]) > 1 else WORKING
    program = cotkit.CoT("number", always_ask=True)
    chunks, prediction = streamed(program, *fields, on_chunk=heard.set, is_async_program=is_async)
    assert (text_of(chunks), prediction.rationale, prediction.answer) == (WORKING, WORKING, 5)
    assert len(chunks) > 5 and all(in_time)

    chunks, again = streamed(program, *fields)
    assert (text_of(chunks), again.toDict(), len(server.requests)) == (WORKING, prediction.toDict(), 2)


def test_a_listener_gets_an_output_once_it_is_read(lm):
    chunks, _ = streamed(cotkit.CoT("number"), "answer")
    assert chunks == [StreamResponse("self", "answer", "5", is_last_chunk=True)]


def test_dspys_own_predictor_streams(server, lm):
    server.reply = tagged
    chunks, prediction = streamed(dspy.Predict("question -> working, answer"), "working")
    assert text_of(chunks) == prediction.working == "For answer, 2 + 3."


@pytest.mark.parametrize("finish", ["abort", None])
def test_a_stream_that_breaks_off_is_no_result_and_is_not_repeated(serve, finish):
    server = serve(lambda body: Says("The answer is 1", finish))
    with dspy.context(lm=cotkit.connect(url=server.url)):
        with pytest.raises(OutageError, match="broke off"):
            streamed(cotkit.CoT("number"))
        server.reply = solver
        assert (streamed(cotkit.CoT("number"))[1].answer, len(server.requests)) == (5, 2)


def test_a_stream_that_has_not_begun_is_retried(serve):
    server = serve(
        lambda body: solver(body) if server.requests[1:] else Refuses(503, headers={"Retry-After": "0"})
    )
    with dspy.context(lm=cotkit.connect(url=server.url)):
        assert streamed(cotkit.CoT("number"))[1].answer == 5


def test_a_streamed_thought_that_is_cut_off_has_no_answer(server, lm):
    server.prompt_ending = ["assistant", "<think>"]
    server.reply = lambda body: Says("The answer is 4. Or is it", "length", tokens=512)
    assert streamed(cotkit.CoT("number"))[1].answer is None


PROGRAMS = {
    "Sums": (lambda: cotkit.programs.Sums("number"), {"question": QUESTION}),
    "Classify": (lambda: cotkit.Classify("text -> spam: bool"), {"text": "Win."}),
    "a vote": (lambda: cotkit.SelfConsistency(cotkit.CoT("number"), 3), {"question": QUESTION}),
    "CoTSTS": (cotkit.CoTSTS, {"sentence1": "A dog runs.", "sentence2": "A dog naps."}),
}


@pytest.mark.parametrize(("make", "inputs"), PROGRAMS.values(), ids=PROGRAMS)
def test_a_program_and_its_prediction_pickle_and_a_stream_ends_in_it(server, lm, make, inputs):
    if "text" in inputs:
        server.reply = LabelModel({" Yes": 0.8, " No": 0.2})
    program = pickle.loads(pickle.dumps(make()))
    *_, prediction = dspy.streamify(program, async_streaming=False)(**inputs)
    assert pickle.loads(pickle.dumps(prediction)).toDict() == make()(**inputs).toDict()


class TwoSteps(dspy.Module):
    def __init__(self):
        self.first, self.second = cotkit.CoT("number"), cotkit.CoT("number")

    def forward(self, question):
        return self.second(question=f"Then add {self.first(question=question).answer} and 100.")


def is_seven(_inputs, prediction):
    return float(prediction.answer == 7)


def test_refine_gives_each_step_its_own_hint(server, lm):
    advice = '<discussion>Hm.</discussion><advice>{"first": "N/A", "second": "Say seven."}</advice>'

    def reply(body):
        if body["messages"][0]["role"] == "system":
            return advice
        return (
            "The answer is 7."
            if "Hint: Say seven.\nQ: Then" in body["messages"][-1]["content"]
            else solver(body)
        )

    server.reply = reply
    assert dspy.Refine(TwoSteps(), 2, is_seven, 1.0)(question=QUESTION).answer == 7
    assert ["Hint" in body["messages"][-1]["content"] for body in server.requests[-2:]] == [False, True]


@pytest.mark.parametrize("options", [{}, {"seed": 1}])
def test_best_of_n_gets_tries_that_differ(serve, options):
    server = serve(lambda body: f"The answer is {4 + len(server.requests)}.")
    with dspy.context(lm=cotkit.connect(url=server.url, **options)):
        assert dspy.BestOfN(cotkit.CoT("number"), 4, is_seven, 1.0)(question=QUESTION).answer == 7
    assert {body["temperature"] for body in server.requests} == {1}
    assert len({body.get("seed") for body in server.requests}) == (3 if options else 1)


def test_gepa_reflects_on_each_steps_own_calls_with_feedback_in_words(server, lm):
    shown = {}

    def propose(candidate, reflective_dataset, components_to_update):
        shown.update(reflective_dataset)
        return dict.fromkeys(components_to_update, "Say seven.")

    server.reply = lambda body: "The answer is 7." if "Say seven." in str(body) else solver(body)
    trainset = [dspy.Example(question=f"Add {n} and 1.", answer=7).with_inputs("question") for n in range(6)]
    optimizer = dspy.GEPA(
        cotkit.answer_match,
        max_metric_calls=12,
        instruction_proposer=propose,
        component_selector="all",
        reflection_minibatch_size=6,
        reflection_lm=lm,
        num_threads=1,
    )
    tuned = optimizer.compile(TwoSteps(), trainset=trainset)
    starts = {name: {call["Inputs"]["question"][:3] for call in calls} for name, calls in shown.items()}
    assert starts == {"first": {"Add"}, "second": {"The"}}
    assert "Wrong `answer`: expected 7, and read 101." in [call["Feedback"] for call in shown["first"]]
    assert tuned(question=QUESTION).answer == 7


def adder(body):
    total = sum(int(word) for word in body["messages"][-1]["content"].split() if word.isdecimal())
    return f"I add them.\ntotal: {total}\nlarge: {'yes' if total > 4 else 'no'}"


STUDENTS = {
    "a typed CoT": (
        lambda: cotkit.CoT("items -> total: int, large: bool"),
        adder,
        [{"items": f"{n} and 1", "total": n + 1, "large": n > 3} for n in range(6)],
    ),
    "Classify": (
        lambda: cotkit.Classify("items -> colour: Literal['red', 'blue']"),
        LabelModel({" red": 0.7, " blue": 0.3}),
        [{"items": f"{n} roses", "colour": "red"} for n in range(6)],
    ),
}
PROPOSAL = "Look at the items."


def mipro(student, trainset):
    optimizer = dspy.MIPROv2(
        cotkit.answer_match, auto=None, num_candidates=4, max_bootstrapped_demos=2, num_threads=1
    )
    unaware = dict.fromkeys(["program_aware_proposer", "data_aware_proposer", "minibatch"], False)
    return optimizer.compile(student, trainset=trainset[:4], valset=trainset[4:], num_trials=4, **unaware)


def bootstrap(student, trainset):
    return dspy.BootstrapFewShot(cotkit.answer_match, max_labeled_demos=0).compile(student, trainset=trainset)


@pytest.mark.parametrize("optimize", [bootstrap, mipro])
@pytest.mark.parametrize(("student", "model", "rows"), STUDENTS.values(), ids=STUDENTS)
def test_an_optimizer_tunes_a_program_that_saves_and_loads(server, lm, optimize, student, model, rows):
    def reply(body):
        if "proposed_instruction" in str(body):
            return f"<proposed_instruction>{PROPOSAL}</proposed_instruction>"
        # The last rows, by which MIPROv2 chooses, are answered only under its new instruction.
        is_hard = any(row["items"] in str(body["messages"][-2:]) for row in rows[4:])
        return "Hm." if is_hard and PROPOSAL not in str(body) else model(body)

    server.reply = reply
    tuned = optimize(student(), [dspy.Example(row).with_inputs("items") for row in rows])
    prompt = tuned.prompt("9 and 1")
    assert (PROPOSAL if optimize is mipro else rows[0]["items"]) in prompt
    tuned.save("tuned.json")
    (own := student()).load(Path("tuned.json"))
    assert cotkit.load("tuned.json").prompt("9 and 1") == own.prompt("9 and 1") == prompt
