"""Print results, demos and a preview of a run's answers in the terminal.

Any text is printed as text: never as markup or control codes, and in letters that the terminal has.

The table of results is laid out here because rich's own crops or folds figures to fit, and has no cell that
spans its columns, as the name of a task or a long method must.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from math import inf
from typing import NamedTuple, TypeVar

from rich.cells import cell_len
from rich.console import Console, OverflowMethod
from rich.table import Column, Table
from rich.text import Text

from cotkit.records import ChosenDemo, Row, RunFolder, row_inputs, row_outputs
from cotkit.report import display, notes
from cotkit.report.aggregates import coordinates, grouped, varying_axes
from cotkit.report.results import Result
from cotkit.report.tables import ResultTexts, TextTable, by_f1_table, headings, label_tables, result_texts

_Item = TypeVar("_Item")

_GAP = "  "
_MOST_LABELS = 6
# From the widest to the narrowest. "|" ends a column, and "/" starts a new line within it.
_LAYOUTS = (
    "method | n | score score_interval | spearman spearman_interval | difference difference_interval"
    " | verdict | faults | requests | prompt_tokens | completion_tokens | time",
    "method | n | score / score_interval | spearman / spearman_interval | difference / difference_interval"
    " | verdict | faults | requests | in_and_out | time",
    "method / size | score / score_interval | spearman / spearman_interval | outcome / difference_interval"
    " | faults | requests / time | in_and_out",
    "method / size | score / score_interval | spearman / spearman_interval"
    " | difference / difference_interval / verdict | faults | requests / time | in_and_out",
    "method / size | score score_interval / spearman spearman_interval"
    " | difference / difference_interval / verdict | faults | requests / tokens / time",
    # Without a column for them, names of any length fit: each goes on a line above its figures.
    "score score_interval / spearman spearman_interval / size"
    " | difference / difference_interval / verdict | faults | requests / time | in_and_out",
    "score / score_interval / spearman / spearman_interval / size"
    " | difference / difference_interval / verdict | faults | requests / tokens / time",
)
_JOINED_HEADINGS = {
    "faults": "failed/\nunanswered/\ncut off",
    "outcome": "vs baseline",
    "in_and_out": "tokens\nin/out",
    "size": "",
}
_NOTHING_ASKED = (
    "Nothing was asked: every row was in the folder. The costs are those of the run that made them."
)
_VERDICT_STYLES = {"better": "bold green", "worse": "bold red", "baseline": "dim"}
_VERDICT_STYLES |= dict.fromkeys(("within noise", "unproven"), "yellow")

_PREVIEW_DEMOS = 6
_PREVIEW_ANSWERS = 5
_PREVIEW_CHARACTERS = 400  # More than a line holds.


def print_results(results: Sequence[Result], console: Console) -> None:
    """Print one table of `results` and the notes that apply. A table too wide is never cropped.

    Where all are of one model, task and seed, the last method's fields and labels follow.
    """
    if not results:
        _say(console, "No method has finished yet.")
        return
    axes = varying_axes(results)
    title = coordinates(results[0], [axis for axis in ("task", "model", "seed") if axis not in axes])
    heading = headings(results) | _JOINED_HEADINGS
    rows = [_with_joined(texts) for texts in result_texts(results)]
    if len({row["n"] for row in rows}) == 1:
        title.append(rows[0]["size"])
        rows = [row | {"n": "", "size": ""} for row in rows]
    layouts = [_columns(layout, heading, rows) for layout in _LAYOUTS]
    columns = next((each for each in layouts if _width(each) <= console.width), layouts[-1])
    rule = ("-" if console.options.ascii_only else "─") * _width(columns)

    if title:
        _say(console, display.one_line(", ".join(title)), "bold")
    _say(console, "\n".join(_lines(columns, heading)), "bold")
    sections = grouped(zip(results, rows, strict=True), lambda pair: ", ".join(coordinates(pair[0], axes)))
    for name, members in sections.items():
        _say(console, rule, "dim")
        if name:
            metric = members[0][0].metric if heading["score"] == "score" else None
            line = f"{name}: {display.METRIC_NAMES[metric]}" if metric else name
            _say(console, display.one_line(line), "bold")
        for _, row in members:
            _print_row(console, columns, row)
    _say(console, rule, "dim")
    for note in notes.all_notes(results):
        _say(console, note, wrap=console.is_terminal)  # In a file, a note stays on one line for grep.
    if all(result.reused for result in results):
        _say(console, _NOTHING_ASKED, wrap=console.is_terminal)
    if not axes:
        _print_table(by_f1_table("field", results[-1].fields), results[-1].method, console)
        _print_labels(results[-1], console)


class _Column(NamedTuple):
    lines: list[list[str]]  # The keys shown on each line of a cell.
    width: int


def _with_joined(texts: ResultTexts) -> ResultTexts:
    return texts | {
        "faults": "{failed}/{unanswered}/{cut_off}".format_map(texts),
        "outcome": "{difference} {verdict}".format_map(texts).strip(),
        "in_and_out": "{prompt_tokens}\n{completion_tokens}".format_map(texts),
        "size": f"n = {texts['n']}",
    }


def _columns(layout: str, heading: ResultTexts, rows: list[ResultTexts]) -> list[_Column]:
    columns = []
    for column in layout.split("|"):
        lines = [[key for key in line.split() if any(row[key] for row in rows)] for line in column.split("/")]
        if any(lines):
            width = max(cell_len(line) for texts in (heading, *rows) for line in _cell(lines, texts))
            columns.append(_Column(lines, width))
    return columns


def _width(columns: list[_Column]) -> int:
    return sum(column.width for column in columns) + len(_GAP) * (len(columns) - 1)


def _cell(lines: list[list[str]], texts: ResultTexts) -> list[str]:
    joined = (" ".join(texts[key] for key in keys).strip() for keys in lines)
    return "\n".join(filter(None, joined)).split("\n")


def _lines(columns: list[_Column], texts: ResultTexts) -> Iterator[str]:
    for parts in zip_longest(*(_cell(column.lines, texts) for column in columns), fillvalue=""):
        yield _aligned(parts, [column.width for column in columns])


def _print_row(console: Console, columns: list[_Column], row: ResultTexts) -> None:
    lines = list(_lines(columns, row))
    if columns[0].lines[0] != ["method"]:
        lines.insert(0, row["method"])
    shown = _safe_text(console, "\n".join(lines))
    shown.stylize("bold", 0, len(row["method"]))
    shown.highlight_regex(r"\[[-+]?\d\S*, [-+]?\d\S*\]", "dim")
    if row["verdict"]:
        shown.highlight_regex(f"(?<= ){re.escape(row['verdict'])}", _VERDICT_STYLES[row["verdict"]])
    console.print(shown, soft_wrap=True)


def _print_labels(result: Result, console: Console) -> None:
    for output, confusion in result.labels.items():
        owner = f"{result.method}, {output}" if len(result.cell.types) > 1 else result.method
        for table in label_tables(confusion, in_matrix=_MOST_LABELS, in_lists=_MOST_LABELS):
            # Of more labels than fit in a matrix, the terminal lists only the mistakes.
            if not table.shades or len(confusion.scores) <= _MOST_LABELS:
                _print_table(table, owner, console)


def _print_table(table: TextTable, owner: str, console: Console) -> None:
    if not table.rows:
        return
    _say(console, f"\n{table.title}: {display.one_line(owner)}", "bold")
    rows = [table.header, *table.rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        _say(console, _aligned(row, widths, table.names), "dim" if row is table.header else "")
    if table.caption:
        _say(console, table.caption, "dim", wrap=console.is_terminal)


def _aligned(cells: Sequence[str], widths: Sequence[int], names: int = 1) -> str:
    """Put the first cells, which are `names`, to the left, and the figures to the right."""
    pads = (" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True))
    padded = (
        cell + pad if at < names else pad + cell
        for at, (cell, pad) in enumerate(zip(cells, pads, strict=True))
    )
    return _GAP.join(padded).rstrip()


def print_demos(demos: Sequence[ChosenDemo], console: Console) -> None:
    """Print each demo under a line that says why it was chosen."""
    for number, demo in enumerate(demos, 1):
        title = "; ".join([f"Demo {number} of {len(demos)}", *display.demo_facts(demo)])
        _say(console, display.one_line(title), "bold")
        if demo.note:
            _say(console, display.one_line(f"Note: {demo.note}"), "yellow")
        _say(console, f"Q: {demo.question.strip()}")
        if demo.rationale:
            _say(console, f"A: {demo.rationale.strip()}")
        _say(console, f"Answer: {display.answer(demo.answer)}\n", "cyan")


def print_preview(folder: RunFolder, result: Result, console: Console) -> None:
    """Print a line for each of some demos, and for answers from the most confident to the least."""
    if demos := result.compilation.demos if result.compilation else []:
        # The voters of a vote can share a demo.
        distinct = dict.fromkeys((display.answer(demo.answer), demo.question) for demo in demos)
        lines = _evenly_spaced(list(distinct), _PREVIEW_DEMOS)
        _print_preview_lines(console, f"Demos of {result.method} ({len(lines)} of {len(demos)})", lines)

    log = folder.rows(result.cell)
    answered = ((offset, row) for offset, _, row in log.located() if row["status"] == "answered")
    if ranked := sorted((-row.get("confidence", -inf), offset) for offset, row in answered):
        rows = [log.row_at(offset) for _, offset in _evenly_spaced(ranked, _PREVIEW_ANSWERS)]
        order = ", from the most confident to the least" if "confidence" in rows[0] else ""
        cells = [_preview_cells(row, result) for row in rows]
        _print_preview_lines(console, f"Answers of {result.method}{order}", cells)


def _evenly_spaced(items: Sequence[_Item], most: int) -> Sequence[_Item]:
    """Take items at even steps from the first to the last."""
    if len(items) <= most:
        return items
    return [items[round(step * (len(items) - 1) / (most - 1))] for step in range(most)]


def _preview_cells(row: Row, result: Result) -> list[str]:
    types, graded, inputs = result.cell.types, result.grades.get(row["id"]), row_inputs(row)
    # A question says more of its row than the passage before it.
    names = sorted(inputs, key=lambda name: name != "question")
    return [
        f"{row['confidence']:.2f}" if "confidence" in row else "",
        "" if graded is None else "right" if graded.right else "wrong",
        display.outputs(row_outputs(row, types)),
        " | ".join(str(inputs[name]) for name in names),
    ]


def _print_preview_lines(console: Console, title: str, rows: Iterable[Sequence[str]]) -> None:
    """Give the last column whatever width the others leave."""
    *columns, last = zip(*rows, strict=True)
    columns = [column for column in columns if any(column)]
    cut: OverflowMethod = "crop" if console.options.ascii_only else "ellipsis"
    narrow = (Column(style="cyan", no_wrap=True, overflow=cut, max_width=console.width // 3) for _ in columns)
    table = Table.grid(*narrow, Column(no_wrap=True, overflow=cut, ratio=1), padding=(0, 2), expand=True)
    for cells in zip(*columns, last, strict=True):
        table.add_row(*(_safe_text(console, display.one_line(cell[:_PREVIEW_CHARACTERS])) for cell in cells))
    _say(console, f"\n{display.one_line(title)}", "bold")
    console.print(table)


def print_sentences(sentences: Iterable[str], console: Console) -> None:
    """Print the first as a headline."""
    headline, *rest = sentences
    _say(console, headline, "bold")
    _say(console, "\n".join(rest))


def _say(console: Console, words: str, style: str = "", *, wrap: bool = False) -> None:
    console.print(_safe_text(console, words, style), soft_wrap=not wrap)


def _safe_text(console: Console, words: str, style: str = "") -> Text:
    encoded = display.printable(words).encode(console.encoding, "backslashreplace")
    return Text(encoded.decode(console.encoding), style)
