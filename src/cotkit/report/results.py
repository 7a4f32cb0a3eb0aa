"""Score the rows of a run folder, and compare each method with the baseline. No model is needed.

A `Result` holds the figures of one cell, and gives them in the forms that JSON, CSV and MLflow take.
"""

import logging
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from cotkit import __version__, metrics
from cotkit.answers import AnswerType
from cotkit.answers.types import ListOf
from cotkit.errors import InputError
from cotkit.files import digest
from cotkit.metrics import Difference, Estimate
from cotkit.metrics.stats import roc_auc
from cotkit.models import Cost
from cotkit.records import (
    Cell,
    Compilation,
    OutputTypes,
    Row,
    RunFolder,
    folder_name,
    row_choices,
    row_golds,
    row_inputs,
    row_outputs,
)
from cotkit.records.manifest import file_hash
from cotkit.records.reviews import Findings, review_findings
from cotkit.records.rounds import Round, read_round
from cotkit.records.rows import graded
from cotkit.report.confusion import ConfusionMatrix, Matches, micro_f1

_METRIC_NAME = re.compile(r"[\w -]{1,100}")
_MOST_LABELS_AS_METRICS = 100
_CASCADE = "classify-cascade"  # Its sources are listed even where the model answered every row.

# Benchmarks that borrow a question often space and punctuate it anew.
_TYPOGRAPHY = re.compile(r"[\s,]|\.(?!\d)")

_Family = tuple[str, str, int]  # The model, task and seed that the compared methods share.

logger = logging.getLogger(__name__)


class GradedRow(NamedTuple):
    """Whether a row was right. `question` is a number that its inputs have in any task of the folder."""

    question: int
    right: bool


@dataclass(frozen=True)
class FieldScore(Estimate):
    """An output's accuracy over the `graded` rows, which have a gold for it, and its `Matches.figures`."""

    graded: int
    golds: int
    precision: float | None
    recall: float | None
    f1: float | None


@dataclass(frozen=True)
class SourceScore:
    """The rows that the language model was asked for, or those that the embeddings answered alone."""

    rows: int
    graded: int
    accuracy: Estimate | None
    cost: Cost

    @property
    def figures(self) -> dict[str, float]:
        accuracy = _with_interval("accuracy", self.accuracy)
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
    confusions: dict[str, ConfusionMatrix] = field(default_factory=dict, repr=False)  # Of each closed choice.

    @property
    def estimate(self) -> Estimate | None:
        """The score with its interval."""
        return Estimate.of(self.score, self.low, self.high)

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

    @property
    def field_figures(self) -> dict[str, float]:
        """The figures that only some results have, under flat names, for a CSV file and for MLflow."""
        figures = {"macro_f1": self.macro_f1, "micro_f1": self.micro_f1}
        records = {"review": vars(self.review) if self.review else {}, "round": self.round_figures}
        for part, found in records.items():
            figures |= {f"{part}_{name}": float(each) for name, each in found.items() if each is not None}
        figures |= _with_interval("confidence_auc", self.confidence_auc)
        for name, score in self.fields.items():
            figures[f"field.{name}.accuracy"] = score.value
            for part in ("low", "high", "precision", "recall", "f1"):
                figures[f"field.{name}.{part}"] = getattr(score, part)
            figures[f"field.{name}.macro_f1"] = self.labels[name].macro_f1 if name in self.labels else None
        for name, source in self.sources.items():
            figures |= {f"source.{name}.{part}": figure for part, figure in source.figures.items()}
        return {name: figure for name, figure in figures.items() if figure is not None}

    @property
    def label_figures(self) -> dict[str, float]:
        """Each label's share, precision and recall, under names that MLflow takes, unless there are many."""
        return {
            f"{output}.{_metric_name(label)}.{part}": figure
            for output, confusion in self.labels.items()
            if len(confusion.scores) <= _MOST_LABELS_AS_METRICS
            for label, score in confusion.scores.items()
            for part in ("share", "precision", "recall")
            if (figure := getattr(score, part)) is not None
        }

    def to_dict(self) -> dict[str, Any]:
        """Return the figures as plain data, as `cotkit run --json` prints them."""
        figures = asdict(replace(self, compilation=None, grades={}, confusions={}))
        del figures["compilation"], figures["grades"], figures["confusions"]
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


def _with_interval(name: str, estimate: Estimate | None) -> dict[str, float]:
    if estimate is None:
        return {}
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def _metric_name(label: str) -> str:
    """A hash keeps apart the labels that MLflow cannot spell, such as C++ and C#."""
    return label if _METRIC_NAME.fullmatch(label) else folder_name(label)


class _Rating(NamedTuple):
    predicted: float
    gold: float
    annotators: list[float] | None


class _Scored(NamedTuple):
    result: Result
    ratings: dict[int, _Rating]  # Of the pairs that have a label and an answer, by the row's id.


def read_results(folder: RunFolder, cells: Sequence[Cell] | None = None) -> list[Result]:
    """Return a result for each of `cells` that is finished; by default, for all in the folder.

    A method is always compared with all that the folder holds, so its figures do not depend on `cells`.
    """
    wanted = folder.manifest.cells if cells is None else cells
    families: dict[_Family, list[_Scored]] = {_family(cell): [] for cell in wanted}
    for cell in folder.manifest.cells:
        if _family(cell) in families and (scored := _score(folder, cell)).result.n == cell.n:
            families[_family(cell)].append(scored)
    for family in filter(None, families.values()):
        _compare(family, folder.manifest.baseline)
    results = {each.result.cell.name: each.result for family in families.values() for each in family}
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


def _family(cell: Cell) -> _Family:
    return cell.model, cell.task, cell.seed


def _score(folder: RunFolder, cell: Cell) -> _Scored:
    result = Result(model=cell.model, task=cell.task, method=cell.method, seed=cell.seed, cell=cell)
    result.compilation, result.reused = folder.compilation(cell), cell.name in folder.reused
    result.review = review_of(folder, cell)
    result.round = read_round(folder, cell) if cell.improves else None
    taught = set(result.round.taught if result.round else ())
    types, ratings = cell.types, {}
    by_field = {name: _FieldTally() for name, each in types.items() if len(types) > 1 or _is_sparse(each)}
    by_source = {"model": _SourceTally(), "embedding": _SourceTally()}
    result.confusions = {name: empty for name, each in types.items() if (empty := ConfusionMatrix.of(each))}
    confidences, has_other_tasks = {}, any(other.task != cell.task for other in folder.manifest.cells)
    for row in folder.rows(cell):
        result.n += 1
        result.failed += row["status"] == "failed"
        result.unanswered += row["status"] not in ("answered", "failed")
        result.cut_off += row.get("cut_off", False)
        result.first_error = result.first_error or row.get("error")
        by_source[row.get("source", "model")].add(row)
        outputs, golds = row_outputs(row, types), row_golds(row, types)
        if golds and taught and digest(row_inputs(row)) in taught:
            golds, result.taught = {}, result.taught + 1
        grades = graded(row, outputs, golds) if golds else {}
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
                ratings[row["id"]] = _Rating(predicted, gold, row.get("annotators"))
    sources, cost = {name: each.score(result.grades) for name, each in by_source.items()}, Cost()
    for source in sources.values():
        cost.add(source.cost)
    result = replace(result, graded=len(result.grades or ratings), **vars(cost))

    if result.metric == "accuracy":
        _set_score(result, metrics.wilson(sum(row.right for row in result.grades.values()), result.graded))
        result.confidence_auc = roc_auc(
            [*confidences.values()], [result.grades[at].right for at in confidences]
        )
    elif result.metric == "pearson":
        _set_correlations(result, [ratings[row_id] for row_id in sorted(ratings)])
    result.fields = {name: each.score() for name, each in by_field.items() if each.grades}
    result.micro_f1 = micro_f1(each.matches for each in by_field.values())
    is_cascade = sources["embedding"].rows or (cell.auto.method if cell.auto else cell.method) == _CASCADE
    if is_cascade and not result.round:  # A round asks neither source.
        result.sources = sources
    return _Scored(result, ratings)


def _question_hash(row: Row, types: OutputTypes) -> int:
    shown = [*row_inputs(row).values(), *row_choices(row, types)]
    return hash(tuple(_TYPOGRAPHY.sub("", str(each).casefold()) for each in shown))


def _is_sparse(output: AnswerType) -> bool:
    """Say whether accuracy alone tells too little of a task's one output. A label has its own table."""
    return isinstance(output, ListOf) or (output.optional and not ConfusionMatrix.of(output))


@dataclass
class _FieldTally:
    grades: list[bool] = field(default_factory=list)
    matches: Matches = field(default_factory=Matches)

    def add(self, output: AnswerType, answer: Any, gold: Any, *, right: bool) -> None:
        self.grades.append(right)
        self.matches.add(output, answer, gold, right=right)

    def score(self) -> FieldScore:
        accuracy = metrics.wilson(sum(self.grades), len(self.grades))
        return FieldScore(**vars(accuracy), graded=len(self.grades), **self.matches.figures)


@dataclass
class _SourceTally:
    ids: list[int] = field(default_factory=list)
    cost: dict[str, Any] = field(default_factory=lambda: vars(Cost()))

    def add(self, row: Row) -> None:
        self.ids.append(row["id"])
        for part in self.cost:
            self.cost[part] += row[part]  # type: ignore[literal-required]

    def score(self, grades: dict[int, GradedRow]) -> SourceScore:
        right = [grades[row_id].right for row_id in self.ids if row_id in grades]
        accuracy = metrics.wilson(sum(right), len(right)) if right else None
        return SourceScore(len(self.ids), len(right), accuracy, Cost(**self.cost))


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
    if graded := ours.result.grades.keys() & theirs.result.grades.keys():
        return metrics.accuracy_difference(
            [ours.result.grades[row_id].right for row_id in graded],
            [theirs.result.grades[row_id].right for row_id in graded],
        )
    if rated := sorted(ours.ratings.keys() & theirs.ratings.keys()):
        return metrics.correlation_difference(
            [ours.ratings[row_id].predicted for row_id in rated],
            [theirs.ratings[row_id].predicted for row_id in rated],
            [ours.ratings[row_id].gold for row_id in rated],
        )
    return None
