"""Tell a cell that a spreadsheet has merely saved in its own way from one that a person has changed."""

import math
import re
import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from dateutil import parser

from cotkit.answers.numerals import readings
from cotkit.data.cells import cell_text
from cotkit.report.marks import plain_verdict

_SHORTEST_CLIP = 250  # Older formats hold 255 characters in a cell.
_LONGEST_DATE = 40
_DAY_0 = datetime(1899, 12, 30)
_ENCODINGS = ["utf-8", "latin-1", "mac-roman", *(f"cp{page}" for page in range(1250, 1259))]
_ENCODINGS += ["cp437", "cp850", "cp866", "cp874", "cp932", "cp936", "cp949", "cp950"]
# What Windows writes for a character that a code page lacks, beside a letter without its accent.
_NEAREST = str.maketrans("“”„‘’–—−łŁøØđĐı", '"""\'\'---lLoOdDi') | dict.fromkeys(range(0x300, 0x370))
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f\ufffd]")
# Signs of a lost character, and the bytes that a wrong code page drops or takes for spaces.
_LOST = re.compile(rb"[\s?_\x81\x85\x8d\x8f\x90\x9d\xa0\xad]")
_CALCULATED = re.compile(r"#[\w/]+[?!]|Err:\d+|-?[\d.,E+]+")  # What is left of text that ran as a formula.
_NAMED_MONTH = re.compile(r"(\d\d?)\.?[ -][^\W\d]{3,5}\.?|[^\W\d]{3,5}\.?[ -](\d\d)")


def is_untouched(cell: object, written: str, separator: str, *, day_first: bool = False) -> bool:
    """Say whether a cell may be `written`, after a spreadsheet has opened and saved it.

    >>> [is_untouched(*each, ",") for each in (("7", "007"), ("3/1/24", "2024-03-01"), ("caf?", "café"))]
    [True, True, True]
    >>> [is_untouched(*each, ",") for each in (("007", "7"), ("3/2/24", "2024-03-01"), ("cafe", "cave"))]
    [False, False, False]
    """
    text, written = _tidy(cell_text(cell)), _tidy(cell_text(written))
    if text == written or (len(text) >= _SHORTEST_CLIP and written.startswith(text.rstrip(".…"))):
        return True
    if written.casefold() in ("true", "false"):
        return plain_verdict(text) == plain_verdict(written)
    if written.startswith(tuple("=+-@")) and not readings(written) and _CALCULATED.fullmatch(text):
        return True
    return (
        _is_same_number(text, written, separator)
        or _is_same_moment(text, written, day_first)
        or (not written.isascii() and _is_recoded(_tidy(str(cell)), written))
    )


def _tidy(text: str) -> str:
    return " ".join(_CONTROL.sub("", text).lstrip("'").split())


def _is_same_number(text: str, written: str, separator: str) -> bool:
    currencies = {each for each in text if unicodedata.category(each) == "Sc"}
    if re.match(r"0\d", text) or not currencies <= set(written):
        return False
    # With decimal commas, a point before three digits or more is taken for a mark of thousands.
    is_regrouped = text.replace(".", "").lstrip("-0") == written.replace(".", "").lstrip("-0")
    if separator != "," and is_regrouped and re.fullmatch(r"-?\d+\.\d{3,}", written):
        return True
    decimals = re.fullmatch(r"-?\d+[.,](\d{2,})", text)
    rounding = 0.51 * 10 ** -len(decimals[1]) if decimals else 0
    return any(
        math.isclose(one, other, rel_tol=5e-3 if "E" in text else 1e-14, abs_tol=rounding)
        for one in _numbers(text, separator)
        for other in _numbers(written, separator)
    )


def _numbers(text: str, separator: str) -> list[float]:
    found = readings(text.removesuffix("%").strip())
    values = [found["."]] if separator == "," and "." in found else found.values()
    return [value / (100 if text.endswith("%") else 1) for value in values]


def _is_same_moment(text: str, written: str, day_first: bool) -> bool:
    if max(len(text), len(written)) > _LONGEST_DATE or not re.search(r"\d", written):
        return False
    # "3.5" or "1-2" has become a day of a month, which is named in the user's language.
    if (named := _NAMED_MONTH.fullmatch(text)) and re.fullmatch(r"\d\d?[-/.]\d\d?", written):
        return int(named[1] or named[2]) in map(int, re.split(r"\D", written))
    if readings(written) and "/" not in written:
        return False

    def moment(words: str, year: int) -> datetime:
        is_day_first = day_first and not re.match(r"\d{4}", words)
        return parser.parse(words, default=datetime(year, 1, 1), dayfirst=is_day_first)

    with suppress(ValueError, OverflowError, TypeError), warnings.catch_warnings(action="ignore"):
        if readings(text):
            return text == str((moment(written, 1) - _DAY_0).days)
        saved = moment(text, 2000)
        # A spreadsheet gives a date this year if it has none, and may show no century and no seconds.
        own = moment(written, 2000 if re.search("[a-z]", text) else saved.year)
        is_same_year = own.year % 100 == saved.year % 100 and not re.search(r"\d{4}", text)
        return saved == own.replace(
            year=saved.year if is_same_year else own.year, second=saved.second and own.second, microsecond=0
        )
    return False


def _is_recoded(text: str, written: str) -> bool:
    """Say whether the two are one run of bytes, but for the characters that an encoding could not hold."""
    nearest = _nearest(written)
    if nearest == _nearest(text) or not set(_encoded(text, "strict")).isdisjoint(_encoded(written, "ignore")):
        return True
    return text.isascii() and _LOST.sub(b"", text.encode()) in _encoded(nearest, "ignore")


def _nearest(text: str) -> str:
    return unicodedata.normalize("NFKD", text).translate(_NEAREST)


def _encoded(text: str, errors: str) -> Iterator[bytes]:
    for encoding in _ENCODINGS:
        with suppress(UnicodeEncodeError):
            yield _LOST.sub(b"", text.encode(encoding, errors))
