"""What round.json holds: what one round of `cotkit improve` learned from, and what it gained.

A round is a cell of its own. Its settings name the cell that it `improves`, which is never another round.
Among its rows, a marked one has the answer of a program that did not learn from that mark.
"""

from dataclasses import asdict, dataclass, field

from cotkit.files import check_format, read_json, write_json
from cotkit.metrics import Estimate
from cotkit.records.folder import RunFolder
from cotkit.records.manifest import Cell, validated

FORMAT = 1
_RECORD = "round.json"


@dataclass(frozen=True, kw_only=True)
class RoundScores:
    """The accuracy on randomly drawn marks, with its 95% interval. It is None where there are no such marks.

    `before` is that of the run as it was before any round. For `after`, each mark is scored by a program
    that did not learn from it.
    """

    checked: int = 0
    before: float | None = None
    before_low: float | None = None
    before_high: float | None = None
    after: float | None = None
    after_low: float | None = None
    after_high: float | None = None
    unknown: int = 0  # Of the checked rows, those whose mark does not tell of the new answer.

    @property
    def estimates(self) -> tuple[Estimate | None, Estimate | None]:
        """The accuracy before any round, and after this one."""
        before = Estimate.of(self.before, self.before_low, self.before_high)
        return before, Estimate.of(self.after, self.after_low, self.after_high)


@dataclass(frozen=True, kw_only=True)
class Round(RoundScores):
    number: int  # From 1.
    marks: int  # The marked rows that it learned from.
    adopted: bool  # If not, its answers were worse, and the cell has the earlier ones.
    taught: list[str] = field(repr=False)  # The digest of the inputs of each row that has taught it.
    format: int = FORMAT


def rounds_of(folder: RunFolder, cell: Cell) -> list[Cell]:
    """Return the rounds that improve a cell, or that improve the same one as it does, from the first on."""
    return [each for each in folder.manifest.cells if each.improves == cell.original]


def latest_round(folder: RunFolder, cell: Cell) -> Cell:
    """Return the last of `rounds_of`, or else the cell itself."""
    return [cell, *rounds_of(folder, cell)][-1]


def improved_cell(folder: RunFolder, cell: Cell) -> Cell:
    """Return the cell that a round improves. Any other is its own."""
    return next((each for each in folder.manifest.cells if each.name == cell.improves), cell)


def read_round(folder: RunFolder, cell: Cell) -> Round:
    path = folder.file(cell, _RECORD)
    stored = read_json(path, "the record of a round")
    check_format(stored.get("format"), FORMAT, str(path))
    return validated(Round, stored, path)


def save_round(folder: RunFolder, cell: Cell, record: Round) -> None:
    write_json(folder.file(cell, _RECORD), asdict(record))
