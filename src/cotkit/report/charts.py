"""Draw the page's figures. The function of each returns None where the figure does not apply."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import ceil, inf
from statistics import mean
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection

from cotkit.answers.types import MultipleChoice
from cotkit.records import OutputTypes, RunFolder, folder_name, row_golds, row_outputs
from cotkit.records.rounds import read_round, rounds_of
from cotkit.report import canvas, display
from cotkit.report.aggregates import TaskResults, grouped
from cotkit.report.canvas import COLOURS, GRID, INK, Chart, Colours, marker, offsets
from cotkit.report.results import Result
from cotkit.selectors.patterns import OPERATORS, operators

MOST_POINTS = 2000
_ANSWER_CHARACTERS = 40
_ARITHMETIC_SHARE = 0.2  # Below this share of replies, a multiple-choice task is not about arithmetic.
_MOST_ANSWERS = 8


def of_task(
    folder: RunFolder, group: TaskResults, colours: Colours, *, alone: bool
) -> tuple[list[Chart], list[Chart]]:
    """Return a task's figures of scores, and its analyses. It is `alone` if the page has no other task."""
    stats = {method: reply_stats(folder, runs) for method, runs in group.methods.items()}
    of_scores = [
        learning_curves(folder, group, colours),
        differences(group, colours),
        score_against_tokens(group, colours),
    ]
    analyses = [
        answers_given(group, stats, colours),
        share_kept(stats, colours),
        predicted_against_gold(group, stats, colours),
        reply_lengths(stats, colours),
        by_operator(group, stats, colours),
        annotators(group, colours),
        clusters(group),
        wrong_demos([group], colours) if alone else None,
    ]
    owner = () if alone else (group.task, group.model)
    return _named(of_scores, *owner), _named(analyses, *owner)


def across_tasks(groups: Sequence[TaskResults], colours: Colours) -> list[Chart]:
    return [
        replace(chart, title=f"{chart.title}: {model}")
        for model, members in grouped(groups, lambda group: group.model).items()
        for chart in _named([wrong_demos(members, colours)], model)
    ]


def _named(charts: Iterable[Chart | None], *owner: str) -> list[Chart]:
    prefix = f"{folder_name(*owner)}_" if owner else ""
    return [replace(chart, name=prefix + chart.name) for chart in charts if chart]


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
        value, low, high = factor * np.array([(each.value, each.low, each.high) for each in seen]).T
        fills = [colour if each.is_significant else "white" for each in seen]
        axes.hlines(heights, low, high, colour, linewidth=2)
        axes.scatter(value, heights, 36, fills, edgecolors=colour, linewidths=1.5, zorder=3)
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
    for method, score in group.means.items():
        runs, colour = group.methods[method], colours[method]
        estimates = [estimate for result in runs if (estimate := result.estimate)]
        ends = [e.value for e in estimates] if group.several_seeds else [estimates[0].low, estimates[0].high]
        reply = mean(result.completion_tokens / result.n for result in runs)
        prompt = mean(result.prompt_tokens / result.n for result in runs)
        for axes, tokens in ((generated, reply), (in_all, prompt + reply)):
            axes.vlines(tokens, factor * min(ends), factor * max(ends), colour, linewidth=1.3)
            canvas.dots(axes, tokens, factor * score, method, colours, markersize=6, clip_on=False)
    for axes in (generated, in_all):
        axes.set_xlim(0, 1.08 * axes.get_xlim()[1])
        axes.locator_params(axis="x", nbins=4)
        axes.yaxis.grid(True, color=GRID, linewidth=0.7)
    in_all.tick_params(labelleft=False)
    canvas.legend(generated)
    lines = "run from the lowest seed to the highest" if group.several_seeds else "are 95% intervals"
    caption = f"Higher and further left is better. Lines {lines}. The pool's tokens are not counted."
    return canvas.chart(generated, "score-against-tokens", "Score against tokens", caption)


def learning_curves(folder: RunFolder, group: TaskResults, colours: Colours) -> Chart | None:
    """Go by the folder's records, as an earlier round has no result once the data has grown."""
    curves = {}
    for result in group.results:
        if result.cell.improves:
            continue
        records = [read_round(folder, each) for each in rounds_of(folder, result.cell)]
        if measured := [record for record in records if record.checked]:
            curves[result.method, group.title(result)] = measured
    if not curves:
        return None
    axes = canvas.plot("Marks", "Accuracy on the random marks (%)")
    for (method, title), rounds in curves.items():
        estimates = [rounds[-1].estimates[0], *(each.estimates[1] for each in rounds)]
        value, low, high = 100 * np.array([(e.value, e.low, e.high) for e in estimates if e]).T
        marks, colour, shape = [0, *(each.marks for each in rounds)], colours[method], marker(method, colours)
        fills = [colour, *(colour if each.adopted else "white" for each in rounds)]
        axes.vlines(marks, low, high, colour, linewidth=1.3)
        canvas.dots(axes, marks, value, method, colours, line=":", markersize=6, label=title)
        axes.scatter(marks, value, 36, fills, marker=shape, edgecolors=colour, zorder=3)
    axes.locator_params(axis="x", integer=True)
    canvas.legend(axes)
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
    for result, shift in zip(judged, offsets(len(judged), 0.6), strict=True):
        x, value, low, high = np.array(
            [(at + shift, r.value, r.low, r.high) for at, r in enumerate(result.annotators, 1) if r]
        ).T
        axes.vlines(x, low, high, colours[result.method], linewidth=1.2)
        canvas.dots(axes, x, value, result.method, colours, markersize=5)
    axes.set_xticks(range(1, 1 + max(len(result.annotators) for result in judged)))
    canvas.legend(axes)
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
        x, y = places.T
        axes.scatter(x, y, sizes.clip(4), color=shades, alpha=0.75, linewidths=0)
        axes.scatter(x[chosen], y[chosen], 70, INK, marker="*", edgecolors="white", linewidths=0.4, zorder=3)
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


@dataclass
class ReplyStats:
    """Counts from one pass over the rows of a method on a task, in all its seeds. No reply is kept."""

    words: Counter[int] = field(default_factory=Counter)  # Replies, by their length.
    operators: Counter[tuple[str, bool]] = field(default_factory=Counter)  # By operator and rightness.
    arithmetic: int = 0  # Graded replies that use any operator.
    confidences: Counter[tuple[float, bool]] = field(default_factory=Counter)  # By confidence and rightness.
    answers: Counter[str] = field(default_factory=Counter)  # Only without labels.
    points: list[tuple[float, float]] = field(default_factory=list)  # Gold and predicted similarity.

    def accuracy_by_share_kept(self) -> list[tuple[float, float]]:
        """Return the share of rows kept and their accuracy, for each threshold of confidence.

        Rows of equal confidence enter together, since no threshold could part them.
        """
        levels = sorted({level for level, _ in self.confidences}, reverse=True)
        if levels in ([], [-inf]):
            return []
        curve, kept, right, total = [], 0, 0, self.confidences.total()
        for level in levels:
            right += self.confidences[level, True]
            kept += self.confidences[level, True] + self.confidences[level, False]
            curve.append((kept / total, right / kept))
        return curve


_Stats = dict[str, ReplyStats]  # By method.


def reply_stats(folder: RunFolder, runs: Sequence[Result]) -> ReplyStats:
    counts = ReplyStats()
    stride = ceil(sum(result.n for result in runs) / MOST_POINTS)
    for result in runs:
        types = result.cell.types
        output, *others = types.values()
        may_calculate = not others and (output.is_number or isinstance(output, MultipleChoice))
        counts_answers = result.metric is None and len(result.labels) < len(types)
        for position, row in enumerate(folder.rows(result.cell)):
            if reply := display.reply(row):
                counts.words[len(reply.split())] += 1
            if graded := result.grades.get(row["id"]):
                # A row with no confidence, such as a failed one, is the last to be kept.
                confidence = row.get("confidence")
                counts.confidences[-inf if confidence is None else round(confidence, 3), graded.right] += 1
                if may_calculate and (used := set(operators(row.get("rationale") or ""))):
                    counts.operators.update((operator, graded.right) for operator in used)
                    counts.arithmetic += 1
            elif counts_answers:
                counts.answers.update(_given(row_outputs(row, types).read, types))
            elif result.metric == "pearson" and position % stride == 0:
                outputs, golds = row_outputs(row, types).read, row_golds(row, types)
                counts.points += [(golds[name], outputs[name]) for name in golds if name in outputs]
    return counts


def _given(outputs: dict[str, Any], types: OutputTypes) -> Iterator[str]:
    """Yield each output that was read, as the chart names it. Scores are rounded to the nearest half."""
    for name, value in outputs.items():
        shown = round(value * 2) / 2 if value is not None and types[name].is_score else value
        yield display.fields({name: shown}, types)[:_ANSWER_CHARACTERS]


def reply_lengths(stats: _Stats, colours: Colours) -> Chart | None:
    lengths = {method: each.words for method, each in stats.items() if each.words}
    if not lengths:
        return None
    axes = canvas.row_plot(list(lengths), "Words in a reply", row_height=0.34)
    for row, (method, words) in enumerate(lengths.items()):
        every = np.repeat(list(words), list(words.values()))
        low, lower, median, upper, high = np.percentile(every, [5, 25, 50, 75, 95])
        axes.hlines(row, low, high, colours[method], linewidth=1.3)
        axes.barh(row, upper - lower, 0.55, left=lower, color=colours[method], zorder=2)
        axes.vlines(median, row - 0.275, row + 0.275, INK, linewidth=1.6, zorder=3)
    axes.set_xlim(0, 1.05 * axes.get_xlim()[1])
    caption = (
        "The box holds the middle half of the replies and the line 90% of them. The dark mark is the median."
    )
    axes.locator_params(axis="x", integer=True)
    return canvas.chart(axes, "reply-lengths", "Reply lengths", caption)


def by_operator(group: TaskResults, stats: _Stats, colours: Colours) -> Chart | None:
    counts = {method: each.operators for method, each in stats.items() if each.operators}
    share = max(each.arithmetic / max(1, each.confidences.total()) for each in stats.values())
    output, *_ = group.cell.types.values()
    is_word_problem = output.is_number and output.is_bare
    if not counts or (not is_word_problem and share < _ARITHMETIC_SHARE):
        return None
    used = [sign for sign in OPERATORS if any(c[sign, True] + c[sign, False] for c in counts.values())]
    axes = canvas.plot("Operator in the rationale", "Replies", height=2.5)
    width = 0.72 / len(counts)
    for (method, count), shift in zip(counts.items(), offsets(len(counts), 0.8), strict=True):
        x = np.arange(len(used)) + shift
        right, wrong = ([count[sign, correct] for sign in used] for correct in (True, False))
        axes.bar(x, right, width, color=colours[method])
        axes.bar(x, wrong, width, bottom=right, color=colours[method], alpha=0.3)
    axes.set_xticks(range(len(used)), used, color=INK, fontsize=canvas.FONT_SIZE + 2)
    axes.locator_params(axis="y", integer=True)
    canvas.bar_legend(axes, counts, colours)
    caption = "Solid is right and pale is wrong. A reply counts once under each operator that it uses."
    return canvas.chart(axes, "operators", "Right and wrong by operator", caption)


def share_kept(stats: _Stats, colours: Colours) -> Chart | None:
    curves = {method: curve for method, each in stats.items() if (curve := each.accuracy_by_share_kept())}
    if not curves:
        return None
    axes = canvas.plot("Rows kept, the most confident first (%)", "Accuracy of those kept (%)", height=2.5)
    for method, curve in curves.items():
        kept, accuracy = 100 * np.array(curve).T
        size = 5 if len(curve) <= 30 else 1.5
        canvas.dots(axes, kept, accuracy, method, colours, line=":", markersize=size, clip_on=False)
    axes.set_xlim(0, 102)
    canvas.legend(axes)
    caption = (
        "Each mark is one threshold of confidence. Rows of equal confidence are kept or dropped together."
    )
    return canvas.chart(axes, "share-kept", "Accuracy against the share of rows kept", caption)


def predicted_against_gold(group: TaskResults, stats: _Stats, colours: Colours) -> Chart | None:
    clouds = {method: np.array(each.points, dtype=float) for method, each in stats.items() if each.points}
    if not clouds:
        return None
    everything = np.concatenate(list(clouds.values()))
    corners = [everything.min(0), everything.max(0)]
    if scale := group.cell.scale:
        corners += [(end, everything[0, 1]) for end in scale]
    panels = canvas.panels(list(clouds), "Gold score", "Predicted score")
    for axes, (method, cloud) in zip(panels, clouds.items(), strict=True):
        axes.update_datalim(corners)  # Every panel gets the same range.
        size, alpha = (14, 0.55) if len(cloud) <= 300 else (5, 0.3)
        axes.scatter(cloud[:, 0], cloud[:, 1], s=size, color=colours[method], alpha=alpha, linewidths=0)
    caption = "A dot is one pair; darker dots are several in one place."
    if any(sum(result.n for result in runs) > MOST_POINTS for runs in group.methods.values()):
        caption += f" An even sample of about {MOST_POINTS:,} pairs at most is drawn."
    return canvas.chart(panels[0], "predicted-against-gold", "Predicted against gold similarity", caption)


def answers_given(group: TaskResults, stats: _Stats, colours: Colours) -> Chart | None:
    counts = {method: each.answers for method, each in stats.items() if each.answers}
    if not counts:
        return None
    overall = sum(counts.values(), Counter[str]())
    if group.cell.is_similarity:
        commonest = (score for score, _ in overall.most_common(3 * _MOST_ANSWERS))
        shown = sorted(commonest, key=float, reverse=True)
        caption = "Scores are rounded to the nearest half."
    else:
        shown = [answer for answer, _ in overall.most_common(_MOST_ANSWERS)]
        caption = f"The commonest {len(shown)} of {len(overall):,} distinct answers."
    axes = canvas.row_plot(shown, "Rows", row_height=0.16 + 0.05 * len(counts))
    for (method, count), shift in zip(counts.items(), offsets(len(counts), 0.8), strict=True):
        rows = np.arange(len(shown)) + shift
        axes.barh(rows, [count[answer] for answer in shown], 0.72 / len(counts), color=colours[method])
    axes.locator_params(axis="x", integer=True)
    canvas.bar_legend(axes, counts, colours)
    return canvas.chart(axes, "answers", "Answers given", caption)


def _factor(group: TaskResults) -> int:
    return 100 if group.metric == "accuracy" else 1


def _which_seed(group: TaskResults) -> str:
    return f" Seed {group.fullest_seed[0].seed} is shown." if group.several_seeds else ""
