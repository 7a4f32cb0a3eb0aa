"""Write answers beside the rows that they answer."""

from collections.abc import Mapping
from pathlib import Path

from cotkit.data.formats import write_table
from cotkit.data.formats.table import Table, free_name
from cotkit.data.task import Task
from cotkit.errors import InputError


def answers_suffix(task: Task) -> str:
    """Return the suffix of the format nearest to the task's own that can be written."""
    return task.table.suffix if task.table else ".csv"


def write_answers(task: Task, answers: Mapping[int, Mapping[str, object]], path: Path) -> None:
    """Write the answered rows in the input's order: its own columns, then the new ones.

    `answers` has the new columns of each example, by its position in `task.examples`. A name that the input
    already has gets the prefix `cotkit_`. Rows that are no examples, such as a total, keep their place.
    """
    source = task.table
    own = source.rows if source else [dict(example.items()) for example in task.examples]
    header = dict(source.header) if source else {name: name for row in own for name in row}
    positions = sorted(answers)
    places = task.table_rows if source else range(len(own))
    if positions and not 0 <= positions[0] <= positions[-1] < len(places):
        raise InputError(
            f"Answers run from position {positions[0]} to {positions[-1]}, but {task.name} has "
            f"{len(places)} examples. Key them by position in `task.examples`."
        )

    new_names = {}
    for name in dict.fromkeys(name for position in positions for name in answers[position]):
        free = free_name(name, header)
        header[free] = new_names[name] = free

    added = {
        places[position]: {new_names[name]: cell for name, cell in new.items()}
        for position, new in answers.items()
    }
    no_examples = set(range(len(own))).difference(places)
    rows = [own[place] | added.get(place, {}) for place in sorted(no_examples.union(added))]
    write_table(Table(task.name, header=header, rows=rows), path, computed=new_names.values(), source=source)
