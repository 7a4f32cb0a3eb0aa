"""The types of answer: how each is asked for, read out of a reply, written and compared."""

from cotkit.answers.arithmetic import false_equations
from cotkit.answers.equivalence import format_answer
from cotkit.answers.markers import Answer
from cotkit.answers.outputs import Outputs, output_types
from cotkit.answers.replies import final_part, says_none, split_thought, trim_run_on, without_stop
from cotkit.answers.types.base import AnswerType, answer_type, as_json, load_type, outline, takes_none
from cotkit.answers.types.kinds import (
    ANY,
    KINDS,
    Kind,
    check_kind,
    kind_of_replies,
    read_answer,
    read_continuation,
    read_marked_answer,
    same_answer,
    type_of_kind,
)
from cotkit.answers.types.multiple_choice import is_guess, listed_choices, with_choices
from cotkit.answers.types.score import read_factor_scores, read_score
from cotkit.answers.types.yes_no import truth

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
