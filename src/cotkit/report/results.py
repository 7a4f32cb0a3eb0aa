"""The figures of one model, task, method and seed, in the forms that JSON, CSV and MLflow take."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from statistics import mean, stdev
from typing import Any, NamedTuple

from cotkit.metrics import Difference, Estimate
from cotkit.records import (
    Cell,
    Compilation,
    folder_name,
)
from cotkit.report.confusion import Confusion
from cotkit.report.statements import Reviewed

_METRIC_NAME = re.compile(r"[\w -]{1,100}")
_MOST_LABELS_AS_METRICS = 100


class Mark(NamedTuple):
    """Whether a row was right. `question` is a hash that its inputs have in any task."""

    question: int
    right: bool


@dataclass(frozen=True)
class FieldAccuracy(Estimate):
    graded: int  # The rows that have a gold for this output.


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
    fields: dict[str, FieldAccuracy] = field(default_factory=dict)  # Where there are several outputs.
    confidence_auc: Estimate | None = None  # The area under the ROC curve, for a right answer.
    review: Reviewed | None = None  # What a person's marks show.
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
    marks: dict[int, Mark] = field(default_factory=dict, repr=False, compare=False)  # By the row's id.
    confusions: dict[str, Confusion] = field(default_factory=dict, repr=False)  # Of each closed choice.

    @property
    def all_cut_off(self) -> bool:
        return 0 < self.cut_off == self.n - self.failed

    @property
    def labels(self) -> dict[str, Confusion]:
        """The outputs that have a fixed list of labels."""
        return {name: confusion for name, confusion in self.confusions.items() if confusion.labels}

    @property
    def macro_f1(self) -> float | None:
        """That of the one output. With several, each has its own."""
        return next((each.macro_f1 for each in self.labels.values() if len(self.cell.types) == 1), None)

    @property
    def field_figures(self) -> dict[str, float]:
        """The figures that only some results have, under flat names, for a CSV file and for MLflow."""
        figures = {"macro_f1": self.macro_f1} | (self.review.figures if self.review else {})
        if area := self.confidence_auc:
            figures |= {
                "confidence_auc": area.value,
                "confidence_auc_low": area.low,
                "confidence_auc_high": area.high,
            }
        for name, share in self.fields.items():
            figures |= {
                f"field.{name}.accuracy": share.value,
                f"field.{name}.low": share.low,
                f"field.{name}.high": share.high,
            }
            figures[f"field.{name}.macro_f1"] = self.labels[name].macro_f1 if name in self.labels else None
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
        figures = asdict(replace(self, compilation=None, marks={}, confusions={}))
        del figures["compilation"], figures["marks"], figures["confusions"]
        figures |= {"kind": self.cell.kind, "auto": figures.pop("cell")["auto"], "macro_f1": self.macro_f1}
        figures["labels"] = {
            output: {label: asdict(score) for label, score in confusion.scores.items()}
            for output, confusion in self.labels.items()
        }
        figures["teacher"] = self.compilation and self.compilation.teacher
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


def spreads(results: Sequence[Result]) -> list[Spread]:
    scores = defaultdict(list)
    for result in results:
        if result.score is not None:
            scores[result.model, result.task, result.method, result.metric].append(result.score)
    return [Spread(*key, len(seen), mean(seen), stdev(seen)) for key, seen in scores.items() if len(seen) > 1]


def _metric_name(label: str) -> str:
    """A hash keeps apart the labels that MLflow cannot spell, such as C++ and C#."""
    return label if _METRIC_NAME.fullmatch(label) else folder_name(label)
