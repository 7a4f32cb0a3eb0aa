"""What a model's folder decides: its identity, its template's quirks, and the options that apply."""

import json
import logging
import os
import shutil
from pathlib import Path

import pytest
import torch
from dspy.lm15 import Message, Request
from huggingface_hub import constants
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

import cotkit
from cotkit.errors import ChangedModelError
from cotkit.models import differences
from cotkit.models.embedded.prompts import encode
from tests.models.embedded.conftest import SHAPE
from tests.models.embedded.helpers import ask

TURNS = "{% for turn in messages %}{{ turn.role }}: {{ turn.content }}\n{% endfor %}assistant:"


@pytest.fixture
def folder(tiny):
    return Path(shutil.copytree(tiny(), "model"))


@pytest.fixture
def connect(folder):
    models = []

    def connected(**options):
        models.append(cotkit.connect(folder, **{"dtype": "float32", "max_tokens": 4} | options))
        return models[-1]

    yield connected
    for lm in models:
        lm.backend.close()


def edit_weights(folder, edit):
    weights = load_file(folder / "model.safetensors")
    edit(weights)
    save_file(weights, folder / "edited", metadata={"format": "pt"})
    (folder / "edited").replace(folder / "model.safetensors")


def train(folder):
    edit_weights(folder, lambda weights: weights["model.norm.weight"][-1:].add_(1))


CHANGES = {
    "the files are touched": (lambda folder: os.utime(folder / "model.safetensors", (1, 1)), []),
    "one weight": (train, ["the weights"]),
    "the template": (
        lambda folder: (folder / "chat_template.jinja").write_text(TURNS),
        ["the chat template"],
    ),
}


@pytest.mark.parametrize(("change", "expected"), CHANGES.values(), ids=CHANGES)
def test_what_changes_a_folders_identity(folder, connect, change, expected):
    before = connect().identity()
    change(folder)
    assert [found.partition(" changed")[0] for found in differences(before, connect().identity())] == expected


def test_a_new_template_gets_no_cached_reply(folder, connect):
    before = connect()("Hi")
    (folder / "chat_template.jinja").write_text(TURNS)
    assert connect()("Hi") == connect(cache=False)("Hi") != before


def test_weights_that_change_before_they_are_loaded_are_noticed(folder, connect):
    lm = connect()
    lm.identity()
    train(folder)
    with pytest.raises(ChangedModelError):
        lm("Hi")


def test_scales_that_would_be_skipped_are_refused(folder, connect):
    scale = {"model.layers.0.mlp.up_proj.weight_scale": torch.ones(1)}
    edit_weights(folder, lambda weights: weights.update(scale))
    with pytest.raises(cotkit.InputError, match=r"skip .*weight_scale"):
        connect()("Hi")


NO_SYSTEM = {
    "refused": "{% if messages[0].role == 'system' %}"
    + "{{ raise_exception('System role not supported') }}{% endif %}"
    + TURNS,
    "left out": TURNS.replace("in messages", "in messages if turn.role != 'system'"),
}


@pytest.mark.parametrize("template", NO_SYSTEM.values(), ids=NO_SYSTEM)
def test_a_template_with_no_system_role(folder, connect, tokenizer, template):
    (folder / "chat_template.jinja").write_text(template)
    lm = connect()
    counted = lm.count_tokens(Request(lm.model, (Message.user("Hi"),), "Be brief."))
    assert counted == len(tokenizer.encode("user: Be brief.\n\nHi\nassistant:"))


def test_a_reply_cut_off_in_the_templates_thought_is_thought(folder, connect):
    (folder / "chat_template.jinja").write_text(f"{TURNS} <think>\n")
    [reply] = connect()("Hi")
    assert (reply["text"], bool(reply["reasoning_content"])) == (None, True)


def test_a_tokenizer_that_asks_to_tidy_spaces_decodes_as_written_and_in_silence(folder, start, monkeypatch):
    settings = folder / "tokenizer_config.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"clean_up_tokenization_spaces": True}))
    (folder / "chat_template.jinja").write_text(f"{TURNS} Well , then .")
    monkeypatch.setattr(logging.Logger, "warning_once", lambda _, message: pytest.fail(message))
    engine = start(str(folder))
    assert engine.prompt_ending(ask("Hi")).endswith("Well , then .")
    assert engine.complete(ask("Hi", logprobs=1)).text


@pytest.mark.parametrize(
    "options", [{"repetition_penality": 2}, {"logit_bias": {"5": 1}}, {"structured_outputs": {"tag": "a"}}]
)
def test_an_option_that_cannot_be_applied_is_refused(connect, options):
    with pytest.raises(cotkit.InputError, match=next(iter(options))):
        connect(**options)


def test_a_repetition_penalty_is_applied_as_in_transformers(folder, connect, tokenizer):
    prompt = torch.tensor([encode(tokenizer, ask("Hi"))])
    network = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokens = network.generate(prompt, do_sample=False, max_new_tokens=4, repetition_penalty=0.2)
    expected = tokenizer.decode(tokens[0, prompt.shape[1] :], skip_special_tokens=True)
    assert connect(repetition_penalty=0.2)("Hi") == [expected] != connect()("Hi")


def test_a_min_p_of_one_leaves_the_likeliest_token(connect):
    assert connect(temperature=1.5, min_p=1)("Hi") == connect()("Hi")


def test_a_hub_model_is_known_by_its_revision(folder, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(Path.cwd()))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    Path("models--org--tiny/refs").mkdir(parents=True)
    identities = []
    for revision in ("a" * 40, "b" * 40):
        shutil.copytree(folder, f"models--org--tiny/snapshots/{revision}")
        Path("models--org--tiny/refs/main").write_text(revision)
        identities.append(cotkit.connect("org/tiny").identity())
    assert differences(*identities) == [f"the revision changed from {'a' * 40} to {'b' * 40}"]


@pytest.mark.parametrize("architecture", ["mistral3", "llava"])
def test_a_model_that_also_sees_images_answers_text(start, tokenizer, architecture):
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = AutoConfig.for_model(
        architecture,
        text_config=SHAPE | {"model_type": "mistral"},
        vision_config=vision | {"model_type": "pixtral"},
        image_token_index=3,
    )
    network = AutoModelForImageTextToText.from_config(config).eval()
    network.save_pretrained("model")
    tokenizer.save_pretrained("model")
    Path("model/chat_template.jinja").unlink()
    Path("model/chat_template.json").write_text(json.dumps({"chat_template": TURNS}))
    prompt = torch.tensor([tokenizer.encode("user: Hi\nassistant:")])
    tokens = network.generate(prompt, do_sample=False, max_new_tokens=4)[0, prompt.shape[1] :]
    assert start("model").complete(ask("Hi", max_tokens=4)).text == tokenizer.decode(tokens)
