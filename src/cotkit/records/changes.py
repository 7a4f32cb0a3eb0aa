"""Say how a cell differs from the one whose replies are stored, and what to keep when it does not."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from cotkit.files import digest
from cotkit.models import differences
from cotkit.records.manifest import Cell


def changes(earlier: Cell, now: Cell) -> Iterator[str]:
    """Yield each change in words. What made the replies is compared where both cells record it."""
    before, after = ({"kind": cell.kind, **cell.settings} for cell in (earlier, now))
    if earlier.identity and now.identity:
        # It holds a folder's path and time, which the model's identity rightly ignores.
        before["model_weights"] = after.get("model_weights")
    if earlier.origin and now.origin and earlier.origin.worked_rows:
        # Its demos are those that it took from the table, whichever rows it would take today.
        before |= {"demos_digest": after.get("demos_digest"), "k": earlier.origin.worked_rows}
        after["k"] = now.origin.worked_rows
    for key in differing(before, after):
        if key == "data_digest":
            yield _other_data(now)
        elif key.endswith("_digest"):
            yield f"the {key.removesuffix('_digest')} changed"
        else:
            yield f"{key} was {before.get(key)}, now {after.get(key)}"
    optional = sorted({*(earlier.optional or ())} ^ {*(now.optional or ())})
    for name in (*differing(earlier.outputs, now.outputs), *optional):
        yield f"the output {name} changed"

    before, after = earlier.made_by, now.made_by
    yield from differences(earlier.identity, now.identity)
    shared = before.keys() & after.keys()
    if "teacher" in shared:
        yield from (f"of the teacher, {each}" for each in differences(before["teacher"], after["teacher"]))
    for role in sorted(shared - {"model", "teacher", "code"}):
        if before[role] != after[role]:
            yield f"the {role.replace('_', '-')}'s weights changed"
    if "code" in shared:
        yield from (f"the code of {name} changed" for name in differing(before["code"], after["code"]))


def shared_changes(other: Cell, cell: Cell) -> Iterator[str]:
    """Yield what keeps two cells from being compared: one name for two sets of data, or for two models."""
    if other.task == cell.task and other.settings.get("data_digest") != cell.settings.get("data_digest"):
        yield _other_data(cell)
    if other.task == cell.task and other.settings.get("grade") != cell.settings.get("grade"):
        yield "the grading changed"
    if other.model == cell.model:
        # Each method may sample in its own way.
        yield from differences(other.identity | {"sampling": None}, cell.identity)


def _other_data(cell: Cell) -> str:
    """A cell follows the rows of a user's table, so there the rest of the digest is what differs."""
    return "the instruction, the inputs or the labels changed" if cell.origin else "the data changed"


def continued(earlier: Cell, now: Cell, *, finished: bool) -> Cell:
    """Return the record of a cell that carries on: as it was, with whatever it lacked taken from `now`."""
    made_by = adopted(earlier.made_by, now.made_by)
    if "model" in made_by:
        made_by["model"] = adopted(made_by["model"], now.identity)
    versions = dict(earlier.versions)
    if not finished:
        for name, number in now.versions.items():
            known = versions.get(name, number).split(", ")
            versions[name] = ", ".join(dict.fromkeys([*known, number]))
    auto, pool = earlier.auto or now.auto, earlier.pool or now.pool
    return replace(now, made_by=made_by, versions=versions, auto=auto, pool=pool)


def adopted(recorded: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
    return now | {name: part for name, part in recorded.items() if part}


def differing(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Compare as JSON, in which a tuple and a list are one."""
    return [
        key
        for key in {**before, **now}
        if before.get(key) != now.get(key) and digest(before.get(key)) != digest(now.get(key))
    ]
