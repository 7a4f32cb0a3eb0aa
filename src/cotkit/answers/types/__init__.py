"""One object for each type of answer. A new type is a file here, whose import below makes it known."""

from cotkit.answers.types.base import (
    AnswerType,
    answer_type,
    as_json,
    load_type,
    outline,
    output_types,
    takes_none,
)
from cotkit.answers.types.dates import Date, DateTime
from cotkit.answers.types.label import Label
from cotkit.answers.types.lists import ListOf
from cotkit.answers.types.record import Record
from cotkit.answers.types.scalars import Bool, Float, Integer, MultipleChoice, Number, Score, Text, YesNo
from cotkit.answers.types.untyped import ANY, type_of_kind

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
    "as_json",
    "load_type",
    "outline",
    "output_types",
    "takes_none",
    "type_of_kind",
]
