"""Read a written page back, as a browser would show it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from html.parser import HTMLParser

from cotkit.records import RunFolder
from cotkit.report import read_results, write_report

_VOID = {"meta", "img"}
_BLOCKS = {"p", "th", "td", "summary"}


@dataclass
class Element:
    tag: str
    attributes: dict[str, str | None] = field(default_factory=dict)
    children: list["Element | str"] = field(default_factory=list)

    @property
    def text(self) -> str:
        return " ".join("".join(self._strings()).split())

    def descendants(self) -> Iterator["Element"]:
        for child in self.children:
            if isinstance(child, Element):
                yield child
                yield from child.descendants()

    def all(self, *tags: str) -> list["Element"]:
        return [element for element in self.descendants() if element.tag in tags]

    def one(self, tag: str, start: str) -> "Element":
        (found,) = (element for element in self.all(tag) if element.text.startswith(start))
        return found

    def rows(self) -> list[list[str]]:
        return [[cell.text for cell in row.all("th", "td")] for row in self.all("tr")]

    def _strings(self) -> Iterator[str]:
        for child in self.children if self.tag != "style" else ():
            yield from [child] if isinstance(child, str) else child._strings()
        if self.tag in _BLOCKS:
            yield " "


class _Parser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.open = [Element("document")]

    def handle_starttag(self, tag, attrs):
        element = Element(tag, dict(attrs))
        self.open[-1].children.append(element)
        if tag not in _VOID:
            self.open.append(element)

    def handle_endtag(self, tag):
        assert self.open.pop().tag == tag

    def handle_data(self, data):
        self.open[-1].children.append(data)


def page_of(folder: RunFolder) -> Element:
    parser = _Parser()
    parser.feed(write_report(folder, read_results(folder)).read_text(encoding="utf-8"))
    (document,) = parser.open
    return document
