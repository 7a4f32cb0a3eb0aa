"""Print what can be run, and what a run would do."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from cotkit.data import TASKS
from cotkit.experiments.dry_run import Plan
from cotkit.experiments.methods import METHODS
from cotkit.experiments.spec_files import SHIPPED, summary
from cotkit.report import printable

_OF_A_TASK = ("kind", "rows", "description", "credit", "licence")


def catalogue() -> dict[str, list[dict[str, Any]]]:
    return {
        "tasks": [
            {"task": name} | {key: getattr(task, key) for key in _OF_A_TASK} for name, task in TASKS.items()
        ],
        "methods": [
            {"method": name, "for": "pairs" if method.pairs else "questions", "description": method.summary}
            for name, method in METHODS.items()
        ],
        "specs": [{"spec": name, "description": summary(name)} for name in SHIPPED],
    }


def print_catalogue(console: Console) -> None:
    listed = catalogue()
    tasks = [
        {
            "task": task["task"],
            "rows": task["rows"],
            "about": "{description}; kind: {kind}\n{credit}. Licence: {licence}".format_map(task),
        }
        for task in listed["tasks"]
    ]
    for rows in (tasks, listed["methods"], listed["specs"]):
        console.print(_table(rows))


def print_plan(plan: Plan, console: Console) -> None:
    rows = [asdict(cell) for cell in plan.cells]
    for row in rows:
        row["requests"] = _range(row.pop("fewest_requests"), row.pop("most_requests"))
    console.print(_table(rows))
    total = _range(
        *(sum(getattr(cell, name) for cell in plan.cells) for name in ("fewest_requests", "most_requests"))
    )
    lines = [f"In all {total} requests, less any that are cached or already in {plan.folder}."]
    if plan.prompt:
        lines += ["The first prompt, before any demos are picked:", "", plan.prompt]
    console.print(Text(printable("\n".join(lines))), soft_wrap=True)


def _range(fewest: int, most: int) -> str:
    return f"{fewest:,}" if fewest == most else f"{fewest:,} to {most:,}"


def _table(rows: Iterable[Mapping[str, Any]]) -> Table:
    first, *_ = rows = list(rows)
    # Names are what users copy, so only prose is wrapped.
    names = ("task", "method", "spec")
    columns = (
        Column(
            key, justify="right" if isinstance(value, int) else "left", no_wrap=key in names, overflow="fold"
        )
        for key, value in first.items()
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(
            *(Text(f"{value:,}" if type(value) is int else printable(value)) for value in row.values())
        )
    return table
