"""Compare pa-cot-plus, pa-cot-vote and their parts with zero-shot, on development data.

    python benchmarks/development.py sample
    python benchmarks/development.py gsm8k --split train --rows 100

Each half of the rows is the pool for the other, so every row is scored once, by demos that it is not among.
`built-in` uses the brief examples that steer a retelling as the demos themselves.
"""

import logging
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import dspy

import cotkit
from cotkit.answers import false_equations
from cotkit.metrics import accuracy_difference, wilson
from cotkit.models import DEFAULT_MODEL, metered
from cotkit.programs.parallel import in_order
from cotkit.report.display import accuracy, gain, p_value
from cotkit.selectors.reasoner import Reasoner
from cotkit.selectors.retelling import brief_copy

SELECTORS = {"pa-cot-plus": cotkit.PACoTPlus, "pa-cot-vote": cotkit.PACoTVote}
METHODS = ["built-in", *SELECTORS]


@dataclass
class Outcome:
    right: bool
    tokens: int
    confidence: float | None
    miscalculates: bool


def outcomes(program: dspy.Module, examples: Sequence[dspy.Example]) -> list[Outcome]:
    def outcome(example: dspy.Example) -> Outcome:
        with metered() as cost:
            prediction = program(**example.inputs())
        right = bool(cotkit.answer_match(example, prediction))
        miscalculates = bool(false_equations(prediction.rationale))
        return Outcome(right, cost.completion_tokens, prediction.get("confidence"), miscalculates)

    return in_order(outcome, examples)


def programs(student: cotkit.CoT, pool: Sequence[dspy.Example], wanted: list[str]) -> dict[str, dspy.Module]:
    made = {"zero-shot": student}
    if "built-in" in wanted:
        made["built-in"] = brief_copy(Reasoner(student, "rationale")).predictor
    known = {example.question: example for example in pool}
    with metered() as pool_cost:
        traces = cotkit.Pool.draw(student, pool)
    for name in ["pa-cot", *(name for name in SELECTORS if name in wanted)]:
        with metered() as cost:
            made[name] = SELECTORS.get(name, cotkit.PACoT)().compile(student, trainset=traces)
        demos = [demo for predictor in made[name].predictors() for demo in predictor.demos]
        wrong = sum(not cotkit.answer_match(known[demo.question], demo) for demo in demos)
        requests = pool_cost.requests + cost.requests
        print(f"{name}: {wrong} of {len(demos)} demos wrong; {requests} requests to compile", flush=True)
    del made["pa-cot"]  # Only its demos are counted, to show what the checks change.
    return made


def share_right(rows: list[Outcome]) -> str:
    return f"{accuracy(wilson(sum(row.right for row in rows), len(rows)))} of {len(rows)}"


def describe(rows: list[Outcome], baseline: list[Outcome]) -> str:
    difference = accuracy_difference([row.right for row in rows], [row.right for row in baseline])
    facts = [
        share_right(rows),
        gain(difference),
        f"p = {p_value(difference.p)}",
        f"{mean(row.tokens for row in rows):.0f} tokens a question",
    ]
    unanimous = [row for row in rows if row.confidence == 1]
    divided = [row for row in rows if row.confidence not in (1, None)]
    if unanimous and divided:
        facts.append(f"unanimous {share_right(unanimous)}, divided {share_right(divided)}")
    if miscalculated := [row for row in rows if row.miscalculates]:
        facts.append(f"with a false equation {share_right(miscalculated)}")
    return "; ".join(facts)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("task")
    parser.add_argument("--split")
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--data-dir", type=Path)
    options = parser.parse_args()

    logging.basicConfig(format="%(message)s")
    logging.getLogger("cotkit.selectors").setLevel(logging.INFO)
    dspy.configure(lm=cotkit.connect(options.model))
    task = cotkit.load_task(options.task, split=options.split, data_dir=options.data_dir)
    halves = [task.examples[start : options.rows : 2] for start in (0, 1)]
    scored: dict[str, list[Outcome]] = defaultdict(list)
    for pool, rows in (halves, halves[::-1]):
        for name, program in programs(cotkit.CoT(task.signature), pool, options.methods).items():
            scored[name] += outcomes(program, rows)
    for name, rows in scored.items():
        print(f"{name}: {describe(rows, scored['zero-shot'])}")
