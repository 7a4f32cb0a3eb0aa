"""The tables of the page and of the exports, as rows of plain text."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from cotkit.models import Cost
from cotkit.records import Cell
from cotkit.report import costs, display
from cotkit.report.contests import Contest, grouped, label, place, varying
from cotkit.report.entries import entries, headings
from cotkit.report.papers import published, source
from cotkit.report.results import Result, spreads
from cotkit.report.totals import totals

_SETTING_CHARACTERS = 200


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    names: int = 1  # How many columns, from the left, hold names. The rest hold figures.
    caption: str = ""
    shades: list[list[int]] = field(default_factory=list)  # How dark each cell is, from 0 to 4.


def results_table(results: Sequence[Result]) -> Table:
    heading, rows = headings(results), entries(results)
    keys = [key for key in heading if key != "tokens" and (not rows or any(row[key] for row in rows))]
    return Table("Results", [heading[key] for key in keys], [[row[key] for key in keys] for row in rows], 3)


def spread_table(contest: Contest) -> Table:
    rows = []
    for spread in spreads(contest.results):
        scores = [result.score for result in contest.methods[spread.method] if result.score is not None]
        mean, low, high = (
            display.score(each, spread.metric) for each in (spread.mean, min(scores), max(scores))
        )
        rows.append(
            [spread.method, str(spread.seeds), mean, display.amount(spread.stdev, spread.metric), low, high]
        )
    return Table("Over seeds", ["method", "seeds", "mean", "standard deviation", "lowest", "highest"], rows)


def fields_table(contest: Contest) -> Table:
    axes = varying(contest.results)
    rows = [
        [name, label(result.method, place(result, axes)), f"{share.graded:,}", display.accuracy(share)]
        for name in contest.results[0].cell.types
        for result in contest.results
        if (share := result.fields.get(name))
    ]
    return Table("Field by field", ["field", "method", "n", "accuracy [95% CI]"], rows, 2)


def confidence_table(contest: Contest) -> Table:
    axes = varying(contest.results)
    rows = [
        [label(result.method, place(result, axes)), display.decimal(result.confidence_auc)]
        for result in contest.results
        if result.confidence_auc
    ]
    caption = "The chance that a right answer is more confident than a wrong one. At 0.5 it tells nothing."
    return Table("Confidence", ["method", "area under the ROC curve [95% CI]"], rows, caption=caption)


def totals_table(contests: Sequence[Contest]) -> Table:
    results = [result for contest in contests for result in contest.results]
    rows = [
        [
            label(total.method, [f"seed {total.seed}"] if "seed" in varying(results) else []),
            display.listed(total.tasks),
            f"{total.difference.n:,}",
            display.accuracy(total.accuracy),
            display.accuracy(total.baseline_accuracy),
            display.gain(total.difference),
            total.difference.verdict,
            f"{total.token_ratio:.2f}" if total.token_ratio else "",
        ]
        for total in totals(results)
    ]
    header = ["method", "tasks", "n", "accuracy", "baseline", "difference", "verdict", "times the tokens out"]
    caption = "The rows of tasks with one kind of answer, taken together. Brackets hold 95% intervals."
    return Table("Over tasks", header, rows, 2, caption)


def published_table(contest: Contest) -> Table:
    metric = contest.metric or "accuracy"
    means = contest.means
    theirs = {
        name: published(metric, contest.methods[name][0].cell.benchmark, name) for name in contest.methods
    }
    models = list(dict.fromkeys(model for figures in theirs.values() for model in figures))
    unit = "%" if metric == "accuracy" else ""
    rows = [
        [method, display.score(means[method], metric) if method in means else "undefined"]
        + [f"{figures[model]:.2f}{unit}" if model in figures else "" for model in models]
        for method, figures in theirs.items()
        if figures and contest.metric
    ]
    return Table(
        "Beside the published figures",
        ["method", "this run", *models],
        rows,
        caption=f"Under each model's name is its figure in {source(metric)}.",
    )


def cost_table(contest: Contest) -> Table:
    parts = [(method, costs.scoring_cost(runs)) for method, runs in contest.methods.items()]
    apart = [
        *(
            (f"Answering the pool{display.taught_by(teacher)}", cost)
            for teacher, cost in costs.pool_costs(contest.results).items()
        ),
        ("Selecting demos", costs.selection_cost(contest.results)),
    ]
    parts += [(name, cost) for name, cost in apart if cost != Cost()]
    caption = "A method's row covers the scored rows alone" + (
        ", over all seeds." if contest.seeds[1:] else "."
    )
    if users := costs.pool_users(contest.results):
        caption += f" The pool served {display.listed(users)}, and is counted once."
    rows = [
        [name, *(f"{count:,}" for count in _counts(cost)), display.time_taken(cost)] for name, cost in parts
    ]
    return Table("Cost", ["", "requests", "cached", "tokens in", "tokens out", "time"], rows, caption=caption)


def settings_table(contest: Contest) -> Table:
    """List each value of each setting once, with the methods or seeds that used it."""
    uses = [
        (key, _setting(value), result)
        for result in contest.results
        for key, value in (_signature(result.cell) | result.cell.settings).items()
    ]
    rows = []
    for same_key in grouped(uses, lambda use: use[0]).values():
        for (key, value), same in grouped(same_key, lambda use: use[:2]).items():
            rows.append([key, value, _users([result for _, _, result in same], contest)])
    return Table("Settings", ["setting", "value", "used by"], rows, 3)


def _signature(cell: Cell) -> dict[str, str]:
    outputs = ", ".join(f"{name}: {each.kind}" for name, each in cell.types.items())
    return ({"inputs": ", ".join(cell.inputs)} if cell.inputs else {}) | {"outputs": outputs}


def _counts(cost: Cost) -> tuple[int, ...]:
    return cost.requests, cost.cached_requests, cost.prompt_tokens, cost.completion_tokens


def _setting(value: object) -> str:
    written = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return display.clipped(written, _SETTING_CHARACTERS)


def _users(users: list[Result], contest: Contest) -> str:
    methods, seeds = {user.method for user in users}, {user.seed for user in users}
    who = "all" if len(methods) == len(contest.methods) else display.listed(user.method for user in users)
    return who if len(seeds) == len(contest.seeds) else f"{who} (seed {display.listed(sorted(seeds))})"
