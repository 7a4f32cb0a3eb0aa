"""`cotkit report`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

import cotkit
from cotkit.cli.output import say


def report(folder: Annotated[Path, Argument(help="A folder made by cotkit run.")]) -> None:
    """Write FOLDER/report.html, its figures and its tables, with no model and no network."""
    from rich.console import Console

    from cotkit.records import RunFolder
    from cotkit.report import print_results

    if not RunFolder.open(folder).manifest.cells:
        return say(f"{folder} holds no run of a method, so there is nothing to report.")
    run = cotkit.Run(folder)
    print_results(results := run.results, Console())
    return say(f"Report: {run.report(results)}")
