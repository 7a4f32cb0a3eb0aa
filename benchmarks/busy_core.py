"""Time the embedded model and the encoders when idle, and while another process keeps a core busy.

    python benchmarks/busy_core.py [A WORD OF EACH WORK TO TIME]

The peer is torch's own threading, which cotkit leaves alone once a program has set OMP_NUM_THREADS.
"""

import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import count, product
from unittest.mock import patch

import torch
from dspy.lm15 import Config, Message, Request
from harness import spread

import cotkit
from cotkit.execution.parallel import parallel_map
from cotkit.models import embed
from cotkit.models.encoders import similarities

ROUNDS = 3


@contextmanager
def busy_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def works() -> dict[str, Callable[[], object]]:
    lm, numbers = cotkit.connect(cache=False), count(100)
    questions = [example.question for example in cotkit.load_task("sample").examples]

    def ask(question: str, tokens: int) -> None:
        turn = Message.user(
            f"{next(numbers)}. {question}"
        )  # The number keeps it from being computed already.
        lm.backend.complete(Request("model", [turn], config=Config(temperature=0, max_tokens=tokens)))

    return {
        "two short replies, in turn": lambda: [ask(f"Name some {each}.", 12) for each in ("birds", "rivers")],
        "a batch of 12 rows": lambda: parallel_map(lambda question: ask(question, 1), questions[:12]),
        "embedding 256 texts": lambda: embed((questions * 3)[:256]),
        "embedding 100 texts, in turn": lambda: [embed([question]) for question in questions[:100]],
        "a cross-encoder on 100 short pairs": lambda: similarities(
            [(one[:40], other[:40]) for one, other in product(questions[:10], repeat=2)]
        ),
    }


def seconds(work: Callable[[], object], *, busy: bool, by_torch: bool) -> float:
    setting = {"OMP_NUM_THREADS": str(torch.get_num_threads())} if by_torch else {}
    with busy_core() if busy else nullcontext(), patch.dict(os.environ, setting):
        for _ in range(2):  # The other work has been going on for a while.
            time.sleep(0.3)
            embed(["Ready?"])
        started = time.monotonic()
        work()
        return time.monotonic() - started


if __name__ == "__main__":
    for name, work in works().items():
        if not any(word in name for word in sys.argv[1:] or [name]):
            continue
        work()
        times = defaultdict(list)
        for _, by_torch, busy in product(range(ROUNDS), (True, False), (False, True)):
            times[by_torch, busy].append(seconds(work, busy=busy, by_torch=by_torch))
        torch_busy, idle, busy = (
            spread([one / other for one, other in zip(times[key], times[True, False], strict=True)], ".2f")
            for key in ((True, True), (False, False), (False, True))
        )
        print(f"{name}, in times of torch's when idle: idle {idle}; busy {busy}; torch's, busy {torch_busy}")
