import asyncio
import json
import logging
from pathlib import Path

import dspy
import pytest

import cotkit
from cotkit.data import signature_for
from cotkit.programs import Direct
from tests.fake_vllm import Refuses, Says, solver
from tests.programs.replies import in_turn, token_limit
from tests.questions import sums

DEMOS = [
    dspy.Example(question=f"Add {n} and 1.", rationale=f"{n} + 1 = {n + 1}.", answer=n + 1) for n in range(4)
]


def with_demos(**settings):
    program = cotkit.CoT("number", **settings)
    program.demos = list(DEMOS)
    return program


# The model's replies in turn, then the answer and whether it was cut off.
REPLIES = {
    "a marked answer needs no second request": (["2 + 3 = 5. The answer is 5."], 5, False),
    "prose is asked again": (["She has 5 left, after 2 days.", " 5."], 5, False),
    "markers run together on a line": (["Reasoning: 2 + 3 = 5 Answer: 5"], 5, False),
    "an empty reply is not repeated": ([""], None, False),
    "null content": ([Says(None)], None, False),
    "a cut-off reply gives no guess": ([Says("First 2 + 3 = 5, and then 12", "length")], None, True),
    "a cut-off number may be unfinished": ([Says("So the answer is 12", "length")], None, True),
    "a run-on question is trimmed": ([Says("The answer is 5.\n\nQ: Add 7 and", "length")], 5, False),
    "a thought in tags": (["<think>The answer is 9. No.</think>The answer is 5."], 5, False),
    "a thought in its own field": ([Says("The answer is 5.", reasoning="The answer is 9. Q: no")], 5, False),
    "a point dropped after the cue": (["0.88 - 0.25 = 0.63, so 0.63 m is left.", " 63."], 0.63, False),
    "a point moved after the cue": (["Each gets 0.125 of it.", " 12.5."], 0.125, False),
    "the digits are an operand too": (["That is 63 / 100 = 0.63", " 63"], 0.63, False),
    "a decimal that went on to a percentage": (["It is 0.63, or 63%.", " 63."], 63, False),
    "a percentage after the cue": (["The share is 0.63.", " 63%."], 63, False),
    "a decimal that is only a given": (["A pen is $0.50. She buys 10.", " 5."], 5, False),
    "a decimal that is still to be multiplied": (["The cost is 10 * 0.5", " 5."], 5, False),
    "a half is no decimal": (["Of the ten she keeps 1/2.", " 5."], 5, False),
    "a decimal in bold": (["She pays **$0.07**.", " 7."], 0.07, False),
    "a negative decimal": (["The change is 0.2 - 0.6 = -0.4.", " -4."], -0.4, False),
    "a cue that is ignored": (["Hm.", "The shelf starts with 14 jars. 6 are sold. 8 are left."], 8, False),
    "an ignored cue, cut off": (["Hm.", Says("It starts with 14 jars. Then 6", "length")], None, False),
    "a cued number that is cut off": (["Hm.", Says(" 12", "length")], None, False),
    "a cued number and a cut-off reason": (["Hm.", Says(" 12, since she has 3", "length")], 12, False),
    "a cue's reply filed as thought": (["Hm.", Says(None, "length", reasoning=" 5. So we")], 5, False),
    "a real thought after the cue": (["Hm.", Says(None, "length", reasoning="90. Hmm, or")], None, False),
    "a thought in tags after the cue": (["Hm.", Says("<think>90. Hmm", "length")], None, False),
    "a thought that never ends": ([Says("<think>The answer is 9. Or", "length")], None, True),
}


@pytest.mark.parametrize(("replies", "answer", "cut_off"), REPLIES.values(), ids=REPLIES)
def test_replies(server, lm, replies, answer, cut_off):
    server.reply = in_turn(*replies)
    prediction = cotkit.CoT("number")(question="Add 2 and 3.")
    assert (prediction.answer, prediction.cut_off, len(server.requests)) == (answer, cut_off, len(replies))


def test_a_percentage_that_the_question_asks_for_is_no_dropped_point(server, lm):
    server.reply = in_turn("63 of 100 is 0.63.", " 63.")
    assert cotkit.CoT()("What percentage of them came?").answer == 63


@pytest.mark.parametrize(
    "echo", ["Let's think step by step.", "A: Let's think step by step", "the answer is"]
)
@pytest.mark.parametrize("program", [cotkit.CoT(), cotkit.CoT("text")], ids=["any", "text"])
def test_a_reply_that_only_repeats_a_cue_is_no_answer(server, lm, program, echo):
    server.reply = lambda body: echo
    assert program("Who wrote 1984?").answer is None


def test_each_reply_tells_its_own_kind(server, lm):
    program = cotkit.CoT()
    assert [program(f"Add {n} and 1.").answer for n in range(8)] == [*range(1, 9)]
    server.reply = lambda body: "The answer is Apollo 11."
    assert program("Which mission landed first?").answer == "Apollo 11"


AFRESH = {
    "prose": ("The shelf starts with 14 jars. Then 6 are sold. So 8 are left.", 8),
    "prose that opens with a number": ("14 jars are there at first. 6 are sold. 8 are left.", 8),
    "one sentence": ("The shelf starts with 14 jars and sells 6, which leaves 8.", 8),
    "numbered steps": ("1. Start with 14.\n2. Take away 6.", None),
    "the value alone": ("8 jars. It began with 14.", 8),
    "cut off": (Says("The shelf starts with 14 jars. Then 6", "length"), None),
}


@pytest.mark.parametrize("owner", ["vllm", "someone"])
@pytest.mark.parametrize(("reply", "answer"), AFRESH.values(), ids=AFRESH)
def test_direct_on_a_server_that_ignores_the_prefill(serve, owner, reply, answer):
    with dspy.context(lm=cotkit.connect(url=serve(lambda body: reply, owner=owner).url)):
        assert Direct("number")("14 jars, and 6 are sold. How many are left?").answer == answer


def test_a_refused_prefill_is_asked_again_in_the_users_words(server, lm):
    def reply(body):
        if body.get("continue_final_message"):
            return Refuses(400, "continue_final_message is not supported by this renderer")
        return "7" if body["messages"][-1]["content"].endswith(" is") else "Hm."

    server.reply = reply
    assert cotkit.CoT("number")("Well?").answer == 7
    assert asyncio.run(cotkit.CoT("number").acall("Well, then?")).answer == 7


def test_a_continued_block_that_is_filed_as_thought_is_read(server, lm):
    server.reply = lambda body: Says(None, reasoning="2 + 3 = 5. The answer is 5.")
    prediction = cotkit.CoT(layout="block")("Add 2 and 3.")
    assert (prediction.answer, prediction.thought) == (5, "")


def test_a_plain_dspy_lm_gets_a_temperature_and_a_limit(server):
    with dspy.context(lm=dspy.LM("hosted_vllm/org/fake", api_base=server.url, api_key="none", cache=False)):
        assert cotkit.CoT()("Add 2 and 3.").answer == 5
    assert (server.requests[0]["temperature"], token_limit(server.requests[0])) == (0, 512)


def test_directs_own_limit_outranks_the_cues(server, lm):
    Direct(max_tokens=100)("Add 2 and 3.")
    assert token_limit(server.requests[0]) == 100


def test_options_are_sent_before_and_after_saving(server, lm):
    program = cotkit.CoT(instructions="Work in cents.", presence_penalty=0.5, cache=False)
    program.save("solver.json")
    for each in (program, cotkit.load("solver.json")):
        each("Add 2 and 3.")
    first, second = server.requests
    assert first == second
    assert (first["messages"][0]["content"], first["presence_penalty"]) == ("Work in cents.", 0.5)


@pytest.mark.parametrize("option", ["instruction", "temprature", "api_key"])
@pytest.mark.parametrize("program", [cotkit.CoT, Direct, cotkit.CoTSTS])
def test_an_option_that_would_be_dropped_is_refused(program, option):
    with pytest.raises(cotkit.InputError, match=option):
        program(**{option: "x"})


@pytest.mark.parametrize("signature", ["question -> answer", signature_for(None), signature_for("number")])
def test_a_bare_signature_is_the_bare_question(signature):
    program = cotkit.CoT(signature)
    program.demos = list(DEMOS)
    assert program.prompt("Which?", choices=["a", "b"]) == with_demos().prompt("Which?", choices=["a", "b"])


def test_a_bare_question_is_saved_as_the_first_release_saved_it():
    stored = Path(__file__).parents[1] / "stored/v1/solver.json"
    state = json.loads(stored.read_text())
    del state["metadata"]
    assert json.dumps(cotkit.load(stored).dump_state()) == json.dumps(state)


def test_demos_are_carried_to_a_task_of_another_kind():
    program = with_demos(instructions="Be brief.")
    adapted = program.deepcopy()
    adapted.signature = program.signature_for_task(signature_for("choice"))
    assert [each.outputs["answer"].kind for each in (program, adapted)] == ["number", "choice"]
    assert adapted.prompt("Is 7 odd?") == program.prompt("Is 7 odd?")


def test_a_thought_is_kept_and_no_stop_string_can_end_it(server, lm):
    server.reply = in_turn(Says("The answer is 5.", reasoning="Q: is it 9?"))
    assert "Q: is it 9?" in cotkit.CoT()(question="Add 2 and 3.").rationale
    assert not server.requests[0].get("stop")


def test_a_cut_off_reply_keeps_its_text(server, lm):
    server.reply = in_turn(Says("First 2 +", "length"))
    assert cotkit.CoT()(question="Add 2 and 3.").reply == "First 2 +"


CUES = {
    "number": ({}, "Therefore, the answer (arabic numerals) is", " 7.", 7),
    "yes_no": ({}, "Therefore, the answer (Yes or No) is", " No.", "no"),
    "choice": (
        {"choices": ["red", "blue", "green"]},
        "Therefore, among A through C, the answer is",
        " (B)",
        "B",
    ),
}


@pytest.mark.parametrize("kind", CUES)
def test_the_second_request_continues_the_reply(server, lm, kind):
    inputs, cue, ending, answer = CUES[kind]
    server.reply = in_turn("Hm.", ending)
    assert cotkit.CoT(kind)(question="Well?", **inputs).answer == answer
    assert server.requests[1]["messages"][-1] == {"role": "assistant", "content": f"Hm.\n{cue}"}
    assert server.requests[1]["continue_final_message"] is True


def test_another_server_gets_no_vllm_fields(serve):
    other = serve(in_turn("Hm.", "7"), owner="someone")
    with dspy.context(lm=cotkit.connect(url=other.url)):
        assert cotkit.CoT("number")(question="Well?").answer == 7
    assert "continue_final_message" not in other.requests[1]
    assert [message["role"] for message in other.requests[1]["messages"]] == ["user"]


def test_always_ask(server, lm):
    cotkit.CoT("number", always_ask=True)(question="Add 2 and 3.")
    assert len(server.requests) == 2


@pytest.mark.parametrize("adapter", [dspy.JSONAdapter(), dspy.XMLAdapter()], ids=["json", "xml"])
def test_the_request_holds_every_demo_in_order_whatever_the_adapter(server, lm, adapter):
    program = with_demos()
    with dspy.context(adapter=adapter):
        assert program(question="Add 2 and 3.").answer == 5
    sent = [message["content"] for message in server.requests[0]["messages"]]
    assert sent[0::2] == [
        f"Q: Add {q}.\nA: Let's think step by step."
        for q in ("0 and 1", "1 and 1", "2 and 1", "3 and 1", "2 and 3")
    ]
    assert sent[1::2] == [f"{n} + 1 = {n + 1}. The answer is {n + 1}." for n in range(4)]
    assert all(text in program.prompt(question="Add 2 and 3.") for text in sent)


def test_the_block_layout_puts_the_cue_in_the_models_mouth(server, lm):
    with_demos(layout="block")(question="Add 2 and 3.")
    block, cue = server.requests[0]["messages"]
    assert block["content"].count("Q: ") == 5
    assert cue == {"role": "assistant", "content": "A: Let's think step by step."}


def test_demos_that_do_not_fit_are_an_error(lm):
    program = cotkit.CoT()
    program.demos = [dspy.Example(problem="1 + 1?", rationale="2", answer=2)]
    with pytest.raises(cotkit.Error, match=r"Demo 1 .* lacks 'question'"):
        program(question="Add 2 and 3.")


def test_demos_with_no_reasoning_are_counted(server, lm, caplog):
    program = with_demos()
    program.demos += [dspy.Example(question="Bare?", answer=n) for n in range(3)]
    with caplog.at_level(logging.WARNING):
        program(question="Add 2 and 3.")
    assert "Left out 3 of 7 demos" in caplog.text
    assert "Bare?" not in str(server.requests)


def test_async_calls_overlap_and_send_the_same_prompt(server, lm):
    server.delay = 0.3
    program = with_demos()

    async def both():
        return await asyncio.gather(*(program.acall(question=f"Add 2 and {n}.") for n in (3, 4)))

    assert [each.answer for each in asyncio.run(both())] == [5, 6]
    assert server.most_in_flight == 2
    assert len(server.requests[0]["messages"]) == 9


def test_direct_asks_for_no_reasoning(server, lm):
    assert Direct("number")(question="Add 2 and 3.").answer == 5
    assert "step by step" not in str(server.requests)


def test_a_copy_keeps_its_demos_apart():
    program = with_demos()
    copy = program.deepcopy()
    program.demos.clear()
    assert copy.prompt(question="?") == with_demos().prompt(question="?")


def test_a_saved_program_is_plain_data_and_loads_in_a_new_process(lm, python):
    program = with_demos(layout="block")
    program.set_lm(lm)
    program.save("solver.json")
    assert lm.backend.url not in Path("solver.json").read_text()
    code = "import cotkit, os, sys; os.chdir(os.sep); print(cotkit.load(sys.argv[1]).prompt(question='?'))"
    assert python(code, Path("solver.json").resolve()).strip() == program.prompt(question="?")


@pytest.mark.parametrize("part", ["demos", "signature", "config", "cotkit"])
def test_a_file_that_lacks_a_part_changes_nothing(part):
    cotkit.CoT("yes_no").save("solver.json")
    state = json.loads(Path("solver.json").read_text())
    del state[part]
    Path("solver.json").write_text(json.dumps(state))
    program = with_demos()
    with pytest.raises(cotkit.Error, match=part):
        program.load("solver.json")
    assert (program.outputs["answer"].kind, program.demos) == ("number", DEMOS)


def examples(count):
    return [dspy.Example(**row).with_inputs("question") for row in sums(count)]


def test_dspy_evaluate_takes_our_metric(server, lm):
    server.reply = lambda body: "The answer is 0." if "Add 1 " in str(body) else solver(body)
    assert dspy.Evaluate(devset=examples(4), metric=cotkit.answer_match)(cotkit.CoT()).score == 75


def test_bootstrap_few_shot_optimizes_it(server, lm):
    optimizer = dspy.BootstrapFewShot(
        metric=cotkit.answer_match, max_bootstrapped_demos=2, max_labeled_demos=0
    )
    compiled = optimizer.compile(cotkit.CoT("number"), trainset=examples(4))
    assert compiled(question="Add 20 and 3.").answer == 23
    assert server.requests[-1]["messages"][1]["content"] == "We start with 1. 1 + 2 = 3. The answer is 3."
    assert len(server.requests[-1]["messages"]) == 5


def test_dspy_warns_of_a_cut_off_reply_only_for_programs_that_do_not_report_it(
    lm, server, caplog, monkeypatch
):
    monkeypatch.setattr(logging.getLogger("dspy"), "propagate", True)
    server.reply = lambda body: Says("First we", "length")
    assert (cotkit.CoT()(question="Q").cut_off, caplog.text) == (True, "")
    lm("Q")
    assert "truncated" in caplog.text
