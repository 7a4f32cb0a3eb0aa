"""Have the model write only the sums of a word problem, such as `left = 7 * 6 - 15`, and work them out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Self

import dspy

from cotkit import answers
from cotkit.answers.arithmetic import evaluate
from cotkit.answers.numerals import as_number
from cotkit.errors import InputError
from cotkit.programs.adapter import Call, Dialogue, Turn
from cotkit.programs.cot import CoT, PartialAnswer
from cotkit.programs.signatures import RATIONALE, Signature
from cotkit.programs.templates import AnswerField, Values, template_of

_MAX_LINES = 40
_MAX_LINE_LENGTH = 300

_ASSIGNMENT = re.compile(r"(?:[-*] |\d\d?[.)] )?`?(\d*[^\W\d][\w' ]{0,60}?) ?([-+*/]?)=(?!=) ?(.*)")
_HOW = "Write only the sums, an assignment on each line, in numbers and earlier names. End with {}."
_ONE_LINE = {"max_tokens": 48, "stop": ["\n"]}
# A small model takes the form from examples, and not from an instruction.
_EXAMPLES = [
    (
        "A baker puts 8 rolls on each of 9 trays, and sells 25 of the rolls. How many rolls are left?",
        "baked = 8 * 9\nsold = 25\nanswer = baked - sold",
    ),
    (
        "Noor read 34 pages and 3 poems. She read 11 more pages than Emil. How many pages did Emil read?",
        "noor = 34\nemil = noor - 11\nanswer = emil",
    ),
    (
        "Ada has 14 shells. Ben has twice as many as Ada, and Cleo has 5 fewer than Ben. "
        "How many shells do they have in all?",
        "ada = 14\nben = 2 * ada\ncleo = ben - 5\nanswer = ada + ben + cleo",
    ),
    (
        "After 7 people got off a tram and 12 got on, there were 30. How many were on it at first?",
        "now = 30\ngot_off = 7\ngot_on = 12\nanswer = now - got_on + got_off",
    ),
    (
        "Five friends hire a court for 2 hours at $30 an hour, and 4 rackets at $5 each. They get 20% off, "
        "and share the cost equally. How much does each pay?",
        "court = 2 * 30\nrackets = 4 * 5\ncost = court + rackets\ndiscount = cost * 20 / 100\n"
        "answer = (cost - discount) / 5",
    ),
    (
        "A tank holds 240 litres. A third of it is used on Monday, and half of the rest on Tuesday. "
        "A pump adds 4 litres a minute. How many minutes does it take to fill the tank again?",
        "tank = 240\nmonday = tank / 3\ntuesday = (tank - monday) / 2\nused = monday + tuesday\n"
        "answer = used / 4",
    ),
]


def is_numeric(signature: Signature) -> bool | None:
    """Return whether every output is a number, or None if that is not declared and may be so.

    >>> [is_numeric(CoT(each).signature) for each in ("number", "x -> y: int, z: bool", None)]
    [True, False, None]
    """
    types = template_of(signature).outputs.values()
    declared = [each for each in types if each.is_declared]
    if not all(each.is_number for each in declared):
        return False
    return True if len(declared) == len(types) else None


class Sums(CoT):
    """Answer a word problem by its sums: the model writes a few assignments, and code works them out.

    It takes `CoT`'s arguments, for a signature whose outputs are all numbers. The `rationale` is the sums.
    Until it has demos, such as those of `PACoTSums`, it shows built-in examples.

    The sums are parsed, never executed. They may use `+ - * / // % **`, brackets, `min`, `max`, `abs`,
    `round`, `int`, `ceil` and `floor`, within 40 lines of 300 characters. An output that needs anything else,
    an undefined name or a division by zero has no answer.
    """

    INSTRUCTIONS = "Write the sums that answer the question."
    OPENING = "A: Let's write the sums."
    TYPICAL_NLL = 5.0

    @property
    def requests(self) -> tuple[int, int]:
        most = 1 + len(template_of(self.signature).fields)
        return most if self.always_ask else 1, most

    @classmethod
    def like(cls, predictor: dspy.Predict, reasoning: str) -> Self:
        """Return one with no demos, for the task, the model and the options of another predictor."""
        if isinstance(predictor, CoT):
            program = cls(predictor.task_signature, layout=predictor.layout, always_ask=predictor.always_ask)
        else:
            signature = predictor.signature.delete(reasoning)
            for name, field in signature.output_fields.items():
                if field.annotation is str:  # DSPy's default, which says nothing of the answer.
                    signature = signature.with_updated_fields(name, type_=answers.ANY.annotation)
            program = cls(signature)
        program.lm, program.config = predictor.lm, dict(predictor.config)
        return program

    def _with_program_fields(self, signature: Signature) -> Signature:
        completed = super()._with_program_fields(signature)
        if is_numeric(completed) is False:
            outputs = ", ".join(
                f"{name} ({each.kind})" for name, each in template_of(completed).outputs.items()
            )
            raise InputError(
                f"Sums answer only a task whose outputs are all numbers, and this one has {outputs}. "
                "Use pa-cot-plus (cotkit.PACoTPlus), which reasons in words."
            )
        return completed

    def _turns(self, call: Call) -> Iterator[Turn]:
        if demos := self._shown_demos(call):
            return ((call.template.question(demo), str(demo[RATIONALE]).strip()) for demo in demos)
        first, *others = call.template.fields
        name = "answer" if others else first.name
        return ((f"Q: {question}", sums.replace("answer =", f"{name} =")) for question, sums in _EXAMPLES)

    def _field_description(self, call: Call) -> str:
        how = _HOW.format(", then ".join(f"`{field.name} = ...`" for field in call.template.fields))
        described = call.template.field_description
        return described and f"{described}\n\n{how}"  # For a bare question, the examples say it all.

    def _dialogue(self, call: Call) -> Dialogue:
        ask, answer = self._first_ask(call), PartialAnswer(call, self.TYPICAL_NLL)
        reply = yield ask

        said, cut_off = self._reasoning_in(reply, answer)
        # The last line of a reply that was cut off may have been on its way to another number.
        lines = assignments_in(said.rpartition("\n")[0] if cut_off else said)
        raw = reply.text
        greedy = replace(ask, options={"temperature": 0.0})
        for field in call.template.fields if lines else ():
            if self.always_ask or not (cut_off or field.optional or field.name.lower() in worked_out(lines)):
                cue = f"{field.name} ="
                ending = yield greedy.followed_by("\n".join([*lines, cue]), _ONE_LINE)
                # A server that cannot continue a message has the model start afresh.
                expression = ending.text.rpartition(cue)[2].strip().partition("\n")[0]
                if not ending.cut_off and (ending.continues or cue in ending.text or "\n" not in ending.text):
                    lines.append(f"{cue} {expression}")
                answer.count(ending, expression)
                raw = f"{raw}\n{cue} {ending.text}"
        answer_format = call.template.answer_format(call.inputs)
        if lines:
            answer.values = _values(answer_format.fields, lines, cut_off=cut_off)
        else:  # A model that keeps to words may still mark its answer.
            answer.values = answer_format.read_marked(said, cut_off=cut_off)
        rationale = "\n".join(lines) or said
        return answer.outputs(rationale=rationale, cut_off=cut_off, reply=raw, thought=reply.thought)


def assignments_in(text: str) -> list[str]:
    """Return the lines that assign to a name, without their comments. Prose and fences are passed over."""
    lines = (line.partition("#")[0].strip() for line in text.splitlines())
    return [line for line in lines if _ASSIGNMENT.match(line)]


def worked_out(lines: Sequence[str]) -> dict[str, Fraction | None]:
    """Return the last value of each name, in lower case. It is None if a sum that it needs cannot be done.

    >>> worked_out(["price = $1,200", "answer = price * 15% = 170"])["answer"]
    Fraction(180, 1)
    >>> worked_out(["huge = 9 ** 9 ** 9", "answer = huge - 1"])
    {'huge': None, 'answer': None}
    """
    values: dict[str, Fraction | None] = {}
    for found in filter(None, map(_ASSIGNMENT.match, lines)):
        name, sign, written = found[1].strip().lower(), found[2], found[3]
        # What follows a second "=" is the model's own arithmetic, which is what goes wrong.
        expression = written.partition("=")[0].rstrip(" .;`")
        fits = len(lines) <= _MAX_LINES and len(found[0]) <= _MAX_LINE_LENGTH
        values[name] = (
            evaluate(f"{name} {sign} ({expression})" if sign else expression, values) if fits else None
        )
    return values


def _values(fields: Sequence[AnswerField], lines: list[str], *, cut_off: bool) -> Values:
    """An optional output is absent if finished sums never assign it, or assign it None."""
    sums, values = worked_out(lines), {}
    written = {name.strip().lower(): rest for name, _, rest in (line.partition("=") for line in lines)}
    for field in fields:
        name = field.name.lower()
        if (total := sums.get(name)) is not None:
            if (value := field.type.convert(as_number(total))) is not None:
                values[field.name] = value
        elif field.optional and (answers.says_none(written.get(name, "")) or not (cut_off or name in sums)):
            values[field.name] = None
    return values
