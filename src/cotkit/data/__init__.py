"""Tasks: the benchmarks, the bundled samples and users' own data, all in one form."""

from cotkit.data.catalog import TASKS
from cotkit.data.decoding import decoded
from cotkit.data.load import load_task
from cotkit.data.table import Table
from cotkit.data.task import Task
from cotkit.data.task_signature import as_signature, instruction_of, signature_for
from cotkit.data.write import answers_suffix, as_spreadsheet_text, write_answers, write_table

__all__ = [
    "TASKS",
    "Table",
    "Task",
    "answers_suffix",
    "as_signature",
    "as_spreadsheet_text",
    "decoded",
    "instruction_of",
    "load_task",
    "signature_for",
    "write_answers",
    "write_table",
]
