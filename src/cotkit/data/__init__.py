"""Tasks: the benchmarks, the bundled samples and users' own data, all in one form."""

from cotkit.data.catalog import TASKS, TaskInfo, TaskKind
from cotkit.data.columns import ROLES
from cotkit.data.load import load_task
from cotkit.data.table import Table
from cotkit.data.task import Task
from cotkit.data.write import answers_suffix, as_spreadsheet_text, write_answers

__all__ = [
    "ROLES",
    "TASKS",
    "Table",
    "Task",
    "TaskInfo",
    "TaskKind",
    "answers_suffix",
    "as_spreadsheet_text",
    "load_task",
    "write_answers",
]
