"""Open the run folders of earlier releases. No other module knows what those did not record.

`migrate` runs whenever a folder is opened, and changes nothing on the disk. `with_nulls_absent` serves
reviews and comparisons. The other functions need the task at hand, so they run only when a
command carries on in the folder.

- Format 1 recorded no types, no hashes of answers files, and no identities of models, so each cell adopts
  those of the first command that names it.
- Before format 3, a cell recorded its signature only within the digest of its data, and no limit.
- Before `auto`, the default method was fixed, and no cell says that it was the default.
- Before rows listed their absent outputs, a null also meant "unread" and "no gold", and a cell recorded
  neither which outputs are optional nor their constraints.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any
from zipfile import ZipFile, is_zipfile

from cotkit.answers import AnswerType, Outputs, outline, says_none, type_of_kind
from cotkit.data import Task, instruction_of, signature_for, write_answers
from cotkit.data.task import descriptions_of
from cotkit.errors import InputError
from cotkit.files import read_json
from cotkit.records.compilations import Compilation
from cotkit.records.manifest import (
    FORMAT,
    AutoChoice,
    Cell,
    Manifest,
    Origin,
    Written,
    differing,
    file_hash,
    validated,
)
from cotkit.records.rows import OutputTypes, Row, RowLog, row_grades, row_key, row_outputs, status_of, verdict

if TYPE_CHECKING:
    from cotkit.records.folder import RunFolder


def migrate(folder: "RunFolder", stored: Mapping[str, Any]) -> None:
    """Bring the folder's manifest up to date, in memory. `stored` is its run.json."""
    manifest = folder.manifest
    if "predates_auto" not in stored:
        manifest.predates_auto = True
    if manifest.format == 1:
        versions = validated(dict[str, str], stored.get("versions", {}), folder.manifest_file)
        manifest.cells = [replace(cell, versions=versions) for cell in manifest.cells]
        for file in folder.path.glob("cells/*/answers.*"):
            log = RowLog(file.with_name("rows.jsonl"))
            failed = tuple(position for position, failed in log.failures().items() if failed)
            manifest.answer_files[folder.key(file)] = Written(log.digest(), failed=failed)
    manifest.format = FORMAT
    for place, cell in enumerate(manifest.cells):
        if cell.optional is None:
            cell = _with_optional(cell, folder.program(cell))
        manifest.cells[place] = cell if cell.outputs else _Format1Cell(**vars(cell))


class _Format1Cell(Cell):
    """It works out what it lacks, and is stored as it was until a command carries on with it."""

    @property
    def types(self) -> dict[str, AnswerType]:
        """It has one output, and recorded its kind alone."""
        return {"score" if self.is_similarity else "answer": type_of_kind(self.kind)}

    @property
    def precision(self) -> str | None:
        """It is recorded only in the name of the weights."""
        weights = str(self.settings.get("model_weights"))
        named = re.search(r" in (b?float\d+|int8)(?:, saved at \d+)?$", weights)
        return named[1] if named else None


def _with_optional(cell: Cell, program: Path) -> Cell:
    """Return the cell with its optional outputs, which only its saved `program` recorded."""
    with suppress(InputError, LookupError):
        state = read_json(program, "a saved program")
        step = state["voters"][0] if "voters" in state else state.get("module", state)
        outputs = step["cotkit"]["settings"]["fields"]["outputs"]
        return replace(cell, optional=tuple(name for name, each in outputs.items() if each["optional"]))
    return cell


def with_nulls_absent(row: Row, types: OutputTypes) -> Row:
    """Return a row as a person who marks it sees it. An older one showed all its nulls as absent outputs."""
    if "absent" in row or row["status"] != "no_answer":
        return row
    return row | {"absent": [name for name in row_outputs(row, types).unread if types[name].optional]}


def with_origin(folder: "RunFolder", cell: Cell, task: Task, now: Origin) -> Cell:
    """Return a cell with an origin, unless it has none and its signature may not have been the task's."""
    if cell.origin:
        return cell
    has_changed = cell.settings.get("data_digest") != task.digest
    if has_changed and not _had_signature(folder, cell, task):
        return cell
    # It did not record its limit, but only a sample has ids beyond its size.
    rows = max(folder.rows(cell).failures(), default=0) + 1 if has_changed else len(task.examples)
    limit = cell.n if cell.n < rows else now.limit if (now.limit or 0) >= cell.n else None
    began = {"data_digest": cell.settings["data_digest"], "rows": cell.n}
    took_rows = has_changed and cell.settings.get("name") == "manual"
    return replace(
        cell, origin=Origin(now.signature, began, limit, None, now.worked_rows if took_rows else None)
    )


def _had_signature(folder: "RunFolder", cell: Cell, task: Task) -> bool:
    """The cell records the inputs and the types, but only a saved program has the instruction and the rest.

    A user's own program does not show them, so a folder with no other must first run on the unchanged data.
    """
    from cotkit.programs import load  # A report should not wait for DSPy.

    inputs = cell.inputs or tuple(signature_for(cell.kind).input_fields)
    ours, theirs = (
        {name: outline(each.dump()) for name, each in types.items() if not each.is_bare}
        for types in (cell.types, task.outputs)
    )
    words: list[Any] = [cell.settings.get("instruction"), {}]
    for other in folder.manifest.cells:
        if other.settings.get("data_digest") == cell.settings.get("data_digest"):
            with suppress(InputError, AttributeError, IndexError):  # It is missing, for pairs, or a user's.
                words = _words(load(folder.program(other)).predictors()[0].task_signature)
                break
    return (inputs, ours, words) == (tuple(task.signature.input_fields), theirs, _words(task.signature))


def _words(signature: Any) -> list[Any]:
    return [instruction_of(signature), descriptions_of(signature)]


def taught(folder: "RunFolder", compilation: Compilation) -> list[str]:
    """Return the keys of the rows that taught a compilation, which an older one left in its pool alone."""
    if compilation.taught is None and compilation.pool:
        return list(map(row_key, folder.pool(compilation.pool)))
    return compilation.taught or []


def unrecorded_choice(
    manifest: Manifest, cells: Sequence[Cell], task: Task, *, few_rows: bool
) -> AutoChoice | None:
    """Return the default method of the releases before `auto`, if one of `cells` began with it."""
    for_questions = "zero-shot" if few_rows else "pa-cot-plus"
    method = "cot-sts-fused" if task.is_similarity else for_questions
    if manifest.predates_auto and any(cell.method == method for cell in cells):
        return AutoChoice(method, "the folder began with it, when it was the default")
    return None


def comparable(earlier: Cell, now: Cell) -> Cell:
    """Return a stored cell with what it did not record of its outputs taken from `now`, to be no change."""
    outlines = {name: outline(each) for name, each in now.outputs.items()}
    if not earlier.outputs or not differing(earlier.outputs, outlines):
        earlier = replace(earlier, outputs=now.outputs)
    if earlier.optional is None or now.optional is None:
        return replace(earlier, optional=now.optional)
    # A None among a Literal's own values was once passed over.
    labels = (name for name in now.optional if now.outputs.get(name, {}).get("kind") == "label")
    return replace(earlier, optional=(*earlier.optional, *labels))


@contextmanager
def carrying_on(folder: "RunFolder", cell: Cell, task: Task) -> Iterator[None]:
    """Bring a cell's files up to date, around the block that answers its missing rows.

    Its rows are graded anew first, so that one score never mixes two meanings of a null. Its answers file
    is recognised last, as that takes every row.
    """
    if cell.optional:
        folder.rows(cell).rewrite(lambda row: with_absences(row, task))
    yield
    if task.table:
        _hash_unedited_answers(folder, cell, task)


def with_absences(row: Row, task: Task) -> Row:
    """Return a row as it would be written today, with the golds that its task has now."""
    if "absent" in row or row["status"] == "failed":
        return row
    types = task.outputs
    nulls = row_outputs(row, types).unread
    row = row | {"absent": [name for name in nulls if types[name].optional and _was_absent(row, name)]}
    if absent_golds := Outputs.of(types, task.examples[row["id"]]).absent:
        row["absent_golds"] = absent_golds
    if status_of(row_outputs(row, types), cut_off=False) == "answered":
        row["status"] = "answered"
    if (correct := verdict(row_grades(row, types))) is not None:
        row["correct"] = correct
    return row


def _was_absent(row: Row, name: str) -> bool:
    """Go by the output's last line. `Direct` wrote no names, and a user's program may have left no text."""
    text = row.get("reply") or row.get("rationale", "")
    if named := re.findall(rf"(?im)^\W*{re.escape(name)}\b[^:\n]*:(.*)", text):
        return says_none(named[-1])
    return any(map(says_none, text.splitlines())) if text else row["status"] != "cut_off"


def _hash_unedited_answers(folder: "RunFolder", cell: Cell, task: Task) -> None:
    """Record the hash of an answers file that is as format 1 wrote it, which writing it again shows."""
    path, known = folder.answers_file(cell, task), folder.manifest.answer_files
    written = known.get(folder.key(path))
    if not written or written.sha256 or not path.exists():
        return
    (name,), failed = cell.types, set(written.failed)
    answers = {row["id"]: _format_1_columns(row, name, row["id"] in failed) for row in folder.rows(cell)}
    with TemporaryDirectory() as scratch:
        write_answers(task, answers, again := Path(scratch, path.name))
        if _content(again) == _content(path):
            known[folder.key(path)] = Written(written.results, file_hash(path))


def _format_1_columns(row: Row, name: str, had_failed: bool) -> dict[str, Any]:
    if had_failed:
        return {name: None, "status": "failed"}
    confidence = {"confidence": row["confidence"]} if "confidence" in row else {}
    return {name: row["answer"], **(row.get("factors") or {}), **confidence, "status": row["status"]}


def _content(path: Path) -> object:
    """A workbook holds the time at which it was saved, which is no difference."""
    if not is_zipfile(path):
        return path.read_bytes()
    with ZipFile(path) as book:
        return {part.filename: part.CRC for part in book.infolist() if part.filename != "docProps/core.xml"}
