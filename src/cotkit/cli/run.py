"""`cotkit run`"""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Exit, Option

import cotkit
from cotkit.cli.output import Json, print_json, print_table, say
from cotkit.cli.spec_options import Target, spec_of, takes_spec_options

if TYPE_CHECKING:
    from cotkit.experiments.dry_run import DryRun


@takes_spec_options
def run(
    context: Context,
    targets: Annotated[list[str], Target],
    program: Annotated[Path | None, Option(help="A saved program, in place of a method.")] = None,
    baseline: Annotated[str | None, Option(help="The method to compare with. [default: the first]")] = None,
    out: Annotated[Path | None, Option(help="The run folder. [default: one under cotkit-runs]")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the grid, its cost and a prompt.")] = False,
    as_json: Json = False,
) -> None:
    """Answer and score. Repeat the command to carry on after a stop."""
    from rich.console import Console

    from cotkit.experiments.dry_run import make_dry_run
    from cotkit.experiments.runs import run_warnings
    from cotkit.records import RunFolder
    from cotkit.report import print_preview, print_results

    spec = spec_of(targets, context.params)
    if dry_run:
        planned = make_dry_run(spec)
        return print_json(asdict(planned)) if as_json else _print_dry_run(planned)
    results = cotkit.run(spec)
    if as_json:
        print_json([result.to_dict() for result in results])
        for warning in run_warnings(results):
            say(warning)
    else:
        print_results(results, Console())
        print_preview(RunFolder.open(results.folder), results[-1], Console())
    for answers in results.answers:
        say(f"The model's own answers: {answers}")
    if results.final:
        say(f"Answers: {results.final}")
    say(f"Report: {results.report}")
    if results.mlflow_ui:
        say(f"MLflow: {results.mlflow_ui}")
    raise Exit(int(any(result.failed or result.all_cut_off for result in results)))


def _print_dry_run(planned: "DryRun") -> None:
    from cotkit.report.display import duration, printable

    rows = [{key: each for key, each in vars(cell).items() if key != "auto"} for cell in planned.cells]
    requests = [(row.pop("fewest_requests"), row.pop("most_requests")) for row in rows]
    times = [row.pop("seconds") for row in rows]
    for row, each, seconds in zip(rows, requests, times, strict=True):
        row["requests"] = _range(*each)
        if any(times):
            row["time"] = "unknown" if seconds is None else duration(seconds)
    print_table(rows)
    total = _range(*map(sum, zip(*requests, strict=True)))
    print(printable(f"In all {total} requests, less any that are cached or already in {planned.folder}."))
    if planned.seconds:
        print(f"At the speed of an earlier run, what is left takes about {duration(planned.seconds)}.")
    if planned.prompt:
        print(printable(f"The first prompt, before any demos are picked:\n\n{planned.prompt}"))


def _range(fewest: int, most: int) -> str:
    return f"{fewest:,}" if fewest == most else f"{fewest:,} to {most:,}"
