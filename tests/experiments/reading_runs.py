"""What a run left in its folder."""

import csv
import json
from pathlib import Path


def rows_of(method, folder="run"):
    [path] = Path(folder).glob(f"cells/*_{method}_*/rows.jsonl")
    return [json.loads(line) for line in path.read_text().splitlines()]


def answers_in(folder="run"):
    [path] = Path(folder).glob("cells/*/answers.csv")
    return read_csv(path)


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
