"""Measure "none of these" on Banking77, and "several" on the hotel messages of NLU++.

    python benchmarks/label_kinds.py
    python benchmarks/label_kinds.py several --development --limit 40 --only classify-plus

Each method keeps its program, answers and seconds in `--out`, so the same command carries on after a stop.
The rows of NLU++ are timed, and so never come from the reply cache.
"""

import random
import re
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import dspy
import numpy as np

import cotkit
from cotkit.execution.parallel import DEFAULT_CONCURRENCY
from cotkit.execution.rows import StopAtOutage, run_rows
from cotkit.experiments.sampling import pool_examples, scored_positions
from cotkit.files import read_json, write_json
from cotkit.metrics import accuracy_difference, wilson
from cotkit.metrics.stats import bootstrap
from cotkit.models import DEFAULT_MODEL
from cotkit.programs.label_sets import label_set_for
from cotkit.records import RUNS
from cotkit.report import display

BART = "facebook/bart-large-mnli"
LISTED_INTENTS = 10


class Answers(NamedTuple):
    values: list[Any]
    seconds: float  # With those of the compile.


def none(options: Namespace) -> Iterator[list[str]]:
    """Compare classify-plus with and without None, where a third of the rows are of other intents."""
    banking = _task("banking77", "train", options)
    listed = sorted(random.Random(options.seed).sample(banking.outputs["answer"].values, LISTED_INTENTS))
    signature = banking.signature.with_updated_fields("answer", type_=Literal[tuple(listed)])
    optional = signature.with_updated_fields("answer", type_=Literal[tuple(listed)] | None)
    order = pool_examples(replace(banking, train=[]), [], len(banking.examples), options.seed)
    others = pool_examples(banking, [], len(banking.train), options.seed) if banking.train else order[::-1]
    known, strangers = _mixed(order, listed, options.limit)
    pool = [row for rows in _mixed(others, listed, cotkit.ClassifyPlus.pool_size(signature)) for row in rows]

    with dspy.context(lm=_connect(options, cache=True)):
        ours = _answers("none", partial(_compiled, optional, pool), known + strangers, options).values
        theirs = _answers("one-label", partial(_compiled, signature, pool), known, options).values
    right, right_before = (
        [said == row.answer for said, row in zip(answers, known, strict=False)] for answers in (ours, theirs)
    )
    yield ["Rows", "n", "Right with None allowed", "Without", "Difference"]
    yield [
        "of the ten intents",
        str(len(known)),
        *(display.accuracy(wilson(sum(each), len(known))) for each in (right, right_before)),
        display.gain(accuracy_difference(right, right_before)),
    ]
    refused = wilson(ours[len(known) :].count(None), len(strangers))
    yield ["of other intents", str(len(strangers)), display.accuracy(refused), "0%", ""]


def several(options: Namespace) -> Iterator[list[str]]:
    """Compare with zero-shot, which `auto` took for a list of labels before `Classify` could give one."""
    task = _task("nlupp_hotels", "dev", options)
    scored = scored_positions(task, options.limit, options.seed)
    rows = [task.examples[at] for at in scored]
    pool = pool_examples(task, scored, cotkit.ClassifyPlus.pool_size(task.signature), options.seed)
    methods = {
        "zero-shot": partial(_answers, "zero-shot", partial(cotkit.CoT, task.signature)),
        "classify-plus": partial(_answers, "several", partial(_compiled, task.signature, pool)),
        "bart-large-mnli": partial(_bart, task),
    }
    with dspy.context(lm=_connect(options, cache=False)):
        found = {name: methods[name](rows, options) for name in options.only or methods}

    yield ["Method", "n", "Precision", "Recall", "Micro-F1", "Against the first", "Seconds a row"]
    counts = {name: _counts(answers.values, rows) for name, answers in found.items()}
    for name, own in counts.items():
        hits, given, golds = own.sum(axis=1)
        gain = bootstrap(lambda *both: _f1(*both[:3]) - _f1(*both[3:]), *own, *next(iter(counts.values())))
        yield [
            name,
            str(len(rows)),
            display.percent(hits / max(given, 1)),
            display.percent(hits / golds),
            display.accuracy(bootstrap(_f1, *own)[0]),
            "" if name == next(iter(counts)) else display.gain(gain[0]),
            f"{found[name].seconds / len(rows):.1f}" if found[name].seconds else "",
        ]


def _mixed(rows: Sequence[dspy.Example], listed: list[str], count: int) -> tuple[list[Any], list[Any]]:
    """Return the first rows of the listed intents, and half as many of the others."""
    known = [row for row in rows if row.answer in listed][: round(2 * count / 3)]
    return known, [row for row in rows if row.answer not in listed][: count - len(known)]


def _compiled(signature: type[dspy.Signature], pool: list[dspy.Example]) -> dspy.Module:
    return cotkit.ClassifyPlus().compile(cotkit.Classify(signature), trainset=[row.inputs() for row in pool])


def _answers(
    name: str, build: Callable[[], dspy.Module], rows: list[dspy.Example], options: Namespace
) -> Answers:
    saved, memory = options.out / f"{name}.program.json", options.out / f"{name}.json"
    known = read_json(memory, "the answers") if memory.exists() else {"answers": {}, "seconds": 0}
    if waiting := [at for at, row in enumerate(rows) if row.text not in known["answers"]]:
        dspy.settings.lm.backend.load()
        began = time.monotonic() - known["seconds"]

        def keep(answers: dict[str, Any]) -> None:
            known.update(answers=known["answers"] | answers, seconds=time.monotonic() - began)
            write_json(memory, known)

        if not saved.exists():
            build().save(saved)
            keep({})
        program = cotkit.load(saved)
        run_rows(
            lambda at: program(rows[at].text).answer,
            waiting,
            lambda attempt: attempt.error or keep({rows[attempt.position].text: attempt.outcome}),
            concurrency=options.concurrency,
            policy=StopAtOutage(program),
        )
    return Answers([known["answers"][row.text] for row in rows], known["seconds"])


def _bart(task: cotkit.Task, rows: list[dspy.Example], options: Namespace) -> Answers:
    """At a score of 0.5 it takes most labels, so it gets the threshold that suits these very rows best."""
    from transformers import pipeline

    loaded, memory = (
        cache(lambda: pipeline("zero-shot-classification", model=BART)),
        options.out / "bart.json",
    )
    # The descriptions are questions, and a hypothesis is a statement.
    labels = {
        re.sub(r"is the intent (.*)\?", r"The intent is \1.", text): name
        for name, text in label_set_for(task.signature, {}).described.items()
    }
    known = read_json(memory, "bart's scores") if memory.exists() else {}
    for text in (row.text for row in rows if row.text not in known):
        found = loaded()(
            text, list(labels), hypothesis_template="{}", multi_label=True, batch_size=len(labels)
        )
        known[text] = dict(zip(map(labels.get, found["labels"]), found["scores"], strict=True))
        write_json(memory, known)
    scores = [known[row.text] for row in rows]
    thresholds = np.quantile([list(each.values()) for each in scores], np.arange(0.5, 1, 0.005))
    tried = ([[name for name in each if each[name] > least] for each in scores] for least in thresholds)
    return Answers(max(tried, key=lambda answers: _f1(*_counts(answers, rows))), 0)


def _counts(answers: list[Any], rows: list[dspy.Example]) -> np.ndarray:
    """Return each row's right, given and gold labels, counted. An unread answer gives none."""
    pairs = [(set(said or ()), set(row.answer)) for said, row in zip(answers, rows, strict=True)]
    return np.array([(len(said & gold), len(said), len(gold)) for said, gold in pairs]).T


def _f1(hits: np.ndarray, given: np.ndarray, golds: np.ndarray) -> np.ndarray:
    return 2 * hits.sum(axis=-1) / (given + golds).sum(axis=-1)


def _task(name: str, development: str, options: Namespace) -> cotkit.Task:
    return cotkit.load_task(
        name, data_dir=options.data_dir, split=development if options.development else None
    )


def _connect(options: Namespace, *, cache: bool) -> dspy.BaseLM:
    return cotkit.connect(options.model, url=options.url, cache=cache)


if __name__ == "__main__":
    parts = {"none": none, "several": several}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="by default both")
    parser.add_argument("--only", action="append", choices=["zero-shot", "classify-plus", "bart-large-mnli"])
    parser.add_argument("--development", action="store_true", help="use the splits for development")
    parser.add_argument("--limit", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="of the rows, and of the ten intents")
    parser.add_argument("--out", type=Path, default=RUNS, help="where its folder lies")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--concurrency", type=int, default=DEFAULT_CONCURRENCY)
    parser.add_argument("--url")
    parser.add_argument("--data-dir", type=Path)
    options = parser.parse_args()
    split = "development" if options.development else "test"
    options.out /= f"label-kinds/{Path(options.model).name}-{split}-{options.seed}"
    options.out.mkdir(parents=True, exist_ok=True)
    for part in [options.part] if options.part else parts:
        header, *lines = parts[part](options)
        print("", *(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *lines)), sep="\n")
