"""`cotkit list`"""

from typing import Annotated

from typer import Argument

from cotkit.cli.output import Json, print_json, print_table
from cotkit.errors import unknown

Name = Annotated[
    str | None, Argument(help="A shipped spec to print, to copy and change.", show_default=False)
]

_OF_A_TASK = ("kind", "rows", "description", "credit", "licence")
_ABOUT_A_TASK = "{description}; kind: {kind}\n{credit}. Licence: {licence}"


def listing(name: Name = None, as_json: Json = False) -> None:
    """Show the tasks, the methods and the papers' experiments, or print one of those."""
    from cotkit.data import TASKS
    from cotkit.experiments.methods import AUTO, METHODS
    from cotkit.experiments.spec import SHIPPED, shipped_summary

    if name is not None:
        if name.lower() not in SHIPPED:
            raise unknown("spec", name, SHIPPED)
        text = SHIPPED[name.lower()].read_text(encoding="utf-8")
        return print_json({"spec": name.lower(), "toml": text}) if as_json else print(text, end="")

    tasks = [{"task": name} | {key: getattr(task, key) for key in _OF_A_TASK} for name, task in TASKS.items()]
    methods = [{"method": AUTO, "for": "any", "description": "The default: takes one of these, and says why"}]
    methods += [
        {"method": name, "for": method.family.name, "description": method.summary}
        for name, method in METHODS.items()
    ]
    specs = [{"spec": name, "description": shipped_summary(name)} for name in SHIPPED]
    if as_json:
        return print_json({"tasks": tasks, "methods": methods, "specs": specs})
    print_table(
        [
            {"task": each["task"], "rows": each["rows"], "about": _ABOUT_A_TASK.format_map(each)}
            for each in tasks
        ]
    )
    print_table(methods)
    return print_table(specs)
