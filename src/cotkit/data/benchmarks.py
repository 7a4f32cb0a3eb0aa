"""Read each built-in task's published file, and mend what is wrong with its form."""

from __future__ import annotations

import csv
import hashlib
import json
import re
from collections.abc import Callable, Iterator
from importlib.resources import files
from pathlib import Path
from statistics import fmean
from string import ascii_uppercase
from typing import TYPE_CHECKING

from cotkit.answers import with_choices
from cotkit.answers.numerals import simplest
from cotkit.data.catalog import TASKS
from cotkit.data.download import benchmark_file
from cotkit.data.task import Task, make_example
from cotkit.data.task_signature import signature_for
from cotkit.errors import unknown

if TYPE_CHECKING:
    import dspy

_SPACE_BEFORE_PUNCTUATION = re.compile(r" +(?=(?:[.,;:?!]|'s)(?:\s|$))")


def load_builtin(name: str, split: str | None, data_dir: Path | None) -> Task:
    """Return the task `name` of `TASKS`. Its examples are the test split, unless `split` names another."""
    info = TASKS[name]
    splits = list(info.splits) or ["test"]
    chosen = (split or "test").lower()
    if chosen not in splits:
        raise unknown(f"split of {name}", chosen, splits)

    def read(split: str) -> list[dspy.Example]:
        if not info.splits:
            return list(_bundled(name))
        path = benchmark_file(name, info.splits[split], data_dir)
        return list(_READERS[name](path.read_text(encoding="utf-8")))

    examples = read(chosen)
    train = read(splits[1]) if chosen == "test" and len(splits) > 1 else []
    return Task(name, signature_for(info.kind), examples, train, info.keywords, info.scale)


def _bundled(name: str) -> Iterator[dspy.Example]:
    text = (files("cotkit.data") / "samples" / f"{name}.jsonl").read_text(encoding="utf-8")
    for row in map(json.loads, _lines(text)):
        if "question" in row:
            yield make_example({"question": row["question"]}, answer=row["answer"])
        else:
            yield _pair(row["sentence1"], row["sentence2"], row["score"])


def _mawps(text: str) -> Iterator[dspy.Example]:
    for row in json.loads(text):
        question = _SPACE_BEFORE_PUNCTUATION.sub("", " ".join(row["sQuestion"].split()))
        yield _problem(question, row["lSolutions"][0])


def _gsm8k(text: str) -> Iterator[dspy.Example]:
    for row in map(json.loads, _lines(text)):
        yield _problem(row["question"], row["answer"].rpartition("####")[2].replace(",", ""))


def _svamp(text: str) -> Iterator[dspy.Example]:
    for row in json.loads(text):
        body, question = row["Body"].strip(), row["Question"].strip()
        if not body.endswith((".", "?", "!")):
            # "If he had $ 4 at the start" and "How much did it cost?" are one sentence.
            if body.rpartition(". ")[2].startswith("If "):
                body, question = f"{body},", question[0].lower() + question[1:]
            else:
                body += "."
        yield _problem(f"{body} {question}", row["Answer"])


def _aqua(text: str) -> Iterator[dspy.Example]:
    for row in map(json.loads, _lines(text)):
        options = [
            re.sub(rf"^(?:{letter}\))+", "", option).strip()
            for letter, option in zip(ascii_uppercase, row["options"], strict=False)
        ]
        yield _choice(row["question"], options, row["correct"])


def _coin(text: str) -> Iterator[dspy.Example]:
    for row in json.loads(text)["examples"]:
        yield make_example({"question": row["question"].strip()}, answer=row["answer"])


def _date(text: str) -> Iterator[dspy.Example]:
    for position, row in enumerate(json.loads(text)["examples"]):
        # The gold is nearly always listed first. Unlike random.shuffle, an order by hash is the same in
        # every version of Python.
        keys = {
            option: hashlib.sha256(f"{position} {option}".encode()).digest()
            for option in row["target_scores"]
        }
        yield _bigbench(row["input"], sorted(keys, key=keys.__getitem__), row["target_scores"])


def _tracking(text: str) -> Iterator[dspy.Example]:
    for row in json.loads(text)["examples"]:
        # The input stops mid-sentence; Kojima et al. (2022) make a question of it with these words.
        question = f"{row['input'].rstrip()}\nWhich choice is true?"
        yield _bigbench(question, list(row["target_scores"]), row["target_scores"])


def _biosses(text: str) -> Iterator[dspy.Example]:
    for row in csv.DictReader(_lines(text), delimiter="\t", quoting=csv.QUOTE_NONE):
        scores = [float(row[f"annotator_{letter}"]) for letter in "abcde"]
        yield _pair(row["sentence_1"], row["sentence_2"], fmean(scores), scores)


def _stsb(text: str) -> Iterator[dspy.Example]:
    for first, second, score in csv.reader(_lines(text)):
        yield _pair(first, second, score)


def _sick(text: str) -> Iterator[dspy.Example]:
    for row in csv.DictReader(_lines(text), delimiter="\t", quoting=csv.QUOTE_NONE):
        yield _pair(row["sentence_A"], row["sentence_B"], row["relatedness_score"])


def _lines(text: str) -> list[str]:
    # str.splitlines would also cut at the Unicode line separators inside some questions.
    return [line for line in text.split("\n") if line.strip()]


def _problem(question: str, gold: str | float) -> dspy.Example:
    return make_example({"question": question.strip()}, answer=simplest(float(gold)))


def _choice(question: str, options: list[str], letter: str) -> dspy.Example:
    return make_example({"question": with_choices(question.strip(), options)}, choices=options, answer=letter)


def _bigbench(question: str, options: list[str], scores: dict[str, int]) -> dspy.Example:
    return _choice(question, options, ascii_uppercase[[scores[option] for option in options].index(1)])


def _pair(first: str, second: str, score: str | float, annotators: list[float] | None = None) -> dspy.Example:
    return make_example(
        {"sentence1": first.strip(), "sentence2": second.strip()}, score=float(score), annotators=annotators
    )


_READERS: dict[str, Callable[[str], Iterator[dspy.Example]]] = {
    "multiarith": _mawps,
    "gsm8k": _gsm8k,
    "addsub": _mawps,
    "aqua": _aqua,
    "singleeq": _mawps,
    "svamp": _svamp,
    "coin": _coin,
    "date": _date,
    "tracking": _tracking,
    "biosses": _biosses,
    "stsb": _stsb,
    "sick": _sick,
}
