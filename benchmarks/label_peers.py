"""Measure classify-plus and auto where a spec cannot: beside peers, on skewed labels, and over unlike tasks.

    pip install --no-deps --target PEERS anyjev==0.3.0
    PYTHONPATH=PEERS python benchmarks/label_peers.py
    python benchmarks/label_peers.py bart skewed --development --limit 20    # some parts, on other rows

The shipped specs run in the folders that `cotkit run` gives them, and the peers answer the same rows. Repeat
the command to carry on after a stop.
"""

import random
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import cotkit
from cotkit.data import TASKS, Task
from cotkit.errors import Error
from cotkit.experiments.spec import read_spec
from cotkit.files import digest, read_json, write_json
from cotkit.metrics import accuracy_difference, wilson
from cotkit.models import DEFAULT_MODEL
from cotkit.records import RUNS
from cotkit.report import Result, display

BART = "facebook/bart-large-mnli"
# Its pipeline's own words, "This example is {}.", would not say what the labels are of.
HYPOTHESES = {
    "ag_news": "This news story is about {}.",
    "trec": "The type of answer that this question asks for is {}.",
    "emotion": "This tweet expresses {}.",
    "banking77": "This message to a bank is about {}.",
}
ANYJEV_LABELS = 26  # It refuses more.
SKEWED_TASKS = ("ag_news", "emotion")  # They have enough rows of one label.
SKEW = 0.85


class Duel(NamedTuple):
    """Whether each row of a task is right, by one of our methods and by its rival."""

    task: str
    ours: list[bool]
    theirs: list[bool]
    time_ratio: float | None = None


def demos(options: Namespace) -> Iterator[Duel]:
    return _duels(_shipped("label-sets", options))


def zero_shot(options: Namespace) -> Iterator[Duel]:
    """Time classify-plus where it first answered, as in this spec its replies come from the cache."""
    plus, results = _shipped("label-sets", options)[1::2], _shipped("label-sets-zero-shot", options)
    for duel, ours, theirs in zip(_duels(results), plus, results[::2], strict=True):
        timed = not (ours.cached_requests or theirs.cached_requests)
        yield duel._replace(
            time_ratio=(ours.seconds / ours.n) / (theirs.seconds / theirs.n) if timed else None
        )


def auto(options: Namespace) -> Iterator[Duel]:
    return _duels(_shipped("auto-on-choices", options))


def skewed(options: Namespace) -> Iterator[Duel]:
    spec = read_spec("label-sets")
    tasks = [{"name": skew(_task(name, options), options.limit or spec.limit)} for name in SKEWED_TASKS]
    return _duels(_run(spec.overridden(tasks=tasks), "label-sets-skewed", options))


def bart(options: Namespace) -> Iterator[Duel]:
    from transformers import pipeline

    loaded = cache(lambda: pipeline("zero-shot-classification", model=BART))
    folder = options.out / "label-peers"
    folder.mkdir(parents=True, exist_ok=True)

    def label(task: Task, texts: list[str]) -> list[str]:
        memory = folder / f"{task.name}_{digest([[BART, HYPOTHESES], task.digest])[:8]}.json"
        known = read_json(memory, "bart's answers") if memory.exists() else {}
        for text in (text for text in texts if text not in known):
            ranked = loaded()(text, _labels(task), hypothesis_template=HYPOTHESES[task.name], batch_size=16)
            known[text] = ranked["labels"][0]
            write_json(memory, known)
        return [known[text] for text in texts]

    return _against_peer(label, options)


def anyjev(options: Namespace) -> Iterator[Duel]:
    from anyjev_answers import answers

    lm = cotkit.connect(options.model, url=options.url, dtype=options.dtype or "auto")

    def label(task: Task, texts: list[str]) -> list[str] | None:
        labels = _labels(task)
        return (
            answers(lm, task.signature.instructions, labels, texts) if len(labels) <= ANYJEV_LABELS else None
        )

    return _against_peer(label, options)


PARTS: dict[str, tuple[str, Callable[[Namespace], Iterator[Duel]]]] = {
    "demos": ("classify-plus against classify", demos),
    "bart": ("classify-plus against bart-large-mnli", bart),
    "anyjev": ("classify-plus against AnyJev", anyjev),
    "zero-shot": ("classify-plus against zero-shot", zero_shot),
    "skewed": (f"classify-plus against classify, with one label at {SKEW:.0%}", skewed),
    "auto": ("auto against zero-shot", auto),
}


def skew(task: Task, rows: int) -> Task:
    """Return `rows` rows of which 85% have the commonest label, and as their pool others with that share."""
    [(commonest, _)] = Counter(example.answer for example in task.examples).most_common(1)
    shuffled = random.Random(0).sample(task.examples, len(task.examples))
    many = [example for example in shuffled if example.answer == commonest]
    few = [example for example in shuffled if example.answer != commonest]
    scored, ratio = round(SKEW * rows), (1 - SKEW) / SKEW
    pool = many[scored:] + few[rows - scored : round(ratio * len(many))]
    return replace(
        task, name=f"{task.name}-skewed", examples=many[:scored] + few[: rows - scored], train=pool
    )


def table(duels: Sequence[Duel]) -> Iterator[list[str]]:
    """Yield a row for each task, and one for all. Tasks have equally many rows, so that is their mean."""
    yield ["Task", "n", "Accuracy", "The rival's", "Difference", "p", "Times its time"]
    yield ["---"] * 7
    ours, theirs = (
        [each for duel in duels for each in duel.ours],
        [each for duel in duels for each in duel.theirs],
    )
    for duel in (*duels, Duel("all", ours, theirs)):
        difference = accuracy_difference(duel.ours, duel.theirs)
        yield [
            duel.task,
            str(difference.n),
            *(display.accuracy(wilson(sum(side), len(side))) for side in (duel.ours, duel.theirs)),
            display.gain(difference),
            display.p_value(difference.p),
            f"{duel.time_ratio:.2f}" if duel.time_ratio else "",
        ]


def _duels(results: Sequence[Result]) -> Iterator[Duel]:
    """Pair the two methods of each task, of which the rival comes first."""
    for theirs, ours in zip(results[::2], results[1::2], strict=True):
        yield Duel(ours.task, _marks(ours), _marks(theirs))


def _against_peer(label: Callable[[Task, list[str]], list[str] | None], options: Namespace) -> Iterator[Duel]:
    for ours in _shipped("label-sets", options)[1::2]:
        task = _task(ours.task, options)
        rows = [task.examples[row_id] for row_id in sorted(ours.grades)]
        if answers := label(task, [row.text for row in rows]):
            yield Duel(
                task.name, _marks(ours), [said == row.answer for said, row in zip(answers, rows, strict=True)]
            )


def _shipped(name: str, options: Namespace) -> list[Result]:
    spec = read_spec(name)
    if options.development:
        spec = spec.overridden(
            tasks=[{"name": each.name, "split": _development(each.name)} for each in spec.tasks]
        )
    return _run(spec, name, options)


def _run(spec: cotkit.Spec, name: str, options: Namespace) -> list[Result]:
    given = {
        key: value
        for key in ("url", "dtype", "data_dir", "limit", "pool_size")
        if (value := getattr(options, key))
    }
    out = options.out / (f"{name}-development" if options.development else name)
    results = cotkit.run(spec.overridden(models=options.model, out=out, **given))
    if failed := sum(result.failed for result in results):
        sys.exit(f"{failed} rows failed in {out}. Repeat the command to ask them again.")
    return results


def _task(name: str, options: Namespace) -> Task:
    return cotkit.load_task(
        name, data_dir=options.data_dir, split=_development(name) if options.development else None
    )


def _development(name: str) -> str | None:
    splits = TASKS[name].splits
    return splits.get("odd", splits["test"]).pool


def _labels(task: Task) -> list[str]:
    output: Any = task.outputs["answer"]
    return list(output.values)


def _marks(result: Result) -> list[bool]:
    return [mark.right for _, mark in sorted(result.grades.items())]


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"by default all of: {', '.join(PARTS)}")
    parser.add_argument("--development", action="store_true", help="use the splits for development")
    parser.add_argument("--limit", type=int, help="rows of each task, in place of the spec's")
    parser.add_argument("--out", type=Path, default=RUNS, help="where the run folders lie")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    for option in ("--url", "--dtype", "--data-dir", "--pool-size"):
        parser.add_argument(option, help="as for cotkit run")
    options = parser.parse_args(arguments)
    parts = options.parts or list(PARTS)
    if unknown := [part for part in parts if part not in PARTS]:
        parser.error(f"{unknown[0]} is no part. Choose from: {', '.join(PARTS)}.")
    if "anyjev" in parts and not find_spec("anyjev"):
        parser.error("AnyJev is not installed. See --help, or name the other parts.")

    for title, measure in map(PARTS.__getitem__, parts):
        lines = [f"| {' | '.join(row)} |" for row in table(list(measure(options)))]
        print("", title, "", *lines, sep="\n", flush=True)


if __name__ == "__main__":
    try:
        main()
    except Error as error:
        sys.exit(str(error))
