"""A cascade trusts the embeddings or the model as each deserves, and is an ordinary DSPy module."""

import asyncio
import json
from functools import cache
from pathlib import Path
from statistics import mean

import dspy
import numpy as np
import pytest

import cotkit
from cotkit.errors import InputError
from cotkit.models import embed
from cotkit.programs.cascade import row_text
from tests.programs.label_model import LabelModel
from tests.topics import LABELS, SIGNATURE, TOPICS, model, strong, unrelated, weak

ROWS = [{"text": text} for text in TOPICS]


@pytest.fixture(autouse=True)
def embedded_once(monkeypatch):
    """Each text is embedded once for all the tests, and in one batch."""

    def quickly(texts, embedder=None):
        return np.array([_vectors()[text] if text in TOPICS else embed([text])[0] for text in texts])

    for module in ("programs.cascade", "selectors.cascade", "selectors.classify_plus"):
        monkeypatch.setattr(f"cotkit.{module}.embed", quickly)


@cache
def _vectors():
    return dict(zip(TOPICS, embed(list(TOPICS)), strict=True))


@pytest.fixture
def compiled(server, lm):
    def compile_with(opinion, rows=ROWS, signature=SIGNATURE, **options):
        server.reply = model(opinion)
        return cotkit.ClassifyCascade(**options).compile(cotkit.Classify(signature), trainset=rows)

    with dspy.context(lm=lm):
        yield compile_with


def test_sound_clusters_outvote_a_weak_model(compiled):
    cascade = compiled(weak)
    predictions = {text: cascade(text) for text in TOPICS}
    assert mean(weak(text)[0] == topic for text, topic in TOPICS.items()) < 0.8
    assert mean(predictions[text].topic == topic for text, topic in TOPICS.items()) > 0.97
    assert mean(each.source == "embedding" for each in predictions.values()) > 0.5
    assert "both opinions count" in cascade.blend.note


SKEWED = [text for at, text in enumerate(TOPICS) if TOPICS[text] == "animals" or at % 13 == 0]


@pytest.mark.parametrize("texts", [list(TOPICS), SKEWED], ids=["even", "skewed"])
def test_a_strong_model_is_not_overruled(compiled, texts):
    cascade = compiled(strong, [{"text": text} for text in texts])
    assert mean(cascade(text).topic == strong(text)[0] for text in texts) >= 0.985


def test_useless_embeddings_leave_the_answers_of_classify_plus(compiled):
    cascade = compiled(unrelated)
    for text in list(TOPICS)[:30]:
        ours, theirs = cascade(text), cascade.program(text)
        assert (ours.topic, ours.confidence, ours.source) == (theirs.topic, theirs.confidence, "model")
    assert "the model's answers stand" in cascade.blend.note


@pytest.mark.parametrize("budget", [1, 30, 230])
def test_a_budget_holds_for_the_compile_and_a_pass_over_its_rows(compiled, server, budget):
    cascade = compiled(unrelated, budget=budget)
    assert {cascade(text).topic for text in TOPICS} <= set(LABELS)
    assert 0.8 * budget <= len(server.requests) <= budget


def test_neither_golds_nor_the_order_of_the_rows_reach_it(compiled):
    labelled = [row | {"topic": "food", "label": "food"} for row in reversed(ROWS)]
    first, second = (compiled(weak, rows).dump_state() for rows in (ROWS, labelled))
    del first["blend"]["seconds"], second["blend"]["seconds"]
    assert first == second


class Desk(dspy.Module):
    def __init__(self, router):
        super().__init__()
        self.router = router

    def forward(self, text):
        return self.router(text=text)


def test_it_saves_as_json_alone_and_inside_a_program(compiled, server):
    cascade, texts = compiled(weak), ["A small hamster", *list(TOPICS)[:20]]
    cascade.save("cascade.json")
    Desk(cascade).save("desk.json")
    desk = Desk(cotkit.ClassifyCascade().shell(cotkit.Classify(SIGNATURE)))
    desk.load("desk.json")
    server.reply = model(lambda text: weak(text) if text in TOPICS else ("animals", 0.9))
    expected = [dict(cascade(text).items()) for text in texts]
    assert expected[0]["topic"] == "animals"
    for loaded in (cotkit.load("cascade.json"), desk, cascade.deepcopy()):
        assert [dict(loaded(text=text).items()) for text in texts] == expected
    assert dict(asyncio.run(cascade.acall(text=texts[0])).items()) == expected[0]


DAMAGE = {
    "a weight that is no number": {"trust": "much"},
    "a probe with no weights": {"probe": {"labels": LABELS}},
    "a sample that is a list": {"sampled": [1]},
}


def test_bad_input_gets_a_message(compiled, server):
    cascade = compiled(weak)
    for damage in DAMAGE.values():
        state = cascade.dump_state()
        Path("damaged.json").write_text(json.dumps(state | {"blend": state["blend"] | damage}))
        with pytest.raises(InputError, match="damaged"):
            cotkit.load("damaged.json")
    with pytest.raises(InputError, match="missing value"):
        cascade(text=float("nan"))
    with pytest.raises(InputError, match="budget is 0"):
        cotkit.ClassifyCascade(budget=0)
    for student in (cotkit.CoT(), cotkit.Classify(), Desk(cotkit.Classify(SIGNATURE))):
        with pytest.raises(InputError, match="lists its labels"):
            cotkit.ClassifyCascade().compile(student, trainset=ROWS)

    server.reply = LabelModel({" food": 0.3, " vehicles": 0.7})
    assert cascade(text="A dog again", choices=["food", "vehicles"]).topic == "vehicles"


def test_a_row_has_one_text_however_its_inputs_come():
    assert row_text({"subject": "Hi", "body": 3, "note": None}) == row_text({"body": "3", "subject": "Hi"})
