"""Score the rows of a run folder, and compare each method with the baseline. No model is needed."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from statistics import mean, stdev
from typing import Any, NamedTuple

from cotkit import metrics
from cotkit.experiments.folder import Cell, Compilation, RunFolder
from cotkit.experiments.rows import cost_of
from cotkit.metrics import Difference, Estimate
from cotkit.models import Cost

# Benchmarks that borrow a question often space and punctuate it anew.
_TYPOGRAPHY = re.compile(r"[\s,]|\.(?!\d)")


class Mark(NamedTuple):
    """Whether a row was right. `question` is a hash that its question has in any task."""

    question: int
    right: bool


@dataclass(kw_only=True)
class Result:
    """The score and cost of one model, task, method and seed. Cost covers the scored rows alone."""

    model: str
    task: str
    method: str
    seed: int
    n: int = 0
    failed: int = 0  # Errors. They stay in the denominator of an accuracy.
    unanswered: int = 0  # Replies with no answer in them.
    cut_off: int = 0
    graded: int = 0  # The rows behind the score: those with a label and, for a correlation, an answer.
    metric: str | None = None  # "accuracy" or "pearson"; None without labels.
    score: float | None = None
    low: float | None = None
    high: float | None = None
    undefined: str | None = None  # Why a correlation has no value.
    spearman: Estimate | None = None
    annotators: list[Estimate | None] = field(default_factory=list)  # Pearson's r against each.
    baseline: str | None = None
    difference: Difference | None = None  # From the baseline; its p-value has Holm's correction.
    requests: int = 0
    cached_requests: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    seconds: float = 0.0
    first_error: str | None = None
    mlflow_run_id: str | None = None
    cell: Cell = field(repr=False)
    compilation: Compilation | None = field(default=None, repr=False)
    marks: dict[int, Mark] = field(default_factory=dict, repr=False, compare=False)  # By the row's id.

    def to_dict(self) -> dict[str, Any]:
        """Return the figures as plain data, as `cotkit run --json` prints them."""
        figures = asdict(replace(self, compilation=None, marks={}))
        del figures["cell"], figures["compilation"], figures["marks"]
        figures["kind"] = self.cell.kind
        if self.compilation:
            figures["pool"] = asdict(self.compilation.pool_cost)
            figures["selection"] = asdict(self.compilation.cost)
            figures["scored_demos"] = sum(demo.scored for demo in self.compilation.demos)
        return figures


@dataclass(frozen=True)
class Spread:
    """A method's scores over several seeds."""

    model: str
    task: str
    method: str
    metric: str | None
    seeds: int
    mean: float
    stdev: float


# A graded row's prediction and gold score, or whether it is right and None, by the row's id.
_Grades = dict[int, tuple[Any, Any]]


def read_results(folder: RunFolder, cells: Sequence[Cell] | None = None) -> list[Result]:
    """Return a result for each of `cells` that is finished; by default, for all in the folder."""
    scored = [_score(folder, cell) for cell in (folder.manifest.cells if cells is None else cells)]
    finished = [(result, grades) for result, grades in scored if result.n == result.cell.n]
    families = defaultdict(list)
    for result, grades in finished:
        families[result.model, result.task, result.seed].append((result, grades))
    for family in families.values():
        _compare(family, folder.manifest.baseline)
    return [result for result, _ in finished]


def spreads(results: Sequence[Result]) -> list[Spread]:
    scores = defaultdict(list)
    for result in results:
        if result.score is not None:
            scores[result.model, result.task, result.method, result.metric].append(result.score)
    return [Spread(*key, len(seen), mean(seen), stdev(seen)) for key, seen in scores.items() if len(seen) > 1]


def _score(folder: RunFolder, cell: Cell) -> tuple[Result, _Grades]:
    result = Result(model=cell.model, task=cell.task, method=cell.method, seed=cell.seed, cell=cell)
    cost = Cost()
    grades: _Grades = {}
    panel: list[tuple[float, list[float]]] = []
    for row in folder.rows(cell):
        result.n += 1
        result.failed += row["status"] == "failed"
        result.unanswered += row["status"] not in ("answered", "failed")
        result.cut_off += row.get("cut_off", False)
        result.first_error = result.first_error or row.get("error")
        cost.add(cost_of(row))
        if "correct" in row:
            result.metric = "accuracy"
            grades[row["id"]] = (row["correct"], None)
            wording = _TYPOGRAPHY.sub("", f"{row['question']}{row.get('choices', '')}".casefold())
            result.marks[row["id"]] = Mark(hash(wording), row["correct"])
        elif "gold" in row:
            result.metric = "pearson"
            if row["answer"] is not None:
                grades[row["id"]] = (row["answer"], row["gold"])
                panel += [(row["answer"], row["annotators"])] if "annotators" in row else []
    result = replace(result, graded=len(grades), compilation=folder.compilation(cell), **vars(cost))

    predicted, gold = ([grades[row_id][side] for row_id in sorted(grades)] for side in (0, 1))
    score = None
    if result.metric == "accuracy":
        score = metrics.wilson(sum(predicted), len(predicted))
    elif result.metric == "pearson":
        score = metrics.correlation(predicted, gold)
        result.spearman = metrics.correlation(predicted, gold, ranks=True)
        result.undefined = metrics.why_undefined(predicted, gold)
        by_annotator = zip(*(marks for _, marks in panel), strict=False)
        result.annotators = [
            metrics.correlation([ours for ours, _ in panel], marks) for marks in by_annotator
        ]
    if score:
        result.score, result.low, result.high = score.value, score.low, score.high
    return result, grades


def _compare(family: list[tuple[Result, _Grades]], baseline_name: str | None) -> None:
    """Compare the methods of one model, task and seed with the named baseline, or else the first."""
    baseline, baseline_grades = next((each for each in family if each[0].method == baseline_name), family[0])
    compared: list[tuple[Result, Difference]] = []
    for result, grades in family:
        result.baseline = None if result is baseline or result.metric is None else baseline.method
        shared = sorted(grades.keys() & baseline_grades.keys())
        if result is baseline or not shared:
            continue
        ours, theirs = ([side[row_id][0] for row_id in shared] for side in (grades, baseline_grades))
        if result.metric == "accuracy":
            compared.append((result, metrics.accuracy_difference(ours, theirs)))
        elif difference := metrics.correlation_difference(ours, theirs, [grades[i][1] for i in shared]):
            compared.append((result, difference))
    corrected = metrics.holm([difference.p for _, difference in compared])
    for (result, difference), p in zip(compared, corrected, strict=True):
        result.difference = replace(difference, p=p)
