"""The run folder and its formats. No other package knows how they are laid out."""

from cotkit.records.answers_file import AnswersFile, write_answers_file, write_unless_edited
from cotkit.records.compilations import ChosenDemo, Compilation, make_demo
from cotkit.records.folder import RUNS, RunFolder
from cotkit.records.manifest import Cell, Manifest, Taken, folder_name, safe_name
from cotkit.records.row_fields import (
    Types,
    make_row,
    row_choices,
    row_golds,
    row_grades,
    row_inputs,
    row_outputs,
    status_of,
    verdict,
)
from cotkit.records.rows import Row, RowLog, Status, cost_of

__all__ = [
    "RUNS",
    "AnswersFile",
    "Cell",
    "ChosenDemo",
    "Compilation",
    "Manifest",
    "Row",
    "RowLog",
    "RunFolder",
    "Status",
    "Taken",
    "Types",
    "cost_of",
    "folder_name",
    "make_demo",
    "make_row",
    "row_choices",
    "row_golds",
    "row_grades",
    "row_inputs",
    "row_outputs",
    "safe_name",
    "status_of",
    "verdict",
    "write_answers_file",
    "write_unless_edited",
]
