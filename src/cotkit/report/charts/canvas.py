"""What all figures share: their size, their look, and the way to a PNG file.

Styles are set on each figure, never in matplotlib's settings, which belong to the caller's process.
"""

import io
import textwrap
import warnings
from collections.abc import Iterable, Sequence
from math import ceil

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.text import Text
from numpy.typing import NDArray
from PIL import Image

from cotkit.report import display
from cotkit.report.charts.chart import Chart, Colours

INK = "#1f2430"
MUTED = "#5c6470"
GRID = "#e4e7ec"

_MARKERS = "osD^vPX<>ph*"  # Shape tells the methods apart where colour alone would have to.

FONT_SIZE = 9
_WIDTH = 4.8  # Inches. At this width the labels can still be read on a phone.
_DPI = 210
_LABEL_CHARACTERS = 28


def marker(method: str, colours: Colours) -> str:
    return _MARKERS[list(colours).index(method) % len(_MARKERS)]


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


def legend(axes: Axes, handles: dict[str, Artist]) -> None:
    """Put a key above the axes, and make the figure taller by as much."""
    figure = _owner(axes)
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
    legend(axes, {method: Patch(color=colours[method]) for method in methods})


def offsets(count: int, span: float) -> NDArray[np.float64]:
    """Spread `count` marks evenly over `span`, centred on 0."""
    return (np.arange(count, dtype=np.float64) - (count - 1) / 2) * span / count


def short(name: str) -> str:
    name, half = display.one_line(name), _LABEL_CHARACTERS // 2
    return name if len(name) <= _LABEL_CHARACTERS else f"{name[: half - 1]}…{name[-half:]}"


def chart(axes: Axes, name: str, title: str, caption: str) -> Chart:
    figure = _owner(axes)
    for label in figure.findobj(Text):
        label.set(parse_math=False, usetex=False)  # A name may hold dollar signs.
    surface = FigureCanvasAgg(figure)
    with warnings.catch_warnings():
        # The page spells out in full any name whose letters the bundled font lacks.
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing from|Matplotlib currently does not support")
        surface.draw()
    image = Image.frombuffer("RGBA", surface.get_width_height(), bytes(surface.buffer_rgba())).convert("RGB")
    return Chart(name, title, caption, _small_png(image))


def _small_png(image: Image.Image) -> bytes:
    # A palette makes the file a third of the size, and a large grid's page holds a hundred of them.
    reduced = image.quantize(128, Image.Quantize.FASTOCTREE)
    # Averaging leaves the background just off white, which shows as a box on the page.
    reduced.putpalette([255 if level > 250 else level for level in reduced.getpalette() or ()])
    png = io.BytesIO()
    reduced.save(png, "png", dpi=(_DPI, _DPI))
    return png.getvalue()


def _figure(height: float) -> Figure:
    return Figure(figsize=(_WIDTH, height), dpi=_DPI, facecolor="white", layout="constrained")


def _owner(axes: Axes) -> Figure:
    assert isinstance(axes.figure, Figure)
    return axes.figure


def _style(axes: Axes) -> None:
    axes.set_facecolor("white")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color("#b8bec7")
    axes.tick_params(length=0, pad=4, labelsize=FONT_SIZE, labelcolor=MUTED)
    axes.locator_params(nbins=5)
