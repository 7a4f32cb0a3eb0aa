"""The run folder and its formats. No other package knows how they are laid out."""

from cotkit.records.answers_file import AnswersFile, write_answers_file, write_unless_edited
from cotkit.records.compilations import ChosenDemo, Compilation, demo_question, make_demo
from cotkit.records.folder import RUNS, RunFolder
from cotkit.records.manifest import AutoChoice, Cell, Manifest, Origin, folder_name, safe_name
from cotkit.records.renumbering import Renumbering
from cotkit.records.rows import (
    OutputTypes,
    Row,
    RowLog,
    Status,
    cost_of,
    example_row_key,
    make_row,
    results_digest,
    row_choices,
    row_golds,
    row_grades,
    row_inputs,
    row_key,
    row_outputs,
    status_of,
    verdict,
    with_golds,
)

__all__ = [
    "RUNS",
    "AnswersFile",
    "AutoChoice",
    "Cell",
    "ChosenDemo",
    "Compilation",
    "Manifest",
    "Origin",
    "OutputTypes",
    "Renumbering",
    "Row",
    "RowLog",
    "RunFolder",
    "Status",
    "cost_of",
    "demo_question",
    "example_row_key",
    "folder_name",
    "make_demo",
    "make_row",
    "results_digest",
    "row_choices",
    "row_golds",
    "row_grades",
    "row_inputs",
    "row_key",
    "row_outputs",
    "safe_name",
    "status_of",
    "verdict",
    "with_golds",
    "write_answers_file",
    "write_unless_edited",
]
