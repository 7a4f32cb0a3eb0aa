"""What MLflow is told of a cell. The names are the same for every method, so that runs compare."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from cotkit.models import Cost
from cotkit.records import Cell, Row, RunFolder
from cotkit.report import Result

_TABLE = "rows.json"
_MAX_PARAM_CHARACTERS = 500  # The whole of a longer one is in the parent's run.json.
_COUNTS = ("n", "graded", "failed", "unanswered", "cut_off", *asdict(Cost()))


def title(cell: Cell) -> str:
    return f"{cell.method}, {cell.task}, {cell.model}, seed {cell.seed}"


def params(result: Result, cells: Sequence[Cell]) -> dict[str, str]:
    """Return the cell's own settings, and None for those that only others of `cells` have."""
    cell = result.cell
    values: dict[str, object] = {name: None for other in cells for name in other.settings} | cell.settings
    values |= {"model": cell.model, "task": cell.task, "method": cell.method, "seed": cell.seed}
    values |= {"kind": cell.kind, "metric": result.metric}
    values |= {f"version.{name}": number for name, number in cell.versions.items()}
    return {name: str(value)[:_MAX_PARAM_CHARACTERS] for name, value in values.items()}


def tags(result: Result) -> dict[str, str]:
    return {
        "baseline": result.baseline or result.method,
        "mlflow.loggedArtifacts": json.dumps([{"path": _TABLE, "type": "table"}]),
    }


def metrics(result: Result) -> dict[str, float]:
    values = {
        name: getattr(result, name) for name in ("score", "low", "high", *_COUNTS)
    } | result.field_figures
    if result.metric:
        values[result.metric] = result.score
        # The baseline differs from itself by nothing.
        difference = (
            asdict(result.difference) if result.difference else {"value": 0, "low": 0, "high": 0, "p": 1}
        )
        if result.difference or result.baseline is None:
            values |= {"difference": difference["value"]} | {
                f"difference_{name}": difference[name] for name in ("low", "high", "p")
            }
    if result.spearman:
        values |= {
            "spearman": result.spearman.value,
            "spearman_low": result.spearman.low,
            "spearman_high": result.spearman.high,
        }
    compiled = result.compilation
    for stage, cost in {
        "pool": compiled and compiled.pool_cost,
        "selection": compiled and compiled.cost,
    }.items():
        values |= {f"{stage}_{name}": amount for name, amount in asdict(cost or Cost()).items()}
    return {name: float(value) for name, value in values.items() if value is not None}


@contextmanager
def files(folder: RunFolder, result: Result) -> Iterator[list[Path]]:
    """Yield the cell's artifacts: its own files, and its rows in the form that MLflow shows as a table."""
    with TemporaryDirectory() as scratch:
        table = Path(scratch) / _TABLE
        _write_table(folder, result, table)
        yield [table, *folder.files(result.cell)]


def _write_table(folder: RunFolder, result: Result, path: Path) -> None:
    """MLflow's own `log_table` would hold every row in memory, and append on a second call."""
    rows = folder.rows(result.cell)
    present = {name for row in rows for name in row}
    columns = [name for name in Row.__annotations__ if name in present]
    with path.open("w", encoding="utf-8") as file:
        file.write(f'{{"columns": {json.dumps(columns)}, "data": [')
        for number, row in enumerate(rows):
            if mark := result.marks.get(row["id"]):
                row["correct"] = mark.right
            file.write(",\n" * bool(number) + json.dumps([row.get(name) for name in columns]))
        file.write("]}")
