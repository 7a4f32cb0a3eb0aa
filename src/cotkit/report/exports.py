"""Write the table of results as CSV, Markdown and LaTeX. Names and errors stay text in each."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from itertools import chain
from typing import Any

from cotkit.data import as_spreadsheet_text
from cotkit.report import display
from cotkit.report.notes import all_notes
from cotkit.report.results import Result, with_interval
from cotkit.report.tables import TextTable, results_table

# A dotted path is a field of a field, and is empty where the first is None.
_RESULT_FIELDS = """
    model task method seed n graded metric score low high undefined spearman.value spearman.low spearman.high
    baseline difference.value difference.low difference.high difference.p difference.verdict
    failed unanswered cut_off requests cached_requests prompt_tokens completion_tokens seconds
"""
_CSV_COLUMNS = (
    {path.removesuffix(".value").replace(".", "_"): path for path in _RESULT_FIELDS.split()}
    | {
        f"{stage}_{part}": f"compilation.{cost}.{part}"
        for stage, cost in (("pool", "pool_cost"), ("selection", "cost"))
        for part in ("requests", "prompt_tokens", "completion_tokens", "seconds")
    }
    | {"teacher": "compilation.teacher", "auto": "cell.auto.method"}
)

# Beside Markdown's own marks, those that would make a link of an address.
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$@#]|:(?=\S)|^[-+]|(?<=www)\.", re.IGNORECASE)

# pandas' own escape leaves out [ ] * ` < > | and --, which LaTeX misreads or misprints.
_LATEX = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    # At the start of a row, [ and * would be read as part of the \\ that ends the row before.
    | {mark: "{" + mark + "}" for mark in "[]*`"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def export_files(results: Sequence[Result]) -> dict[str, bytes]:
    """Return the content of each export, by the name of its file."""
    table, notes = results_table(results), all_notes(results)
    label_rows = {
        "results.labels.csv": _label_rows(results),
        "results.confusion.csv": _confusion_rows(results),
    }
    return {
        "results.csv": _as_csv([flat_figures(result) for result in results], _CSV_COLUMNS).encode(),
        "results.md": _as_markdown(table, notes).encode(),
        "results.tex": _as_latex(table, notes).encode(),
    } | {name: _as_csv(rows).encode() for name, rows in label_rows.items() if rows}


def flat_figures(result: Result) -> dict[str, Any]:
    """Return a result's row of results.csv. MLflow gets its numbers under the same names."""
    further = {"macro_f1": result.macro_f1, "micro_f1": result.micro_f1}
    records = {"review": vars(result.review) if result.review else {}, "round": result.round_figures}
    for part, found in records.items():
        further |= {f"{part}_{name}": float(each) for name, each in found.items() if each is not None}
    further |= with_interval("confidence_auc", result.confidence_auc)
    for name, score in result.fields.items():
        further[f"field.{name}.accuracy"] = score.value
        for part in ("low", "high", "precision", "recall", "f1"):
            further[f"field.{name}.{part}"] = getattr(score, part)
        further[f"field.{name}.macro_f1"] = result.labels[name].macro_f1 if name in result.labels else None
    for name, source in result.sources.items():
        further |= {f"source.{name}.{part}": figure for part, figure in source.figures.items()}
    always = {column: _csv_value(result, path) for column, path in _CSV_COLUMNS.items()}
    return always | {name: figure for name, figure in further.items() if figure is not None}


def _as_csv(rows: list[dict[str, object]], columns: Iterable[str] = ()) -> str:
    """Return unrounded figures, with accuracy from 0 to 1."""
    out = io.StringIO()
    writer = csv.DictWriter(out, list(dict.fromkeys(chain(columns, *rows))))
    writer.writeheader()
    writer.writerows({name: _csv_cell(cell) for name, cell in row.items()} for row in rows)
    return out.getvalue()


def _as_markdown(table: TextTable, notes: list[str]) -> str:
    """pandas would need tabulate for this, and neither escapes a cell."""
    alignment = [":--" if column < table.names else "--:" for column in range(len(table.header))]
    rows = [table.header, alignment, *_escaped(table, _markdown, str)]
    grid = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return grid + "".join(f"\n{_markdown(note)}\n" for note in notes)


def _as_latex(table: TextTable, notes: list[str]) -> str:
    """pandas would take longer to load its templates than the page takes to write.

    Names outside the Latin script need XeLaTeX or LuaLaTeX, and a font that has them.
    """
    rows = _escaped(table, _latex, lambda figure: _latex(figure).replace("-", "$-$"))
    header, *body = (" & ".join(row) + r" \\" for row in (map(_latex, table.header), *rows))
    columns = ("l" * table.names).ljust(len(table.header), "r")
    tabular = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
    comments = (f"% {_latex(note)}" for note in notes)
    return "\n".join([r"% Needs \usepackage{booktabs}.", *tabular, r"\end{tabular}", *comments]) + "\n"


def _label_rows(results: Sequence[Result]) -> list[dict[str, object]]:
    return [
        _place(result, output) | {"label": label} | asdict(score)
        for result in results
        for output, confusion in result.labels.items()
        for label, score in confusion.scores.items()
    ]


def _confusion_rows(results: Sequence[Result]) -> list[dict[str, object]]:
    """A row for each cell of the matrix that is not 0, as a thousand labels would have a million."""
    return [
        _place(result, output) | {"gold": gold, "answer": answer, "rows": count}
        for result in results
        for output, confusion in result.labels.items()
        for (gold, answer), count in confusion.graded.items()
    ]


def _place(result: Result, output: str) -> dict[str, object]:
    return {name: getattr(result, name) for name in ("model", "task", "method", "seed")} | {"output": output}


def _csv_value(result: Result, path: str) -> object:
    value: object = result
    for part in path.split("."):
        value = None if value is None else getattr(value, part)
    return value


def _csv_cell(value: object) -> object:
    return as_spreadsheet_text(display.printable(value)) if isinstance(value, str) else value


def _escaped(table: TextTable, name: Callable[[str], str], figure: Callable[[str], str]) -> list[list[str]]:
    return [[*map(name, row[: table.names]), *map(figure, row[table.names :])] for row in table.rows]


def _markdown(name: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", name)


def _latex(name: str) -> str:
    return re.sub("-(?=-)", "-{}", name.translate(_LATEX))
