import pytest
from sentence_transformers import CrossEncoder
from torch.nn import Sigmoid

from cotkit.models.encoders import DEFAULT_CROSS_ENCODER, DEFAULT_ENTAILER, entailments, similarities

PAIRS = [("A man is cooking.", "Someone makes a meal."), ("It rains.", "The old road was dry all week.")]


def test_packed_layers_give_the_likeness_of_the_library():
    expected = CrossEncoder(DEFAULT_CROSS_ENCODER).predict(PAIRS, activation_fn=Sigmoid())
    assert similarities(PAIRS) == pytest.approx(expected, abs=1e-4)


def test_packed_layers_give_the_inference_of_the_library():
    plain = CrossEncoder(DEFAULT_ENTAILER)
    expected = plain.predict(PAIRS, apply_softmax=True)[:, plain.config.label2id["contradiction"]]
    assert [each.contradicts for each in entailments(PAIRS)] == pytest.approx(expected, abs=1e-4)
