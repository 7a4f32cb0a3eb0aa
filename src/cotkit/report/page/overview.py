"""One model's scores with a row for each method and a column for each task."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import isclose

from cotkit.report import display
from cotkit.report.contests import Contest

_MARKS = {frozenset({"better"}): "▲", frozenset({"worse"}): "▼"}


@dataclass(frozen=True)
class Standing:
    score: str = ""
    highest: bool = False
    mark: str = ""


def overview(contests: Sequence[Contest], methods: Iterable[str]) -> dict[str, list[Standing]]:
    return {
        method: [_standing(contest, method) for contest in contests]
        for method in methods
        if any(method in contest.methods for contest in contests)
    }


def _standing(contest: Contest, method: str) -> Standing:
    means = contest.means
    if method not in means:
        return Standing("undefined" if method in contest.methods else "")
    verdicts = frozenset(run.difference.verdict for run in contest.methods[method] if run.difference)
    highest = isclose(means[method], max(means.values()))
    return Standing(display.score(means[method], contest.metric), highest, _MARKS.get(verdicts, ""))
