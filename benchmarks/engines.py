"""The embedded engine and its peers, each started afresh at its best settings, and timed on some requests."""

import os
import resource
import shlex
import signal
import subprocess
import time
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from tempfile import TemporaryDirectory

import requests
from dspy.lm15 import Config, Message, Request
from transformers import AutoModelForCausalLM, AutoTokenizer, ContinuousBatchingConfig, GenerationConfig

import cotkit
from cotkit.models import LM

PORT = 8391
SERVER = f"http://127.0.0.1:{PORT}"
LLAMA_SLOTS = 8
PATIENCE = 7200


@dataclass
class Work:
    requests: list[Request]
    at_once: int
    patience: float = PATIENCE  # Seconds after which no more replies are waited for.

    def seconds_left(self, started: float) -> float:
        return max(started + self.patience - time.monotonic(), 0)

    @property
    def prefix(self) -> Request:
        """A request for what all share, after which a server has no cause to compute that twice."""
        first = self.requests[0]
        messages = (*first.messages[:-1], Message.user("?"))
        return replace(first, messages=messages, config=replace(first.config, max_tokens=1))


@dataclass
class Timing:
    seconds: float
    generated: int
    computed: int | None = None  # Tokens that went through the model, of prompts and replies.
    peak_bytes: int | None = None
    limit: float | None = None  # Operations a second in a bare matrix product.
    unanswered: int = 0


def embedded(work: Work, options: Namespace) -> Timing:
    lm = cotkit.connect(options.model, dtype=options.dtype, cache=False)
    _warm_up(lm)
    timing = _timed(lm, work, time.monotonic())
    return replace(timing, peak_bytes=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)


def vllm(work: Work, options: Namespace) -> Timing:
    flags = f"--dtype {options.peer_dtype} --block-size 32 --max-model-len 4096 --enforce-eager"
    with _served(options.vllm, flags) as lm:
        started = time.monotonic()
        _ask(lm, work.prefix)
        return _timed(lm, work, started)


def llama_cpp(work: Work, options: Namespace) -> Timing:
    slots = min(work.at_once, LLAMA_SLOTS)
    flags = f"--parallel {slots} --ctx-size {slots * 2304} --threads {os.cpu_count()} --cache-ram 0"
    if slots == 1:
        flags += " --spec-type ngram-simple --spec-ngram-simple-size-n 2 --spec-ngram-simple-size-m 3"
    with TemporaryDirectory() as saved, _served(options.llama_cpp, f"{flags} --slot-save-path {saved}") as lm:
        started = time.monotonic()
        if slots > 1:
            # Slots share nothing, so each is handed a copy of the prefix.
            _ask(lm, work.prefix, id_slot=0)
            for slot in range(slots):
                action = {"action": "restore" if slot else "save"}
                reply = requests.post(f"{SERVER}/slots/{slot}", params=action, json={"filename": "prefix"})
                reply.raise_for_status()
        return _timed(lm, work, started)


def transformers(work: Work, options: Namespace) -> Timing:
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    # Loaded on this thread, it would leave OpenMP idle helpers that slow the one that generates.
    with ThreadPoolExecutor(1) as thread:
        loading = thread.submit(AutoModelForCausalLM.from_pretrained, options.model, dtype=options.peer_dtype)
    model = loading.result().to(options.device)
    limit = work.requests[0].config.max_tokens
    generation = GenerationConfig(max_new_tokens=limit, do_sample=False, eos_token_id=tokenizer.eos_token_id)
    batching = ContinuousBatchingConfig(page_size=32)
    if options.device == "cpu":
        # There, every token of a batch is scored against every request's keys, so a wide batch is slower.
        batching = replace(batching, max_batch_tokens=256, max_requests_per_batch=min(work.at_once, 8))

    def generated(asked: list[Request], started: float) -> list[int]:
        chats = [[{"role": turn.role, "content": turn.text} for turn in each.messages] for each in asked]
        prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True)["input_ids"]
        ids = manager.add_requests(prompts, max_new_tokens=asked[0].config.max_tokens)
        results = [manager.get_result(timeout=work.seconds_left(started)) for _ in ids]
        return [len(result.generated_tokens) for result in results if result]

    with model.continuous_batching_context_manager(
        generation, continuous_batching_config=batching
    ) as manager:
        ready = Request("model", [Message.user("Are you ready?")], config=Config(max_tokens=4))
        generated([ready], time.monotonic())
        started = time.monotonic()
        generated([work.prefix], started)
        lengths = generated(work.requests, started)
        timing = Timing(
            time.monotonic() - started, sum(lengths), unanswered=len(work.requests) - len(lengths)
        )
        manager.stop(hard_stop=True)
        return timing


def _ask(lm: LM, request: Request, **extensions: object) -> tuple[int, int]:
    """Return how many tokens were generated, and how many were computed. The last one never is."""
    config = replace(request.config, extensions=extensions)
    usage = lm.backend.complete(replace(request, model=lm.backend.name, config=config)).usage
    return usage.output_tokens, usage.input_tokens - (usage.cache_read_tokens or 0) + usage.output_tokens - 1


def _timed(lm: LM, work: Work, started: float) -> Timing:
    threads = ThreadPoolExecutor(work.at_once)
    asked = [threads.submit(_ask, lm, request) for request in work.requests]
    done, left = wait(asked, work.seconds_left(started))
    seconds, counts = time.monotonic() - started, [each.result() for each in done]
    threads.shutdown(wait=False, cancel_futures=True)
    generated, computed = (sum(each[at] for each in counts) for at in (0, 1))
    return Timing(seconds, generated, computed, unanswered=len(left))


def _warm_up(lm: LM) -> None:
    lm("Are you ready?", max_tokens=4)


@contextmanager
def _served(command: str, flags: str) -> Iterator[LM]:
    arguments = shlex.split(f"{command.format(port=PORT)} {flags}")
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, start_new_session=True) as server:
        try:
            yield _connected(server)
        finally:
            if server.poll() is None:
                os.killpg(server.pid, signal.SIGKILL)


def _connected(server: subprocess.Popen[bytes]) -> LM:
    while server.poll() is None:
        try:
            lm = cotkit.connect(url=f"{SERVER}/v1", cache=False, timeout=PATIENCE, num_retries=0)
            _warm_up(lm)
            return lm
        except (cotkit.ModelError, cotkit.RequestError):
            time.sleep(2)
    raise SystemExit(f"{server.args[0]} did not start.")


ENGINES = {"embedded": embedded, "vllm": vllm, "llama.cpp": llama_cpp, "transformers": transformers}
