"""The words of a classifier's prompt."""

from collections.abc import Mapping, Sequence
from typing import Any

from cotkit import answers
from cotkit.answers.types import Choice
from cotkit.programs import signatures
from cotkit.programs.form import form_of
from cotkit.programs.menu import Menu
from cotkit.programs.signatures import Signature


def briefing_for(signature: Signature, menu: Menu, *, lists: bool) -> str:
    inputs = form_of(signature).inputs.items()
    notes = [
        f"{field.title or titled(name)}: {note}"
        for name, field in inputs
        if (note := signatures.description(field))
    ]
    request = f"Reply with one of these labels:{menu.listed()}" if lists else f"Reply with {menu.wanted}."
    return "\n".join(filter(None, [*notes, menu.note, request]))


def row_lines(signature: Signature, row: Mapping[str, Any], menu: Menu) -> str:
    """Return a row's inputs, a line each, then the question and any options that it does not list."""
    form, shown = form_of(signature), shown_inputs(signature, row)
    names = sorted(shown, key=lambda name: name == "question")
    lines = [f"{form.inputs[name].title or titled(name)}: {shown[name]}" for name in names if shown[name]]
    options: Sequence[str] = menu.type.choices if isinstance(menu.type, Choice) else ()
    if options and not answers.listed_choices("\n".join(lines[-1:])):
        lines += [f"{letter}. {option}" for letter, option in zip(menu.values, options, strict=True)]
    return "\n".join(lines) or "(blank)"


def shown_inputs(signature: Signature, row: Mapping[str, Any]) -> dict[str, str]:
    return {name: text for name, text in form_of(signature).shown(row).items() if name != "choices"}


def titled(name: str) -> str:
    return name.strip("_").replace("_", " ").capitalize()
