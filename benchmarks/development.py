"""Compare the methods for word problems with zero-shot, on the 300 development questions.

    python benchmarks/development.py --dtype int8 --data-dir DATA/benchmarks

They are the 100 of `sample` and 200 seeded rows of GSM8K train. Each half of a set is the pool for the other,
so every row is scored once, by demos that it is not among. Replies are cached, so a repeat carries on.
`built-in` uses the brief examples that steer a retelling as the demos themselves.
`vote-of-two` is the vote with its first two voters alone, and asks nothing new. Last come simulated
reviews of each method's rows, as in reviews.py.
"""

import logging
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import dspy
import numpy as np
import reviews

import cotkit
from cotkit.execution.parallel import parallel_map
from cotkit.experiments.sampling import scored_positions
from cotkit.metrics import accuracy_difference, wilson
from cotkit.metrics.stats import Floats, bootstrap, roc_auc
from cotkit.models import DEFAULT_MODEL, metered
from cotkit.programs import Vote
from cotkit.report.display import accuracy, decimal, gain, p_value
from cotkit.selectors.confirm import brief_copy
from cotkit.selectors.traces import Reasoner

SELECTORS = {
    "pa-cot-plus": cotkit.PACoTPlus(),
    "pa-cot-sums": cotkit.PACoTSums(),
    "pa-cot-vote": cotkit.PACoTVote(),
    "vote-in-words": cotkit.PACoTVote(sums=False),
}
METHODS = ["built-in", *SELECTORS]
SETS = {"sample": (None, 100), "gsm8k": ("train", 200)}  # The split, and how many of its rows.


@dataclass
class Outcome:
    answered: bool
    right: bool
    tokens: int
    confidence: float | None


def word_problems(name: str, data_dir: Path | None) -> list[dspy.Example]:
    split, count = SETS[name]
    task = cotkit.load_task(name, split=split, data_dir=data_dir)
    return [task.examples[at] for at in scored_positions(task, count, seed=0)]


def outcomes(program: dspy.Module, examples: Sequence[dspy.Example]) -> list[Outcome]:
    def outcome(example: dspy.Example) -> Outcome:
        with metered() as cost:
            prediction = program(**example.inputs())
        right = bool(cotkit.answer_match(example, prediction))
        return Outcome(prediction.answer is not None, right, cost.completion_tokens, prediction.confidence)

    return parallel_map(outcome, examples)


def programs(student: cotkit.CoT, pool: Sequence[dspy.Example], wanted: list[str]) -> dict[str, dspy.Module]:
    made = {"zero-shot": student}
    if "built-in" in wanted:
        made["built-in"] = brief_copy(Reasoner(student, "rationale")).predictor
    known = {example.question: example for example in pool}
    traces = cotkit.Pool.draw(student, pool)
    for name in [name for name in SELECTORS if name in wanted]:
        with metered() as cost:
            made[name] = SELECTORS[name].compile(student, trainset=traces)
        demos = [demo for predictor in made[name].predictors() for demo in predictor.demos]
        wrong = sum(not cotkit.answer_match(known[demo.question], demo) for demo in demos)
        print(f"{name}: {wrong} of {len(demos)} demos wrong; {cost.requests} requests beyond the pool")
    if (vote := made.get("pa-cot-vote")) and vote.second_opinions:
        made["vote-of-two"] = Vote(vote.voters[:2], second_opinions=True)
    return made


def ratio(ours: Floats, theirs: Floats) -> Floats:
    return ours.sum(axis=-1) / theirs.sum(axis=-1)


def against(rows: list[Outcome], others: list[Outcome]) -> str:
    difference = accuracy_difference([row.right for row in rows], [row.right for row in others])
    tokens, _ = bootstrap(ratio, [row.tokens for row in rows], [row.tokens for row in others])
    return f"{gain(difference)}, p = {p_value(difference.p)}, at {decimal(tokens)} times the tokens"


def describe(rows: list[Outcome]) -> str:
    right, confidences = [row.right for row in rows], [row.confidence for row in rows]
    facts = f"{accuracy(wilson(sum(right), len(rows)))} of {len(rows)}"
    facts += f"; {mean(row.tokens for row in rows):.0f} tokens a question"
    area = None if None in confidences else roc_auc(confidences, right)
    return f"{facts}; area under the ROC curve {decimal(area)}" if area else facts


def as_run(method: str, rows: list[Outcome]) -> reviews.Run:
    answered = [row for row in rows if row.answered]
    confidences, right = [row.confidence for row in answered], np.array([row.right for row in answered])
    return reviews.Run(method, confidences, right, len(rows) - len(answered))


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--rows", type=int, help="fewer rows of each set, for a quick look")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(SELECTORS))
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--data-dir", type=Path)
    options = parser.parse_args()

    logging.basicConfig(format="%(message)s")
    logging.getLogger("cotkit.selectors").setLevel(logging.INFO)
    dspy.configure(lm=cotkit.connect(options.model, dtype=options.dtype))
    scored: dict[str, list[Outcome]] = defaultdict(list)
    for name in options.sets:
        examples = word_problems(name, options.data_dir)[: options.rows]
        halves = examples[::2], examples[1::2]
        for pool, rows in (halves, halves[::-1]):
            for method, program in programs(cotkit.CoT("number"), pool, options.methods).items():
                scored[method] += outcomes(program, rows)
    for method, rows in scored.items():
        print(f"{method}: {describe(rows)}")
        for baseline in ("zero-shot", "vote-in-words"):
            if baseline in scored and method not in ("zero-shot", baseline):
                print(f"  against {baseline}: {against(rows, scored[baseline])}")
    reviews.print_table([as_run(method, rows) for method, rows in scored.items()])
