"""`cotkit match`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from cotkit.cli.output import Json, print_json, print_table, say

if TYPE_CHECKING:
    from cotkit.experiments.matching import MatchResult
    from cotkit.matching import Side

_PAIRS_SHOWN = 10
_CHARACTERS_SHOWN = 120
_READING = ("input", "split", "encoding", "no_header")

Text = str | None
Count = int | None
Flag = bool | None


def match(
    context: Context,
    left: Annotated[Path, Argument(metavar="A", help="A file of texts.", show_default=False)],
    right: Annotated[Path | None, Argument(metavar="B", help="Another. [default: A itself]")] = None,
    threshold: Annotated[
        float | None, Option(help="The least score, from 0 to 4. [default: that of the same meaning]")
    ] = None,
    top: Annotated[Count, Option(help="The most matches for a row of A. [default: 3]")] = None,
    candidates: Annotated[Count, Option(help="The nearest texts to score. [default: 5, or top + 2]")] = None,
    input: Annotated[
        Text, Option(help="The columns to compare: names, paths or positions.", metavar="X,Y")
    ] = None,
    split: Annotated[Text, Option(help="A workbook's sheet, or the path to a file's records.")] = None,
    encoding: Annotated[Text, Option(help="The files' text encoding. [default: detected]")] = None,
    no_header: Annotated[Flag, Option("--no-header", help="The first row is data.")] = None,
    right_input: Annotated[Text, Option(help="B's own --input.", metavar="X,Y")] = None,
    right_split: Annotated[Text, Option(help="B's own --split.")] = None,
    right_encoding: Annotated[Text, Option(help="B's own --encoding.")] = None,
    right_no_header: Annotated[
        Flag, Option("--right-no-header/--right-header", help="B's own --no-header.")
    ] = None,
    embedder: Annotated[
        Text, Option(help="A sentence-transformers model. [default: all-MiniLM-L6-v2]")
    ] = None,
    cross_encoder: Annotated[Text, Option(help="The cross-encoder of sts-plus.")] = None,
    entailer: Annotated[Text, Option(help="The entailment model of sts-plus.")] = None,
    out: Annotated[Path | None, Option(help="The match's folder. [default: one under cotkit-runs]")] = None,
    as_json: Json = False,
) -> None:
    """Find the rows of two files that mean the same, or the duplicates in one. Repeat it to carry on."""
    from cotkit.experiments.matching import run_match
    from cotkit.matching import read_sides

    def given(*names: str, prefix: str = "") -> dict[str, Any]:
        return {name: value for name in names if (value := context.params[prefix + name]) is not None}

    first, second = read_sides(left, right, given(*_READING), given(*_READING, prefix="right_"))
    encoders = given("embedder", "cross_encoder", "entailer")
    found = run_match(first, second, encoders, out, **given("threshold", "top", "candidates"))
    if as_json:
        print_json([pair._asdict() for pair in found.pairs])
    else:
        _print_found(found, first, second or first)
    for name, path in found.files.items():
        say(f"{name.capitalize()}: {path}")
    if found.mlflow_ui:
        say(f"MLflow: {found.mlflow_ui}")


def _print_found(found: "MatchResult", left: "Side", right: "Side") -> None:
    from cotkit.report.display import clipped, counted

    shown = [
        {
            "left": pair.left,
            "right": pair.right,
            "score": f"{pair.score:.2f}",
            "left text": clipped(left.texts[pair.left], _CHARACTERS_SHOWN),
            "right text": clipped(right.texts[pair.right], _CHARACTERS_SHOWN),
        }
        for pair in found.pairs[:_PAIRS_SHOWN]
    ]
    if shown:
        print_table(shown)
    groups = f", in {counted(len(found.groups), 'group')}" if found.groups else ""
    print(
        f"{counted(len(found.pairs), 'pair')} with a score of at least {found.threshold:g} out of 4. "
        f"Rows with a match: {found.matched_rows:,} of {len(left.texts):,}{groups}."
    )
