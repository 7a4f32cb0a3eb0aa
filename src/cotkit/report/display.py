"""Turn foreign text and raw numbers into what a reader sees."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from cotkit.answers import Outputs, format_answer
from cotkit.data.formats.cells import input_text
from cotkit.metrics import Estimate
from cotkit.metrics.stats import ALPHA
from cotkit.models import Cost
from cotkit.records import ChosenDemo, OutputTypes, Row

# Control characters other than tab and newline, the marks that reorder a line, and the lone
# surrogates that JSON allows and UTF-8 does not.
_UNSAFE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)

_ROOM_FOR_A_SPAN = 100  # Characters, with those around it.

ABSENT, UNREAD = "null", "no answer"
METRIC_NAMES = {"accuracy": "accuracy", "pearson": "Pearson r"}


def printable(text: str) -> str:
    r"""Return `text` with its control characters spelt out, so that it cannot drive a terminal.

    >>> print(printable("\x1b[2Jgone"))
    \x1b[2Jgone
    """
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def clipped(text: str, limit: int) -> str:
    """Shorten from the middle, because a rationale's answer is at its end.

    >>> clipped("a" * 50 + "z" * 50, 6)
    'aaaa [94 characters left out] zz'
    """
    if len(text) <= limit + 30:  # The notice would be longer than what it replaces.
        return text
    tail = limit // 3
    return f"{text[: limit - tail]} [{len(text) - limit:,} characters left out] {text[len(text) - tail :]}"


class TextPart(NamedTuple):
    text: str
    fields: str = ""  # The outputs that were copied from it.


def highlighted(value: object, row: Row, name: str, limit: int) -> list[TextPart]:
    """Cut the value of the input `name` where the row's spans start and end, and make it printable.

    A text beyond `limit` is shortened piece by piece, so that its first spans show wherever they stand.

    >>> row = {"spans": {"guests": [{"input": "message", "start": 4, "end": 8}]}}
    >>> [tuple(piece) for piece in highlighted("For five.", row, "message", 100)]
    [('For ', ''), ('five', 'guests'), ('.', '')]
    """
    text = value if isinstance(value, str) else input_text(value)
    first, last = len(text) - len(text.lstrip()), len(text.rstrip())
    spans = sorted(
        (span["start"], span["end"], field)
        for field, own in row.get("spans", {}).items()
        for span in own
        if span["input"] == name
    )
    if is_long := last - first > limit:
        del spans[limit // _ROOM_FOR_A_SPAN :]
    cuts = sorted({first, last, *(at for span in spans for at in span[:2] if first < at < last)})
    room = limit // (len(cuts) - 1) if is_long else limit
    return [
        TextPart(
            clipped(printable(text[start:end]), room),
            printable(listed(field for opens, closes, field in spans if opens < end and start < closes)),
        )
        for start, end in pairwise(cuts)
    ]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[object], most: int | None = None) -> str:
    """Join the distinct names as a sentence would.

    >>> listed("abca"), listed("abcde", most=2)
    ('a, b and c', 'a, b and 3 more')
    """
    distinct = list(dict.fromkeys(map(str, names)))
    if most is not None and len(distinct) > most + 1:
        distinct[most:] = [f"{len(distinct) - most} more"]
    return " and ".join(filter(None, [", ".join(distinct[:-1]), *distinct[-1:]]))


def amount(value: float, metric: str | None, *, signed: bool = False) -> str:
    """Write accuracy in points and a correlation as it is, with no unit."""
    sign = "+" if signed else ""
    return f"{100 * value:{sign}z.1f}" if metric == "accuracy" else f"{value:{sign}z.3f}"


def score(value: float, metric: str | None) -> str:
    return amount(value, metric) + ("%" if metric == "accuracy" else "")


def percent(share: float) -> str:
    return score(share, "accuracy")


def interval(estimate: Estimate, metric: str | None, *, signed: bool = False) -> str:
    return f"[{amount(estimate.low, metric, signed=signed)}, {amount(estimate.high, metric, signed=signed)}]"


def accuracy(estimate: Estimate) -> str:
    return f"{percent(estimate.value)} {interval(estimate, 'accuracy')}"


def decimal(estimate: Estimate) -> str:
    return f"{estimate.value:.2f} [{estimate.low:.2f}, {estimate.high:.2f}]"


def gain(difference: Estimate) -> str:
    """Write a difference of accuracies, in points.

    >>> gain(Estimate(0.05, -0.01, 0.11))
    '+5.0 [-1.0, +11.0]'
    """
    value = amount(difference.value, "accuracy", signed=True)
    return f"{value} {interval(difference, 'accuracy', signed=True)}"


def p_value(p: float) -> str:
    """Round to three decimals, but never up to the threshold, which would contradict the verdict.

    >>> p_value(0.0004), p_value(0.00195), p_value(0.0498), p_value(0.05)
    ('<0.001', '0.002', '0.049', '0.050')
    """
    return "<0.001" if p < 0.001 else f"{min(p, ALPHA - 0.001) if p < ALPHA else p:.3f}"


def p_clause(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p_value(p)}"


def duration(seconds: float, *, rough: bool = False) -> str:
    """Write a time in the unit that suits it. A `rough` one is a forecast, in whole seconds or minutes.

    >>> duration(3.14), duration(754), duration(9000), duration(0.2, rough=True), duration(754, rough=True)
    ('3.1 s', '12.6 min', '2.5 h', '1 s', '13 min')
    """
    if seconds >= 6000:
        return f"{seconds / 3600:.1f} h"
    count, unit = (seconds, "s") if seconds < 100 else (seconds / 60, "min")
    return f"{max(count, 1):.0f} {unit}" if rough else f"{count:.1f} {unit}"


def time_taken(cost: Cost) -> str:
    """Write how long replies took. One from the cache took its time in another run.

    >>> [time_taken(Cost(requests=2, cached_requests=cached, seconds=3)) for cached in (0, 1, 2)]
    ['3.0 s', 'over 3.0 s', 'cached']
    """
    if not cost.cached_requests:
        return duration(cost.seconds)
    return "cached" if cost.cached_requests == cost.requests else f"over {duration(cost.seconds)}"


def taught_by(teacher: str | None) -> str:
    return f" with the teacher {teacher}" if teacher else ""


def answer(value: Any) -> str:
    """Write an answer with no exponent and no needless decimals. None is one that is absent.

    >>> answer(12345678901.0), answer(2 / 3), answer(0.00001), answer(None)
    ('12345678901', '0.6667', '0.00001', 'null')
    >>> answer({"tags": ["a", "b"], "buyer": {"name": "Ann", "age": None}})
    'tags: [a, b]; buyer: (name: Ann; age: null)'
    """
    if value is None:
        return ABSENT
    if isinstance(value, list):
        return f"[{', '.join(map(_nested, value))}]"
    if isinstance(value, dict):
        return "; ".join(f"{name}: {_nested(part)}" for name, part in value.items())
    return format_answer(round(value, 4) if isinstance(value, float) and abs(value) >= 0.01 else value)


def _nested(value: Any) -> str:
    return f"({answer(value)})" if isinstance(value, dict) else answer(value)


def fields(values: Mapping[str, Any], types: OutputTypes) -> str:
    """Write some of a task's outputs. Where it has only one, that needs no name."""
    return answer(dict(values) if len(types) > 1 else next(iter(values.values())))


def outputs(given: Outputs) -> str:
    """Write all of a prediction's outputs, and tell one that is absent from one that could not be read."""
    return fields({name: given.read.get(name, UNREAD) for name in given.types}, given.types)


def reply(row: Row) -> str:
    return row.get("reply") or row.get("rationale") or ""


def demo_facts(demo: ChosenDemo) -> Iterator[str]:
    # Some methods cluster the whole question or rationale, which is shown anyway.
    if demo.pattern and demo.pattern.strip() not in (demo.question.strip(), demo.rationale.strip()):
        yield f"pattern {demo.pattern}"
    if demo.cluster is not None:
        size = f" ({counted(demo.cluster_size, 'member')})" if demo.cluster_size else ""
        yield f"cluster {demo.cluster}{size}"
