"""Keep which rows each method got right, and print the benchmark table of docs/results.md.

    python benchmarks/scores.py cotkit-runs/beyond-the-paper    # add its finished cells, then print
    python benchmarks/scores.py                                 # print
    python benchmarks/scores.py --against pa-cot-vote --tasks gsm8k svamp

The comparison takes days on a CPU, and a run folder holds the benchmarks' text. `scores.jsonl` holds none,
so it can be committed, and a method scored later is still paired with the others row by row.
"""

import json
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from cotkit.files import digest
from cotkit.metrics import accuracy_difference, wilson
from cotkit.records import RunFolder, row_inputs
from cotkit.report import read_results
from cotkit.report.display import accuracy, gain, p_value

SCORES = Path(__file__).with_name("scores.jsonl")
HEADINGS = (
    "Task",
    "Method",
    "n",
    "Accuracy",
    "Against {baseline}",
    "p",
    "Tokens out a question",
    "Wrong demos",
    "Requests to compile",
)


@dataclass(frozen=True)
class Score:
    model: str
    task: str
    method: str
    kind: str
    weights: str
    rows: str  # A digest of the scored questions. Only scores that share it are paired.
    tokens: int
    demos: int
    wrong_demos: int
    compile_requests: int
    right: str  # 1 or 0 for each row, in the task's order.

    @property
    def cell(self) -> tuple[str, str, str, str]:
        return self.model, self.task, self.rows, self.method


def scores_in(folder: RunFolder) -> Iterator[Score]:
    for result in read_results(folder):
        if result.failed or result.metric != "accuracy":
            continue
        rows = sorted(folder.rows(result.cell), key=lambda row: row["id"])
        compiled = result.compilation
        demos = compiled.demos if compiled else []
        yield Score(
            result.model,
            result.task,
            result.method,
            result.cell.kind,
            result.cell.settings["model_weights"],
            digest([row.get("question") or row_inputs(row) for row in rows])[:12],
            result.completion_tokens,
            len(demos),
            sum(demo.correct is False for demo in demos),
            compiled.pool_cost.requests + compiled.cost.requests if compiled else 0,
            "".join(str(int(result.marks[row["id"]].right)) for row in rows),
        )


def figures(pairs: list[tuple[Score, Score]]) -> list[str]:
    """Describe a method over one or more tasks. Each pair is its score and the baseline's."""
    scores, baselines = zip(*pairs, strict=True)
    ours, theirs = ([mark == "1" for score in side for mark in score.right] for side in (scores, baselines))
    tokens, baseline_tokens = (sum(score.tokens for score in side) for side in (scores, baselines))
    alone = [scores[0].method, str(len(ours)), accuracy(wilson(sum(ours), len(ours)))]
    if scores == baselines:
        return [*alone, "", "", f"{tokens / len(ours):.0f}", "", ""]
    difference = accuracy_difference(ours, theirs)
    cost = f"{tokens / len(ours):.0f}, or {tokens / baseline_tokens:.2f} times"
    return [*alone, gain(difference), p_value(difference.p), cost, *compiling(scores)]


def compiling(scores: tuple[Score, ...]) -> list[str]:
    requests = max(score.compile_requests for score in scores)
    if not requests:
        return ["", ""]
    demos = sum(score.demos for score in scores)
    return [
        f"{sum(score.wrong_demos for score in scores)} of {demos}" if demos else "no demos",
        f"at most {requests}" if len(scores) > 1 else str(requests),
    ]


def table(scores: list[Score], against: str) -> Iterator[list[str]]:
    baselines = {(score.task, score.rows): score for score in scores if score.method == against}
    numeric = defaultdict(list)
    for score in sorted(scores, key=lambda score: (score.task, score.method != against, score.method)):
        if baseline := baselines.get((score.task, score.rows)):
            yield [score.task, *figures([(score, baseline)])]
            if score.kind == "number":
                numeric[score.method].append((score, baseline))
    for pairs in numeric.values():
        if len(pairs) > 1:
            yield [f"{len(pairs)} numeric tasks", *figures(pairs)]


def read_scores(path: Path) -> list[Score]:
    return [Score(**json.loads(line)) for line in path.read_text().splitlines()]


def add_scores(path: Path, folders: list[Path]) -> None:
    added = [score for folder in folders for score in scores_in(RunFolder.open(folder))]
    kept: dict[tuple[str, ...], Score] = {}
    for score in read_scores(path) + added:
        kept.setdefault(score.cell, score)  # Test data is scored once, so the first score stands.
    path.write_text("".join(json.dumps(asdict(score)) + "\n" for score in kept.values()))


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--against", default="zero-shot", help="the method to compare the others with")
    parser.add_argument("--tasks", nargs="+", default=[], help="print these tasks alone")
    options = parser.parse_args(arguments)
    if options.folders:
        add_scores(SCORES, options.folders)

    scores = read_scores(SCORES)
    tasks = sorted({score.task for score in scores})
    if unknown := [task for task in options.tasks if task not in tasks]:
        parser.error(f"{unknown[0]} has no score. Choose --tasks from: {', '.join(tasks)}.")
    shown = [score for score in scores if score.task in (options.tasks or tasks)]
    models = dict.fromkeys(score.model for score in shown if score.method == options.against)
    if not models:
        methods = sorted({score.method for score in shown})
        parser.error(f"{options.against} has no score here. Choose --against from: {'; '.join(methods)}.")

    headings = [heading.format(baseline=options.against) for heading in HEADINGS]
    for model in models:
        print(f"\n{model}\n")
        lines = table([score for score in shown if score.model == model], options.against)
        for line in [headings, ["---"] * len(headings), *lines]:
            print(f"| {' | '.join(line)} |")


if __name__ == "__main__":
    main()
