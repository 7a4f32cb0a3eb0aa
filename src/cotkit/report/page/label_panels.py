"""What the page shows of each method's labels."""

from dataclasses import dataclass

from cotkit.report import display
from cotkit.report.confusion import Confusion
from cotkit.report.contests import Contest, label
from cotkit.report.label_tables import matrix_table, mistakes_table, scores_table, shares_table
from cotkit.report.tables import Table

_MATRIX_LABELS = 12
_MISTAKES = 10
_LISTED_LABELS = 100


@dataclass(frozen=True)
class LabelPanel:
    method: str
    title: str
    summary: str
    tables: list[Table]
    is_open: bool  # Only the last method's are, as the baseline comes first.


def label_panels(contest: Contest) -> list[LabelPanel]:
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


def _summary(confusion: Confusion) -> str:
    given = sum(bool(score.given) for score in confusion.scores.values())
    used = f"{given:,} of {len(confusion.scores):,} labels were given"
    f1 = confusion.macro_f1
    return used if f1 is None else f"macro-F1 {display.score(f1, 'accuracy')}; {used}"


def _tables(confusion: Confusion) -> list[Table]:
    if confusion.macro_f1 is None:
        return [shares_table(confusion, _LISTED_LABELS)]
    mistakes = [mistakes_table(confusion, _MISTAKES)] if len(confusion.scores) > _MATRIX_LABELS else []
    return [matrix_table(confusion, _MATRIX_LABELS), *mistakes, scores_table(confusion, _LISTED_LABELS)]
