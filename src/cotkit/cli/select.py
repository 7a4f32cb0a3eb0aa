"""`cotkit select`"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from cotkit.cli.output import Json, print_json, say
from cotkit.cli.spec_options import Target, spec_of, takes_spec_options


@takes_spec_options
def select(
    context: Context,
    target: Annotated[str, Target],
    out: Annotated[Path | None, Option(help="The saved program. [default: <task>-<method>.json]")] = None,
    as_json: Json = False,
) -> None:
    """Pick demos, show them and save the program. A file with a rationale column needs no model."""
    from rich.console import Console

    from cotkit.experiments import selecting
    from cotkit.report import print_demos

    chosen, saved = selecting.select(spec_of([target], context.params | {"out": None}), out)
    if as_json:
        print_json([asdict(demo) for demo in chosen])
    else:
        print_demos(chosen, Console())
    say(f"Saved {saved}. Apply it with: cotkit run DATA --program {saved}")
