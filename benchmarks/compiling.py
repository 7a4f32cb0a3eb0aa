"""Time what `pa-cot-plus` asks after its pool. Put another version first on PYTHONPATH to compare the two.

    python benchmarks/compiling.py

The pool is 64 questions of `sample`. It is kept in --pool, so that both versions pick from the same.
"""

import time
from argparse import ArgumentParser
from pathlib import Path

import dspy

import cotkit
from cotkit.models import DEFAULT_MODEL, embed, metered

POOL = 64

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--pool", type=Path, default=Path("compiling-pool.json"))
    options = parser.parse_args()

    lm = cotkit.connect(options.model, dtype=options.dtype)
    student = cotkit.CoT("number")
    if not options.pool.exists():
        with dspy.context(lm=lm):
            cotkit.Pool.draw(student, cotkit.load_task("sample").examples[:POOL]).save(options.pool)
    pool = cotkit.Pool.load(options.pool)
    embed(["The embedder and the model load before any timing."])
    lm.backend.load()
    for seed in options.seeds:
        with dspy.context(lm=lm.copy(cache=False)), metered() as cost:
            started = time.monotonic()
            demos = cotkit.PACoTPlus(seed=seed).compile(student, trainset=pool).demos
        print(
            f"seed {seed}: {time.monotonic() - started:.0f} s, {cost.requests} requests, "
            f"{cost.completion_tokens:,} tokens generated, {len(demos)} demos",
            flush=True,
        )
