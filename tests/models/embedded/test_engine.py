"""Sharing, queueing and stopping."""

import signal
import subprocess
import sys
import threading

import pytest
import torch

import cotkit
from cotkit.errors import InputError
from cotkit.models.embedded.generation import Generation
from cotkit.models.embedded.prompts import encode
from tests.models.embedded.helpers import DEMOS, QUESTIONS, ask, together


def test_concurrent_requests_compute_their_demos_once(tiny, start):
    engine = start(tiny())
    demos = engine.count_tokens(ask(*DEMOS, "?")) - 10
    responses = together(engine, [ask(*DEMOS, question) for question in QUESTIONS[1:]])
    assert sum(response.usage.cache_read_tokens < demos for response in responses) == 1


def generation_for(request, engine, tokenizer):
    return Generation(request, encode(tokenizer, request), tokenizer, frozenset(), engine.context_length)


def finishing_order(engine, tokenizer, requests):
    runner = engine._load_runner(threading.Event())
    generations = [generation_for(request, engine, tokenizer) for request in requests]
    for generation in generations:
        runner.add(generation)
    order = []
    with torch.inference_mode():
        while runner.busy:
            runner.step()
            order += [
                at
                for at, generation in enumerate(generations)
                if generation.done.is_set() and at not in order
            ]
    return order


def test_a_short_request_does_not_wait_behind_a_queue_of_long_ones(tiny, start, tokenizer):
    room_for_one = start(tiny(), cache_bytes=128 * 512)
    requests = [ask(f"{n} is mine.", max_tokens=tokens) for n, tokens in enumerate([80, 80, 80, 4])]
    assert finishing_order(room_for_one, tokenizer, requests) == [3, 0, 1, 2]


def test_a_long_reply_does_not_hold_up_those_that_come_after_it(tiny, start, tokenizer):
    room_for_two = start(tiny(), cache_bytes=416 * 512)
    requests = [ask(f"{n} is mine.", max_tokens=tokens) for n, tokens in enumerate([250, 40, 40, 40, 40])]
    assert finishing_order(room_for_two, tokenizer, requests)[-1] == 0


def test_the_environment_sets_the_memory_for_attention(tiny, start, monkeypatch):
    monkeypatch.setenv("COTKIT_ATTENTION_GIB", "7")
    assert start(tiny(max_position_embeddings=2**25)).context_length == 7 * 2**30 // 512


@pytest.mark.parametrize("size", ["0", "-1", "8GB", "nan"])
def test_a_size_that_is_no_whole_number_is_refused(tiny, start, monkeypatch, size):
    monkeypatch.setenv("COTKIT_ATTENTION_GIB", size)
    with pytest.raises(InputError, match=r"COTKIT_ATTENTION_GIB is .* whole number"):
        start(tiny())


@torch.inference_mode()
def test_a_follow_up_is_served_before_a_queue_can_push_its_prefix_out(tiny, start, tokenizer):
    engine = start(tiny(), cache_bytes=1024 * 512)
    runner = engine._load_runner(threading.Event())
    pairs = [f"{n} " + "is mine, and " * 20 for n in range(30)]
    first, *others, follow_up = (
        generation_for(ask(text, max_tokens=1), engine, tokenizer) for text in [*pairs, f"{pairs[0]}yours?"]
    )
    for generation in [first, *others]:
        runner.add(generation)
    while not first.done.is_set():
        runner.step()
    runner.add(follow_up)
    while runner.busy:
        runner.step()
    assert follow_up.prompt_length - follow_up.cached < 12


def test_a_bad_request_fails_alone(tiny, start):
    bad, good = together(start(tiny()), [ask("Hi", logprobs=21), ask("Hi")])
    assert (type(bad), good.usage.output_tokens) == (cotkit.RequestError, 12)


def test_a_closed_engine_loads_again(tiny, start):
    engine = start(tiny())
    before = engine.complete(ask("Hi")).text
    engine.close()
    assert engine.complete(ask("Hi")).text == before


@pytest.mark.parametrize(
    ("options", "message"),
    [({"dtype": "float8"}, "Unknown dtype"), ({"device": "abacus"}, "Cannot use the device")],
)
def test_bad_options(tiny, options, message):
    with pytest.raises(cotkit.InputError, match=message):
        cotkit.connect(tiny(), **options)


def test_a_folder_with_no_model(tmp_path):
    with pytest.raises(cotkit.InputError, match=r"config\.json"):
        cotkit.connect(tmp_path)


def test_ctrl_c_ends_a_run_cleanly_in_the_middle_of_replies(tiny):
    command = [sys.executable, "-m", "cotkit", "run", "sample", "--model", tiny(), "--max-tokens", "1500"]
    process = subprocess.Popen(
        [*command, "--concurrency", "2"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    next(line for line in process.stderr if "0 of 100" in line)
    threading.Timer(1, process.send_signal, [signal.SIGINT]).start()
    assert "Traceback" not in process.communicate(timeout=120)[1]
    assert process.returncode == 130


@pytest.mark.parametrize("stop", [(), ("five", "never written")])
def test_chunks_come_before_the_end_and_add_up_to_the_reply(small, stop):
    request = ask("Count in words from one to ten, with an emoji after each.", max_tokens=40, stop=stop)
    chunks = []
    response = small.stream(request, chunks.append)
    assert "".join(chunks) == response.text == small.complete(request).text
    assert len(chunks) > 1
