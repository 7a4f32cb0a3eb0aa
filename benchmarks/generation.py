"""Time the embedded engine and its peers in turn, for some rounds, on a machine that is otherwise idle.

    python benchmarks/generation.py few-shot --data-dir DATA/benchmarks

`--vllm` and `--llama-cpp` are the commands that serve the model, with `{port}` for the port. Loading is not
timed, and computing the demos is. Each timing goes to `--record`, so a repeat carries on.
"""

import json
from argparse import ArgumentParser, Namespace
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, replace
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import dspy
import torch
from dspy.lm15 import Config, Message, Request
from engines import ENGINES, PATIENCE, Timing, Work
from harness import spread
from torch.utils.benchmark import Timer
from transformers import AutoConfig, AutoModelForCausalLM

import cotkit
from cotkit.models import DEFAULT_MODEL
from cotkit.models.embedded.kernels import fbgemm_kernel, onednn_kernel, product_type
from cotkit.models.embedded.loading import choose_device

PEERS = {"few-shot": ["vllm", "llama.cpp", "transformers"], "single": ["llama.cpp"], "labels": []}


def work_named(name: str, data_dir: Path | None) -> Work:
    questions = cotkit.load_task("sample").examples
    if name == "few-shot":
        # Its demos are the default model's own rationales for eight other questions of `sample`.
        solver = cotkit.load(Path(__file__).with_name("few-shot.json"))
        return Work([first_request(solver, each, 100) for each in questions[-64:]], 64)
    if name == "single":
        return Work([first_request(cotkit.CoT("number"), each, 300) for each in questions[:3]], 1)
    rows = cotkit.load_task("trec", split="train", data_dir=data_dir).examples
    demos = [turn for row in rows[:12] for turn in (Message.user(row.text), Message.assistant(row.answer))]
    config = Config(temperature=0, max_tokens=1)
    return Work(
        [Request("model", (*demos, Message.user(row.text)), config=config) for row in rows[-500:]], 64
    )


def first_request(solver: cotkit.CoT, example: dspy.Example, max_tokens: int) -> Request:
    inputs = {"question": example.question}
    prompt = solver._adapter(inputs).format(solver.signature, solver.demos, inputs)
    return Request("model", prompt.messages, config=Config(temperature=0, max_tokens=max_tokens))


def timed(engine: str, options: Namespace, patience: float) -> Timing:
    timing = ENGINES[engine](replace(work_named(options.work, options.data_dir), patience=patience), options)
    # Measured beside each timing, as the speed of a shared machine drifts.
    return replace(timing, limit=multiplication_rate(options.device))


def multiplication_rate(device: str) -> float:
    """Return the most operations a second of a layer's product: in either 8-bit kernel, or a GPU's 16."""
    weight, rows = torch.randint(-63, 64, (8192, 2048), dtype=torch.int8), torch.randn(512, 2048)
    if device == "cpu":
        kernels = [make(weight, torch.ones(8192)) for make in (fbgemm_kernel, onednn_kernel)]
    else:
        rows = rows.repeat(16, 1).to(device, torch.bfloat16)
        kernels = [partial(torch.nn.functional.linear, weight=weight.to(rows))]
    seconds = [
        Timer("kernel(rows)", globals={"kernel": kernel, "rows": rows}, num_threads=torch.get_num_threads())
        .blocked_autorange(min_run_time=2)
        .median
        for kernel in kernels
    ]
    return 2 * len(rows) * weight.numel() / min(seconds)


def operations_a_token(model: str) -> int:
    """Count those of the layers' weights alone, and not of attention or of the vocabulary."""
    with torch.device("meta"):
        layers = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(model)).model.layers
    return 2 * sum(weight.numel() for weight in layers.parameters())


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=PEERS)
    parser.add_argument("--peers", nargs="*", choices=ENGINES)
    parser.add_argument("--cut-short", nargs="+", default=[], help="peers to stop once they pass our time")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer-dtype", help="by default, the fastest type that the device multiplies in")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--vllm", default=f"cotkit serve {DEFAULT_MODEL} --port {{port}}")
    parser.add_argument("--llama-cpp", default="llama-server --model model-q8_0.gguf --port {port}")
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--record", type=Path, default=Path("generation.json"))
    options = parser.parse_args()
    options.device = choose_device("auto", options.dtype)
    native = product_type(torch.bfloat16, torch.device(options.device))
    options.peer_dtype = options.peer_dtype or str(native).removeprefix("torch.")

    engines = ["embedded", *(PEERS[options.work] if options.peers is None else options.peers)]
    record = json.loads(options.record.read_text()) if options.record.exists() else {}
    timings: dict[str, list[Timing]] = {engine: [] for engine in engines}
    for turn, engine in product(range(options.rounds), engines):
        dtype = options.dtype if engine == "embedded" else options.peer_dtype
        key = f"{options.model}, {dtype}, {options.work}, {engine}, round {turn + 1}"
        if key not in record:
            patience = timings["embedded"][turn].seconds if engine in options.cut_short else PATIENCE
            # A process of its own has no prefixes from the last round, and its own peak of memory.
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                record[key] = asdict(process.submit(timed, engine, options, patience).result())
            options.record.write_text(json.dumps(record, indent=1))
        timings[engine].append(Timing(**record[key]))

    rates = {engine: [each.generated / each.seconds for each in timings[engine]] for engine in engines}
    print(f"embedded: {spread(rates['embedded'], '.1f')} tokens a second")
    for peer in engines[1:]:
        if any(left := [each.unanswered for each in timings[peer]]):
            print(f"{peer}: {spread(left, '.0f')} requests unanswered in the time that embedded took")
            continue
        ratios = [ours / theirs for ours, theirs in zip(rates["embedded"], rates[peer], strict=True)]
        print(f"{peer}: {spread(rates[peer], '.1f')}; embedded is {spread(ratios, '.2f')} times as fast")
    operations, own = operations_a_token(options.model), timings["embedded"]
    shares = [operations * each.computed / each.seconds / each.limit for each in own]
    limits = spread([each.limit / 1e9 for each in own], ",.0f")
    print(f"embedded: {spread(shares, '.0%')} of the {limits} billion operations a second possible")
    print(f"embedded: at most {max(each.peak_bytes for each in own) / 1e9:.2f} GB")
