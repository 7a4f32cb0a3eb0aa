"""A task: a signature, and the examples that fill it."""

from __future__ import annotations

import keyword
import re
import traceback
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cache, cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Any

from cotkit.answers import AnswerType, outline, output_types, type_of_kind
from cotkit.data.formats.table import Table
from cotkit.data.layouts import PAIR
from cotkit.data.options import LoadOptions
from cotkit.decisions import with_criteria
from cotkit.errors import InputError
from cotkit.files import digest

if TYPE_CHECKING:
    import dspy

# The gold which says that an optional output has no value. While golds are read, None means "no gold".
ABSENT = object()
# What an example holds beside its inputs, and what a program takes beside them.
_RESERVED = {"answer", "choices", "rationale", "annotators", "confidence", "self", "config", "demos", "lm"}


@dataclass(frozen=True)
class Task:
    """What is asked of each row, and the rows, with whatever golds they came with.

    Attributes:
        name: A built-in task's name, a file's stem or a Hub id.
        signature: The instruction, the inputs and the typed outputs.
        examples: The rows that can be asked, in order. Golds have the outputs' names, and one that is
            None says that an optional output is absent.
        train: A benchmark's other split, from which a pool can be drawn.
        keywords: The PA-CoT paper's process vocabulary, where it gives one for the task.
        scale: The range of the gold similarity scores, when it is known.
        table: A user's rows as they were read.
        options: What the user said of the table.
        table_rows: The position in `table.rows` of each example.
        understood: What was made of the source, in lines for its user.
        placeholders: By example, the words such as "null" that stood for absent golds. `digest` needs them.
    """

    name: str
    signature: type[dspy.Signature] = field(repr=False)
    examples: list[dspy.Example] = field(repr=False)
    train: list[dspy.Example] = field(default_factory=list, repr=False)
    keywords: tuple[str, ...] = ()
    scale: tuple[float, float] | None = None
    table: Table | None = field(default=None, repr=False, compare=False)
    options: LoadOptions = field(default_factory=LoadOptions, repr=False, compare=False)
    table_rows: Sequence[int] = field(default=(), repr=False, compare=False)
    understood: list[str] = field(default_factory=list, repr=False, compare=False)
    placeholders: Mapping[int, Mapping[str, object]] = field(default_factory=dict, repr=False, compare=False)

    @cached_property
    def outputs(self) -> dict[str, AnswerType]:
        """The type of each output."""
        return output_types(self.signature)

    @property
    def kind(self) -> str | None:
        """The kind of the one output: None if each reply tells its own, and "fields" for several outputs."""
        first, *others = (output.kind for output in self.outputs.values())
        return "fields" if others else None if first == "any" else first

    @property
    def is_similarity(self) -> bool:
        """Whether its rows are pairs of sentences to score."""
        return all(each.is_score for each in self.outputs.values())

    @cached_property
    def digest(self) -> str:
        """A sha256 of the signature, the examples and the train split, whatever format they were saved in."""

        def cells(example: dspy.Example) -> dict[str, object]:
            return {
                name: each for name, each in example.items() if each is not None or name not in self.outputs
            }

        # Stored runs know their data by this, so it covers the cells as written. An empty one is left out.
        scored = [cells(each) | dict(self.placeholders.get(at, {})) for at, each in enumerate(self.examples)]
        return digest([scored, list(map(cells, self.train)), *_digest_parts(self.signature)])


def make_example(inputs: Mapping[str, object], /, **others: object) -> dspy.Example:
    """Return an example with its inputs marked. Other fields are left out if None, and None if `ABSENT`."""
    example = _blank_example(*inputs).copy()
    for name, value in inputs.items():
        example[name] = value
    for name, value in others.items():
        if value is not None:
            example[name] = None if value is ABSENT else value
    return example


@cache
def _blank_example(*inputs: str) -> dspy.Example:
    """`with_inputs` makes a copy, which for each row would double the time that examples take."""
    import dspy  # Listing the tasks should not wait for it.

    return dspy.Example().with_inputs(*inputs)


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
    # A caller may have imported the module `datetime`. With no dot after it, the name means the class.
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


def descriptions_of(signature: type[dspy.Signature]) -> dict[str, str]:
    """Return the description of each field, but for those that DSPy made up from its name."""
    fields = signature.fields.items()
    described = {name: with_criteria(field, field.json_schema_extra["desc"]) for name, field in fields}
    return {name: text for name, text in described.items() if text != f"${{{name}}}"}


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


def _digest_parts(signature: type[dspy.Signature]) -> list[object]:
    """List what sets a signature apart from that of a bare question or a pair, which their examples show."""
    found: list[object] = [instruction_of(signature)]
    if signature.signature not in ("question -> answer", "sentence1, sentence2 -> score"):
        found.append(signature.signature)
    types = output_types(signature).values()
    found += [outline(each.dump()) for each in types if not (each.is_bare or each.is_score)]
    found += [[name, text] for name, text in descriptions_of(signature).items()]
    return [each for each in found if each]
