"""A closed choice as tables, whose size does not grow with the number of labels."""

from collections import Counter
from dataclasses import replace
from itertools import chain, islice
from math import ceil

from cotkit.report import display
from cotkit.report.confusion import Confusion
from cotkit.report.tables import Table

_OTHERS, _NO_ANSWER = "(others)", f"({display.UNREAD})"
_SHADES = 4
_HEADING_CHARACTERS = 50  # For all the columns of a matrix. Beyond it they go by number.
_NAME_CHARACTERS = 60


def matrix_table(confusion: Confusion, most: int) -> Table:
    """Count the rows by gold and answer, for the `most` labels that are confused most and for the rest."""
    met = [label for label, score in confusion.scores.items() if score.f1 is not None]
    confused = dict.fromkeys(chain(*confusion.mistakes, met))
    shown = met if len(met) <= most else list(islice(confused, most))
    places: dict[str | None, int] = {label: at for at, label in enumerate(shown)} | {None: len(shown) + 1}
    counts = Counter[tuple[int, int]]()
    for (gold, answer), count in confusion.graded.items():
        counts[places.get(gold, len(shown)), places.get(answer, len(shown))] += count

    names = headings = [_short(label) for label in shown]
    if sum(map(len, names)) > _HEADING_CHARACTERS:
        headings = [str(at + 1) for at in range(len(shown))]
        names = [f"{number}. {name}" for number, name in zip(headings, names, strict=True)]
    names, headings = [*names, _OTHERS], [*headings, _OTHERS, _NO_ANSWER]
    answered = {column for _, column in counts}
    columns = [at for at in range(len(headings)) if at < len(shown) or at in answered]
    rows, shades = [], []
    for row, name in enumerate(names if len(met) > most else names[:-1]):
        cells = [counts[row, column] for column in columns]
        rows.append([name, *(f"{count:,}" if count else "-" for count in cells)])
        shades.append([0, *(count and ceil(_SHADES * count / sum(cells)) for count in cells)])
    caption = "A row is a gold, and a column the answer given."
    if len(met) > most:
        caption += f" These are the {most} most confused of {len(met):,} labels. The rest count as one."
    header = ["gold \\ answer", *(headings[at] for at in columns)]
    return Table("Confusion matrix", header, rows, caption=caption, shades=shades)


def scores_table(confusion: Confusion, most: int) -> Table:
    """List each label's precision and recall, the weakest first."""
    scores = [(label, score) for label, score in confusion.scores.items() if score.f1 is not None]
    rows = [
        [_short(label), f"{score.golds:,}", *map(_percent, (score.precision, score.recall, score.f1))]
        for label, score in sorted(scores, key=lambda each: (each[1].f1, -each[1].golds))[:most]
    ]
    table = Table("Precision and recall", ["label", "golds", "precision", "recall", "F1"], rows)
    return _part_of(table, len(scores), "weakest")


def mistakes_table(confusion: Confusion, most: int) -> Table:
    mistakes = islice(confusion.mistakes.items(), most)
    rows = [[_short(gold), _short(answer), f"{count:,}"] for (gold, answer), count in mistakes]
    return Table("Commonest mistakes", ["gold", "answer", "rows"], rows, 2)


def shares_table(confusion: Confusion, most: int) -> Table:
    ranked = sorted(confusion.scores.items(), key=lambda each: -each[1].given)
    rows = [[_short(label), f"{score.given:,}", _percent(score.share)] for label, score in ranked[:most]]
    return _part_of(Table("Shares of the labels", ["label", "rows", "share"], rows), len(ranked), "commonest")


def _part_of(table: Table, labels: int, chosen: str) -> Table:
    caption = f"The {len(table.rows)} {chosen} of {labels:,} labels. All are in results.labels.csv."
    return replace(table, caption=caption) if labels > len(table.rows) else table


def _percent(share: float | None) -> str:
    return "" if share is None else display.score(share, "accuracy")


def _short(label: str) -> str:
    return display.clipped(display.one_line(label), _NAME_CHARACTERS)
