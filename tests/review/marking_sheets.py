"""Fill in a sheet as a person would, or mark rows by their ids."""

import csv

from cotkit.review.marking import GivenMark, Marking


class MarkingById(Marking):
    def mark(self, given):
        super().mark([GivenMark(f"row {at + 1}", self.rows[at], value) for at, value in given.items()])


def lines_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save(path, lines, *, encoding="utf-8-sig", separator=",", above=""):
    with path.open("w", encoding=encoding, newline="") as file:
        file.write(above)
        writer = csv.DictWriter(file, lines[0], delimiter=separator)
        writer.writeheader()
        writer.writerows(lines)


def row_of(line):
    return int(line["ref"][1:].partition("-")[0]) - 1


def mark(path, marks):
    """Give each line the mark, or the cells, that `marks` returns for its row's id."""
    filled = ((line, marks(row_of(line))) for line in lines_of(path))
    save(path, [line | (cells if isinstance(cells, dict) else {"right": cells}) for line, cells in filled])
