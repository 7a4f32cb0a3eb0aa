"""Time PA-CoT's selection from 100,000 ready rationales against embedding every row, as the paper does.

    python benchmarks/selection.py DATA/gsm8k/train.jsonl

The rows are GSM8K's worked solutions, drawn with replacement and numbered, so that no two are the same.
"""

import json
import random
import re
import resource
import time
from argparse import ArgumentParser
from pathlib import Path

from sklearn.cluster import KMeans

import cotkit
from cotkit.models import embed
from cotkit.selectors.patterns import count_steps, operators

ROWS = 100_000
K = 8


def ready_pool(solutions: Path) -> list[dict[str, str]]:
    solved = [json.loads(line) for line in solutions.read_text(encoding="utf-8").splitlines()]
    pool = []
    for row, each in enumerate(random.Random(0).choices(solved, k=ROWS)):
        steps = re.sub("<<.*?>>", "", each["answer"]).replace("####", "The answer is")
        pool.append({"question": f"{row}. {each['question']}", "rationale": f"Take problem {row}. {steps}."})
    return pool


def as_in_the_paper(pool: list[dict[str, str]]) -> None:
    patterns = [" ".join([str(count_steps(row["rationale"])), *operators(row["rationale"])]) for row in pool]
    KMeans(K, random_state=0).fit(embed(patterns))


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("solutions", type=Path)
    pool = ready_pool(parser.parse_args().solutions)
    embed(["The embedder loads before either is timed."])

    started = time.monotonic()
    selection = cotkit.PACoT(K).compile(cotkit.CoT("number"), trainset=pool).selections["self"]
    ours, peak = time.monotonic() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(
        f"cotkit: {ours:.1f} s, {peak / 1e9:.2f} GB, {len(selection.points):,} distinct patterns", flush=True
    )

    started = time.monotonic()
    as_in_the_paper(pool)
    theirs = time.monotonic() - started
    print(f"every row: {theirs:.1f} s. cotkit is {theirs / ours:.1f} times as fast.")
