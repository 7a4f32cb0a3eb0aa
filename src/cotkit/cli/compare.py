"""`cotkit compare`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from cotkit.cli.output import Json, print_json, say
from cotkit.errors import InputError

WORSE = 3


def compare(
    a: Annotated[Path, Argument(help="The run folder to compare with.")],
    b: Annotated[Path, Argument(help="The run folder after a change.")],
    fail_if_worse: Annotated[
        bool,
        Option("--fail-if-worse", help="Exit 3 if B is significantly worse, and 2 if that cannot be told."),
    ] = False,
    cell_a: Annotated[
        str | None, Option(help="Of several in A, whose answers: a method, model or task.")
    ] = None,
    cell_b: Annotated[str | None, Option(help="The same for B.")] = None,
    as_json: Json = False,
) -> None:
    """Say whether B is better than A: by their golds, or by your marks on the rows where they disagree."""
    from rich.console import Console

    from cotkit.experiments.reviewing import compare_and_publish
    from cotkit.report import print_sentences

    found = compare_and_publish(a, b, cell_a=cell_a, cell_b=cell_b)
    if as_json:
        print_json(found.to_dict())
    else:
        print_sentences(found.sentences(), Console())
    for note in found.notes:
        say(note)
    if fail_if_worse and found.is_worse:
        raise Exit(WORSE)
    if fail_if_worse and found.undecided:
        raise InputError(f"Cannot tell whether B is worse. {found.undecided}")
    if found.undecided:
        say(found.undecided)
