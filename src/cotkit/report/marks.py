"""Read the marks under `right`, in the words and signs that people use."""

import re
import unicodedata
from collections.abc import Sequence

from cotkit.answers import truth

# Beside those that `truth` knows. They are written as `_plain` leaves them.
_RIGHT = """right correct ok okay good pass + v ✓ ✔ ✅ ☑ √ 👍 ⭕ ○ ja j oui si sim tak evet да 是 对 はい
    richtig igaz dogru sand sann adevarat αληθεσ істина"""
_WRONG = """wrong incorrect bad fail ✗ ✘ ✕ ✖ ❌ ❎ × 👎 nein nee nej nei non nao nie hayır нет 否 错 いいえ
    hamis yanlis yanlıs falsk usann fals ψευδεσ хибність"""
_WORDS = dict.fromkeys(_RIGHT.split(), True) | dict.fromkeys(_WRONG.split(), False)
_SIDES = {"a": (True, False), "b": (False, True)}
_SIDES |= dict.fromkeys(("both", "ab", "a+b", "a,b", "a&b", "aandb", "either"), (True, True))
_SIDES |= dict.fromkeys(("neither", "none"), (False, False))
_CROSSES_TO_A_TICK = 2


def plain_verdict(mark: str) -> bool | None:
    """Return whether a mark says right or wrong, if it does so on its own."""
    return _WORDS.get(_plain(mark), truth(re.sub(r"[.,]0+$", "", mark.rstrip("!"))))


def verdicts(marks: Sequence[str]) -> dict[str, bool | None]:
    """Return what each of one sheet's marks says.

    An x may be a tick or a cross, and a dash may be no mark at all. Either says wrong only if nothing else
    does: no other mark, and no blank among rows that are mostly crossed. A stray "ok" does not settle it.

    >>> [verdicts(marks)["x"] for marks in (["y", "x", "x"], ["ok", "x", "x", ""], ["ok", "x", "n"])]
    [False, None, None]
    """
    said = {mark: plain_verdict(mark) for mark in marks}
    crosses = ("x", "-") if "+" in said else ("x",)
    crossed = [mark for mark in marks if _plain(mark) in crosses]
    most = sum(said[mark] is True for mark in marks) * (1 if "" in said else _CROSSES_TO_A_TICK)
    if False not in said.values() and len(crossed) <= most:
        said |= dict.fromkeys(crossed, False)
    return said


def sides(mark: str) -> tuple[bool, bool] | None:
    """Return whether a mark of a comparison says that A is right, and that B is."""
    return _SIDES.get(_plain(mark).replace(" ", ""))


def _plain(mark: str) -> str:
    """Drop case, accents, closing signs, and what only gives an emoji its colour."""
    letters = unicodedata.normalize("NFKD", mark.casefold().rstrip(".!"))
    return "".join(each for each in letters if unicodedata.category(each) not in ("Mn", "Sk"))
