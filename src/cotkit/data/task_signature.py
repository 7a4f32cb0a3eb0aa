"""Make a task's signature, and tell what in it is the user's own."""

from __future__ import annotations

import keyword
import re
import traceback
from collections.abc import Container, Mapping
from datetime import date, datetime
from types import ModuleType
from typing import TYPE_CHECKING, Any

from cotkit.answers import KINDS, outline, output_types, type_of_kind
from cotkit.errors import InputError

if TYPE_CHECKING:
    import dspy

PAIR = ("sentence1", "sentence2")
# What an example holds beside its inputs, and what a program takes beside them.
_RESERVED = {"answer", "choices", "rationale", "annotators", "confidence", "self", "config", "demos", "lm"}


def signature_for(kind: str | None) -> type[dspy.Signature]:
    """Return the signature of a bare question with this kind of answer, or of a pair of sentences.

    >>> signature_for("number").signature, signature_for("similarity").signature
    ('question -> answer', 'sentence1, sentence2 -> score')
    """
    inputs, output = (PAIR, "score") if kind == "similarity" else (("question",), "answer")
    return new_signature(dict.fromkeys(inputs), {output: type_of_kind(kind).annotation})


def new_signature(titles: Mapping[str, str | None], outputs: Mapping[str, Any]) -> type[dspy.Signature]:
    """Return a signature of text inputs, each with the title that a prompt gives it, and typed outputs."""
    import dspy

    inputs = {name: (str, dspy.InputField(title=title)) for name, title in titles.items()}
    return dspy.make_signature(inputs | {name: (each, dspy.OutputField()) for name, each in outputs.items()})


def as_signature(signature: type[dspy.Signature] | str) -> type[dspy.Signature]:
    """Return a user's signature as a class, once its types are known to be readable.

    >>> list(as_signature("order, policy -> due: date").output_fields)
    ['due']
    """
    import dspy

    if isinstance(signature, str):
        try:
            signature = dspy.make_signature(signature, custom_types=_types_named_in(signature))
        except (ValueError, SyntaxError, TypeError, NameError) as error:
            raise InputError(
                f"Cannot read the signature {signature!r} ({error}). "
                'Write it as in "passage, question -> answer: bool", or as a class.'
            ) from error
    if not (isinstance(signature, type) and issubclass(signature, dspy.Signature)):
        raise InputError(f"{signature!r} is no signature. Give a subclass of dspy.Signature, or its string.")
    output_types(signature)
    if not signature.input_fields:
        raise InputError(f"The signature {signature.__name__} has no input. Give it a dspy.InputField.")
    return signature


def _types_named_in(text: str) -> dict[str, Any]:
    """Find the caller's own types. DSPy looks for them too, but not within brackets, as in list[Part]."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    scopes = [
        scope
        for frame in frames
        if not frame.f_globals.get("__name__", "").startswith("cotkit.")
        for scope in (frame.f_locals, frame.f_globals)
    ]
    found: dict[str, Any] = {}
    for scope in reversed(scopes):
        found |= {
            name: scope[name]
            for name in re.findall(r"\w+", text)
            if isinstance(scope.get(name), type | ModuleType)
        }
    # Some caller has the module of this name, which is only meant before a dot.
    return {"date": date} | found | ({} if "datetime." in text else {"datetime": datetime})


def instruction_of(signature: type[dspy.Signature]) -> str | None:
    """Return a signature's instruction, or None if DSPy made one up from the names of its fields.

    >>> bare = signature_for("text")
    >>> instruction_of(bare), instruction_of(bare.with_instructions("Be brief."))
    (None, 'Be brief.')
    """
    # The made-up words stay when fields are added, so they need not name today's fields.
    made_up = re.fullmatch(
        r"Given the fields [`\w, ]*, produce the fields [`\w, ]*\.", signature.instructions
    )
    return None if made_up else signature.instructions or None


def field_name(heading: str, taken: Container[str]) -> str:
    """Return an identifier for a column, which clashes with nothing.

    >>> [field_name(heading, {"body"}) for heading in ("Model answer", "#1 String", "Body", "items")]
    ['model_answer', 'string_1', 'body_', 'items_']
    """
    import dspy

    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading[:100]).lower()
    words = "".join(sign if f"a{sign}".isidentifier() and sign != "_" else " " for sign in spaced).split()
    if len(words) > 1 and words[0].isdigit():
        words = [*words[1:], words[0]]
    name = "_".join(words) if words and words[0].isidentifier() else "_".join(["column", *words])
    attributes = {*dir(dspy.Example), *dir(dspy.Signature), *dir(type(dspy.Signature))}
    while name in taken or name in _RESERVED or name in attributes or keyword.iskeyword(name):
        name += "_"
    return name


def distinctions(signature: type[dspy.Signature]) -> list[object]:
    """List what sets a signature apart from that of a bare question or a pair, which their examples show."""
    found: list[object] = [instruction_of(signature)]
    if signature.signature not in ("question -> answer", "sentence1, sentence2 -> score"):
        found.append(signature.signature)
    types = output_types(signature).values()
    found += [outline(each.dump()) for each in types if each.kind not in (*KINDS, "any", "similarity")]
    described = {name: field.json_schema_extra["desc"] for name, field in signature.fields.items()}
    found += [[name, text] for name, text in described.items() if text != f"${{{name}}}"]
    return [each for each in found if each]
