"""Make a program's signature from the user's, and store it as JSON that needs none of the user's code."""

import copyreg
from copy import deepcopy
from typing import Any, get_args
from uuid import uuid4

import dspy
from pydantic.fields import FieldInfo

from cotkit import decisions
from cotkit.answers import as_json, check_kind, load_type, outline, output_types, takes_none, type_of_kind
from cotkit.answers.types import Text
from cotkit.data import as_signature, instruction_of, signature_for
from cotkit.errors import InputError

Signature = type[dspy.Signature]

RATIONALE = "rationale"

_STEP = "cotkit_step"
_REASONING = "cotkit_reasoning"
_BARE = "question->answer"
_OPTIONS = list[str] | tuple[str, ...] | None
_MEDIA = (dspy.Image, dspy.Audio, dspy.File)
_OPTIONS_NOTE = "options, if not in the question"
_ANSWER_NOTE = "None when the reply holds no answer"
# A run reads `cut_off` and `thought` off every prediction, and `choices` off every example.
_TAKEN_OUTPUTS = ("cut_off", "thought", "choices")
# `dspy.Predict` takes the last five for itself.
_TAKEN_INPUTS = ("cut_off", "thought", RATIONALE, "signature", "demos", "config", "lm", "self")


def from_arguments(given: Signature | str | None, kind: str | None) -> Signature:
    """Return the signature that a program's first argument and its `kind` stand for.

    >>> from_arguments("number", None).signature, from_arguments("ticket -> urgent: bool", None).signature
    ('question -> answer', 'ticket -> urgent')
    """
    if isinstance(given, str) and given.isidentifier() and kind is None:
        given, kind = None, given
    if kind is not None:
        check_kind(kind)
    if given is None or (isinstance(given, str) and "".join(given.split()) == _BARE):
        return signature_for(kind)
    signature = as_signature(given)
    if kind is None:
        return signature
    name, *others = signature.output_fields
    if others:
        raise InputError(f"kind={kind!r} is for one output, not {signature.signature}. Give each a type.")
    retyped = type_of_kind(kind).annotation, dspy.OutputField(desc=_desc(signature.fields[name]))
    return dspy.make_signature(signature.input_fields | {name: retyped}, signature.instructions)


def with_program_fields(signature: Signature, default_instructions: str, *, reasons: bool) -> Signature:
    """Return a new signature that has a program's own fields too: `choices` and `rationale`.

    An output of the type `dspy.Reasoning` becomes the `rationale`, which remembers its name.
    Images, audio and files are refused, and so are the names that a prediction or `dspy.Predict` has taken.
    """
    inputs: dict[str, Any] = deepcopy(signature.input_fields)
    outputs: dict[str, Any] = deepcopy(signature.output_fields)
    types = output_types(signature)
    rationale = dspy.OutputField()
    if typed := [name for name, field in outputs.items() if field.annotation is dspy.Reasoning]:
        if not reasons or len(typed) > 1 or len(outputs) == 1:
            raise InputError(
                f"The output {typed[-1]!r} is a dspy.Reasoning. Only CoT takes one, once, beside an answer. "
                "Leave it out, or declare it as a str."
            )
        rationale = dspy.OutputField(desc=description(outputs.pop(typed[0])) or f"${{{RATIONALE}}}")
        rationale.json_schema_extra[_REASONING] = typed[0]
    taken = [*(set(inputs) & set(_TAKEN_INPUTS)), *(set(outputs) & set(_TAKEN_OUTPUTS))]
    may_be_declared = reasons and not typed and len(outputs) > 1
    if RATIONALE in outputs and not (may_be_declared and isinstance(types[RATIONALE], Text)):
        taken.append(RATIONALE)
    if taken:
        raise InputError(f"The name {min(taken)!r} has a meaning of its own here. Rename that field.")
    for name, field in inputs.items():
        if any(each in _MEDIA for each in (field.annotation, *get_args(field.annotation))):
            raise InputError(f"The input {name!r} is no text, and cotkit sends text alone. Use dspy.Predict.")

    if "question" in inputs or any(each.takes_choices for each in types.values()):
        inputs.setdefault("choices", (_OPTIONS, dspy.InputField(default=None, desc=_OPTIONS_NOTE)))
    if "answer" in outputs and not description(outputs["answer"]):
        outputs["answer"].json_schema_extra["desc"] = _ANSWER_NOTE
    if reasons:
        outputs = {RATIONALE: (str, rationale)} | outputs
    instructions = instruction_of(signature) or default_instructions
    return dspy.make_signature(inputs | outputs, instructions, signature.__name__)


def reasoning_output(signature: Signature) -> str | None:
    """Return the name under which the user's signature asked for the rationale as a `dspy.Reasoning`."""
    field = signature.output_fields.get(RATIONALE)
    return field.json_schema_extra.get(_REASONING) if field else None


def without_program_text(fields: dict[str, Any], instructions: str, default_instructions: str) -> Signature:
    """Return a signature of these fields, without the words that `with_program_fields` filled in."""
    fields = deepcopy(fields)
    for name, field in fields.items():
        field.json_schema_extra["desc"] = description(field) or f"${{{name}}}"
        field.json_schema_extra.pop(_STEP, None)
    return dspy.make_signature(fields, None if instructions == default_instructions else instructions)


def distinct(signature: Signature) -> Signature:
    """Return a signature that equals no other step's, as GEPA finds a step's calls by their signature."""
    return signature.with_updated_fields(list(signature.output_fields)[-1], **{_STEP: uuid4().hex})


class _Picklable(dspy.SignatureMeta):
    """pickle finds a class by its name, and a signature that was made at run time has none."""


def picklable(signature: Signature) -> Signature:
    """Return an equal signature that a process pool can be sent, as can the predictions that name it."""
    if isinstance(signature, _Picklable):
        return signature
    return _Picklable(signature.__name__, (signature,), {"__doc__": signature.instructions})


def _unpickled(fields: dict[str, FieldInfo], instructions: str) -> Any:
    return picklable(dspy.make_signature(fields, instructions))


copyreg.pickle(_Picklable, lambda signature: (_unpickled, (signature.fields, signature.instructions)))


def shown_inputs(signature: Signature) -> dict[str, FieldInfo]:
    """Return the inputs that have a line in the prompt: all but the `choices` that a program adds."""
    return {
        name: field
        for name, field in signature.input_fields.items()
        if (name, field.annotation) != ("choices", _OPTIONS)
    }


def description(field: FieldInfo) -> str:
    """Return what the user wrote of a field. DSPy fills in "${name}" where that is nothing."""
    text = _desc(field)
    return "" if text == _ANSWER_NOTE or (text.startswith("${") and text.endswith("}")) else text


def is_required_input(field: FieldInfo) -> bool:
    return field.is_required() and not takes_none(field)


def is_missing(value: Any) -> bool:
    """Say whether a value is None, or what pandas has in an empty cell: NaN, NaT or NA."""
    if value is None or isinstance(value, str):
        return value is None
    import pandas as pd

    return pd.isna(value) is True


def default_of(field: FieldInfo) -> Any:
    return None if field.is_required() else field.get_default(call_default_factory=True)


def dump_fields(signature: Signature) -> dict[str, Any]:
    """Return what DSPy's own state of a signature lacks: the fields' names, types and defaults.

    A decision has its options under "decision", and "reasoning" names an output that is a `dspy.Reasoning`.
    """
    inputs = {
        name: {"title": field.title}
        | ({} if is_required_input(field) else {"default": as_json(default_of(field))})
        for name, field in shown_inputs(signature).items()
    }
    outputs = {
        name: {"type": each.dump(), "optional": each.optional}
        for name, each in output_types(signature).items()
        if name != RATIONALE
    }
    for name, each in outputs.items():
        if decision := decisions.dump_annotation(signature.fields[name]):
            each["decision"] = decision
    reasoning = reasoning_output(signature)
    return {"inputs": inputs, "outputs": outputs} | ({"reasoning": reasoning} if reasoning else {})


def load_fields(dumped: dict[str, Any]) -> Signature:
    fields = {name: (Any, dspy.InputField(**each)) for name, each in dumped["inputs"].items()}
    if "reasoning" in dumped:
        fields[dumped["reasoning"]] = dspy.Reasoning, dspy.OutputField()
    for name, each in dumped["outputs"].items():
        fields[name] = _loaded_annotation(each), dspy.OutputField()
    return dspy.make_signature(fields)


def _loaded_annotation(output: dict[str, Any]) -> Any:
    if "decision" in output:
        return decisions.load_annotation(output["decision"])
    annotation = load_type(output["type"]).annotation
    return annotation | None if output["optional"] else annotation


def check_same_fields(saved: Signature, own: Signature) -> None:
    """Refuse to load a saved program into one that has other inputs, outputs or types."""

    def outlined(signature: Signature) -> list[tuple[str, Any]]:
        dumped = dump_fields(signature)
        outputs = [(name, outline(each["type"])) for name, each in dumped["outputs"].items()]
        return [*((name, None) for name in dumped["inputs"]), *outputs]

    theirs, ours = outlined(saved), outlined(own)
    if differing := [each for each in (*theirs, *ours) if each not in theirs or each not in ours]:
        raise InputError(
            f"The saved program and this one differ in the field {differing[0][0]!r}. "
            "Open the file with cotkit.load, or compile this program again."
        )


def bare_kind(signature: Signature) -> str | None:
    """Return the kind of a bare question's answer, or None for any other signature."""
    answer = output_types(signature).get("answer")
    if not (answer and answer.is_bare):
        return None
    outputs = {"answer": {"type": type_of_kind(answer.kind).dump(), "optional": False}}
    is_bare = dump_fields(signature) == {"inputs": {"question": {"title": None}}, "outputs": outputs}
    return answer.kind if is_bare else None


def _desc(field: Any) -> str:
    return str(field.json_schema_extra["desc"] or "")
