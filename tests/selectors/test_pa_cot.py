"""Selection from ready rationales, with the real embedder."""

import random
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cotkit
from cotkit.selectors import Baseline, Choice, Selection, Selector, count_steps
from cotkit.selectors.pa_cot import PA_COT_VARIANTS


def ready(number, signs, topic="apples"):
    steps = [f"Then {number} {sign} 2 gives more." for sign in signs]
    return {
        "question": f"How many {topic} in case {number}?",
        "rationale": " ".join([*steps, "The answer is 1."]),
    }


PATTERNS = ["+", "*", "-/", "++*", "//**--"]
POOL = [ready(10 * at + copy, signs) for at, signs in enumerate(PATTERNS) for copy in range(2 + at)]
SELECTORS = {name: partial(cotkit.PACoT, variant=name) for name in PA_COT_VARIANTS}
SELECTORS |= {"auto-cot": cotkit.AutoCoT} | {
    rule: partial(Baseline, rule) for rule in ("simple", "complex", "random")
}


def chosen(selector, pool=POOL):
    return cotkit.explain(selector.compile(cotkit.CoT(), trainset=pool))


@pytest.mark.parametrize("selector", SELECTORS.values(), ids=SELECTORS)
@pytest.mark.parametrize("k", [1, 3, 8, len(POOL)])
def test_k_different_demos_in_any_order_of_the_pool(selector, k):
    demos = chosen(selector(k))
    assert len({demo["question"] for demo in demos}) == k
    assert chosen(selector(k), random.Random(k).sample(POOL, len(POOL))) == demos


def test_each_demo_says_why_it_was_chosen():
    reasons = [(demo["pattern"], demo["cluster"], demo["cluster_size"]) for demo in chosen(cotkit.PACoT(5))]
    assert reasons == [
        ("7 / / * * - -", 0, 6),
        ("4 + + *", 1, 5),
        ("3 - /", 2, 4),
        ("2 *", 3, 3),
        ("2 +", 4, 2),
    ]


def test_fewer_patterns_than_demos_go_round_the_clusters():
    assert [demo["cluster"] for demo in chosen(cotkit.PACoT(8))] == [0, 1, 2, 3, 4, 0, 1, 2]


def test_a_pattern_weighs_as_much_as_its_count():
    pool = [ready(1, "+"), ready(2, "++"), *(ready(10 + n, "//**--") for n in range(20))]
    assert chosen(cotkit.PACoT(1), pool)[0]["pattern"] == "7 / / * * - -"


def test_the_seed_breaks_ties():
    assert len({str(chosen(cotkit.PACoT(5, seed=seed))) for seed in range(3)}) == 3


@pytest.mark.parametrize(
    ("selector", "steps"),
    [
        (Baseline("simple", 3), [2, 2, 2]),
        (Baseline("complex", 3), [7, 7, 7]),
        (cotkit.PACoT(4, variant="heuristic"), [2, 3, 4, 2]),
    ],
    ids=["simple", "complex", "heuristic"],
)
def test_selection_by_step_count(selector, steps):
    assert [count_steps(demo["rationale"]) for demo in chosen(selector)] == steps


def test_auto_cot_keeps_to_its_limits_or_says_that_it_could_not():
    fruit = [ready(n, "+" * steps, "ripe apples and pears") for n, steps in enumerate([9, 4, 8, 7])]
    trains = [ready(n, "+" * steps, "kilometres of railway track") for n, steps in enumerate([9, 6, 8])]
    within, over = chosen(cotkit.AutoCoT(2), fruit + trains)
    assert (within["question"], within["note"]) == (fruit[1]["question"], None)
    assert over["question"] == trains[1]["question"]
    assert "shortest" in over["note"]


def test_a_question_is_never_chosen_twice():
    pool = [ready(1, "+"), ready(1, "**") | {"question": "how many APPLES in case 1? "}, ready(2, "+")]
    assert len({demo["question"].lower().strip() for demo in chosen(cotkit.PACoT(2), pool)}) == 2
    with pytest.raises(cotkit.Error, match="1 repeated"):
        chosen(cotkit.PACoT(3), pool)


def test_a_run_on_is_trimmed_and_a_label_does_not_replace_the_rationales_answer():
    pool = [{"question": "2 + 2?", "rationale": "2 + 2 = 5. The answer is 5.\n\nQ: And 3 + 3?", "answer": 4}]
    [demo] = chosen(cotkit.PACoT(1), pool)
    assert (demo["rationale"], demo["answer"]) == ("2 + 2 = 5. The answer is 5.", 5)


def test_items_with_no_reasoning_are_left_out_and_counted(caplog):
    assert len(chosen(cotkit.PACoT(2), [*POOL, {"question": "Bare?", "answer": 1}])) == 2
    assert "1 with no reasoning" in caplog.text


FLIPS = [
    {
        "question": f"Case {n}?",
        "rationale": "The coin flips. " * (n % 3) + "It rests. " * (n % 2) + "The answer is yes.",
    }
    for n in range(12)
]
VOCABULARIES = {
    "found in the pool": ({}, {"", "flips", "flips flips", "rests", "flips rests", "flips flips rests"}),
    "keywords": ({"keywords": ["rest"]}, {"", "rest"}),
    "a function": ({"keywords": lambda text: ["f"] * text.count("flips")}, {"", "f", "f f"}),
    "a pattern of one's own": (
        {"pattern": lambda text: "long" if len(text) > 40 else "short"},
        {"long", "short"},
    ),
}


@pytest.mark.parametrize(("options", "patterns"), VOCABULARIES.values(), ids=VOCABULARIES)
def test_patterns_beyond_arithmetic(options, patterns):
    demos = chosen(cotkit.PACoT(6, variant="process", **options), FLIPS)
    assert {demo["pattern"].replace("coin ", "") for demo in demos} == patterns


def test_a_subclass_needs_only_select():
    class Longest(Selector):
        def select(self, traces, predictor):
            ordered = sorted(traces, key=lambda trace: -len(trace.rationale))
            return Selection([Choice(trace, note="long") for trace in ordered[: self.k]])

    assert [(count_steps(demo["rationale"]), demo["note"]) for demo in chosen(Longest(2))] == [
        (7, "long")
    ] * 2


WRONG_OPTIONS = {
    "the vote holds no trial": (cotkit.PACoTVote, {"held_out": 4}, "PACoTVote: 'held_out'"),
    "a misspelling": (cotkit.PACoTPlus, {"demo_token": 4}, "Did you mean 'demo_tokens'"),
    "another selector's": (cotkit.AutoCoT, {"variant": "step"}, "'variant'"),
    "of calibration": (cotkit.Calibrate, {"k": 4}, "'k'"),
    "no budget": (cotkit.PACoTVote, {"demo_tokens": 0}, "demo_tokens is 0"),
    "no concurrency": (cotkit.PACoT, {"concurrency": 0}, "concurrency is 0"),
    "a seed in words": (cotkit.PACoT, {"seed": "one"}, "seed is 'one'"),
    "a pattern's name": (cotkit.PACoT, {"pattern": "shapes:size"}, "Give a function"),
    "no such reasoning": (cotkit.PACoT, {"reasoning": "musing"}, "output 'musing'"),
    "no such output": (cotkit.PACoTVote, {"field": "total"}, "'total'.*Choose from: answer"),
    "a budget with no model": (cotkit.PACoTPlus, {"demo_tokens": 50}, "counts tokens"),
    "the vote's, with no model": (cotkit.PACoTVote, {"demo_tokens": 50}, "counts tokens"),
}


@pytest.mark.parametrize(("selector", "options", "message"), WRONG_OPTIONS.values(), ids=WRONG_OPTIONS)
def test_a_wrong_option_is_refused(selector, options, message):
    with pytest.raises(cotkit.InputError, match=message):
        chosen(selector(**options))


pools = st.lists(st.tuples(st.integers(0, 12), st.text("+-*/", max_size=9)), min_size=1, max_size=16).map(
    lambda rows: [ready(number, signs) for number, signs in rows]
)


@settings(max_examples=40)
@given(pools, st.sampled_from(sorted(SELECTORS)), st.integers(0, 99), st.data())
def test_k_distinct_members_of_the_pool_whatever_its_order_and_labels(pool, name, seed, data):
    k = data.draw(st.integers(1, len({row["question"] for row in pool})))
    demos = chosen(SELECTORS[name](k, seed=seed), pool)
    assert len({demo["question"] for demo in demos}) == len(demos) == k
    assert all({"question": demo["question"], "rationale": demo["rationale"]} in pool for demo in demos)

    labelled = [row | {"answer": data.draw(st.integers(0, 2))} for row in data.draw(st.permutations(pool))]
    assert chosen(SELECTORS[name](k, seed=seed), labelled) == demos
