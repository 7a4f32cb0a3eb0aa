"""Compare int8 with float32 on the 300 development word problems: the next token, and the accuracy.

    python benchmarks/precision.py --data-dir DATA/benchmarks

Both answer with the brief built-in demos. Up to the token at which two replies part, and at that token,
both types have read the same text; those are the places counted. Replies are cached, so a repeat carries on.
`--as-bfloat16` has int8 attend as on a CPU with bfloat16, which torch emulates on any other.
"""

from argparse import ArgumentParser
from itertools import takewhile
from operator import eq
from pathlib import Path
from unittest.mock import patch

import dspy
import torch
from development import SETS, word_problems
from transformers import AutoTokenizer

import cotkit
from cotkit.execution.parallel import parallel_map
from cotkit.metrics import accuracy_difference, wilson
from cotkit.models import DEFAULT_MODEL
from cotkit.report.display import accuracy, gain, p_value
from cotkit.selectors.confirm import brief_copy
from cotkit.selectors.traces import Reasoner


def answered(problems: list[dspy.Example], model: str, **options: object) -> list[dspy.Prediction]:
    lm = cotkit.connect(model, device="cpu", **options)
    solver = brief_copy(Reasoner(cotkit.CoT("number"), "rationale")).predictor
    solver.set_lm(lm)
    predictions = parallel_map(lambda problem: solver(question=problem.question), problems)
    lm.backend.close()
    return predictions


def agreement(exact: list[list[int]], rounded: list[list[int]]) -> tuple[int, int]:
    """Return at how many places the next token was the same, and how many places there were."""
    pairs = list(zip(exact, rounded, strict=True))
    same = sum(sum(takewhile(bool, map(eq, *pair))) for pair in pairs)
    return same, same + sum(one != other for one, other in pairs)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--as-bfloat16", action="store_true")
    options = parser.parse_args()

    problems = [problem for name in SETS for problem in word_problems(name, options.data_dir)]
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    right, tokens = {}, {}
    for dtype in ("float32", "int8"):
        emulated = options.as_bfloat16 and dtype == "int8"
        features = {**torch.cpu.get_capabilities(), **({"avx512_bf16": True} if emulated else {})}
        with patch.object(torch.cpu, "get_capabilities", return_value=features):
            predictions = answered(problems, options.model, dtype=dtype, cache=not emulated)
        right[dtype] = list(map(cotkit.answer_match, problems, predictions))
        tokens[dtype] = [tokenizer.encode(each.rationale) for each in predictions]
        print(f"{dtype}: {accuracy(wilson(sum(right[dtype]), len(problems)))} of {len(problems)}", flush=True)
    difference = accuracy_difference(right["int8"], right["float32"])
    print(f"int8 against float32: {gain(difference)}, p = {p_value(difference.p)}")
    same, places = agreement(tokens["float32"], tokens["int8"])
    print(f"The same next token: {accuracy(wilson(same, places))} of {places:,} places")
