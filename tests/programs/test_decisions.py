"""DSPy's `Choice`, `Noul` and `Score`: in cotkit's programs, and in a `dspy.Predict` on cotkit's LM."""

import asyncio
import csv
import json
import pickle
import re
from pathlib import Path
from typing import Annotated, Literal

import dspy
import pytest
from dspy.experimental import Choice, Noul, ReAnchor, Score

import cotkit
from cotkit.programs import outputs_in
from tests.fake_vllm import Says
from tests.programs.label_model import LabelModel

TEAM = Choice[("billing", "charges and refunds"), ("technical", "bugs")]
URGENT = Noul[(True, "work is blocked"), (False, "it can wait")]
SEVERITY = Score["minor", "serious", "critical"]
TEAMS = {" billing": 0.25, " technical": 0.75}
VERDICTS = {" Yes": 0.75, " No": 0.25}
LEVELS = {" minor": 0.125, " serious": 0.125, " critical": 0.75}


def signature(**outputs):
    fields = {name: (each, dspy.OutputField(desc=f"Decide on {name}.")) for name, each in outputs.items()}
    return dspy.make_signature({"ticket": (str, dspy.InputField(desc="an email"))} | fields, "Triage it.")


TRIAGE = signature(team=TEAM, urgent=URGENT, severity=SEVERITY)


def triager(body):
    return {"Team:": TEAMS, "Urgent:": VERDICTS, "Severity:": LEVELS}[body["messages"][-1]["content"]]


def rounded(value):
    plain = value.model_dump() if isinstance(value, dspy.Type) else value
    return json.loads(json.dumps(plain), parse_float=lambda text: round(float(text), 3))


def chosen(value, **probabilities):
    return {"value": value, "confidence": max(probabilities.values()), "probabilities": probabilities}


def scored(value, level, *chances):
    return chosen(value, **{str(at): each for at, each in enumerate(chances)}) | {"level": level}


TYPES = {
    "choice": (TEAM, TEAMS, chosen("technical", billing=0.25, technical=0.75)),
    "choice of numbers": (Choice[(1, ""), (2, "")], {" 2": 1}, chosen(2, **{"1": 0, "2": 1})),
    "choice of yes and no": (Choice[("yes", ""), ("no", "")], VERDICTS, chosen("yes", yes=0.75, no=0.25)),
    "noul": (URGENT, VERDICTS, {"value": True, "confidence": 0.5, "probability": 0.75}),
    "bare noul": (Noul, {" No": 1}, {"value": False, "confidence": 1, "probability": 0}),
    "score": (SEVERITY, LEVELS, scored(1.625, 2, 0.125, 0.125, 0.75)),
    "a score's level is that of its mean": (
        SEVERITY,
        {" minor": 0.4, " critical": 0.6},
        scored(1.2, 1, 0.4, 0, 0.6),
    ),
    "levels that are numbers": (Score["1", "2"], {" level 1": 1}, scored(1, 1, 0, 1)),
    "levels that open with numbers": (Score["1 star", "2 stars"], {" 1 star": 1}, scored(0, 0, 1, 0)),
    "levels in JSON": (Score[{"harm": "none"}, {"harm": "some"}], {" level 0": 1}, scored(0, 0, 1, 0)),
    "annotated bool": (Annotated[bool, URGENT], VERDICTS, True),
    "annotated literal": (Annotated[Literal["billing", "technical"], TEAM], TEAMS, "technical"),
}


@pytest.mark.parametrize(("annotation", "replies", "expected"), TYPES.values(), ids=TYPES)
def test_a_decision_has_the_models_probabilities(annotation, replies, expected, server, lm):
    server.reply = LabelModel(replies)
    cotkit.Classify(signature(verdict=annotation)).save("saved.json")
    programs = [make(signature(verdict=annotation)) for make in (dspy.Predict, cotkit.Classify)]
    for program in (*programs, cotkit.load("saved.json")):
        assert rounded(program(ticket="It broke.").verdict) == expected
    assert len(server.requests) == 1  # They all ask the same, so the others had it from the cache.


def test_several_decisions_sync_async_and_from_a_pickle(server, lm):
    server.reply = LabelModel(triager)
    predict = dspy.Predict(TRIAGE)
    with dspy.context(trace=[], track_usage=True):
        first = predict(ticket="It broke.")
        assert [step for step, *_ in dspy.settings.trace] == [predict]
    assert (first.team.value, bool(first.urgent), first.severity.level) == ("technical", True, 2)
    assert first.get_lm_usage()[lm.model]["prompt_tokens"] == 3
    assert asyncio.run(predict.acall(ticket="It is slow.")).toDict() == first.toDict()
    assert predict(ticket="It hangs.", lm=pickle.loads(pickle.dumps(lm))).toDict() == first.toDict()
    assert [body["messages"][0]["content"] for body in server.requests[:2]] == [
        "Triage it.\n\nTicket: an email\nDecide on team.\n"
        "Reply with one of these labels:\n- billing: charges and refunds\n- technical: bugs",
        "Triage it.\n\nTicket: an email\nDecide on urgent.\n"
        "Yes: work is blocked\nNo: it can wait\nReply with Yes or No.",
    ]


def test_demos_reach_each_decision_that_they_have_before_and_after_saving(server, lm):
    server.reply = LabelModel(triager)
    trainset = [dspy.Example(ticket="It broke.").with_inputs("ticket")]
    predict = dspy.BootstrapFewShot(max_labeled_demos=0).compile(dspy.Predict(TRIAGE), trainset=trainset)
    predict.demos.append(dspy.Example(ticket="A typo.", urgent=False, severity=0))
    predict.save("saved.json")
    loaded = dspy.Predict(TRIAGE)
    loaded.load("saved.json")
    server.requests.clear()
    assert predict(ticket="It hangs.").toDict() == loaded(ticket="It hangs.").toDict()
    assert [[turn["content"] for turn in body["messages"][2:-1:2]] for body in server.requests] == [
        ["Team: technical"],
        ["Urgent: Yes", "Urgent: No"],
        ["Severity: critical", "Severity: minor"],
    ]


def test_fields_may_have_names_that_cotkit_uses_and_inputs_may_be_missing(server, lm):
    server.reply = LabelModel(VERDICTS)
    inputs = {name: (list[str] | None, dspy.InputField()) for name in ("choices", "rationale")}
    predict = dspy.Predict(dspy.make_signature(inputs | signature(reply=Noul).output_fields))
    assert predict(choices=["tea"]).reply.probability == pytest.approx(0.75)
    assert [turn["content"] for turn in server.requests[0]["messages"][1:]] == ["Choices: \n- tea", "Reply:"]


def test_criteria_that_are_set_later_are_applied_or_refused(server, lm):
    server.reply = LabelModel(VERDICTS)
    predict, classify = dspy.Predict(signature(urgent=URGENT)), cotkit.Classify(signature(urgent=URGENT))
    for program in (predict, classify):
        program.set_criteria("urgent", {"true": ["down", "slow"]})
    predict(ticket="It broke.")
    assert 'Yes: ["down", "slow"]\nReply' in server.requests[0]["messages"][0]["content"]
    with pytest.raises(cotkit.InputError, match="criteria of 'urgent' from their signature"):
        classify("It broke.")


def test_without_log_probabilities_the_written_label_stands(server, lm, caplog):
    server.reply = LabelModel(triager, listed=0)
    decided = dspy.Predict(TRIAGE)(ticket="It broke.")
    assert rounded(decided.team) == chosen("technical", billing=0.333, technical=0.667)
    assert rounded(decided.urgent) == {"value": True, "confidence": 0.333, "probability": 0.667}
    assert rounded(decided.severity) == scored(2, 2, 0, 0, 1) | {"confidence": 0.5}
    assert "gives no log-probabilities" in caplog.text
    classified = cotkit.Classify(signature(severity=SEVERITY))("It broke.")
    assert rounded(classified.severity) == {"value": 2, "level": 2, "confidence": 0}


@pytest.mark.parametrize("make", [dspy.Predict, cotkit.Classify])
def test_a_level_that_is_written_after_a_thought_stands(make, server, lm):
    thinker = LabelModel({"<think>": 1})
    server.reply = lambda body: thinker(body) if body["max_tokens"] < 100 else "<think>Hm.</think>critical"
    assert make(signature(severity=SEVERITY))(ticket="It broke.").severity.value == 2


def test_a_reply_with_no_label_is_no_decision(server, lm):
    server.reply = lambda body: Says("I cannot tell.", chance=None)
    with pytest.raises(dspy.AdapterParseError, match="No label for 'team'"):
        dspy.Predict(signature(team=TEAM))(ticket="It broke.")
    assert outputs_in(cotkit.Classify(signature(team=TEAM))("It broke.")).unread == ["team"]


def writer(body):
    """Fill the tags that DSPy's own adapter asks for."""
    names = re.findall(r"<(\w+)>", body["messages"][-1]["content"].rpartition("Output format")[2])
    written = {"spam": "True", "note": "Hm.", "plan": "Hm.", "urgent": "<noul>0.9</noul>"}
    return "".join(f"<{name}>{written[name]}</{name}>" for name in written if name in names)


ORDINARY = {
    "plain types": (lambda: dspy.Predict("ticket -> spam: bool"), False),
    "text beside a decision": (lambda: dspy.Predict(signature(note=str, urgent=Noul)), True),
    "reasoning before a decision": (lambda: dspy.ChainOfThought(signature(urgent=Noul)), True),
    "options for generation": (lambda: dspy.Predict(signature(urgent=Noul), max_tokens=50), True),
}


@pytest.mark.parametrize(("make", "warns"), ORDINARY.values(), ids=ORDINARY)
def test_other_predictors_are_asked_in_dspys_own_way(make, warns, server, lm, caplog):
    server.reply = writer
    assert all(make()(ticket="It broke.").values())
    assert "<ticket>" in server.requests[0]["messages"][-1]["content"]
    assert ("not its real ones" in caplog.text) == warns


def leaning(body):
    """It leans to the last label, though less for a ticket that is calm."""
    first, *_, last = triager(body)
    chance = 0.6 if "calm" in body["messages"][-2]["content"] else 0.95
    return {first: 1 - chance, last: chance}


TUNED = {
    "threshold": ("urgent", URGENT, (True, False)),
    "threshold of a plain bool": ("urgent", bool, (True, False)),
    "weights": ("team", TEAM, ("billing", "technical")),
    "cuts": ("severity", SEVERITY, (0, 2)),
}


@pytest.mark.parametrize("make", [dspy.Predict, cotkit.Classify])
@pytest.mark.parametrize(("name", "annotation", "golds"), TUNED.values(), ids=TUNED)
def test_reanchor_tunes_it_and_the_tuning_is_saved(name, annotation, golds, make, server, lm):
    def reply(body):
        is_tagged = "<ticket>" in body["messages"][-1]["content"]
        return "<urgent>False</urgent>" if is_tagged else LabelModel(leaning)(body)

    server.reply = reply
    trainset = [
        dspy.Example({"ticket": f"{mood} {number}", name: gold}).with_inputs("ticket")
        for mood, gold in zip(("calm", "angry"), golds, strict=True)
        for number in range(2)
    ]
    optimizer = ReAnchor(cotkit.answer_match, num_threads=1)
    optimizer.compile(make(signature(**{name: annotation})), trainset=trainset).save("tuned.json")
    assert (optimizer.report["train_score_before"], optimizer.report["train_score"]) == (0.5, 1)
    loaded = make(signature(**{name: annotation}))
    loaded.load("tuned.json")
    assert cotkit.answer_match(trainset[0], loaded(ticket="calm again"))


def test_cot_reasons_its_way_to_decisions(server, lm):
    server.reply = lambda body: "It is a bug.\nteam: technical\nurgent: yes\nseverity: serious"
    cotkit.CoT(TRIAGE).save("saved.json")
    prediction = cotkit.load("saved.json")("It broke.")
    sure = prediction.confidence
    assert prediction.team == TEAM(value="technical", confidence=sure)
    assert prediction.urgent == URGENT(value=True, confidence=sure)
    assert prediction.severity == SEVERITY(value=1, level=1, confidence=sure)
    assert "technical: bugs" in server.requests[0]["messages"][0]["content"]


def refuser(body):
    if "step by step" in str(body):
        return "It is an advertisement.\nteam: null"
    return LabelModel(TEAMS if "Team:" in body["messages"][-1]["content"] else {"No": 0.9, "Yes": 0.1})(body)


@pytest.mark.parametrize("make", [dspy.Predict, cotkit.Classify, cotkit.CoT])
def test_a_choice_of_none_is_an_answer(make, server, lm):
    server.reply = refuser
    declared = signature(team=Choice[("billing", ""), ("technical", ""), (None, "spam")])
    prediction = make(declared)(ticket="Buy now!")
    assert (prediction.team.value, outputs_in(prediction).absent) == (None, ["team"])


def test_classify_plus_gives_a_decision_plain_demos(server, lm):
    server.reply = LabelModel(
        lambda body: {" minor" if "calm" in str(body["messages"][-2]) else " critical": 1}
    )
    tickets = [f"{mood} {number}" for mood in ("calm", "angry") for number in range(3)]
    cotkit.ClassifyPlus(k=2).compile(cotkit.Classify(signature(severity=SEVERITY)), trainset=tickets).save(
        "saved.json"
    )
    loaded = cotkit.load("saved.json")
    assert {demo.ticket.split()[0]: demo.severity for demo in loaded.demos} == {"calm": 0, "angry": 2}
    assert loaded("calm again").severity.level == 0


def test_a_cascade_keeps_the_declared_type(server, lm):
    server.reply = LabelModel(TEAMS)
    tickets = [f"{words} {number}" for words in ("A double charge", "A crash") for number in range(3)]
    router = cotkit.ClassifyCascade().compile(cotkit.Classify(signature(team=TEAM)), trainset=tickets)
    prediction = router("It broke.")
    assert prediction.team.probabilities == prediction.probabilities


OWN = """
import dspy
from dspy.experimental import Score

class Triage(dspy.Signature):
    ticket: str = dspy.InputField()
    severity: Score["minor", "serious", "critical"] = dspy.OutputField(desc="How bad is it?")

predict = dspy.Predict(Triage)
"""


@pytest.mark.parametrize("method", ['"auto"', '{program = "own:predict"}'])
def test_a_run_grades_levels_by_name_or_number(method, cli, server):
    server.reply = LabelModel(LEVELS)
    Path("own.py").write_text(OWN)
    Path("tickets.csv").write_text("ticket,severity\nIt broke.,critical\nIt hangs.,2\nA typo.,0\n")
    Path("spec.toml").write_text(f'tasks = ["tickets.csv"]\nmethods = [{method}]')
    [result] = cli(f"run spec.toml --signature own:Triage --out out --json --url {server.url}").json
    assert (result["graded"], result["score"]) == (3, pytest.approx(2 / 3))
    rows = csv.DictReader(Path("out/answers.csv").read_text(encoding="utf-8-sig").splitlines())
    assert [row["cotkit_severity"] for row in rows] == ["2"] * 3


def test_other_criteria_make_another_task():
    rows = [{"ticket": "It broke."}]
    reworded = Noul[True, "money is lost"]
    tasks = [cotkit.load_task(rows, signature=signature(urgent=each)) for each in (URGENT, reworded)]
    assert tasks[0].digest != tasks[1].digest


def test_too_many_levels_are_refused_before_any_request():
    with pytest.raises(cotkit.InputError, match="has 11 levels"):
        cotkit.Classify(signature(grade=Score[tuple("abcdefghijk")]))


@pytest.mark.parametrize("name", ["reasoning", "rationale", "why"])
def test_cot_gives_its_rationale_as_dspys_reasoning(name, server, lm):
    fields = {name: (dspy.Reasoning, dspy.OutputField()), "answer": (int, dspy.OutputField())}
    declared = dspy.make_signature({"question": (str, dspy.InputField())} | fields)
    solver = cotkit.CoT(declared)
    solver.demos = [
        dspy.Example({"question": "Add 1 and 1.", name: dspy.Reasoning(content="Two."), "answer": 2})
    ]
    solver.save("saved.json")
    own = cotkit.CoT(declared)
    own.load("saved.json")
    for program in (solver, own, cotkit.load("saved.json")):
        prediction = program("Add 2 and 3.")
        assert (type(prediction[name]), prediction.answer) == (dspy.Reasoning, 5)
        assert prediction[name] == prediction.rationale == "We start with 2. 2 + 3 = 5. The answer is 5."
    [request] = server.requests
    assert request["messages"][-2]["content"] == "Two. The answer is 2."
    compiled = cotkit.AutoCoT(k=1).compile(
        cotkit.programs.Sums.like(solver, "rationale"), trainset=["Add 4 and 5."]
    )
    assert isinstance(compiled("Add 2 and 3.")[name], dspy.Reasoning)
    assert cotkit.SelfConsistency(solver, 2)("Add 2 and 3.").votes == [5, 5]
    with pytest.raises(cotkit.InputError, match="Only CoT takes one"):
        cotkit.programs.Direct(declared)
