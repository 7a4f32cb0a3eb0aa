"""Tasks: the benchmarks, the bundled samples and users' own data, all in one form."""

from cotkit.data.benchmarks import TASKS
from cotkit.data.formats import write_table
from cotkit.data.formats.delimited import as_spreadsheet_text
from cotkit.data.formats.encoding import read_text_file
from cotkit.data.formats.table import Table
from cotkit.data.load import load_task
from cotkit.data.task import Task, as_signature, instruction_of, signature_for
from cotkit.data.write import answers_suffix, write_answers

__all__ = [
    "TASKS",
    "Table",
    "Task",
    "answers_suffix",
    "as_signature",
    "as_spreadsheet_text",
    "instruction_of",
    "load_task",
    "read_text_file",
    "signature_for",
    "write_answers",
    "write_table",
]
