"""A finished figure, and the colour of each method. The page needs these without matplotlib."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import cycle

# Okabe and Ito's colours, then Tol's: both sets are made to survive colour blindness.
COLOURS = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#d55e00",
    "#56b4e9",
    "#332288",
    "#999933",
    "#882255",
    "#44aa99",
    "#117733",
    "#aa4499",
)
_BASELINE = "#7b828c"

Colours = dict[str, str]


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    caption: str
    png: bytes


def method_colours(methods: Iterable[str], baseline: str | None) -> Colours:
    others = dict.fromkeys(method for method in methods if method != baseline)
    return ({baseline: _BASELINE} if baseline else {}) | dict(zip(others, cycle(COLOURS)))
