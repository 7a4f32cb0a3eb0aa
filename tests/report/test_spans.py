"""The values that were copied from a row are highlighted in it, and its text stays text."""

import pytest

from cotkit.report.display import highlighted
from tests.report.reading import page_of
from tests.report.runs import BOOKING, add, booking, cell_of, span

TEXT = "  🎉 Ann Lee, for five\n"
# The words that each field was copied from, and the pieces that are shown.
SPANS = {
    "none": ({}, [("🎉 Ann Lee, for five", "")]),
    "at the end": ({"guests": ["five"]}, [("🎉 Ann Lee, for ", ""), ("five", "guests")]),
    "a list": (
        {"n": ["Lee", "Ann"]},
        [("🎉 ", ""), ("Ann", "n"), (" ", ""), ("Lee", "n"), (", for five", "")],
    ),
    "one within another": (
        {"name": ["Ann Lee"], "last": ["Lee"]},
        [("🎉 ", ""), ("Ann ", "name"), ("Lee", "name and last"), (", for five", "")],
    ),
}


@pytest.mark.parametrize(("values", "pieces"), SPANS.values(), ids=SPANS)
def test_a_text_is_cut_at_its_spans(values, pieces):
    spans = {name: [span(TEXT, value) for value in each] for name, each in values.items()}
    row = {"spans": spans | {"other": [span(TEXT, "for", "subject")]}}
    assert highlighted(TEXT, row, "message", 100) == pieces


@pytest.mark.parametrize("count", [1, 5000])
def test_a_long_text_is_shortened_around_its_spans(count):
    text = "x" * 50_000 + "Ann, " * count + "x" * 50_000
    spans = [{"input": "message", "start": at, "end": at + 3} for at in range(50_000, 50_000 + 5 * count, 5)]
    pieces = highlighted(text, {"spans": {"names": spans}}, "message", 1000)
    assert (pieces[1], sum(len(piece.text) for piece in pieces) < 1200) == (("Ann", "names"), True)


@pytest.mark.usefixtures("undrawn")
def test_the_page_highlights_them_as_text(tmp_path):
    text, name = "<b>For</b> </mark><script>\x1b[2J, five", "</mark><script>\x1b[2J"
    spans = {"name": [span(text, name)], "guests": [span(text, "five")]}
    more = {"inputs": {"message": text}, "spans": spans, "confidences": {"guests": 0.5}}
    page = page_of(add(tmp_path, {"a": [booking(0, {"name": name, "guests": 5}) | more]}, **cell_of(BOOKING)))
    marks = {mark.attributes["data-fields"]: mark.text for mark in page.all("mark")}
    assert marks == {"name": r"</mark><script>\x1b[2J", "guests": "five"}
    assert page.one("p", "<b>For").text == r"<b>For</b> </mark><script>\x1b[2J, five"
    assert page.one("blockquote", "Confidence").text == "Confidence: guests 0.50"
