"""Write the report into the run folder: one HTML page that needs no other file, its figures and exports.

The figures are drawn again only when their results change, so that a review does not wait for matplotlib.
"""

from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from importlib.resources import files
from itertools import chain
from math import isclose
from pathlib import Path
from statistics import mean
from typing import Literal

from cotkit.errors import InputError
from cotkit.files import digest, read_json, write_bytes, write_json
from cotkit.records import RunFolder, folder_name
from cotkit.records.rounds import latest_round
from cotkit.report import display, notes, tables
from cotkit.report.aggregates import TaskResults, group_by_task, grouped
from cotkit.report.canvas import Chart, Colours, method_colours
from cotkit.report.exports import export_files
from cotkit.report.listings import ListingBuilder
from cotkit.report.notes import one_answer_warnings, review_sentences, round_sentences
from cotkit.report.results import Result, content_digest

_Figures = dict[str, list[Chart]]  # By their place on the page.

_PAGE, _FIGURES, _FIGURE_INDEX = "report.html", "figures", ".figures.json"
_ACROSS_TASKS = "across tasks"
_WIDE_TABLES = (tables.rounds_table, tables.fields_table, tables.sources_table)
_TABLES = (tables.confidence_table, tables.spread_table, tables.published_table, tables.cost_table)
_MATRIX_LABELS = 12
_LISTED_LABELS = 100

_ARROWS = {frozenset({"better"}): "▲", frozenset({"worse"}): "▼"}


def write_report(folder: RunFolder, results: Sequence[Result]) -> Path:
    """Write report.html, results.csv, results.md, results.tex and figures/, and return the page's path.

    No model and no network are used. `results` are the finished cells; the page names the rest.
    """
    exports = export_files(results)
    for name, content in exports.items():
        write_bytes(folder.path / name, content)
    write_bytes(folder.path / _PAGE, _render(folder, results, exports).encode())
    return folder.path / _PAGE


def report_files(folder: RunFolder) -> list[Path]:
    return [file for name in (_PAGE, "results.*", f"{_FIGURES}/*.png") for file in folder.path.glob(name)]


class _Section:
    """All that the page says of one model and task."""

    def __init__(
        self, folder: RunFolder, group: TaskResults, page: Sequence[TaskResults], figures: _Figures
    ) -> None:
        self.group = group
        self.anchor = folder_name(group.task, group.model)
        self.takeaway = takeaway(group)
        self.reviews = review_takeaways(group)
        self.heading = tables.headings(group.results)
        self.rows = list(zip(group.results, tables.result_texts(group.results), strict=True))
        self.cautions = list(notes.cautions(group.results))
        self.score_charts, self.analyses = (figures[place] for place in _places(group))
        self.labels = list(_label_panels(group))
        self.wide_tables = [table for make in _WIDE_TABLES if (table := make(group)).rows]
        self.tables = [table for make in _TABLES if (table := make(group)).rows]
        self.listings = ListingBuilder(folder, group, page).sections()
        self.settings = tables.settings_table(group)


def _render(folder: RunFolder, results: Sequence[Result], exports: dict[str, bytes]) -> str:
    from jinja2 import Environment, StrictUndefined
    from markupsafe import Markup

    cells = folder.manifest.cells
    baseline = next((result.baseline for result in results if result.baseline), folder.manifest.baseline)
    methods = [cell.method for cell in (*cells, *(result.cell for result in results))]
    colours = method_colours(methods, baseline)
    groups = group_by_task(results)
    figures = _figures(folder, groups, colours)
    sections = [_Section(folder, group, groups, figures) for group in groups]

    # Results may be one run's share of a folder, so a cell that has none is not always unfinished.
    reported = {result.cell.name for result in results}
    # A round that a later one has replaced is not carried on when the data grows.
    due = [cell for cell in cells if not cell.improves or cell == latest_round(folder, cell)]
    absent = [(cell, len(folder.rows(cell).by_id())) for cell in due if cell.name not in reported]

    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: display.printable(value) if type(value) is str else value,
    )
    environment.filters |= {"base64": lambda data: b64encode(data).decode(), "counted": display.counted}
    template, style = (
        (files(__package__) / name).read_text(encoding="utf-8") for name in ("page.html", "page.css")
    )
    return environment.from_string(template).render(
        manifest=folder.manifest,
        results=results,
        versions=dict.fromkeys(version for cell in cells for version in cell.versions.items()),
        sections=sections,
        models=grouped(sections, lambda section: section.group.model),
        across_tasks=figures[_ACROSS_TASKS],
        absent=absent,
        exports=exports,
        overview=overview,
        totals_table=tables.totals_table,
        colours=colours,
        style=Markup(style),
        style_hash=b64encode(sha256(style.encode()).digest()).decode(),
    )


@dataclass(frozen=True)
class _LabelPanel:
    """What the page shows of one method's labels."""

    method: str
    title: str
    summary: str
    tables: list[tables.TextTable]
    is_open: bool  # Only the last method's are, as the baseline comes first.


def _label_panels(group: TaskResults) -> Iterator[_LabelPanel]:
    for result in group.fullest_seed:
        for output, confusion in result.labels.items():
            title = group.title(result, output) if len(result.cell.types) > 1 else group.title(result)
            given = sum(bool(score.given) for score in confusion.scores.values())
            summary = f"{given:,} of {len(confusion.scores):,} labels were given"
            if confusion.macro_f1 is not None:
                summary = f"macro-F1 {display.percent(confusion.macro_f1)}; {summary}"
            score = result.fields.get(output)
            if confusion.output.is_multilabel and score and score.f1 is not None:
                summary = f"micro-F1 {display.percent(score.f1)}; {summary}"
            shown = tables.label_tables(confusion, in_matrix=_MATRIX_LABELS, in_lists=_LISTED_LABELS)
            yield _LabelPanel(result.method, title, summary, shown, is_open=result is group.fullest_seed[-1])


def _figures(folder: RunFolder, groups: Sequence[TaskResults], colours: Colours) -> _Figures:
    results = [content_digest(folder, result) for group in groups for result in group.results]
    drawn_from = digest([results, list(colours.items())])
    if figures := _stored_figures(folder.path, drawn_from):
        return figures

    from cotkit.report import charts

    figures, alone = {}, len(groups) == 1
    for group in groups:
        figures.update(zip(_places(group), charts.of_task(folder, group, colours, alone=alone), strict=True))
    figures[_ACROSS_TASKS] = [] if alone else charts.across_tasks(groups, colours)
    _store_figures(folder.path, drawn_from, figures)
    return figures


def _places(group: TaskResults) -> tuple[str, str]:
    """Return the places of a task's figures of scores, and of its analyses."""
    anchor = folder_name(group.task, group.model)
    return f"scores of {anchor}", f"analyses of {anchor}"


def _stored_figures(path: Path, drawn_from: str) -> _Figures | None:
    """Return the stored figures, unless they are of other results, or one is missing or was edited."""
    with suppress(InputError, OSError, AttributeError, KeyError, TypeError, ValueError):
        index = read_json(path / _FIGURE_INDEX, "an index")
        pngs = {each.stem: each for each in (path / _FIGURES).glob("*.png")}
        figures = {
            place: [Chart(name, title, caption, pngs[name].read_bytes()) for name, title, caption in charts]
            for place, charts in index["figures"].items()
        }
        return figures if index["digest"] == digest([drawn_from, repr(figures)]) else None
    return None


def _store_figures(path: Path, drawn_from: str, figures: _Figures) -> None:
    pngs = {path / _FIGURES / f"{chart.name}.png": chart.png for chart in chain(*figures.values())}
    for file, png in pngs.items():
        write_bytes(file, png)
    for other in set((path / _FIGURES).glob("*.png")) - pngs.keys():
        # Only a figure of the last page is ours to remove. Any other picture is the user's.
        if (path / _PAGE).exists() and b64encode(other.read_bytes()) in (path / _PAGE).read_bytes():
            other.unlink(missing_ok=True)
    words = {place: [(each.name, each.title, each.caption) for each in own] for place, own in figures.items()}
    write_json(path / _FIGURE_INDEX, {"digest": digest([drawn_from, repr(figures)]), "figures": words})


@dataclass(frozen=True)
class Takeaway:
    headline: str
    evidence: str
    tone: Literal["clear", "unclear", "plain"] = "plain"


def takeaway(group: TaskResults) -> Takeaway:
    found = _leader(group)
    if not group.metric and any(one_answer_warnings(group.results)):
        found = replace(found, headline=f"{found.headline}, with nearly all answers alike", tone="unclear")
    failed = sum(result.failed for result in group.results)
    if failed and group.metric == "accuracy":
        warning = f" With {display.counted(failed, 'failed row')} counted as wrong, this is provisional."
        return replace(found, evidence=found.evidence + warning, tone="unclear")
    return found


def review_takeaways(group: TaskResults) -> list[Takeaway]:
    """Return what each review has found, unless that is the task's own takeaway."""
    return [
        Takeaway(f"Review of {group.title(result)}", " ".join(review_sentences(result.review)))
        for result in group.results
        if result.review and (group.metric or group.results[1:])
    ]


def _leader(group: TaskResults) -> Takeaway:
    means = group.means
    if not means:
        return _unscored(group)
    leaders = [method for method, score in means.items() if isclose(score, max(means.values()))]
    baseline = next((result.baseline for result in group.results if result.baseline), None)
    if baseline in leaders:
        return _baseline_leads(group, str(baseline))
    compared = [result for result in group.methods[leaders[0]] if result.difference]
    if not compared:
        return _alone(group, leaders[0])
    return _challenger_leads(group, leaders, compared)


def _unscored(group: TaskResults) -> Takeaway:
    if group.metric:
        return Takeaway("No method has a defined correlation", "The reasons are under the table.")
    if len(group.results) == 1 and (review := group.results[0].review):
        headline, *evidence = review_sentences(review)
        return Takeaway(headline.removesuffix("."), " ".join(evidence), "clear")
    if rounds := [result.round for result in group.results if result.round and result.round.checked]:
        headline, basis = round_sentences(rounds[-1])
        return Takeaway(headline.removesuffix("."), basis)
    answered = [result.n - result.failed - result.unanswered for result in group.results]
    who = "Each method" if len(group.methods) > 1 else group.results[0].method
    count = ("at least " if len(set(answered)) > 1 else "") + f"{min(answered):,}"
    return Takeaway(
        f"{who} answered {count} of {display.counted(group.results[0].n, 'row')}",
        "The data has no golds, so nothing is scored and no method can be called better. "
        "cotkit review tells how right the answers are, from a sample that you check.",
    )


def _alone(group: TaskResults, method: str) -> Takeaway:
    runs, metric = group.methods[method], group.metric
    evidence = f"That is the mean over {len(runs)} seeds."
    if len(runs) == 1 and (estimate := runs[0].estimate):
        rows = display.counted(runs[0].graded, "row")
        evidence = f"95% interval {display.interval(estimate, metric)}, on {rows}."
    if len(group.methods) > 1:
        evidence += " It could not be tested against a baseline."
    return Takeaway(f"{method} scores {_score(group, method)}", evidence)


def _baseline_leads(group: TaskResults, baseline: str) -> Takeaway:
    verdicts = {
        method: {result.difference.verdict for result in runs if result.difference}
        for method, runs in group.methods.items()
    }
    named = {"worse": "Worse, beyond noise", "within noise": "Within noise of it", "unproven": "Unproven"}
    groups = {
        words: [method for method, seen in verdicts.items() if seen == {verdict}]
        for verdict, words in named.items()
    }
    steady = set(chain(*groups.values()))
    groups["Varies with the seed"] = [name for name, seen in verdicts.items() if seen and name not in steady]
    evidence = [f"{words}: {display.listed(methods)}." for words, methods in groups.items() if methods]
    return Takeaway(
        f"No method beats the baseline, {baseline}",
        " ".join([f"It scores {_score(group, baseline)}.", *evidence]),
        "unclear" if any(seen - {"worse"} for seen in verdicts.values()) else "clear",
    )


def _challenger_leads(group: TaskResults, leaders: list[str], compared: list[Result]) -> Takeaway:
    leader, baseline, metric = leaders[0], compared[0].baseline, group.metric
    differences = [result.difference for result in compared if result.difference]
    gain = display.amount(mean(difference.value for difference in differences), metric, signed=True)
    unit = " points" if metric == "accuracy" else ""
    evidence = f"It scores {_score(group, leader)}, {gain}{unit} against {baseline}"
    if len(differences) == 1:
        (only,) = differences
        interval, p = display.interval(only, metric, signed=True), display.p_clause(only.p)
        evidence += f" on the same {display.counted(only.n, 'row')} (95% interval {interval}, {p})."
    else:
        evidence += f", as a mean over {len(differences)} seeds."
    if leaders[1:]:
        evidence += f" It ties with {display.listed(leaders[1:])}."
    if len(group.methods) > 2:
        evidence += " Methods are tested against the baseline, not against each other."

    verdicts = Counter(difference.verdict for difference in differences)
    if verdicts["better"] == len(differences):
        return Takeaway(f"{leader} leads, and beats {baseline} by more than noise", evidence, "clear")
    if verdicts["better"]:
        seeds = f"{verdicts['better']} of {display.counted(len(differences), 'seed')}"
        claim = f"and beats {baseline} by more than noise in {seeds}"
    elif verdicts["worse"]:
        claim = f"but does not beat {baseline} on the same rows"
    else:
        claim = f"but its gap to {baseline} is {'unproven' if verdicts['unproven'] else 'within noise'}"
    return Takeaway(f"{leader} leads, {claim}", evidence, "unclear")


def _score(group: TaskResults, method: str) -> str:
    score = display.score(group.means[method], group.metric)
    return f"r = {score}" if group.metric == "pearson" else score


@dataclass(frozen=True)
class OverviewCell:
    score: str = ""
    highest: bool = False
    arrow: str = ""


def overview(groups: Sequence[TaskResults], methods: Iterable[str]) -> dict[str, list[OverviewCell]]:
    return {
        method: [_overview_cell(group, method) for group in groups]
        for method in methods
        if any(method in group.methods for group in groups)
    }


def _overview_cell(group: TaskResults, method: str) -> OverviewCell:
    means = group.means
    if method not in means:
        return OverviewCell("undefined" if method in group.methods else "")
    verdicts = frozenset(run.difference.verdict for run in group.methods[method] if run.difference)
    highest = isclose(means[method], max(means.values()))
    return OverviewCell(display.score(means[method], group.metric), highest, _ARROWS.get(verdicts, ""))
