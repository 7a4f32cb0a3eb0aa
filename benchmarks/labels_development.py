"""Compare classify-plus with classify on development data.

    python benchmarks/labels_development.py ag_news trec emotion banking77
    python benchmarks/labels_development.py emotion --common anger

The pool is apart from the scored rows. With `--common`, one label has 85% of both. Replies are cached, so
a run that was stopped carries on, and another way of picking demos asks for no pool again.
"""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import dspy

import cotkit
from cotkit.execution.parallel import parallel_map
from cotkit.experiments.sampling import example_key, pool_examples
from cotkit.metrics import accuracy_difference, wilson
from cotkit.metrics.stats import roc_auc
from cotkit.models import DEFAULT_MODEL, metered
from cotkit.report.display import accuracy, decimal, gain

SPLITS = {"trec": "train", "banking77": "train", "emotion": "val"}  # The others' is "dev".
COMMON_SHARE = 0.85


class Outcome(NamedTuple):
    right: bool
    confidence: float
    requests: int


def drawn(
    task: cotkit.Task, rows: int, pool: int, common: str | None
) -> tuple[list[dspy.Example], list[dspy.Example]]:
    """Return the rows to score and the pool, from the two ends of a seeded order."""
    order = pool_examples(task, [], len(task.examples), seed=0)

    def first(examples: list[dspy.Example], count: int) -> list[dspy.Example]:
        if common is None:
            return examples[:count]
        many = [each for each in examples if each.answer == common][: round(COMMON_SHARE * count)]
        return many + [each for each in examples if each.answer != common][: count - len(many)]

    scored = first(order, rows)
    taken = set(map(example_key, scored))
    return scored, first([each for each in order[::-1] if example_key(each) not in taken], pool)


def outcomes(program: dspy.Module, examples: Sequence[dspy.Example]) -> list[Outcome]:
    def outcome(example: dspy.Example) -> Outcome:
        with metered() as cost:
            prediction = program(**example.inputs(), choices=example.get("choices"))
        right = bool(cotkit.answer_match(example, prediction))
        return Outcome(right, prediction.confidence or 0, cost.requests)

    return parallel_map(outcome, examples)


def describe(rows: Sequence[Outcome]) -> str:
    right = [row.right for row in rows]
    area = roc_auc([row.confidence for row in rows], right)
    facts = f"{accuracy(wilson(sum(right), len(rows)))} of {len(rows)}"
    facts += f"; {mean(row.requests for row in rows):.1f} requests a row"
    return f"{facts}; area under the ROC curve {decimal(area)}" if area else facts


def compare(name: str, before: Sequence[Outcome], after: Sequence[Outcome]) -> None:
    difference = accuracy_difference([row.right for row in after], [row.right for row in before])
    print(f"{name}: classify {describe(before)}")
    print(f"{name}: classify-plus {describe(after)}; {gain(difference)}", flush=True)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+")
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--pool", type=int, help="by default, what ClassifyPlus asks for")
    parser.add_argument("--common", metavar="LABEL")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--data-dir", type=Path)
    options = parser.parse_args()

    dspy.configure(lm=cotkit.connect(options.model, dtype=options.dtype))
    plain: list[Outcome] = []
    taught: list[Outcome] = []
    for name in options.tasks:
        task = cotkit.load_task(name, split=SPLITS.get(name, "dev"), data_dir=options.data_dir)
        size = options.pool or cotkit.ClassifyPlus.pool_size(task.signature)
        scored, pool = drawn(task, options.rows, size, options.common)
        student = cotkit.Classify(task.signature)
        compiled = cotkit.ClassifyPlus().compile(student, trainset=pool)

        known = {example_key(example): example for example in pool}
        keys = [example_key(demo.with_inputs(*task.signature.input_fields)) for demo in compiled.demos]
        wrong = sum(known[key].answer != demo.answer for key, demo in zip(keys, compiled.demos, strict=True))
        print(f"{name}: {wrong} of {len(keys)} demos wrong, from a pool of {len(pool)}", flush=True)
        plain += outcomes(student, scored)
        taught += outcomes(compiled, scored)
        compare(name, plain[-len(scored) :], taught[-len(scored) :])
    if len(options.tasks) > 1:
        compare("all", plain, taught)
