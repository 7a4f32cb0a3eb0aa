"""Give each method one colour and one shape for the whole report."""

from collections.abc import Iterable
from itertools import cycle

INK = "#1f2430"
MUTED = "#5c6470"
GRID = "#e4e7ec"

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
_MARKERS = "osD^vPX<>ph*"  # Shape tells the methods apart where colour alone would have to.

Colours = dict[str, str]


def method_colours(methods: Iterable[str], baseline: str | None) -> Colours:
    others = dict.fromkeys(method for method in methods if method != baseline)
    return ({baseline: _BASELINE} if baseline else {}) | dict(zip(others, cycle(COLOURS)))


def marker(method: str, colours: Colours) -> str:
    return _MARKERS[list(colours).index(method) % len(_MARKERS)]
