import dspy
import pytest

import cotkit
from cotkit.metrics import SimilarityMetric
from cotkit.programs import EmbeddingSTS

REFUNDS = ("How long do refunds take?", "Refunds are issued within 14 days.")
CAPITAL = ("What is the capital of Australia?", "Canberra")
ADMINS = ("Can admins delete projects?", "Admins can delete projects.")
LOAN = ("Who lent the money?", "Maria lent the money to Tom.")
WAR = ("When did the war end?", "1945", "The war began in 1945 and ended in 1950.")
FILLER = "The weather was mild all spring. " * 40
CASES = {
    "the gold itself": (*CAPITAL, "canberra.", True),
    "one of the golds": ("Who wrote it?", ["Bobby Scott", "Bob Russell"], "Bob Russell wrote it.", True),
    "a number as the gold": ("How many moons has Mars?", 2, "It has two.", True),
    "no question": (None, "The flight goes from Paris to Rome.", "It departs Paris and lands in Rome.", True),
    "another unit": (*REFUNDS, "You get your money back within two weeks.", True),
    "short": (*LOAN, "Maria", True),
    "wordy": (*CAPITAL, "Many think of Sydney, but the capital is Canberra.", True),
    "at the end of a long answer": (*CAPITAL, f"{FILLER}The capital is Canberra.", True),
    "a long gold, reworded": (None, f"{FILLER}We won the match.", f"{FILLER}The match was won by us.", True),
    "a hedge": (*CAPITAL, "I'm not sure, but I think it is Canberra.", True),
    "a yes for a sentence": (*ADMINS, "Yes.", True),
    "a sentence for a yes": (ADMINS[0], True, ADMINS[1], True),
    "a list in another order": ("Which colours?", "red, green and blue", "blue, green and red", True),
    "a detail is no guess": ("Where is the Louvre?", "Paris", "Paris, France", True),
    "another clock": ("When does it open?", "3 pm", "It opens at 15:00.", True),
    "the hour alone": ("When does it open?", "3 p.m.", "At 3", True),
    "the gold in the clause that was asked for": (WAR[0], "1950", WAR[2], True),
    "the other half of the day": ("When does it open?", "3 pm", "It opens at 3 am.", False),
    "another time": ("When does it open?", "9:30 am", "09:45", False),
    "a date in a side clause": (*WAR, False),
    "a place in a side clause": (
        "Where was Ana born?",
        "Lima",
        "Ana lives in Lima, but was born in Quito.",
        False,
    ),
    "a count in a side clause": ("How many cats does Bo have?", "3", "Bo has 3 dogs and 2 cats.", False),
    "negated": (*ADMINS, "Admins cannot delete projects.", False),
    "negated in a long answer": (*CAPITAL, f"{FILLER}The capital is not Canberra. {FILLER}", False),
    "a no for a sentence": (*ADMINS, "No", False),
    "another number": (*REFUNDS, "Refunds are issued within 90 days.", False),
    "the number in another unit": (*REFUNDS, "14 weeks", False),
    "another date": ("When?", "31 March 2026", "2026-05-31", False),
    "roles swapped": (*LOAN, "Tom lent the money to Maria.", False),
    "the gold in another role": ("Who bought Globex?", "Acme", "Globex bought Acme.", False),
    "a negated sentence for a yes": ("Is the bridge open?", "Yes", "The bridge is not open.", False),
    "a doubt": (*CAPITAL, "I don't know whether it is Canberra or not.", False),
    "another sign": ("Which emoji?", "😍", "🤬", False),
    "a long gold, one sentence changed": (None, f"{FILLER}We won.", f"{FILLER}We did not win.", False),
    "the other party": (*LOAN, "Tom", False),
    "either of two": (*REFUNDS, "14 days or 30 days", False),
    "a list of guesses": (*CAPITAL, "Sydney, Canberra, Melbourne, Perth", False),
    "guesses on lines": (*CAPITAL, "- Sydney\n- Canberra\n- Perth", False),
    "beside the point": (*ADMINS, "Our office is in Lisbon.", False),
    "the question itself": (*ADMINS, ADMINS[0], False),
    "the question again": (*REFUNDS, "Refunds are issued.", False),
    "no answer": (*CAPITAL, None, False),
}


def graded(question, gold, answer, *more, metric=None):
    example = dspy.Example(question=question, answer=gold)
    return (metric or SimilarityMetric())(example, dspy.Prediction(answer=answer), *more)


@pytest.mark.parametrize(("question", "gold", "answer", "right"), CASES.values(), ids=CASES)
def test_with_a_trace_an_answer_passes_or_fails(question, gold, answer, right):
    assert graded(question, gold, answer, []) is right


class Parrot(dspy.Module):
    def forward(self, said):
        return dspy.Prediction(answer=said)


def test_dspy_evaluate_gets_numbers():
    answers = ("Maria lent Tom the money.", "Rates fell.", "")
    devset = [dspy.Example(said=said, answer=LOAN[1]).with_inputs("said") for said in answers]
    grades = [
        grade for *_, grade in dspy.Evaluate(devset=devset, metric=SimilarityMetric())(Parrot()).results
    ]
    assert grades == pytest.approx([1, 0, 0], abs=0.1)
    assert {type(grade) for grade in grades} == {float}


def test_gepa_is_told_why():
    told = graded(*REFUNDS, "3 weeks", [], "predict", [])
    assert told.score == 0
    assert told.feedback == f"Expected {REFUNDS[1]!r}. The answer '3 weeks' gives 3 weeks, not 14 days."


def test_an_optimizer_keeps_only_right_demos(server, lm):
    server.reply = lambda body: "So.\nAnswer: it is the blue whale"
    golds = {"Tallest?": "a giraffe", "Largest?": "the blue whale"}
    trainset = [dspy.Example(question=q, answer=gold).with_inputs("question") for q, gold in golds.items()]
    optimizer = dspy.BootstrapFewShot(metric=SimilarityMetric(), max_labeled_demos=0)
    compiled = optimizer.compile(cotkit.CoT("text"), trainset=trainset)
    assert [demo.question for demo in compiled.demos] == ["Largest?"]


def test_a_scorer_a_field_and_a_threshold_can_be_named():
    example, prediction = dspy.Example(gist="A dog runs."), dspy.Prediction(gist="A dog walks.")
    likeness = EmbeddingSTS()(example.gist, prediction.gist).score / 4
    for threshold, passes in ((likeness - 0.01, True), (likeness + 0.01, False)):
        metric = SimilarityMetric(EmbeddingSTS(), field="gist", threshold=threshold)
        assert (metric(example, prediction), metric(example, prediction, [])) == (likeness, passes)


def test_an_example_with_no_gold_is_refused():
    with pytest.raises(cotkit.InputError, match="no gold in 'answer'"):
        graded("Who?", [], "Maria")
