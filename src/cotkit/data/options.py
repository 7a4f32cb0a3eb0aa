"""What a user has said about their data, and what a task therefore expects of a file."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

from cotkit.data.formats.cells import heading_key, most, quoted, reads_as_number
from cotkit.data.formats.header import ReadOptions
from cotkit.data.formats.table import LONE_COLUMN, Table
from cotkit.data.labels import Labels
from cotkit.data.layouts import BACKGROUND, COUNTED_FROM, LAYOUTS, PAIR, ROLES, USUAL_NAMES
from cotkit.errors import InputError, unknown

if TYPE_CHECKING:
    import dspy

_INPUT_ROLES = ("question", *PAIR)
_NUMBERING = re.compile(r"^\d+[.)]\t")
_LABEL_FOLLOWS = re.compile(
    r"""  \S[ ]*+ (?: \t | \#{4} )                        # a tab, or GSM8K's mark
        | [?.!] (?:[,;]|[ ]?\|) [^?.!]*+ (?:\.\d++)? $    # a separator after the last sentence,
        | [^\W\d] [,;|] [\w-]++ $                         # or between the last two words
        | \? (?:[ ]++\S++){1,2} (?<![?.!:)]) $            # a word or two after the question
        | \b(?:A|Ans|Answer): [ ]*+ \S (?!.{0,200}\bB:)
    """,
    re.VERBOSE,
)
_ANSWER_LINE = re.compile(r"(?:A|Ans|Answer): *\S", re.IGNORECASE)


def _keys(names: Iterable[str]) -> set[str]:
    """Return the headings that names and dotted paths start with. A position names none."""
    keys = (heading_key(name.partition(".")[0] if re.search(r"\w\.\w", name) else name) for name in names)
    return {each for each in keys if each and not each.isdigit()}


# The sets of headings of which any one gives the model something to see.
_USUAL_INPUTS = [
    *({name} for role in _INPUT_ROLES for name in USUAL_NAMES[role]),
    *(_keys(layout.columns) for layout in LAYOUTS.values() if layout.inputs),
]


@dataclass(frozen=True)
class LoadOptions(ReadOptions):
    """The arguments of `load_task`, checked against each other. `labels` are those of --choices."""

    kind: str | None = None
    instruction: str | None = None
    labels: Labels | None = None
    signature: type[dspy.Signature] | None = None
    unprompted: bool = False  # No model will see the rows, so a label within a line does no harm.

    part_keys = frozenset([*USUAL_NAMES["answer"], *USUAL_NAMES["choices"], *BACKGROUND])
    value_keys = USUAL_NAMES["choices"]
    shared_keys = BACKGROUND

    def __post_init__(self) -> None:
        roles = [*self.signature.fields, "answer", *COUNTED_FROM, "rationale"] if self.signature else ROLES
        for role in self.columns:
            if role not in roles:
                raise unknown("column role", role, dict.fromkeys(roles))
        if self.signature:
            self.refuse("A signature says the kind of each output", "kind")
        if self.labels and self.kind != "choice":
            self.refuse("With --choices the answer is one of them", "kind")
        if self.kind == "similarity":
            self.refuse("Pairs are scored with prompts of their own", "instruction")
        if "question" in self.columns:
            self.refuse("--column question= says what the model sees", "input")

    @property
    def states_task(self) -> bool:
        """Whether the user says what is to be done with a row."""
        return bool(self.instruction or self.labels or self.signature)

    @property
    def given(self) -> dict[str, Any]:
        """The arguments that are set."""
        return {each.name: value for each in fields(self) if (value := getattr(self, each.name))}

    @cached_property
    def named_headings(self) -> set[str]:
        """The headings that the user gave for inputs."""
        named = _keys([*self.input, *(self.columns.get(role, "") for role in _INPUT_ROLES)])
        declared = self.signature.input_fields if self.signature else ()
        return named or _keys(self.columns.get(name, name) for name in declared)

    def is_known(self, heading: object) -> bool:
        """Whether this is a usual name of a column, or one that the user gave."""
        return isinstance(heading, str) and heading_key(heading) in self._known

    def count_known(self, headings: Iterable[object]) -> int:
        """Count the known names in a row. A row that names no input is no header, and counts 0.

        >>> [LoadOptions().count_known(row) for row in (["ID", "Question ", "ANSWER"], ["Quiz 3", "answer"])]
        [2, 0]
        """
        keys = {heading_key(heading) for heading in headings if isinstance(heading, str)}
        return len(keys & self._known) if any(names <= keys for names in self._inputs) else 0

    def is_row(self, keys: Iterable[object]) -> bool:
        """A row has all the inputs that the user named, or else a usual one."""
        found = {heading_key(key) for key in keys if isinstance(key, str)}
        return any(names and names <= found for names in [self.named_headings, *_USUAL_INPUTS])

    def guess_header(self, rows: Sequence[Sequence[Any]], in_memory: bool) -> Sequence[str]:
        """Take two texts and perhaps a score for a pair. In a file, they must also look like one."""
        if self.no_header or self.input or self.states_task or self.kind not in (None, "similarity"):
            return ()
        if not all(len(row) in (2, 3) and all(isinstance(cell, str) for cell in row[:2]) for row in rows):
            return ()
        scored = (len(row) == 3 and reads_as_number(row[2]) for row in rows)
        # A text with its label or a question with its answer is no pair.
        alike = (
            len(row) == 2 and all(len(cell.split()) > 2 for cell in row) and row[0][-1] == row[1][-1]
            for row in rows
        )
        return (*PAIR, "score") if in_memory or self.kind or most(scored) or most(alike) else ()

    def check_lines(self, table: Table) -> None:
        """Refuse lines that would show the model their answers."""
        if self.unprompted:
            return
        lines = [_NUMBERING.sub("", str(row[LONE_COLUMN]).strip()) for row in table.rows]
        answered = [line for line in lines if _ANSWER_LINE.match(line)]
        if answered and 3 * len(answered) >= len(lines):
            raise InputError(
                f"{table.origin} has lines such as {quoted(answered[0])}, which seem to be answers that the "
                'model must not see. Give it the columns question and answer, or the first line "question".'
            )
        if most(_LABEL_FOLLOWS.search(line) for line in lines):
            raise InputError(
                f"{table.origin} has lines such as {quoted(lines[0])}, which seem to end in a label that the "
                "model must not see. With a separator before each label, pass --no-header --input 1 "
                '--column answer=2. If each line is all question, put the line "question" first.'
            )

    @cached_property
    def _inputs(self) -> list[set[str]]:
        # A heading may hold a dot itself, so the whole name counts as well as a path's first step.
        whole = {heading_key(name) for name in self.input if not name.isdigit()}
        return [{name} for name in self.named_headings | whole] or _USUAL_INPUTS

    @cached_property
    def _known(self) -> set[str]:
        named = _keys([*self.columns.values(), *(self.signature.fields if self.signature else ())])
        return named.union(*self._inputs, BACKGROUND, *USUAL_NAMES.values(), *_USUAL_INPUTS)


def column_names(names: str | Iterable[object] | None) -> tuple[str, ...]:
    """Return the columns of --input, which are listed or stand between commas."""
    return tuple(str(name).strip() for name in (names.split(",") if isinstance(names, str) else names or ()))
