"""Figures drawn from the results alone. Each function returns None where it does not apply."""

from collections.abc import Sequence
from statistics import mean

import numpy as np
from matplotlib.artist import Artist
from matplotlib.collections import LineCollection

from cotkit.records import RunFolder
from cotkit.records.rounds import read_round, rounds_of
from cotkit.report import display
from cotkit.report.aggregates import TaskResults, grouped, round_estimates
from cotkit.report.charts import canvas
from cotkit.report.charts.canvas import GRID, INK, marker, offsets
from cotkit.report.charts.chart import COLOURS, Chart, Colours


def differences(group: TaskResults, colours: Colours) -> Chart | None:
    compared = grouped((result for result in group.results if result.difference), lambda r: r.method)
    if not compared:
        return None
    factor = _factor(group)
    baseline = display.listed(result.baseline for runs in compared.values() for result in runs)
    unit = "Points of accuracy" if group.metric == "accuracy" else "Pearson r"
    row_height = 0.3 + 0.07 * min(len(group.seeds), 8)
    axes = canvas.row_plot(list(compared), f"{unit} against {canvas.short(baseline)}", row_height=row_height)
    axes.axvline(0, color=INK, linewidth=0.9)
    for row, (method, runs) in enumerate(compared.items()):
        seen = [result.difference for result in runs if result.difference]
        heights, colour = row + offsets(len(seen), 0.7), colours[method]
        axes.hlines(
            heights, [factor * d.low for d in seen], [factor * d.high for d in seen], colour, linewidth=2
        )
        fills = [colour if d.is_significant else "white" for d in seen]
        axes.scatter(
            [factor * d.value for d in seen], heights, 36, fills, edgecolors=colour, linewidths=1.5, zorder=3
        )
    caption = (
        "Paired on the same rows, with 95% intervals. A dot is hollow where the test shows no difference."
    )
    caption += " Each seed has its own line." if group.several_seeds else ""
    return canvas.chart(axes, "differences", "Difference from the baseline", caption)


def score_against_tokens(group: TaskResults, colours: Colours) -> Chart | None:
    if len(group.means) < 2 or not any(r.prompt_tokens + r.completion_tokens for r in group.results):
        return None
    factor = _factor(group)
    y_label = "Accuracy (%)" if group.metric == "accuracy" else "Pearson r"
    generated, in_all = canvas.panels(["Generated", "With the prompt"], "Tokens per row", y_label)
    handles: dict[str, Artist] = {}
    for method, score in group.means.items():
        runs, colour = group.methods[method], colours[method]
        estimates = [estimate for result in runs if (estimate := result.estimate)]
        ends = [e.value for e in estimates] if group.several_seeds else [estimates[0].low, estimates[0].high]
        reply = mean(result.completion_tokens / result.n for result in runs)
        prompt = mean(result.prompt_tokens / result.n for result in runs)
        for axes, tokens in ((generated, reply), (in_all, prompt + reply)):
            axes.vlines(tokens, factor * min(ends), factor * max(ends), colour, linewidth=1.3)
            (handles[method],) = axes.plot(
                tokens, factor * score, marker(method, colours), color=colour, markersize=6, clip_on=False
            )
    for axes in (generated, in_all):
        axes.set_xlim(0, 1.08 * axes.get_xlim()[1])
        axes.locator_params(axis="x", nbins=4)
        axes.yaxis.grid(True, color=GRID, linewidth=0.7)
    in_all.tick_params(labelleft=False)
    canvas.legend(generated, handles)
    lines = "run from the lowest seed to the highest" if group.several_seeds else "are 95% intervals"
    caption = f"Higher and further left is better. Lines {lines}. The pool's tokens are not counted."
    return canvas.chart(generated, "score-against-tokens", "Score against tokens", caption)


def learning_curves(folder: RunFolder, group: TaskResults, colours: Colours) -> Chart | None:
    """Go by the folder's records, as an earlier round has no result once the data has grown."""
    curves = {}
    for cell in (result.cell for result in group.results if not result.cell.improves):
        records = [read_round(folder, each) for each in rounds_of(folder, cell)]
        if measured := [record for record in records if record.checked]:
            curves[cell.method, cell.seed] = measured
    if not curves:
        return None
    axes = canvas.plot("Marks", "Accuracy on the random marks (%)")
    handles: dict[str, Artist] = {}
    for (method, seed), rounds in curves.items():
        estimates = [round_estimates(rounds[-1])[0], *(round_estimates(each)[1] for each in rounds)]
        value, low, high = 100 * np.array([(e.value, e.low, e.high) for e in estimates if e]).T
        marks, colour, shape = [0, *(each.marks for each in rounds)], colours[method], marker(method, colours)
        fills = [colour, *(colour if each.adopted else "white" for each in rounds)]
        axes.vlines(marks, low, high, colour, linewidth=1.3)
        (handles[group.title(method, seed)],) = axes.plot(
            marks, value, shape + ":", color=colour, markersize=6
        )
        axes.scatter(marks, value, 36, fills, marker=shape, edgecolors=colour, zorder=3)
    axes.locator_params(axis="x", integer=True)
    canvas.legend(axes, handles)
    caption = (
        "A dot is a round, with its 95% interval, and is hollow if its answers were worse and not adopted. "
        "Once the line is flat, more marks teach little."
    )
    return canvas.chart(axes, "accuracy-against-marks", "Accuracy against marks", caption)


def annotators(group: TaskResults, colours: Colours) -> Chart | None:
    judged = [result for result in group.fullest_seed if any(result.annotators)]
    if not judged:
        return None
    axes = canvas.plot("Annotator", "Pearson r", height=2.5)
    handles: dict[str, Artist] = {}
    for result, shift in zip(judged, offsets(len(judged), 0.6), strict=True):
        x, value, low, high = np.array(
            [(at + shift, r.value, r.low, r.high) for at, r in enumerate(result.annotators, 1) if r]
        ).T
        axes.vlines(x, low, high, colours[result.method], linewidth=1.2)
        (handles[result.method],) = axes.plot(
            x, value, marker(result.method, colours), color=colours[result.method], markersize=5
        )
    axes.set_xticks(range(1, 1 + max(len(result.annotators) for result in judged)))
    canvas.legend(axes, handles)
    caption = "Each method against one annotator's scores at a time, with 95% intervals."
    return canvas.chart(axes, "annotators", "Correlation by annotator", caption + _which_seed(group))


def clusters(group: TaskResults) -> Chart | None:
    maps = {
        r.method: r.compilation.points for r in group.fullest_seed if r.compilation and r.compilation.points
    }
    if not maps:
        return None
    panels = canvas.panels(list(maps), "First principal component", "Second principal component")
    for axes, points in zip(panels, maps.values(), strict=True):
        table = np.array(points, dtype=float)
        places, cluster, count, chosen = table[:, :2], table[:, 2], table[:, 3].clip(1), table[:, 4] > 0
        centres = {
            each: np.average(places[cluster == each], 0, count[cluster == each]) for each in set(cluster)
        }
        spokes = [(point, centres[each]) for point, each in zip(places, cluster, strict=True)]
        shades = [COLOURS[int(each) % len(COLOURS)] for each in cluster]
        axes.add_collection(LineCollection(spokes, colors=shades, linewidths=0.5, alpha=0.45))
        sizes = 9 * count * min(1, 16 / count.max())
        axes.scatter(table[:, 0], table[:, 1], s=sizes.clip(4), color=shades, alpha=0.75, linewidths=0)
        axes.scatter(
            table[chosen, 0],
            table[chosen, 1],
            s=70,
            marker="*",
            color=INK,
            edgecolors="white",
            linewidths=0.4,
            zorder=3,
        )
        axes.set(xticks=[], yticks=[])
        axes.margins(0.1)
    caption = (
        "A dot is one distinct pattern, larger when more of the pool shares it. Here colour is its cluster, "
        "and a line joins it to the centre. Stars are the chosen demos."
    )
    return canvas.chart(panels[0], "clusters", "Clusters under PCA", caption + _which_seed(group))


def wrong_demos(groups: Sequence[TaskResults], colours: Colours) -> Chart | None:
    """Draw the share of wrong demos for the tasks of one model."""
    shares = {}
    for group in groups:
        for method, runs in group.methods.items():
            demos = [demo for result in runs if result.compilation for demo in result.compilation.demos]
            if wrong := [not demo.correct for demo in demos if demo.correct is not None]:
                shares[group.task, method] = 100 * mean(wrong)
    if not shares:
        return None
    tasks, methods = (list(dict.fromkeys(names)) for names in zip(*shares, strict=True))
    axes = canvas.row_plot(tasks, "Wrong demos (%)", row_height=0.15 + min(0.18 * len(methods), 0.55))
    for method, shift in zip(methods, offsets(len(methods), 0.8), strict=True):
        rows = [row for row, task in enumerate(tasks) if (task, method) in shares]
        widths = [shares[tasks[row], method] for row in rows]
        # The outline leaves a mark where no demo is wrong.
        colour = colours[method]
        axes.barh(rows + shift, widths, 0.62 / len(methods), color=colour, edgecolor=colour, clip_on=False)
    axes.set_xlim(0, 100)
    canvas.bar_legend(axes, methods, colours)
    caption = (
        "A demo chosen without labels may be wrong. The labels were looked up afterwards, for this figure."
    )
    return canvas.chart(axes, "wrong-demos", "Share of wrong demos", caption)


def _factor(group: TaskResults) -> int:
    return 100 if group.metric == "accuracy" else 1


def _which_seed(group: TaskResults) -> str:
    return f" Seed {group.fullest_seed[0].seed} is shown." if group.several_seeds else ""
