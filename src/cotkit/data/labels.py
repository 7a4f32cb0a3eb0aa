"""The labels that a user gives a whole task to choose among."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cotkit.answers import output_types
from cotkit.data.cells import cell_text, quoted, structured
from cotkit.data.decoding import decoded
from cotkit.errors import InputError

if TYPE_CHECKING:
    import dspy

_DESCRIBED = re.compile(r"\t|:\s| [-–—=] ")
_NUMBERED = re.compile(r"(\d{1,9})\t(.+)")


@dataclass(frozen=True)
class Labels:
    """Each label as its user spelt it, with its description or "". `numbered` has any class numbers too."""

    described: dict[str, str]
    numbered: dict[str, str] = field(default_factory=dict)

    @property
    def annotation(self) -> Any:
        return Literal[tuple(self.described)]

    @property
    def description(self) -> str:
        return "\n".join(f"{name}: {text}" for name, text in self.described.items() if text)

    def given_to(self, signature: type[dspy.Signature]) -> type[dspy.Signature]:
        """Return a signature whose one output, which was text, is one of the labels."""
        if [each.kind for each in output_types(signature).values()] != ["text"]:
            raise InputError("The signature says what its outputs may be. Leave out --choices.")
        return signature.with_updated_fields(*signature.output_fields, type_=self.annotation)


def read_labels(choices: Sequence[str] | os.PathLike[str]) -> Labels:
    """Return the labels in a list, between commas, or in a file."""
    if isinstance(choices, os.PathLike) or (isinstance(choices, str) and os.path.isfile(choices)):  # noqa: PTH113
        entries, numbers = _entries(decoded(Path(choices)))
    else:
        names = choices.split(",") if isinstance(choices, str) else choices
        entries, numbers = [(cell_text(name), "") for name in names], {}
    described: dict[str, str] = {}
    for name, text in entries:
        if name in described:
            raise InputError(f"--choices has the label {quoted(name)} twice. Keep one.")
        if name:
            described[name] = text
    if len(described) < 2:
        raise InputError(
            f"--choices needs two labels or more, and {quoted(choices)} gives {len(described)}. "
            "Put commas between them, or name a file that exists and has one a line."
        )
    return Labels(described, numbers)


def _entries(text: str) -> tuple[list[tuple[str, str]], dict[str, str]]:
    """Return a file's labels with their descriptions, and the labels by any numbers that it gives them."""
    parsed = structured(text)
    if isinstance(parsed, list):
        return [(cell_text(name), "") for name in parsed], {}
    if isinstance(parsed, dict):
        lines = [f"{name}\t{cell_text(about)}" for name, about in parsed.items()]
    else:
        lines = list(filter(None, map(cell_text, text.splitlines())))
    matches = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    numbers = [match[1] for match in matches] if len(matches) == len(lines) else []
    lines = [match[2] for match in matches] if numbers else lines
    parts = [[*map(str.strip, _DESCRIBED.split(line, maxsplit=1)), ""] for line in lines]
    entries = [(name, about) for name, about, *_ in parts]
    # In "Billing: refunds" and "Billing: invoices", the colon is part of the name.
    if len(dict(entries)) < len(entries):
        entries = [(line, "") for line in lines]
    return entries, {number: name for number, (name, _) in zip(numbers, entries, strict=False)}
