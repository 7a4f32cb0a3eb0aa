"""`cotkit report`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from cotkit.cli.output import say


def report(folder: Annotated[Path, Argument(help="A folder made by cotkit run.")]) -> None:
    """Write FOLDER/report.html, its figures and its tables, with no model and no network."""
    from rich.console import Console

    from cotkit.records import RunFolder
    from cotkit.report import print_results, read_results, write_report

    opened = RunFolder.open(folder)
    if not opened.manifest.cells:
        return say(f"{folder} holds no run of a method, so there is nothing to report.")
    results = read_results(opened)
    print_results(results, Console())
    return say(f"Report: {write_report(opened, results)}")
