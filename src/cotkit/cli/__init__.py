"""The command line, with a file for each command: arguments in, one library call, results out.

Imports happen inside the commands, because `--help` must not wait for DSPy.
"""

import logging
import sys
from typing import Annotated

import typer

import cotkit
from cotkit.cli import compare, improve, listing, match, report, review, run, select, serve
from cotkit.cli.output import Warnings, say
from cotkit.errors import Error, InputError
from cotkit.garbage import collect_rarely

app = typer.Typer(
    help="Chain-of-thought prompting for open models, with no labels.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(run.run)
app.command()(select.select)
app.command()(review.review)
app.command()(improve.improve)
app.command()(compare.compare)
app.command()(match.match)
app.command()(report.report)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(serve.serve)
app.command("list")(listing.listing)


@app.callback(invoke_without_command=True)
def _options(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    if version:
        print(f"cotkit {cotkit.__version__}")
        raise typer.Exit


def main() -> None:
    collect_rarely()
    logging.getLogger("cotkit").addHandler(warnings := Warnings())
    try:
        app(prog_name="cotkit")
    except Error as error:
        say(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        say(
            f"Error: {error.strerror or error}{where}. "
            "Mend that and repeat the command; finished rows are kept."
        )
        sys.exit(1)
    finally:
        logging.getLogger("cotkit").removeHandler(warnings)
