import dspy
import pytest

import cotkit

OPTIONS = "Which? Answer Choices: (A) 12 (B) 15 (C) 12"
MATCHES = {
    "another spelling of a number": ({"answer": "1,000"}, 1000.0, True),
    "an answer in words": ({"answer": 18}, "She makes $18.", True),
    "a wrong number": ({"answer": 18}, 19, False),
    "no answer": ({"answer": 0}, None, False),
    "a boolean": ({"answer": "yes"}, True, True),
    "text": ({"answer": "Paris"}, "paris.", True),
    "the twin of the right option": ({"question": OPTIONS, "answer": "A"}, "C", True),
    "another option": ({"question": OPTIONS, "answer": "A"}, "B", False),
    "a name is not its number": ({"answer": 11}, "Apollo 11", False),
    "a date is no sum": ({"answer": "03/14/2019"}, "03/14/2019", True),
    "a time": ({"answer": "4:20"}, "4:20", True),
    "another time": ({"answer": "4:20"}, "4:25", False),
    "one of several golds": ({"answer": ["Lima", "City of Kings"]}, "the city of kings", True),
    "none of them": ({"answer": ["Lima", "City of Kings"]}, "Cusco", False),
    "labels in another order": ({"answer": ["late", "rude"]}, ["rude", "late"], True),
    "a label too few": ({"answer": ["late", "rude"]}, ["late"], False),
    "numbers in another order": ({"answer": [1, 2]}, [2, 1], False),
}


@pytest.mark.parametrize(("example", "answer", "right"), MATCHES.values(), ids=MATCHES)
def test_answer_match(example, answer, right):
    assert cotkit.answer_match(dspy.Example(**example), dspy.Prediction(answer=answer)) is right


def test_every_field_with_a_gold_must_be_right():
    example = dspy.Example(order="...", amount="12.50", approved=True, rationale="Mine.")
    predictions = [
        dspy.Prediction(amount=12.5, approved=said, rationale="Its.", note="") for said in (True, None)
    ]
    assert [cotkit.answer_match(example, each) for each in predictions] == [True, False]
    with pytest.raises(cotkit.InputError, match="no gold for 'total'"):
        cotkit.answer_match(example, dspy.Prediction(total=12.5))


def test_the_order_of_a_declared_list_of_words_counts(server, lm):
    server.reply = lambda body: 'So. The answer is ["b", "a"].'
    prediction = cotkit.CoT("words -> answer: list[str]")(words="a b")
    golds = (["b", "a"], ["a", "b"])
    assert [cotkit.answer_match(dspy.Example(answer=gold), prediction) for gold in golds] == [True, False]


@pytest.mark.parametrize("name", ["reply", "confidence", "explanation"])
def test_an_output_with_the_name_of_a_remark_is_graded(name):
    predictions = [dspy.Prediction({name: said}) for said in ("Sorry.", "No.")]
    assert [cotkit.answer_match(dspy.Example({name: "sorry"}), each) for each in predictions] == [True, False]


def test_a_null_gold_of_any_module_means_absent():
    example = dspy.Example(name=None, guests=7)
    predictions = [dspy.Prediction(name=name, guests=7) for name in (None, "John")]
    assert [cotkit.answer_match(example, each) for each in predictions] == [True, False]
