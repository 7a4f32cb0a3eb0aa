"""A file for each type of answer, with its rules for reading. Importing the file here makes it known."""

from cotkit.answers.types.base import AnswerType, answer_type
from cotkit.answers.types.compound import ListOf, Record
from cotkit.answers.types.dates import Date, DateTime
from cotkit.answers.types.kinds import ANY
from cotkit.answers.types.label import Label
from cotkit.answers.types.multiple_choice import MultipleChoice
from cotkit.answers.types.number import Float, Integer, Number
from cotkit.answers.types.score import Score
from cotkit.answers.types.text import Text
from cotkit.answers.types.yes_no import Bool, YesNo

__all__ = [
    "ANY",
    "AnswerType",
    "Bool",
    "Date",
    "DateTime",
    "Float",
    "Integer",
    "Label",
    "ListOf",
    "MultipleChoice",
    "Number",
    "Record",
    "Score",
    "Text",
    "YesNo",
    "answer_type",
]
