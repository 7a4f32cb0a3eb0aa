"""Time the embedded engine against vLLM and transformers' `generate`, one after another, on the CPU.

    python benchmarks/generation.py --work few-shot zero-shot soft --peers vllm generate

vLLM must be installed. Loading is not timed, and computing the demos is.
"""

import resource
import subprocess
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import dspy
import torch
from harness import COTKIT
from transformers import AutoModelForCausalLM, AutoTokenizer

import cotkit
from cotkit.models import DEFAULT_MODEL, metered
from cotkit.models.embedded.linear import NarrowLinear, PackedLinear
from cotkit.models.embedded.loading import choose_dtype
from cotkit.programs.parallel import in_order

QUESTIONS = 64
MAX_TOKENS = 300
GENERATE_BATCH = 16
VLLM_FLAGS = ["--block-size", "32", "--max-model-len", "4096", "--enforce-eager", "--port", "8391"]


@dataclass
class Timing:
    seconds: float
    generated: int
    replies: list[str]
    prompt_tokens: int = 0

    @property
    def rate(self) -> float:
        return self.generated / self.seconds


def workload(name: str, data_dir: Path | None) -> tuple[dspy.Module, list[dict[str, str]]]:
    if name == "soft":
        pairs = cotkit.load_task("stsb", split="dev", data_dir=data_dir).examples[::15]
        return cotkit.SoftSTS(), [pair.inputs().toDict() for pair in pairs]
    # Its demos are the default model's own rationales for eight other questions of `sample`.
    few_shot = cotkit.load(Path(__file__).with_name("few-shot.json"))
    questions = [{"question": each.question} for each in cotkit.load_task("sample").examples[-QUESTIONS:]]
    return few_shot if name == "few-shot" else cotkit.CoT("number"), questions


def through_cotkit(options: Namespace, url: str | None = None) -> dict[str, Timing]:
    lm = cotkit.connect(options.model, url=url, dtype=options.dtype, max_tokens=MAX_TOKENS, cache=False)
    dspy.configure(lm=lm)
    cotkit.CoT(max_tokens=4)(question="Are you ready?")
    timings = {name: timed(*workload(name, options.data_dir)) for name in options.work}
    if not url:
        print(f"embedded: peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024e-9:.2f} GB")
    return timings


def timed(program: dspy.Module, rows: list[dict[str, str]]) -> Timing:
    started = time.monotonic()
    if program.demos:
        program(question="", config={"max_tokens": 1})  # So that a server too computes the demos only once.
    with metered() as cost:
        predictions = in_order(lambda inputs: program(**inputs), rows)
    replies = [each.get("rationale") or f"{each.score:.2f}" for each in predictions]
    return Timing(time.monotonic() - started, cost.completion_tokens, replies, cost.prompt_tokens)


@contextmanager
def vllm_server(options: Namespace) -> Iterator[str]:
    command = [*COTKIT, "serve", options.model, "--dtype", options.dtype, *VLLM_FLAGS]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            yield wait_for(f"http://127.0.0.1:{VLLM_FLAGS[-1]}/v1", server)
        finally:
            server.terminate()


def wait_for(url: str, server: subprocess.Popen[bytes]) -> str:
    while server.poll() is None:
        try:
            cotkit.connect(url=url)
            return url
        except cotkit.ModelError:
            time.sleep(2)
    raise SystemExit("vLLM did not start.")


def through_vllm(options: Namespace) -> dict[str, Timing]:
    with vllm_server(options) as url:
        return through_cotkit(options, url)


def through_generate(options: Namespace) -> dict[str, Timing]:
    program, rows = workload("few-shot", None)
    prompts = [program._adapter(row).format(program.signature, program.demos, row) for row in rows]
    chats = [[{"role": turn.role, "content": turn.text} for turn in prompt.messages] for prompt in prompts]
    tokenizer = AutoTokenizer.from_pretrained(options.model, padding_side="left")
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=options.dtype)
    batch = tokenizer.apply_chat_template(
        chats[:GENERATE_BATCH], add_generation_prompt=True, padding=True, return_tensors="pt"
    )
    started = time.monotonic()
    # The default cache is copied at every token, and the whole prompt at once would not fit in memory.
    tuning = {"cache_implementation": "static", "prefill_chunk_size": 128}
    output = model.generate(**batch, do_sample=False, max_new_tokens=MAX_TOKENS, **tuning)
    seconds = time.monotonic() - started
    written = output[:, batch["input_ids"].shape[1] :]
    lengths = ((written == tokenizer.eos_token_id).cumsum(1) == 0).sum(1) + 1
    replies = [text.strip() for text in tokenizer.batch_decode(written, skip_special_tokens=True)]
    return {"few-shot": Timing(seconds, int(lengths.clamp(max=MAX_TOKENS).sum()), replies)}


def multiplication_rate(dtype: str) -> float:
    """Return the most operations a second that a large matrix product reaches, in any kernel."""
    size, kind, best = 2048, getattr(torch, dtype), 0.0
    plain = torch.nn.Linear(size, size, bias=False, dtype=kind).requires_grad_(False)
    rows = torch.randn(size, size, dtype=kind)
    for layer in [plain, PackedLinear(plain), NarrowLinear(plain)] * 10:
        started = time.monotonic()
        layer(rows)
        best = max(best, 2 * size**3 / (time.monotonic() - started))
    return best


def apart(engine: Callable[[Namespace], dict[str, Timing]], options: Namespace) -> dict[str, Timing]:
    """Run an engine in a process of its own, so that the next has all the memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(engine, options).result()


def describe(engine: str, work: str, timing: Timing) -> str:
    return (
        f"{engine}, {work}: {timing.generated:,} tokens in {timing.seconds:.0f} s, {timing.rate:.2f} a second"
    )


PEERS = {"vllm": through_vllm, "generate": through_generate}
WORK = ["few-shot", "zero-shot", "soft"]

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--work", nargs="+", choices=WORK, default=WORK)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--dtype", default=choose_dtype("auto", "cpu"))
    parser.add_argument("--data-dir", type=Path)
    options = parser.parse_args()

    ours = apart(through_cotkit, options)
    for work, timing in ours.items():
        print(f"{describe('embedded', work, timing)}; {timing.prompt_tokens:,} tokens in", flush=True)
    if options.peers:
        print(f"matrix products: {multiplication_rate(options.dtype) / 1e9:.0f} GFLOPS", flush=True)
    for peer in options.peers:
        for work, timing in apart(PEERS[peer], options).items():
            same = sum(one == other for one, other in zip(ours[work].replies, timing.replies, strict=False))
            print(
                f"{describe(peer, work, timing)}. Embedded is {ours[work].rate / timing.rate:.2f} times "
                f"as fast; {same} of {len(timing.replies)} replies are the same.",
                flush=True,
            )
