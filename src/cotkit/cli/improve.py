"""`cotkit improve`"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from cotkit.cli.output import Json, print_json, say

if TYPE_CHECKING:
    from cotkit.experiments.improving import Improvement


def improve(
    folder: Annotated[Path, Argument(help="A folder made by cotkit run, with some marks.")],
    rows: Annotated[int, Option(min=1, help="How many rows to mark next.")] = 40,
    cell: Annotated[str | None, Option(help="Of several, whose answers: a method, model or task.")] = None,
    interactive: Annotated[
        bool, Option("--interactive", help="First mark that many rows here, and learn as you go.")
    ] = False,
    model: Annotated[str | None, Option(help="The run's model, if it has moved. Labels need none.")] = None,
    url: Annotated[str | None, Option(help="The run's server, if it has moved.")] = None,
    as_json: Json = False,
) -> None:
    """Learn from your marks, answer the other rows again, and list the rows that would teach most."""
    from rich.console import Console

    from cotkit.experiments import improving
    from cotkit.experiments.stored_jobs import model_entry
    from cotkit.report import print_sentences
    from cotkit.report.display import counted

    target = shlex.join([str(folder), *(["--cell", cell] if cell else [])])

    def show(done: "Improvement") -> None:
        if as_json:
            print_json(done.to_dict())
        else:
            print_sentences(done.sentences(), Console())
        for note in done.notes:
            say(note)
        if done.to_mark:
            say(f"The {counted(done.to_mark, 'row')} that would teach most: {done.sheet}")
            say(f"Put y under 'right', or the right answer under 'correction'. Then: cotkit improve {target}")
            say(f"To learn how right the other rows now are: cotkit review {shlex.quote(str(folder))}")
        say(f"The program, for cotkit run --program: {done.program}")

    improving.improve(
        folder, cell=cell, rows=rows, model=model_entry(model, url), interactive=interactive, show=show
    )
