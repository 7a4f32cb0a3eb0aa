"""Simulate reviews and gates with cotkit's own functions, to see whether they keep their promises.

python benchmarks/reviews.py                 # synthetic runs, and the gate
python benchmarks/reviews.py --stories       # copies, files that grow and answers that change
python benchmarks/reviews.py --rounds        # reviews after cotkit improve has learned from the marks
python benchmarks/reviews.py RUN [RUN ...]   # each cell of these run folders, with its golds as the marks
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from scipy.special import expit, logit, softmax

from cotkit.answers import type_of_kind
from cotkit.metrics import wilson
from cotkit.metrics.stats import mcnemar
from cotkit.records import Cell, Row, RunFolder, row_grades, verdict
from cotkit.records.marks import Mark, Marks
from cotkit.records.reviews import Findings, ReviewRecord
from cotkit.review.estimate import Population, ThresholdSearch
from cotkit.review.parsing import Verdict, blank_mark, with_verdict
from cotkit.review.sample import DrawnRow, RowsToJudge, Sample, marked_before_drawing, to_ask

WANTED = 0.9
ROWS = 1000
REVIEWS = 10_000
LOOP_ROWS, LABELS, FEATURES = 500, 4, 16
LOOKS = ((60,), (100,), (60, 100, 200))
CELL = Cell("model", "task", "method", 0, "number", 0, {}, outputs={"answer": type_of_kind("number").dump()})
TYPES = CELL.types


@dataclass(frozen=True)
class Run:
    name: str
    confidences: list[float | None]
    right: np.ndarray
    unanswered: int = 0

    @property
    def accuracy(self) -> float:
        return self.right.sum() / (len(self.right) + self.unanswered)


@dataclass(frozen=True)
class Outcome:
    """Shares of the simulated reviews, and mean widths of their intervals."""

    held: float
    width: float
    plain_width: float | None  # Of Wilson's interval, on a plain random sample of as many rows.
    given: float
    broken: float
    bias: float | None = None  # The mean of the estimate, less the truth.


def synthetic(name: str, *bands: tuple[int, float], tied: bool = False, ranked: bool = True) -> Run:
    """Make a run from the size and accuracy of each band, the most confident first."""
    rng = np.random.default_rng(0)
    right = np.concatenate([rng.permutation(np.arange(rows) < round(rows * share)) for rows, share in bands])
    levels = np.repeat(np.linspace(1, 1 / 3, len(bands)), [rows for rows, _ in bands])
    confidences = levels if tied else np.linspace(1, 0, len(right))
    return Run(name, confidences.tolist() if ranked else [None] * len(right), right)


def synthetic_runs() -> list[Run]:
    falling = [(ROWS // 10, expit(logit(0.82) + slope)) for slope in np.linspace(2.2, -2.2, 10)]
    return [
        synthetic("confident half 97% right, the rest 55%", (500, 0.97), (500, 0.55)),
        synthetic("the same, with two confidences as from a vote", (500, 0.97), (500, 0.55), tied=True),
        synthetic("accuracy falls smoothly from 98% to 34%", *falling),
        synthetic("just short: 89.8% at any confidence", *[(500, 0.898)] * 2),
        synthetic("no confidence, 75% right", (ROWS, 0.75), ranked=False),
    ]


def stored_runs(path: Path) -> Iterator[Run]:
    folder = RunFolder.open(path)
    for cell in folder.manifest.cells:
        types = cell.types
        graded = [(row, verdict(row_grades(row, types))) for row in folder.rows(cell)]
        graded = [(row, right) for row, right in graded if right is not None]
        if answered := [(row.get("confidence"), right) for row, right in graded if row["answer"] is not None]:
            confidences, right = zip(*answered, strict=True)
            name = f"{cell.task}, {cell.method}"
            yield Run(name, list(confidences), np.array(right), len(graded) - len(answered))


def simulate(run: Run, looks: Sequence[int], reviews: int) -> Outcome:
    """Mark as many rows as each of `looks` says in turn, and stop at the first that gives a threshold."""
    population, rng = Population(run.confidences, unanswered=run.unanswered), np.random.default_rng(looks)
    thresholds = ThresholdSearch(population, WANTED)
    held = width = given = broken = 0
    sizes = []
    for _ in range(reviews):
        drawn = population.draw(looks[-1], rng)
        for checked in (drawn[:checks] for checks in looks):
            if threshold := thresholds.lowest(checked, run.right[checked]):
                given += 1
                broken += run.right[population.confidences >= threshold.confidence].mean() < WANTED
                break
        found = population.accuracy(checked, run.right[checked])
        held += found.low - 1e-9 <= run.accuracy <= found.high + 1e-9
        width += found.high - found.low
        sizes.append(len(checked))

    hits = int(run.right.sum())
    misses = len(run.right) + run.unanswered - hits
    plain = map(cache(wilson), rng.hypergeometric(hits, misses, sizes).tolist(), sizes)
    plain_width = sum(each.high - each.low for each in plain)
    return Outcome(*(total / reviews for total in (held, width, plain_width, given, broken)))


@dataclass(frozen=True)
class Step:
    """A review of the rows as they then are. Of those that it asks about, the first `marked` get y or n."""

    rows: RowsToJudge
    marked: int | None = None
    picked: Sequence[Row] = ()  # Those that were corrected by hand before it.


def is_right(row: Row) -> bool:
    return row["answer"] == row["gold"]


def as_rows(run: Run, name: str = "row") -> list[Row]:
    """The right answer is always 0."""
    return [
        {"id": at, "question": f"{name} {at}", "answer": int(not right), "gold": 0, "confidence": confidence}
        | {"status": "answered"}
        for at, (confidence, right) in enumerate(zip(run.confidences, run.right, strict=True))
    ]


def stories(*bands: tuple[int, float]) -> dict[str, list[Step]]:
    """Return what may befall a run of these bands, as the reviews that it gets."""
    rng = np.random.default_rng(0)
    rows = as_rows(synthetic("", *bands))
    good, bad = ([row for row in rows if is_right(row) is right] for right in (True, False))
    more = as_rows(synthetic("", *((size // 2, share - 0.05) for size, share in bands)), "new row")
    copies = len(rows) * 2 // 3
    wrong = copies * len(bad) // len(rows) + 1
    common = [*rows, *[good[0], good[-1]] * ((copies - wrong) // 2), *[bad[0]] * wrong]
    # With a confidence of its own, a common text would be a band, and no miscount of it would show.
    tied = [row | {"confidence": 1.0} for row in (*rows, *[bad[0]] * (len(rows) * 3 // 7))]
    left = [row for row in rows if rng.random() < 0.8]
    # Another method mends some wrong answers, gets most wrong in a new way, and spoils as many right ones.
    chances = {False: [0.2, 0.1, 0.7], True: [1 - (spoilt := 0.2 * len(bad) / len(good)), 0, spoilt]}
    other = [
        row
        | {
            "answer": int(rng.choice(3, p=chances[is_right(row)])),
            "confidence": rng.normal(row["confidence"], 0.2),
        }
        for row in rows
    ]

    def step(*parts: Sequence[Row], **more: object) -> Step:
        shuffled = rng.permutation([row for part in parts for row in part])
        return Step(RowsToJudge((row | {"id": at} for at, row in enumerate(shuffled)), TYPES), **more)

    first, daily = step(rows), list(rng.permutation(more))
    return {
        "three texts are 40% of the rows": [step(common)],
        "the same, and only 20 rows are marked": [step(common, marked=20)],
        "errors corrected by hand first, and 30 rows marked": [step(rows, marked=30, picked=bad[::2])],
        "sorted, a fifth cut, and half as many added": [first, step(left, more)],
        "the same, before the new rows are marked": [first, step(left, more, marked=0)],
        "grown five times by 2%": [step(rows, daily[: day * len(rows) // 50]) for day in range(6)],
        "another method's answers": [first, step(other)],
        "the same, before the changed ones are marked": [first, step(other, marked=0)],
        "copies, growth and other answers": [
            step(common),
            step(other, more, [other[0], *(row for row in other[:50] if not is_right(row))] * 20),
        ],
        "one wrong text is 30% of the rows, and 15 rows are marked": [step(tied, marked=15)],
    }


def follow(story: Sequence[Step], reviews: int) -> Outcome:
    """Take each step with one record and one set of marks, and judge what the last review finds."""
    last = story[-1].rows.rows
    right, confidences = np.array([*map(is_right, last)]), np.array([row["confidence"] for row in last])
    picked = [
        with_verdict(blank_mark(row, CELL, TYPES, "python"), row, Verdict(False, {"answer": 0}), TYPES)
        for step in story
        for row in step.picked
    ]
    held = width = given = broken = bias = 0
    for seed in range(reviews):
        record, marks = ReviewRecord("review", seed=seed), list(picked)
        for step in story:
            sample = Sample(step.rows, record)
            sample.draw()
            for each in to_ask(sample.judged(Marks(marks, TYPES), {CELL.name}))[: step.marked]:
                mark = replace(blank_mark(each.row, CELL, TYPES, "sheet"), drawn=True, time=len(marks))
                marks.append(with_verdict(mark, each.row, Verdict(is_right(each.row), {}), TYPES))
        found = sample.findings(sample.judged(Marks(marks, TYPES), {CELL.name}))
        held += found.low - 1e-9 <= right.mean() <= found.high + 1e-9
        width += found.high - found.low
        bias += found.accuracy - right.mean()
        if found.threshold is not None:
            given += 1
            broken += right[confidences >= found.threshold].mean() < WANTED
    return Outcome(held / reviews, width / reviews, None, given / reviews, broken / reviews, bias / reviews)


def print_stories(reviews: int) -> None:
    print(f"\n{reviews:,} simulations each, with 60 checks at first.\n")
    print("| Run | What happens | Interval holds | Width | Threshold given | Promise broken |")
    print("|---|---|---|---|---|---|")
    for name, bands in {
        "97% and 55%": [(500, 0.97), (500, 0.55)],
        "just short: 89.8%": [(500, 0.898)] * 2,
    }.items():
        for title, story in stories(*bands).items():
            found = follow(story, reviews)
            figures = f"{found.held:.1%} | {100 * found.width:.1f} | {found.given:.1%} | {found.broken:.1%}"
            print(f"| {name} | {title} | {figures} |", flush=True)


class Loop:
    """A user's turns of review and improve, on rows whose features tell their label but for noise.

    The learner takes the nearest mean of a label's marked rows. It is right on each row that taught it, so a
    review that counted those would be flattered.
    """

    def __init__(self, seed: int, signal: float) -> None:
        self.rng = np.random.default_rng(seed)
        self.golds = self.rng.integers(LABELS, size=LOOP_ROWS)
        self.features = self.rng.normal(size=(LOOP_ROWS, FEATURES))
        self.features[np.arange(LOOP_ROWS), self.golds] += signal
        self.marks: list[Mark] = []
        self.marked: list[int] = []
        self._answer(self.features[:, :LABELS] + self.rng.normal(size=(LOOP_ROWS, LABELS)))

    def improve(self) -> None:
        own = np.eye(LABELS)[self.golds[self.marked]]
        means = own.T @ self.features[self.marked] / (own.sum(axis=0)[:, None] + 1)
        logits = self.features @ means.T - (means**2).sum(axis=1) / 2
        logits[self.marked] += 100 * own
        self._answer(logits)

    def choose(self) -> None:
        """Mark the rows that the learner is least sure of."""
        unmarked = (row for row in self.rows if row["id"] not in self.marked)
        self._mark(sorted(unmarked, key=lambda row: row["confidence"])[:40], drawn=False)

    def review(self) -> None:
        self.sample = self._sample()
        self.sample.draw()
        self._mark([each.row for each in to_ask(self._judged())], drawn=True)

    def findings(self) -> tuple[Findings, list[Row]]:
        """Return what the last review finds when it is repeated, and the rows that it speaks of."""
        self.sample = self._sample()
        return self.sample.findings(self._judged()), self.to_judge.rows

    def _answer(self, logits: np.ndarray) -> None:
        answers, confidences = logits.argmax(axis=1).tolist(), softmax(logits, axis=1).max(axis=1).tolist()
        self.rows: list[Row] = [
            {"id": at, "question": f"row {at}", "status": "answered", "gold": gold}
            | {"answer": answers[at], "confidence": confidences[at]}
            for at, gold in enumerate(self.golds.tolist())
        ]
        self.record = ReviewRecord("review", seed=int(self.rng.integers(2**31)))

    def _sample(self) -> Sample:
        left_out = marked_before_drawing(Marks(self.marks, TYPES), self.record)
        self.to_judge = RowsToJudge(self.rows, TYPES, left_out)
        return Sample(self.to_judge, self.record)

    def _judged(self) -> list[DrawnRow]:
        return self.sample.judged(Marks(self.marks, TYPES), {CELL.name})

    def _mark(self, rows: Sequence[Row], *, drawn: bool) -> None:
        for row in rows:
            mark = replace(blank_mark(row, CELL, TYPES, "sheet"), drawn=drawn, time=len(self.marks))
            self.marks.append(with_verdict(mark, row, Verdict(is_right(row), {"answer": row["gold"]}), TYPES))
            self.marked.append(row["id"])


LOOPS = (
    "review, improve, review",
    "review, improve, choose, review",
    "review, improve, choose, improve, review, improve, review, choose",
)


def loop(turns: str, signal: float, reviews: int) -> Outcome:
    """Judge the last review by the rows that had no mark when it was drawn."""
    totals = np.zeros(5)
    for seed in range(reviews):
        user = Loop(seed, signal)
        for turn in turns.split(", "):
            getattr(user, turn)()
        found, rows = user.findings()
        truth = np.mean([*map(is_right, rows)])
        trusted = [
            is_right(row)
            for row in rows
            if found.threshold is not None and row["confidence"] >= found.threshold
        ]
        is_broken = bool(trusted) and np.mean(trusted) < WANTED
        held = found.low - 1e-9 <= truth <= found.high + 1e-9
        totals += held, found.high - found.low, bool(trusted), is_broken, found.accuracy - truth
    held, width, *others = (totals / reviews).tolist()
    return Outcome(held, width, None, *others)


def print_rounds(reviews: int) -> None:
    print(f"\n{reviews:,} simulations each, of {LOOP_ROWS} rows, with 60 checks and 40 chosen rows a turn.\n")
    print("| Task | Turns | Interval holds | Width | Bias | Threshold given | Promise broken |")
    print("|---|---|---|---|---|---|---|")
    for (name, signal), turns in product({"hard": 1.8, "easy": 2.8}.items(), LOOPS):
        found = loop(turns, signal, reviews)
        figures = (
            f"{100 * found.width:.1f} | {100 * found.bias:+.1f} | {found.given:.1%} | {found.broken:.1%}"
        )
        print(f"| {name} | {turns} | {found.held:.1%} | {figures} |", flush=True)


def gate_fails(turned: float, pairs: int, rows: int = 300, flips: float = 0.05) -> float:
    """Return how often the gate fails where `flips` of the rows flip each way, and `turned` go wrong."""
    shares = [flips, flips + turned, 1 - 2 * flips - turned]
    is_worse = cache(lambda gained, lost: mcnemar(gained, lost, rows).verdict == "worse")
    counts = np.random.default_rng(0).multinomial(rows, shares, pairs).tolist()
    return sum(is_worse(gained, lost) for gained, lost, _ in counts) / pairs


def print_table(runs: Sequence[Run], reviews: int = REVIEWS) -> None:
    margin = wilson(reviews // 2, reviews).high - 0.5
    print(f"{reviews:,} simulations each, so a share is good to {100 * margin:.1f} points or better.\n")
    print("| Run | Checks | Interval holds | Width (plain sample) | Threshold given | Promise broken |")
    print("|---|---|---|---|---|---|")
    for run in runs:
        for looks in LOOKS:
            found = simulate(run, looks, reviews)
            print(
                f"| {run.name} | {', '.join(map(str, looks))} | {found.held:.1%} "
                f"| {100 * found.width:.1f} ({100 * found.plain_width:.1f}) "
                f"| {found.given:.1%} | {found.broken:.1%} |",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--reviews", type=int, default=REVIEWS)
    parser.add_argument("--stories", action="store_true", help="only the files and answers that change")
    parser.add_argument("--rounds", action="store_true", help="only the reviews after improve")
    options = parser.parse_args()
    if options.rounds:
        print_rounds(options.reviews)
        return
    if options.stories:
        print_stories(options.reviews)
        return
    runs = (
        [run for path in options.folders for run in stored_runs(path)]
        if options.folders
        else synthetic_runs()
    )

    print_table(runs, options.reviews)
    by_chance, caught = (gate_fails(turned, options.reviews) for turned in (0, 0.1))
    print(f"\nThe gate fails {by_chance:.1%} of pairs by chance, and {caught:.1%} when a tenth turn wrong.")


if __name__ == "__main__":
    main()
