"""What MLflow is told of a cell. The names are the same for every method, so that runs compare."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from cotkit.experiments.methods import METHODS
from cotkit.models import Cost
from cotkit.records.folder import Cell, RunFolder
from cotkit.records.rows import Row, RowLog
from cotkit.report.results import Result

TABLE = "rows.json"
TABLE_TAG = json.dumps([{"path": TABLE, "type": "table"}])
_MAX_PARAM_CHARACTERS = 500  # The whole of a longer one is in the parent's run.json.
_SETTINGS = sorted(
    {name for method in METHODS.values() for name in method.uses} - {"demos", "pattern"}
    | {f"{name}_digest" for name in ("data", "demos", "pattern", "program", "teleprompter")}
    | {"labels", "model_weights", "rows", "thinking"}
)
_COUNTS = ("n", "graded", "failed", "unanswered", "cut_off", *asdict(Cost()))


def params(result: Result, versions: Mapping[str, str]) -> dict[str, str]:
    cell = result.cell
    values = {"model": cell.model, "task": cell.task, "method": cell.method, "seed": cell.seed}
    values |= {"kind": cell.kind, "metric": result.metric}
    values |= {name: cell.settings.get(name) for name in _SETTINGS}
    values |= {f"version.{name}": number for name, number in versions.items()}
    return {name: str(value)[:_MAX_PARAM_CHARACTERS] for name, value in values.items()}


def metrics(result: Result) -> dict[str, float]:
    values = {name: getattr(result, name) for name in ("score", "low", "high", *_COUNTS)}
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
def files(folder: RunFolder, cell: Cell) -> Iterator[list[Path]]:
    """Yield the cell's artifacts: its own files, and its rows in the form that MLflow shows as a table."""
    own = [folder.file(cell, name) for name in ("rows.jsonl", "program.json", "demos.json")]
    with TemporaryDirectory() as scratch:
        table = Path(scratch) / TABLE
        _write_table(folder.rows(cell), table)
        yield [table, *(file for file in own if file.exists())]


def _write_table(rows: RowLog, path: Path) -> None:
    """MLflow's own `log_table` would hold every row in memory, and append on a second call."""
    present = {name for row in rows for name in row}
    columns = [name for name in Row.__annotations__ if name in present]
    with path.open("w", encoding="utf-8") as file:
        file.write(f'{{"columns": {json.dumps(columns)}, "data": [')
        for number, row in enumerate(rows):
            file.write(",\n" * bool(number) + json.dumps([row.get(name) for name in columns]))
        file.write("]}")
