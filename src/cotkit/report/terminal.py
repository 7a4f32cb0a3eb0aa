"""Print results and demos in the terminal.

Everything goes out as `rich.text.Text`, which is never read as markup. The table is laid out here
because rich's own crops or folds figures to fit, and has no cell that spans its columns, as the name
of a task or a long method must.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from cotkit.records import ChosenDemo
from cotkit.report import display, notes
from cotkit.report.contests import grouped, place, varying
from cotkit.report.entries import Entry, entries, headings
from cotkit.report.results import Result

_GAP = "  "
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
_VERDICT_STYLES = {"better": "bold green", "worse": "bold red", "within noise": "yellow", "baseline": "dim"}


@dataclass(frozen=True)
class _Column:
    lines: list[list[str]]  # The keys shown on each line of a cell.
    width: int

    def cell(self, entry: Entry) -> list[str]:
        return _cell(self.lines, entry)


def print_results(results: Sequence[Result], console: Console) -> None:
    """Print one table of `results` and the notes that apply. A table too wide is never cropped."""
    if not results:
        _say(console, "No method has finished yet.")
        return
    axes = varying(results)
    title = place(results[0], [axis for axis in ("task", "model", "seed") if axis not in axes])
    heading = headings(results) | _JOINED_HEADINGS
    rows = [_with_joined(entry) for entry in entries(results)]
    if len({row["n"] for row in rows}) == 1:
        title.append(rows[0]["size"])
        rows = [row | {"n": "", "size": ""} for row in rows]
    columns = _fitting(heading, rows, console.width)
    rule = ("-" if console.options.ascii_only else "─") * _width(columns)

    if title:
        _say(console, display.one_line(", ".join(title)), "bold")
    _say(console, "\n".join(_lines(columns, heading)), "bold")
    sections = grouped(zip(results, rows, strict=True), lambda pair: ", ".join(place(pair[0], axes)))
    for name, members in sections.items():
        _say(console, rule, "dim")
        if name:
            metric = members[0][0].metric if heading["score"] == "score" else None
            _say(
                console,
                display.one_line(f"{name}: {display.METRIC_NAMES[metric]}" if metric else name),
                "bold",
            )
        for _, row in members:
            _print_row(console, columns, row)
    _say(console, rule, "dim")
    for note in notes.all_notes(results):
        _say(console, note, wrap=console.is_terminal)  # In a file, a note stays on one line for grep.
    if all(result.reused for result in results):
        _say(console, _NOTHING_ASKED, wrap=console.is_terminal)


def print_demos(demos: Sequence[ChosenDemo], console: Console) -> None:
    """Print each demo under a line that says why it was chosen."""
    for number, demo in enumerate(demos, 1):
        _say(
            console,
            display.one_line("; ".join([f"Demo {number} of {len(demos)}", *display.demo_facts(demo)])),
            "bold",
        )
        if demo.note:
            _say(console, display.one_line(f"Note: {demo.note}"), "yellow")
        _say(console, f"Q: {demo.question.strip()}\nA: {demo.rationale.strip()}")
        _say(console, f"Answer: {display.answer(demo.answer)}\n", "cyan")


def _with_joined(entry: Entry) -> Entry:
    return entry | {
        "faults": "{failed}/{unanswered}/{cut_off}".format_map(entry),
        "outcome": "{difference} {verdict}".format_map(entry).strip(),
        "in_and_out": "{prompt_tokens}\n{completion_tokens}".format_map(entry),
        "size": f"n = {entry['n']}",
    }


def _fitting(heading: Entry, rows: list[Entry], width: int) -> list[_Column]:
    layouts = [_columns(layout, heading, rows) for layout in _LAYOUTS]
    return next((columns for columns in layouts if _width(columns) <= width), layouts[-1])


def _width(columns: list[_Column]) -> int:
    return sum(column.width for column in columns) + len(_GAP) * (len(columns) - 1)


def _columns(layout: str, heading: Entry, rows: list[Entry]) -> list[_Column]:
    columns = []
    for column in layout.split("|"):
        lines = [[key for key in line.split() if any(row[key] for row in rows)] for line in column.split("/")]
        if any(lines):
            width = max(cell_len(line) for entry in (heading, *rows) for line in _cell(lines, entry))
            columns.append(_Column(lines, width))
    return columns


def _cell(lines: list[list[str]], entry: Entry) -> list[str]:
    joined = (" ".join(entry[key] for key in keys).strip() for keys in lines)
    return "\n".join(filter(None, joined)).split("\n")


def _lines(columns: list[_Column], entry: Entry) -> Iterator[str]:
    for parts in zip_longest(*(column.cell(entry) for column in columns), fillvalue=""):
        pads = [" " * (column.width - cell_len(part)) for column, part in zip(columns, parts, strict=True)]
        figures = (pad + part for pad, part in zip(pads[1:], parts[1:], strict=True))
        yield _GAP.join([parts[0] + pads[0], *figures]).rstrip()


def _print_row(console: Console, columns: list[_Column], row: Entry) -> None:
    lines = list(_lines(columns, row))
    if columns[0].lines[0] != ["method"]:
        lines.insert(0, row["method"])
    shown = _text(console, "\n".join(lines))
    shown.stylize("bold", 0, len(row["method"]))
    shown.highlight_regex(r"\[[-+]?\d\S*, [-+]?\d\S*\]", "dim")
    if row["verdict"]:
        shown.highlight_regex(f"(?<= ){re.escape(row['verdict'])}", _VERDICT_STYLES[row["verdict"]])
    console.print(shown, soft_wrap=True)


def _say(console: Console, words: str, style: str = "", *, wrap: bool = False) -> None:
    console.print(_text(console, words, style), soft_wrap=not wrap)


def _text(console: Console, words: str, style: str = "") -> Text:
    encoded = display.printable(words).encode(console.encoding, "backslashreplace")
    return Text(encoded.decode(console.encoding), style)
