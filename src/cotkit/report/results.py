"""Score the rows of a run folder, and compare each method with the baseline. No model is needed.

The stored answers are always graded again, so that rows from several releases are graded alike.
"""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, astuple, dataclass, field, replace
from typing import Any, NamedTuple

from cotkit import __version__, metrics
from cotkit.answers import AnswerType
from cotkit.answers.types import ListOf
from cotkit.errors import InputError
from cotkit.files import digest
from cotkit.metrics import Difference, Estimate
from cotkit.metrics.stats import roc_auc
from cotkit.models import Cost
from cotkit.records import Cell, Compilation, RunFolder
from cotkit.records.manifest import file_hash
from cotkit.records.reviews import Findings, review_findings
from cotkit.records.rounds import Round, read_round
from cotkit.records.rows import (
    OutputTypes,
    Row,
    cost_of,
    graded,
    row_choices,
    row_golds,
    row_inputs,
    row_outputs,
)
from cotkit.report.confusion import ConfusionMatrix, FieldScore, Matches, micro_f1

_CASCADE = "classify-cascade"  # Its sources are listed even where the model answered every row.

# Benchmarks that borrow a question often space and punctuate it anew.
_TYPOGRAPHY = re.compile(r"[\s,]|\.(?!\d)")

logger = logging.getLogger(__name__)


class GradedRow(NamedTuple):
    """Whether a row was right. `question` is a number that its inputs have in any task of the folder."""

    question: int
    right: bool


class Rating(NamedTuple):
    """The scores of a pair of sentences."""

    predicted: float
    gold: float
    annotators: list[float] | None


@dataclass
class SourceScore:
    """The rows that the language model was asked for, or those that the embeddings answered alone."""

    rows: int = 0
    graded: int = 0
    right: int = 0
    cost: Cost = field(default_factory=Cost)

    def add(self, row: Row, grades: dict[str, bool]) -> None:
        self.rows += 1
        self.graded += bool(grades)
        self.right += bool(grades) and all(grades.values())
        self.cost.add(cost_of(row))

    @property
    def accuracy(self) -> Estimate | None:
        return metrics.wilson(self.right, self.graded) if self.graded else None

    @property
    def figures(self) -> dict[str, float]:
        accuracy = with_interval("accuracy", self.accuracy)
        return {"rows": self.rows, "graded": self.graded} | accuracy | asdict(self.cost)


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
    fields: dict[str, FieldScore] = field(default_factory=dict)  # Of several or optional outputs, or a list.
    micro_f1: float | None = None  # Over the values of all those.
    sources: dict[str, SourceScore] = field(default_factory=dict)  # Of a cascade.
    confidence_auc: Estimate | None = None  # The area under the ROC curve, for a right answer.
    review: Findings | None = None  # What a person's marks show.
    round: Round | None = None  # For a round of `cotkit improve`, what it learned from and gained.
    taught: int = 0  # The rows whose golds do not count, as their marks taught that round.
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
    reused: bool = False  # An earlier command asked for all its rows, and bore their cost.
    first_error: str | None = None
    mlflow_run_id: str | None = None
    cell: Cell = field(repr=False)
    compilation: Compilation | None = field(default=None, repr=False)
    grades: dict[int, GradedRow] = field(default_factory=dict, repr=False, compare=False)  # By the row's id.
    ratings: dict[int, Rating] = field(default_factory=dict, repr=False, compare=False)  # By the row's id.
    confusions: dict[str, ConfusionMatrix] = field(default_factory=dict, repr=False)  # Of each closed choice.

    @property
    def estimate(self) -> Estimate | None:
        """The score with its interval."""
        return Estimate.of(self.score, self.low, self.high)

    @property
    def cost(self) -> Cost:
        return cost_of(vars(self))

    @property
    def all_cut_off(self) -> bool:
        return 0 < self.cut_off == self.n - self.failed

    @property
    def labels(self) -> dict[str, ConfusionMatrix]:
        """The outputs that have a fixed list of labels."""
        return {name: confusion for name, confusion in self.confusions.items() if confusion.labels}

    @property
    def macro_f1(self) -> float | None:
        """That of the one output. With several, each has its own."""
        return next((each.macro_f1 for each in self.labels.values() if len(self.cell.types) == 1), None)

    @property
    def round_figures(self) -> dict[str, Any]:
        found = vars(self.round) if self.round else {}
        return {name: figure for name, figure in found.items() if name not in ("taught", "format")}

    def to_dict(self) -> dict[str, Any]:
        """Return the figures as plain data, as `cotkit run --json` prints them."""
        bulky: dict[str, Any] = {"compilation": None, "grades": {}, "ratings": {}, "confusions": {}}
        figures = {name: each for name, each in asdict(replace(self, **bulky)).items() if name not in bulky}
        figures |= {"kind": self.cell.kind, "auto": figures.pop("cell")["auto"], "macro_f1": self.macro_f1}
        figures["labels"] = {
            output: {label: asdict(score) for label, score in confusion.scores.items()}
            for output, confusion in self.labels.items()
        }
        figures["sources"] = {name: source.figures for name, source in self.sources.items()}
        figures["round"] = self.round_figures or None
        figures["note"] = self.compilation and self.compilation.note
        figures["teacher"] = self.compilation and self.compilation.teacher
        if self.compilation:
            figures["pool"] = asdict(self.compilation.pool_cost)
            figures["selection"] = asdict(self.compilation.cost)
            figures["scored_demos"] = sum(demo.scored for demo in self.compilation.demos)
        return figures


def with_interval(name: str, estimate: Estimate | None) -> dict[str, float]:
    if estimate is None:
        return {}
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def total_cost(costs: Iterable[Cost]) -> Cost:
    total = Cost()
    for cost in costs:
        total.add(cost)
    return total


def read_results(folder: RunFolder, cells: Sequence[Cell] | None = None) -> list[Result]:
    """Return a result for each of `cells` that is finished; by default, for all in the folder.

    A method is always compared with all that the folder holds, so its figures do not depend on `cells`.
    """
    wanted = folder.manifest.cells if cells is None else cells
    families: dict[tuple[str, str, int], list[Result]] = {_family(cell): [] for cell in wanted}
    for cell in folder.manifest.cells:
        if _family(cell) in families and (result := _score(folder, cell)).n == cell.n:
            families[_family(cell)].append(result)
    for family in filter(None, families.values()):
        _compare(family, folder.manifest.baseline)
    results = {result.cell.name: result for family in families.values() for result in family}
    return [results[cell.name] for cell in wanted if cell.name in results]


def review_of(folder: RunFolder, cell: Cell) -> Findings | None:
    """Return what the marks last showed. A damaged review never keeps a run from being reported."""
    try:
        return review_findings(folder, cell)
    except InputError as error:
        logger.warning("%s", error)
        return None


def content_digest(folder: RunFolder, result: Result) -> str:
    """Return a hash of all that a result's figures and artifacts are made from. A review changes neither."""
    figures = replace(result, review=None, reused=False, mlflow_run_id=None).to_dict()
    return digest(
        [__version__, figures, asdict(result.cell), list(map(file_hash, folder.files(result.cell)))]
    )


def _family(cell: Cell) -> tuple[str, str, int]:
    """Return what the cells that are compared have in common."""
    return cell.model, cell.task, cell.seed


def _score(folder: RunFolder, cell: Cell) -> Result:
    result = Result(model=cell.model, task=cell.task, method=cell.method, seed=cell.seed, cell=cell)
    result.compilation, result.reused = folder.compilation(cell), cell.name in folder.reused
    result.review = review_of(folder, cell)
    result.round = read_round(folder, cell) if cell.improves else None
    taught = set(result.round.taught if result.round else ())
    types, confidences = cell.types, {}
    by_field = {name: Matches() for name, each in types.items() if len(types) > 1 or _is_sparse(each)}
    sources = {"model": SourceScore(), "embedding": SourceScore()}
    result.confusions = {name: empty for name, each in types.items() if (empty := ConfusionMatrix.of(each))}
    has_other_tasks = any(other.task != cell.task for other in folder.manifest.cells)
    for row in folder.rows(cell):
        result.n += 1
        result.failed += row["status"] == "failed"
        result.unanswered += row["status"] not in ("answered", "failed")
        result.cut_off += row.get("cut_off", False)
        result.first_error = result.first_error or row.get("error")

        outputs, golds = row_outputs(row, types), row_golds(row, types)
        if golds and taught and digest(row_inputs(row)) in taught:
            golds, result.taught = {}, result.taught + 1
        grades = graded(row, outputs, golds) if golds else {}
        sources[row.get("source", "model")].add(row, grades)
        for name, confusion in result.confusions.items():
            confusion.add(name, outputs, golds, right=grades.get(name, False))
        if grades:
            result.metric = "accuracy"
            question = _question_hash(row, types) if has_other_tasks else row["id"]
            result.grades[row["id"]] = GradedRow(question, all(grades.values()))
            if row["status"] == "answered" and "confidence" in row:
                confidences[row["id"]] = row["confidence"]
            for name in by_field.keys() & grades.keys():
                by_field[name].add(types[name], outputs.read.get(name), golds.get(name), right=grades[name])
        elif cell.is_similarity and golds:
            result.metric = "pearson"
            [gold], [predicted] = golds.values(), outputs.values.values()
            if predicted is not None:
                result.ratings[row["id"]] = Rating(predicted, gold, row.get("annotators"))

    result.graded = len(result.grades or result.ratings)
    if result.metric == "accuracy":
        _set_accuracy(result, confidences)
    elif result.metric == "pearson":
        _set_correlations(result)
    result.fields = {name: matches.score() for name, matches in by_field.items() if matches.rows}
    result.micro_f1 = micro_f1(by_field.values())
    is_cascade = sources["embedding"].rows or cell.settings.get("name", cell.method) == _CASCADE
    if is_cascade and not result.round:  # A round asks neither source.
        result.sources = sources
    return replace(result, **vars(total_cost(source.cost for source in sources.values())))


def _question_hash(row: Row, types: OutputTypes) -> int:
    shown = [*row_inputs(row).values(), *row_choices(row, types)]
    return hash(tuple(_TYPOGRAPHY.sub("", str(each).casefold()) for each in shown))


def _is_sparse(output: AnswerType) -> bool:
    """Say whether accuracy alone tells too little of a task's one output. A label has its own table."""
    return isinstance(output, ListOf) or (output.optional and not ConfusionMatrix.of(output))


def _set_accuracy(result: Result, confidences: dict[int, float]) -> None:
    right = sum(row.right for row in result.grades.values())
    result.score, result.low, result.high = astuple(metrics.wilson(right, result.graded))
    result.confidence_auc = roc_auc([*confidences.values()], [result.grades[at].right for at in confidences])


def _set_correlations(result: Result) -> None:
    ratings = [result.ratings[row_id] for row_id in sorted(result.ratings)]
    predicted, gold = [rating.predicted for rating in ratings], [rating.gold for rating in ratings]
    if pearson := metrics.correlation(predicted, gold):
        result.score, result.low, result.high = astuple(pearson)
    result.spearman = metrics.correlation(predicted, gold, ranks=True)
    result.undefined = metrics.why_undefined(predicted, gold)
    ours = [rating.predicted for rating in ratings if rating.annotators]
    by_annotator = zip(*(rating.annotators for rating in ratings if rating.annotators), strict=False)
    result.annotators = [metrics.correlation(ours, theirs) for theirs in by_annotator]


def _compare(family: list[Result], baseline_name: str | None) -> None:
    """Compare the methods of one model, task and seed with the named baseline, or else the first."""
    baseline = next((result for result in family if result.method == baseline_name), family[0])
    compared: list[tuple[Result, Difference]] = []
    for result in family:
        if result is not baseline and result.metric:
            result.baseline = baseline.method
            if difference := _difference(result, baseline):
                compared.append((result, difference))
    corrected = metrics.holm([difference.p for _, difference in compared])
    for (result, difference), p in zip(compared, corrected, strict=True):
        result.difference = replace(difference, p=p)


def _difference(ours: Result, theirs: Result) -> Difference | None:
    """Pair the rows that are graded on both sides."""
    if graded := ours.grades.keys() & theirs.grades.keys():
        return metrics.accuracy_difference(
            [ours.grades[row_id].right for row_id in graded],
            [theirs.grades[row_id].right for row_id in graded],
        )
    if rated := sorted(ours.ratings.keys() & theirs.ratings.keys()):
        return metrics.correlation_difference(
            [ours.ratings[row_id].predicted for row_id in rated],
            [theirs.ratings[row_id].predicted for row_id in rated],
            [ours.ratings[row_id].gold for row_id in rated],
        )
    return None
