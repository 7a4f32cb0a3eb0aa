"""The figures of a page, kept in the run folder's figures/.

They are drawn again only when their results change, so the report of a review does not wait for matplotlib.
"""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from cotkit.errors import InputError
from cotkit.files import digest, read_json, write_bytes, write_json
from cotkit.records import RunFolder, folder_name
from cotkit.report.aggregates import TaskResults, grouped
from cotkit.report.charts.chart import Chart, Colours
from cotkit.report.results import content_digest

Figures = dict[str, list[Chart]]  # By their place on the page.

ACROSS_TASKS = "across tasks"
_INDEX = ".figures.json"


def figures_of(folder: RunFolder, groups: Sequence[TaskResults], colours: Colours) -> Figures:
    place = folder.path / "figures"
    results = [content_digest(folder, result) for group in groups for result in group.results]
    drawn_from = digest([results, list(colours.items())])
    if not (figures := _read(place, drawn_from)):
        _write(place, drawn_from, figures := _drawn(folder, groups, colours))
    return figures


def places(group: TaskResults) -> tuple[str, str]:
    """Return the places of a task's figures of scores, and of its analyses."""
    anchor = folder_name(group.task, group.model)
    return f"scores of {anchor}", f"analyses of {anchor}"


def _drawn(folder: RunFolder, groups: Sequence[TaskResults], colours: Colours) -> Figures:
    from cotkit.report.charts import replies, scores

    figures: Figures = {}
    alone = len(groups) == 1
    for group in groups:
        stats = {method: replies.reply_stats(folder, runs) for method, runs in group.methods.items()}
        of_scores = [
            scores.learning_curves(folder, group, colours),
            scores.differences(group, colours),
            scores.score_against_tokens(group, colours),
        ]
        analyses = [
            replies.answers_given(group, stats, colours),
            replies.share_kept(group, stats, colours),
            replies.predicted_against_gold(group, stats, colours),
            replies.reply_lengths(group, stats, colours),
            replies.by_operator(group, stats, colours),
            scores.annotators(group, colours),
            scores.clusters(group),
            scores.wrong_demos([group], colours) if alone else None,
        ]
        owner = () if alone else (group.task, group.model)
        figures.update(zip(places(group), (_named(of_scores, *owner), _named(analyses, *owner)), strict=True))
    figures[ACROSS_TASKS] = [
        replace(chart, title=f"{chart.title}: {model}")
        for model, members in grouped(groups, lambda group: group.model).items()
        if not alone
        for chart in _named([scores.wrong_demos(members, colours)], model)
    ]
    return figures


def _named(charts: Iterable[Chart | None], *owner: str) -> list[Chart]:
    prefix = f"{folder_name(*owner)}_" if owner else ""
    return [replace(chart, name=prefix + chart.name) for chart in charts if chart]


def _read(place: Path, drawn_from: str) -> Figures | None:
    """Return the stored figures, unless they are of other results, or one is missing or was edited."""
    with suppress(InputError, OSError, AttributeError, KeyError, TypeError, ValueError):
        index, pngs = (
            read_json(place.with_name(_INDEX), "an index"),
            {each.stem: each for each in place.glob("*.png")},
        )
        figures = {
            part: [Chart(name, title, caption, pngs[name].read_bytes()) for name, title, caption in charts]
            for part, charts in index["figures"].items()
        }
        return figures if index["digest"] == _digest(drawn_from, figures) else None
    return None


def _write(place: Path, drawn_from: str, figures: Figures) -> None:
    pngs = {place / f"{chart.name}.png": chart.png for chart in chain(*figures.values())}
    for path, png in pngs.items():
        write_bytes(path, png)
    page = place.with_name("report.html")
    for other in set(place.glob("*.png")) - pngs.keys():
        # Only a figure of the last page is ours to remove.
        if page.exists() and b64encode(other.read_bytes()) in page.read_bytes():
            other.unlink(missing_ok=True)
    words = {part: [(each.name, each.title, each.caption) for each in own] for part, own in figures.items()}
    write_json(place.with_name(_INDEX), {"digest": _digest(drawn_from, figures), "figures": words})


def _digest(drawn_from: str, figures: Figures) -> str:
    return digest([drawn_from, repr(figures)])
