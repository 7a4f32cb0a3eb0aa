"""The command line: arguments in, one library call, results out.

Imports happen inside the commands, because `--help` must not wait for DSPy.
"""

import json
import logging
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import cotkit
from cotkit.errors import Error, InputError

if TYPE_CHECKING:
    from cotkit.experiments.spec import Spec

app = typer.Typer(
    help="Chain-of-thought prompting for open models, with no labels.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Target = Argument(help="A task from `cotkit list`, a file, a Hub data set, or a spec.", show_default=False)
Methods = Annotated[list[str] | None, Option(metavar="A,B", help="Names from `cotkit list`.")]
Kind = Annotated[str | None, Option(help="number, choice, yes_no, text or similarity. [default: inferred]")]
Model = Annotated[
    str | None, Option(help="A Hub id or a folder to run in process; with --url, the served name.")
]
Url = Annotated[str | None, Option(help="An OpenAI-compatible endpoint, such as http://localhost:8000/v1.")]
DataDir = Annotated[Path | None, Option(help="A folder of benchmarks, as DIR/<task>/<file>.")]
Columns = Annotated[
    list[str] | None, Option(metavar="ROLE=NAME", help="The column for a role, as in question=Frage.")
]
Split = Annotated[str | None, Option(help="A data set's split, or a workbook's sheet.")]
Limit = Annotated[int | None, Option(help="Score a seeded sample of this many rows. [default: all]")]
PoolSize = Annotated[int | None, Option(help="The questions to pick demos from. [default: 128]")]
K = Annotated[int | None, Option("--k", help="The number of demos. [default: 8]")]
Seeds = Annotated[
    list[str] | None, Option(metavar="N", help="The seed, or several with commas. [default: 0]")
]
Labels = Annotated[
    bool | None, Option("--labels", help="Let pa-cot-plus and pa-cot-vote drop demos that labels show wrong.")
]
Keywords = Annotated[list[str] | None, Option(metavar="A,B", help="The words of PA-CoT's process.")]
Demos = Annotated[Path | None, Option(help="A file of your own demos, for the method manual.")]
Embedder = Annotated[str | None, Option(help="A sentence-transformers model. [default: all-MiniLM-L6-v2]")]
Temperature = Annotated[float | None, Option(help="The sampling temperature. [default: 0]")]
MaxTokens = Annotated[int | None, Option(help="The longest reply. [default: 512]")]
Thinking = Annotated[bool | None, Option(help="Switch a thinking model's mode.", show_default=False)]
Concurrency = Annotated[int | None, Option(help="Requests in flight. [default: 64]")]
NoCache = Annotated[bool, Option("--no-cache", help="Neither read nor write the reply cache.")]
Json = Annotated[bool, Option("--json", help="Print one JSON value and nothing else.")]


@app.callback(invoke_without_command=True)
def _options(version: Annotated[bool, Option("--version", help="Print the version.")] = False) -> None:
    if version:
        print(f"cotkit {cotkit.__version__}")
        raise typer.Exit


@app.command()
def run(
    context: typer.Context,
    targets: Annotated[list[str], Target],
    method: Methods = None,
    program: Annotated[Path | None, Option(help="A saved program, in place of a method.")] = None,
    kind: Kind = None,
    model: Model = None,
    url: Url = None,
    data_dir: DataDir = None,
    column: Columns = None,
    split: Split = None,
    limit: Limit = None,
    pool_size: PoolSize = None,
    k: K = None,
    seed: Seeds = None,
    labels: Labels = None,
    keywords: Keywords = None,
    demos: Demos = None,
    embedder: Embedder = None,
    temperature: Temperature = None,
    max_tokens: MaxTokens = None,
    thinking: Thinking = None,
    concurrency: Concurrency = None,
    no_cache: NoCache = False,
    out: Annotated[Path | None, Option(help="The run folder. [default: one under cotkit-runs]")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the grid, the requests and a prompt.")] = False,
    as_json: Json = False,
) -> None:
    """Answer and score. Repeat the command to carry on after a stop."""
    from rich.console import Console

    from cotkit.experiments import dry_run as planning
    from cotkit.experiments.listings import print_plan
    from cotkit.report import print_results

    spec = _spec(targets, context.params)
    if dry_run:
        plan = planning.plan(spec)
        return _print_json(asdict(plan)) if as_json else print_plan(plan, Console())
    results = cotkit.run(spec)
    if as_json:
        _print_json([result.to_dict() for result in results])
        for result in results:
            if result.failed:
                _say(f"{result.failed} rows of {result.method} failed, the first with: {result.first_error}")
    else:
        print_results(results, Console())
    for answers in results.answers:
        _say(f"Answers: {answers}")
    _say(f"Report: {results.report}")
    if results.mlflow_ui:
        _say(f"MLflow: {results.mlflow_ui}")
    raise typer.Exit(int(any(result.failed for result in results)))


@app.command()
def select(
    context: typer.Context,
    target: Annotated[str, Target],
    method: Methods = None,
    kind: Kind = None,
    model: Model = None,
    url: Url = None,
    data_dir: DataDir = None,
    column: Columns = None,
    split: Split = None,
    limit: Limit = None,
    pool_size: PoolSize = None,
    k: K = None,
    seed: Seeds = None,
    labels: Labels = None,
    keywords: Keywords = None,
    demos: Demos = None,
    embedder: Embedder = None,
    temperature: Temperature = None,
    max_tokens: MaxTokens = None,
    thinking: Thinking = None,
    concurrency: Concurrency = None,
    no_cache: NoCache = False,
    out: Annotated[Path | None, Option(help="The saved program. [default: <task>-<method>.json]")] = None,
    as_json: Json = False,
) -> None:
    """Pick demos, show them and save the program. A file with a rationale column needs no model."""
    from rich.console import Console

    from cotkit.experiments import selecting
    from cotkit.report import print_demos

    chosen, saved = selecting.select(_spec([target], context.params | {"out": None}), out)
    if as_json:
        _print_json([asdict(demo) for demo in chosen])
    else:
        print_demos(chosen, Console())
    _say(f"Saved {saved}. Apply it with: cotkit run DATA --program {saved}")


@app.command()
def report(folder: Annotated[Path, Argument(help="A folder made by cotkit run.")]) -> None:
    """Write FOLDER/report.html, its figures and its tables, with no model and no network."""
    from rich.console import Console

    from cotkit.records.folder import RunFolder
    from cotkit.report import print_results, write_report
    from cotkit.report.results import read_results

    opened = RunFolder.open(folder)
    results = read_results(opened)
    print_results(results, Console())
    _say(f"Report: {write_report(opened, results)}")


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def serve(context: typer.Context, model: Annotated[str, Argument(help="A Hub id or a folder.")]) -> None:
    """Start vLLM on loopback, with prefix caching. Flags after MODEL go to `vllm serve`."""
    from cotkit.models import launcher

    launcher.serve(model, context.args, lambda url: _say(f"vLLM is ready. Use it with --url {url}"))


@app.command("list")
def list_(as_json: Json = False) -> None:
    """Show the tasks, the methods and the papers' experiments."""
    from rich.console import Console

    from cotkit.experiments.listings import catalogue, print_catalogue

    return _print_json(catalogue()) if as_json else print_catalogue(Console())


def main() -> None:
    logging.getLogger("cotkit").addHandler(messages := _Messages())
    try:
        app(prog_name="cotkit")
    except Error as error:
        _say(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        _say(
            f"Error: {error.strerror or error}{where}. "
            "Mend that and repeat the command; finished rows are kept."
        )
        sys.exit(1)
    finally:
        logging.getLogger("cotkit").removeHandler(messages)


def _spec(targets: list[str], options: dict[str, Any]) -> "Spec":
    """Return the spec that the targets name or make up, with the options in force over it."""
    from cotkit.experiments.spec import Spec
    from cotkit.experiments.spec_files import is_spec, read_spec

    given = {
        name: value for name, value in options.items() if name in Spec.model_fields and value is not None
    }
    given |= {name: Path(given[name]).absolute() for name in ("data_dir", "demos", "out") if name in given}
    given.pop("keywords", None)
    saved = [{"program": Path(options["program"]).absolute()}] if options.get("program") else []
    listed = {
        "methods": [*_split(options["method"]), *saved],
        "models": [options["model"]] if options["model"] else [],
        "seeds": _split(options["seed"]),
        "keywords": _split(options["keywords"]),
        "columns": dict(map(_role_and_name, options["column"] or ())),
    }
    given |= {name: values for name, values in listed.items() if values}
    given |= {"cache": False} if options["no_cache"] else {}
    if not any(map(is_spec, targets)):
        return Spec(tasks=targets, **given)
    if len(targets) > 1:
        raise InputError("A spec runs alone. Add the other targets to its tasks, or run them apart.")
    return read_spec(targets[0]).overridden(**given)


def _split(options: list[str] | None) -> list[str]:
    return [name.strip() for option in options or () for name in option.split(",") if name.strip()]


def _role_and_name(option: str) -> tuple[str, str]:
    role, equals, name = option.partition("=")
    if not equals:
        raise InputError(f"--column {option} names no role. Write it like --column question={option}.")
    return role.strip().lower(), name


def _print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=str))


def _say(message: str) -> None:
    from cotkit.experiments.progress import Progress

    Progress().say(message)


class _Messages(logging.Handler):
    """Says a warning once, though every selector that shares a pool finds the same fault in it."""

    last = ""

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) != self.last:
            self.last = message
            _say(message)
