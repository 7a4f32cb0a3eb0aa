"""What MLflow is told of a cell. The names are the same for every method, so that runs compare."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cotkit.errors import InputError
from cotkit.experiments.tracking import internals
from cotkit.files import read_json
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
    note = result.compilation and result.compilation.note
    return ({"note": note[:_MAX_PARAM_CHARACTERS]} if note else {}) | {
        "baseline": result.baseline or result.method,
        internals.LOGGED_ARTIFACTS: json.dumps([{"path": _TABLE, "type": "table"}]),
    }


def metrics(result: Result) -> dict[str, float]:
    values = {name: getattr(result, name) for name in ("score", "low", "high", *_COUNTS)}
    values |= result.field_figures | result.label_figures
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
    costs = {"pool": compiled and compiled.pool_cost, "selection": compiled and compiled.cost}
    for stage, cost in costs.items():
        values |= {f"{stage}_{name}": amount for name, amount in asdict(cost or Cost()).items()}
    return {name: float(value) for name, value in values.items() if value is not None}


def dataset(cell: Cell) -> Any:
    from mlflow.entities import Dataset, DatasetInput, InputTag

    source = {"tags": {"task": cell.task, "benchmark": cell.benchmark}}
    data = Dataset(cell.task, cell.settings["data_digest"][:32], "code", json.dumps(source))
    return DatasetInput(data, [InputTag(internals.DATASET_CONTEXT, "eval")])


def prompt(folder: RunFolder, cell: Cell) -> str:
    """Return the first request of each of the saved program's steps, with `{name}` for each input."""
    # The folder's files are the record, and one that cannot be shown must not keep the scores from MLflow.
    with suppress(InputError):
        choices = next((row.get("choices") for row in folder.rows(cell)), None)
        options = {"choices": choices} if choices else {}
        steps = dict(_prompts(read_json(folder.program(cell), "a saved program"), "", options))
        return "\n\n".join(f"# {name}\n{text}" if len(steps) > 1 else text for name, text in steps.items())
    return ""


@contextmanager
def files(folder: RunFolder, result: Result, prompt: str) -> Iterator[list[Path]]:
    """Yield the cell's artifacts: its own files, its prompt, and its rows as a table that MLflow shows."""
    with TemporaryDirectory() as scratch:
        _write_table(folder, result, Path(scratch, _TABLE))
        if prompt:
            Path(scratch, "prompt.txt").write_text(prompt, encoding="utf-8", errors="replace")
        yield [*Path(scratch).iterdir(), *folder.files(result.cell)]


def _prompts(state: Any, name: str, options: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Go by the state, as a user's own module cannot be rebuilt from it."""
    from cotkit.programs.saving import HEADER, from_state  # A review does not wait for DSPy.
    from cotkit.programs.signatures import is_required_input

    if isinstance(state, list):
        for number, each in enumerate(state):
            yield from _prompts(each, f"{name}[{number}]", options)
    elif isinstance(state, dict) and not isinstance(state.get("signature"), dict):  # It may be a row's word.
        for key, each in state.items():
            yield from _prompts(each, f"{name}.{key}".lstrip("."), options)
    elif isinstance(state, dict) and HEADER in state:
        step = from_state(state)
        needed = [name for name, field in step.signature.input_fields.items() if is_required_input(field)]
        yield name, step.prompt(**{name: f"{{{name}}}" for name in needed} | options)
    elif isinstance(state, dict):  # DSPy's own predictor, whose layout is its adapter's.
        demos = [json.dumps(demo, ensure_ascii=False) for demo in state.get("demos", ())]
        yield name, "\n".join([state["signature"]["instructions"], *demos])


def _write_table(folder: RunFolder, result: Result, path: Path) -> None:
    """MLflow's own `log_table` would hold every row in memory, and append on a second call."""
    rows = folder.rows(result.cell)
    present = {name for row in rows for name in row}
    columns = [name for name in Row.__annotations__ if name in present]
    with path.open("w", encoding="utf-8") as file:
        file.write(f'{{"columns": {json.dumps(columns)}, "data": [')
        for number, row in enumerate(rows):
            if mark := result.grades.get(row["id"]):
                row["correct"] = mark.right
            file.write(",\n" * bool(number) + json.dumps([row.get(name) for name in columns]))
        file.write("]}")
