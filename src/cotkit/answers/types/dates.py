"""Dates. One that lacks a part, or can be read two ways as 03/04/2024 can, is no answer."""

import re
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, ClassVar

from dateutil import parser

from cotkit.answers.kinds import UNDECIDED
from cotkit.answers.marks import REACH
from cotkit.answers.markup import unstyled
from cotkit.answers.types.base import AnswerType, as_json

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"""(?<![\d.-])
    (?P<bound> \b(?:before|after|until|since|not|between|\d\d?[ ](?:or|to))[ ](?:on[ ])? )?
    (?P<moment>
      (?: (?P<year_first> \d{{4}}[-/.]\d\d?[-/.]\d\d? ) | \d\d?[-/.]\d\d?[-/.]\d{{4}}
        | {_MONTH}[ ]{_DAY},?[ ]\d{{4}} | {_DAY}[ -](?:of[ ])?{_MONTH},?[ -]\d{{4}} ) (?!\d)
      (?P<time> (?:T|,?[ ](?:at[ ])?) \d\d?(?=:\d|[ ]?[ap]\.?m\b) (?::\d\d){{0,2}} (?:\.\d+)?
                (?:[ ]?[ap]\.?m\b)? (?:Z|[+-]\d\d:\d\d)? )? )
    (?P<span> \W{{0,2}}[ ](?:or|to|through)[ ] | [ ]?[-–/][ ]?\d )?""",
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class DateTime(AnswerType):
    kind = "datetime"
    annotation: ClassVar[Any] = datetime
    hint: ClassVar[str] = "YYYY-MM-DD HH:MM"
    constraint: ClassVar[dict[str, Any]] = {"regex": " [0-9]{4}-[0-9]{2}-[0-9]{2} [0-9]{2}:[0-9]{2}"}

    def convert(self, value: Any) -> Any:
        return self.read(text) if isinstance(text := as_json(value), str) else None

    def _opening(self, words: str) -> Any:
        line = unstyled(words[:REACH]).lstrip(" \n:").partition("\n")[0]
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
            return {self._declared(parser.parse(found["moment"], dayfirst=order), found) for order in orders}
        except (ValueError, OverflowError):
            return {UNDECIDED}

    def _declared(self, moment: datetime, found: re.Match[str]) -> Any:
        return moment if found["time"] else UNDECIDED


@dataclass(frozen=True)
class Date(DateTime):
    """
    >>> Date().read("It is due on the 14th of March, 2025."), Date().read("It is due on 03/04/2025.")
    (datetime.date(2025, 3, 14), None)
    """

    kind = "date"
    annotation = date
    hint = "YYYY-MM-DD"
    constraint: ClassVar[dict[str, Any]] = {"regex": " [0-9]{4}-[0-9]{2}-[0-9]{2}"}

    def _declared(self, moment: datetime, found: re.Match[str]) -> Any:
        return moment.date()
