"""A trace is one call of a predictor: what it was asked, how it reasoned and what it answered."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import dspy

from cotkit import answers
from cotkit.answers import Kind
from cotkit.errors import InputError

_REASONING_NAME = re.compile(
    "reason|rationale|thought|thinking|explanation|working|steps|analysis|justification|scratchpad|derivation"
    "|^(?:work|plan|solution|logic)$",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Trace:
    inputs: dict[str, Any]
    rationale: str
    outputs: dict[str, Any]  # Those that follow from the rationale.
    cut_off: bool = False
    wrong: bool = False  # By a label, which only a user who asks for it lets a pool see.
    borrowed: bool = False  # From a teacher or a file, so the student might answer otherwise.

    @classmethod
    def of_call(
        cls, predictor: dspy.Predict, reasoning: str, inputs: Mapping[str, Any], prediction: Mapping[str, Any]
    ) -> "Trace":
        signature = predictor.signature
        rationale = str(prediction.get(reasoning) or "")
        # Chat templates drop the thoughts of earlier turns, so a demo keeps only the final part.
        rationale = (
            rationale.removeprefix(prediction.get("thought") or "") if reasoning != "thought" else rationale
        )
        return cls(
            {name: inputs[name] for name in signature.input_fields if inputs.get(name) is not None},
            answers.trim_run_on(rationale).strip(),
            {name: prediction.get(name) for name in signature.output_fields if name != reasoning},
            bool(prediction.get("cut_off")),
        )

    @classmethod
    def of_rationale(
        cls, inputs: dict[str, Any], rationale: str, kind: Kind | None, given: Any = None
    ) -> "Trace":
        """Return the trace of a rationale written earlier. Its own conclusion outranks a `given` answer."""
        rationale = answers.final_part(rationale)
        choices = inputs.get("choices") or ()
        if not choices and kind in (None, "choice"):
            choices = answers.listed_choices(str(next(iter(inputs.values()))))
        kind = kind or ("choice" if choices else answers.kind_of_replies([rationale]))
        answer = answers.read_answer(rationale, kind, choices)
        # A rationale always shows its number, but it can end with no word for yes, no or an option.
        if (
            given is not None
            and kind != "number"
            and answers.read_marked_answer(rationale, kind, choices) is None
        ):
            answer = given
        return cls(inputs, rationale, {"answer": answer}, borrowed=True)

    @property
    def question(self) -> str:
        return "\n".join(str(value) for name, value in self.inputs.items() if name != "choices")

    @property
    def answer(self) -> Any:
        return answer_among(self.outputs)

    @property
    def fault(self) -> str | None:
        """Why this trace cannot be a demo, or None if it can."""
        if self.cut_off:
            return "cut off"
        if self.wrong and self.answer is not None:
            return "with a wrong answer"
        if not self.rationale:
            return "with no reasoning"
        return "with no answer" if self.answer in (None, "") else None

    @property
    def unsound(self) -> bool:
        """Whether the rationale alone shows a mistake: a false equation, or an option that it guesses."""
        choices = self.inputs.get("choices") or answers.listed_choices(self.question)
        return bool(answers.false_equations(self.rationale)) or answers.is_guess(
            self.rationale, self.answer, choices
        )

    def inputs_for(self, predictor: dspy.Predict) -> dict[str, Any]:
        return _renamed(self.inputs, predictor.signature.input_fields)

    def as_demo(self, predictor: dspy.Predict, reasoning: str) -> dspy.Example:
        """Return this trace in the field names of `predictor`, which need not be the one that wrote it."""
        fields = predictor.signature.output_fields
        outputs = {name: field for name, field in fields.items() if name != reasoning}
        return dspy.Example(
            **self.inputs_for(predictor),
            **{reasoning: self.rationale},
            **_renamed(self.outputs, outputs),
            augmented=True,
        )


def reasoning_field(predictor: dspy.Predict, named: str | None = None) -> str | None:
    """Return the output in which a predictor reasons, if it has one beside its answer.

    >>> reasoning_field(dspy.Predict("problem -> working, result"))
    'working'
    """
    outputs = predictor.signature.output_fields
    if len(outputs) < 2:
        return None
    if named in outputs:
        return named
    typed = [name for name, field in outputs.items() if field.annotation is dspy.Reasoning]
    return next(iter(typed), None) or next(filter(_REASONING_NAME.search, outputs), None)


def answer_among(outputs: Mapping[str, Any]) -> Any:
    """Return the output named "answer", or else the last."""
    return outputs.get("answer", next(reversed(list(outputs.values())), None))


def question_key(question: str) -> str:
    """Return what two spellings of one question have in common.

    Seeded samples are drawn by its hash, so a wider rule would change the rows of every stored run.
    """
    return " ".join(question.casefold().split())


def _renamed(values: dict[str, Any], fields: Mapping[str, Any]) -> dict[str, Any]:
    fitting = {name: value for name, value in values.items() if name in fields}
    missing = [name for name, field in fields.items() if name not in values and field.is_required()]
    spare = [value for name, value in values.items() if name not in fields and name != "choices"]
    if len(missing) == len(spare) == 1:
        return {missing[0]: spare[0], **fitting}
    if missing:
        raise InputError(
            f"The pool's traces have the fields {list(values)}, and the predictor needs {missing}. "
            "Write the pool with a program that has the same fields."
        )
    return fitting
