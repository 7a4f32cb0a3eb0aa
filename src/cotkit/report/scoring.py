"""Score the rows of a run folder, and compare each method with the baseline. No model is needed."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from cotkit import metrics
from cotkit.metrics import Difference, Estimate
from cotkit.metrics.ranking import roc_area
from cotkit.models import Cost
from cotkit.records import (
    Cell,
    Row,
    RunFolder,
    Types,
    cost_of,
    row_choices,
    row_golds,
    row_grades,
    row_inputs,
    row_outputs,
)
from cotkit.report.confusion import Confusion
from cotkit.report.results import FieldAccuracy, Mark, Result
from cotkit.report.statements import review_of

# Benchmarks that borrow a question often space and punctuate it anew.
_TYPOGRAPHY = re.compile(r"[\s,]|\.(?!\d)")

_Family = tuple[str, str, int]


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


def _family(cell: Cell) -> _Family:
    return cell.model, cell.task, cell.seed


def _score(folder: RunFolder, cell: Cell) -> _Scored:
    result = Result(model=cell.model, task=cell.task, method=cell.method, seed=cell.seed, cell=cell)
    result.compilation, result.reused = folder.compilation(cell), cell.name in folder.reused
    result.review = review_of(folder, cell)
    types, cost, ratings = cell.types, Cost(), {}
    by_field: dict[str, list[bool]] = {name: [] for name in types}
    result.confusions = {name: empty for name, each in types.items() if (empty := Confusion.of(each))}
    confidences = {}
    for row in folder.rows(cell):
        result.n += 1
        result.failed += row["status"] == "failed"
        result.unanswered += row["status"] not in ("answered", "failed")
        result.cut_off += row.get("cut_off", False)
        result.first_error = result.first_error or row.get("error")
        cost.add(cost_of(row))
        outputs, golds, grades = row_outputs(row, types), row_golds(row, types), row_grades(row, types)
        for name, confusion in result.confusions.items():
            confusion.add(name, outputs, golds, right=grades.get(name, False))
        if grades:
            result.metric = "accuracy"
            result.marks[row["id"]] = Mark(_question(row, types), all(grades.values()))
            if row["status"] == "answered" and "confidence" in row:
                confidences[row["id"]] = row["confidence"]
            for name, right in grades.items():
                by_field[name].append(right)
        elif cell.kind == "similarity" and golds:
            result.metric = "pearson"
            [gold], [predicted] = golds.values(), outputs.values.values()
            if predicted is not None:
                ratings[row["id"]] = _Rating(predicted, gold, row.get("annotators"))
    result = replace(result, graded=len(result.marks or ratings), **vars(cost))

    if result.metric == "accuracy":
        _set_score(result, metrics.wilson(sum(mark.right for mark in result.marks.values()), result.graded))
        result.confidence_auc = roc_area(
            [*confidences.values()], [result.marks[at].right for at in confidences]
        )
    elif result.metric == "pearson":
        _set_correlations(result, [ratings[row_id] for row_id in sorted(ratings)])
    if len(types) > 1:
        result.fields = {name: _field_accuracy(grades) for name, grades in by_field.items() if grades}
    return _Scored(result, ratings)


def _question(row: Row, types: Types) -> int:
    shown = [*row_inputs(row).values(), *row_choices(row, types)]
    return hash(tuple(_TYPOGRAPHY.sub("", str(each).casefold()) for each in shown))


def _field_accuracy(grades: list[bool]) -> FieldAccuracy:
    return FieldAccuracy(**vars(metrics.wilson(sum(grades), len(grades))), graded=len(grades))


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
