"""Figures of the replies, drawn from one pass over the rows. Each is None where it does not apply."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import ceil, inf
from typing import Any

import numpy as np
from matplotlib.artist import Artist

from cotkit.answers.types import MultipleChoice
from cotkit.records import OutputTypes, RunFolder, row_golds, row_outputs
from cotkit.report import display
from cotkit.report.aggregates import TaskResults
from cotkit.report.charts import canvas
from cotkit.report.charts.canvas import INK, marker, offsets
from cotkit.report.charts.chart import Chart, Colours
from cotkit.report.results import Result
from cotkit.selectors.patterns import OPERATORS, operators

MOST_POINTS = 2000
_ANSWER_CHARACTERS = 40
_ARITHMETIC_SHARE = 0.2  # Below this share of replies, a multiple-choice task is not about arithmetic.
_MOST_ANSWERS = 8


@dataclass
class ReplyStats:
    """One method on one model and task, over all its seeds. No reply is kept."""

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


def reply_lengths(group: TaskResults, stats: dict[str, ReplyStats], colours: Colours) -> Chart | None:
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


def by_operator(group: TaskResults, stats: dict[str, ReplyStats], colours: Colours) -> Chart | None:
    counts = {method: each.operators for method, each in stats.items() if each.operators}
    share = max(each.arithmetic / max(1, each.confidences.total()) for each in stats.values())
    output, *_ = group.results[0].cell.types.values()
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


def share_kept(group: TaskResults, stats: dict[str, ReplyStats], colours: Colours) -> Chart | None:
    curves = {method: curve for method, each in stats.items() if (curve := each.accuracy_by_share_kept())}
    if not curves:
        return None
    axes = canvas.plot("Rows kept, the most confident first (%)", "Accuracy of those kept (%)", height=2.5)
    handles: dict[str, Artist] = {}
    for method, curve in curves.items():
        kept, accuracy = 100 * np.array(curve).T
        size = 5 if len(curve) <= 30 else 1.5
        (handles[method],) = axes.plot(
            kept,
            accuracy,
            marker(method, colours) + ":",
            color=colours[method],
            markersize=size,
            clip_on=False,
        )
    axes.set_xlim(0, 102)
    canvas.legend(axes, handles)
    caption = (
        "Each mark is one threshold of confidence. Rows of equal confidence are kept or dropped together."
    )
    return canvas.chart(axes, "share-kept", "Accuracy against the share of rows kept", caption)


def predicted_against_gold(
    group: TaskResults, stats: dict[str, ReplyStats], colours: Colours
) -> Chart | None:
    clouds = {method: np.array(each.points, dtype=float) for method, each in stats.items() if each.points}
    if not clouds:
        return None
    everything = np.concatenate(list(clouds.values()))
    corners = [everything.min(0), everything.max(0)]
    if scale := group.results[0].cell.scale:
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


def answers_given(group: TaskResults, stats: dict[str, ReplyStats], colours: Colours) -> Chart | None:
    counts = {method: each.answers for method, each in stats.items() if each.answers}
    if not counts:
        return None
    overall = sum(counts.values(), Counter[str]())
    if group.is_similarity:
        shown = sorted(
            (score for score, _ in overall.most_common(3 * _MOST_ANSWERS)), key=float, reverse=True
        )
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
