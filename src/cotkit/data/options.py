"""What a user has said about their data."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

from cotkit.data.formats.cells import BACKGROUND, COUNTED_FROM, LAYOUTS, ROLES, USUAL, heading_key
from cotkit.errors import InputError, unknown

if TYPE_CHECKING:
    import dspy

    from cotkit.data.labels import Labels


def _keys(names: Iterable[str]) -> set[str]:
    """Return the headings that names and dotted paths start with. A position names none."""
    keys = (heading_key(name.partition(".")[0] if re.search(r"\w\.\w", name) else name) for name in names)
    return {each for each in keys if each and not each.isdigit()}


_INPUT_ROLES = ("question", "sentence1", "sentence2")
# The sets of headings of which any one gives the model something to see.
_USUAL_INPUTS = [
    *({name} for role in _INPUT_ROLES for name in USUAL[role]),
    *(_keys(layout.columns) for layout in LAYOUTS.values() if layout.inputs),
]


@dataclass(frozen=True)
class LoadOptions:
    """The arguments of `load_task`, checked against each other."""

    kind: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    split: str | None = None
    instruction: str | None = None
    input: tuple[str, ...] = ()
    choices: Labels | None = None
    signature: type[dspy.Signature] | None = None
    no_header: bool = False
    encoding: str | None = None
    unprompted: bool = False  # No model is asked about the rows, so none can give a label away.

    def __post_init__(self) -> None:
        roles = [*self.signature.fields, "answer", *COUNTED_FROM, "rationale"] if self.signature else ROLES
        for role in self.columns:
            if role not in roles:
                raise unknown("column role", role, dict.fromkeys(roles))
        if self.signature:
            self.refuse("A signature says the kind of each output", "kind")
        if self.choices and self.kind != "choice":
            self.refuse("With --choices the answer is one of them", "kind")
        if self.kind == "similarity":
            self.refuse("Pairs are scored with prompts of their own", "instruction")
        if "question" in self.columns:
            self.refuse("--column question= says what the model sees", "input")

    @property
    def redefines(self) -> bool:
        """Whether the user says what is to be done with a row."""
        return bool(self.instruction or self.choices or self.signature)

    @property
    def given(self) -> dict[str, Any]:
        """The arguments that are set."""
        return {each.name: value for each in fields(self) if (value := getattr(self, each.name))}

    def refuse(self, reason: str, *options: str) -> None:
        """Raise if one of these options, which cannot be applied, was given."""
        for option in options:
            if getattr(self, option):
                flag = option.replace("columns", "column").replace("_", "-")
                raise InputError(f"{reason}. Leave out --{flag}.")

    def knows(self, heading: object) -> bool:
        """Whether this is a usual name of a column, or one that the user gave."""
        return isinstance(heading, str) and heading_key(heading) in self._known

    def known_in(self, headings: Iterable[object]) -> int:
        """Count the names that are known in a row, if it were the header: 0 unless it names an input.

        >>> LoadOptions().known_in(["ID", "Question ", "ANSWER"]), LoadOptions().known_in(["Quiz 3", "answer"])
        (2, 0)
        """
        keys = {heading_key(heading) for heading in headings if isinstance(heading, str)}
        return len(keys & self._known) if any(names <= keys for names in self._inputs) else 0

    def finds_input(self, headings: Iterable[object]) -> bool:
        """Whether a record with these keys has all the inputs that the user named, or else a usual one."""
        keys = {heading_key(heading) for heading in headings if isinstance(heading, str)}
        return any(names and names <= keys for names in [self.named_inputs, *_USUAL_INPUTS])

    @cached_property
    def named_inputs(self) -> set[str]:
        """The keys of the headings that the user gave for inputs."""
        named = _keys([*self.input, *(self.columns.get(role, "") for role in _INPUT_ROLES)])
        declared = self.signature.input_fields if self.signature else ()
        return named or _keys(self.columns.get(name, name) for name in declared)

    @cached_property
    def _inputs(self) -> list[set[str]]:
        # A heading may hold a dot itself, so the whole name counts as well as a path's first step.
        whole = {heading_key(name) for name in self.input if not name.isdigit()}
        return [{name} for name in self.named_inputs | whole] or _USUAL_INPUTS

    @cached_property
    def _known(self) -> set[str]:
        named = _keys([*self.columns.values(), *(self.signature.fields if self.signature else ())])
        return named.union(*self._inputs, BACKGROUND, *USUAL.values(), *_USUAL_INPUTS)
