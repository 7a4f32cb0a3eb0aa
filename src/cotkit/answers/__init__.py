"""The types of answer: how each is asked for, read out of a reply, written and compared.

`types` has a class for each, and `readers` the rules for prose that the plain ones rest on.
"""

from cotkit.answers.arithmetic import false_equations
from cotkit.answers.equivalence import format_answer, same_answer
from cotkit.answers.markers import Answer
from cotkit.answers.outputs import Outputs
from cotkit.answers.readers import (
    KINDS,
    Kind,
    check_kind,
    kind_of_replies,
    read_answer,
    read_continuation,
    read_marked_answer,
)
from cotkit.answers.readers.multiple_choice import is_guess, listed_choices, with_choices
from cotkit.answers.readers.scores import read_factor_scores, read_score
from cotkit.answers.readers.yes_no import truth
from cotkit.answers.replies import final_part, says_none, split_thought, trim_run_on, without_stop
from cotkit.answers.types import (
    ANY,
    AnswerType,
    answer_type,
    as_json,
    load_type,
    outline,
    output_types,
    takes_none,
    type_of_kind,
)

__all__ = [
    "ANY",
    "KINDS",
    "Answer",
    "AnswerType",
    "Kind",
    "Outputs",
    "answer_type",
    "as_json",
    "check_kind",
    "false_equations",
    "final_part",
    "format_answer",
    "is_guess",
    "kind_of_replies",
    "listed_choices",
    "load_type",
    "outline",
    "output_types",
    "read_answer",
    "read_continuation",
    "read_factor_scores",
    "read_marked_answer",
    "read_score",
    "same_answer",
    "says_none",
    "split_thought",
    "takes_none",
    "trim_run_on",
    "truth",
    "type_of_kind",
    "with_choices",
    "without_stop",
]
