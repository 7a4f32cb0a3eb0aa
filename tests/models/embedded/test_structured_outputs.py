"""Replies that are held to `structured_outputs`."""

import json
import re
import shutil
import string
from typing import Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field
from transformers import ByT5Tokenizer, LlamaTokenizer

import cotkit
from tests.models.embedded.helpers import ask, together


class Order(BaseModel):
    model_config = ConfigDict(extra="forbid")
    size: Literal["small", "très grand"]
    counts: list[Literal[1, 2]] = Field(max_length=3)
    paid: bool | None


CHOICES = [" card", " card_arrival", "R&D (east)", " né"]
FORMS = {
    "choice": ({"choice": CHOICES}, CHOICES.__contains__),
    "regex": ({"regex": r" [£$][0-9]{2}/a\n?"}, re.compile(r" [£$][0-9]{2}/a\n?").fullmatch),
    "no space": ({"regex": "the [ab]"}, re.compile("the [ab]").fullmatch),
    "json": ({"json": Order.model_json_schema()}, Order.model_validate_json),
    "json as text": ({"json": '{"enum": [1, "a"]}'}, lambda text: json.loads(text) in (1, "a")),
    "grammar": ({"grammar": 'root ::= " " [ab] "c"?'}, re.compile(" [ab]c?").fullmatch),
}


def held(form, *turns, **config):
    continued = {"continue_final_message": True} if len(turns) == 2 else {}
    return ask(*turns, **{"max_tokens": 90} | config, extensions={"structured_outputs": form} | continued)


def sentencepiece():
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", *string.ascii_letters]
    merges = [("▁", "a"), ("▁", "c"), ("▁", "t"), ("h", "e"), ("▁t", "he")]
    vocab = {piece: at for at, piece in enumerate([*pieces, *map("".join, merges)])}
    return LlamaTokenizer(vocab=vocab, merges=merges)


MODELS = {
    "batched": ("llama", None),
    "one at a time": ("gpt2", None),
    "SentencePiece, with fewer tokens than the model": ("llama", sentencepiece),
}


@pytest.fixture(params=MODELS.values(), ids=MODELS)
def engine(request, tiny, start):
    architecture, make_tokenizer = request.param
    if not make_tokenizer:
        return start(tiny(architecture))
    shutil.copytree(
        tiny(architecture, vocab_size=512), "model", ignore=shutil.ignore_patterns("tok*", "chat*")
    )
    make_tokenizer().save_pretrained("model")
    return start("model")


def test_a_reply_is_held_to_its_form(engine):
    for name, (form, fits) in FORMS.items():
        requests = [held(form, f"Row {n}", "It is:", temperature=n % 2 * 2, seed=n) for n in range(8)]
        replies = together(engine, requests)
        assert all(reply.finish_reason == "stop" and fits(reply.text) for reply in replies), name
        assert len({reply.text for reply in replies}) > 1, name


def test_a_tokenizer_that_llguidance_cannot_read(tiny, start):
    shutil.copytree(tiny(vocab_size=512), "model", ignore=shutil.ignore_patterns("tok*", "chat*"))
    ByT5Tokenizer().save_pretrained("model")
    engine = start("model")
    assert engine.complete(held({"choice": [" Yes", " No"]}, "Hi")).text in (" Yes", " No")
    assert re.fullmatch(" a[0-9]", engine.complete(held({"regex": " a[0-9]"}, "Hi")).text)


def test_guessed_tokens_do_not_get_past_the_form(small):
    words = "one two three four five six seven"
    pattern = "one two three four (nine|ten) six seven"
    assert re.fullmatch(pattern, small.complete(held({"regex": pattern}, f"Repeat: {words}. {words}.")).text)


def test_a_stop_ends_a_held_reply_that_is_streamed(small):
    chunks = []
    small.stream(held({"regex": " né 12\nmore"}, "Hi", stop=("\n",)), chunks.append)
    assert "".join(chunks) == " né 12"


def test_logprobs_are_the_models_own(small):
    free = small.complete(ask("Hi", max_tokens=1, logprobs=3)).logprobs[0]
    forced = small.complete(held({"choice": [" zebra"]}, "Hi", logprobs=3)).logprobs[0]
    assert [top.token for top in forced.top] == [top.token for top in free.top]
    assert forced.logprob < -5


def test_json_follows_a_cue_with_one_space_and_no_more(small):
    form = {"json": {"type": "array", "items": {"type": "integer"}, "minItems": 3, "maxItems": 3}}
    reply = small.complete(held(form, "Count to three, on separate lines.", "The list is:"))
    assert re.fullmatch(r" \[\d+, ?\d+, ?\d+\]", reply.text)


UNENFORCED = {
    "an unknown keyword": {"not": {"const": "a"}},
    "an unknown format": {"format": "path"},
    "a look-ahead": {"pattern": "^(?!a)"},
    "a huge bound": {"type": "number", "maximum": 1e300},
    "overlapping alternatives": {"oneOf": [{"type": "string"}, {"maxLength": 2}]},
}


@pytest.mark.parametrize("keywords", UNENFORCED.values(), ids=UNENFORCED)
def test_a_schema_that_cannot_be_enforced_in_full_is_answered(small, keywords):
    properties = {"pattern": {"type": "string"} | keywords}
    form = {"json": {"type": "object", "properties": properties, "required": ["pattern"]}}
    assert small.complete(held(form, "Hi", max_tokens=6)).text.lstrip().startswith('{"pattern":')


BAD = {
    "unclosed group": {"regex": "(a"},
    "look-around": {"regex": "(?=a)"},
    "no string": {"regex": 5},
    "no list of strings": {"choice": "ab"},
    "Invalid type": {"json": {"type": "strin"}},
    "no JSON object": {"json": [1]},
    "Expecting": {"json": "{"},
    "Expected": {"grammar": "root ::= ("},
}


@pytest.mark.parametrize(("cause", "form"), BAD.items(), ids=BAD)
def test_a_bad_form_fails_its_request_alone(small, cause, form):
    bad, good = together(small, [held(form, "Hi"), ask("Hi", max_tokens=2)])
    assert (type(bad), good.usage.output_tokens) == (cotkit.RequestError, 2)
    assert re.fullmatch(f"Cannot hold .*{cause}[^|]*", str(bad))


def test_a_form_that_fails_on_the_way_fails_its_request_alone(tiny, start):
    engine = start(tiny(vocab_size=49000))
    bad, good = together(engine, [held({"grammar": 'start: "a" <[49100]>'}, "a"), ask("a", max_tokens=2)])
    assert ("no token that fits" in str(bad), good.usage.output_tokens) == (True, 2)
