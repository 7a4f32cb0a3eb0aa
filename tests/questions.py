"""Sums that the fake server solves, with a step for each term."""

import csv
from pathlib import Path


def sums(count):
    """Return `count` different questions of one to five steps, with their answers."""
    terms = [[at + 1, *range(2, 3 + at % 5)] for at in range(count)]
    return [{"question": f"Add {' and '.join(map(str, row))}.", "answer": sum(row)} for row in terms]


def questions(count):
    return [row["question"] for row in sums(count)]


def write_csv(name, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return name
