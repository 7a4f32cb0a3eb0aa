"""Time what `pa-cot-plus` asks after its pool. Put another version first on PYTHONPATH to compare the two.

    python benchmarks/compiling.py --dtype int8

The pool is 64 questions of `sample`, and comes from the reply cache once it has been drawn.
"""

import time
from argparse import ArgumentParser

import dspy

import cotkit
from cotkit.models import DEFAULT_MODEL, embed, metered

POOL = 64

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()

    lm = cotkit.connect(options.model, dtype=options.dtype)
    student = cotkit.CoT("number")
    with dspy.context(lm=lm):
        pool = cotkit.Pool.draw(student, cotkit.load_task("sample").examples[:POOL])
    embed(["The embedder and the model load before any timing."])
    lm.backend.load()
    for seed in range(options.seeds):
        with dspy.context(lm=lm.copy(cache=False)), metered() as cost:
            started = time.monotonic()
            demos = cotkit.PACoTPlus(seed=seed).compile(student, trainset=pool).demos
        print(
            f"seed {seed}: {time.monotonic() - started:.0f} s, {cost.requests} requests, "
            f"{cost.completion_tokens:,} tokens generated, {len(demos)} demos",
            flush=True,
        )
