from collections import Counter
from typing import Literal

import dspy
import pytest

import cotkit
from cotkit.errors import InputError
from cotkit.selectors.classify_plus import ClassifyPlus
from tests.programs.label_model import LabelModel

SUBJECTS = {
    "food": ["soup", "bread", "cheese", "pasta", "salad", "cake"],
    "sport": ["tennis", "football", "rowing", "golf", "hockey", "cricket"],
    "weather": ["rain", "snow", "fog", "thunder", "sunshine", "frost"],
}
FORMS = ["{}", "So much {} today.", "I like {}.", "What about {}?", "No more {}!", "They talk of {}."]
TRUTH = {form.format(word): label for label, words in SUBJECTS.items() for word in words for form in FORMS}
ROWS = list(TRUTH)[::3]
TOPIC = "text -> topic: Literal['food', 'sport', 'weather']"


def last_text(body):
    asked = [message["content"] for message in body["messages"] if message["role"] == "user"][-1]
    return asked.partition("Text: ")[2].partition("\n")[0]


def leaning(body):
    """Favour food so much that it is the answer for every row."""
    truth = TRUTH[last_text(body)]
    return {f" {label}": (20 if label == "food" else 1) * (8 if label == truth else 1) for label in SUBJECTS}


@pytest.fixture
def server(serve):
    return serve(LabelModel(leaning))


def shown(program, output="topic"):
    return {demo.text: demo[output] for demo in program.demos}


POOLS = {
    "even": (ROWS, set(SUBJECTS)),
    "one label is common": ([*list(TRUTH)[36:72], "soup", "I like bread.", "rain", "snow"], set(SUBJECTS)),
    "a label is absent": ([text for text in ROWS if TRUTH[text] != "weather"], {"food", "sport"}),
    "one row": (["soup"], {"food"}),
}


@pytest.mark.parametrize(("rows", "labels"), POOLS.values(), ids=POOLS)
def test_demos_are_right_though_the_model_leans(lm, rows, labels):
    student = cotkit.Classify(TOPIC)
    demos = shown(ClassifyPlus().compile(student, trainset=rows))
    assert demos == {text: TRUTH[text] for text in demos}
    assert set(demos.values()) == labels
    assert not student.demos


def test_a_common_label_gets_most_of_the_demos(lm):
    compiled = ClassifyPlus(10).compile(cotkit.Classify(TOPIC), trainset=POOLS["one label is common"][0])
    assert Counter(shown(compiled).values()) == {"sport": 8, "food": 1, "weather": 1}


def last_demo(body):
    said = [message["content"] for message in body["messages"] if message["role"] == "assistant"]
    return said[-2].split()[-1] if len(said) > 1 else None


@pytest.mark.parametrize("seed", range(4))
def test_the_order_that_misleads_least_is_kept(serve, seed):
    harms = {"food": 1, "sport": 4, "weather": 30}

    def swayed(body):
        truth, last = TRUTH[last_text(body)], last_demo(body)
        return {
            f" {each}": (8 if each == truth else 1) * (harms[last] if each == last else 1)
            for each in SUBJECTS
        }

    server = serve(LabelModel(swayed))
    with dspy.context(lm=cotkit.connect(url=server.url)):
        compiled = ClassifyPlus(6, seed=seed).compile(cotkit.Classify(TOPIC), trainset=ROWS)
    tried = {last_demo(body) for body in server.requests} - {None}
    assert len(tried) > 1
    assert compiled.demos[-1].topic == min(tried, key=harms.get)


TRIALS = {
    "even": (list(TRUTH), 2 * 16),
    "one label dominates": (list(TRUTH)[30:78], 4 * (48 - 6)),
}


@pytest.mark.parametrize(("rows", "asked"), TRIALS.values(), ids=TRIALS)
def test_the_trial_of_orders_is_long_only_for_a_skewed_pool(lm, server, rows, asked):
    ClassifyPlus(6).compile(cotkit.Classify(TOPIC), trainset=rows)
    assert sum(last_demo(body) is not None for body in server.requests) == asked


def test_golds_and_the_pools_order_change_nothing(lm):
    misleading = [{"text": text, "topic": "sport", "rationale": "It is."} for text in reversed(ROWS)]
    first, second = (
        ClassifyPlus(6).compile(cotkit.Classify(TOPIC), trainset=rows) for rows in (ROWS, misleading)
    )
    assert first.prompt("fog") == second.prompt("fog")
    assert Counter(shown(first).values()) == dict.fromkeys(SUBJECTS, 2)


def test_a_stored_pool_and_a_saved_program_give_the_same(lm, server):
    student, selector = cotkit.Classify(TOPIC), ClassifyPlus()
    compiled = selector.compile(student, trainset=ROWS)
    selector.draw(student, ROWS).save("pool.json")
    server.requests.clear()
    selector.compile(student, trainset=cotkit.Pool.load("pool.json")).save("program.json")
    assert not server.requests
    loaded = cotkit.load("program.json")
    assert loaded.prompt("fog") == compiled.prompt("fog")
    assert [each["pattern"] for each in cotkit.explain(loaded)] == list(shown(compiled).values())


def test_a_server_with_no_log_probabilities_gives_demos_too(serve):
    with dspy.context(lm=cotkit.connect(url=serve(lambda body: TRUTH[last_text(body)]).url)):
        demos = shown(ClassifyPlus(3).compile(cotkit.Classify(TOPIC), trainset=ROWS))
    assert sorted(demos.values()) == [TRUTH[text] for text in sorted(demos, key=demos.get)] == list(SUBJECTS)


def test_a_teachers_label_is_never_changed(lm):
    demos = shown(ClassifyPlus(4).compile(cotkit.Classify(TOPIC), trainset=ROWS, teacher=lm))
    assert set(demos.values()) == {"food"} == {TRUTH[text] for text in demos}


def test_each_classifier_of_a_program_gets_its_own_demos(serve):
    class Sorter(dspy.Module):
        def __init__(self):
            self.topic = cotkit.Classify(TOPIC)
            self.outdoors = cotkit.Classify("text -> outdoors: bool")

        def forward(self, text):
            return dspy.Prediction(topic=self.topic(text).topic, outdoors=self.outdoors(text).outdoors)

    def replies(body):
        if "Yes or No" not in str(body):
            return leaning(body)
        return {" Yes": 3, " No": 2} if TRUTH[last_text(body)] == "food" else {" Yes": 20, " No": 1}

    with dspy.context(lm=cotkit.connect(url=serve(LabelModel(replies)).url)):
        compiled = ClassifyPlus(4).compile(Sorter(), trainset=ROWS)
    demos = shown(compiled.outdoors, "outdoors")
    assert demos == {text: TRUTH[text] != "food" for text in demos}
    assert (set(demos.values()), len(compiled.topic.demos)) == ({True, False}, 4)


def test_a_rows_own_options_give_demos_of_each_letter(serve):
    def replies(body):
        options = body["messages"][-2]["content"].split("\n")[1:]
        return {f" {option[0]}": 9 if option.endswith("right") else 1 for option in options}

    rows = [
        {"question": f"Which, {n}?", "choices": ["right" if at == n % size else "no" for at in range(size)]}
        for n, size in enumerate([2, 3] * 6)
    ]
    with dspy.context(lm=cotkit.connect(url=serve(LabelModel(replies)).url)):
        demos = ClassifyPlus().compile(cotkit.Classify(), trainset=rows).demos
    assert {(demo.answer, demo.choices.index("right")) for demo in demos} == {("A", 0), ("B", 1), ("C", 2)}


@pytest.mark.parametrize("count", [77, 201])
def test_demos_fit_beside_many_labels(serve, count):
    names = tuple(f"part {number:03}" for number in range(count))
    rows = [f"Please do send me {name}" for name in names[:40]]
    server = serve(LabelModel(lambda body: {f" {last_text(body)[-8:]}": 1}), context=700)
    signature = dspy.make_signature({"text": dspy.InputField(), "part": (Literal[names], dspy.OutputField())})
    with dspy.context(lm=cotkit.connect(url=server.url, max_tokens=20)):
        compiled = ClassifyPlus().compile(cotkit.Classify(signature), trainset=rows)
        assert compiled("Send part 070").part == "part 070"
    assert 8 <= len(compiled.demos) < 40
    assert server.counted(server.requests[-1]) <= 350


@pytest.mark.parametrize(("reads_the_text", "expected"), [(True, "snow"), (False, "golf")])
def test_the_embedder_has_a_say_among_many_labels_if_the_model_agrees_with_it(
    serve, reads_the_text, expected
):
    words = [word for each in SUBJECTS.values() for word in each]
    names = (*words, "law", "art", "tax")

    def replies(body):
        named = [word for word in words if word in last_text(body) and reads_the_text]
        return {f" {named[0]}": 1} if named else {" golf": 0.6, " snow": 0.4}

    signature = dspy.make_signature({"text": dspy.InputField(), "word": (Literal[names], dspy.OutputField())})
    with dspy.context(lm=cotkit.connect(url=serve(LabelModel(replies)).url)):
        ClassifyPlus().compile(cotkit.Classify(signature), trainset=words).save("program.json")
        assert cotkit.load("program.json")("A blizzard.").word == expected


MISUSES = {
    "no classifier": (ClassifyPlus(), cotkit.CoT(), ROWS, "Use cotkit.Classify"),
    "another teleprompter": (cotkit.PACoTPlus(), cotkit.Classify(TOPIC), ROWS, "cotkit.ClassifyPlus"),
    "no row gets a label": (
        ClassifyPlus(),
        cotkit.Classify("text -> spam: bool"),
        ROWS[:3],
        "3 with no answer",
    ),
}


@pytest.mark.parametrize(("selector", "student", "rows", "message"), MISUSES.values(), ids=MISUSES)
def test_a_misuse_names_its_remedy(lm, selector, student, rows, message):
    with pytest.raises(InputError, match=message):
        selector.compile(student, trainset=rows)


def test_of_many_labels_each_has_its_nearest_rows_asked(serve):
    words = [word for each in SUBJECTS.values() for word in each] + ["piano", "tractor", "tulip"]
    rows = [f"Invoice {n} is overdue." for n in range(100)] + [f"I like {word}." for word in words]
    server = serve(
        LabelModel(lambda body: {f" {word}": 1 + 99 * (word in last_text(body)) for word in words})
    )
    with dspy.context(lm=cotkit.connect(url=server.url)):
        compiled = ClassifyPlus().compile(cotkit.Classify(f"text -> topic: Literal{words}"), trainset=rows)
    asked = {last_text(body) for body in server.requests} & set(rows)
    assert len(asked) == 100
    assert asked >= set(rows[100:])
    assert set(shown(compiled).values()) == set(words)
