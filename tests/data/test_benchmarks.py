"""The published benchmarks: every row is kept, and each known defect of form is mended."""

import csv
import json
import re
from collections import Counter
from functools import cache
from string import ascii_uppercase

import pytest

from cotkit.answers import listed_choices, same_answer
from cotkit.data import TASKS, load_task
from cotkit.experiments.sampling import scored_positions
from cotkit.experiments.spec import read_spec
from tests.data.helpers import answers
from tests.shared import shared

# name: (kind, test rows, rows of the split for the pool)
SIZES = {
    "multiarith": ("number", 600, 0),
    "gsm8k": ("number", 1319, 7473),
    "addsub": ("number", 395, 0),
    "aqua": ("choice", 254, 254),
    "singleeq": ("number", 508, 0),
    "svamp": ("number", 1000, 0),
    "coin": ("yes_no", 500, 0),
    "date": ("choice", 369, 0),
    "tracking": ("choice", 750, 0),
    "biosses": ("similarity", 100, 0),
    "stsb": ("similarity", 1379, 1500),
    "sick": ("similarity", 4927, 0),
    "ag_news": ("label", 3800, 3800),
    "trec": ("label", 500, 5452),
    "emotion": ("label", 1421, 374),
    "banking77": ("label", 3080, 10003),
    "boolq": ("yes_no", 1635, 1635),
    "commonsenseqa": ("choice", 610, 611),
    "restaurants8k": ("fields", 2834, 793),
    "nlupp_hotels": ("list", 204, 95),
}


def folder_of(name):
    return shared("data/tasks" if TASKS[name].instruction else "data/benchmarks")


def benchmark(name, split=None):
    return loaded(name, split)


@cache
def loaded(name, split):
    return load_task(name, data_dir=folder_of(name), split=split)


def published(name, split="test"):
    return shared(f"data/benchmarks/{name}/{TASKS[name].splits[split].files[0].filename}").read_text(
        encoding="utf-8"
    )


def questions(name):
    return [example.question for example in benchmark(name).examples]


def gold_text(example):
    return example.choices[ascii_uppercase.index(example.answer)]


@pytest.mark.parametrize("name", SIZES)
def test_catalog_pins_the_published_files(name):
    with (folder_of(name) / "SOURCES.tsv").open(encoding="utf-8", newline="") as file:
        sources = {row["file"]: row for row in csv.DictReader(file, delimiter="\t")}
    info = TASKS[name]
    for each in (each for split in info.splits.values() for each in split.files):
        source = sources[f"{info.folder or name}/{each.filename}"]
        assert (each.url, each.sha256) == (source["url"], source["sha256"])
        assert source["credit"].startswith(info.credit)


@pytest.mark.parametrize("name", SIZES)
def test_every_row_is_kept_labelled_and_unpadded(name):
    task = benchmark(name)
    assert (task.kind, len(task.examples), len(task.train)) == SIZES[name]
    assert TASKS[name].rows == len(task.examples)
    for example in task.examples + task.train:
        assert all(output in example for output in task.outputs)
        assert all(text and text == text.strip() for text in example.inputs().values())


def test_the_second_split_can_be_scored():
    dev = load_task("stsb", data_dir=shared("data/benchmarks"), split="dev")
    assert (dev.examples, dev.train) == (benchmark("stsb").train, [])


@pytest.mark.parametrize("name", ["coin", "date", "tracking"])
def test_the_even_rows_are_the_pool_of_the_odd_ones(name):
    whole, even, odd = benchmark(name).examples, benchmark(name, "even"), benchmark(name, "odd")
    assert (even.examples, even.train) == (whole[::2], [])
    assert (odd.examples, odd.train) == (whole[1::2], whole[::2])


# name: (how many labels, how the first row for development starts, its gold)
FIRST_ROWS = {
    "ag_news": (4, "Fears for T N pension after talks - Unions", "business"),
    "trec": (6, "How did serfdom develop in and then leave Russia?", "description"),
    "emotion": (4, "@user @user Oh, hidden revenge", "anger"),
    "banking77": (77, "I am still waiting on my card?", "card arrival"),
}


@pytest.mark.parametrize("name", FIRST_ROWS)
def test_labels_are_words_and_the_same_in_both_splits(name):
    count, opening, gold = FIRST_ROWS[name]
    task = benchmark(name)
    labels = set(task.outputs["answer"].values)
    assert labels == {example.answer for example in task.train} and len(labels) == count
    assert all(re.fullmatch("[a-z ]+", label) for label in labels)
    assert task.train[0].text.startswith(opening) and task.train[0].answer == gold
    assert task.signature.instructions == TASKS[name].instruction


def test_a_field_that_a_booking_does_not_state_is_an_absent_gold():
    task = benchmark("restaurants8k", "train")
    assert task.signature.signature == "message -> date, time, people, first_name, last_name"
    assert {field.annotation for field in task.signature.output_fields.values()} == {str | None}
    assert list(task.examples[0].labels().values()) == ["August 23rd", None, "9 people", None, None]
    stated = [(gold, each.message) for each in task.examples for gold in each.labels().values() if gold]
    assert len(stated) == 639 and all(gold in message for gold, message in stated)


def test_a_hotel_message_has_a_list_of_described_intents():
    task = benchmark("nlupp_hotels", "dev")
    assert answers(task)[:2] == [[], ["why", "spa", "wrong_notworking_notshowing"]]
    intents = task.outputs["answer"].item.values
    assert len(intents) == len(task.signature.fields["answer"].json_schema_extra["desc"].splitlines()) == 40
    assert {intent for gold in answers(benchmark("nlupp_hotels")) for intent in gold} <= set(intents)


def test_ag_news_loses_its_escapes():
    assert "second team of rocketeers competing for the $10 million" in benchmark("ag_news").examples[0].text


def test_other_inputs_keep_a_tasks_labels_and_instruction():
    emotion = benchmark("emotion", "val")
    task = load_task(emotion, input=["text"])
    assert (task.outputs, task.signature.instructions) == (emotion.outputs, emotion.signature.instructions)


def test_repeated_questions_stay():
    assert len(set(questions("multiarith"))) == 600 - 20


def bare(question):
    return re.sub(r"[\W_]", "", question.lower())


def test_questions_shared_by_singleeq_and_addsub_stay():
    addsub = set(map(bare, questions("addsub")))
    assert sum(bare(question) in addsub for question in questions("singleeq")) == 127
    assert len(benchmark("singleeq", "unshared").examples) == 508 - 127


def test_the_headline_counts_no_question_twice():
    spec, drawn = read_spec("headline"), set()
    for entry in spec.tasks:
        task = benchmark(entry.name, entry.split)
        drawn |= {bare(task.examples[at].question) for at in scored_positions(task, spec.limit, *spec.seeds)}
    assert len(drawn) == 500


@pytest.mark.parametrize(
    ("name", "fractional"),
    [("multiarith", 0), ("svamp", 0), ("gsm8k", 0), ("addsub", 126), ("singleeq", 134)],
)
def test_whole_golds_are_ints(name, fractional):
    golds = answers(benchmark(name))
    assert Counter(map(type, golds)) == Counter({float: fractional, int: len(golds) - fractional})


@pytest.mark.parametrize("name", ["addsub", "singleeq"])
def test_long_golds_equal_their_rounding(name):
    long = [gold for gold in answers(benchmark(name)) if len(str(gold)) > 10]
    assert len(long) == 29
    assert all(same_answer(round(gold, 4), gold, "number") for gold in long)


def test_no_space_is_left_before_punctuation():
    spaced = re.compile(r" [.,?!](?: |$)")
    assert any(spaced.search(row["sQuestion"]) for row in json.loads(published("addsub")))
    assert not any(map(spaced.search, questions("addsub")))


def test_svamp_bodies_are_closed_or_run_on():
    joints = Counter()
    for row, question in zip(json.loads(published("svamp")), questions("svamp"), strict=True):
        body, asked = row["Body"].strip(), row["Question"].strip()
        assert question.startswith(body) and question.endswith(asked[1:])
        joint, _, rest = question.removeprefix(body).partition(" ")
        assert rest[0] == (asked[0].lower() if joint == "," else asked[0])
        joints[joint] += 1
    assert joints[","] > joints["."] > 0
    assert joints[","] + joints["."] == 358


@pytest.mark.parametrize(("split", "commas", "negative"), [("test", 14, 2), ("train", 79, 3)])
def test_gsm8k_golds_follow_the_marker(split, commas, negative):
    task = benchmark("gsm8k")
    golds = [example.answer for example in (task.examples if split == "test" else task.train)]
    written = re.findall(r'#### (.*)"}$', published("gsm8k", split), re.M)
    grouped = [(gold, text) for gold, text in zip(golds, written, strict=True) if str(gold) != text]
    assert len(grouped) == commas
    assert all(str(gold) == text.replace(",", "") for gold, text in grouped)
    assert sum(gold < 0 for gold in golds) == negative


def test_gsm8k_worked_answers_are_left_out():
    assert {tuple(example.keys()) for example in benchmark("gsm8k").train} == {("question", "answer")}


def test_aqua_options_lose_their_letters():
    assert '"A)A)' in published("aqua")
    for example in benchmark("aqua").examples:
        assert len(example.choices) == 5
        assert not any(re.match(r"[A-E]\)", option) for option in example.choices)


def test_aqua_repeated_options_keep_their_places():
    repeating = [example for example in benchmark("aqua").examples if len(set(example.choices)) < 5]
    assert len(repeating) == 7
    assert sum(example.choices.count(gold_text(example)) > 1 for example in repeating) == 4


@pytest.mark.parametrize("name", ["aqua", "date", "tracking"])
def test_questions_list_their_options(name):
    for example in benchmark(name).examples:
        assert list(listed_choices(example.question)) == example.choices


@pytest.mark.parametrize("name", ["date", "tracking"])
def test_bigbench_golds_are_the_published_ones(name):
    for row, example in zip(json.loads(published(name))["examples"], benchmark(name).examples, strict=True):
        assert sorted(example.choices) == sorted(row["target_scores"])
        assert row["target_scores"][gold_text(example)] == 1


def test_date_options_are_shuffled_the_same_everywhere():
    task = benchmark("date")
    assert Counter(len(example.choices) for example in task.examples) == {5: 58, 6: 311}
    assert max(Counter(answers(task)).values()) < 369 / 4
    assert "".join(answers(task)[:12]) == "EFCDADDFFAAD"


def test_tracking_asks_a_question():
    assert all("\nWhich choice is true? Answer Choices: (A) " in each for each in questions("tracking"))
    assert Counter(answers(benchmark("tracking"))) == {"A": 250, "B": 250, "C": 250}


def test_coin_is_balanced():
    assert Counter(answers(benchmark("coin"))) == {"yes": 253, "no": 247}


def test_biosses_gold_is_the_mean_of_five_annotators():
    examples = benchmark("biosses").examples
    assert all(example.score == pytest.approx(sum(example.annotators) / 5) for example in examples)
    assert sum(not (example.sentence1 + example.sentence2).isascii() for example in examples) == 16


def test_stsb_keeps_commas_inside_sentences():
    assert any("," in example.sentence1 for example in benchmark("stsb").examples)


@pytest.mark.parametrize(("name", "scale"), [("biosses", (0, 4)), ("stsb", (0, 5)), ("sick", (1, 5))])
def test_scores_span_the_stated_scale(name, scale):
    scores = [example.score for example in benchmark(name).examples]
    assert (min(scores), max(scores)) == benchmark(name).scale == scale
