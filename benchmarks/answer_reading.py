"""Measure answer reading beside lm-evaluation-harness and Math-Verify, and how its time grows.

    pip install --no-deps --target PEERS lm-eval==0.4.13 math-verify==0.9.0 \\
        latex2sympy2_extended==1.11.0 antlr4-python3-runtime==4.13.2
    PYTHONPATH=PEERS python benchmarks/answer_reading.py accuracy DATA/transcripts/chat-models.jsonl
    python benchmarks/answer_reading.py scaling
"""

import argparse
import json
import re
import runpy
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from cotkit import answers
from cotkit.answers import Answer, Kind
from cotkit.metrics import wilson

KIND_OF_TASK: dict[str, Kind] = {
    "gsm8k": "number",
    "multiarith": "number",
    "aqua": "choice",
    "date": "choice",
    "tracking": "choice",
    "coin": "yes_no",
}

# What a model repeats when it is stuck, and what makes a careless pattern backtrack.
LOOPS = [
    "The answer is 5. ",
    "Let me think again. ",
    "12 + 7 = 19\n",
    "(A) or (B) ",
    "Theme: 1 ",
    "\\boxed{",
    "<think>",
    "<|end|>",
    "x < 1, ",
    "1,",
    "9",
    " ",
]
SIZES = (100_000, 1_000_000)


@dataclass(frozen=True)
class Output:
    text: str
    kind: Kind
    choices: tuple[str, ...]
    gold: str


# Whether a reader found an answer, and whether that answer is right.
Verdict = tuple[bool, bool]


def load_outputs(path: Path) -> list[Output]:
    with path.open(encoding="utf-8") as file:
        rows = [json.loads(line) for line in file]
    return [
        Output(row["output"], KIND_OF_TASK[row["task"]], answers.listed_choices(row["question"]), row["gold"])
        for row in rows
    ]


def graded(answer: Answer | None, output: Output) -> Verdict:
    return answer is not None, answers.same_answer(answer, output.gold, output.kind)


def cotkit(output: Output) -> Verdict:
    return graded(answers.read_answer(output.text, output.kind, output.choices), output)


@cache
def bbh_choice_filter() -> Any:
    # Importing it through lm_eval.tasks would need every dependency of the harness.
    path = files("lm_eval") / "tasks/bbh/cot_zeroshot/utils.py"
    return runpy.run_path(str(path))["MultiChoiceRegexFilter"]


def harness(output: Output) -> Verdict:
    """Apply the flexible-extract filter of gsm8k_cot_zeroshot, or of BBH's date or navigate task.

    The comparison is ours, since the harness's own would count 34.00 against 34 as wrong.
    """
    from lm_eval.filters.extraction import RegexFilter

    if output.kind == "choice":
        extract = bbh_choice_filter()(r"(\([A-Z]\))", -1, ignore_case=True, ignore_punctuation=True)
    elif output.kind == "yes_no":
        extract = RegexFilter(r"\b(Yes|No|yes|no)\b", -1)
    else:
        extract = RegexFilter(r"(-?[$0-9.,]{2,})|(-?[0-9]+)", -1)
    listed = "\n".join(
        f"({letter}) {text}" for letter, text in zip(ascii_uppercase, output.choices, strict=False)
    )
    [[found]] = extract.apply([[output.text]], [{"input": listed + "\n"}])
    return graded(None if found == extract.fallback else re.sub(r"[$,]|\.$", "", found), output)


def math_verify(output: Output) -> Verdict:
    """Parse and verify with the defaults, or with its string extraction for letters and verdicts."""
    from math_verify import StringExtractionConfig, parse, verify

    if output.kind == "number":
        found = parse(output.text)
        return bool(found), verify(parse(output.gold), found)
    letters = [f"({letter})" for letter in ascii_uppercase[: len(output.choices)]]
    words = ["yes", "no", "Yes", "No"] if output.kind == "yes_no" else letters
    found = parse(output.text, [StringExtractionConfig(strings=tuple(words))])
    return graded(str(found[0]) if found else None, output)


def print_accuracy(outputs: list[Output]) -> None:
    readers = {
        "cotkit": cotkit,
        f"lm-eval {version('lm_eval')}": harness,
        f"Math-Verify {version('math_verify')}": math_verify,
    }
    verdicts = {name: [read(output) for output in outputs] for name, read in readers.items()}
    print("| Kind | n | Reader | Right | Wrong | No answer | Accuracy, % (95% interval) |")
    print("|---|---|---|---|---|---|---|")
    for kind in ("all", "number", "choice", "yes_no"):
        rows = [index for index, output in enumerate(outputs) if kind in ("all", output.kind)]
        for name, results in verdicts.items():
            answered, right = map(sum, zip(*(results[index] for index in rows), strict=True))
            share = wilson(right, len(rows))
            print(
                f"| {kind} | {len(rows)} | {name} | {right} | {answered - right} | {len(rows) - answered} "
                f"| {100 * share.value:.1f} ({100 * share.low:.1f} to {100 * share.high:.1f}) |"
            )
    ours = verdicts.pop("cotkit")
    for name, theirs in verdicts.items():
        pairs = list(enumerate(zip(ours, theirs, strict=True), 1))
        gained = [line for line, ((_, we), (_, they)) in pairs if we and not they]
        lost = [line for line, ((_, we), (_, they)) in pairs if they and not we]
        print(f"\nOnly cotkit is right on {len(gained)} lines, and only {name} on {len(lost)}: {lost}")


def seconds(read: Callable[[str], object], loop: str, size: int) -> float:
    reply = loop * (size // len(loop)) + "."
    start = time.process_time()
    read(reply)
    return time.process_time() - start


def print_scaling() -> None:
    readers: dict[str, Callable[[str], object]] = {
        kind: partial(answers.read_answer, kind=kind, choices=("iron", "zinc")) for kind in answers.KINDS
    }
    readers["factor scores"] = answers.read_factor_scores
    print("| Reader | Slowest loop | Seconds at 1 MB | Time at 1 MB over 0.1 MB, worst loop |")
    print("|---|---|---|---|")
    for name, read in readers.items():
        times = {loop: [seconds(read, loop, size) for size in SIZES] for loop in LOOPS}
        slowest = max(times, key=lambda loop: times[loop][1])
        # Below a millisecond the ratio is the clock's noise.
        ratio = max(large / max(small, 0.001) for small, large in times.values())
        print(f"| {name} | `{slowest!r}` | {times[slowest][1]:.1f} | {ratio:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("accuracy").add_argument("outputs", type=Path, help="chat-models.jsonl")
    commands.add_parser("scaling")
    arguments = parser.parse_args()
    if arguments.command == "accuracy":
        print_accuracy(load_outputs(arguments.outputs))
    else:
        print_scaling()


if __name__ == "__main__":
    main()
