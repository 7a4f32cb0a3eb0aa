"""The labels that a user gives a whole task to choose among."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cotkit.answers import output_types
from cotkit.data.cells import cell_text, quoted
from cotkit.data.columns import listing
from cotkit.data.label_entries import Entry, read_entries
from cotkit.errors import InputError

if TYPE_CHECKING:
    import dspy


@dataclass(frozen=True)
class Labels:
    """Each label as its user spelt it, with its description or "".

    Attributes:
        numbered: The labels by their class numbers, where those are stated.
        in_order: Whether they are known to be listed in the order of their class numbers.
        remarks: What the user should know of how their file was read.
    """

    described: dict[str, str]
    numbered: dict[str, str] = field(default_factory=dict)
    in_order: bool = False
    remarks: list[str] = field(default_factory=list)

    @property
    def annotation(self) -> Any:
        return Literal[tuple(self.described)]

    @property
    def description(self) -> str:
        return "\n".join(f"{name}: {text}" for name, text in self.described.items() if text)

    def given_to(self, signature: type[dspy.Signature]) -> type[dspy.Signature]:
        """Return a signature whose one output, which was text, is one of the labels."""
        output, *others = output_types(signature).values()
        if others or output.kind != "text":
            raise InputError("The signature says what its outputs may be. Leave out --choices.")
        annotation = self.annotation | None if output.optional else self.annotation
        return signature.with_updated_fields(*signature.output_fields, type_=annotation)


def read_labels(choices: Sequence[str] | os.PathLike[str]) -> Labels:
    """Return the labels in a list, between commas, or in a file."""
    if isinstance(choices, os.PathLike) or (isinstance(choices, str) and os.path.isfile(choices)):  # noqa: PTH113
        path = Path(choices)
        entries, remarks = read_entries(path)
        remarks = [f"The labels in {path.name} are {listing(each.name for each in entries)}.", *remarks]
        # A data set's classes.txt is in the order of its numbers. Of two, people list the 1 first as often.
        in_order = path.stem.lower().endswith("classes") and len(entries) > 2
    else:
        names = map(cell_text, choices.split(",") if isinstance(choices, str) else choices)
        entries, remarks, in_order = [Entry("--choices", name) for name in names if name], [], False
    described: dict[str, str] = {}
    numbered: dict[str, str] = {}
    for place, name, text, number in entries:
        if not name:
            raise InputError(f"{place} has no label. Add one, or delete it.")
        if name in described or number in numbered:
            twice = f"label {quoted(name)}" if name in described else f"number {number}"
            raise InputError(f"{place} has the {twice} twice. Keep one.")
        described[name] = text
        numbered |= {number: name} if number else {}
    if len(described) < 2:
        raise InputError(
            f"--choices needs two labels or more, and {quoted(str(choices))} gives {len(described)}. "
            "Put commas between them, or name a file that exists and has one a line."
        )
    return Labels(described, numbered or _own_numbers(list(described)), in_order, remarks)


def _own_numbers(names: list[str]) -> dict[str, str]:
    """Return labels by the numbers in their names, if those count up or down, as in "1 star", "2 stars"."""
    numbers = [" ".join(re.findall(r"-?\d+", name)) for name in names]
    runs = ({str(start + at) for at in range(len(names))} for start in (0, 1))
    return dict(zip(numbers, names, strict=True)) if set(numbers) in runs else {}
