"""Put the takeaways, tables, figures and listings together as one HTML page."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from cotkit.records import RunFolder, folder_name
from cotkit.records.rounds import latest_round
from cotkit.report import display, notes, tables
from cotkit.report.aggregates import TaskResults, group_by_task, grouped
from cotkit.report.charts.chart import Chart, method_colours
from cotkit.report.charts.figures import ACROSS_TASKS, Figures, figures_of, places
from cotkit.report.confusion import ConfusionMatrix
from cotkit.report.page.listings import Listing, ListingBuilder
from cotkit.report.page.summary import Takeaway, overview, review_takeaways, takeaway
from cotkit.report.results import Result
from cotkit.report.tables import ResultTexts, TextTable

_MATRIX_LABELS = 12
_MISTAKES = 10
_LISTED_LABELS = 100

_WIDE_TABLES = (tables.rounds_table, tables.fields_table, tables.sources_table)
_TABLES = (
    tables.confidence_table,
    tables.spread_table,
    tables.published_table,
    tables.cost_table,
)


@dataclass(frozen=True)
class LabelPanel:
    """What the page shows of one method's labels."""

    method: str
    title: str
    summary: str
    tables: list[TextTable]
    is_open: bool  # Only the last method's are, as the baseline comes first.


@dataclass(frozen=True)
class Section:
    """All that the page says of one model and task."""

    anchor: str
    group: TaskResults
    takeaway: Takeaway
    reviews: list[Takeaway]
    heading: ResultTexts
    rows: list[tuple[Result, ResultTexts]]
    cautions: list[str]
    score_charts: list[Chart]
    wide_tables: list[TextTable]
    labels: list[LabelPanel]
    tables: list[TextTable]
    analyses: list[Chart]
    listings: dict[str, list[Listing]]
    settings: TextTable


def render(folder: RunFolder, results: Sequence[Result], exports: dict[str, bytes]) -> str:
    baseline = next((result.baseline for result in results if result.baseline), folder.manifest.baseline)
    methods = [cell.method for cell in (*folder.manifest.cells, *(result.cell for result in results))]
    colours = method_colours(methods, baseline)
    groups = group_by_task(results)
    figures = figures_of(folder, groups, colours)
    sections = [_section(folder, group, groups, figures) for group in groups]

    # Results may be one run's share of a folder, so a cell that has none is not always unfinished.
    reported = {result.cell.name for result in results}
    cells = folder.manifest.cells
    # A round that a later one has replaced is not carried on when the data grows.
    due = [cell for cell in cells if not cell.improves or cell == latest_round(folder, cell)]
    absent = [(cell, len(folder.rows(cell).by_id())) for cell in due if cell.name not in reported]
    style = _read("page.css")
    return (
        _environment()
        .from_string(_read("page.html"))
        .render(
            manifest=folder.manifest,
            results=results,
            versions=dict.fromkeys(version for cell in cells for version in cell.versions.items()),
            sections=sections,
            models=grouped(sections, lambda section: section.group.model),
            across_tasks=figures[ACROSS_TASKS],
            absent=absent,
            exports=exports,
            overview=overview,
            totals_table=tables.totals_table,
            colours=colours,
            style=Markup(style),
            style_hash=b64encode(sha256(style.encode()).digest()).decode(),
        )
    )


def _section(
    folder: RunFolder, group: TaskResults, groups: Sequence[TaskResults], figures: Figures
) -> Section:
    results = group.results
    score_charts, analyses = (figures[place] for place in places(group))
    return Section(
        anchor=folder_name(group.task, group.model),
        group=group,
        takeaway=takeaway(group),
        reviews=review_takeaways(group),
        heading=tables.headings(results),
        rows=list(zip(results, tables.result_texts(results), strict=True)),
        cautions=list(notes.cautions(results)),
        score_charts=score_charts,
        labels=list(_label_panels(group)),
        wide_tables=[table for make in _WIDE_TABLES if (table := make(group)).rows],
        tables=[table for make in _TABLES if (table := make(group)).rows],
        analyses=analyses,
        listings=ListingBuilder(folder, group, groups).sections(),
        settings=tables.settings_table(group),
    )


def _label_panels(group: TaskResults) -> Iterator[LabelPanel]:
    shown = group.fullest_seed
    for result in shown:
        for output, confusion in result.labels.items():
            details = [output] if len(result.cell.types) > 1 else []
            title = group.title(result.method, result.seed, *details)
            given = sum(bool(score.given) for score in confusion.scores.values())
            summary = f"{given:,} of {len(confusion.scores):,} labels were given"
            if confusion.macro_f1 is not None:
                summary = f"macro-F1 {display.percent(confusion.macro_f1)}; {summary}"
            if (
                confusion.output.is_multilabel
                and (score := result.fields.get(output))
                and score.f1 is not None
            ):
                summary = f"micro-F1 {display.percent(score.f1)}; {summary}"
            made = [table for table in _label_tables(confusion) if table.rows]
            yield LabelPanel(result.method, title, summary, made, is_open=result is shown[-1])


def _label_tables(confusion: ConfusionMatrix) -> Iterator[TextTable]:
    if confusion.macro_f1 is None:
        yield tables.shares_table(confusion, _LISTED_LABELS)
        return
    yield tables.confusion_table(confusion, _MATRIX_LABELS)
    if len(confusion.scores) > _MATRIX_LABELS:
        yield tables.mistakes_table(confusion, _MISTAKES)
    yield tables.precision_recall_table(confusion, _LISTED_LABELS)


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
