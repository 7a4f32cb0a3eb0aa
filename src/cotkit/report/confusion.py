"""Count which label each row was given, against its gold where it has one."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any

from cotkit.answers import AnswerType, Outputs, as_json, format_answer
from cotkit.answers.types import Bool, Label, MultipleChoice, YesNo
from cotkit.report.display import ABSENT

_NEARLY_ALL = 0.9
_USUAL_SHARE = 0.75  # Where the golds give one label this much, nearly all answers may rightly be it.
_ENOUGH_ROWS = 10


@dataclass(frozen=True)
class LabelScore:
    """`given` and `share` cover the answered rows, and the rest those with a gold. None is 0 out of 0."""

    given: int
    share: float
    golds: int
    precision: float | None
    recall: float | None
    f1: float | None


@dataclass
class ConfusionMatrix:
    """The rows of one output, by their gold and their answer. None is no gold, or no answer."""

    output: AnswerType
    labels: list[str]  # Empty where each row has options of its own.
    counts: Counter[tuple[str | None, str | None]] = field(default_factory=Counter)

    @classmethod
    def of(cls, output: AnswerType) -> "ConfusionMatrix | None":
        """Return an empty one, if the output is a closed choice."""
        if isinstance(output, Label):
            values: Sequence[object] = output.values
        elif isinstance(output, YesNo):
            values = (True, False) if isinstance(output, Bool) else ("yes", "no")
        elif isinstance(output, MultipleChoice):
            values = ()
        else:
            return None
        return cls(output, [_name(output, value) for value in (*values, *[None] * output.optional)])

    def add(self, name: str, outputs: Outputs, golds: Mapping[str, Any], *, right: bool) -> None:
        """Count a row's output. Of several golds, it has the one that it was given, or else the first."""
        given = _name(self.output, outputs.read[name]) if name in outputs.read else None
        gold = golds[name][0] if isinstance(golds.get(name), list) else golds.get(name)
        self.counts[given if right else _name(self.output, gold) if name in golds else None, given] += 1

    @cached_property
    def scores(self) -> dict[str, LabelScore]:
        """Each label's figures. A row with no answer counts against the recall of its gold."""
        given, claimed, golds = Counter[str | None](), Counter[str | None](), Counter[str | None]()
        for (gold, answer), count in self.counts.items():
            given[answer] += count
            claimed[answer] += count * (gold is not None)
            golds[gold] += count
        scores = {}
        for label in dict.fromkeys([*self.labels, *given, *golds]):
            if label is not None:
                hits = self.counts[label, label]
                scores[label] = LabelScore(
                    given[label],
                    _ratio(given[label], given.total() - given[None]) or 0.0,
                    golds[label],
                    _ratio(hits, claimed[label]),
                    _ratio(hits, golds[label]),
                    _ratio(2 * hits, claimed[label] + golds[label]),
                )
        return scores

    @property
    def macro_f1(self) -> float | None:
        """The mean over the labels that a graded row has or was given, as in scikit-learn."""
        each = [score.f1 for score in self.scores.values() if score.f1 is not None]
        return fmean(each) if each else None

    @property
    def graded(self) -> dict[tuple[str, str | None], int]:
        """The counts of the rows that have a gold, the largest first."""
        return {(gold, answer): n for (gold, answer), n in self.counts.most_common() if gold is not None}

    @property
    def mistakes(self) -> dict[tuple[str, str], int]:
        """The counts of the rows that were given another label than their gold, the largest first."""
        return {
            (gold, said): n for (gold, said), n in self.graded.items() if said is not None and said != gold
        }

    @property
    def overused(self) -> str | None:
        """The answer that nearly all rows got, unless their golds bear that out."""
        scores = self.scores.values()
        answered, graded = sum(each.given for each in scores), sum(each.golds for each in scores)
        for label, score in self.scores.items():
            if (
                answered >= _ENOUGH_ROWS
                and score.share >= _NEARLY_ALL
                and score.golds <= _USUAL_SHARE * graded
            ):
                return label
        return None


def _name(output: AnswerType, value: Any) -> str:
    if value is None:
        return ABSENT
    return output.write(value) if isinstance(output, Label) else format_answer(as_json(value))


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
