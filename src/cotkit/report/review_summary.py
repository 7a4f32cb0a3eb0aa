"""Say what a review or a comparison has found, in the same words for the terminal and the page."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass

from rich.console import Console

from cotkit.errors import InputError
from cotkit.records import Cell, RunFolder
from cotkit.records.reviews import Findings, review_findings
from cotkit.report import display
from cotkit.report.display import say
from cotkit.review.comparison import ChangedRow, Comparison
from cotkit.review.estimate import MOST_MORE_CHECKS

_MOST_LISTED = 5
_REMEDY = "Ask for less with --accuracy, or try another model or method."
_VERDICTS = {
    "better": "B is better than A",
    "worse": "B is worse than A",
    "unproven": "The gap between B and A is unproven, by a test that is stricter than the interval",
    "within noise": "B is within noise of A",
}

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class ReviewSummary(Findings):
    """A review's findings, as the report and MLflow show them."""

    @property
    def sentences(self) -> list[str]:
        return review_statements(self)

    @property
    def figures(self) -> dict[str, float]:
        return {f"review_{name}": float(each) for name, each in asdict(self).items() if each is not None}


def review_of(folder: RunFolder, cell: Cell) -> ReviewSummary | None:
    """Return what the marks last showed. A damaged review never keeps a run from being reported."""
    try:
        found = review_findings(folder, cell)
    except InputError as error:
        logger.warning("%s", error)
        return None
    return ReviewSummary(**asdict(found)) if found else None


def print_statements(statements: Iterable[str]) -> None:
    console, (headline, *rest) = Console(), statements
    say(console, headline, "bold")
    say(console, "\n".join(rest))


def review_statements(found: Findings) -> list[str]:
    """Return a headline, and then what it rests on and which rows to trust. Some row must be marked."""
    rows, accuracy = display.counted(found.rows, "row"), _percent(found.accuracy)
    if found.checked + found.unanswered == found.rows:
        headline = f"{accuracy} of the {rows} are right. Every answer is checked."
    else:
        interval = f"{_percent(found.low)} to {_percent(found.high)}"
        headline = f"About {accuracy} of the {rows} are right (95% interval: {interval})."
    basis = [f"Marked right: {found.right:,} of {display.counted(found.checked, 'checked row')}."]
    if found.unanswered:
        basis.append(f"With no answer, and so wrong: {display.counted(found.unanswered, 'row')} of the run.")
    if found.if_blanks_wrong is not None:
        basis.append(
            f"Left blank: {found.blank:,}, taken to be like the rest. "
            f"If those are all wrong, the accuracy is about {_percent(found.if_blanks_wrong)}."
        )
    return [headline, " ".join(basis), _trust(found)]


def _trust(found: Findings) -> str:
    wanted = f"{100 * found.wanted:g}%"
    if found.threshold is not None and found.covered:
        return (
            f"Answers with a confidence of {found.threshold} or more are at least {wanted} right, with 95% "
            f"certainty. That is {display.counted(found.covered, 'row')}, "
            f"{_percent(found.covered / found.rows)} of the run."
        )
    if not found.has_confidence:
        return "The answers have no confidence, so there is no threshold to trust them from."
    if found.more_checks:
        return (
            f"No confidence is yet shown to give {wanted}. It would take about "
            f"{display.counted(found.more_checks, 'more check')}, if they go as these did."
        )
    if found.checked + found.unanswered == found.rows:
        return f"No confidence gives {wanted}. {_REMEDY}"
    return (
        f"No confidence is shown to give {wanted}, and these marks do not suggest that up to "
        f"{MOST_MORE_CHECKS:,} more would find one. {_REMEDY}"
    )


def comparison_statements(found: Comparison) -> Iterator[str]:
    """Yield a headline, and then the figures and the rows that changed."""
    difference, metric = found.difference, found.metric
    disagree = (
        f"They disagree on {found.disagreements:,} of {display.counted(found.paired, 'row')}, "
        f"{_percent(found.disagreements / found.paired)}."
    )
    runs = f"A is {found.a}, and B is {found.b}."
    if difference is None:
        yield (
            disagree
            if found.disagreements
            else f"A and B agree on all {display.counted(found.paired, 'row')}."
        )
        yield runs
        return
    low, value, high = (
        display.amount(each, metric, signed=True)
        for each in (difference.low, difference.value, difference.high)
    )
    unit = "points of accuracy" if metric == "accuracy" else "in Pearson's r"
    p = display.p_value(difference.p)
    yield (
        f"{_VERDICTS[difference.verdict]}: {value} {unit} "
        f"(95% interval: {low} to {high}; p {'< ' + p[1:] if p[0] == '<' else '= ' + p})."
    )
    yield runs
    if found.scores:
        a, b = (display.score(each, metric) for each in found.scores)
        yield f"A scores {a} and B {b}, on {display.counted(difference.n, 'row')} with a gold. {disagree}"
    else:
        yield f"{disagree} Of those, {found.judged:,} are marked."
    for title, changes in (("lost", found.lost), ("gained", found.gained)):
        if changes:
            yield f"B {title} {display.counted(len(changes), 'row')}:"
            yield from map(_change, changes[:_MOST_LISTED])
            if len(changes) > _MOST_LISTED:
                yield f"  and {len(changes) - _MOST_LISTED:,} more, which --json lists"


def _change(change: ChangedRow) -> str:
    asked = _cut(" | ".join(map(str, change.inputs.values())), 60)
    a, b = (_cut(display.outputs(each), 40) for each in change.outputs)
    return f"  row {change.id_b + 1}: {asked}  A: {a}  B: {b}"


def _cut(text: str, width: int) -> str:
    line = display.one_line(text[: 4 * width])
    return line if len(line) <= width else f"{line[: width - 3]}..."


def _percent(share: float | None) -> str:
    return display.score(share or 0, "accuracy")
