"""What all figures share: their size, their look, the colour of each method, and the way to a PNG file.

Styles are set on each figure, never in matplotlib's settings, which belong to the caller's process.
matplotlib is imported only to draw, as a page whose figures are stored needs no more than their colours.
"""

from __future__ import annotations

import io
import textwrap
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle
from math import ceil
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cotkit.report import display

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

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
INK = "#1f2430"
MUTED = "#5c6470"
GRID = "#e4e7ec"

_MARKERS = "osD^vPX<>ph*"  # Shape tells the methods apart where colour alone would have to.

FONT_SIZE = 9
_WIDTH = 4.8  # Inches. At this width the labels can still be read on a phone.
_DPI = 210
_LABEL_CHARACTERS = 28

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


def marker(method: str, colours: Colours) -> str:
    return _MARKERS[list(colours).index(method) % len(_MARKERS)]


def dots(
    axes: Axes, x: ArrayLike, y: ArrayLike, method: str, colours: Colours, *, line: str = "", **style: Any
) -> None:
    """Draw dots in a method's colour and shape. `legend` lists them by their `label`, or by the method."""
    style.setdefault("label", method)
    axes.plot(x, y, marker(method, colours) + line, color=colours[method], **style)


def plot(x_label: str, y_label: str = "", *, height: float = 2.9, grid: str = "y") -> Axes:
    axes = _figure(height).add_subplot()
    _style(axes)
    (axes.yaxis if grid == "y" else axes.xaxis).grid(True, color=GRID, linewidth=0.7)
    axes.set_xlabel(x_label, fontsize=FONT_SIZE, color=MUTED)
    axes.set_ylabel(y_label, fontsize=FONT_SIZE, color=MUTED)
    return axes


def row_plot(names: Sequence[str], x_label: str, *, row_height: float = 0.3) -> Axes:
    """Return axes with one row for each name, the first at the top."""
    axes = plot(x_label, height=min(14, 0.8 + row_height * max(len(names), 2)), grid="x")
    axes.set_yticks(range(len(names)), [short(name) for name in names], color=INK)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.spines["left"].set_visible(False)
    return axes


def panels(titles: Sequence[str], x_label: str, y_label: str) -> list[Axes]:
    columns = min(len(titles), 2 if len(titles) <= 4 else 3)
    rows = ceil(len(titles) / columns)
    figure = _figure(0.35 + rows * min(2.7, 0.9 * _WIDTH / columns))
    figure.supxlabel(x_label, fontsize=FONT_SIZE, color=MUTED)
    figure.supylabel(y_label, fontsize=FONT_SIZE, color=MUTED)
    grid = figure.add_gridspec(rows, columns)
    made = [figure.add_subplot(grid[index]) for index in range(len(titles))]
    for axes, title in zip(made, titles, strict=True):
        _style(axes)
        wrapped = textwrap.fill(short(title), 56 // columns)
        # A fixed y spares matplotlib a search for room, which is much of a panel's time.
        axes.set_title(wrapped, fontsize=FONT_SIZE, color=INK, loc="left", y=1, pad=4)
    return made


def legend(axes: Axes, handles: dict[str, Artist] | None = None) -> None:
    """Put a key above the axes, by default to its `dots`, and make the figure taller by as much."""
    figure = cast("Figure", axes.figure)
    handles = handles or {str(line.get_label()): line for line in axes.lines}
    names = [short(name) for name in handles]
    columns = max(1, min(len(names), 66 // (max(map(len, names)) + 6)))
    figure.set_figheight(figure.get_figheight() + 0.2 * ceil(len(names) / columns))
    key = figure.legend(
        list(handles.values()),
        ["name"] * len(names),  # A label that starts with an underscore would be dropped.
        loc="outside upper center",
        ncols=columns,
        frameon=False,
        fontsize=FONT_SIZE - 0.5,
        labelcolor=INK,
        handlelength=1.1,
        handletextpad=0.5,
        columnspacing=1.2,
    )
    for label, name in zip(key.get_texts(), names, strict=True):
        label.set_text(name)


def bar_legend(axes: Axes, methods: Iterable[str], colours: Colours) -> None:
    from matplotlib.patches import Patch

    legend(axes, {method: Patch(color=colours[method]) for method in methods})


def offsets(count: int, span: float) -> NDArray[np.float64]:
    """Spread `count` marks evenly over `span`, centred on 0."""
    return (np.arange(count, dtype=np.float64) - (count - 1) / 2) * span / count


def short(name: str) -> str:
    name, half = display.one_line(name), _LABEL_CHARACTERS // 2
    return name if len(name) <= _LABEL_CHARACTERS else f"{name[: half - 1]}…{name[-half:]}"


def chart(axes: Axes, name: str, title: str, caption: str) -> Chart:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.text import Text
    from PIL import Image

    figure = cast("Figure", axes.figure)
    for label in figure.findobj(Text):
        label.set(parse_math=False, usetex=False)  # A name may hold dollar signs.
    surface = FigureCanvasAgg(figure)
    with warnings.catch_warnings():
        # The page spells out in full any name whose letters the bundled font lacks.
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing from|Matplotlib currently does not support")
        surface.draw()
    image = Image.frombuffer("RGBA", surface.get_width_height(), bytes(surface.buffer_rgba())).convert("RGB")

    # A palette makes the file a third of the size, and a large grid's page holds a hundred of them.
    reduced = image.quantize(128, Image.Quantize.FASTOCTREE)
    # Averaging leaves the background just off white, which shows as a box on the page.
    reduced.putpalette([255 if level > 250 else level for level in reduced.getpalette() or ()])
    png = io.BytesIO()
    reduced.save(png, "png", dpi=(_DPI, _DPI))
    return Chart(name, title, caption, png.getvalue())


def _figure(height: float) -> Figure:
    from matplotlib.figure import Figure

    return Figure(figsize=(_WIDTH, height), dpi=_DPI, facecolor="white", layout="constrained")


def _style(axes: Axes) -> None:
    axes.set_facecolor("white")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color("#b8bec7")
    axes.tick_params(length=0, pad=4, labelsize=FONT_SIZE, labelcolor=MUTED)
    axes.locator_params(nbins=5)
