import pytest

from cotkit.report import canvas


@pytest.fixture
def undrawn(monkeypatch):
    """Make every figure, but skip its drawing, which takes most of a page's time."""
    monkeypatch.setattr(canvas, "chart", lambda axes, *words: canvas.Chart(*words, png=b""))
