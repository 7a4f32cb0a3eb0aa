"""Score the rows of a run folder, and compare each method with the baseline. No model is needed."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from statistics import mean, stdev
from typing import Any, NamedTuple

from cotkit import metrics
from cotkit.metrics import Difference, Estimate
from cotkit.models import Cost
from cotkit.records.folder import Cell, Compilation, RunFolder
from cotkit.records.rows import cost_of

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


class _Rating(NamedTuple):
    predicted: float
    gold: float
    annotators: list[float] | None


class _Scored(NamedTuple):
    result: Result
    ratings: dict[int, _Rating]  # Of the pairs that have a label and an answer, by the row's id.


def read_results(folder: RunFolder, cells: Sequence[Cell] | None = None) -> list[Result]:
    """Return a result for each of `cells` that is finished; by default, for all in the folder."""
    scored = [_score(folder, cell) for cell in (folder.manifest.cells if cells is None else cells)]
    finished = [each for each in scored if each.result.n == each.result.cell.n]
    families = defaultdict(list)
    for each in finished:
        families[each.result.model, each.result.task, each.result.seed].append(each)
    for family in families.values():
        _compare(family, folder.manifest.baseline)
    return [each.result for each in finished]


def spreads(results: Sequence[Result]) -> list[Spread]:
    scores = defaultdict(list)
    for result in results:
        if result.score is not None:
            scores[result.model, result.task, result.method, result.metric].append(result.score)
    return [Spread(*key, len(seen), mean(seen), stdev(seen)) for key, seen in scores.items() if len(seen) > 1]


def _score(folder: RunFolder, cell: Cell) -> _Scored:
    result = Result(model=cell.model, task=cell.task, method=cell.method, seed=cell.seed, cell=cell)
    cost = Cost()
    ratings = {}
    for row in folder.rows(cell):
        result.n += 1
        result.failed += row["status"] == "failed"
        result.unanswered += row["status"] not in ("answered", "failed")
        result.cut_off += row.get("cut_off", False)
        result.first_error = result.first_error or row.get("error")
        cost.add(cost_of(row))
        if "correct" in row:
            result.metric = "accuracy"
            wording = _TYPOGRAPHY.sub("", f"{row['question']}{row.get('choices', '')}".casefold())
            result.marks[row["id"]] = Mark(hash(wording), row["correct"])
        elif "gold" in row:
            result.metric = "pearson"
            if row["answer"] is not None:
                ratings[row["id"]] = _Rating(row["answer"], row["gold"], row.get("annotators"))
    graded = len(result.marks or ratings)
    result = replace(result, graded=graded, compilation=folder.compilation(cell), **vars(cost))

    if result.metric == "accuracy":
        _set_score(result, metrics.wilson(sum(mark.right for mark in result.marks.values()), graded))
    elif result.metric == "pearson":
        _set_correlations(result, [ratings[row_id] for row_id in sorted(ratings)])
    return _Scored(result, ratings)


def _set_score(result: Result, score: Estimate | None) -> None:
    if score:
        result.score, result.low, result.high = score.value, score.low, score.high


def _set_correlations(result: Result, ratings: list[_Rating]) -> None:
    predicted, gold = [rating.predicted for rating in ratings], [rating.gold for rating in ratings]
    _set_score(result, metrics.correlation(predicted, gold))
    result.spearman = metrics.correlation(predicted, gold, ranks=True)
    result.undefined = metrics.why_undefined(predicted, gold)
    ours = [rating.predicted for rating in ratings if rating.annotators]
    by_annotator = zip(*(rating.annotators for rating in ratings if rating.annotators), strict=False)
    result.annotators = [metrics.correlation(ours, theirs) for theirs in by_annotator]


def _compare(family: list[_Scored], baseline_name: str | None) -> None:
    """Compare the methods of one model, task and seed with the named baseline, or else the first."""
    baseline = next((each for each in family if each.result.method == baseline_name), family[0])
    compared: list[tuple[Result, Difference]] = []
    for each in family:
        if each is not baseline and each.result.metric:
            each.result.baseline = baseline.result.method
            if difference := _difference(each, baseline):
                compared.append((each.result, difference))
    corrected = metrics.holm([difference.p for _, difference in compared])
    for (result, difference), p in zip(compared, corrected, strict=True):
        result.difference = replace(difference, p=p)


def _difference(ours: _Scored, theirs: _Scored) -> Difference | None:
    """Pair the rows that are graded on both sides."""
    if marked := ours.result.marks.keys() & theirs.result.marks.keys():
        return metrics.accuracy_difference(
            [ours.result.marks[row_id].right for row_id in marked],
            [theirs.result.marks[row_id].right for row_id in marked],
        )
    if rated := sorted(ours.ratings.keys() & theirs.ratings.keys()):
        return metrics.correlation_difference(
            [ours.ratings[row_id].predicted for row_id in rated],
            [theirs.ratings[row_id].predicted for row_id in rated],
            [ours.ratings[row_id].gold for row_id in rated],
        )
    return None
