"""What the page shows of each method's labels.

Put the findings, tables, figures and listings together as one HTML page.
"""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from cotkit.records import RunFolder, folder_name
from cotkit.report import display, notes, tables
from cotkit.report.aggregates import TaskResults, contests, grouped, label
from cotkit.report.charts import replies
from cotkit.report.charts import scores as score_charts
from cotkit.report.charts.canvas import Chart, Colours, method_colours
from cotkit.report.charts.replies import tally
from cotkit.report.confusion import ConfusionMatrix
from cotkit.report.page.listings import Listing, ListingBuilder
from cotkit.report.page.summary import Takeaway, finding, overview, reviews
from cotkit.report.results import Result
from cotkit.report.tables import (
    ResultTexts,
    TextTable,
    entries,
    headings,
    matrix_table,
    mistakes_table,
    scores_table,
    shares_table,
)

_MATRIX_LABELS = 12
_MISTAKES = 10
_LISTED_LABELS = 100


@dataclass(frozen=True)
class LabelPanel:
    method: str
    title: str
    summary: str
    tables: list[TextTable]
    is_open: bool  # Only the last method's are, as the baseline comes first.


def label_panels(contest: TaskResults) -> list[LabelPanel]:
    shown = contest.showcase
    seed = [f"seed {shown[0].seed}"] if contest.seeds[1:] else []
    return [
        LabelPanel(
            result.method,
            label(result.method, [output, *seed] if len(result.cell.types) > 1 else seed),
            _summary(confusion),
            [table for table in _tables(confusion) if table.rows],
            result is shown[-1],
        )
        for result in shown
        for output, confusion in result.labels.items()
    ]


def _summary(confusion: ConfusionMatrix) -> str:
    given = sum(bool(score.given) for score in confusion.scores.values())
    used = f"{given:,} of {len(confusion.scores):,} labels were given"
    f1 = confusion.macro_f1
    return used if f1 is None else f"macro-F1 {display.score(f1, 'accuracy')}; {used}"


def _tables(confusion: ConfusionMatrix) -> list[TextTable]:
    if confusion.macro_f1 is None:
        return [shares_table(confusion, _LISTED_LABELS)]
    mistakes = [mistakes_table(confusion, _MISTAKES)] if len(confusion.scores) > _MATRIX_LABELS else []
    return [matrix_table(confusion, _MATRIX_LABELS), *mistakes, scores_table(confusion, _LISTED_LABELS)]


_TABLES = (
    tables.fields_table,
    tables.confidence_table,
    tables.spread_table,
    tables.published_table,
    tables.cost_table,
)
_SCORE_CHARTS = (score_charts.differences, score_charts.score_against_tokens)
_REPLY_CHARTS = (
    replies.answers_given,
    replies.share_kept,
    replies.predicted_against_gold,
    replies.reply_lengths,
    replies.by_operator,
)


@dataclass(frozen=True)
class Section:
    """All that the page says of one contest."""

    anchor: str
    contest: TaskResults
    finding: Takeaway
    reviews: list[Takeaway]
    heading: ResultTexts
    rows: list[tuple[Result, ResultTexts]]
    cautions: list[str]
    score_charts: list[Chart]
    labels: list[LabelPanel]
    tables: list[TextTable]
    analyses: list[Chart]
    listings: dict[str, list[Listing]]
    settings: TextTable


def render(
    folder: RunFolder, results: Sequence[Result], exports: dict[str, bytes]
) -> tuple[str, list[Chart]]:
    """Return the page, and its figures under names that are unique."""
    baseline = next((result.baseline for result in results if result.baseline), folder.manifest.baseline)
    methods = [cell.method for cell in (*folder.manifest.cells, *(result.cell for result in results))]
    colours = method_colours(methods, baseline)
    every = contests(results)
    lister = ListingBuilder(folder, every)
    sections = [_section(folder, contest, colours, lister, alone=len(every) == 1) for contest in every]
    models = grouped(sections, lambda section: section.contest.model)

    across_tasks = [
        replace(chart, title=f"{chart.title}: {model}")
        for model, members in models.items()
        if len(every) > 1
        for chart in _named(
            [score_charts.wrong_demos([member.contest for member in members], colours)], model
        )
    ]

    # Results may be one run's share of a folder, so a cell that has none is not always unfinished.
    reported = {result.cell.name for result in results}
    cells = folder.manifest.cells
    absent = [(cell, len(folder.rows(cell).by_id())) for cell in cells if cell.name not in reported]
    style = _read("page.css")
    page = (
        _environment()
        .from_string(_read("page.html"))
        .render(
            manifest=folder.manifest,
            results=results,
            versions=dict.fromkeys(version for cell in cells for version in cell.versions.items()),
            sections=sections,
            models=models,
            across_tasks=across_tasks,
            absent=absent,
            exports=exports,
            overview=overview,
            totals_table=tables.totals_table,
            colours=colours,
            style=Markup(style),
            style_hash=b64encode(sha256(style.encode()).digest()).decode(),
        )
    )
    return page, [chart for s in sections for chart in (*s.score_charts, *s.analyses)] + across_tasks


def _section(
    folder: RunFolder, contest: TaskResults, colours: Colours, lister: ListingBuilder, *, alone: bool
) -> Section:
    results = contest.results
    tallies = {method: tally(folder, runs) for method, runs in contest.methods.items()}
    analyses = [
        *(draw(contest, tallies, colours) for draw in _REPLY_CHARTS),
        score_charts.annotators(contest, colours),
        score_charts.clusters(contest),
        score_charts.wrong_demos([contest], colours) if alone else None,
    ]
    prefix = () if alone else (contest.task, contest.model)
    made = [make(contest) for make in _TABLES]
    return Section(
        anchor=folder_name(contest.task, contest.model),
        contest=contest,
        finding=finding(contest),
        reviews=reviews(contest),
        heading=headings(results),
        rows=list(zip(results, entries(results), strict=True)),
        cautions=list(notes.cautions(results)),
        score_charts=_named((draw(contest, colours) for draw in _SCORE_CHARTS), *prefix),
        labels=label_panels(contest),
        tables=[table for table in made if table.rows],
        analyses=_named(analyses, *prefix),
        listings=lister.sections(contest),
        settings=tables.settings_table(contest),
    )


def _named(charts: Iterable[Chart | None], *owner: str) -> list[Chart]:
    prefix = f"{folder_name(*owner)}_" if owner else ""
    return [replace(chart, name=prefix + chart.name) for chart in charts if chart]


def _environment() -> Environment:
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: display.printable(value) if type(value) is str else value,
    )
    environment.filters |= {
        "base64": lambda data: b64encode(data).decode(),
        "counted": display.counted,
    }
    return environment


def _read(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")
