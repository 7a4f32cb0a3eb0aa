"""Count what each row was given against its gold: label by label, and value by value for any output."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any

from cotkit.answers import AnswerType, Outputs, as_json, format_answer
from cotkit.answers.types import Bool, Label, ListOf, MultipleChoice, YesNo
from cotkit.metrics import Estimate, wilson
from cotkit.report.display import ABSENT

_NEARLY_ALL = 0.9
_USUAL_SHARE = 0.75  # Where the golds give one label this much, nearly all answers may rightly be it.
_ENOUGH_ROWS = 10

_Labels = tuple[str, ...]


@dataclass(frozen=True)
class FieldScore(Estimate):
    """An output's accuracy over the `graded` rows, which have a gold for it, and its `Matches.figures`."""

    graded: int
    golds: int
    precision: float | None
    recall: float | None
    f1: float | None


@dataclass
class Matches:
    """Over the rows with a gold: the values that were `claimed`, the `golds`, and the `hits` in both.

    Each item of a list is a value, in any order. A value must match as it must for accuracy, so "7 pm" gets
    no credit for "at 7 pm tonight".

    >>> Matches(hits=1, claimed=1, golds=3).figures
    {'golds': 3, 'precision': 1.0, 'recall': 0.3333333333333333, 'f1': 0.5}
    """

    hits: int = 0
    claimed: int = 0
    golds: int = 0
    rows: int = 0
    right_rows: int = 0

    @property
    def figures(self) -> dict[str, Any]:
        """A ratio of 0 to 0 is None."""
        return {
            "golds": self.golds,
            "precision": _ratio(self.hits, self.claimed),
            "recall": _ratio(self.hits, self.golds),
            "f1": _ratio(2 * self.hits, self.claimed + self.golds),
        }

    def add(self, output: AnswerType, answer: Any, gold: Any, *, right: bool) -> None:
        """Count a graded output. A wrong value is claimed and also missed, and a right absence is nothing."""
        given = _values(output, answer)
        wanted = given if right else _values(output, _first(output, gold))
        self.hits += len(given) if right else _shared(_item(output), given, wanted)
        self.claimed += len(given)
        self.golds += len(wanted)
        self.rows += 1
        self.right_rows += right

    def score(self) -> FieldScore:
        return FieldScore(**vars(wilson(self.right_rows, self.rows)), graded=self.rows, **self.figures)


def micro_f1(parts: Iterable[Matches]) -> float | None:
    return Matches(*map(sum, zip(*(vars(each).values() for each in parts), strict=True))).figures["f1"]


@dataclass(frozen=True)
class LabelScore:
    """`given` and `share` are of the answered rows. The other figures are of the rows that have a gold."""

    given: int
    share: float
    golds: int
    precision: float | None
    recall: float | None
    f1: float | None


@dataclass
class ConfusionMatrix:
    """The rows of one output, by the labels of their gold and of their answer.

    None stands for no gold, or no answer. A row has one label, unless the output is a list. Where an output
    is optional, "null" is one more label.
    """

    output: AnswerType
    labels: list[str]  # Empty where each row has options of its own.
    counts: Counter[tuple[_Labels | None, _Labels | None]] = field(default_factory=Counter)

    @classmethod
    def of(cls, output: AnswerType) -> "ConfusionMatrix | None":
        """Return an empty one, if the output is a closed choice, or a list of labels."""
        if isinstance(item := _item(output), Label):
            values: Sequence[object] = item.values
        elif isinstance(output, YesNo):
            values = (True, False) if isinstance(output, Bool) else ("yes", "no")
        elif isinstance(output, MultipleChoice):
            values = ()
        else:
            return None
        return cls(output, [_name(item, value) for value in (*values, *[None] * item.optional)])

    def add(self, name: str, outputs: Outputs, golds: Mapping[str, Any], *, right: bool) -> None:
        """Count a row's output. Of several golds, it has the one that it was given, or else the first."""
        given = self._labels(outputs.read[name]) if name in outputs.read else None
        gold = given if right else self._labels(_first(self.output, golds[name])) if name in golds else None
        self.counts[gold, given] += 1

    def _labels(self, value: Any) -> _Labels:
        if not self.output.is_multilabel:
            return (_name(self.output, value),)
        return tuple(_name(_item(self.output), each) for each in _values(self.output, value))

    @cached_property
    def scores(self) -> dict[str, LabelScore]:
        """Each label's figures. A row with no answer counts against the recall of its gold."""
        given, matches, answered = Counter[str](), defaultdict[str, Matches](Matches), self._rows()[1]
        for (gold, answer), count in self.counts.items():
            for label in answer or ():
                given[label] += count
                matches[label].claimed += count * (gold is not None)
            for label in gold or ():
                matches[label].golds += count
                matches[label].hits += count * (label in (answer or ()))
        return {
            label: LabelScore(given[label], _ratio(given[label], answered) or 0.0, **matches[label].figures)
            for label in dict.fromkeys([*self.labels, *matches])
        }

    def _rows(self) -> list[int]:
        """Return how many rows have a gold, and how many an answer."""
        return [sum(n for pair, n in self.counts.items() if pair[side] is not None) for side in (0, 1)]

    @property
    def macro_f1(self) -> float | None:
        """The mean over the labels that a graded row has or was given, as in scikit-learn."""
        each = [score.f1 for score in self.scores.values() if score.f1 is not None]
        return fmean(each) if each else None

    @property
    def graded(self) -> dict[tuple[str, str | None], int]:
        """The counts of the rows that have a gold, the largest first. Lists of labels make no matrix."""
        counts = () if self.output.is_multilabel else self.counts.most_common()
        return {(gold[0], answer[0] if answer else None): n for (gold, answer), n in counts if gold}

    @property
    def mistakes(self) -> dict[tuple[str, str], int]:
        """The counts of the rows that were given another label than their gold, the largest first."""
        return {
            (gold, said): n for (gold, said), n in self.graded.items() if said is not None and said != gold
        }

    @property
    def overused(self) -> str | None:
        """The answer that at least 90% of ten or more rows got, unless their golds bear that out."""
        graded, answered = self._rows()
        if answered < _ENOUGH_ROWS:
            return None
        for label, score in self.scores.items():
            if score.share >= _NEARLY_ALL and score.golds <= _USUAL_SHARE * graded:
                return label
        return None


def _item(output: AnswerType) -> AnswerType:
    return output.item if isinstance(output, ListOf) else output


def _values(output: AnswerType, value: Any) -> list[Any]:
    """Return the items of a list, or else the value alone. One that is absent or unread has none."""
    if value is None:
        return []
    if not isinstance(output, ListOf):
        return [value]
    return value if isinstance(value, list) else output.convert(value) or []


def _first(output: AnswerType, gold: Any) -> Any:
    """Return the gold, or the first of several."""
    if not (gold and isinstance(gold, list)):
        return gold
    if isinstance(output, ListOf) and (isinstance(output.item, ListOf) or not isinstance(gold[0], list)):
        return gold
    return gold[0]


def _shared(item: AnswerType, given: list[Any], wanted: list[Any]) -> int:
    """Count the values that are in both lists, in any order. Each matches once."""
    left = list(wanted)
    for value in given:
        at = next((at for at, gold in enumerate(left) if value == gold or item.same(value, gold)), None)
        if at is not None:
            del left[at]
    return len(wanted) - len(left)


def _name(output: AnswerType, value: Any) -> str:
    if value is None:
        return ABSENT
    return output.write(value) if isinstance(output, Label) else format_answer(as_json(value))


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
