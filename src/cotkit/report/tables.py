"""The report's tables as plain text, worded once for the terminal, the page, Markdown and LaTeX.

The tables of labels stay small however many labels there are.
"""

import json
import tomllib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files
from itertools import chain, islice
from math import ceil
from statistics import mean, stdev
from typing import Any

from cotkit.models import Cost
from cotkit.records import Cell
from cotkit.report import aggregates, display
from cotkit.report.aggregates import TaskResults, grouped, result_name, totals_over_tasks, varying_axes
from cotkit.report.confusion import ConfusionMatrix, FieldScore, LabelScore
from cotkit.report.results import Result, total_cost

ResultTexts = dict[str, str]  # A result's figures in words, or their headings, by the name of each.

_PAPER_NAMES = {"pa-cot-concat": "pa-cot"}
_SETTING_CHARACTERS = 200
_COST = ["requests", "cached", "tokens in", "tokens out", "time"]

_OTHERS, _NO_ANSWER = "(others)", f"({display.UNREAD})"
_PRECISION_RECALL = ["precision", "recall", "F1"]
_SHADES = 4
_MOST_MISTAKES = 10
_HEADING_CHARACTERS = 50  # For all the columns of a matrix. Beyond it they go by number.
_NAME_CHARACTERS = 60


@dataclass(frozen=True)
class TextTable:
    title: str
    header: list[str]
    rows: list[list[str]]
    names: int = 1  # How many columns, from the left, hold names. The rest hold figures.
    caption: str = ""
    shades: list[list[int]] = field(default_factory=list)  # How dark each cell is, from 0 to 4.


def headings(results: Sequence[Result]) -> ResultTexts:
    metrics = {result.metric for result in results if result.metric}
    return {
        "model": "model",
        "task": "task",
        "method": "method",
        "seed": "seed",
        "n": "n",
        "score": display.METRIC_NAMES[metrics.pop()] if len(metrics) == 1 else "score",
        "score_interval": "[95% CI]",
        "spearman": "Spearman",
        "spearman_interval": "[95% CI]",
        "difference": "vs baseline",
        "difference_interval": "[95% CI]",
        "p": "p (Holm)",
        "verdict": "verdict",
        "failed": "failed",
        "unanswered": "unanswered",
        "cut_off": "cut off",
        "requests": "requests",
        "prompt_tokens": "tokens in",
        "completion_tokens": "tokens out",
        "tokens": "tokens",
        "time": "time",
    }


def result_texts(results: Sequence[Result]) -> list[ResultTexts]:
    """Return the figures of each result, with the keys of `headings`. What does not apply is empty."""
    baselines = {(r.model, r.task, r.seed, r.baseline) for r in results}
    blank = dict.fromkeys(headings(results), "")
    return [blank | _texts(r, is_baseline=(r.model, r.task, r.seed, r.method) in baselines) for r in results]


def _texts(result: Result, *, is_baseline: bool) -> ResultTexts:
    metric, n = result.metric, result.n
    texts = {
        "n": f"{result.graded:,} of {n:,}" if metric and result.graded != n else f"{n:,}",
        "score": "undefined" if metric else "",
        "verdict": "baseline" if is_baseline else "",
        "tokens": f"{result.prompt_tokens + result.completion_tokens:,}",
        "time": display.time_taken(result.cost),
    }
    for name in ("model", "task", "method", "seed"):
        texts[name] = display.one_line(str(getattr(result, name)))
    for name in ("failed", "unanswered", "cut_off", "requests", "prompt_tokens", "completion_tokens"):
        texts[name] = f"{getattr(result, name):,}"
    for name, estimate in (("score", result.estimate), ("spearman", result.spearman)):
        if estimate:
            texts[name] = display.score(estimate.value, metric)
            texts[f"{name}_interval"] = display.interval(estimate, metric)
    if difference := result.difference:
        texts["difference"] = display.amount(difference.value, metric, signed=True)
        texts["difference_interval"] = display.interval(difference, metric, signed=True)
        texts["p"] = display.p_value(difference.p)
        texts["verdict"] = difference.verdict
    return texts


def results_table(results: Sequence[Result]) -> TextTable:
    heading, rows = headings(results), result_texts(results)
    keys = [key for key in heading if key != "tokens" and (not rows or any(row[key] for row in rows))]
    cells = [[row[key] for key in keys] for row in rows]
    return TextTable("Results", [heading[key] for key in keys], cells, names=3)


def spread_table(group: TaskResults) -> TextTable:
    rows = []
    for runs in aggregates.with_several_seeds(group.results):
        scores, metric = aggregates.scores(runs), runs[0].metric
        average, low, high = (display.score(each(scores), metric) for each in (mean, min, max))
        deviation = display.amount(stdev(scores), metric)
        rows.append([runs[0].method, str(len(runs)), average, deviation, low, high])
    header = ["method", "seeds", "mean", "standard deviation", "lowest", "highest"]
    return TextTable("Over seeds", header, rows)


def fields_table(group: TaskResults) -> TextTable:
    rows = [
        [name, group.title(result), f"{score.graded:,}", display.accuracy(score), *_percents(score)]
        for name in group.cell.types
        for result in group.results
        if (score := result.fields.get(name))
    ]
    header = ["field", "method", "n", "accuracy [95% CI]", *_PRECISION_RECALL]
    caption = "Precision and recall count values, and each item of a list. Accuracy also counts a right null."
    overall = [(result, f1) for result in group.results if (f1 := result.micro_f1) is not None]
    if overall and len(group.cell.types) > 1:
        each = (f"{group.title(result)} {display.percent(f1)}" for result, f1 in overall)
        caption += f" Micro-F1 over all fields: {'; '.join(each)}."
    return TextTable("Field by field", header, rows, 2, caption)


def rounds_table(group: TaskResults) -> TextTable:
    rows = [
        [
            group.title(result),
            "adopted" if record.adopted else "worse, so not adopted",
            f"{record.marks:,}",
            f"{record.checked:,}",
            *(display.accuracy(each) if each else "" for each in record.estimates),
        ]
        for result in group.results
        if (record := result.round)
    ]
    header = ["round", "answers", "marks", "of them random", "before [95% CI]", "after [95% CI]"]
    caption = "On the random marks: before any round, and by programs that did not learn from them."
    return TextTable("Round by round", header, rows, 2, caption)


def sources_table(group: TaskResults) -> TextTable:
    rows = [
        [
            group.title(result),
            name,
            f"{source.rows:,}",
            *([display.accuracy(source.accuracy) if source.accuracy else ""] if group.metric else []),
            *_cost_texts(source.cost),
        ]
        for result in group.results
        for name, source in result.sources.items()
    ]
    header = ["method", "source", "rows", *(["accuracy [95% CI]"] if group.metric else []), *_COST]
    caption = "The embeddings answered their rows alone. The model tends to get the harder ones."
    return TextTable("Source by source", header, rows, 2, caption)


def confidence_table(group: TaskResults) -> TextTable:
    rows = [
        [group.title(result), display.decimal(result.confidence_auc)]
        for result in group.results
        if result.confidence_auc
    ]
    caption = "The chance that a right answer is more confident than a wrong one. At 0.5 it tells nothing."
    return TextTable("Confidence", ["method", "area under the ROC curve [95% CI]"], rows, caption=caption)


def totals_table(groups: Sequence[TaskResults]) -> TextTable:
    results = [result for group in groups for result in group.results]
    rows = [
        [
            result_name(total.first, ["seed"] if "seed" in varying_axes(results) else []),
            display.listed(total.tasks),
            f"{total.difference.n:,}",
            display.accuracy(total.accuracy),
            display.accuracy(total.baseline_accuracy),
            display.gain(total.difference),
            total.difference.verdict,
            f"{total.token_ratio:.2f}" if total.token_ratio else "",
        ]
        for total in totals_over_tasks(results)
    ]
    header = ["method", "tasks", "n", "accuracy", "baseline", "difference", "verdict", "times the tokens out"]
    caption = "The rows of tasks with one kind of answer, taken together. Brackets hold 95% intervals."
    return TextTable("Over tasks", header, rows, 2, caption)


def published_table(group: TaskResults) -> TextTable:
    metric = group.metric or "accuracy"
    means = group.means
    theirs = {name: published(metric, group.methods[name][0].cell.benchmark, name) for name in group.methods}
    models = list(dict.fromkeys(model for figures in theirs.values() for model in figures))
    unit = "%" if metric == "accuracy" else ""
    rows = [
        [method, display.score(means[method], metric) if method in means else "undefined"]
        + [f"{figures[model]:.2f}{unit}" if model in figures else "" for model in models]
        for method, figures in theirs.items()
        if figures and group.metric
    ]
    caption = f"Under each model's name is its figure in {_papers()[metric]['source']}."
    return TextTable("Beside the published figures", ["method", "this run", *models], rows, caption=caption)


def published(metric: str, benchmark: str | None, method: str) -> dict[str, float]:
    """Return the paper's figure for each model that it measured; accuracy is in percent.

    >>> published("accuracy", "aqua", "pa-cot")
    {'LLaMA-2-7b-chat': 29.92, 'Qwen-7b-chat': 33.46}
    """
    method = _PAPER_NAMES.get(method, method)
    return {
        model: methods[method][benchmark]
        for model, methods in _papers()[metric]["models"].items()
        if benchmark in methods.get(method, ())
    }


@cache
def _papers() -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "papers.toml").read_text(encoding="utf-8"))


def cost_table(group: TaskResults) -> TextTable:
    parts = [(method, total_cost(run.cost for run in runs)) for method, runs in group.methods.items()]
    apart = {
        f"Answering the pool{display.taught_by(teacher)}": cost
        for teacher, cost in aggregates.pool_costs(group.results).items()
    }
    apart[aggregates.selection_name(group.results).capitalize()] = aggregates.selection_cost(group.results)
    parts += [(name, cost) for name, cost in apart.items() if cost != Cost()]
    seeds = ", over all seeds" if group.several_seeds else ""
    caption = f"A method's row covers the scored rows alone{seeds}."
    compiled = ((result.method, result.compilation) for result in group.results)
    if users := [method for method, each in compiled if each and (each.pool or each.pool_cost.requests)]:
        caption += f" The pool served {display.listed(users)}, and is counted once."
    rows = [[name, *_cost_texts(cost)] for name, cost in parts]
    return TextTable("Cost", ["", *_COST], rows, caption=caption)


def _cost_texts(cost: Cost) -> list[str]:
    counts = cost.requests, cost.cached_requests, cost.prompt_tokens, cost.completion_tokens
    return [*(f"{count:,}" for count in counts), display.time_taken(cost)]


def settings_table(group: TaskResults) -> TextTable:
    """List each value of each setting once, with the methods or seeds that used it."""
    uses = [
        (key, _setting(value), result)
        for result in group.results
        for key, value in (_signature(result.cell) | result.cell.settings).items()
    ]
    rows = []
    for same_key in grouped(uses, lambda use: use[0]).values():
        for (key, value), same in grouped(same_key, lambda use: use[:2]).items():
            rows.append([key, value, _users([result for _, _, result in same], group)])
    return TextTable("Settings", ["setting", "value", "used by"], rows, 3)


def _signature(cell: Cell) -> dict[str, str]:
    outputs = ", ".join(f"{name}: {each.kind}" for name, each in cell.types.items())
    return ({"inputs": ", ".join(cell.inputs)} if cell.inputs else {}) | {"outputs": outputs}


def _setting(value: object) -> str:
    written = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return display.clipped(written, _SETTING_CHARACTERS)


def _users(users: list[Result], group: TaskResults) -> str:
    methods, seeds = {user.method for user in users}, {user.seed for user in users}
    who = "all" if len(methods) == len(group.methods) else display.listed(user.method for user in users)
    return who if len(seeds) == len(group.seeds) else f"{who} (seed {display.listed(sorted(seeds))})"


def label_tables(confusion: ConfusionMatrix, *, in_matrix: int, in_lists: int) -> list[TextTable]:
    """Return the tables of one output, with at most so many labels in its matrix, and in each list."""
    if confusion.macro_f1 is None:
        tables = [_shares_table(confusion, in_lists)]
    else:
        tables = [confusion_table(confusion, in_matrix)]
        if len(confusion.scores) > in_matrix:
            tables.append(_mistakes_table(confusion, min(in_lists, _MOST_MISTAKES)))
        tables.append(_first_labels(by_f1_table("label", confusion.scores), in_lists, "weakest"))
    return [table for table in tables if table.rows]


def confusion_table(confusion: ConfusionMatrix, most: int) -> TextTable:
    """Count the rows by gold and answer, for the `most` labels that are confused most and for the rest."""
    if confusion.output.is_multilabel:
        return TextTable("Confusion matrix", [], [])
    met = [label for label, score in confusion.scores.items() if score.f1 is not None]
    confused = dict.fromkeys(chain(*confusion.mistakes, met))
    shown = met if len(met) <= most else list(islice(confused, most))
    places: dict[str | None, int] = {label: at for at, label in enumerate(shown)} | {None: len(shown) + 1}
    counts = Counter[tuple[int, int]]()
    for (gold, answer), count in confusion.graded.items():
        counts[places.get(gold, len(shown)), places.get(answer, len(shown))] += count

    names = headings = [_short(label) for label in shown]
    if sum(map(len, names)) > _HEADING_CHARACTERS:
        headings = [str(at + 1) for at in range(len(shown))]
        names = [f"{number}. {name}" for number, name in zip(headings, names, strict=True)]
    names, headings = [*names, _OTHERS], [*headings, _OTHERS, _NO_ANSWER]
    answered = {column for _, column in counts}
    columns = [at for at in range(len(headings)) if at < len(shown) or at in answered]
    rows, shades = [], []
    for row, name in enumerate(names if len(met) > most else names[:-1]):
        cells = [counts[row, column] for column in columns]
        rows.append([name, *(f"{count:,}" if count else "-" for count in cells)])
        shades.append([0, *(count and ceil(_SHADES * count / sum(cells)) for count in cells)])
    caption = "A row is a gold, and a column the answer given."
    if len(met) > most:
        caption += f" These are the {most} most confused of {len(met):,} labels. The rest count as one."
    header = ["gold \\ answer", *(headings[at] for at in columns)]
    return TextTable("Confusion matrix", header, rows, caption=caption, shades=shades)


def by_f1_table(noun: str, scores: Mapping[str, LabelScore | FieldScore]) -> TextTable:
    """List the precision and recall of each label or field, the weakest first."""
    met = [(name, score) for name, score in scores.items() if score.f1 is not None]
    rows = [
        [_short(name), f"{score.golds:,}", *_percents(score)]
        for name, score in sorted(met, key=lambda each: (each[1].f1, -each[1].golds))
    ]
    return TextTable("Precision and recall", [noun, "golds", *_PRECISION_RECALL], rows)


def _mistakes_table(confusion: ConfusionMatrix, most: int) -> TextTable:
    mistakes = islice(confusion.mistakes.items(), most)
    rows = [[_short(gold), _short(answer), f"{count:,}"] for (gold, answer), count in mistakes]
    return TextTable("Commonest mistakes", ["gold", "answer", "rows"], rows, 2)


def _shares_table(confusion: ConfusionMatrix, most: int) -> TextTable:
    ranked = sorted(confusion.scores.items(), key=lambda each: -each[1].given)
    rows = [[_short(label), f"{score.given:,}", display.percent(score.share)] for label, score in ranked]
    table = TextTable("Shares of the labels", ["label", "rows", "share"], rows)
    return _first_labels(table, most, "commonest")


def _first_labels(table: TextTable, most: int, chosen: str) -> TextTable:
    caption = f"The {most} {chosen} of {len(table.rows):,} labels. All are in results.labels.csv."
    return replace(table, rows=table.rows[:most], caption=caption) if len(table.rows) > most else table


def _percents(score: LabelScore | FieldScore) -> list[str]:
    shares = score.precision, score.recall, score.f1
    return ["" if share is None else display.percent(share) for share in shares]


def _short(label: str) -> str:
    return display.clipped(display.one_line(label), _NAME_CHARACTERS)
