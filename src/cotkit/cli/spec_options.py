"""The options that `run` and `select` share, and the spec that they make."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from cotkit.errors import InputError

if TYPE_CHECKING:
    from cotkit.experiments.spec import Spec

Target = Argument(
    help="A task from `cotkit list`, a file, a Hub data set, or a spec. Tasks after a spec run alone.",
    show_default=False,
)


def _option(kind: Any, about: str, *flag: str, metavar: str | None = None) -> Any:
    return Annotated[kind | None, Option(*flag, help=about, metavar=metavar, show_default=False)]


_OPTIONS = {
    "instruction": _option(str, "What to do with each row."),
    "input": _option(list[str], "The columns that the model sees: names, paths or positions.", metavar="A,B"),
    "choices": _option(str, "The labels to choose from, or a file that lists them.", metavar="A,B|FILE"),
    "allow_none": _option(bool, "A row may have none of the --choices.", "--allow-none"),
    "multiple": _option(bool, "A row may have several of the --choices, or none.", "--multiple"),
    "signature": _option(str, "Your own DSPy signature; columns go by name.", metavar="MODULE:CLASS"),
    "kind": _option(str, "number, choice, yes_no, text or similarity. [default: inferred]"),
    "column": _option(list[str], "The column for a role, as in answer=Antwort.", metavar="ROLE=NAME"),
    "no_header": _option(bool, "The first row is data.", "--no-header"),
    "split": _option(str, "A data set's split, a workbook's sheet, or the path to a file's records."),
    "encoding": _option(str, "The file's text encoding. [default: detected]"),
    "data_dir": _option(Path, "A folder of benchmarks, as DIR/<task>/<file>."),
    "grade": _option(str, "Grade free text by its exact words or by meaning.", metavar="exact|meaning"),
    "limit": _option(int, "Score a seeded sample of this many rows. [default: all]"),
    "seed": _option(list[str], "The seed, or several with commas. [default: 0]", metavar="N"),
    "method": _option(
        list[str],
        "Names from `cotkit list` or the spec, or MODULE:SELECTOR. [default: auto; for select, pa-cot]",
        metavar="A,B",
    ),
    "budget": _option(int, "The most rows for the language model. The embedder labels the rest."),
    "pool_size": _option(int, "The questions to pick demos from. [default: 128]"),
    "k": _option(int, "The number of demos. [default: 8]", "--k"),
    "labels": _option(bool, "Drop the demos that your labels show to be wrong.", "--labels"),
    "keywords": _option(list[str], "The words of PA-CoT's process.", metavar="A,B"),
    "demos": _option(Path, "A file of your own demos, or a reviewed run folder."),
    "embedder": _option(str, "A sentence-transformers model. [default: all-MiniLM-L6-v2]"),
    "cross_encoder": _option(str, "The model that reads a pair for sts-plus. [default: stsb-roberta-base]"),
    "entailer": _option(str, "The entailment model of sts-plus. [default: nli-deberta-v3-small]"),
    "explain": _option(bool, "Have sts-plus explain each score by the paper's four factors.", "--explain"),
    "model": _option(str, "A Hub id or a folder to run in process; with --url, the served name."),
    "url": _option(str, "An OpenAI-compatible endpoint, such as http://localhost:8000/v1."),
    "dtype": _option(str, "The embedded model's precision: int8, bfloat16, float16 or float32."),
    "teacher": _option(str, "A stronger model to write the pool, named as for --model."),
    "teacher_url": _option(str, "The teacher's endpoint. Its key is read from TEACHER_API_KEY."),
    "temperature": _option(float, "The sampling temperature. [default: 0]"),
    "max_tokens": _option(int, "The longest reply. [default: 512]"),
    "thinking": _option(bool, "Switch a thinking model's mode."),
    "concurrency": _option(int, "Requests in flight. [default: 64]"),
    "no_cache": _option(bool, "Neither read nor write the reply cache.", "--no-cache"),
}


def takes_spec_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the shared options. It finds their values in its context's `params`."""
    own = inspect.signature(command).parameters
    shared = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in _OPTIONS.items()
    ]

    @wraps(command)
    def with_options(**given: Any) -> None:
        command(**{name: given[name] for name in own})

    with_options.__signature__ = inspect.Signature([*own.values(), *shared])  # type: ignore[attr-defined]
    with_options.__annotations__ = command.__annotations__ | _OPTIONS
    return with_options


def spec_of(targets: list[str], options: dict[str, Any]) -> "Spec":
    """Return the spec that the targets name or make up, with the options in force over it."""
    from cotkit.experiments.spec import Spec, is_spec, read_spec, with_absolute_paths

    saved = [{"program": Path(options["program"]).absolute()}] if options.get("program") else []
    listed: dict[str, Any] = {
        "methods": [*filter(None, options["method"] or ()), *saved],
        "models": [options["model"]] if options["model"] else [],
        "seeds": _split(options["seed"]),
        "input": _split(options["input"]),
        "keywords": _split(options["keywords"]),
        "columns": dict(map(_role_and_name, options["column"] or ())),
    }
    given: dict[str, Any] = options | {name: values or None for name, values in listed.items()}
    given["cache"] = False if options["no_cache"] else None
    given = {name: value for name, value in given.items() if name in Spec.model_fields and value is not None}
    given = with_absolute_paths(given)
    specs = [target for target in targets if is_spec(target)]
    tasks = [target for target in targets if not is_spec(target)]
    if not specs:
        return Spec(tasks=tasks).with_options(**given)
    if len(specs) > 1:
        raise InputError(f"{specs[0]} and {specs[1]} are both specs. Run them one at a time.")
    return read_spec(specs[0]).with_options(**given | ({"tasks": tasks} if tasks else {}))


def _split(options: list[str] | None) -> list[str]:
    return [name.strip() for option in options or () for name in option.split(",") if name.strip()]


def _role_and_name(option: str) -> tuple[str, str]:
    role, equals, name = option.partition("=")
    if not equals:
        raise InputError(f"--column {option} names no role. Write it like --column question={option}.")
    return role.strip(), name
