"""Print any text as text: never as markup or control codes, and in letters that the terminal has."""

from rich.console import Console
from rich.text import Text

from cotkit.report import display


def say(console: Console, words: str, style: str = "", *, wrap: bool = False) -> None:
    console.print(text_for(console, words, style), soft_wrap=not wrap)


def text_for(console: Console, words: str, style: str = "") -> Text:
    encoded = display.printable(words).encode(console.encoding, "backslashreplace")
    return Text(encoded.decode(console.encoding), style)
