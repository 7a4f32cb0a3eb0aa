"""Dates. One that lacks a part, or can be read two ways as 03/04/2024 can, is no answer."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone
from functools import lru_cache
from typing import Any, ClassVar
from zoneinfo import ZoneInfo

from dateutil import parser

from cotkit.answers.markers import MAX_ANSWER_LENGTH, UNDECIDED
from cotkit.answers.markup import strip_markup
from cotkit.answers.replies import opens_with_denial, says_none
from cotkit.answers.types.base import AnswerType, as_json
from cotkit.answers.types.field_constraints import BOUNDS

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"""(?<![\d.-])
    (?P<bound> \b(?:before|after|until|since|not|between|{_DAY}[ ](?:or|to|and|&))[ ](?:on[ ])?
             | \b{_DAY}(?:[ ]?[–—/][ ]?|[ ]-[ ])(?={_DAY}[ ]) )?
    (?P<moment>
      (?: (?P<year_first> \d{{4}}[-/.]\d\d?[-/.]\d\d? ) | \d\d?[-/.]\d\d?[-/.]\d{{4}}
        | {_MONTH}[ ]{_DAY},?[ ]\d{{4}} | {_DAY}[ -](?:of[ ])?{_MONTH},?[ -]\d{{4}} ) (?!\d)
      (?P<time> (?:T|,?[ ](?:at[ ])?) \d\d?(?=:\d|[ ]?[ap]\.?m\b) (?::\d\d){{0,2}} (?:(?<=:\d\d:\d\d)[.,]\d+)?
                (?:[ ]?[ap]\.?m\b\.?)? )? )
    (?(time) (?:
        [ ]?(?P<offset> (?:(?:UTC|GMT)[ ]?)?[-+−](?:\d\d:?\d\d|\d\d?(?::\d\d)?)(?![\d:]|[ ]?[ap]\.?m\b) )
      | ,?[ ]?[(\[]? (?P<zone> Z | (?-i: [A-Z]{{1,4}}T | UTC | MSK | [A-Z][a-z]+(?:/[A-Z][\w-]+)+ ) )\b )? )
    (?P<span> \W{{0,2}}[ ](?:or|to|through)[ ]
            | (?:[ ]?[-–—/][ ]?|[ ](?:and|&|until|till)[ ]) (?:\d|{_MONTH}[ ]\d) )?""",
    re.VERBOSE | re.IGNORECASE,
)
# Hours east of Greenwich. A name that several zones share, such as CST, IST or BST, tells nothing.
_ZONES = {"Z": 0, "UTC": 0, "GMT": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "KST": 9}
_ZONES |= {"AEST": 10, "AEDT": 11, "EDT": -4, "EST": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
# Words after a time that say which of several it is.
_SHIFTED = re.compile(
    r""" [ ]?[-+±−:.]\d | [,( ]* (?: (?-i:[A-Z]{3,5}\b) | (?:\w+[ ]){1,3}time\b
       | eastern | central | mountain | pacific | zulu
       | utc | gmt | [ecmp][sd]?t\b | cest | (?:in[ ]the[ ]|at[ ]|to)(?:afternoon|evening|night) )""",
    re.VERBOSE | re.IGNORECASE,
)
_DAY_IN_FULL = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_MONTH_NAME = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_ORDINAL = "[0-9]{1,2}(st|nd|rd|th)?"
# Held to the first form alone, a model that begins "3 February" would go on to the year 3000.
_ANY_DAY = (
    f"({_DAY_IN_FULL}|({_ORDINAL} (of )?{_MONTH_NAME}|{_MONTH_NAME} {_ORDINAL}),? [0-9]{{4}}"
    "|[0-9]{1,2}[-./][0-9]{1,2}[-./][0-9]{4})"
)


def date_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield where each date of a text starts and ends, with its time and zone.

    >>> list(date_spans("From 3 May 2025 to 2025-05-09 14:00."))
    [(5, 15), (19, 35)]
    """
    position = 0
    while found := _DATE.search(text, position):
        position = found.start("span") if found["span"] else found.end()
        yield found.start("moment"), position


@dataclass(frozen=True)
class DateTime(AnswerType):
    kind = "datetime"
    python_type: ClassVar[Any] = datetime
    noun = "YYYY-MM-DD HH:MM"
    rule_names = BOUNDS
    # Seconds, "pm" and a zone may follow. JSON's "date-time" would make the model invent a zone.
    constraint: ClassVar[dict[str, Any]] = {
        "regex": rf" {_ANY_DAY}(T|,? (at )?)[0-9][0-9]?:[0-9]{{2}}[^\n]*\n?"
    }
    schema: ClassVar[dict[str, Any]] = {"type": "string", "pattern": f"^{_DAY_IN_FULL}[ T][0-9].*$"}

    def convert(self, value: Any) -> Any:
        return _read_once(self, text) if isinstance(text := as_json(value), str) else None

    def _read_start(self, words: str) -> Any:
        line = strip_markup(words[:MAX_ANSWER_LENGTH]).lstrip(" \n:").partition("\n")[0]
        if says_none(line) or (self.optional and opens_with_denial(line)):
            return UNDECIDED
        sentence = re.split(r"(?<=\d)[.!?] ", line)[0]
        found = list(_DATE.finditer(sentence))
        # A date that opens the words is the answer, and those after it belong to the reason.
        found = found[:1] if found and not any(map(str.isalnum, sentence[: found[0].start()])) else found
        readings = {reading for each in found for reading in self._readings(each)}
        return UNDECIDED if len(readings) > 1 else next(iter(readings), None)

    def _readings(self, found: re.Match[str]) -> set[Any]:
        orders = [False] if found["year_first"] else [False, True]
        if found["bound"] or found["span"]:
            return {UNDECIDED}
        try:
            moments = [parser.parse(found["moment"], dayfirst=order) for order in orders]
            return {self.rules.validate(self._cast(moment, found)) or UNDECIDED for moment in moments}
        except (ValueError, OverflowError, KeyError, OSError):  # The last two are of a zone that is unknown.
            return {UNDECIDED}

    def _cast(self, moment: datetime, found: re.Match[str]) -> Any:
        if not found["time"]:
            return None
        if offset := found["offset"]:
            east = _east(offset)
            # In "09:00-10:00" and "9:00-5:00" the second time ends a span.
            may_end_a_span = not re.search(r"T|:.*:", found["time"]) and re.fullmatch(
                r"-\d\d?(:\d\d)?", offset
            )
            is_span = may_end_a_span and (offset[1] != "0" or -east > timedelta(hours=moment.hour))
            return (
                None if is_span or abs(east) > timedelta(hours=14) else moment.replace(tzinfo=timezone(east))
            )
        if _SHIFTED.match(found.string, found.end()):
            return None
        if not (name := found["zone"]):
            return moment
        zone = ZoneInfo(name) if "/" in name else timezone(timedelta(hours=_ZONES[name.upper()]))
        return moment.replace(tzinfo=zone)


@dataclass(frozen=True)
class Date(DateTime):
    """A day. Any time after it is dropped.

    >>> Date().read("It is due on the 14th of March, 2025."), Date().read("It is due on 03/04/2025.")
    (datetime.date(2025, 3, 14), None)
    """

    kind = "date"
    python_type = date
    noun = "YYYY-MM-DD"
    constraint: ClassVar[dict[str, Any]] = {"regex": f" {_ANY_DAY}"}
    schema: ClassVar[dict[str, Any]] = {"type": "string", "pattern": f"^{_DAY_IN_FULL}$"}

    def _cast(self, moment: datetime, found: re.Match[str]) -> Any:
        return moment.date()


@lru_cache(maxsize=2**12)
def _read_once(kind: DateTime, text: str) -> Any:
    """Grading converts each row's answer and gold, and dateutil is slow."""
    return kind.read(text)


def _east(offset: str) -> timedelta:
    """Return how far a zone is ahead. dateutil would take "GMT+2" for two hours behind, as POSIX does."""
    hours, minutes = re.findall(r"(\d\d?):?(\d\d)?$", offset)[0]
    return timedelta(hours=int(hours), minutes=int(minutes or 0)) * (1 if "+" in offset else -1)
