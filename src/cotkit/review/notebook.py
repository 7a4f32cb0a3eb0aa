"""Show a review or a comparison in Jupyter."""

from collections.abc import Iterable, Sequence
from html import escape

from cotkit.report.display import printable

# Without these classes, a notebook sets the text between two dollar signs as a formula.
_FRAME = '<div class="tex2jax_ignore mathjax_ignore" style="max-width:48em;line-height:1.5">{}</div>'
_LINE = '<div style="white-space:pre-wrap;{}">{}</div>'
_SCALE = '<div style="position:relative;height:14px;margin:6px 0 10px;background:#8883">{}</div>'
_BAR = '<div style="position:absolute;height:100%;left:{:.1%};width:max({:.1%},2px);background:{}"></div>'


def verdict_html(
    sentences: Iterable[str],
    notes: Iterable[str],
    interval: Sequence[float | None],
    *,
    span: tuple[float, float],
) -> str:
    """Return a headline, the low end, value and high end of an `interval` on a scale, and the other lines.

    A `span` that starts below zero has a tick there.
    """
    headline, *rest = sentences
    parts = [_line(headline, "font-weight:bold;font-size:1.15em")]
    start, end = span
    if places := [(each - start) / (end - start) for each in interval if each is not None]:
        low, value, high = places
        bars = [_BAR.format(low, high - low, "#3b82f666"), _BAR.format(value, 0, "#2563eb")]
        bars += [_BAR.format(start / (start - end), 0, "#888")] if start < 0 else []
        parts.append(_SCALE.format("".join(bars)))
    parts += [*map(_line, rest), *(_line(note, "opacity:.7") for note in notes)]
    return _FRAME.format("".join(parts))


def _line(text: str, style: str = "") -> str:
    return _LINE.format(style, escape(printable(text)))
